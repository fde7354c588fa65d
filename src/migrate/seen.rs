//! Reads the file of `--seen` in format 2, which was JSON Lines with a folder of pending nights beside it.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::read::exists;

#[derive(Default)]
pub struct SeenFile {
    /// The key of each alert that was decided.
    pub keys: Vec<String>,
    /// The oldest night comes first.
    pub pending: Vec<PendingNight>,
}

pub struct PendingNight {
    pub note: Value,
    /// The folder in which its run began.
    pub run: Option<PathBuf>,
    pub findings: Vec<Value>,
    pub alerts: Vec<PendingAlert>,
}

#[derive(Deserialize)]
pub struct PendingAlert {
    pub id: String,
    pub key: String,
    pub record: Option<Value>,
}

#[derive(Deserialize)]
struct DecidedNight {
    keys: Vec<String>,
}

pub fn pending_folder(seen: &Path) -> PathBuf {
    seen.with_added_extension("pending")
}

fn values<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let read = || {
        let reader = BufReader::new(File::open(path)?);
        anyhow::Ok(
            serde_json::Deserializer::from_reader(reader).into_iter().collect::<Result<_, _>>()?,
        )
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Neither the file nor its folder need exist.
pub fn read(path: &Path) -> Result<SeenFile> {
    let mut seen = SeenFile::default();
    let mut lines = if exists(path)? { values::<Value>(path)? } else { Vec::new() }.into_iter();
    if let Some(first) = lines.next() {
        ensure!(first["kind"] == "seen" && first["format"] == 2, "its first line is not ours");
    }
    for line in lines {
        seen.keys.extend(serde_json::from_value::<DecidedNight>(line)?.keys);
    }
    let waiting = pending_folder(path);
    if !exists(&waiting)? {
        return Ok(seen);
    }
    for entry in waiting.read_dir()? {
        let folder = entry?.path();
        // The note was written last, so a folder without one holds no night.
        let note_path = folder.join("night.json");
        if !exists(&note_path)? {
            continue;
        }
        let note: Value = values(&note_path)?
            .pop()
            .with_context(|| format!("{} is empty", note_path.display()))?;
        seen.pending.push(PendingNight {
            run: note["run"].as_str().map(PathBuf::from),
            note,
            findings: values(&folder.join("findings.jsonl"))?,
            alerts: values(&folder.join("alerts.jsonl"))?,
        });
    }
    seen.pending
        .sort_by_key(|night| night.note["read_at"].as_str()?.parse::<jiff::Timestamp>().ok());
    Ok(seen)
}
