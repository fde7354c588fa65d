//! Appends decisions to the one file that a SIEM's collector follows.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{decision::Decision, ledger::Ledger, machine::files};

pub struct Collected {
    path: PathBuf,
    file: File,
}

impl Collected {
    /// The file is made at once, since a collector opens a new file at its end.
    pub fn open(path: &Path) -> Result<Self> {
        let file = files::private().append(true).open(path);
        Ok(Self {
            path: path.to_owned(),
            file: file.with_context(|| format!("cannot write {}", path.display()))?,
        })
    }

    /// Appends each decision once, however often the night is killed while it does.
    pub fn append<'a>(
        &self,
        ledger: &Ledger,
        night: i64,
        decisions: impl Iterator<Item = &'a Decision>,
    ) -> Result<()> {
        let mut lines = Vec::new();
        for decision in decisions {
            files::write_line(&mut lines, decision)?;
        }
        let start = ledger.append_from(night, self.file.metadata()?.len())?;
        self.complete(start, &lines)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn complete(&self, start: u64, lines: &[u8]) -> std::io::Result<()> {
        let mut file = &self.file;
        let mut written = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(lines.len() as u64).read_to_end(&mut written)?;
        match lines.strip_prefix(&written[..]) {
            Some(rest) => file.write_all(rest)?,
            // The file was rotated or has other lines by now. A line twice is better than one lost.
            None => file.write_all(&[b"\n", lines].concat())?,
        }
        file.sync_data()
    }
}
