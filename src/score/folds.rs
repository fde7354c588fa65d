//! Divides findings so that a learner is never scored on a case that it was trained on.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::sample::case_of;
use crate::{digest, suite::Label};

/// What a learner's test findings do not share with its training findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HoldOut {
    Case,
    Rule,
    Time,
}

/// The findings to train on and to test on, as indexes into the labels.
pub(crate) struct Split {
    /// The training findings all have a label.
    pub train: Vec<usize>,
    pub test: Vec<usize>,
}

pub(crate) struct Folds<'a> {
    pub labels: &'a [Label],
    /// Each finding's case, as a hash that depends on the seed.
    cases: Vec<u64>,
    seconds: Vec<Option<i64>>,
    seed: u64,
}

impl<'a> Folds<'a> {
    pub fn new(labels: &'a [Label], seconds: Vec<Option<i64>>, seed: u64) -> Self {
        let by_id = labels.iter().map(|label| (label.id.as_str(), label)).collect();
        let cases = labels
            .iter()
            .map(|label| digest::seeded_hash(seed, &format!("{:?}", case_of(label, &by_id))));
        Self { labels, cases: cases.collect(), seconds, seed }
    }

    /// Whether a finding's case is in a random draw of this share of all cases.
    pub fn is_drawn(&self, place: usize, share: f64) -> bool {
        self.cases[place] as f64 <= share * u64::MAX as f64
    }

    fn labelled(&self, among: &[usize]) -> Vec<usize> {
        among.iter().copied().filter(|place| self.labels[*place].class.is_some()).collect()
    }

    /// Keeps some of the labelled findings: at most `per_case` that share a case and a class. Of
    /// those, a class keeps as many as `per_class` returns for their number.
    pub fn thinned(
        &self,
        among: &[usize],
        per_case: usize,
        per_class: impl Fn(usize) -> usize,
    ) -> Vec<usize> {
        let mut places = self.labelled(among);
        let class = |place: &usize| self.labels[*place].class;
        // The bytes are swapped so that this order has nothing to do with `is_drawn`.
        places.sort_by_cached_key(|place| {
            (
                class(place),
                self.cases[*place].swap_bytes(),
                digest::seeded_hash(self.seed, &self.labels[*place].id),
            )
        });
        let of_class = |places: &[usize]| {
            let cases = places.chunk_by(|one, next| self.cases[*one] == self.cases[*next]);
            let kept = Vec::from_iter(cases.flat_map(|case| case.iter().copied().take(per_case)));
            let count = per_class(kept.len());
            kept.into_iter().take(count)
        };
        places.chunk_by(|one, next| class(one) == class(next)).flat_map(of_class).collect()
    }

    /// Makes up to `count` splits, which together test each finding once. By time, the first split
    /// has nothing to train on.
    pub fn split(&self, among: &[usize], hold_out: HoldOut, count: usize) -> Vec<Split> {
        let folds = match hold_out {
            HoldOut::Case => self.balanced_folds(among, count, |place| self.cases[place]),
            HoldOut::Rule => self.balanced_folds(among, count, |place| {
                digest::seeded_hash(self.seed, &format!("{:?}", self.labels[place].rule))
            }),
            HoldOut::Time => self.periods(among, count),
        };
        let split = |fold: usize| {
            let having = |is_wanted: &dyn Fn(usize) -> bool| {
                Vec::from_iter(
                    among
                        .iter()
                        .zip(&folds)
                        .filter(|(_, its_fold)| is_wanted(**its_fold))
                        .map(|(place, _)| *place),
                )
            };
            let test = having(&|other| other == fold);
            let tested: HashSet<u64> = test.iter().map(|place| self.cases[*place]).collect();
            let is_for_training =
                |other: usize| other < fold || (other > fold && hold_out != HoldOut::Time);
            let mut train = self.labelled(&having(&is_for_training));
            train.retain(|place| !tested.contains(&self.cases[*place]));
            Split { train, test }
        };
        (0..count).map(split).filter(|split| !split.test.is_empty()).collect()
    }

    /// Returns each finding's fold. Each unit, which is a case or a rule, goes whole to the fold
    /// that has the least of its classes. The largest units go first.
    fn balanced_folds(
        &self,
        among: &[usize],
        count: usize,
        unit_of: impl Fn(usize) -> u64,
    ) -> Vec<usize> {
        let units = Vec::from_iter(among.iter().map(|place| unit_of(*place)));
        let mut sizes: BTreeMap<u64, [usize; 3]> = BTreeMap::new();
        for (place, unit) in among.iter().zip(&units) {
            if let Some(class) = self.labels[*place].class {
                sizes.entry(*unit).or_default()[class as usize] += 1;
            }
        }
        let mut sizes = Vec::from_iter(sizes);
        sizes.sort_by_key(|(_, by_class)| std::cmp::Reverse(by_class.iter().sum::<usize>()));
        let mut loads = vec![[0; 3]; count];
        let mut fold_of = HashMap::new();
        for (unit, by_class) in sizes {
            let crowding = |load: &[usize; 3]| {
                let overlap: usize = (0..3).map(|class| load[class] * by_class[class]).sum();
                let size: usize = load.iter().sum();
                (overlap, size)
            };
            let fold =
                (0..count).min_by_key(|fold| crowding(&loads[*fold])).expect("there is a fold");
            for (load, added) in loads[fold].iter_mut().zip(by_class) {
                *load += added;
            }
            fold_of.insert(unit, fold);
        }
        units.iter().map(|unit| fold_of.get(unit).copied().unwrap_or(0)).collect()
    }

    /// Returns each finding's period of time. The periods have about equally many labelled
    /// findings.
    fn periods(&self, among: &[usize], count: usize) -> Vec<usize> {
        let mut times =
            Vec::from_iter(self.labelled(among).iter().map(|place| self.seconds[*place]));
        times.sort_unstable();
        let starts =
            Vec::from_iter((1..count).filter_map(|period| times.get(period * times.len() / count)));
        among
            .iter()
            .map(|place| starts.partition_point(|start| **start <= self.seconds[*place]))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{suite::Class, testing::seeded};

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn no_split_trains_on_what_it_holds_out(
            findings in prop::collection::vec((0..4usize, 0..12u8, 0..5u64, 0..30i64), 1..50),
            hold_out in prop::sample::select(vec![HoldOut::Case, HoldOut::Rule, HoldOut::Time]),
        ) {
            let labels = Vec::from_iter(findings.iter().enumerate().map(|(id, (class, case, rule, _))| Label {
                id: id.to_string(), class: Class::ALL.get(*class).copied(), case: Some(case.to_string()), rule: Some(*rule), ..Label::default()
            }));
            let all = Vec::from_iter(0..labels.len());
            let splits = Folds::new(&labels, findings.iter().map(|each| Some(each.3)).collect(), 1).split(&all, hold_out, 4);
            let mut tested = Vec::from_iter(splits.iter().flat_map(|split| split.test.clone()));
            tested.sort_unstable();
            prop_assert_eq!(tested, all);
            for Split { train, test } in &splits {
                for (trained, held_out) in train.iter().flat_map(|one| test.iter().map(|other| (findings[*one], findings[*other]))) {
                    prop_assert!(trained.0 < 3 && trained.1 != held_out.1);
                    prop_assert!(hold_out != HoldOut::Rule || trained.2 != held_out.2);
                    prop_assert!(hold_out != HoldOut::Time || trained.3 < held_out.3);
                }
            }
        }
    }
}
