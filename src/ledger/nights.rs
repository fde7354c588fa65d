//! Enters a night's alerts as soon as they are read, and gives back a night that was not finished.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Ledger, now, sql};
use crate::{
    digest::{self, SortedKeys},
    suite::Class,
};

/// What an alert is known by. It covers the evidence, since incidents change, and one that has changed is judged again.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(pub(super) [u8; 16]);

impl Key {
    pub fn of(alert_id: &str, evidence: &Value) -> Self {
        let digest = digest::of_serialized(&(alert_id, SortedKeys(evidence)));
        Self::from_hex(&digest[..32]).expect("a digest is hexadecimal")
    }

    pub(super) fn from_hex(text: &str) -> Result<Self> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text, &mut bytes)?;
        Ok(Self(bytes))
    }
}

#[derive(Serialize, Deserialize)]
pub struct NewAlert {
    pub id: String,
    pub key: Key,
    /// The record as it came, if it is to be annotated.
    pub record: Option<Value>,
}

pub struct KnownAlert {
    pub number: i64,
    pub night: Option<i64>,
    pub was_answered: bool,
    /// Whether it has a decision that no later answer can replace.
    pub is_settled: bool,
    pub exported_label: Option<Class>,
}

#[derive(Clone)]
pub struct Night {
    pub number: i64,
    pub note: String,
    pub suite_sha256: String,
    /// The folder in which its run began.
    pub run: Option<PathBuf>,
    pub is_pending: bool,
}

impl Night {
    fn in_row(row: &Row) -> Result<Self> {
        Ok(Self {
            number: row.get("number")?,
            note: row.get("note")?,
            suite_sha256: row.get("suite_sha256")?,
            run: row.get::<_, Option<String>>("run")?.map(PathBuf::from),
            is_pending: row.get::<_, Option<String>>("ended_at")?.is_none(),
        })
    }
}

pub(super) fn known(database: &Connection, key: Key) -> Result<Option<KnownAlert>> {
    let query =
        "SELECT number, night, was_answered, is_settled, exported_label FROM alerts WHERE key = ?";
    let mut found = sql::all(database, query, [key.0], |row| {
        Ok(KnownAlert {
            number: row.get(0)?,
            night: row.get(1)?,
            was_answered: row.get(2)?,
            is_settled: row.get(3)?,
            exported_label: sql::class_in(row, "exported_label")?,
        })
    })?;
    Ok(found.pop())
}

/// `lines` gives each finding's id and its line of the suite. An alert that was read before, and is tried again, moves to this night.
pub(super) fn insert<'a>(
    database: &Connection,
    note: &str,
    suite_sha256: &str,
    lines: impl Iterator<Item = Result<(&'a str, String)>>,
    alerts: impl Iterator<Item = Result<NewAlert>>,
) -> Result<i64> {
    let insert = "INSERT INTO nights (read_at, note, suite_sha256) VALUES (?, ?, ?)";
    sql::execute(database, insert, params![now(), note, suite_sha256])?;
    let night = database.last_insert_rowid();
    for line in lines {
        let (id, line) = line?;
        sql::execute(database, "INSERT INTO findings VALUES (?, ?, ?)", params![night, id, line])?;
    }
    for alert in alerts {
        let NewAlert { id, key, record } = alert?;
        let insert = "INSERT INTO alerts (key, night, id) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET night = ?2, id = ?3";
        sql::execute(database, insert, params![key.0, night, id])?;
        if let Some(record) = record {
            sql::execute(
                database,
                "INSERT INTO records VALUES (?, ?, ?)",
                params![night, id, record.to_string()],
            )?;
        }
    }
    Ok(night)
}

impl Ledger {
    pub fn known(&self, key: Key) -> Result<Option<KnownAlert>> {
        self.read(|database| known(database, key))
    }

    /// Enters a night as pending. `lines` gives each finding's id and its line of the suite.
    pub fn begin_night<'a>(
        &self,
        note: String,
        suite_sha256: &str,
        lines: impl Iterator<Item = Result<(&'a str, String)>>,
        alerts: impl Iterator<Item = Result<NewAlert>>,
    ) -> Result<Night> {
        let number = self.write(|database| insert(database, &note, suite_sha256, lines, alerts))?;
        Ok(Night {
            number,
            note,
            suite_sha256: suite_sha256.to_owned(),
            run: None,
            is_pending: true,
        })
    }

    /// The oldest night comes first.
    pub fn pending_nights(&self) -> Result<Vec<Night>> {
        let query = "SELECT * FROM nights WHERE ended_at IS NULL ORDER BY number";
        self.read(|database| sql::all(database, query, [], Night::in_row))
    }

    /// Finds the newest night that had these findings.
    pub fn night_of(&self, suite_sha256: &str) -> Result<Option<Night>> {
        let query = "SELECT * FROM nights WHERE suite_sha256 = ? ORDER BY number DESC LIMIT 1";
        self.read(|database| Ok(sql::all(database, query, [suite_sha256], Night::in_row)?.pop()))
    }

    /// Notes where a night's run goes. A night that had ended is pending again, and tries its failed answers anew.
    pub fn night_runs_in(&self, night: i64, folder: &Path, suite_sha256: &str) -> Result<()> {
        let folder = std::path::absolute(folder)?;
        let update =
            "UPDATE nights SET run = ?, suite_sha256 = ?, ended_at = NULL WHERE number = ?";
        self.write(|database| {
            sql::execute(database, update, params![folder.to_string_lossy(), suite_sha256, night])
        })?;
        Ok(())
    }

    pub fn write_suite_of(&self, night: i64, out: &mut impl Write) -> Result<()> {
        let query = "SELECT line FROM findings WHERE night = ? ORDER BY rowid";
        self.read(|database| {
            sql::for_each_row(database, query, [night], |row| {
                Ok(writeln!(out, "{}", row.get_ref(0)?.as_str()?)?)
            })
        })
    }

    /// Visits the alerts of a pending night that are to be annotated.
    pub fn for_each_record(
        &self,
        night: i64,
        mut visit: impl FnMut(NewAlert) -> Result<()>,
    ) -> Result<()> {
        let query = "SELECT id, key, line FROM records JOIN alerts USING (night, id) WHERE night = ? ORDER BY records.rowid";
        self.read(|database| {
            sql::for_each_row(database, query, [night], |row| {
                let record = serde_json::from_str(row.get_ref(2)?.as_str()?)?;
                visit(NewAlert { id: row.get(0)?, key: Key(row.get(1)?), record })
            })
        })
    }

    /// Returns where the night's decisions begin in the collector's file, which is `length` unless an earlier start noted a place.
    pub fn append_from(&self, night: i64, length: u64) -> Result<u64> {
        let update = "UPDATE nights SET appended_from = coalesce(appended_from, ?) WHERE number = ? RETURNING appended_from";
        self.write(|database| {
            let start: i64 =
                database.query_row(update, [length.try_into()?, night], |row| row.get(0))?;
            Ok(start.try_into()?)
        })
    }
}
