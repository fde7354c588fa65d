//! Reads the findings that a run was asked about, with their newest labels.

use std::{collections::HashMap, path::Path, path::PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde_json::json;

use super::{MANIFEST, Manifest, SUITE, Task};
use crate::{
    digest::{self, SortedKeys},
    suite::{
        self, Finding, Label,
        case::{Cases, Links, is_derived},
        periods::Periods,
    },
};

/// These limit the size of one line of a stored suite. An agent's whole project is one line.
const MAX_FINDING_MIB: usize = 64;
const MAX_PROJECT_MIB: usize = 512;

#[derive(Clone, Default)]
pub struct RunSuite {
    /// The labels, each with its case, its rule and its past filled in.
    pub labels: Vec<Label>,
    /// The case that each label has as it is stored.
    pub(super) stated_cases: Vec<Option<String>>,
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

/// What a replay needs of a suite, beside its labels.
#[derive(Default)]
pub struct Timeline {
    /// The name of each finding's intrusion.
    pub intrusions: Vec<Option<String>>,
    /// There are periods where most findings have a time.
    pub periods: Option<Periods>,
}

/// What a suite keeps of a finding's evidence. Working it out takes long, and any core can do it.
pub struct Digested {
    digest: String,
    pub(crate) links: Links,
    rule: String,
    members: usize,
}

impl Digested {
    pub fn of(finding: &Finding) -> Self {
        Self {
            digest: finding_digest(finding),
            links: Links::of(finding),
            rule: finding.rule().unwrap_or_default(),
            members: finding.originals().count(),
        }
    }
}

/// Gathers what is kept in memory of a suite that is streamed.
#[derive(Default)]
pub struct SuiteBuilder {
    suite: RunSuite,
    cases: Cases,
}

impl SuiteBuilder {
    pub fn add(&mut self, label: Label, digested: Digested) {
        let Digested { digest, links, rule, members } = digested;
        let suite = &mut self.suite;
        self.cases.add_linked(links);
        suite.stated_cases.push(label.case.clone());
        suite.labels.push(Label { rule: Finding::key_of_rule(&rule), ..label });
        suite.rules.push(rule);
        suite.members.push(members);
        suite.digests.push(digest);
    }

    pub fn finish(self) -> (RunSuite, Timeline) {
        let Self { mut suite, cases } = self;
        // The labels still have their stated cases.
        let (labels_sha256, mut assigned) =
            rayon::join(|| labels_digest(&suite.labels), || cases.assign());
        suite.labels_sha256 = labels_sha256;
        assigned.give_to(&mut suite.labels);
        (suite, Timeline { intrusions: assigned.intrusions, periods: assigned.periods })
    }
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

        let mut builder = SuiteBuilder::default();
        let mut labels_changed = 0;
        // These are the first labels of the findings that now have another, by their places.
        let mut replaced = Vec::new();
        let path = folder.join(SUITE);
        let study = |finding: Finding| (Digested::of(&finding), finding.label.clone(), finding);
        suite::map_stored(
            &path,
            record_mib(manifest),
            study,
            |(mut digested, first, mut finding)| {
                if let Some(label) = later_by_id.get(&finding.label.id) {
                    finding.label = Label { rule: None, past: None, ..(*label).clone() };
                }
                correct(&mut finding);
                let label = &finding.label;
                labels_changed +=
                    usize::from((label.class, label.priority) != (first.class, first.priority));
                if label.class != first.class || label.case != first.case {
                    digested.links = Links::of(&finding);
                }
                if *label != first && later.is_empty() {
                    replaced.push((builder.suite.labels.len(), first));
                }
                builder.add(finding.label, digested);
            },
        )?;
        let (suite, _) = builder.finish();
        ensure_unedited(&path, &suite.digests, manifest)?;

        let stored_sha256 = if !later.is_empty() {
            labels_digest(&later)
        } else if replaced.is_empty() {
            suite.labels_sha256.clone()
        } else {
            let mut first_labels = suite.stated_labels();
            for (place, first) in replaced {
                first_labels[place] = first;
            }
            labels_digest(&first_labels)
        };
        ensure!(
            stored_sha256 == newest.sha256,
            "{} was edited: its labels are not those that {MANIFEST} names. Undo that, and correct \
             labels with `airgauge score RUN --labels FILE`",
            labels_path.display()
        );
        Ok(Self { labels_changed, file: Some(path), ..suite })
    }

    /// Makes a suite of findings of which only the labels are known.
    pub fn of_labels(labels: Vec<Label>) -> Self {
        Self {
            rules: vec![String::new(); labels.len()],
            members: vec![1; labels.len()],
            labels_sha256: labels_digest(&labels),
            stated_cases: labels.iter().map(|label| label.case.clone()).collect(),
            labels,
            ..Self::default()
        }
    }

    fn stated_label(&self, place: usize) -> Label {
        Label { case: self.stated_cases[place].clone(), past: None, ..self.labels[place].clone() }
    }

    /// The labels as they are stored, without the cases that are derived.
    pub(super) fn stated_labels(&self) -> Vec<Label> {
        (0..self.labels.len()).map(|place| self.stated_label(place)).collect()
    }

    /// Keeps the findings whose places `is_kept` accepts, and changes their labels.
    pub(super) fn narrow(&mut self, is_kept: &[bool], change: impl Fn(&mut Label)) {
        fn retain<T>(items: &mut Vec<T>, is_kept: &[bool]) {
            let mut is_kept = is_kept.iter();
            items.retain(|_| is_kept.next() == Some(&true));
        }
        retain(&mut self.labels, is_kept);
        retain(&mut self.stated_cases, is_kept);
        retain(&mut self.rules, is_kept);
        retain(&mut self.members, is_kept);
        retain(&mut self.digests, is_kept);
        for label in &mut self.labels {
            change(label);
        }
        let digests = (0..self.labels.len())
            .into_par_iter()
            .map(|place| label_digest(self.stated_label(place)));
        self.labels_sha256 = digest::of_set(digests.collect());
    }

    /// Returns the digest of the findings or, where only their labels are known, of their ids.
    pub fn sha256(&self) -> String {
        if self.digests.len() == self.labels.len() {
            digest::of_set_in(&self.digests)
        } else {
            digest::of_set(self.labels.iter().map(|label| digest::of_bytes(&label.id)).collect())
        }
    }

    pub(super) fn places(&self) -> HashMap<&str, usize> {
        self.labels.iter().map(|label| label.id.as_str()).zip(0..).collect()
    }

    pub(super) fn map_findings<T: Send>(
        &self,
        map: impl Fn(usize, Finding) -> T + Sync,
        mut visit: impl FnMut(usize, T),
    ) -> Result<()> {
        let Some(file) = &self.file else {
            for place in 0..self.labels.len() {
                visit(place, map(place, Finding::new(self.stated_label(place), "".into())));
            }
            return Ok(());
        };
        let places = self.places();
        let map_if_listed = |mut finding: Finding| {
            let place = *places.get(finding.label.id.as_str())?;
            finding.label = self.stated_label(place);
            Some((place, map(place, finding)))
        };
        Ok(suite::map_stored(file, MAX_PROJECT_MIB, map_if_listed, |mapped| {
            if let Some((place, mapped)) = mapped {
                visit(place, mapped);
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
            suite.map_findings(
                |_, finding| digest::of_bytes(finding.evidence.to_string()),
                |_, digest| digests.push(digest),
            )?;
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

fn record_mib(manifest: &Manifest) -> usize {
    match manifest.task() {
        Task::Triage => MAX_FINDING_MIB,
        Task::Audit => MAX_PROJECT_MIB,
    }
}

/// The run's copy of its suite must still hold what the run was asked.
pub(super) fn check_suite(folder: &Path, manifest: &Manifest) -> Result<()> {
    let path = folder.join(SUITE);
    let mut digests = Vec::new();
    suite::map_stored(
        &path,
        record_mib(manifest),
        |finding| finding_digest(&finding),
        |digest| digests.push(digest),
    )?;
    ensure_unedited(&path, &digests, manifest)
}

fn ensure_unedited(path: &Path, digests: &[String], manifest: &Manifest) -> Result<()> {
    ensure!(
        digest::of_set_in(digests) == manifest.identity.suite_sha256,
        "{} was edited or cut: its findings are not those that {MANIFEST} names",
        path.display()
    );
    Ok(())
}

fn finding_digest(finding: &Finding) -> String {
    digest::of_serialized(&(&finding.label.id, SortedKeys(&finding.evidence)))
}

/// The digest covers what the user stated, and no derived case: the rule that derives one may improve.
pub(super) fn labels_digest(labels: &[Label]) -> String {
    digest::of_set(labels.par_iter().cloned().map(label_digest).collect())
}

fn label_digest(mut label: Label) -> String {
    label.case.take_if(|case| is_derived(case));
    digest::of_json(json!(label))
}
