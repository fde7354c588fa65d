//! Computes the SHA-256 of a large file, and shows the progress.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::progress::Progress;

pub fn hash_file(path: &Path) -> Result<String> {
    let hash = || -> Result<String> {
        let file = File::open(path)?;
        let task = format!("Checking {}", path.file_name().unwrap_or_default().display());
        let mut progress = Progress::of_bytes(task, 0, file.metadata()?.len());
        let mut reader = BufReader::with_capacity(1 << 20, file);
        let mut hasher = Sha256::new();
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
            progress.advance(length as u64);
        }
        Ok(hex::encode(hasher.finalize()))
    };
    hash().with_context(|| format!("cannot read {}", path.display()))
}
