//! Divides findings into those that train a learner and those that it is scored on.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Range,
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::sample::case_of;
use crate::{
    digest,
    suite::{Class, Label},
};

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
    /// Each finding's attack or, if it is of none, its case, as such a hash.
    attacks: Vec<u64>,
    /// The hash of each finding's id, which orders those of one case.
    lots: Vec<u64>,
    /// The number of each finding's period. There are none where the findings have no times.
    periods: &'a [Option<usize>],
    seed: u64,
}

impl<'a> Folds<'a> {
    pub fn new(labels: &'a [Label], seed: u64) -> Self {
        let by_id = labels.iter().map(|label| (label.id.as_str(), label)).collect();
        let cases = labels
            .iter()
            .map(|label| digest::seeded_hash(seed, &format!("{:?}", case_of(label, &by_id))));
        let cases = Vec::from_iter(cases);
        let lots = labels.par_iter().map(|label| digest::seeded_hash(seed, &label.id)).collect();
        Self { labels, attacks: cases.clone(), cases, lots, periods: &[], seed }
    }

    /// Takes the name of each finding's intrusion, so that an attack lies whole in one fold.
    pub fn with_intrusions(mut self, intrusions: &[Option<String>]) -> Self {
        let places: HashMap<&str, usize> =
            self.labels.iter().map(|label| &*label.id).zip(0..).collect();
        for (place, label) in self.labels.iter().enumerate() {
            let original =
                label.twin_of.as_deref().and_then(|id| places.get(id).copied()).unwrap_or(place);
            if let Some(name) = &intrusions[original]
                && Some(name) != self.labels[original].case.as_ref()
            {
                self.attacks[place] =
                    digest::seeded_hash(self.seed, &format!("{:?}", (true, name)));
            }
        }
        self
    }

    pub fn with_periods(self, periods: &'a [Option<usize>]) -> Self {
        Self { periods, ..self }
    }

    /// How many attacks the threats among these findings are.
    pub fn count_attacks(&self, among: &[usize]) -> usize {
        let is_threat =
            |place: &&usize| matches!(self.labels[**place].class, Some(Class::Tp | Class::Inc));
        among
            .iter()
            .filter(is_threat)
            .map(|place| self.attacks[*place])
            .collect::<HashSet<_>>()
            .len()
    }

    /// Whether a finding's attack or case is in a random draw of this share of all.
    pub fn is_drawn(&self, place: usize, share: f64) -> bool {
        self.attacks[place] as f64 <= share * u64::MAX as f64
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
            (class(place), self.cases[*place].swap_bytes(), self.lots[*place])
        });
        let of_class = |places: &[usize]| {
            let cases = places.chunk_by(|one, next| self.cases[*one] == self.cases[*next]);
            let kept = Vec::from_iter(cases.flat_map(|case| case.iter().copied().take(per_case)));
            let count = per_class(kept.len());
            kept.into_iter().take(count)
        };
        places.chunk_by(|one, next| class(one) == class(next)).flat_map(of_class).collect()
    }

    /// Makes up to `count` splits, which together test each finding once. By time, the first period
    /// and the findings with no time are not tested.
    pub fn split(&self, among: &[usize], hold_out: HoldOut, count: usize) -> Vec<Split> {
        let rule = |place: usize| {
            digest::seeded_hash(self.seed, &format!("{:?}", self.labels[place].rule))
        };
        let folds = match hold_out {
            HoldOut::Time => return self.split_by_time(among, count),
            HoldOut::Case => self.balanced_folds(among, count, |place| self.attacks[place]),
            HoldOut::Rule => self.balanced_folds(among, count, rule),
        };
        self.splits_of(among, &folds, &self.attacks)
    }

    /// These splits may cut through an attack, so they serve to choose a setting and never to score.
    pub fn split_for_a_trial(&self, among: &[usize], count: usize) -> Vec<Split> {
        self.splits_of(
            among,
            &self.balanced_folds(among, count, |place| self.cases[place]),
            &self.cases,
        )
    }

    /// A finding trains no split that tests another of its unit.
    fn splits_of(&self, among: &[usize], folds: &[usize], units: &[u64]) -> Vec<Split> {
        let mut splits = Vec::new();
        for fold in BTreeSet::from_iter(folds) {
            let of_fold = among.iter().zip(folds).filter(|(_, its_fold)| *its_fold == fold);
            let test = Vec::from_iter(of_fold.map(|(place, _)| *place));
            let tested: HashSet<u64> = test.iter().map(|place| units[*place]).collect();
            let mut train = self.labelled(among);
            train.retain(|place| !tested.contains(&units[*place]));
            splits.push(Split { train, test });
        }
        splits
    }

    /// Training begins anew before the second period, and before later ones at even distances.
    fn split_by_time(&self, among: &[usize], count: usize) -> Vec<Split> {
        let periods = among.iter().filter_map(|place| self.periods[*place]).max().unwrap_or(0);
        let mut starts = Vec::from_iter((0..=count).map(|step| 1 + step * periods / count));
        starts.dedup();
        let within = |range: Range<usize>| {
            let is_within =
                |place: &usize| self.periods[*place].is_some_and(|period| range.contains(&period));
            Vec::from_iter(among.iter().copied().filter(is_within))
        };
        let split = |[start, end]: &[usize; 2]| Split {
            train: self.labelled(&within(0..*start)),
            test: within(*start..*end),
        };
        starts.array_windows().map(split).collect()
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
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn no_split_trains_on_what_it_holds_out(
            findings in prop::collection::vec((0..4usize, 0..12u8, 0..5u64, 0..9usize), 1..50),
            hold_out in prop::sample::select(vec![HoldOut::Case, HoldOut::Rule, HoldOut::Time]),
        ) {
            let labels = Vec::from_iter(findings.iter().enumerate().map(|(id, (class, case, rule, _))| Label {
                id: id.to_string(), class: Class::ALL.get(*class).copied(), case: Some(case.to_string()), rule: Some(*rule), ..Label::default()
            }));
            let all = Vec::from_iter(0..labels.len());
            let periods = Vec::from_iter(findings.iter().map(|each| Some(each.3)));
            // Each two cases are one attack.
            let intrusions = Vec::from_iter(findings.iter().map(|each| Some((each.1 / 2 * 2).to_string())));
            let splits = Folds::new(&labels, 1).with_intrusions(&intrusions).with_periods(&periods).split(&all, hold_out, 4);
            let mut tested = Vec::from_iter(splits.iter().flat_map(|split| split.test.clone()));
            tested.sort_unstable();
            prop_assert_eq!(tested, Vec::from_iter(all.into_iter().filter(|place| hold_out != HoldOut::Time || findings[*place].3 > 0)));
            for Split { train, test } in &splits {
                for (trained, held_out) in train.iter().flat_map(|one| test.iter().map(|other| (findings[*one], findings[*other]))) {
                    prop_assert!(trained.0 < 3);
                    prop_assert!(hold_out == HoldOut::Time || trained.1 / 2 != held_out.1 / 2);
                    prop_assert!(hold_out != HoldOut::Rule || trained.2 != held_out.2);
                    prop_assert!(hold_out != HoldOut::Time || trained.3 < held_out.3);
                }
            }
        }
    }
}
