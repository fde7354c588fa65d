//! Bounds a metric by the labels that the unlabelled findings could have.
//!
//! Where the labelled findings were drawn at random, only the skipped findings matter.

use super::{
    Estimate, Key, Needs,
    bootstrap::exact_estimate,
    sample::{Observation, Sample},
    tally::Tally,
};
use crate::suite::Class;

/// The answers to unlabelled findings, each with a placeholder for its label. Their cases are
/// numbered after those of the labelled findings.
pub(super) struct Unlabelled(pub Sample);

impl Unlabelled {
    /// Returns `sample` plus these observations, as `label` labels them or leaves them out.
    fn added_to(
        &self,
        sample: &Sample,
        label: impl Fn(Observation) -> Option<Observation>,
    ) -> Sample {
        let more = self.0.observations.iter().copied().filter_map(label);
        let observations = sample.observations.iter().copied().chain(more).collect();
        Sample { observations, cases: self.0.cases, ..*sample }
    }

    /// Returns the lowest and the highest that a rate could be, or `None` for any other metric.
    pub fn ends(&self, sample: &Sample, key: Key, tail: f64) -> Option<[Estimate; 2]> {
        let Needs::Rate(label, counted) = key.needs() else { return None };
        key.value(&Tally::of(sample))?;
        let end = |raises: bool| {
            let pulls = |verdict: &Class| counted.contains(verdict) == raises;
            let labelled = self.added_to(sample, |seen| {
                let verdict = seen.verdict.or(Class::ALL.into_iter().find(pulls)).filter(pulls)?;
                Some(Observation { label, verdict: Some(verdict), ..seen })
            });
            exact_estimate(&labelled, key, tail)
        };
        Some([end(false)?, end(true)?])
    }

    /// Moves the estimate by as much as the labels that cost the answers most would move it.
    pub fn at_worst(&self, sample: &Sample, key: Key, estimate: Estimate) -> Estimate {
        let labelled = self.added_to(sample, |seen| {
            let verdict = seen.verdict.unwrap_or(Class::Fp);
            let label = if verdict == Class::Fp { Class::Tp } else { Class::Fp };
            Some(Observation { label, verdict: Some(verdict), ..seen })
        });
        let value = key.value(&Tally::of(&labelled));
        let moved = |end: Option<f64>| Some(end? + value? - estimate.value?);
        Estimate { value, low: moved(estimate.low), high: moved(estimate.high) }
    }
}
