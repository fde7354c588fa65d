//! Scores the baselines, which need no model, and judges whether the answers beat the best one.

use std::collections::BTreeMap;

use super::{
    Comparison, Key, Standing,
    bootstrap::Resampled,
    readings::{Readings, unseen_harm},
    sample::{Observation, Sample},
    statistics::TAIL,
    tally::Tally,
};
use crate::suite::{Class, Severity};

/// The THOR benchmark does not state its baselines' confidence.
const CONFIDENCE: f64 = 50.0;

/// Gives a baseline's verdict, or `None` where the finding lacks what the baseline goes by.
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
    let mut best = None;
    let mut best_score = None;
    for (name, answers) in baselines(sample) {
        let Some(score) = Key::BalancedOts.value(&Tally::of(&answers)) else { continue };
        if best_score.is_none_or(|best_score| score > best_score) {
            best_score = Some(score);
            best = Some((name, answers));
        }
    }
    best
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
    // The errors that chance could hide then stand in for the interval.
    let unseen = unseen_harm(&rival.sample);
    let is_constant = lead.low.is_none();
    let mut lowest = at_worst.low;
    let mut highest = at_best.high;
    if is_constant {
        lowest = lowest.or(at_worst.value.map(|value| value - unseen));
        highest = highest.or(at_best.value.map(|value| value + unseen));
    }
    let standing = if lowest.is_some_and(|low| low > 0.0) {
        Standing::Better
    } else if highest.is_some_and(|high| high < 0.0) {
        Standing::Worse
    } else if is_constant {
        Standing::NotEstimable
    } else {
        Standing::Undecided
    };
    Some(Comparison { baseline, lead, standing })
}
