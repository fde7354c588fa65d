//! The sums from which every metric follows.

use super::{
    Points,
    forecast::{Fit, Forecasts},
    sample::Sample,
};
use crate::suite::Class;

#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    fn add(&mut self, value: f64, count: f64) {
        self.sum += value * count;
        self.count += count;
    }

    /// Adds the points of `count` answers. The mean is then the percentage of the possible points
    /// that they earned.
    fn add_points(&mut self, points: &Points, label: Class, verdict: Class, count: f64) {
        self.sum += 100.0 * points.of(label, verdict) * count;
        self.count += points.exact(label) * count;
    }

    pub fn value(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }

    pub fn of(values: impl Iterator<Item = f64>) -> Option<f64> {
        let mut mean = Self::default();
        for value in values {
            mean.add(value, 1.0);
        }
        mean.value()
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub points: Points,
    /// The number of answers, by label and then by verdict.
    pub confusion: [[f64; 3]; 3],
    pub ots_by_group: Vec<Mean>,
    pub confidence_points: Mean,
    pub lacks_confidence: bool,
    pub absolute_priority_error: Mean,
    pub squared_priority_error: Mean,
    pub fit: Fit,
}

impl Tally {
    pub fn of(sample: &Sample) -> Self {
        let [tally] = Self::of_draws(sample, &sample.forecasts(), |_| [1.0]);
        tally
    }

    /// Tallies several draws in one pass over the memory. Each draw counts a case as many times as
    /// it picked that case.
    pub fn of_draws<const DRAWS: usize>(
        sample: &Sample,
        forecasts: &Forecasts,
        times_drawn: impl Fn(usize) -> [f64; DRAWS],
    ) -> [Self; DRAWS] {
        let points = sample.points;
        let mut tallies = forecasts.fit(&times_drawn).map(|fit| Self {
            points,
            ots_by_group: vec![Mean::default(); sample.groups],
            fit,
            ..Self::default()
        });
        for seen in &sample.observations {
            let Some(verdict) = seen.verdict else { continue };
            let earned = seen.confidence.map(|sure| confidence_points(seen.label, verdict, sure));
            for (tally, times) in tallies.iter_mut().zip(times_drawn(seen.case)) {
                let count = seen.count * times;
                tally.confusion[seen.label as usize][verdict as usize] += count;
                if let Some(group) = seen.group {
                    tally.ots_by_group[group].add_points(&points, seen.label, verdict, count);
                }
                match earned {
                    Some(earned) => tally.confidence_points.add(earned, count),
                    None => tally.lacks_confidence = true,
                }
                if let Some(error) = seen.priority_error {
                    tally.absolute_priority_error.add(error.abs(), count);
                    tally.squared_priority_error.add(error * error, count);
                }
            }
        }
        tallies
    }

    pub fn labelled(&self, label: Class) -> f64 {
        self.confusion[label as usize].iter().sum()
    }

    pub fn labels_present(&self) -> impl Iterator<Item = Class> + '_ {
        Class::ALL.into_iter().filter(|label| self.labelled(*label) > 0.0)
    }

    /// The percentage of the possible points that the findings with these labels earned.
    pub fn share_of_points(&self, points: &Points, labels: &[Class]) -> Option<f64> {
        let mut mean = Mean::default();
        for label in labels {
            for (verdict, count) in Class::ALL.into_iter().zip(self.confusion[*label as usize]) {
                mean.add_points(points, *label, verdict, count);
            }
        }
        mean.value()
    }
}

/// An exact answer at full confidence earns 2.
fn confidence_points(label: Class, verdict: Class, confidence: f64) -> f64 {
    let stake = 0.5 + 0.5 * confidence / 100.0;
    match (label, verdict) {
        _ if label == verdict => 1.0 + stake,
        (Class::Tp, Class::Fp) => -1.5 * stake,
        (Class::Fp, Class::Tp) => -0.5 * stake,
        _ => 0.5 - 0.5 * stake,
    }
}
