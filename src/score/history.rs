//! The baseline that does what the analysts did for the same rule's other cases.

use std::collections::{BTreeMap, HashMap};

use super::Points;
use crate::suite::Class;

/// A rule starts with so many cases that are like the suite's.
const SMOOTHING: f64 = 1.0;

/// For each class, how many cases have a finding with it.
type Counts = [f64; 3];

pub(super) struct History {
    by_rule: HashMap<u64, Counts>,
    by_rule_and_case: HashMap<(u64, usize), Counts>,
    by_case: BTreeMap<usize, Counts>,
    all: Counts,
}

impl History {
    /// Of each labelled finding's rule, case and class. `None` where no finding has a rule.
    pub fn of(findings: impl Iterator<Item = (Option<u64>, usize, Class)>) -> Option<Self> {
        let (mut by_rule_and_case, mut by_case) =
            (HashMap::<_, Counts>::new(), BTreeMap::<_, Counts>::new());
        for (rule, case, class) in findings {
            by_case.entry(case).or_default()[class as usize] = 1.0;
            if let Some(rule) = rule {
                by_rule_and_case.entry((rule, case)).or_default()[class as usize] = 1.0;
            }
        }
        let add =
            |sum: &mut Counts, more: &Counts| (0..3).for_each(|class| sum[class] += more[class]);
        let (mut by_rule, mut all) = (HashMap::<_, Counts>::new(), Counts::default());
        by_rule_and_case
            .iter()
            .for_each(|((rule, _), own)| add(by_rule.entry(*rule).or_default(), own));
        by_case.values().for_each(|own| add(&mut all, own));
        (!by_rule.is_empty()).then_some(Self { by_rule, by_rule_and_case, by_case, all })
    }

    /// With no word from the finding's own case.
    pub fn verdict(&self, rule: Option<u64>, case: usize, points: &Points) -> Class {
        let less = |all: Option<&Counts>, own: Option<&Counts>| {
            [0, 1, 2]
                .map(|class| all.map_or(0.0, |all| all[class]) - own.map_or(0.0, |own| own[class]))
        };
        let suite = less(Some(&self.all), self.by_case.get(&case));
        let own = rule.map_or([0.0; 3], |rule| {
            less(self.by_rule.get(&rule), self.by_rule_and_case.get(&(rule, case)))
        });
        // Each class counts equally, however rare it is.
        let weight = |class: usize| match suite[class] {
            0.0 => 0.0,
            cases => own[class] * suite.iter().sum::<f64>() / cases + SMOOTHING,
        };
        points.best_verdict([0, 1, 2].map(weight))
    }
}

#[cfg(test)]
#[test]
fn a_finding_gets_what_its_rules_other_cases_got_and_never_its_own_label() {
    use Class::{Fp, Tp};
    let lone_burst = std::iter::repeat_n((Some(3), 9, Fp), 50);
    let findings =
        (0..8).map(|case| (Some(case as u64 / 4), case, [Tp, Fp][case / 4])).chain(lone_burst);
    let history = History::of(findings).unwrap();
    let verdicts = [(0, 0), (1, 4), (3, 9)]
        .map(|(rule, case)| history.verdict(Some(rule), case, &Points::default()));
    assert_eq!(verdicts, [Tp, Fp, Tp]);
    assert!(History::of([(None, 0, Tp)].into_iter()).is_none());
}
