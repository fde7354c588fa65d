//! What could be scored with no model, and whether the answers beat that.

use std::collections::BTreeMap;

use super::{
    Comparison, Estimate, Standing, bootstrap,
    measure::{MEASURES, Measure, worst_verdict},
    sample::{Observation, Sample},
    tally::Tally,
};
use crate::suite::{Class, Severity};

/// The THOR benchmark does not state its baselines' confidence.
const CONFIDENCE: f64 = 50.0;

type Rule = fn(Option<Severity>) -> Class;

const BASELINES: [(&str, Rule); 4] = [
    ("always-fp", |_| Class::Fp),
    ("always-inc", |_| Class::Inc),
    ("always-tp", |_| Class::Tp),
    ("trust-scanner", |severity| match severity {
        Some(Severity::High | Severity::Critical) => Class::Tp,
        Some(Severity::Medium) | None => Class::Inc,
        Some(Severity::Low | Severity::Info) => Class::Fp,
    }),
];

/// Each baseline's answers to the sample's findings.
fn baselines(sample: &Sample) -> impl Iterator<Item = (&'static str, Sample)> {
    let has_severity = sample.observations.iter().any(|seen| seen.severity.is_some());
    BASELINES.into_iter().take(3 + usize::from(has_severity)).map(|(name, rule)| {
        let answer = |seen: Observation| Observation {
            verdict: Some(rule(seen.severity)),
            confidence: Some(CONFIDENCE),
            priority_error: None,
            ..seen
        };
        (name, sample.map(answer))
    })
}

pub(super) fn metrics(
    sample: &Sample,
) -> BTreeMap<&'static str, BTreeMap<&'static str, Option<f64>>> {
    let metrics = |tally: Tally| {
        MEASURES.iter().map(|(key, _, measure)| (*key, measure.value(&tally))).collect()
    };
    baselines(sample).map(|(name, answers)| (name, metrics(Tally::of(&answers)))).collect()
}

pub(super) fn compare(sample: &Sample, seed: u64) -> Option<Comparison> {
    const MEASURE: Measure = Measure::BalancedOts;
    let score = |sample: &Sample| MEASURE.value(&Tally::of(sample));
    score(sample)?;
    let (bar, baseline, rival) = baselines(sample)
        .filter_map(|(name, answers)| Some((score(&answers)?, name, answers)))
        .reduce(|best, next| if next.0 > best.0 { next } else { best })?;

    let lead_with_failures_as = |reading: fn(Class) -> Class| {
        let sample = sample.with_failures_as(reading);
        let interval = bootstrap::intervals(&sample, Some(&rival), &[MEASURE], seed)[0];
        Estimate::new(score(&sample).map(|value| value - bar), interval)
    };
    let lead = lead_with_failures_as(|_| Class::Inc);
    let (at_worst, at_best) = if sample.has_failures() {
        (lead_with_failures_as(worst_verdict), lead_with_failures_as(|label| label))
    } else {
        (lead, lead)
    };
    let standing = match (at_worst.low, at_best.high) {
        (Some(low), _) if low > 0.0 => Standing::Better,
        (_, Some(high)) if high < 0.0 => Standing::Worse,
        _ if lead.low.is_none() => Standing::NotEstimable,
        _ => Standing::Undecided,
    };
    Some(Comparison { baseline, lead, standing })
}
