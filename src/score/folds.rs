//! Divides findings so that a learner is never scored on a case that taught it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::sample::case_of;
use crate::{digest, suite::Label};

/// What the findings that score a learner do not share with those that taught it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HoldOut {
    Case,
    Rule,
    Time,
}

/// Places among the labels.
pub(crate) struct Split {
    /// Only labelled ones.
    pub train: Vec<usize>,
    pub test: Vec<usize>,
}

pub(crate) struct Folds<'a> {
    pub labels: &'a [Label],
    /// For each finding, its case, as a number that the seed decides.
    cases: Vec<u64>,
    seconds: Vec<Option<i64>>,
    seed: u64,
}

impl<'a> Folds<'a> {
    pub fn new(labels: &'a [Label], seconds: Vec<Option<i64>>, seed: u64) -> Self {
        let by_id = labels.iter().map(|label| (label.id.as_str(), label)).collect();
        let cases =
            labels.iter().map(|label| digest::lot(seed, &format!("{:?}", case_of(label, &by_id))));
        Self { labels, cases: cases.collect(), seconds, seed }
    }

    /// Whether a finding's case is among this share of all cases.
    pub fn is_drawn(&self, place: usize, share: f64) -> bool {
        self.cases[place] as f64 <= share * u64::MAX as f64
    }

    fn labelled(&self, among: &[usize]) -> Vec<usize> {
        among.iter().copied().filter(|place| self.labels[*place].class.is_some()).collect()
    }

    /// Of the labelled ones, at most `each` of a case with one class, and `most` of a class.
    pub fn thinned(
        &self,
        among: &[usize],
        each: usize,
        most: impl Fn(usize) -> usize,
    ) -> Vec<usize> {
        let mut places = self.labelled(among);
        let class = |place: &usize| self.labels[*place].class;
        // The bytes are swapped so that this order has nothing to do with `is_drawn`.
        places.sort_by_cached_key(|place| {
            (
                class(place),
                self.cases[*place].swap_bytes(),
                digest::lot(self.seed, &self.labels[*place].id),
            )
        });
        let of_class = |places: &[usize]| {
            let cases = places.chunk_by(|one, next| self.cases[*one] == self.cases[*next]);
            let kept = Vec::from_iter(cases.flat_map(|case| case.iter().copied().take(each)));
            let count = most(kept.len());
            kept.into_iter().take(count)
        };
        places.chunk_by(|one, next| class(one) == class(next)).flat_map(of_class).collect()
    }

    /// Each finding is tested once. By time, the first split has nothing to train on.
    pub fn split(&self, among: &[usize], hold_out: HoldOut, count: usize) -> Vec<Split> {
        let folds = match hold_out {
            HoldOut::Case => self.dealt(among, count, |place| self.cases[place]),
            HoldOut::Rule => self.dealt(among, count, |place| {
                digest::lot(self.seed, &format!("{:?}", self.labels[place].rule))
            }),
            HoldOut::Time => self.periods(among, count),
        };
        let split = |fold: usize| {
            let having = |is_wanted: &dyn Fn(usize) -> bool| {
                Vec::from_iter(
                    among
                        .iter()
                        .zip(&folds)
                        .filter(|(_, own)| is_wanted(**own))
                        .map(|(place, _)| *place),
                )
            };
            let test = having(&|own| own == fold);
            let tested: HashSet<u64> = test.iter().map(|place| self.cases[*place]).collect();
            let mut train = self
                .labelled(&having(&|own| own < fold || (own > fold && hold_out != HoldOut::Time)));
            train.retain(|place| !tested.contains(&self.cases[*place]));
            Split { train, test }
        };
        (0..count).map(split).filter(|split| !split.test.is_empty()).collect()
    }

    /// Each unit goes, the largest first, to the fold that has the least of its classes.
    fn dealt(&self, among: &[usize], count: usize, unit_of: impl Fn(usize) -> u64) -> Vec<usize> {
        let units = Vec::from_iter(among.iter().map(|place| unit_of(*place)));
        let mut sizes: BTreeMap<u64, [usize; 3]> = BTreeMap::new();
        for (place, unit) in among.iter().zip(&units) {
            if let Some(class) = self.labels[*place].class {
                sizes.entry(*unit).or_default()[class as usize] += 1;
            }
        }
        let mut sizes = Vec::from_iter(sizes);
        sizes.sort_by_key(|(_, own)| std::cmp::Reverse(own.iter().sum::<usize>()));
        let (mut loads, mut fold_of) = (vec![[0; 3]; count], HashMap::new());
        for (unit, own) in sizes {
            let crowding = |load: &[usize; 3]| {
                (
                    (0..3).map(|class| load[class] * own[class]).sum::<usize>(),
                    load.iter().sum::<usize>(),
                )
            };
            let fold =
                (0..count).min_by_key(|fold| crowding(&loads[*fold])).expect("there is a fold");
            (0..3).for_each(|class| loads[fold][class] += own[class]);
            fold_of.insert(unit, fold);
        }
        units.iter().map(|unit| fold_of.get(unit).copied().unwrap_or(0)).collect()
    }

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
                for (taught, asked) in train.iter().flat_map(|one| test.iter().map(|other| (findings[*one], findings[*other]))) {
                    prop_assert!(taught.0 < 3 && taught.1 != asked.1);
                    prop_assert!(hold_out != HoldOut::Rule || taught.2 != asked.2);
                    prop_assert!(hold_out != HoldOut::Time || taught.3 < asked.3);
                }
            }
        }
    }
}
