//! Turns files and folders into the findings of a suite, by importing, filtering, labelling and thinning.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    ImportOptions, Intake, JoinOptions, JoinReport,
    held::{Held, Linked, line_of, no_room},
};
use crate::{
    read::{Error, InOrder},
    score::Leak,
    suite::{Class, Dedupe, Draw, Finding, Sampler, Severity},
};

/// Reads a suite, or a scanner's report in any format that `airgauge import` knows by its content.
/// Input that cannot be read whole, such as a scan that failed, is an error and no shorter list.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    let selection = Selection { is_as_stored: true, ..Selection::of(path.as_ref()) };
    let selected = selection.for_each(|finding| {
        findings.push(finding);
        Ok(())
    })?;
    selected.ensure_whole()?;
    Ok(findings)
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Bundled suites, files, folders, or `-`.
    pub paths: Vec<PathBuf>,
    pub import: ImportOptions,
    pub min_level: Option<Severity>,
    pub labels: Option<JoinOptions>,
    /// Fields whose equal values make findings one case.
    pub case_by: Vec<String>,
    pub dedupe: Option<Dedupe>,
    pub sample: Option<Draw>,
    pub limit: Option<usize>,
    pub seed: u64,
    /// Whether no field is tested for leaks, since nobody could be told of one.
    pub is_as_stored: bool,
}

/// What was read, kept and skipped.
#[derive(Debug, Default, Serialize)]
pub struct Selected {
    pub files: Vec<Intake>,
    /// The fields that nearly give the label.
    pub leaks: Vec<Leak>,
    /// The leaking fields that were found when a suite was imported, or when its policy was made.
    #[serde(skip)]
    pub earlier_leaks: BTreeSet<String>,
    #[serde(skip)]
    pub has_too_few_labels: bool,
    /// How many findings an earlier night decided.
    #[serde(skip)]
    pub seen: usize,
    pub below_min_level: usize,
    /// How many findings were kept although `--min-level` was given, because the scanner gave them no level.
    pub without_level: usize,
    pub duplicates: usize,
    pub not_sampled: usize,
    #[serde(skip)]
    pub beyond_limit: usize,
    pub kept: usize,
    pub labelled: usize,
    pub labels: Option<JoinReport>,
    /// Whether the user takes input that was not read whole, by `--skip-bad`.
    #[serde(skip)]
    pub accepts_unread: bool,
}

impl Selected {
    pub fn ensure_whole(&self) -> Result<(), Error> {
        match self.files.iter().find(|file| !file.unread.is_empty()) {
            Some(file) => Err(Error::in_file(Path::new(&file.file), file.unread.join("; "))),
            None => Ok(()),
        }
    }

    pub fn is_usable(&self) -> bool {
        self.accepts_unread || self.ensure_whole().is_ok()
    }
}

impl Selection {
    pub fn of(path: &Path) -> Self {
        Self { paths: vec![path.to_owned()], ..Self::default() }
    }

    pub fn for_each(
        &self,
        visit: impl FnMut(Finding) -> Result<(), Error>,
    ) -> Result<Selected, Error> {
        self.for_each_new(&mut |_| Ok(true), visit)
    }

    /// `is_new` sees each finding before any is merged or drawn, with its record if that is kept.
    pub fn for_each_new(
        &self,
        is_new: &mut dyn FnMut(&Finding) -> Result<bool, Error>,
        mut visit: impl FnMut(Finding) -> Result<(), Error>,
    ) -> Result<Selected, Error> {
        let mut sampler = if self.thins() {
            Some(Sampler::new(self.dedupe, self.seed).map_err(no_room)?)
        } else {
            None
        };
        let mut kept = 0;
        let mut labelled = 0;
        let mut keep = |finding: Finding| {
            kept += 1;
            labelled += usize::from(finding.label.class.is_some());
            visit(finding)
        };
        let mut passed = 0;
        let mut seen = 0;
        let mut below_min_level = 0;
        let mut without_level = 0;
        let selected = self.read(&mut |(mut finding, links)| {
            if self
                .min_level
                .zip(finding.label.severity)
                .is_some_and(|(least, level)| level < least)
            {
                below_min_level += 1;
                return Ok(());
            }
            if !is_new(&finding)? {
                seen += 1;
                return Ok(());
            }
            without_level +=
                usize::from(self.min_level.is_some() && finding.label.severity.is_none());
            finding.record = None;
            passed += 1;
            match &mut sampler {
                Some(sampler) => sampler.add(finding, links).map_err(no_room),
                None => keep(finding),
            }
        })?;

        let distinct = sampler.as_ref().map_or(passed, Sampler::len);
        if let Some(sampler) = sampler {
            for finding in sampler.finish(self.sample, self.limit).map_err(no_room)? {
                keep(finding.map_err(no_room)?)?;
            }
        }
        let drawn = self.sample.map_or(distinct, |draw| draw.size().min(distinct));
        Ok(Selected {
            beyond_limit: drawn - kept,
            duplicates: passed - distinct,
            not_sampled: distinct - drawn,
            kept,
            labelled,
            seen,
            below_min_level,
            without_level,
            ..selected
        })
    }

    /// Visits each finding as a line of a suite, with what `study` made of it on any core.
    pub fn for_each_line<T: Send>(
        &self,
        study: impl Fn(&Finding) -> T + Sync,
        mut visit: impl FnMut(&[u8], T) -> Result<(), Error>,
    ) -> Result<Selected, Error> {
        let mut kept = 0;
        let mut labelled = 0;
        let mut visit = |written: std::io::Result<(Vec<u8>, Option<Class>, T)>| {
            let (line, class, studied) = written.map_err(no_room)?;
            kept += 1;
            labelled += usize::from(class.is_some());
            visit(&line, studied)
        };
        let write =
            |finding: Finding| Ok((line_of(&finding)?, finding.label.class, study(&finding)));
        let mut lines = InOrder::new(write, &mut visit);
        let mut push = |finding: Finding| {
            let bytes = finding.bytes_of_evidence();
            lines.push(finding, bytes)
        };
        if self.thins() || self.min_level.is_some() {
            let selected = self.for_each(push);
            return lines.flush().and(selected);
        }
        // Most findings need no change once all are read, and so are written only once.
        let gathered = self.gather(&study, &mut |(finding, _)| push(finding));
        let gathered = gathered
            .and_then(|gathered| gathered.release_changed(&mut |(finding, _)| push(finding)));
        let (selected, unchanged) = lines.flush().and(gathered)?;
        unchanged.into_iter().flat_map(Held::into_lines).try_for_each(visit)?;
        Ok(Selected { kept, labelled, ..selected })
    }

    fn thins(&self) -> bool {
        self.dedupe.is_some()
            || self.sample.is_some()
            || self.limit.is_some()
            || !self.case_by.is_empty()
    }

    /// Visits all the findings, with their labels and without their leaks.
    fn read(&self, visit: &mut dyn FnMut(Linked) -> Result<(), Error>) -> Result<Selected, Error> {
        let (selected, unchanged) = self.gather(|_| (), visit)?.release_changed(visit)?;
        for linked in unchanged.iter().flat_map(|held| held.release(|linked| linked)) {
            visit(linked.map_err(no_room)?)?;
        }
        Ok(selected)
    }
}
