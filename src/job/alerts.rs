//! One night's findings, with what it takes to know each again and to send it back.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufReader, BufWriter, Seek},
    path::Path,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Triage;
use crate::{
    digest, import::ANNOTATION, machine::files, policy::Decision, read::Error, run::Spool,
    suite::Finding,
};

/// What was read for one night.
pub struct Intake {
    pub spool: Spool,
    /// The file has an `Alert` on each line. It is empty unless `--seen` or `--annotate` needs them.
    pub alerts: File,
}

#[derive(Serialize, Deserialize)]
pub struct Alert {
    pub id: String,
    pub key: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    record: Value,
}

/// The key covers the evidence, since incidents change, and one that has changed is judged again.
fn key(finding: &Finding) -> String {
    let id = finding.originals().next().map(|original| original.alert_id());
    digest::of_json(json!([id, finding.evidence]))[..32].to_owned()
}

impl Intake {
    /// Leaves out the findings whose keys are among `seen_keys`.
    pub fn read(triage: &Triage, seen_keys: Option<&HashSet<String>>) -> Result<Self> {
        let no_room = |error| Error::in_file(&std::env::temp_dir(), error);
        let mut alerts = BufWriter::new(tempfile::tempfile().map_err(no_room)?);
        let mut selection = triage.findings.clone();
        selection.import.keep_records = triage.annotates;
        let is_new = &mut |finding: &Finding| {
            if seen_keys.is_none() && !triage.annotates {
                return Ok(true);
            }
            let key = key(finding);
            if seen_keys.is_some_and(|seen| seen.contains(&key)) {
                return Ok(false);
            }
            let mut alert = Alert { id: finding.label.id.clone(), key, record: Value::Null };
            if triage.annotates {
                alert.record = finding.record.clone().map_or_else(|| json!(finding), Value::from);
            }
            files::write_line(&mut alerts, &alert).map_err(no_room)?;
            Ok(true)
        };
        let spool = Spool::read_new(&selection, &triage.answerer.field_ordering(), is_new)?;
        Ok(Self { spool, alerts: alerts.into_inner()? })
    }
}

pub fn each_in(mut file: &File) -> io::Result<impl Iterator<Item = io::Result<Alert>>> {
    file.rewind()?;
    Ok(serde_json::Deserializer::from_reader(BufReader::new(file))
        .into_iter()
        .map(|alert| Ok(alert?)))
}

/// Writes each record as it came, with its decision in one more object.
pub fn annotate(alerts: &File, decisions: &[Decision], path: &Path) -> Result<()> {
    let by_id: HashMap<&str, &Decision> =
        decisions.iter().map(|decision| (&*decision.id, decision)).collect();
    files::replace(path, |file| {
        for alert in each_in(alerts)? {
            let Alert { id, mut record, .. } = alert?;
            let Some(decision) = by_id.get(&*id) else { continue };
            record[ANNOTATION] = json!(decision);
            if let Some(annotation) = record[ANNOTATION].as_object_mut() {
                annotation.shift_remove("source");
            }
            files::write_line(&mut *file, &record)?;
        }
        Ok(())
    })
}
