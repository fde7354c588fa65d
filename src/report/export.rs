//! Writes a study as a file to hand on: HTML, Markdown, CSV or SARIF.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use crate::{
    analysis::Study,
    machine::files,
    policy::{InForce, Policy},
    read::Input,
    render::{Page, csv, html, sarif},
    score::Promise,
    text::{counted, listed},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Html,
    Md,
    Csv,
    Sarif,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Findings,
    Runs,
}

pub struct Export {
    pub format: Format,
    pub rows: Rows,
    pub with_evidence: bool,
    pub promise: Promise,
    /// This policy is taken to be in force, instead of the one that each run was made with.
    pub policy: Option<Policy>,
    /// A scanner's SARIF, to which the verdicts are added.
    pub into: Option<PathBuf>,
}

impl Export {
    /// Returns the settings of the HTML page that a command leaves beside its runs.
    pub fn page() -> Self {
        Self {
            format: Format::Html,
            rows: Rows::Findings,
            with_evidence: true,
            promise: Promise::default(),
            policy: None,
            into: None,
        }
    }

    /// Whether the file starts like a report of airgauge's that no other program has saved since.
    pub fn is_in(path: &Path) -> bool {
        let head = Input::open(path).and_then(|input| input.head()).unwrap_or_default();
        let is_titled = |start: &str| {
            ["Triage", "Audit", "Hardware"]
                .iter()
                .any(|task| head.contains(&format!("{start}{task} report")))
        };
        let is_html = head.starts_with("<!doctype html>") && is_titled("<title>");
        let is_markdown = head.starts_with("# ") && is_titled("# ");
        let is_sarif =
            head.starts_with(r#"{"version":"2.1.0""#) && head.contains(r#""name":"airgauge""#);
        let is_annotated_sarif =
            head.contains(r#""airgauge":{"verdict":"#) && head.contains(r#""runs":["#);
        is_html || is_markdown || is_sarif || is_annotated_sarif || csv::starts_ours(&head)
    }

    pub fn holds_evidence(&self, study: &Study) -> bool {
        let has_findings =
            self.format != Format::Md && self.rows == Rows::Findings && study.has_findings();
        has_findings && self.with_evidence
    }

    pub fn save(&self, study: &Study, path: &Path) -> Result<()> {
        files::replace(path, |file| self.write(study, file).map_err(io::Error::other))
    }

    fn document(&self, study: &Study, with_evidence: bool) -> Result<Page> {
        let runs = study.entries().filter_map(|entry| entry.stored.as_ref());
        let in_force = runs.filter_map(|run| InForce::on(run, self.policy.as_ref()).transpose());
        Ok(study.document(self.promise, &in_force.collect::<Result<Vec<_>>>()?, with_evidence))
    }

    pub fn write(&self, study: &Study, out: &mut dyn Write) -> Result<()> {
        let title = match (study.boards.is_empty(), study.audits.is_empty()) {
            (true, false) => "Audit report",
            (true, true) if !study.machines.machines.is_empty() => "Hardware report",
            _ => "Triage report",
        };
        let suites: Vec<_> = study
            .boards
            .iter()
            .map(|board| &board.title)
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
            // A publication has no single findings, and is refused before anything is written.
            for entry in study.entries() {
                entry.detail()?;
            }
        }
        match self.format {
            Format::Html => {
                let page = self.document(study, self.with_evidence)?;
                let html = html::document(title, &byline, page, study, self.with_evidence)?;
                out.write_all(html.as_bytes())?;
            }
            Format::Md => {
                let mut page = self.document(study, false)?;
                page.paragraph(&format!("{byline} It holds no evidence and no reasons."));
                write!(out, "# {title}\n\n{}", page.into_markdown())?;
            }
            Format::Csv if !study.has_runs() => csv::write_machines(study, out)?,
            Format::Csv if !study.audits.is_empty() => {
                ensure!(
                    study.boards.is_empty(),
                    "audits and triage runs have different columns; write a file for each"
                );
                match self.rows {
                    Rows::Runs => csv::write_configs(study, out)?,
                    Rows::Findings => csv::write_reports(study, self.with_evidence, out)?,
                }
            }
            Format::Csv if self.rows == Rows::Runs => csv::write_runs(study, out)?,
            Format::Csv => csv::write_findings(study, self.with_evidence, out)?,
            Format::Sarif if let Some(file) = &self.into => {
                sarif::write_into(file, study, self.policy.as_ref(), self.with_evidence, out)?
            }
            Format::Sarif => sarif::write(study, self.policy.as_ref(), self.with_evidence, out)?,
        }
        Ok(())
    }
}
