//! A checked copy of the suite on the disk, so that no run holds all its evidence in memory.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Read, Seek},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    machine::files,
    record::SuiteContents,
    suite::{self, Intake, Label},
    task::Question,
};

pub struct Spool {
    /// Has no name, so nobody else can read it and no crash leaves it behind.
    file: File,
    pub name: String,
    pub sha256: String,
    pub labels: Vec<Label>,
}

impl Spool {
    /// Reads a bundled suite, a suite file or a report to its end, and keeps its first findings.
    pub fn new(path: &Path, limit: Option<usize>) -> Result<Self> {
        let bytes: Box<dyn Read> = match path.to_str().and_then(suite::bundled) {
            Some(text) => Box::new(text.as_bytes()),
            None => Box::new(
                File::open(path)
                    .with_context(|| format!("cannot read the suite {}", path.display()))?,
            ),
        };
        let no_room = || format!("cannot copy the suite to {}", std::env::temp_dir().display());
        let mut copy = BufWriter::new(tempfile::tempfile().with_context(no_room)?);
        let mut contents = SuiteContents::default();
        let mut left = limit.unwrap_or(usize::MAX);
        let intake = suite::for_each_finding(path, bytes, |finding| {
            let Some(fewer) = left.checked_sub(1) else { return Ok(()) };
            left = fewer;
            contents.add(&finding);
            files::write_line(&mut copy, &finding)
                .map_err(|error| format!("{}: {error}", no_room()))
        })?;
        let (sha256, labels) = contents.finish();
        describe(path, &intake, labels.len())?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { file: copy.into_inner().with_context(no_room)?, name, sha256, labels })
    }

    pub fn text(&self) -> Result<&File> {
        (&self.file).rewind()?;
        Ok(&self.file)
    }
}

fn describe(path: &Path, intake: &Intake, kept: usize) -> Result<()> {
    let Intake { scanner, records, findings, scan_errors } = *intake;
    let path = path.display();
    if let Some(scanner) = scanner {
        let skipped = records - findings;
        eprintln!(
            "{path} is {scanner}: {records} records, {findings} findings, {skipped} status lines skipped"
        );
    }
    if scan_errors > 0 {
        eprintln!(
            "warning: {scan_errors} of its records are errors of the scan, which may have missed things"
        );
    }
    ensure!(findings > 0, "{path} holds no findings");
    if kept < findings {
        eprintln!("Taking the first {kept} of {findings} findings");
    }
    Ok(())
}

/// Streams the findings of a copy like a spool's for which `pending` wants answers.
pub fn questions(
    copy: impl Read,
    pending: impl Fn(&str) -> Vec<u32>,
) -> impl Iterator<Item = Result<Question>> {
    #[derive(Deserialize)]
    struct Line {
        id: String,
        evidence: Value,
    }
    let lines = serde_json::Deserializer::from_reader(BufReader::new(copy)).into_iter();
    lines.filter_map(move |line| match line.context("cannot read the run's copy of the suite") {
        Ok(Line { id, evidence }) => {
            let repeats = pending(&id);
            (!repeats.is_empty())
                .then(|| Ok(Question { id, evidence: evidence.to_string(), repeats }))
        }
        Err(error) => Some(Err(error)),
    })
}
