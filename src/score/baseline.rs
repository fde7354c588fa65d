//! What could be scored with no model, and whether the answers beat that.

use std::collections::BTreeMap;

use super::{
    Comparison, Estimate, Key, Standing,
    bootstrap::Resampled,
    readings::{Readings, unseen_harm},
    sample::{Observation, Sample},
    statistics::TAIL,
    tally::Tally,
};
use crate::suite::{Class, Severity};

/// The THOR benchmark does not state its baselines' confidence.
const CONFIDENCE: f64 = 50.0;

/// `None` where the finding does not have what the baseline goes by.
type Rule = fn(&Observation) -> Option<Class>;

const BASELINES: [(&str, Rule); 5] = [
    ("always-fp", |_| Some(Class::Fp)),
    ("always-inc", |_| Some(Class::Inc)),
    ("always-tp", |_| Some(Class::Tp)),
    ("trust-scanner", |seen| {
        seen.severity.map(|severity| match severity {
            Severity::High | Severity::Critical => Class::Tp,
            Severity::Medium => Class::Inc,
            Severity::Low | Severity::Info => Class::Fp,
        })
    }),
    ("history", |seen| seen.history),
];

pub(crate) fn baseline_named(name: &str) -> Option<&'static str> {
    BASELINES.iter().map(|(known, _)| *known).find(|known| *known == name)
}

/// Each baseline's answers to the sample's findings.
fn baselines(sample: &Sample) -> impl Iterator<Item = (&'static str, Sample)> {
    let applies = |(name, rule): &(&str, Rule)| {
        name.starts_with("always") || sample.observations.iter().any(|seen| rule(seen).is_some())
    };
    BASELINES.into_iter().filter(applies).map(|(name, rule)| {
        let answer = |seen: Observation| Observation {
            verdict: rule(&seen).or(Some(Class::Inc)),
            confidence: Some(CONFIDENCE),
            priority_error: None,
            fp_chance: None,
            ..seen
        };
        (name, sample.map(answer))
    })
}

pub(super) fn metrics(
    sample: &Sample,
) -> BTreeMap<&'static str, BTreeMap<&'static str, Option<f64>>> {
    let metrics = |tally: Tally| Key::ALL.map(|key| (key.key(), key.value(&tally))).into();
    baselines(sample).map(|(name, answers)| (name, metrics(Tally::of(&answers)))).collect()
}

/// The baseline with the highest balanced OTS, and its answers.
pub(super) fn best(sample: &Sample) -> Option<(&'static str, Sample)> {
    let scored = baselines(sample).filter_map(|(name, answers)| {
        Some((Key::BalancedOts.value(&Tally::of(&answers))?, name, answers))
    });
    scored
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name, answers)| (name, answers))
}

pub(super) fn compare(
    answers: &Readings,
    baseline: &'static str,
    rival: &Resampled,
) -> Option<Comparison> {
    answers.valid.value(Key::BalancedOts)?;
    let [lead, at_worst, at_best] = [answers.operational(), answers.worst(), answers.best()]
        .map(|reading| reading.lead_over(rival, Key::BalancedOts, TAIL));
    // Where every case of a label differs alike, as for answers that are all right, no draw varies.
    let unseen = unseen_harm(&rival.sample);
    let is_constant = lead.low.is_none();
    let end = |estimate: Estimate, end: Option<f64>, reach: f64| {
        end.or(estimate.value.filter(|_| is_constant).map(|value| value + reach))
    };
    let standing = match (end(at_worst, at_worst.low, -unseen), end(at_best, at_best.high, unseen))
    {
        (Some(low), _) if low > 0.0 => Standing::Better,
        (_, Some(high)) if high < 0.0 => Standing::Worse,
        _ if is_constant => Standing::NotEstimable,
        _ => Standing::Undecided,
    };
    Some(Comparison { baseline, lead, standing })
}
