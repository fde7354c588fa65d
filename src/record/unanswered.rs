//! Works out which answers a run still lacks.

use std::collections::{HashMap, HashSet};

use super::{FailureKind, Manifest, Record};
use crate::suite::Label;

pub struct Unanswered {
    /// The repeats that have a verdict or are another shard's, keyed by the finding's id.
    answered: HashMap<String, Vec<u32>>,
    repeats: u32,
    /// How many answers are missing or are errors.
    pub count: usize,
    /// How many answers are the run's to give.
    pub of_all: usize,
    /// The findings that have killed the engine.
    pub aborted: HashSet<String>,
    /// Whether any verdict so far lies mostly within the three classes.
    pub follows_format: bool,
}

impl Unanswered {
    /// What is left of a run that has these records.
    pub fn after(records: Vec<Record>, manifest: &Manifest, labels: &[Label]) -> Self {
        let repeats = manifest.identity.repeats();
        let mut answered: HashMap<String, Vec<u32>> = HashMap::new();
        let mut aborted = HashSet::new();
        let mut follows_format = false;
        for record in records {
            follows_format |= record.verdict().is_some_and(|verdict| !verdict.is_outside_classes());
            match record.failure().map(|failure| failure.kind) {
                None => answered.entry(record.id).or_default().push(record.repeat),
                Some(FailureKind::EngineAbort) => {
                    aborted.insert(record.id);
                }
                Some(_) => {}
            }
        }
        let shard_ids = manifest.shard_ids(labels);
        for label in labels.iter().filter(|label| !shard_ids.contains(label.id.as_str())) {
            answered.insert(label.id.clone(), (1..=repeats).collect());
        }
        Self {
            count: labels.len() * repeats as usize - answered.values().flatten().count(),
            of_all: shard_ids.len() * repeats as usize,
            answered,
            repeats,
            aborted,
            follows_format,
        }
    }

    /// The repeats of this finding that have no verdict.
    pub fn repeats_of(&self, id: &str) -> Vec<u32> {
        let done = self.answered.get(id).map_or(&[][..], Vec::as_slice);
        (1..=self.repeats).filter(|repeat| !done.contains(repeat)).collect()
    }
}
