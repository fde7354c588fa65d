//! Chooses the reader for a file by its first record.

use std::{io::Read, path::Path};

use super::{Error, Finding, fields::DistinctIds, json_stream, thor};

/// What a file held.
#[derive(Debug, Default)]
pub(crate) struct Intake {
    /// The scanner's format, where the file is a report and no suite.
    pub scanner: Option<&'static str>,
    pub records: usize,
    pub findings: usize,
    pub scan_errors: usize,
}

/// Reads a suite or a THOR JSON v2 report.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Finding>, Error> {
    let path = path.as_ref();
    let mut findings = Vec::new();
    for_each_finding(path, json_stream::open(path)?, |finding| {
        findings.push(finding);
        Ok(())
    })?;
    Ok(findings)
}

/// Streams the findings of a suite or a report.
pub(crate) fn for_each_finding(
    name: &Path,
    bytes: impl Read,
    mut visit: impl FnMut(Finding) -> Result<(), String>,
) -> Result<Intake, Error> {
    let mut intake = Intake::default();
    let mut importer = None;
    let mut ids = DistinctIds::default();
    json_stream::for_each_object(name, bytes, |line, record| {
        if intake.records == 0 && thor::recognises(&record) {
            importer = Some(thor::Importer::default());
        }
        intake.records += 1;
        let finding = match &mut importer {
            Some(importer) => importer.import(name, line, record)?,
            None => Some(Finding::from_object(record)?),
        };
        let Some(finding) = finding else { return Ok(()) };
        ids.insert(&finding.label.id, line)?;
        intake.findings += 1;
        visit(finding)
    })?;
    if let Some(importer) = importer {
        intake.scanner = Some("THOR JSON");
        intake.scan_errors = importer.scan_errors;
    }
    Ok(intake)
}
