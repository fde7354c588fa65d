//! Scores a set of answers under each reading of its failed answers: as left out, as sent to
//! review, as wrong and as right.

use serde::{Deserialize, Serialize};

use super::{
    Estimate, FailureRange, Key, Needs,
    bootstrap::{Resampled, exact_estimate},
    sample::Sample,
    statistics::{ONE_SIDED, TAIL, effective_count},
    tally::Tally,
};
use crate::suite::Class;

pub(super) struct Readings {
    /// The reading that leaves failed answers out.
    pub valid: Resampled,
    /// The other readings, where any answer failed.
    failed: Option<FailureReadings>,
}

struct FailureReadings {
    /// Each failed answer goes to review.
    operational: Resampled,
    /// Each failed answer is as wrong as it can be.
    worst: Resampled,
    /// Each failed answer is right.
    best: Resampled,
}

impl Readings {
    /// The samples to draw from, which `take` expects in this order.
    pub fn samples(sample: Sample) -> Vec<Sample> {
        if !sample.has_failures() {
            return vec![sample];
        }
        let operational = sample.with_failures_as(|_| Class::Inc);
        let worst = at_worst(&sample, Key::BalancedOts);
        let best = sample.with_failures_as(|label| label);
        vec![sample, operational, worst, best]
    }

    pub fn take(resampled: &mut impl Iterator<Item = Resampled>) -> Option<Self> {
        let valid = resampled.next()?;
        let mut next = || resampled.next().expect("one for each reading");
        let failed = valid.sample.has_failures().then(|| FailureReadings {
            operational: next(),
            worst: next(),
            best: next(),
        });
        Some(Self { valid, failed })
    }

    pub fn operational(&self) -> &Resampled {
        self.failed.as_ref().map_or(&self.valid, |failed| &failed.operational)
    }

    /// The worst reading for the metrics of points. A rate may have another: see `at_worst`.
    pub fn worst(&self) -> &Resampled {
        self.failed.as_ref().map_or(&self.valid, |failed| &failed.worst)
    }

    pub fn best(&self) -> &Resampled {
        self.failed.as_ref().map_or(&self.valid, |failed| &failed.best)
    }

    /// Whether every reading gives this metric. A failed answer can be read as a verdict, but has
    /// no confidence, priority or probability.
    pub fn can_read(&self, key: Key) -> bool {
        self.failed.is_none() || matches!(key.needs(), Needs::Verdict | Needs::Rate(..))
    }

    pub fn failure_range(&self, key: Key) -> Option<FailureRange> {
        if self.failed.is_none() || !self.can_read(key) {
            return None;
        }
        Some(FailureRange {
            best: self.best().value(key)?,
            worst: key.value(&Tally::of(&at_worst(&self.valid.sample, key)))?,
            operational: self.operational().value(key)?,
        })
    }

    /// Estimates a metric under the best and the worst reading, with one-sided bounds.
    pub fn best_and_worst(&self, key: Key) -> Vec<Estimate> {
        let best = bounded(self.best(), key);
        if self.failed.is_none() {
            return vec![best];
        }
        if !self.can_read(key) {
            return vec![Estimate::new(None, None)];
        }
        let worst = if key.is_rate() {
            exact_estimate(&at_worst(&self.valid.sample, key), key, ONE_SIDED)
        } else {
            Some(bounded(self.worst(), key))
        };
        [best].into_iter().chain(worst).collect()
    }
}

/// Estimates a metric with one-sided bounds. A bootstrap gives a flawless run no bound, so its
/// lower bound comes from the errors that chance could hide.
fn bounded(reading: &Resampled, key: Key) -> Estimate {
    let estimate = reading.estimate(key, ONE_SIDED);
    let sample = &reading.sample;
    let unseen = match key {
        Key::BalancedOts => unseen_harm(sample),
        Key::Ots => unseen_harm(sample) * Tally::of(sample).labels_present().count() as f64,
        _ => return estimate,
    };
    Estimate { low: estimate.low.or(estimate.value.map(|value| value - unseen)), ..estimate }
}

/// Returns the points of balanced OTS that the costliest kind of error could take while still, with
/// a chance of `TAIL`, showing in no case. A bootstrap knows nothing of errors that it has not
/// seen.
pub(super) fn unseen_harm(sample: &Sample) -> f64 {
    let of_label = |label: Class| {
        let sizes = sample.case_sizes(|seen| seen.label == label);
        let cost = 100.0 - sample.points.percent(label, sample.points.worst_verdict(label));
        (!sizes.is_empty()).then(|| cost * -TAIL.ln() / effective_count(&sizes))
    };
    let each: Vec<f64> = Class::ALL.into_iter().filter_map(of_label).collect();
    each.iter().fold(0.0, |most, harm| harm.max(most)) / each.len() as f64
}

pub(super) fn at_worst(sample: &Sample, key: Key) -> Sample {
    sample.with_failures_as(|label| key.worst_verdict(&sample.points, label))
}

/// How low and how high a metric is, whatever the failed answers and the skipped labels would have been.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extremes {
    pub least: Option<f64>,
    pub most: Option<f64>,
    /// The lowest one-sided 95% lower bound.
    pub lower_bound: Option<f64>,
    /// The highest one-sided 95% upper bound.
    pub upper_bound: Option<f64>,
}

impl Extremes {
    pub(super) fn of(estimates: &[Estimate]) -> Self {
        let extreme = |of: fn(&Estimate) -> Option<f64>, pick: fn(f64, f64) -> f64| {
            estimates.iter().map(of).reduce(|one, other| Some(pick(one?, other?)))?
        };
        Self {
            least: extreme(|estimate| estimate.value, f64::min),
            most: extreme(|estimate| estimate.value, f64::max),
            lower_bound: extreme(|estimate| estimate.low, f64::min),
            upper_bound: extreme(|estimate| estimate.high, f64::max),
        }
    }
}
