//! Reads answers that were made elsewhere, and come as a file of verdicts.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    AnswererId, Identity, MAX_REPEATS, Manifest, Model, Record, RunSuite, Segment, Status,
    StoredRun,
};
use crate::{
    digest,
    suite::{self, Answer, Label},
    text::{counted, excerpt},
};

type NamedSuite = (Arc<RunSuite>, String);

pub struct Verdicts {
    file: PathBuf,
    records: Vec<Record>,
    repeats: u32,
    /// Warnings about the answers that were set aside.
    pub warnings: Vec<String>,
}

impl Verdicts {
    pub fn read(file: &Path) -> Result<Self> {
        let answers = suite::read_verdicts(file)?;
        // Files count their repeats from 0, from 1 or by a seed, and runs count from 1.
        let numbers = Vec::from_iter(BTreeSet::from_iter(answers.iter().map(|each| each.repeat)));
        let repeats = numbers.len() as u32;
        ensure!(repeats <= MAX_REPEATS, "{} has over {MAX_REPEATS} repeats", file.display());
        let record = |answer: Answer| {
            let repeat = numbers.partition_point(|number| *number <= answer.repeat) as u32;
            Record::new(&answer.id.clone(), repeat, answer.into())
        };
        let records = answers.into_iter().map(record).collect();
        Ok(Self { file: file.to_owned(), records, repeats, warnings: Vec::new() })
    }

    /// Chooses the suite that these verdicts answer. The first choice is the largest suite of a run that has
    /// all the `listed` findings, and no other finding that is unanswered here. The second is `listed` itself.
    /// The last is the runs' suite, if they all have the same one.
    pub fn findings_among<'a>(
        &self,
        runs: &'a [NamedSuite],
        listed: Option<&'a NamedSuite>,
    ) -> Option<&'a NamedSuite> {
        let ids = |(suite, _): &'a NamedSuite| suite.labels.iter().map(|label| label.id.as_str());
        let wanted: HashSet<&str> = listed.into_iter().flat_map(ids).collect();
        let answered: HashSet<&str> = self.records.iter().map(|record| &*record.id).collect();
        let fits = |run: &&'a NamedSuite| {
            let in_run: HashSet<&str> = ids(run).collect();
            wanted.is_subset(&in_run) && in_run.difference(&wanted).all(|id| answered.contains(id))
        };
        let common = runs
            .first()
            .filter(|(first, _)| runs.iter().all(|(other, _)| other.digests == first.digests));
        runs.iter()
            .filter(fits)
            .min_by_key(|(suite, _)| Reverse(suite.labels.len()))
            .or(listed)
            .or(common)
    }

    /// Sets aside, with a warning, the answers to other findings than these.
    pub fn keep(&mut self, labels: &[Label]) -> Result<()> {
        let ids: HashSet<&str> = labels.iter().map(|label| label.id.as_str()).collect();
        let strays = Vec::from_iter(self.records.extract_if(.., |each| !ids.contains(&*each.id)));
        let Some(first) = strays.first() else { return Ok(()) };
        let file = self.file.display();
        let example = excerpt(&first.id);
        ensure!(
            !self.records.is_empty(),
            "no id of {file} is a finding's: it has {example:?}, and the findings have {:?}",
            excerpt(&labels[0].id)
        );
        let left_out = counted(strays.len(), "answer");
        let name = self.name(Path::file_name);
        self.warnings.push(format!(
            "Left out: {left_out} in {name} to other findings than these, such as {example:?}."
        ));
        Ok(())
    }

    fn name(&self, part: fn(&Path) -> Option<&std::ffi::OsStr>) -> String {
        part(&self.file).unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Identifies these answers by a digest, which does not depend on how their file was saved.
    pub fn answerer(&self, model: &str) -> AnswererId {
        let digests = self
            .records
            .iter()
            .map(|record| digest::of_json(json!([record.id, record.repeat, record.outcome])));
        let verdicts_sha256 = digest::of_set(digests.collect());
        AnswererId::Outside { model: model.to_owned(), verdicts_sha256, repeats: self.repeats }
    }

    pub fn into_parts(self) -> (Segment, Vec<Record>) {
        let whereabouts = "these answers were made outside airgauge, which cannot say how";
        (Segment::elsewhere(whereabouts, None), self.records)
    }

    /// Makes a run that exists in memory only, and is named after the file.
    pub fn into_run(mut self, suite: Arc<RunSuite>, suite_name: &str) -> Result<StoredRun> {
        self.keep(&suite.labels)?;
        let name = self.name(Path::file_stem);
        let identity = Identity { suite_sha256: suite.sha256(), answerer: self.answerer(&name) };
        let answers = self.records.iter().filter(|record| record.is_answer()).count();
        let is_complete = answers == suite.labels.len() * self.repeats as usize;
        let manifest = Manifest {
            status: if is_complete { Status::Complete } else { Status::Incomplete },
            input_warnings: self.warnings.clone(),
            ..Manifest::new(identity, Model::Named(name.as_str().into()), None, suite_name.into())
        };
        let path = self.file.clone();
        let (segment, records) = self.into_parts();
        let segments = vec![Segment { answers, ..segment }];
        Ok(StoredRun {
            path,
            manifest,
            suite,
            records,
            set_aside: Vec::new(),
            segments,
            damaged: Vec::new(),
        })
    }
}
