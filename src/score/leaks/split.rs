//! Measures how well a feature gives one class, on rows that the guess was not learned from.

use std::collections::HashMap;

use super::{BEYOND_CHANCE, FEWEST_PER_SIDE, NEARLY_NEVER_WRONG, ONE_SIDED_AT, Row};
use crate::suite::Class;

/// A field leaks if guessing the label from it reaches this balanced accuracy.
const LEAKS_AT: f64 = 0.85;

/// Sets one class against the others, and says which rows each row's label is guessed from.
pub(super) struct Split {
    /// Each row's side: 1 if it has the class, and 0 if not.
    pub sides: Vec<usize>,
    pub sizes: [f64; 2],
    /// The size of the smaller side.
    pub smaller: usize,
    /// Each row's fold by rule and by burst. Its training rows are those that share neither.
    folds: Vec<[u64; 2]>,
    pub holds_out_rules: bool,
    /// How many training rows each row has on each side.
    pub training_rows: Vec<[f64; 2]>,
}

impl Split {
    /// Chooses the strictest folds that leave most rows enough training rows.
    pub fn new(rows: &[Row], class: Class) -> Option<Self> {
        let sides = Vec::from_iter(rows.iter().map(|row| usize::from(row.class == class)));
        let counts = [0, 1].map(|wanted| sides.iter().filter(|side| **side == wanted).count());
        let smaller = counts[0].min(counts[1]);
        if smaller < FEWEST_PER_SIDE {
            return None;
        }
        for (by_rule, by_burst) in [(true, true), (true, false), (false, true), (false, false)] {
            // A row that is in no fold with others has its number as its fold.
            let folds = |(row, number): (&Row, u64)| {
                let rule = if by_rule { row.rule } else { None };
                let burst = if by_burst { row.burst } else { None };
                [rule.unwrap_or(number), burst.unwrap_or(number)]
            };
            let mut split = Self {
                sides: sides.clone(),
                sizes: counts.map(|count| count as f64),
                smaller,
                folds: rows.iter().zip(0..).map(folds).collect(),
                // With one rule, no field can stand for it.
                holds_out_rules: by_rule || rows.iter().all(|row| row.rule == rows[0].rule),
                training_rows: Vec::new(),
            };
            split.training_rows = split.alike(&vec![0; rows.len()]);
            let has_enough = |side: usize| {
                let testable =
                    (0..rows.len()).filter(|row| sides[*row] == side && split.is_testable(*row));
                testable.count() >= FEWEST_PER_SIDE.max(counts[side] * 3 / 4)
            };
            if has_enough(0) && has_enough(1) {
                return Some(split);
            }
        }
        None
    }

    fn is_testable(&self, row: usize) -> bool {
        self.training_rows[row].iter().all(|count| *count >= 3.0)
    }

    /// Counts, for each row and on each side, the training rows that have the row's feature.
    pub fn alike(&self, features: &[u64]) -> Vec<[f64; 2]> {
        let keys = |row: usize| {
            let [rule, burst] = self.folds[row].map(Some);
            let feature = features[row];
            [
                (feature, None, None),
                (feature, rule, None),
                (feature, None, burst),
                (feature, rule, burst),
            ]
        };
        let mut counts: HashMap<_, [f64; 2]> = HashMap::new();
        for (row, side) in self.sides.iter().enumerate() {
            for key in keys(row) {
                counts.entry(key).or_default()[*side] += 1.0;
            }
        }
        let outside = |row| {
            let [all, of_rule, of_burst, of_both] = keys(row).map(|key| counts[&key]);
            [0, 1].map(|side| all[side] - of_rule[side] - of_burst[side] + of_both[side])
        };
        (0..features.len()).map(outside).collect()
    }

    /// The balanced accuracy of going by the feature alone, if that is a leak.
    pub fn leak(&self, features: &[u64], by_presence: bool) -> Option<f64> {
        let mut right = [0.0; 2];
        let mut tried = [0.0; 2];
        for (row, alike) in self.alike(features).into_iter().enumerate() {
            if !self.is_testable(row) {
                continue;
            }
            let side = self.sides[row];
            let [for_truth, against] =
                [side, 1 - side].map(|side| alike[side] / self.training_rows[row][side]);
            if for_truth == against {
                right[side] += 0.5;
            } else if for_truth > against {
                right[side] += 1.0;
            }
            tried[side] += 1.0;
        }
        let shares = [0, 1].map(|side| right[side] / tried[side]);
        let accuracy = f64::midpoint(shares[0], shares[1]);
        let error = 0.25 * (1.0 / tried[0] + 1.0 / tried[1]).sqrt();
        let is_one_sided = by_presence && shares[0].max(shares[1]) >= NEARLY_NEVER_WRONG;
        let least = if is_one_sided { ONE_SIDED_AT } else { LEAKS_AT };
        (accuracy >= least && accuracy - 0.5 >= BEYOND_CHANCE * error).then_some(accuracy)
    }
}
