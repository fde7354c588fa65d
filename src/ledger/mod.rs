//! The one record of the nightly job: an SQLite database of alerts, decisions, labels and policies.
//!
//! A `Ledger` is opened here, and `schema.sql` has its tables. `nights` enters alerts as they are read, and
//! `decisions` what a policy made of them. `labels` adds labels, and checks each against what was closed.
//! `evidence` gives the findings back and lets them expire, and an `Account` counts a period for an auditor.

mod account;
mod creation;
mod decisions;
mod evidence;
mod labels;
mod nights;
mod sql;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

pub use account::{Account, Period};
pub use decisions::{Ending, PolicyOutline};
pub use labels::{ExportedLabel, Labelled, NewLabel, person};
pub use nights::{Key, KnownAlert, NewAlert, Night};

use crate::{machine::files, read::exists};

/// This marks an SQLite file as a ledger. Its bytes spell "airg".
const APPLICATION_ID: i32 = 0x6169_7267;
/// Format 2 was a file of JSON Lines.
const FORMAT: i32 = 3;
/// How long a command waits for another one that is writing.
const PATIENCE: Duration = Duration::from_secs(120);
/// A larger ledger takes too long to check whole before each night.
const MOST_BYTES_CHECKED_EACH_NIGHT: u64 = 64 << 20;

pub struct Ledger {
    database: Connection,
    pub path: PathBuf,
    /// Only the job that holds this lock may enter and decide alerts.
    _job_lock: Option<File>,
}

impl Ledger {
    /// Whether the file starts as an SQLite database does.
    pub fn is_in(path: &Path) -> bool {
        let mut start = [0; 16];
        path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *b"SQLite format 3\0"
    }

    /// Opens a ledger to read it or to add labels, which may be done while a night is under way.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let database =
                Connection::open_with_flags(plain_path(path)?, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            database.busy_timeout(PATIENCE)?;
            let pragma = |name| database.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
            ensure!(
                pragma("application_id")? == APPLICATION_ID,
                "it is another program's database"
            );
            let format = pragma("user_version")?;
            ensure!(format == FORMAT, "it has format {format}, which takes a newer airgauge");
            // A night touches most pages of the index of keys, and evidence that has expired must leave the file.
            database.execute_batch(
                "PRAGMA cache_size = -65536; PRAGMA secure_delete = ON; PRAGMA foreign_keys = OFF",
            )?;
            Ok(database)
        };
        let database = open().with_context(|| cannot_use(path))?;
        Ok(Self { database, path: path.to_owned(), _job_lock: None })
    }

    /// Opens a ledger for one job alone. It is made if there is none, from the older file if that is there.
    pub fn open_for_job(path: &Path) -> Result<Self> {
        let name = path.display();
        ensure!(!exists(path)? || path.is_file(), "--seen takes a file, and {name} is none");
        let lock_path = path.with_added_extension("lock");
        let is_emptied = exists(&lock_path)? && path.metadata().is_ok_and(|file| file.len() == 0);
        ensure!(
            !is_emptied,
            "the ledger {name} is empty, and is left as it is. Restore it, or remove it to begin anew"
        );
        files::create_private_folder(files::folder_of(path))?;
        let lock = files::private().write(true).open(lock_path);
        let lock = lock.with_context(|| format!("cannot lock {name}"))?;
        ensure!(files::try_lock(&lock)?, "{name} is locked by another run");

        if !Self::is_in(path) {
            creation::create(path)?;
        }
        let ledger = Self { _job_lock: Some(lock), ..Self::open(path)? };
        if path.metadata()?.len() <= MOST_BYTES_CHECKED_EACH_NIGHT {
            ledger.check()?;
        }
        Ok(ledger)
    }

    /// Reads the whole file, and fails if it is damaged.
    pub fn check(&self) -> Result<()> {
        self.read(|database| {
            let finding: String =
                database.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            ensure!(finding == "ok", "it is damaged ({})", finding.replace('\n', " "));
            Ok(())
        })
    }

    /// Everything that `work` reads is of one moment, and many small queries are quicker for it.
    pub fn at_one_moment<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _reading = self.read(|database| Ok(database.unchecked_transaction()?))?;
        work()
    }

    fn read<'a, T>(&'a self, work: impl FnOnce(&'a Connection) -> Result<T>) -> Result<T> {
        work(&self.database).with_context(|| cannot_use(&self.path))
    }

    /// Either all that `work` writes is kept, or none of it.
    fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.read(|database| {
            let transaction = Transaction::new_unchecked(database, TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }
}

/// SQLite gives a meaning to relative names such as `:memory:` and `file:x`.
fn plain_path(path: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(path)?)
}

fn cannot_use(path: &Path) -> String {
    format!("cannot use the ledger {}, which is left as it is", path.display())
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
