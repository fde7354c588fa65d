//! A list of digests, as `sha256sum` writes and checks it.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};

use super::mismatch;

pub const SUMS: &str = "SHA256SUMS";
pub const SIGNATURE: &str = "SHA256SUMS.minisig";

/// The SHA-256 of each file, by its name with `/` between folders.
#[derive(Default)]
pub struct Sums(pub BTreeMap<String, String>);

/// The name of a file within a folder.
pub fn name_in(folder: &Path, file: &Path) -> Result<String> {
    let parts = file.strip_prefix(folder)?.iter().map(|part| part.to_string_lossy());
    Ok(Vec::from_iter(parts).join("/"))
}

/// Whether a name stays inside the folder that it is joined to.
pub fn stays_inside(name: &str) -> bool {
    // Reports are often named by a time, and only Windows takes a colon for a drive.
    let is_special =
        |letter: char| letter.is_control() || letter == '\\' || (letter == ':' && cfg!(windows));
    let is_plain =
        |part: &str| !part.trim_matches(['.', ' ']).is_empty() && !part.contains(is_special);
    name.split('/').all(is_plain)
}

impl Sums {
    pub fn add(&mut self, name: String, sha256: String) -> Result<()> {
        ensure!(
            stays_inside(&name),
            "the name {name:?} has a backslash or a control character, or is only dots"
        );
        ensure!(self.0.insert(name.clone(), sha256).is_none(), "two files would be named {name}");
        Ok(())
    }

    pub fn to_text(&self) -> String {
        self.0.iter().map(|(name, sha256)| format!("{sha256}  {name}\n")).collect()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut sums = Self::default();
        for (line, number) in String::from_utf8_lossy(bytes).split_inclusive('\n').zip(1usize..) {
            let entry = line
                .strip_suffix('\n')
                .and_then(|line| line.split_once("  "))
                .filter(|(sha256, _)| sha256.len() == 64);
            let (sha256, name) =
                entry.ok_or_else(|| mismatch!("{SUMS} is damaged in line {number}"))?;
            if !stays_inside(name) {
                return Err(mismatch!("{SUMS} names {name:?}, which points outside its folder"));
            }
            sums.0.insert(name.to_owned(), sha256.to_owned());
        }
        Ok(sums)
    }

    /// Checks a file's digest, and takes the file off the list.
    pub fn check(&mut self, name: &str, sha256: &str) -> Result<()> {
        match self.0.remove(name) {
            Some(listed) if listed == sha256 => Ok(()),
            Some(_) => Err(mismatch!("{name} was changed: its digest is not the one in {SUMS}")),
            None => Err(mismatch!("{name} is not in {SUMS}, or is there twice")),
        }
    }

    /// Fails if a listed file was never checked.
    pub fn finish(self) -> Result<()> {
        match self.0.into_keys().next() {
            Some(name) => Err(mismatch!("{name} is in {SUMS}, and is missing")),
            None => Ok(()),
        }
    }
}
