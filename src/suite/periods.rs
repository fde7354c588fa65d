//! Cuts findings that have times into periods, so that whatever learns is scored on the labels before each.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Class, Label, time};

const HOUR_S: i64 = 3600;
const DAY_S: i64 = 24 * HOUR_S;
/// A history that is shorter than this is cut into hours.
const SHORTEST_IN_DAYS_S: i64 = 2 * DAY_S;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    Day,
    Hour,
    Scan,
}

impl Unit {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Scan => "scan",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Periods {
    pub unit: Unit,
    /// When each period begins, in seconds since 1970. A scan has its number instead. No period is empty.
    pub starts: Vec<i64>,
    /// The number of each finding's period. A finding with no time is in none.
    pub of_findings: Vec<Option<usize>>,
}

/// The times of an attack's first and last alert.
#[derive(Clone, Copy)]
pub(super) struct Attack {
    pub first: i64,
    pub last: i64,
}

/// How many cases of each class had been labelled before a finding's period began.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Past {
    pub of_its_rule: [u32; 3],
    pub of_all_rules: [u32; 3],
}

impl Periods {
    /// Returns `None` unless most findings have a time. No period begins inside an attack.
    pub(super) fn of(seconds: &[Option<i64>], attacks: &[Attack]) -> Option<Self> {
        let times = || seconds.iter().flatten().copied();
        if 2 * times().count() <= seconds.len() {
            return None;
        }
        let is_short = times().max()? - times().min()? < SHORTEST_IN_DAYS_S;
        let (unit, length) = if is_short { (Unit::Hour, HOUR_S) } else { (Unit::Day, DAY_S) };
        let mut starts = Vec::from_iter(times().map(|second| second - second.rem_euclid(length)));
        starts.sort_unstable();
        starts.dedup();

        let mut is_inside = vec![false; starts.len()];
        for attack in attacks {
            let [from, to] = [attack.first, attack.last]
                .map(|end| starts.partition_point(|start| *start <= end));
            is_inside[from..to].fill(true);
        }
        let mut is_inside = is_inside.into_iter();
        starts.retain(|_| is_inside.next() == Some(false));

        let period = |second: i64| starts.partition_point(|start| *start <= second) - 1;
        let of_findings = seconds.iter().map(|second| second.map(period)).collect();
        Some(Self { unit, starts, of_findings })
    }

    /// The places of each period's findings.
    pub fn places(&self) -> Vec<Vec<usize>> {
        let mut places = vec![Vec::new(); self.starts.len()];
        for (place, period) in self.of_findings.iter().enumerate() {
            if let Some(period) = period {
                places[*period].push(place);
            }
        }
        places
    }

    pub fn name(&self, period: usize) -> String {
        let start = self.starts[period];
        let written = time::written(start);
        let (date, clock) = written.split_once('T').unwrap_or((&written, ""));
        match self.unit {
            Unit::Day => date.to_owned(),
            Unit::Hour => format!("{date} {}", clock.trim_end_matches(":00Z")),
            Unit::Scan => format!("Scan {start}"),
        }
    }

    /// Tells each label what had been labelled before its period. The labels must have their cases and rules.
    pub(super) fn give_past_to(&self, labels: &mut [Label]) {
        let mut pasts = vec![Past::default(); labels.len()];
        let mut of_rules: HashMap<u64, [u32; 3]> = HashMap::new();
        let mut of_all_rules = [0; 3];
        let mut counted: HashSet<(Option<u64>, &str, Class)> = HashSet::new();
        for places in self.places() {
            for place in &places {
                let of_its_rule = labels[*place].rule.and_then(|rule| of_rules.get(&rule).copied());
                pasts[*place] = Past { of_its_rule: of_its_rule.unwrap_or_default(), of_all_rules };
            }
            for label in places.iter().map(|place| &labels[*place]) {
                let Some(class) = label.class else { continue };
                let case = label.case.as_deref().unwrap_or(&label.id);
                of_all_rules[class as usize] += u32::from(counted.insert((None, case, class)));
                if let Some(rule) = label.rule
                    && counted.insert((Some(rule), case, class))
                {
                    of_rules.entry(rule).or_default()[class as usize] += 1;
                }
            }
        }
        for (label, past) in labels.iter_mut().zip(pasts) {
            label.past = Some(past);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn periods(hours: &[i64], attacks: &[Attack]) -> Periods {
        Periods::of(&Vec::from_iter(hours.iter().map(|hour| Some(hour * HOUR_S))), attacks).unwrap()
    }

    #[test]
    fn a_long_history_is_cut_into_the_days_that_have_findings() {
        let periods = periods(&[100, 3, 25, 26], &[]);
        assert_eq!(periods.of_findings, [2, 0, 1, 1].map(Some));
        assert_eq!(periods.name(2), "1970-01-05");
    }

    #[test]
    fn a_short_history_is_cut_into_hours() {
        let periods = periods(&[23, 24, 26], &[]);
        assert_eq!(periods.of_findings, [0, 1, 2].map(Some));
        assert_eq!(periods.name(2), "1970-01-02 02:00");
    }

    #[test]
    fn no_period_begins_inside_an_attack() {
        let attack = Attack { first: 47 * HOUR_S, last: 48 * HOUR_S };
        assert_eq!(periods(&[0, 47, 48, 60, 72], &[attack]).of_findings, [0, 1, 1, 1, 2].map(Some));
    }

    #[test]
    fn findings_that_mostly_lack_times_have_no_periods() {
        assert!(Periods::of(&[Some(0), None], &[]).is_none());
    }
}
