//! The table of the points that each verdict earns for each label.

use serde::{Deserialize, Serialize};

use crate::suite::Class::{self, Fp, Inc, Tp};

/// The points by label and then by verdict, in the order of `Class::ALL`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Rows", into = "Rows")]
pub(crate) struct Points([[f64; 3]; 3]);

impl Default for Points {
    /// The THOR benchmark does not print its points. These were solved by least squares from 873 of
    /// its result files.
    fn default() -> Self {
        Self([[2.0, 0.5, -4.0], [0.5, 2.0, -1.5], [-1.0, -0.2, 2.0]])
    }
}

impl Points {
    pub(super) const ORDINAL: Self = Self([[2.0, 1.0, 0.0], [1.0, 2.0, 1.0], [0.0, 1.0, 2.0]]);

    pub fn of(&self, label: Class, verdict: Class) -> f64 {
        self.0[label as usize][verdict as usize]
    }

    pub(super) fn exact(&self, label: Class) -> f64 {
        self.of(label, label)
    }

    /// A verdict's points as a percentage of what the exact answer earns.
    pub(super) fn percent(&self, label: Class, verdict: Class) -> f64 {
        100.0 * self.of(label, verdict) / self.exact(label)
    }

    /// The verdict that can expect the most balanced OTS, for these chances of each label.
    pub fn best_verdict(&self, chances: [f64; 3]) -> Class {
        let expected = |verdict| {
            Class::ALL
                .map(|label| chances[label as usize] * self.percent(label, verdict))
                .iter()
                .sum::<f64>()
        };
        [Inc, Fp]
            .into_iter()
            .fold(Tp, |best, next| if expected(next) > expected(best) { next } else { best })
    }

    /// Returns the balanced OTS of pairs of a label and a verdict, with no interval.
    pub fn balanced(&self, pairs: impl Iterator<Item = (Class, Class)>) -> f64 {
        let mut sums = [(0.0, 0.0); 3];
        for (label, verdict) in pairs {
            let (points, count) = &mut sums[label as usize];
            *points += self.percent(label, verdict);
            *count += 1.0;
        }
        let means =
            sums.iter().filter(|(_, count)| *count > 0.0).map(|(points, count)| points / count);
        means.clone().sum::<f64>() / means.count().max(1) as f64
    }

    pub(super) fn worst_verdict(&self, label: Class) -> Class {
        match label {
            Fp => Tp,
            Inc if self.of(Inc, Tp) < self.of(Inc, Fp) => Tp,
            Tp | Inc => Fp,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rows {
    #[serde(rename = "TP")]
    tp: [f64; 3],
    #[serde(rename = "Inc")]
    inc: [f64; 3],
    #[serde(rename = "FP")]
    fp: [f64; 3],
}

impl From<Points> for Rows {
    fn from(Points([tp, inc, fp]): Points) -> Self {
        Self { tp, inc, fp }
    }
}

impl TryFrom<Rows> for Points {
    type Error = String;

    fn try_from(Rows { tp, inc, fp }: Rows) -> Result<Self, String> {
        let points = Self([tp, inc, fp]);
        for label in Class::ALL {
            let distance = |verdict: Class| (verdict as usize).abs_diff(label as usize);
            let is_sound = |verdict: Class| {
                let earns = points.of(label, verdict);
                let mut nearer =
                    Class::ALL.into_iter().filter(|other| distance(*other) < distance(verdict));
                earns.abs() <= 1e6 && nearer.all(|other| earns <= points.of(label, other))
            };
            if points.exact(label) < 1e-6 || !Class::ALL.into_iter().all(is_sound) {
                return Err(format!(
                    "in the row {label}, the exact verdict must earn more than 0, no verdict more \
                     than one nearer to it, and none more than a million either way"
                ));
            }
        }
        Ok(points)
    }
}
