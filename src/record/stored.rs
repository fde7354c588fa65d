//! Reads a run directory, which may be unfinished or still being written.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    MANIFEST, Manifest, Prices, Record, SEGMENTS, SUITE, Segment, Speed, VERDICTS, journal,
};
use crate::{
    digest,
    suite::{self, Finding, Label},
};

pub struct StoredRun {
    pub manifest: Manifest,
    /// The newest labels, each with its case.
    pub labels: Vec<Label>,
    /// The same as they were stated, with no derived case.
    pub(super) stated: Vec<Label>,
    pub labels_sha256: String,
    /// How many findings have another label or priority than when the run began.
    pub labels_changed: usize,
    /// One for each finding and repeat that was tried.
    pub records: Vec<Record>,
    pub segments: Vec<Segment>,
}

impl StoredRun {
    pub fn read(folder: &Path) -> Result<Self> {
        Self::read_with(folder, |_| ())
    }

    /// `correct` sees each finding with its newest label, and may change the label.
    pub fn read_with(folder: &Path, mut correct: impl FnMut(&mut Finding)) -> Result<Self> {
        let path = folder.join(MANIFEST);
        ensure!(path.exists(), "{} is not a run directory: it has no {MANIFEST}", folder.display());
        let manifest = Manifest::read(&path)?;
        let newest =
            manifest.labels.last().with_context(|| format!("{MANIFEST} names no labels"))?;
        let labels_path = folder.join(&newest.file);
        let later =
            if newest.file == SUITE { Vec::new() } else { suite::read_labels(&labels_path)? };
        let later_by_id: HashMap<_, _> = later.iter().map(|label| (&label.id, label)).collect();

        let (mut stated, mut labels, mut labels_changed) = (Vec::new(), Vec::new(), 0);
        let original = read_suite(folder, &manifest, |mut finding| {
            let began_with = (finding.label.class, finding.label.priority);
            if let Some(label) = later_by_id.get(&finding.label.id) {
                finding.label = (*label).clone();
            }
            correct(&mut finding);
            labels_changed +=
                usize::from((finding.label.class, finding.label.priority) != began_with);
            labels.push(finding.label_with_case());
            stated.push(finding.label);
        })?;
        ensure!(
            labels_digest(if later.is_empty() { &original } else { &later }) == newest.sha256,
            "{} was edited: its labels are not those that {MANIFEST} names. Undo that, and correct \
             labels with `airgauge score RUN --labels FILE`",
            labels_path.display()
        );
        let Progress { records, segments, .. } = Progress::read(folder, &manifest, &labels)?;
        let labels_sha256 = labels_digest(&stated);
        Ok(Self { manifest, labels, stated, labels_sha256, labels_changed, records, segments })
    }

    /// Prices that are not given are those that the run was started with.
    pub fn speeds(&self, prices: Prices) -> Vec<Speed> {
        Speed::by_hardware(
            &self.segments,
            &self.records,
            self.manifest.identity.settings.repeats,
            prices,
        )
    }
}

/// What a run has done so far.
pub(super) struct Progress {
    pub records: Vec<Record>,
    pub segments: Vec<Segment>,
    pub tail: journal::Tail,
}

impl Progress {
    pub fn read(folder: &Path, manifest: &Manifest, labels: &[Label]) -> Result<Self> {
        let ids: HashSet<&str> = labels.iter().map(|label| label.id.as_str()).collect();
        let mut segments = Vec::new();
        // The last checkpoint may be older than the last record, so totals come from the records.
        journal::read(&folder.join(SEGMENTS), |segment: Segment| {
            segments.push(Segment { active_s: 0.0, answers: 0, ..segment });
            Ok(())
        })?;

        let mut records: Vec<Record> = Vec::new();
        let mut places = HashMap::new();
        let tail = journal::read(&folder.join(VERDICTS), |mut record: Record| {
            // No score needs a thought, and thousands of them would fill the memory.
            record.thinking = None;
            let (id, repeat) = (&record.id, record.repeat);
            ensure!(
                ids.contains(id.as_str())
                    && (1..=manifest.identity.settings.repeats).contains(&repeat),
                "the run did not ask for {id:?}, repeat {repeat}"
            );
            ensure!(
                record.verdict.is_some() != record.error.is_some(),
                "a record needs either \"verdict\" or \"error\""
            );
            let segment = segments.iter_mut().find(|segment| segment.segment == record.segment);
            segment.with_context(|| format!("its segment is not in {SEGMENTS}"))?.count(&record);

            let place = *places.entry((id.clone(), repeat)).or_insert(records.len());
            match records.get_mut(place) {
                None => records.push(record),
                Some(earlier) if earlier.verdict.is_none() => *earlier = record,
                Some(_) => {
                    ensure!(record.verdict.is_none(), "{id:?} has two verdicts in one repeat")
                }
            }
            Ok(())
        })?;
        Ok(Self { records, segments, tail })
    }
}

/// The labels of the run's own suite, which must still hold what the run was asked.
pub(super) fn read_suite(
    folder: &Path,
    manifest: &Manifest,
    mut visit: impl FnMut(Finding),
) -> Result<Vec<Label>> {
    let path = folder.join(SUITE);
    let mut contents = SuiteContents::default();
    suite::for_each_stored(&path, |finding| {
        contents.add(&finding);
        visit(finding);
    })?;
    let (sha256, labels) = contents.finish();
    ensure!(
        sha256 == manifest.identity.suite_sha256,
        "{} was edited or cut: its findings are not those that {MANIFEST} names",
        path.display()
    );
    Ok(labels)
}

/// What a run keeps in memory of a suite that it streams.
#[derive(Default)]
pub struct SuiteContents {
    digests: Vec<String>,
    labels: Vec<Label>,
}

impl SuiteContents {
    pub fn add(&mut self, finding: &Finding) {
        self.digests.push(digest::of_json(json!([finding.label.id, finding.evidence])));
        self.labels.push(finding.label.clone());
    }

    /// The digest of ids and evidence, and the labels.
    pub fn finish(self) -> (String, Vec<Label>) {
        (digest::of_set(self.digests), self.labels)
    }
}

/// Covers what the user stated, and no derived case: the rule that derives one may improve.
pub(super) fn labels_digest(labels: &[Label]) -> String {
    digest::of_set(labels.iter().map(|label| digest::of_json(json!(label))).collect())
}
