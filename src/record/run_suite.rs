//! What a run was asked, with the newest labels.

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

/// Of a line. An agent's whole project is one.
const MAX_FINDING_MIB: usize = 64;
const MAX_PROJECT_MIB: usize = 512;

#[derive(Clone, Default)]
pub struct RunSuite {
    /// Each with its case.
    pub labels: Vec<Label>,
    /// The same as they are stored.
    pub(super) stated: Vec<Label>,
    /// For each label, the rule that fired, or nothing.
    pub rules: Vec<String>,
    /// For each label, how many findings were merged into its one.
    pub members: Vec<usize>,
    pub labels_sha256: String,
    /// How many findings have another label or priority than when the run began.
    pub labels_changed: usize,
    /// For each label, the digest of its id and evidence. Labels alone have none.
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

        let (mut suite, mut cases) = (Self::default(), Cases::default());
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
        let (digests, file) = (original.digests, Some(folder.join(SUITE)));
        Ok(Self { labels_sha256: labels_digest(&suite.stated), digests, file, ..suite })
    }

    /// Where nothing is known of the findings but their labels.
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

    /// Of the findings or, where only their labels are known, of their ids.
    pub(super) fn sha256(&self) -> String {
        let of_ids = || self.labels.iter().map(|label| digest::of_bytes(&label.id)).collect();
        digest::of_set(if self.file.is_some() { self.digests.clone() } else { of_ids() })
    }

    pub(super) fn places(&self) -> HashMap<&str, usize> {
        self.labels.iter().map(|label| label.id.as_str()).zip(0..).collect()
    }

    pub(super) fn for_each_finding(&self, mut visit: impl FnMut(usize, Finding)) -> Result<()> {
        let Some(file) = &self.file else {
            let finding = |label: &Label| Finding::new(label.clone(), "".into());
            self.stated
                .iter()
                .map(finding)
                .enumerate()
                .for_each(|(place, each)| visit(place, each));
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

    /// A suite's digest ignores the order of keys, and a model does not.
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

    /// Equal for two runs only if `read` would give the same for both, and far quicker to tell.
    pub(super) fn fingerprint(folder: &Path, manifest: &Manifest) -> Result<String> {
        let newest = manifest.labels.last();
        let mut parts = vec![manifest.identity.suite_sha256.clone()];
        parts.extend(newest.map(|newest| newest.sha256.clone()));
        for path in [SUITE]
            .into_iter()
            .chain(newest.map(|newest| newest.file.as_str()).filter(|file| *file != SUITE))
            .map(|file| folder.join(file))
        {
            let hash = std::fs::File::open(&path)
                .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
            parts
                .push(hash.with_context(|| format!("cannot read {}", path.display()))?.to_string());
        }
        Ok(parts.concat())
    }
}

/// The run's own suite, which must still hold what the run was asked.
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

/// Covers what the user stated, and no derived case: the rule that derives one may improve.
pub fn labels_digest(labels: &[Label]) -> String {
    let stated = |label: &Label| {
        let case = label.case.clone().filter(|case| !is_derived(case));
        digest::of_json(json!(Label { case, ..label.clone() }))
    };
    digest::of_set(labels.iter().map(stated).collect())
}
