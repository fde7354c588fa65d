//! A GGUF model on the disk, whole and identified.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Quantization, Shelf, gguf, hash_file};
use crate::{digest, record::ModelSummary};

pub struct Weights {
    /// The file, or the first of its shards.
    pub path: PathBuf,
    pub sha256: String,
    pub chat_template: Option<String>,
    pub trained_context: Option<usize>,
    pub summary: ModelSummary,
}

impl Weights {
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::read(path, hash_file)
    }

    /// A file of the store, which must still have the digest that it was stored with.
    pub fn from_shelf(shelf: &Shelf, name: &str) -> Result<Self> {
        let mut weights = Self::read(&shelf.folder.join(name), |shard| {
            shelf.verify(&shard.strip_prefix(&shelf.folder)?.to_string_lossy().replace('\\', "/"))
        })?;
        let derived = shelf.manifest.files.get(name).and_then(|file| file.derived.as_ref());
        weights.summary.source_sha256 = derived.map(|derived| derived.source_sha256.clone());
        Ok(weights)
    }

    fn read(path: &Path, hash: impl Fn(&Path) -> Result<String>) -> Result<Self> {
        let shards = gguf::shards(path);
        let headers: Vec<_> =
            shards.iter().map(|shard| gguf::Header::read(shard)).collect::<Result<_>>()?;
        let first = &headers[0];
        let architecture = first.text("general.architecture").with_context(|| {
            format!("{}: the header names no architecture", shards[0].display())
        })?;
        let digests: Vec<_> = shards.iter().map(|shard| hash(shard)).collect::<Result<_>>()?;

        let total =
            |of: fn(&gguf::Header) -> u64| headers.iter().map(of).fold(0, u64::saturating_add);
        let parameters = total(|header| header.parameters);
        let quantization = first.number("general.file_type").and_then(Quantization::of_file_type);
        let summary = ModelSummary {
            architecture: architecture.to_owned(),
            quantization: quantization.map_or("unknown", |known| known.name).to_owned(),
            file_bytes: total(|header| header.file_bytes),
            parameters,
            bits_per_weight: total(|header| header.tensor_bytes) as f64 * 8.0
                / parameters.max(1) as f64,
            ..ModelSummary::default()
        };
        Ok(Self {
            path: shards[0].clone(),
            sha256: digest::of_parts(digests),
            chat_template: first.text("tokenizer.chat_template").map(String::from),
            trained_context: first
                .number(&format!("{architecture}.context_length"))
                .map(|length| length as usize),
            summary,
        })
    }
}
