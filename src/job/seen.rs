//! What earlier nights decided, and what they read and did not get to decide.
//!
//! A night's findings are copied beside the file as soon as they are read, and enter it only once
//! their decisions are written. Each step can be done again, so a kill loses none and repeats none.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufReader, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::alerts::{self, Intake};
use crate::{
    digest,
    machine::files,
    read::exists,
    record::{
        LeakedField, Manifest, Record, StoredRun,
        document::{FORMAT, check_format},
    },
    run::Spool,
    suite::FieldOrder,
};

const REMEMBERED_DAYS: i64 = 30;
const KIND: &str = "seen";
const NOTE: &str = "night.json";
const FINDINGS: &str = "findings.jsonl";
const ALERTS: &str = "alerts.jsonl";

pub struct Seen {
    path: PathBuf,
    decided: Vec<Decided>,
    /// This folder holds a folder for each night that is pending.
    waiting: PathBuf,
    _lock: File,
}

/// One line of the file.
#[derive(Serialize, Deserialize)]
struct Decided {
    run: PathBuf,
    suite_sha256: String,
    at: String,
    keys: Vec<String>,
}

/// A night whose findings were read, and are not decided yet.
pub struct PendingNight {
    pub folder: PathBuf,
    note: Note,
}

/// The note is written last, so that a night's folder without one is known to be cut short.
#[derive(Serialize, Deserialize)]
struct Note {
    read_at: String,
    name: String,
    warnings: Vec<String>,
    #[serde(default)]
    leaks: Vec<LeakedField>,
    unread: Vec<String>,
    order: Option<FieldOrder>,
    /// The folder in which the night's run began.
    run: Option<PathBuf>,
    /// In a cascade, the run that first answered the night's findings.
    first_stage: Option<PathBuf>,
}

fn values<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let reader = BufReader::new(File::open(path)?);
    Ok(serde_json::Deserializer::from_reader(reader).into_iter().collect::<Result<_, _>>()?)
}

impl Seen {
    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let mut lines =
                if exists(path)? { values::<Value>(path)? } else { Vec::new() }.into_iter();
            if let Some(first) = lines.next() {
                ensure!(first["kind"] == KIND, "its first line is not ours");
                check_format(&first, FORMAT)?;
            }
            Ok(lines.map(serde_json::from_value).collect::<Result<Vec<Decided>, _>>()?)
        };
        let name = path.display();
        ensure!(!exists(path)? || path.is_file(), "--seen takes a file, and {name} is none");
        let waiting = path.with_added_extension("pending");
        files::create_private_folder(&waiting)?;
        let lock = files::private().write(true).open(waiting.join("lock"));
        let lock = lock.with_context(|| format!("cannot lock {name}"))?;
        ensure!(files::try_lock(&lock)?, "{name} is locked by another run");

        let mut decided = read().with_context(|| {
            format!("{name} is no file that --seen wrote, and is left as it is")
        })?;
        let oldest = Timestamp::now().as_second() - REMEMBERED_DAYS * 86_400;
        decided.retain(|night| night.at.parse().is_ok_and(|at: Timestamp| at.as_second() > oldest));
        Ok(Self { path: path.to_owned(), decided, waiting, _lock: lock })
    }

    /// Returns the nights that are pending, the oldest first.
    pub fn pending(&self) -> Result<Vec<PendingNight>> {
        let mut all = Vec::new();
        for entry in self.waiting.read_dir()? {
            let folder = entry?.path();
            if exists(&folder.join(NOTE))? {
                let note = values(&folder.join(NOTE))
                    .and_then(|mut notes| notes.pop().context("it is empty"));
                let note =
                    note.with_context(|| format!("cannot read {}", folder.join(NOTE).display()))?;
                all.push(PendingNight { folder, note });
            } else if folder.is_dir() {
                fs::remove_dir_all(folder)?;
            }
        }
        all.sort_by_key(|pending| pending.note.read_at.parse::<Timestamp>().ok());
        Ok(all)
    }

    /// Returns the keys of all that is decided or pending. A run in `out` is being resumed, so its keys do not count.
    pub fn keys(&self, out: Option<&Path>) -> Result<HashSet<String>> {
        let resumed = out
            .map(Manifest::in_folder)
            .transpose()?
            .flatten()
            .map(|run| run.identity.suite_sha256);
        let others =
            self.decided.iter().filter(|night| Some(&night.suite_sha256) != resumed.as_ref());
        let mut keys: HashSet<_> = others.flat_map(|night| night.keys.iter().cloned()).collect();
        for night in self.pending()? {
            let Intake { spool, alerts } = night.intake()?;
            let mut ids = HashSet::new();
            for finding in spool.findings()? {
                ids.extend(finding?.originals().map(|original| original.id.to_owned()));
            }
            keys.extend(keys_of(&alerts, &ids)?);
        }
        Ok(keys)
    }

    /// Copies a night's findings to where a later run finds them.
    pub fn keep(&self, intake: &Intake, first_stage: Option<&Path>) -> Result<PendingNight> {
        let Intake { spool, alerts } = intake;
        let read_at = Timestamp::now().to_string();
        let folder = self.waiting.join(digest::short(&digest::of_bytes(&read_at)));
        files::create_private_folder(&folder)?;
        for (name, mut from) in [(FINDINGS, spool.text()?), (ALERTS, alerts)] {
            from.rewind()?;
            files::replace(&folder.join(name), |file| io::copy(&mut from, file).map(drop))?;
        }
        let note = Note {
            read_at,
            name: spool.name.clone(),
            warnings: spool.warnings.clone(),
            leaks: spool.leaks.clone(),
            unread: spool.unread.clone(),
            order: spool.order.clone(),
            run: None,
            first_stage: first_stage.map(std::path::absolute).transpose()?,
        };
        files::replace_with_json(&folder.join(NOTE), &note)?;
        Ok(PendingNight { folder, note })
    }

    /// Enters a night as decided. A finding whose answer failed is left out, so that it is tried again.
    pub fn settle(&mut self, pending: PendingNight, run: &StoredRun, alerts: &File) -> Result<()> {
        let records = run.records_of(&run.suite.labels);
        let mut answered = HashSet::new();
        run.for_each_finding(|place, finding| {
            if records[place].iter().all(|record| record.is_some_and(Record::is_answer)) {
                answered.extend(finding.originals().map(|original| original.id.to_owned()));
            }
        })?;
        let night = Decided {
            run: std::path::absolute(&run.path)?,
            suite_sha256: run.manifest.identity.suite_sha256.clone(),
            at: format!("{:.0}", Timestamp::now()),
            keys: keys_of(alerts, &answered)?,
        };
        self.decided.retain(|earlier| {
            (&earlier.run, &earlier.suite_sha256) != (&night.run, &night.suite_sha256)
        });
        self.decided.push(night);
        files::replace(&self.path, |file| {
            files::write_line(&mut *file, &json!({"kind": KIND, "format": FORMAT}))?;
            self.decided.iter().try_for_each(|night| files::write_line(&mut *file, night))
        })?;
        let removed = fs::remove_file(pending.folder.join(NOTE))
            .and_then(|()| fs::remove_dir_all(&pending.folder));
        removed.with_context(|| format!("cannot remove {}", pending.folder.display()))
    }
}

