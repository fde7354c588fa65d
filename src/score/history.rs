//! The baseline that does what the analysts did for the same rule: before the finding's period where
//! findings have times, and otherwise for its other cases.

use std::collections::{BTreeMap, HashMap};

use super::Points;
use crate::suite::{Class, Label, periods::Past};

/// Each rule starts with this many imagined cases, whose classes are mixed like the suite's.
const SMOOTHING: f64 = 1.0;

/// For each class, how many cases have a finding with it.
type Counts = [f64; 3];

/// What the baseline knows of a labelled finding.
#[derive(Clone, Copy)]
pub(super) struct Labelled {
    pub rule: Option<u64>,
    pub case: usize,
    pub class: Class,
}

pub(super) struct History {
    by_rule: HashMap<u64, Counts>,
    by_rule_and_case: HashMap<(u64, usize), Counts>,
    by_case: BTreeMap<usize, Counts>,
    all: Counts,
}

impl History {
    /// Counts the cases of each class. Returns `None` where no finding has a rule.
    pub fn of(findings: impl Iterator<Item = Labelled>) -> Option<Self> {
        let mut by_rule_and_case: HashMap<_, Counts> = HashMap::new();
        let mut by_case: BTreeMap<_, Counts> = BTreeMap::new();
        for Labelled { rule, case, class } in findings {
            by_case.entry(case).or_default()[class as usize] = 1.0;
            if let Some(rule) = rule {
                by_rule_and_case.entry((rule, case)).or_default()[class as usize] = 1.0;
            }
        }
        let add = |sum: &mut Counts, more: &Counts| {
            for (sum, count) in sum.iter_mut().zip(more) {
                *sum += count;
            }
        };
        let mut by_rule: HashMap<_, Counts> = HashMap::new();
        for ((rule, _), counts) in &by_rule_and_case {
            add(by_rule.entry(*rule).or_default(), counts);
        }
        let mut all = Counts::default();
        for counts in by_case.values() {
            add(&mut all, counts);
        }
        (!by_rule.is_empty()).then_some(Self { by_rule, by_rule_and_case, by_case, all })
    }

    pub fn verdict(&self, label: &Label, case: usize, points: &Points) -> Class {
        match label.past {
            Some(Past { of_its_rule: [0, 0, 0], .. }) => Class::Inc,
            Some(past) => {
                likeliest(past.of_its_rule.map(f64::from), past.of_all_rules.map(f64::from), points)
            }
            None => self.by_other_cases(label.rule, case, points),
        }
    }

    fn by_other_cases(&self, rule: Option<u64>, case: usize, points: &Points) -> Class {
        let without_case = |total: Option<&Counts>, of_case: Option<&Counts>| {
            let total = total.copied().unwrap_or_default();
            let of_case = of_case.copied().unwrap_or_default();
            [0, 1, 2].map(|class| total[class] - of_case[class])
        };
        let suite = without_case(Some(&self.all), self.by_case.get(&case));
        let of_rule = rule.map_or([0.0; 3], |rule| {
            without_case(self.by_rule.get(&rule), self.by_rule_and_case.get(&(rule, case)))
        });
        likeliest(of_rule, suite, points)
    }
}

/// Each class counts equally, however rare it is.
fn likeliest(of_rule: Counts, suite: Counts, points: &Points) -> Class {
    let weight = |class: usize| match suite[class] {
        0.0 => 0.0,
        cases => of_rule[class] * suite.iter().sum::<f64>() / cases + SMOOTHING,
    };
    points.best_verdict([0, 1, 2].map(weight))
}

#[cfg(test)]
#[test]
fn a_finding_gets_what_its_rules_other_cases_got_and_never_its_own_label() {
    use Class::{Fp, Tp};
    let lone_burst = std::iter::repeat_n(Labelled { rule: Some(3), case: 9, class: Fp }, 50);
    let findings = (0..8)
        .map(|case| Labelled { rule: Some(case as u64 / 4), case, class: [Tp, Fp][case / 4] })
        .chain(lone_burst);
    let history = History::of(findings).unwrap();
    let verdicts = [(0, 0), (1, 4), (3, 9)]
        .map(|(rule, case)| history.by_other_cases(Some(rule), case, &Points::default()));
    assert_eq!(verdicts, [Tp, Fp, Tp]);
    assert!(History::of([Labelled { rule: None, case: 0, class: Tp }].into_iter()).is_none());
}
