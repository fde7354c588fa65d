//! The account of one file: each of its records is a finding, or is counted under a reason.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    Coverage, Role,
    draft::{Paging, Skipped},
    format,
};
use crate::{
    read::{Error, Fault},
    suite::Class,
};

/// What one file held.
#[derive(Debug, Default, Serialize)]
pub struct Intake {
    pub file: String,
    /// The name of the format. It is `None` for a file in a folder that is no report.
    pub format: Option<String>,
    /// Why the file was not taken for a report.
    #[serde(skip)]
    pub passed_over: Option<String>,
    pub importer: Option<Used>,
    /// The paths of the lists that held the records.
    pub lists: Vec<String>,
    /// The path from a record to the alert that it wraps.
    pub wrapper: Option<String>,
    pub records: usize,
    pub findings: usize,
    /// Status lines, inventory and other records that report nothing.
    pub not_findings: usize,
    /// How many of those are checks that passed.
    pub passed_checks: usize,
    /// How many of them the scanner was told to ignore.
    pub ignored: usize,
    /// The rows after the first, of alerts that have several.
    pub updates: usize,
    /// How many of those say the same as another row, where no time puts either first.
    pub repeats: usize,
    pub bad: usize,
    /// The place and the cause of the first bad records.
    pub first_bad: Vec<String>,
    /// Failures that the scanner reports of itself.
    pub scan_errors: usize,
    /// The scanner says that it failed, which is not the same as finding nothing.
    pub scan_failed: bool,
    /// Why findings may be missing.
    pub unread: Vec<String>,
    /// Fields kept from the model because they may give the answer away.
    pub withheld: BTreeSet<String>,
    /// Fields that are shown without the words of a decision that some had in them.
    pub blanked: BTreeSet<String>,
    /// The source's words whose meaning is the site's choice, and what each was taken for.
    pub assumed: BTreeMap<String, Option<Class>>,
    /// The texts in label fields that gave no label.
    pub unknown_labels: BTreeSet<String>,
    /// Findings whose label was not taken, since it is airgauge's own verdict.
    pub closed_by_airgauge: usize,
    /// Findings whose file `--source` does not hold.
    pub without_code: usize,
    /// Where the findings' values came from, for each role that their source may have.
    pub fields: BTreeMap<Role, Coverage>,
    pub warnings: Vec<String>,
    /// Whether the fields of the roles were guessed.
    #[serde(skip)]
    pub is_generic: bool,
    #[serde(skip)]
    pub(super) paging: Option<Paging>,
    /// Its number among the files that were imported, from 1.
    #[serde(skip)]
    pub(super) number: usize,
    /// The paths that a `Tally` refers to.
    #[serde(skip)]
    pub(super) paths: Vec<String>,
}

/// The description that a file was read with.
#[derive(Debug, Serialize)]
pub struct Used {
    pub name: String,
    pub text: String,
}

impl Intake {
    pub fn is_suite(&self) -> bool {
        self.format.as_deref() == Some(format::SUITE)
    }

    /// Counts a finding. `paths` are the fields that gave its roles' values.
    pub(super) fn count(&mut self, line: usize, paths: [Option<&str>; 4], lacks: Lacks) -> Tally {
        let mut number_of = |path: &str| {
            let place = self.paths.iter().position(|known| known == path).unwrap_or_else(|| {
                self.paths.push(path.to_owned());
                self.paths.len() - 1
            });
            u16::try_from(place).ok()
        };
        let paths = paths.map(|path| number_of(path?));
        let tally = Tally { file: self.number, line, paths, lacks };
        self.change(&tally, 1);
        tally
    }

    /// Takes back the count of a row that proved to be no finding.
    pub(super) fn uncount(&mut self, tally: &Tally) {
        self.change(tally, -1);
    }

    fn change(&mut self, Tally { paths, lacks, .. }: &Tally, by: isize) {
        let change = |count: &mut usize, applies: bool| {
            *count = count.strict_add_signed(if applies { by } else { 0 })
        };
        change(&mut self.findings, true);
        change(&mut self.without_code, lacks.code);
        for (role, coverage) in &mut self.fields {
            change(&mut coverage.missing, lacks.roles[*role as usize]);
            change(&mut coverage.unreadable, *role == Role::Time && lacks.readable_time);
            let Some(number) = paths[*role as usize] else { continue };
            let path = &self.paths[usize::from(number)];
            match coverage.from.get_mut(path) {
                Some(1) if by < 0 => _ = coverage.from.remove(path),
                Some(count) => change(count, true),
                None => _ = coverage.from.insert(path.clone(), 1),
            }
        }
    }

    pub(super) fn skip(&mut self, why: Skipped, count: usize) {
        self.not_findings += count;
        match why {
            Skipped::NoAlert => {}
            Skipped::Passed => self.passed_checks += count,
            Skipped::Ignored => self.ignored += count,
        }
    }

    /// A bad record is an error, unless the user accepts such.
    pub(super) fn refuse(&mut self, fault: Fault, skip_bad: bool) -> Result<(), Error> {
        const NAMED: usize = 5;
        if !skip_bad {
            return Err(Error::at_line(self.file.as_ref(), fault.line, fault.cause));
        }
        self.bad += 1;
        if self.first_bad.len() < NAMED {
            self.first_bad.push(format!("line {}: {}", fault.line, fault.cause));
        }
        Ok(())
    }
}

/// What one finding lacks.
#[derive(Clone, Copy, Default)]
pub(super) struct Lacks {
    /// These are in the order of `Role::ALL`.
    pub roles: [bool; 4],
    /// Whether it has a time that cannot be read.
    pub readable_time: bool,
    pub code: bool,
}

/// What one finding added to the counts of its file.
#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub file: usize,
    pub line: usize,
    paths: [Option<u16>; 4],
    lacks: Lacks,
}