fn keys_of(alerts: &File, ids: &HashSet<String>) -> io::Result<Vec<String>> {
    let mut keys = Vec::new();
    for alert in alerts::each_in(alerts)? {
        let alert = alert?;
        if ids.contains(&alert.id) {
            keys.push(alert.key);
        }
    }
    Ok(keys)
}

impl PendingNight {
    pub fn intake(&self) -> Result<Intake> {
        let Note { name, warnings, leaks, unread, order, .. } = &self.note;
        let read = || {
            let mut spool = Spool::of_copy(File::open(self.folder.join(FINDINGS))?, name.clone())?;
            spool.warnings.clone_from(warnings);
            spool.leaks.clone_from(leaks);
            spool.unread.clone_from(unread);
            spool.order.clone_from(order);
            anyhow::Ok(Intake { spool, alerts: File::open(self.folder.join(ALERTS))? })
        };
        read().with_context(|| format!("cannot read {}", self.folder.display()))
    }

    /// Whether a command that read `tonight` and writes to `out` is this night's own, given again.
    pub fn is_repeated_by(&self, tonight: &Spool, out: Option<&Path>) -> Result<bool> {
        let goes_to_out = match (out, self.run()) {
            (Some(out), Some(run)) => std::path::absolute(out)? == run,
            _ => true,
        };
        let has_no_other_gaps = tonight.unread.is_empty() || tonight.unread == self.note.unread;
        Ok(tonight.suite.labels.is_empty() && goes_to_out && has_no_other_gaps)
    }

    /// The folder in which the night's run began.
    pub fn run(&self) -> Option<&Path> {
        self.note.run.as_deref()
    }

    /// The run that a cascade's first stage made of this night, if it is still there.
    pub fn first_stage(&self) -> Option<&Path> {
        self.note.first_stage.as_deref().filter(|run| StoredRun::is_in(run))
    }

    pub fn begins_in(&mut self, run: &Path) -> Result<()> {
        self.note.run = Some(std::path::absolute(run)?);
        files::replace_with_json(&self.folder.join(NOTE), &self.note)
    }
}
