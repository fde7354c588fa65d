//! Keeps findings open where a run as a whole would close far more than the calibration did.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::{Policy, Why, judge::Judgement};
use crate::{suite::Label, text::excerpt};

/// A small night may pass the usual limit by this many standard errors. Chance exceeds that once in 100.
const BY_CHANCE: f64 = 2.33;

/// How much of a run a policy may close, in percent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ceiling {
    /// The most that it closed of its own run, or of one period of that. Only a policy that closes
    /// unfamiliar findings has this, since a pattern has a limit of its own.
    pub calibrated: Option<f64>,
    /// The limit that the user gave.
    pub stated: Option<f64>,
}

/// How far a share may grow from what the calibration had, in percent.
fn usual_limit(calibrated: f64) -> f64 {
    (2.0 * calibrated + 10.0).min(calibrated + 25.0).min(100.0)
}

fn is_beyond_chance(share: f64, limit: f64, findings: usize) -> bool {
    share > limit + BY_CHANCE * (limit * (100.0 - limit) / findings as f64).sqrt()
}

impl Ceiling {
    pub fn percent(self) -> f64 {
        self.stated.or(self.calibrated.map(usual_limit)).unwrap_or(100.0)
    }

    /// Says why the whole run goes to review, if closing `share` percent of its `findings` is over the limit.
    pub(super) fn breach(self, share: f64, findings: usize) -> Option<String> {
        let most = self.percent();
        let is_over = match self.stated {
            Some(stated) => share > stated + 1e-9,
            None => is_beyond_chance(share, most, findings),
        };
        is_over.then(|| {
            format!(
                "It would close {share:.0}% of these findings, and its limit is {most:.0}%. Look for a new source, \
                 a noisy rule or a flood. If such nights are usual, calibrate with a higher --max-close"
            )
        })
    }
}

/// The percentage of some findings that would close. A sampled finding counts for all that it stands for.
pub(super) fn closed_percent<'a>(findings: impl Iterator<Item = (&'a Label, Why)>) -> f64 {
    let mut closed = 0.0;
    let mut all = 0.0;
    for (label, why) in findings {
        let weight = label.weight.unwrap_or(1.0);
        all += weight;
        if why.closes() {
            closed += weight;
        }
    }
    if all > 0.0 { 100.0 * closed / all } else { 0.0 }
}

/// Each rule's share of these findings, which are given with their rules.
pub(super) fn mix<'a>(
    findings: impl Iterator<Item = (&'a Label, &'a str)>,
) -> BTreeMap<String, f64> {
    let mut weights: HashMap<&str, f64> = HashMap::new();
    let mut total = 0.0;
    for (label, rule) in findings {
        let weight = label.weight.unwrap_or(1.0);
        *weights.entry(rule).or_default() += weight;
        total += weight;
    }
    weights.into_iter().map(|(rule, weight)| (rule.to_owned(), weight / total)).collect()
}

impl Policy {
    /// A certificate is for one mix of rules. This keeps open the unfamiliar findings of each rule that
    /// has outgrown its share of them, and returns a warning for each such rule.
    pub(super) fn hold_grown_rules(
        &self,
        labels: &[Label],
        judgements: &mut [Judgement],
    ) -> Vec<String> {
        let unfamiliar =
            labels.iter().zip(&*judgements).filter(|(_, each)| each.closes_without_precedent());
        let count = unfamiliar.clone().count();
        let mut grown = mix(unfamiliar.map(|(label, each)| (label, each.sighting.rule())));
        let calibrated = |rule: &String| 100.0 * self.mix.get(rule).copied().unwrap_or(0.0);
        grown.retain(|rule, share| {
            is_beyond_chance(100.0 * *share, usual_limit(calibrated(rule)), count)
        });
        for judgement in judgements {
            if judgement.closes_without_precedent() && grown.contains_key(judgement.sighting.rule())
            {
                judgement.why = Why::Surge;
            }
        }
        let warning = |(rule, share): (&String, &f64)| {
            format!(
                "The mix of findings has changed. The rule {:?} has grown from {:.0}% to {:.0}% of what would close \
                 without a precedent, so those findings stay open.",
                excerpt(rule),
                calibrated(rule),
                100.0 * share
            )
        };
        grown.iter().map(warning).collect()
    }
}
