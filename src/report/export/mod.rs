//! A study as a file to hand on.

mod sarif;
mod table;

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    counted, html,
    study::{Entry, Study},
    text::listed,
};
use crate::{machine::files, record::Record, score::Promise, suite::Finding};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One offline page, with charts and the findings
    Html,
    /// The same words and tables, with no charts and no evidence
    #[value(alias = "markdown")]
    Md,
    /// A row for each answer, or for each run
    Csv,
    /// The verdicts, for code-scanning tools
    Sarif,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Rows {
    Findings,
    Runs,
}

#[derive(Clone, Copy)]
pub struct Export {
    pub format: Format,
    pub rows: Rows,
    pub with_evidence: bool,
    pub promise: Promise,
}

impl Export {
    pub fn holds_evidence(self, study: &Study) -> bool {
        let has_findings =
            self.format != Format::Md && self.rows == Rows::Findings && study.has_findings();
        has_findings && self.with_evidence
    }

    pub fn save(self, study: &Study, path: &Path) -> Result<()> {
        files::replace(path, |file| self.write(study, file).map_err(io::Error::other))
    }

    pub fn write(self, study: &Study, out: &mut dyn Write) -> Result<()> {
        let title = if study.boards.is_empty() && study.has_runs() {
            "Audit report"
        } else {
            "Triage report"
        };
        let suites: Vec<_> = study
            .boards
            .iter()
            .map(|board| &board.suite)
            .chain(study.audits.iter().map(|audits| &audits.suite))
            .collect();
        let count = study.entries().count()
            + study.audits.iter().map(|audits| audits.configs.len()).sum::<usize>();
        let runs =
            study.has_runs().then(|| format!("{} on {}. ", counted(count, "run"), listed(&suites)));
        let byline = format!(
            "{}Written by airgauge {} on {}.",
            runs.unwrap_or_default(),
            env!("CARGO_PKG_VERSION"),
            jiff::Timestamp::now().strftime("%Y-%m-%d")
        );
        if self.format == Format::Sarif
            || (self.format == Format::Csv && self.rows == Rows::Findings)
        {
            study.entries().try_for_each(|entry| entry.detail().map(drop))?;
        }
        match self.format {
            Format::Html => out.write_all(
                html::document(
                    title,
                    &byline,
                    study.dossier(self.promise, self.with_evidence),
                    study,
                    self.with_evidence,
                )?
                .as_bytes(),
            )?,
            Format::Md => {
                let mut page = study.dossier(self.promise, false);
                page.paragraph(&format!("{byline} It holds no evidence and no reasons."));
                write!(out, "# {title}\n\n{}", page.into_markdown())?;
            }
            Format::Csv if !study.audits.is_empty() => {
                ensure!(
                    study.boards.is_empty(),
                    "audits and triage runs have different columns; write a file for each"
                );
                match self.rows {
                    Rows::Runs => table::write_configs(study, out)?,
                    Rows::Findings => table::write_reports(study, self.with_evidence, out)?,
                }
            }
            Format::Csv if self.rows == Rows::Runs => table::write_runs(study, out)?,
            Format::Csv => table::write_findings(study, self.with_evidence, out)?,
            Format::Sarif => sarif::write(study, self.with_evidence, out)?,
        }
        Ok(())
    }
}

/// Visits each of the scanner's findings, merged duplicates included, with the answer of each repeat.
fn for_each_original(
    entry: &Entry,
    mut visit: impl FnMut(&str, Option<&Value>, &Finding, &[Option<&Record>]) -> Result<()>,
) -> Result<()> {
    let (run, _) = entry.detail()?;
    let records = run.records_of(&run.asked.labels);
    let mut outcome = Ok(());
    run.for_each_finding(|place, finding| {
        if outcome.is_ok() {
            outcome = finding
                .originals()
                .try_for_each(|(id, source)| visit(id, source, &finding, &records[place]));
        }
    })?;
    outcome
}
