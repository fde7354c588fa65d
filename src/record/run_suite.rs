//! Reads the findings that a run was asked about, with their newest labels.

use std::{collections::HashMap, path::Path, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{MANIFEST, Manifest, SUITE, Task};
use crate::{
    digest,
    suite::{
        self, Finding, Label,
        case::{Cases, is_derived},
    },
};

/// These limit the size of one line of a stored suite. An agent's whole project is one line.
const MAX_FINDING_MIB: usize = 64;
const MAX_PROJECT_MIB: usize = 512;

#[derive(Clone, Default)]
pub struct RunSuite {
    /// The labels, each with its case and its rule filled in.
    pub labels: Vec<Label>,
    /// The labels as they are stored, without what is derived.
    pub(super) stated: Vec<Label>,
    /// The rule that fired for each label. It is empty where the finding has no rule.
    pub rules: Vec<String>,
    /// How many of the scanner's findings each label stands for, merged duplicates included.
    pub members: Vec<usize>,
    pub labels_sha256: String,
    /// How many findings have another label or priority than when the run began.
    pub labels_changed: usize,
    /// The digest of each finding's id and evidence. The list is empty where only labels are known.
    pub(super) digests: Vec<String>,
    /// The file that has the evidence.
    pub(super) file: Option<PathBuf>,
}

impl RunSuite {
    /// `correct` sees each finding with its newest label, and may change the label.
    pub(super) fn read(
        folder: &Path,
        manifest: &Manifest,
        mut correct: impl FnMut(&mut Finding),
    ) -> Result<Self> {
        let newest =
            manifest.labels.last().with_context(|| format!("{MANIFEST} names no labels"))?;
        let labels_path = folder.join(&newest.file);
        let later =
            if newest.file == SUITE { Vec::new() } else { suite::read_labels(&labels_path)? };
        let later_by_id: HashMap<_, _> = later.iter().map(|label| (&label.id, label)).collect();

        let mut suite = Self::default();
        let mut cases = Cases::default();
        let original = read_suite(folder, manifest, |mut finding| {
            let began_with = (finding.label.class, finding.label.priority);
            if let Some(label) = later_by_id.get(&finding.label.id) {
                finding.label = (*label).clone();
            }
            correct(&mut finding);
            suite.labels_changed +=
                usize::from((finding.label.class, finding.label.priority) != began_with);
            cases.add(&finding);
            suite.rules.push(finding.rule().unwrap_or_default());
            suite.members.push(finding.originals().count());
            suite.stated.push(finding.label);
        })?;
        ensure!(
            labels_digest(if later.is_empty() { &original.labels } else { &later })
                == newest.sha256,
            "{} was edited: its labels are not those that {MANIFEST} names. Undo that, and correct \
             labels with `airgauge score RUN --labels FILE`",
            labels_path.display()
        );
        let rules = suite.rules.iter().map(|rule| Finding::key_of_rule(rule));
        let whole = |((label, case), rule): ((&Label, _), _)| Label { case, rule, ..label.clone() };
        suite.labels =
            suite.stated.iter().zip(cases.assign().cases).zip(rules).map(whole).collect();
        Ok(Self {
            labels_sha256: labels_digest(&suite.stated),
            digests: original.digests,
            file: Some(folder.join(SUITE)),
            ..suite
        })
    }

    /// Makes a suite of findings of which only the labels are known.
    pub fn of_labels(labels: Vec<Label>) -> Self {
        Self {
            rules: vec![String::new(); labels.len()],
            members: vec![1; labels.len()],
            labels_sha256: labels_digest(&labels),
            stated: labels.clone(),
            labels,
            ..Self::default()
        }
    }

    /// Returns the digest of the findings or, where only their labels are known, of their ids.
    pub(super) fn sha256(&self) -> String {
        let of_ids = || self.labels.iter().map(|label| digest::of_bytes(&label.id)).collect();
        digest::of_set(if self.file.is_some() { self.digests.clone() } else { of_ids() })
    }

    pub(super) fn places(&self) -> HashMap<&str, usize> {
        self.labels.iter().map(|label| label.id.as_str()).zip(0..).collect()
    }

    pub(super) fn for_each_finding(&self, mut visit: impl FnMut(usize, Finding)) -> Result<()> {
        let Some(file) = &self.file else {
            for (place, label) in self.stated.iter().enumerate() {
                visit(place, Finding::new(label.clone(), "".into()));
            }
            return Ok(());
        };
        let places = self.places();
        Ok(suite::for_each_stored(file, MAX_PROJECT_MIB, |mut finding| {
            if let Some(&place) = places.get(finding.label.id.as_str()) {
                finding.label = self.stated[place].clone();
                visit(place, finding);
            }
        })?)
    }

    /// Whether both suites write their evidence's keys in the same order. A suite's digest ignores that
    /// order, and a model does not.
    pub fn has_keys_in_the_order_of(&self, other: &Self) -> Result<bool> {
        if std::ptr::eq(self, other) || self.file.is_none() || other.file.is_none() {
            return Ok(true);
        }
        let as_written = |suite: &Self| {
            let mut digests = Vec::new();
            suite.for_each_finding(|_, finding| {
                digests.push(digest::of_bytes(finding.evidence.to_string()))
            })?;
            anyhow::Ok(digest::of_set(digests))
        };
        Ok(as_written(self)? == as_written(other)?)
    }

    /// Two runs have the same fingerprint only if `read` would give the same suite for both. It is far
    /// quicker to compute than `read`.
    pub(super) fn fingerprint(folder: &Path, manifest: &Manifest) -> Result<String> {
        let newest = manifest.labels.last();
        let mut parts = vec![manifest.identity.suite_sha256.clone()];
        parts.extend(newest.map(|newest| newest.sha256.clone()));
        let later_labels = newest.map(|newest| newest.file.as_str()).filter(|file| *file != SUITE);
        for name in [SUITE].into_iter().chain(later_labels) {
            let path = folder.join(name);
            let hash = std::fs::File::open(&path)
                .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()))
                .with_context(|| format!("cannot read {}", path.display()))?;
            parts.push(hash.to_string());
        }
        Ok(parts.concat())
    }
}

/// Reads the run's copy of its suite, which must still hold what the run was asked.
pub(super) fn read_suite(
    folder: &Path,
    manifest: &Manifest,
    mut visit: impl FnMut(Finding),
) -> Result<SuiteContents> {
    let path = folder.join(SUITE);
    let mut contents = SuiteContents::default();
    let record_mib = match manifest.task() {
        Task::Triage => MAX_FINDING_MIB,
        Task::Audit => MAX_PROJECT_MIB,
    };
    suite::for_each_stored(&path, record_mib, |finding| {
        contents.add(&finding);
        visit(finding);
    })?;
    ensure!(
        digest::of_set(contents.digests.clone()) == manifest.identity.suite_sha256,
        "{} was edited or cut: its findings are not those that {MANIFEST} names",
        path.display()
    );
    Ok(contents)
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

/// The digest covers what the user stated, and no derived case: the rule that derives one may improve.
pub fn labels_digest(labels: &[Label]) -> String {
    let stated = |label: &Label| {
        let case = label.case.clone().filter(|case| !is_derived(case));
        digest::of_json(json!(Label { case, ..label.clone() }))
    };
    digest::of_set(labels.iter().map(stated).collect())
}
