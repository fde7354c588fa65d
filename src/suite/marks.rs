//! Recognises a finding in another file by its id, its text, its stated case and its burst.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    Finding,
    case::{BURST_GAP_S, Links, of_evidence},
};
use crate::digest::seeded_hash;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Marks {
    /// The hashes of the findings' ids, texts and stated cases.
    names: BTreeSet<u64>,
    /// The host, the rule and the time of each finding, as its `Links` give them.
    events: BTreeSet<(u64, u64, i64)>,
}

/// The marks of one finding.
pub(crate) struct FindingMarks {
    names: Box<[u64]>,
    event: Option<(u64, u64, i64)>,
}

impl FindingMarks {
    pub fn of(finding: &Finding, links: &Links) -> Self {
        let mut names = Vec::from_iter(finding.originals().map(|each| seeded_hash(0, each.id)));
        names.push(match links.likeness() {
            Some(likeness) => seeded_hash(1, likeness),
            None => seeded_hash(1, &of_evidence(&finding.evidence)),
        });
        names.extend(links.stated_case().map(|case| seeded_hash(2, case)));
        Self { names: names.into(), event: links.event }
    }
}

impl FromIterator<FindingMarks> for Marks {
    fn from_iter<All: IntoIterator<Item = FindingMarks>>(all: All) -> Self {
        let all = Vec::from_iter(all);
        Self {
            names: all.iter().flat_map(|marks| &marks.names).copied().collect(),
            events: all.iter().filter_map(|marks| marks.event).collect(),
        }
    }
}

impl Marks {
    pub fn add(&mut self, finding: &Finding) {
        let FindingMarks { names, event } = FindingMarks::of(finding, &Links::of(finding));
        self.names.extend(names);
        self.events.extend(event);
    }

    pub fn contains(&self, finding: &Finding) -> bool {
        let is_in_burst = |(host, rule, second): (u64, u64, i64)| {
            let from = (host, rule, second.saturating_sub(BURST_GAP_S));
            let to = (host, rule, second.saturating_add(BURST_GAP_S));
            self.events.range(from..=to).next().is_some()
        };
        let FindingMarks { names, event } = FindingMarks::of(finding, &Links::of(finding));
        event.is_some_and(is_in_burst) || names.iter().any(|name| self.names.contains(name))
    }
}
