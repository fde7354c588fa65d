//! Gathers what a reader of any score must know of the run behind it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{FailureKind, Identity, LeakedField, Model, Record, Shard, Status, StoredRun};

#[derive(Serialize)]
pub struct RunFacts {
    pub status: Status,
    pub model: Model,
    pub suite: String,
    pub input_warnings: Vec<String>,
    #[serde(skip)]
    pub leaks: Vec<LeakedField>,
    pub unread: Vec<String>,
    /// The lines of the run's answers that were passed over.
    pub damaged: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    pub prompt: Option<String>,
    pub identity: Identity,
    pub labels_sha256: String,
    pub labels_changed: usize,
    pub sealed: bool,
    /// The cause for each segment that was not sealed.
    pub unsealed: Vec<String>,
    pub errors: BTreeMap<FailureKind, usize>,
    pub truncated: usize,
    pub reasons_cut: usize,
    pub thoughts_cut: usize,
    pub mean_outside_mass: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learning: Option<super::Learning>,
}

impl RunFacts {
    pub fn of(run: &StoredRun) -> Self {
        let manifest = &run.manifest;
        let mut errors = BTreeMap::new();
        for failure in run.records.iter().filter_map(Record::failure) {
            *errors.entry(failure.kind).or_default() += 1;
        }
        let unsealed = run.segments.iter().filter(|segment| !segment.seal.sealed);
        let unsealed: Vec<_> = unsealed.map(|segment| segment.seal.detail.clone()).collect();
        let verdicts = || run.records.iter().filter_map(Record::verdict);
        let outside: Vec<f64> = verdicts().filter_map(|verdict| verdict.outside_mass).collect();
        Self {
            status: manifest.status,
            model: manifest.model.clone(),
            suite: manifest.suite.name.clone(),
            input_warnings: manifest.input_warnings.clone(),
            leaks: manifest.leaks.clone(),
            unread: manifest.unread.clone(),
            damaged: run.damaged.clone(),
            shard: manifest.shard,
            learning: manifest.learning.clone(),
            prompt: manifest.prompt.clone().map(|prompt| prompt.name),
            identity: manifest.identity.clone(),
            labels_sha256: run.suite.labels_sha256.clone(),
            labels_changed: run.suite.labels_changed,
            sealed: unsealed.is_empty() && !run.segments.is_empty(),
            unsealed,
            errors,
            truncated: run.records.iter().filter(|record| record.truncated.is_some()).count(),
            reasons_cut: verdicts().filter(|verdict| verdict.reason_cut).count(),
            thoughts_cut: run.records.iter().filter(|record| record.thinking_cut).count(),
            mean_outside_mass: (!outside.is_empty())
                .then(|| outside.iter().sum::<f64>() / outside.len() as f64),
        }
    }
}
