//! Bounds the share of wrong closures from the labels of a random draw of what a policy would close.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Serialize;

use super::{Policy, Why};
use crate::{
    record::{Record, StoredRun},
    score::Promise,
    suite::{Class, Finding},
};

/// What the draw was taken from.
#[derive(Clone, Serialize)]
pub struct Draw {
    /// What closes a finding, in words.
    pub closed_by: String,
    pub closed_findings: usize,
    pub closed_cases: usize,
    pub seed: u64,
    #[serde(skip)]
    pub promise: Promise,
}

#[derive(Serialize)]
pub struct SpotCheck {
    #[serde(flatten)]
    pub draw: Draw,
    pub drawn: usize,
    pub threats: usize,
    pub inconclusive: usize,
    /// Unlabelled cases count as threats, since a hard case is the likeliest to be skipped.
    pub unlabelled: usize,
    pub confidence: f64,
    /// The percentage of the closed cases that is TP or Inc is at most this.
    pub bound: f64,
    pub within_max_miss: bool,
    /// How the labels of the drawn cases disprove the policy's certificate.
    pub disproof: Option<String>,
}

impl Draw {
    /// `worst` is the gravest label of each case that was drawn.
    pub fn result(&self, worst: &[Option<Class>]) -> SpotCheck {
        let count = |class| worst.iter().filter(|worst| **worst == class).count();
        let drawn = worst.len() as f64;
        let all = self.closed_cases as f64;
        let harmless = count(Some(Class::Fp)) as f64;
        let bound = self
            .promise
            .upper_bound(1.0 - harmless / drawn, drawn)
            .min(100.0 * (1.0 - harmless / all));
        SpotCheck {
            draw: self.clone(),
            drawn: worst.len(),
            threats: count(Some(Class::Tp)),
            inconclusive: count(Some(Class::Inc)),
            unlabelled: count(None),
            confidence: self.promise.confidence,
            bound,
            within_max_miss: bound <= self.promise.max_miss,
            disproof: None,
        }
    }
}

/// A run, and what closes its findings.
pub struct Subject {
    folder: PathBuf,
    policy: Option<Policy>,
}

impl Subject {
    pub fn open(folder: &Path, policy: Option<&Path>) -> Result<Self> {
        let policy = match policy {
            Some(path) => Some(Policy::read(path)?),
            None => Policy::in_run(folder)?,
        };
        Ok(Self { folder: folder.to_owned(), policy })
    }

    pub fn closed_by(&self) -> String {
        self.policy.as_ref().map_or("The verdict FP".to_owned(), |policy| {
            format!("The policy, at a P(FP) of {} or more,", policy.threshold)
        })
    }

    /// Returns the findings that would close. It includes those that are held back or labelled, since a
    /// draw without them would flatter the policy.
    pub fn closed_findings(&self) -> Result<Vec<Finding>> {
        let run = StoredRun::read(&self.folder)?;
        let mut closed = Vec::new();
        match &self.policy {
            Some(policy) => policy.judge(&run, |finding, _, why| {
                if why == Why::AtThreshold {
                    closed.push(finding);
                }
            })?,
            None => {
                let is_fp = |record: &Option<&Record>| {
                    record.is_some_and(|record| {
                        record.class() == Some(Class::Fp) && record.truncated.is_none()
                    })
                };
                let records = run.records_of(&run.suite.labels);
                run.for_each_finding(|place, finding| {
                    if records[place].iter().all(is_fp) {
                        closed.push(finding);
                    }
                })?;
            }
        }
        Ok(closed)
    }

    /// Withdraws a certified policy that these labels disprove, and says how they do.
    pub fn weigh(self, check: &SpotCheck, labels: HashMap<&str, Class>) -> Result<Option<String>> {
        let Some(mut policy) = self.policy else { return Ok(None) };
        let Some(promise) = policy.certificate.as_ref().map(|certificate| certificate.promise)
        else {
            return Ok(None);
        };
        let run = StoredRun::read_with(&self.folder, |finding| {
            finding.label.class = labels.get(&*finding.label.id).copied().or(finding.label.class);
        })?;
        let path = self.folder.display();
        let wrong = check.threats + check.inconclusive;
        let right = check.drawn - check.unlabelled - wrong;
        let failed = promise.is_contradicted(wrong, right, 1.0).then(|| {
            format!("A spot check of {path} disproves it: {wrong} of the {} labelled cases that it closed needed a person", wrong + right)
        });
        let disproof = failed.or(policy.disproof(&run)?);
        if let Some(cause) = &disproof {
            policy.withdraw(cause)?;
        }
        Ok(disproof)
    }
}
