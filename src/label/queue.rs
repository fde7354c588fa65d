//! The findings to label, with their duplicates, in an order that the seed alone decides.

use std::{collections::HashMap, io};

use anyhow::{Context, Result};

use crate::{
    digest,
    suite::{
        Class, Finding, Label,
        stash::{Span, Stash},
    },
};

pub struct Member {
    pub label: Label,
    /// How many of the scanner's findings this finding stands for.
    pub originals: usize,
    span: Span,
}

pub struct Case {
    /// The duplicates that make up the case. Only the first is shown.
    pub findings: Vec<Member>,
}

impl Case {
    pub fn class(&self) -> Option<Class> {
        self.findings.iter().find_map(|finding| finding.label.class)
    }

    pub fn is_open(&self) -> bool {
        self.findings.iter().any(|finding| finding.label.class.is_none())
    }
}

/// Findings that are still being gathered.
pub struct QueueBuilder {
    by_key: HashMap<String, Vec<Member>>,
    stash: Stash,
}

pub struct Queue {
    pub cases: Vec<Case>,
    stash: Stash,
}

impl QueueBuilder {
    pub fn new() -> io::Result<Self> {
        Ok(Self { by_key: HashMap::new(), stash: Stash::new()? })
    }

    pub fn add(&mut self, finding: Finding) -> io::Result<()> {
        let span = self.stash.add(&finding)?;
        let originals = finding.originals().count();
        // One key press labels a whole group, so its findings must be duplicates, whatever case the
        // suite gives them.
        let members =
            self.by_key.entry(finding.duplicate_key()).or_insert_with(|| Vec::with_capacity(1));
        members.push(Member { label: finding.label, originals, span });
        Ok(())
    }

    pub fn shuffled(self, seed: u64) -> Queue {
        let mut cases: Vec<_> = self.by_key.into_iter().collect();
        cases.sort_by_cached_key(|(key, _)| (digest::seeded_hash(seed, key), key.clone()));
        let cases = cases.into_iter().map(|(_, findings)| Case { findings }).collect();
        Queue { cases, stash: self.stash }
    }
}

impl Queue {
    pub fn of(findings: Vec<Finding>, seed: u64) -> Result<Self> {
        let mut builder = QueueBuilder::new()?;
        for finding in findings {
            builder.add(finding)?;
        }
        Ok(builder.shuffled(seed))
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.cases.iter().flat_map(|case| &case.findings)
    }

    /// Reads a member's finding back, with its evidence and its current label.
    pub fn finding(&self, member: &Member) -> Result<Finding> {
        let finding =
            self.stash.finding(member.span).context("cannot read the copy of the findings")?;
        Ok(Finding { label: member.label.clone(), ..finding })
    }
}
