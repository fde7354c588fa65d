//! Recognises a finding in another file by its id, its text, its stated case and its burst.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    Finding,
    case::{BURST_GAP_S, event_of, is_derived, of_evidence},
};
use crate::digest::seeded_hash;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Marks {
    /// The hashes of the findings' ids, texts and stated cases.
    names: BTreeSet<u64>,
    /// The host, the rule and the time of each finding, as `event_of` gives them.
    events: BTreeSet<(u64, u64, i64)>,
}

impl Marks {
    fn names(finding: &Finding) -> impl Iterator<Item = u64> {
        let stated = finding.label.case.as_deref().filter(|case| !is_derived(case));
        let ids = finding.originals().map(|each| seeded_hash(0, each.id));
        ids.chain([seeded_hash(1, &of_evidence(&finding.evidence))])
            .chain(stated.map(|case| seeded_hash(2, case)))
    }

    pub fn of(finding: &Finding) -> Self {
        let mut marks = Self::default();
        marks.add(finding);
        marks
    }

    pub fn add_all(&mut self, more: Self) {
        self.names.extend(more.names);
        self.events.extend(more.events);
    }

    pub fn add(&mut self, finding: &Finding) {
        self.names.extend(Self::names(finding));
        self.events.extend(event_of(finding));
    }

    pub fn contains(&self, finding: &Finding) -> bool {
        let is_in_burst = |(host, rule, second): (u64, u64, i64)| {
            let from = (host, rule, second.saturating_sub(BURST_GAP_S));
            let to = (host, rule, second.saturating_add(BURST_GAP_S));
            self.events.range(from..=to).next().is_some()
        };
        event_of(finding).is_some_and(is_in_burst)
            || Self::names(finding).any(|name| self.names.contains(&name))
    }
}
