//! Says what a policy would have gained and missed since the first day.

use crate::{
    precedent::{FEWEST_OCCASIONS, Replay, ReplayedPeriod, new_fields_in_words},
    render::{Page, row},
    score::Promise,
    suite::periods::Unit,
    text::{at_most, counted, decimal, listed, some_of},
};

/// If a replay has more periods than this, neighbouring periods share a row of the table.
const MOST_ROWS: usize = 45;
/// More closed threats than this are named in the JSON alone.
const MOST_NAMED: usize = 50;

impl Replay {
    /// What the replay showed, and what it could not show.
    pub fn in_words(&self) -> String {
        let unit = self.unit.noun();
        if self.periods.is_empty() {
            return format!(
                "The labels are all of one {unit}, so there was no later one to replay, and nothing is known of its misses."
            );
        }
        let total = self.total();
        let share = (total.harmless > 0)
            .then(|| 100.0 * total.harmless_closed as f64 / total.harmless as f64);
        let gain = format!(
            "In a replay of the {} after the first, each decided by the labels before it, it closed {} of {} ({}%).",
            counted(self.periods.len(), unit),
            total.harmless_closed,
            counted(total.harmless, "harmless alert"),
            decimal(share)
        );
        let mut sentences = vec![gain, self.misses_in_words(&total)];
        let unlabelled = total.alerts - total.harmless - total.threats;
        if unlabelled > 0 {
            sentences.push(format!(
                "It cannot show what became of threats among the {} with no label.",
                counted(unlabelled, "alert")
            ));
        }
        sentences.join(" ")
    }

    fn misses_in_words(&self, total: &ReplayedPeriod) -> String {
        if total.threats == 0 {
            return format!(
                "Those {}s held no labelled threat, so they show nothing of its misses.",
                self.unit.noun()
            );
        }
        let threats = counted(total.threats, "threat alert");
        let attacks = format!(
            "{} {}",
            if total.threats == 1 { "was" } else { "were" },
            counted(self.attacks, "attack")
        );
        if !total.threats_closed.is_empty() {
            return format!(
                "It CLOSED {} of {threats}, which {attacks}.",
                total.threats_closed.len()
            );
        }
        let promise = Promise::default();
        if self.attacks < promise.cases_needed(0) {
            return format!(
                "It closed none of {threats}, which {attacks}; that is too few to give a rate."
            );
        }
        format!(
            "It closed none of {threats}, which {attacks}. If those were separate, it is {}% sure to miss at most {}% \
             of attacks like them, but a replay is no certificate.",
            promise.confidence,
            at_most(promise.upper_bound(0.0, self.attacks as f64))
        )
    }

    pub fn write(&self, page: &mut Page) {
        if !self.periods.is_empty() {
            page.caption(
                "What a policy would have done, knowing only the labels before each period",
            );
            page.table("<>", &self.rows());
            page.paragraph(
                "A spot check is an alert that would close, and goes to a person so that labels keep coming. An incident \
                 is open alerts that follow each other on one host, or that read alike.",
            );
        }
        let mut named = Vec::new();
        for period in &self.periods {
            named
                .extend(period.threats_closed.iter().map(|id| format!("{id} ({})", period.period)));
        }
        if named.len() > MOST_NAMED {
            let more = named.split_off(MOST_NAMED).len();
            named.push(format!("{more} more, which --json names"));
        }
        page.list("The threats that it would have closed", &named);
        if self.without_time > 0 && self.unit != Unit::Scan {
            page.paragraph(&format!(
                "Left out of the replay: {} with no time.",
                counted(self.without_time, "finding")
            ));
        }
        let total = self.total();
        if 2 * total.harmless_closed < total.harmless && !self.new_fields.is_empty() {
            page.paragraph(&format!(
                "Harmless alerts differed from their nearest patterns most often in {}. If such a field only numbers the \
                 alerts, --drop-field takes it away, and nothing then sees a change in it.",
                new_fields_in_words(&self.new_fields)
            ));
        }
        if !self.withheld_fields.is_empty() {
            page.paragraph(&withheld_in_words(&Vec::from_iter(
                self.withheld_fields.iter().cloned(),
            )));
        }
    }

    fn rows(&self) -> Vec<Vec<String>> {
        let mut rows = vec![row![
            "",
            "Alerts",
            "Closed",
            "Spot checks",
            "Left open",
            "Incidents",
            "Threats",
            "Threats closed"
        ]];
        let mut shown = Vec::new();
        for neighbours in self.periods.chunks(self.periods.len().div_ceil(MOST_ROWS)) {
            let name = match neighbours {
                [only] => only.period.clone(),
                _ => format!("From {}", neighbours[0].period),
            };
            shown.push(ReplayedPeriod::sum(name, neighbours));
        }
        shown.push(self.total());
        for each in shown {
            rows.push(row![
                each.period,
                each.alerts,
                each.closed,
                each.spot_checks,
                each.open,
                each.incidents,
                each.threats,
                each.threats_closed.len()
            ]);
        }
        rows
    }
}

fn withheld_in_words(fields: &[String]) -> String {
    let flags = Vec::from_iter(fields.iter().take(5).map(|field| format!("--drop-field {field}")));
    format!(
        "Findings with text in {} stay open, since that is withheld and an attack could hide in it. If only your \
         analysts write there, read the findings again with {}.",
        some_of(fields),
        listed(&flags)
    )
}

pub fn no_pattern_in_words() -> String {
    format!(
        "No pattern closes. One does once people have labelled it harmless in {FEWEST_OCCASIONS} different hours, or in \
         {FEWEST_OCCASIONS} scans where findings have no times, and nobody has labelled it TP or Inc. Findings that --dedupe merged count once."
    )
}
