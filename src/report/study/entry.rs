//! One run among others.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{
    machine::Tier,
    record::{Identity, ModelSummary, Prices, Speed, StoredRun},
    report::Summary,
    score::{Check, Difference, Estimate, Extremes, Key, Met, Options},
};

#[derive(Serialize)]
pub struct Entry {
    /// By balanced OTS, from 1.
    pub rank: usize,
    /// The model's, unless another run has that too.
    pub name: String,
    pub path: String,
    pub tier: Option<Tier>,
    #[serde(flatten)]
    pub summary: Summary,
    pub profiles: Vec<Qualification>,
    /// The ranks of the runs whose balanced OTS is not shown to differ from this one's.
    pub not_apart_from: Vec<usize>,
    #[serde(skip)]
    pub stored: StoredRun,
    #[serde(skip)]
    pub(super) extremes: BTreeMap<Key, Extremes>,
}

#[derive(Serialize)]
pub struct Qualification {
    pub profile: String,
    pub standing: Met,
    pub checks: Vec<Check>,
}

impl Entry {
    pub(super) fn new(stored: StoredRun, options: Options, prices: Prices) -> Result<Self> {
        let path = stored.folder.display().to_string();
        let summary = Summary::of_run(&stored, options, prices)
            .with_context(|| format!("cannot score {path}"))?;
        Ok(Self {
            rank: 0,
            name: stored.manifest.model.name.clone(),
            path,
            tier: stored.tier(),
            extremes: summary.scored.extremes(),
            summary: Summary { review_queue: None, ..summary },
            profiles: Vec::new(),
            not_apart_from: Vec::new(),
            stored,
        })
    }

    /// The digests of the findings and of the labels.
    pub(super) fn asked(&self) -> (&str, &str) {
        self.stored.asked_digests()
    }

    pub fn identity(&self) -> &Identity {
        &self.stored.manifest.identity
    }

    pub fn model(&self) -> &ModelSummary {
        &self.stored.manifest.model
    }

    pub fn estimate(&self, key: Key) -> Estimate {
        let metric = &self.summary.scores.metrics[key.key()];
        Estimate { value: metric.value, low: metric.low, high: metric.high }
    }

    pub(super) fn value(&self, key: Key) -> Option<f64> {
        self.estimate(key).value
    }

    pub(super) fn difference(&self, other: &Self, key: Key) -> Difference {
        self.summary.scored.difference(&other.summary.scored, key)
    }

    /// On the hardware that gave most of its answers.
    pub fn speed(&self) -> Option<&Speed> {
        self.summary.speed.iter().max_by_key(|speed| speed.answers)
    }

    pub fn findings_per_hour(&self) -> Option<f64> {
        self.speed()?.findings_per_hour
    }

    pub fn file_bytes(&self) -> Option<u64> {
        Some(self.model().file_bytes).filter(|bytes| *bytes > 0)
    }

    /// As tables show it.
    pub(super) fn title(&self) -> String {
        if self.summary.complete {
            self.name.clone()
        } else {
            format!("{} (INCOMPLETE)", self.name)
        }
    }
}

pub(super) fn name_apart(entries: &mut [Entry]) {
    let names: Vec<String> = entries.iter().map(|entry| entry.name.clone()).collect();
    for entry in entries
        .iter_mut()
        .filter(|entry| names.iter().filter(|name| **name == entry.name).count() > 1)
    {
        entry.name = format!("{} in {}", entry.name, entry.path);
    }
}
