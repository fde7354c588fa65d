//! One night's findings, with what it takes to know each again and to send it back.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufReader, BufWriter, Seek},
    path::Path,
};

use anyhow::Result;
use serde_json::{Value, json};

use super::Triage;
use crate::{
    decision::Decision,
    import::ANNOTATION,
    ledger::{ExportedLabel, Key, KnownAlert, Ledger, NewAlert},
    machine::files,
    policy::Policy,
    read::Error,
    run::Spool,
    suite::Finding,
};

/// What was read for one night.
pub struct Intake {
    pub spool: Spool,
    /// The file has a `NewAlert` on each line. It is empty unless `--seen` or `--annotate` needs them.
    pub alerts: File,
    /// The labels that alerts, new or not, have for the first time.
    pub labels: Vec<ExportedLabel>,
}

/// Tells the alerts that are still to be answered from those that the ledger has dealt with.
pub struct Memory<'a> {
    pub ledger: &'a Ledger,
    pub pending_nights: HashSet<i64>,
    /// The night that this command repeats. Its alerts are read again, so that its run can resume.
    pub repeated_night: Option<i64>,
    /// If the job has a policy, an alert counts as dealt with only once it has a decision.
    /// Otherwise an answer is enough.
    pub has_policy: bool,
}

impl Memory<'_> {
    fn has_dealt_with(&self, alert: &KnownAlert) -> bool {
        if alert.night.is_some() && alert.night == self.repeated_night {
            return false;
        }
        let is_pending = alert.night.is_some_and(|night| self.pending_nights.contains(&night));
        is_pending || alert.is_settled || (alert.was_answered && !self.has_policy)
    }
}

/// Gives each of one night's alerts its key, which is the same however the night's files overlap.
#[derive(Default)]
struct Keys {
    met: HashSet<Key>,
    /// How often a file has had one record that has no id of the SIEM's.
    repeats: HashMap<(Key, String), usize>,
}

impl Keys {
    /// The importer numbers equal records through all files. Only a repeat within one file is another alert.
    fn of(&mut self, finding: &Finding) -> Key {
        let id = alert_id(finding);
        let file = finding.scan().unwrap_or_default().to_owned();
        let numbered = id.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok());
        if id == finding.label.id
            && let Some((stem, _)) = numbered
            && let first = Key::of(stem, &finding.evidence)
            && self.met.contains(&first)
        {
            let repeats = self.repeats.entry((first, file)).or_default();
            *repeats += 1;
            return if *repeats == 1 {
                first
            } else {
                Key::of(&format!("{stem}-{repeats}"), &finding.evidence)
            };
        }
        let key = Key::of(id, &finding.evidence);
        if id == finding.label.id {
            self.repeats.insert((key, file), 1);
        }
        key
    }
}

fn alert_id(finding: &Finding) -> &str {
    finding.originals().next().map_or(&finding.label.id, |original| original.alert_id())
}

impl Intake {
    /// Leaves out the findings that `memory` has dealt with, and those that tonight's files have twice.
    pub fn read(triage: &Triage, policy: Option<&Policy>, memory: Option<&Memory>) -> Result<Self> {
        let no_room = |error| Error::in_file(&std::env::temp_dir(), error);
        let mut alerts = BufWriter::new(tempfile::tempfile().map_err(no_room)?);
        let mut selection = triage.findings.clone();
        selection.import.keep_records = triage.annotates;
        selection.import.is_for_ledger = memory.is_some();
        let mut keys = Keys::default();
        let mut labels = Vec::new();
        let is_new = &mut |finding: &Finding| {
            if memory.is_none() && !triage.annotates {
                return Ok(true);
            }
            let key = keys.of(finding);
            let is_first_tonight = keys.met.insert(key);
            if let Some(memory) = memory {
                let known = memory.ledger.known(key);
                let known = known
                    .map_err(|error| Error::in_file(&memory.ledger.path, format!("{error:#}")))?;
                if let Some(class) = finding.label.class
                    && known.as_ref().is_none_or(|known| known.exported_label != Some(class))
                {
                    let labelled_by = finding.label.labelled_by.clone();
                    labels.push(ExportedLabel {
                        key,
                        alert_id: alert_id(finding).to_owned(),
                        class,
                        labelled_by,
                    });
                }
                if !is_first_tonight || known.is_some_and(|known| memory.has_dealt_with(&known)) {
                    return Ok(false);
                }
            }
            let record = triage
                .annotates
                .then(|| finding.record.clone().map_or_else(|| json!(finding), Value::from));
            files::write_line(&mut alerts, &NewAlert { id: finding.label.id.clone(), key, record })
                .map_err(no_room)?;
            Ok(true)
        };
        let spool = Spool::read_new(&selection, &triage.answerer.field_ordering(), policy, is_new)?;
        Ok(Self { spool, alerts: alerts.into_inner()?, labels })
    }
}

pub fn each_in(mut file: &File) -> io::Result<impl Iterator<Item = io::Result<NewAlert>>> {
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
            let NewAlert { id, record, .. } = alert?;
            let Some(decision) = by_id.get(&*id) else { continue };
            let mut record = record.unwrap_or_default();
            record[ANNOTATION] = json!(decision);
            if let Some(annotation) = record[ANNOTATION].as_object_mut() {
                annotation.shift_remove("source");
            }
            files::write_line(&mut *file, &record)?;
        }
        Ok(())
    })
}
