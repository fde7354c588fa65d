//! The findings to label, with their duplicates, in an order that the seed alone decides.

use std::{collections::HashMap, io};

use anyhow::{Context, Result};
use serde_json::Value;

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
    /// What is shown instead, if the case is an incident.
    pub incident: Option<IncidentView>,
}

pub struct IncidentView {
    pub id: String,
    pub heading: Vec<String>,
    /// The case's findings are in the order of these rules.
    pub rules: Vec<RuleView>,
}

pub struct RuleView {
    pub title: String,
    /// How many of the case's findings have the rule.
    pub members: usize,
    pub examples: Vec<Value>,
}

impl Case {
    pub fn name(&self) -> &str {
        self.incident.as_ref().map_or(&self.findings[0].label.id, |incident| &incident.id)
    }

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
        let cases =
            cases.into_iter().map(|(_, findings)| Case { findings, incident: None }).collect();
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

    /// Adds an incident as one case, whose findings have these labels and no evidence of their own.
    pub fn add_incident(&mut self, incident: IncidentView, labels: Vec<Label>) -> io::Result<()> {
        let span = self.stash.add(&Finding::new(labels[0].clone(), "-".into()))?;
        let findings =
            labels.into_iter().map(|label| Member { label, originals: 1, span }).collect();
        self.cases.push(Case { findings, incident: Some(incident) });
        Ok(())
    }

    /// Makes a case of each rule of an incident. Returns how many cases more there are.
    pub fn split_by_rule(&mut self, case: usize) -> usize {
        let Some(IncidentView { id, heading, rules }) = self.cases[case].incident.take() else {
            return 0;
        };
        let mut findings = std::mem::take(&mut self.cases[case].findings).into_iter();
        let more = rules.len() - 1;
        let parts = rules.into_iter().map(|rule| Case {
            findings: findings.by_ref().take(rule.members).collect(),
            incident: Some(IncidentView {
                id: id.clone(),
                heading: heading.clone(),
                rules: vec![rule],
            }),
        });
        self.cases.splice(case..=case, parts);
        more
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
