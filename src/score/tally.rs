//! The sums from which every metric follows.

use super::sample::Sample;
use crate::suite::Class;

/// Indexed by label, then verdict, in the order of `Class::ALL`.
pub(super) type Matrix = [[f64; 3]; 3];

/// Solved by least squares from 873 result files of the THOR benchmark, which does not print it.
pub(super) const OTS_POINTS: Matrix = [[2.0, 0.5, -4.0], [0.5, 2.0, -1.5], [-1.0, -0.2, 2.0]];
pub(super) const ORDINAL_POINTS: Matrix = [[2.0, 1.0, 0.0], [1.0, 2.0, 1.0], [0.0, 1.0, 2.0]];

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

    pub fn value(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }

    pub fn of(values: impl Iterator<Item = f64>) -> Option<f64> {
        let mut mean = Self::default();
        values.for_each(|value| mean.add(value, 1.0));
        mean.value()
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub confusion: Matrix,
    pub ots_points_by_group: Vec<Mean>,
    pub confidence_points: Mean,
    pub lacks_confidence: bool,
    pub absolute_priority_error: Mean,
    pub squared_priority_error: Mean,
}

impl Tally {
    pub fn of(sample: &Sample) -> Self {
        Self::of_draw(sample, |_| 1.0)
    }

    /// Counts each case as many times as it was drawn.
    pub fn of_draw(sample: &Sample, times_drawn: impl Fn(usize) -> f64) -> Self {
        let ots_points_by_group = vec![Mean::default(); sample.groups];
        let mut tally = Self { ots_points_by_group, ..Self::default() };
        for seen in &sample.observations {
            let Some(verdict) = seen.verdict else { continue };
            let count = seen.count * times_drawn(seen.case);
            let (row, column) = (seen.label as usize, verdict as usize);
            tally.confusion[row][column] += count;
            if let Some(group) = seen.group {
                tally.ots_points_by_group[group].add(OTS_POINTS[row][column], count);
            }
            match seen.confidence {
                Some(confidence) => {
                    let points = confidence_points(seen.label, verdict, confidence);
                    tally.confidence_points.add(points, count);
                }
                None => tally.lacks_confidence = true,
            }
            if let Some(error) = seen.priority_error {
                tally.absolute_priority_error.add(error.abs(), count);
                tally.squared_priority_error.add(error * error, count);
            }
        }
        tally
    }

    pub fn labelled(&self, label: Class) -> f64 {
        self.confusion[label as usize].iter().sum()
    }

    pub fn labels_present(&self) -> impl Iterator<Item = Class> + '_ {
        Class::ALL.into_iter().filter(|label| self.labelled(*label) > 0.0)
    }

    /// The percentage of the possible points that the findings with these labels earned.
    pub fn share_of_points(&self, points: &Matrix, labels: &[Class]) -> Option<f64> {
        let mut mean = Mean::default();
        for row in labels.iter().map(|label| *label as usize) {
            for (points, count) in points[row].iter().zip(self.confusion[row]) {
                mean.add(*points, count);
            }
        }
        mean.value().map(percent_of_two)
    }
}

/// An exact answer earns two points on every scale.
pub(super) fn percent_of_two(points: f64) -> f64 {
    points * 50.0
}

fn confidence_points(label: Class, verdict: Class, confidence: f64) -> f64 {
    let stake = 0.5 + 0.5 * confidence / 100.0;
    match (label, verdict) {
        _ if label == verdict => 1.0 + stake,
        (Class::Tp, Class::Fp) => -1.5 * stake,
        (Class::Fp, Class::Tp) => -0.5 * stake,
        _ => 0.5 - 0.5 * stake,
    }
}
