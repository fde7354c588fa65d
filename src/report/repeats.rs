//! Writes how steady a run's verdicts are over its repeats.

use super::estimate::{signed, with_interval};
use crate::{
    record::Identity,
    render::{Page, row},
    score::Repeatability,
    text::{counted, decimal, listed},
};

const SHOWN: usize = 10;

pub fn write(page: &mut Page, repeatability: &Repeatability, run: Option<&Identity>) {
    let Repeatability { repeats, findings, held, held_rate, wavering, majority_vote } =
        repeatability;
    let (kind, measures) = match run.and_then(Identity::settings) {
        Some(settings) if settings.cold_repeats => (
            "cold passes",
            " That is the noise of rerunning and batching, without that of sampling.",
        ),
        Some(_) => ("repeats", " That is the noise of sampling alone."),
        None => ("repeats", ""),
    };
    page.paragraph(&format!(
        "Over {repeats} {kind}, {held} of {} keep one verdict, or in percent {}.{measures}",
        counted(*findings, "finding"),
        with_interval(*held_rate)
    ));
    for finding in wavering.iter().take(SHOWN) {
        let verdicts: Vec<_> =
            finding.verdicts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
        let label = finding.label.map(|label| format!(", labelled {label},")).unwrap_or_default();
        page.bullet(&format!("{}{label} got {}", finding.id, listed(&verdicts)));
    }
    if wavering.len() > SHOWN {
        page.bullet(&format!(
            "{} more waver; `airgauge score --json` lists all",
            wavering.len() - SHOWN
        ));
    }
    if !wavering.is_empty() && !majority_vote.is_empty() {
        let mut rows = vec![row!["", "one answer", "the vote", "difference (95% interval)"]];
        rows.extend(majority_vote.iter().map(|(key, vote)| {
            row![key.name(), decimal(vote.single), decimal(vote.voted), signed(vote.gain.ranked())]
        }));
        page.caption("With a majority vote, and review where there is no majority");
        page.table("<>", &rows);
    }
}
