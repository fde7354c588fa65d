//! Groups findings into cases. A case counts once in an interval, so findings are merged where
//! there is doubt. `docs/scoring.md` has the rules.

use std::collections::HashMap;

use super::{Class, Finding, likeness, time};
use crate::{digest, read::scalar_text};

pub(super) const BURST_GAP_S: i64 = 600;
const LONGEST_BURST_S: i64 = 3600;

/// This prefix starts the name of a case that nobody stated.
const DERIVED: &str = "derived-";

/// The key that keeps a threat's intrusion, where findings that linked it were left out.
pub(crate) const INTRUSION: &str = "intrusion";

pub(crate) fn is_derived(case: &str) -> bool {
    case.starts_with(DERIVED)
}

pub(super) fn of_evidence(evidence: &serde_json::Value) -> String {
    DERIVED.to_owned() + &likeness::of_evidence(evidence)
}

/// Returns the hash of a finding's host, the hash of its rule, and its time in seconds. Bursts are
/// told by these three.
pub(super) fn event_of(finding: &Finding) -> Option<(u64, u64, i64)> {
    let host = finding.host()?;
    let second = time::seconds(finding.time()?)?;
    // A rule's description may quote the event, and its id never does.
    let id = finding.evidence.get("rule_id").or(finding.evidence.pointer("/rule/id"));
    let rule = id.and_then(scalar_text).or_else(|| finding.rule()).unwrap_or_default();
    Some((digest::seeded_hash(0, &host.to_lowercase()), digest::seeded_hash(0, &rule), second))
}

/// Findings in groups, which grow as names link them.
#[derive(Default)]
pub(crate) struct Groups {
    parents: Vec<usize>,
    /// The first finding that had each name.
    named: HashMap<String, usize>,
}

impl Groups {
    pub fn link(&mut self, finding: usize, name: String) {
        let first = *self.named.entry(name).or_insert(finding);
        self.join(finding, first);
    }

    pub fn join(&mut self, one: usize, other: usize) {
        let one = self.root(one);
        let other = self.root(other);
        self.parents[one.max(other)] = one.min(other);
    }

    fn root(&mut self, mut finding: usize) -> usize {
        self.parents.extend(self.parents.len()..=finding);
        while self.parents[finding] != finding {
            self.parents[finding] = self.parents[self.parents[finding]];
            finding = self.parents[finding];
        }
        finding
    }

    /// Returns the name of each finding's group, which does not depend on the findings' order. It
    /// is the first in the alphabet of the stated names or, if there are none, of the derived
    /// names.
    pub fn names(&mut self, findings: usize) -> Vec<Option<String>> {
        let roots = Vec::from_iter((0..findings).map(|finding| self.root(finding)));
        let mut best: Vec<Option<&String>> = vec![None; findings];
        for (name, finding) in &self.named {
            let rank = |name: &&String| (is_derived(name), (*name).clone());
            let best = &mut best[roots[*finding]];
            *best = best.iter().copied().chain([name]).min_by_key(rank);
        }
        roots.into_iter().map(|root| best[root].cloned()).collect()
    }
}

#[derive(Default)]
pub(crate) struct Cases {
    pub groups: Groups,
    findings: usize,
    events: Vec<Event>,
    intrusions: Vec<(usize, String)>,
}

#[derive(Clone, Copy)]
struct Event {
    host: u64,
    rule: u64,
    second: i64,
    finding: usize,
    is_threat: bool,
}

/// The name of each finding's case and intrusion. A finding with `None` is linked to no other, and
/// is a case by itself.
pub(crate) struct Assigned {
    pub cases: Vec<Option<String>>,
    /// What a certificate counts: cases, merged wherever threats follow each other on one host.
    pub intrusions: Vec<Option<String>>,
}

impl Cases {
    /// Adds a finding, and returns its number.
    pub fn add(&mut self, finding: &Finding) -> usize {
        let number = self.findings;
        self.findings += 1;
        let stated = finding.label.case.as_deref();
        if let Some(name) = stated {
            self.groups.link(number, name.to_owned());
        }
        if stated.is_none_or(is_derived) && !finding.evidence.is_null() {
            self.groups.link(number, of_evidence(&finding.evidence));
        }

        if let Some(name) = finding.other.get(INTRUSION).and_then(scalar_text) {
            self.intrusions.push((number, name));
        }
        if let Some((host, rule, second)) = event_of(finding) {
            if finding.evidence.is_null() {
                self.groups.link(number, of_evidence(&finding.label.id.as_str().into()));
            }
            let is_threat = matches!(finding.label.class, Some(Class::Tp | Class::Inc));
            self.events.push(Event { host, rule, second, finding: number, is_threat });
        }
        number
    }

    pub fn assign(mut self) -> Assigned {
        let mut events = std::mem::take(&mut self.events);
        self.chain(&mut events, LONGEST_BURST_S);
        let cases = self.groups.names(self.findings);

        // One intrusion fires many rules, and takes as long as it takes.
        events.retain(|event| event.is_threat);
        for event in &mut events {
            event.rule = 0;
        }
        self.chain(&mut events, i64::MAX);
        for (finding, name) in self.intrusions {
            self.groups.link(finding, name);
        }
        Assigned { cases, intrusions: self.groups.names(self.findings) }
    }

    /// Joins the events of one host and rule that follow each other closely, for up to `longest_s`.
    fn chain(&mut self, events: &mut [Event], longest_s: i64) {
        events.sort_unstable_by_key(|event| (event.host, event.rule, event.second));
        for alike in events.chunk_by(|one, next| (one.host, one.rule) == (next.host, next.rule)) {
            let mut start = alike[0].second;
            for [last, next] in alike.array_windows() {
                if next.second - last.second <= BURST_GAP_S && next.second - start <= longest_s {
                    self.groups.join(last.finding, next.finding);
                } else {
                    start = next.second;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;
    use crate::suite::Label;

    /// Counts the cases and the intrusions among threats that all read differently. Each threat is
    /// given as its rule, host and minute.
    fn counts(threats: impl IntoIterator<Item = (&'static str, &'static str, i64)>) -> [usize; 2] {
        let mut cases = Cases::default();
        for (number, (rule, host, minute)) in threats.into_iter().enumerate() {
            let time = 1_750_000_000 + 60 * minute;
            let evidence = json!({"rule": rule, "host": host, "time": time, "url": number});
            cases.add(&Finding::new(Label::new(number.to_string(), Class::Tp), evidence));
        }
        let Assigned { cases, intrusions } = cases.assign();
        [cases, intrusions].map(|names| HashSet::<_>::from_iter(names).len())
    }

    #[test]
    fn a_burst_is_one_case_for_an_hour_and_an_intrusion_has_no_end() {
        assert_eq!(counts([("a", "h", 10), ("a", "H", 0)]), [1, 1]);
        assert_eq!(counts([("a", "h", 0), ("a", "h", 11)]), [2, 2]);
        assert_eq!(counts([("a", "h", 0), ("a", "other", 0)]), [2, 2]);
        assert_eq!(counts([("a", "h", 0), ("b", "h", 5), ("c", "h", 14)]), [3, 1]);
        assert_eq!(counts((0..180).map(|minute| ("a", "h", minute))), [3, 1]);
        assert_eq!(counts([("a", "", 0), ("a", "", 0)]), [2, 2]);
    }
}
