//! Puts a night's findings into the ledger, and takes them out again after a kill.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader, BufWriter, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::alerts::{self, Intake};
use crate::{
    ledger::{Ledger, Night},
    machine::files,
    record::{LeakedField, StoredRun},
    run::Spool,
    suite::FieldOrder,
};

/// What it takes to answer a night's findings without their export.
#[derive(Serialize, Deserialize)]
pub struct Note {
    name: String,
    warnings: Vec<String>,
    #[serde(default)]
    leaks: Vec<LeakedField>,
    pub unread: Vec<String>,
    order: Option<FieldOrder>,
    /// In a cascade, the run that first answered the night's findings.
    first_stage: Option<PathBuf>,
    /// A night that was read for a policy waits until a run has one.
    #[serde(default)]
    pub awaits_policy: bool,
}

impl Note {
    pub fn of(night: &Night) -> Result<Self> {
        serde_json::from_str(&night.note).context("the ledger's note on a night is damaged")
    }

    /// The run that a cascade's first stage made of this night, if it is still there.
    pub fn first_stage(&self) -> Option<&Path> {
        self.first_stage.as_deref().filter(|run| StoredRun::is_in(run))
    }
}

pub fn keep(
    ledger: &Ledger,
    intake: &Intake,
    first_stage: Option<&Path>,
    awaits_policy: bool,
) -> Result<Night> {
    let spool = &intake.spool;
    let note = Note {
        name: spool.name.clone(),
        warnings: spool.warnings.clone(),
        leaks: spool.leaks.clone(),
        unread: spool.unread.clone(),
        order: spool.order.clone(),
        first_stage: first_stage.map(std::path::absolute).transpose()?,
        awaits_policy,
    };
    // An alert that a sample or a limit left out is not entered, so that a later night takes it.
    let kept = ids_of_originals(spool)?;
    let alerts = alerts::each_in(&intake.alerts)?.map(|alert| Ok(alert?));
    let alerts =
        alerts.filter(|alert| alert.as_ref().map_or(true, |alert| kept.contains(&alert.id)));
    let lines = BufReader::with_capacity(1 << 16, spool.text()?).lines();
    let lines = spool.suite.labels.iter().zip(lines).map(|(label, line)| Ok((&*label.id, line?)));
    ledger.begin_night(serde_json::to_string(&note)?, &spool.sha256, lines, alerts)
}

fn ids_of_originals(spool: &Spool) -> Result<HashSet<String>> {
    let mut ids = HashSet::from_iter(spool.suite.labels.iter().map(|label| label.id.clone()));
    let merged = spool.suite.members.iter().enumerate().filter(|(_, members)| **members > 1);
    let merged = Vec::from_iter(merged.map(|(place, _)| place));
    if !merged.is_empty() {
        for finding in spool.findings_at(&merged)? {
            ids.extend(finding.originals().map(|original| original.id.to_owned()));
        }
    }
    Ok(ids)
}

pub fn take_up(ledger: &Ledger, night: &Night) -> Result<Intake> {
    let Note { name, warnings, leaks, unread, order, .. } = Note::of(night)?;
    let mut suite = BufWriter::new(tempfile::tempfile()?);
    ledger.write_suite_of(night.number, &mut suite)?;
    let mut suite = suite.into_inner()?;
    suite.rewind()?;
    let mut spool = Spool::of_copy(suite, name)?;
    spool.warnings = warnings;
    spool.leaks = leaks;
    spool.unread = unread;
    spool.order = order;
    Ok(Intake { spool, alerts: records_of(ledger, night)?, labels: Vec::new() })
}

/// Returns a file of the night's alerts that are to be annotated.
pub fn records_of(ledger: &Ledger, night: &Night) -> Result<File> {
    let mut alerts = BufWriter::new(tempfile::tempfile()?);
    ledger.for_each_record(night.number, |alert| Ok(files::write_line(&mut alerts, &alert)?))?;
    Ok(alerts.into_inner()?)
}
