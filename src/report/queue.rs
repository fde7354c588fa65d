//! Writes the review queue, which a run with no labels gets instead of scores.

use crate::{
    analysis::Queued,
    render::{Page, WIDTH, row},
    suite::Class,
    text::clipped,
};

const SHOWN: usize = 25;
const ID_COLUMNS: usize = 26;

pub fn write(page: &mut Page, queue: &[Queued]) {
    let count = |class| queue.iter().filter(|queued| queued.verdict == Some(class)).count();
    let [tp, inc, fp] = Class::ALL.map(count);
    page.paragraph(&format!(
        "Nothing is labelled, so this is a review queue, most urgent first: {tp} TP, {inc} Inc, {fp} FP."
    ));
    let reason_columns = WIDTH - ID_COLUMNS - "  verdict  priority  confidence    ".len();
    let whole = |number: Option<f64>| {
        number.map_or_else(|| "-".to_owned(), |number| format!("{number:.0}"))
    };
    let mut rows = vec![row!["verdict", "priority", "confidence", "id", "reason"]];
    rows.extend(queue.iter().take(SHOWN).map(|queued| {
        row![
            queued.verdict.map_or("error", Class::name),
            whole(queued.priority),
            whole(queued.confidence),
            clipped(&queued.id, ID_COLUMNS),
            clipped(queued.reason.as_deref().unwrap_or("-"), reason_columns),
        ]
    }));
    page.table("<>><<", &rows);
    let rest = if queue.len() > SHOWN {
        format!("{} more follow. ", queue.len() - SHOWN)
    } else {
        String::new()
    };
    page.paragraph(&format!(
        "{rest}--json gives the whole queue, with the reasons in full. For scores, make labels with \
         `airgauge label`, and give them to `airgauge score RUN --labels FILE`."
    ));
}
