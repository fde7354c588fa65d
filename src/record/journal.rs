//! Reads and writes a JSON Lines file that is only appended to, and whose last line may have been torn.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::mpsc::{self, SyncSender, TrySendError},
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Record, Segment};
#[cfg(feature = "cli")]
use crate::machine::files;
use crate::{
    migrate,
    read::{MAX_VALUES, limit_values},
    text::excerpt,
};

/// How the whole lines of a file end.
#[derive(Default)]
pub(super) struct Tail {
    whole_bytes: u64,
    lacks_newline: bool,
    /// The place and the cause of the first lines that were passed over, and how many there are.
    pub damaged: Vec<String>,
    pub damaged_count: usize,
}

/// A line that is whole, and cannot be what was written. It stays in the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Damaged(pub String);

const MAX_LINE_MIB: u64 = 64;
const DAMAGED_NAMED: usize = 5;

/// A kind of line, which an earlier release may have written otherwise.
pub(super) trait Line: Sized {
    fn parse(line: &[u8]) -> serde_json::Result<Self>;
}

fn migrated<T: DeserializeOwned>(line: &[u8], migrate: fn(&mut Value)) -> serde_json::Result<T> {
    let mut value = serde_json::from_slice(line)?;
    migrate(&mut value);
    serde_json::from_value(value)
}

impl Line for Segment {
    fn parse(line: &[u8]) -> serde_json::Result<Self> {
        migrated(line, migrate::segment)
    }
}

impl Line for Record {
    /// Records are many and nearly all are today's, so one is migrated only if it does not parse.
    fn parse(line: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(line).or_else(|_| migrated(line, migrate::record))
    }
}

/// Visits each whole line. A file that was never created has none.
pub(super) fn read<T: Line>(path: &Path, mut visit: impl FnMut(T) -> Result<()>) -> Result<Tail> {
    let mut tail = Tail::default();
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(tail),
        opened => {
            BufReader::new(opened.with_context(|| format!("cannot read {}", path.display()))?)
        }
    };
    let mut line = Vec::new();
    for number in 1.. {
        let place = || format!("{}, line {number}", path.display());
        line.clear();
        let mut length = (&mut reader)
            .take(MAX_LINE_MIB << 20)
            .read_until(b'\n', &mut line)
            .with_context(place)?;
        if length == 0 {
            break;
        }
        let is_too_long = length as u64 == MAX_LINE_MIB << 20 && !line.ends_with(b"\n");
        let ended = is_too_long || line.ends_with(b"\n");
        let parsed = if is_too_long {
            length += reader.skip_until(b'\n').with_context(place)?;
            Err(format!("it is over {MAX_LINE_MIB} MiB"))
        } else {
            let bounded = limit_values(&line, 4 * MAX_VALUES).map_err(|error| error.to_string());
            bounded.and_then(|()| {
                T::parse(&line)
                    .map_err(|error| error.to_string().replace(" at line 1 column", " at column"))
            })
        };
        let outcome = match parsed {
            Ok(value) => visit(value),
            Err(_) if !ended => break,
            Err(_) if line.trim_ascii().is_empty() => Ok(()),
            Err(cause) => Err(Damaged(cause).into()),
        };
        match outcome {
            Err(cause) if cause.is::<Damaged>() => {
                tail.damaged_count += 1;
                if tail.damaged_count <= DAMAGED_NAMED {
                    let named = format!("{} is damaged ({})", place(), excerpt(&cause.to_string()));
                    tail.damaged.push(named);
                }
            }
            other => other.with_context(place)?,
        }
        tail.whole_bytes += length as u64;
        // After a line that is too long, a spare line end does no harm.
        tail.lacks_newline = !line.ends_with(b"\n");
    }
    Ok(tail)
}

#[cfg(feature = "cli")]
pub(super) struct Journal {
    file: File,
    path: PathBuf,
    /// A thread that syncs whenever it is woken, so that nothing else waits for the disk.
    syncer: Option<(SyncSender<()>, JoinHandle<io::Result<()>>)>,
}

#[cfg(feature = "cli")]
impl Journal {
    /// Opens the file for appending, and cuts off what `read` found torn.
    pub fn open(path: PathBuf, tail: &Tail) -> Result<Self> {
        let open = || -> io::Result<File> {
            files::private().write(true).open(&path)?.set_len(tail.whole_bytes)?;
            let mut file = files::private().append(true).open(&path)?;
            if tail.lacks_newline {
                file.write_all(b"\n")?;
            }
            files::sync_folder_of(&path)?;
            Ok(file)
        };
        let file = open().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, path, syncer: None })
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        self.file.write_all(lines).with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// One sync serves all the lines that are added while the one before is under way.
    pub fn sync_soon(&mut self) -> Result<()> {
        if self.syncer.is_none() {
            let file = self.file.try_clone()?;
            let (wake, wakings) = mpsc::sync_channel(1);
            let sync = move || wakings.into_iter().try_for_each(|()| file.sync_data());
            self.syncer = Some((wake, thread::spawn(sync)));
        }
        let woken = self.syncer.as_ref().map(|(wake, _)| wake.try_send(()));
        if woken == Some(Err(TrySendError::Disconnected(()))) { self.sync() } else { Ok(()) }
    }

    /// The lines are on the disk when this returns.
    pub fn sync(&mut self) -> Result<()> {
        let Some((wake, syncer)) = self.syncer.take() else { return Ok(()) };
        drop(wake);
        let synced = syncer.join().expect("syncing does not panic");
        synced.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
