//! Makes a new ledger, with all that an older file of `--seen` knew.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, params};

use super::{
    APPLICATION_ID, FORMAT,
    nights::{self, Key, NewAlert},
    plain_path, sql,
};
use crate::{
    machine::files::{self, Unfinished},
    migrate::seen::{self, SeenFile},
    read::exists,
};

/// The ledger takes the file's place only once it is whole, so a kill leaves the older file as it was.
pub(super) fn create(path: &Path) -> Result<()> {
    let name = path.display();
    let pending = seen::pending_folder(path);
    let older_lock = files::private().create(false).write(true).open(pending.join("lock")).ok();
    if let Some(lock) = &older_lock {
        ensure!(files::try_lock(lock)?, "{name} is locked by another run");
    }
    let older = seen::read(path)
        .with_context(|| format!("{name} is no ledger, or is damaged, and is left as it is"))?;

    let unfinished = Unfinished::begin(path)?;
    let whole = unfinished.scratch("ledger");
    files::private().write(true).open(whole.path())?;
    fill(whole.path(), older).with_context(|| format!("cannot write {name}"))?;
    if path.metadata().is_ok_and(|file| file.len() > 0) {
        let copy = path.with_added_extension("format-2");
        files::replace(&copy, |file| io::copy(&mut fs::File::open(path)?, file).map(drop))?;
        eprintln!("{name} is now a ledger, and its older form is kept in {}", copy.display());
    }
    unfinished.finish_with(whole)?;
    if exists(&pending)? {
        fs::remove_dir_all(&pending)
            .with_context(|| format!("cannot remove {}", pending.display()))?;
    }
    Ok(())
}

fn fill(path: &Path, older: SeenFile) -> Result<()> {
    let database = Connection::open(plain_path(path)?)?;
    database.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = OFF; PRAGMA foreign_keys = OFF; BEGIN",
    )?;
    database.pragma_update(None, "application_id", APPLICATION_ID)?;
    database.pragma_update(None, "user_version", FORMAT)?;
    database.execute_batch(include_str!("schema.sql"))?;
    for key in older.keys {
        let insert =
            "INSERT OR IGNORE INTO alerts (key, was_answered, is_settled) VALUES (?, 1, 1)";
        sql::execute(&database, insert, params![Key::from_hex(&key)?.0])?;
    }
    for night in older.pending {
        let lines = night.findings.iter().map(|finding| {
            Ok((
                finding["id"].as_str().context("a pending finding has no id")?,
                finding.to_string(),
            ))
        });
        let alerts = night.alerts.into_iter().map(|alert| {
            Ok(NewAlert { key: Key::from_hex(&alert.key)?, id: alert.id, record: alert.record })
        });
        // The digest of its suite is entered when the night is taken up.
        let number = nights::insert(&database, &night.note.to_string(), "", lines, alerts)?;
        let run = night.run.map(|run| run.to_string_lossy().into_owned());
        sql::execute(
            &database,
            "UPDATE nights SET run = ? WHERE number = ?",
            params![run, number],
        )?;
    }
    database.execute_batch("COMMIT")?;
    Ok(())
}
