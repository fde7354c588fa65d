//! Converts Llama-layout safetensors to GGUF, a few rows at a time.

mod llama;
mod safetensors;
mod tensors;
mod vocabulary;

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::{Quantization, gguf};
use crate::progress::Progress;

/// A folder of weights that has been checked and can be converted.
pub struct Checkpoint {
    folder: PathBuf,
    metadata: Vec<(&'static str, gguf::Metadata)>,
    tensors: Vec<llama::Placed>,
    pub weight_files: Vec<PathBuf>,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self> {
        let config = llama::Config::read(&folder.join("config.json"))?;
        let mut metadata = config.metadata();
        metadata.extend(vocabulary::metadata(folder, config.vocab_size as usize)?);
        let weight_files = safetensors::files(folder)?;
        let mut stored = Vec::new();
        for file in &weight_files {
            stored.extend(safetensors::tensors(file)?);
        }
        let tensors = config.place(stored).with_context(|| folder.display().to_string())?;
        Ok(Self { folder: folder.to_owned(), metadata, tensors, weight_files })
    }

    /// The files other than weights that decide what is written.
    pub fn other_files(&self) -> Vec<PathBuf> {
        let names =
            ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"];
        names.iter().map(|name| self.folder.join(name)).filter(|path| path.exists()).collect()
    }

    /// The float type that holds these weights without loss.
    pub fn exact_type(&self) -> Quantization {
        let mut types = self.tensors.iter().map(|tensor| tensor.stored.float);
        let first = types.next().unwrap_or(Quantization::F32);
        if types.all(|float| float == first) { first } else { Quantization::F32 }
    }

    pub fn write(mut self, path: &Path, float: Quantization) -> Result<()> {
        self.metadata.push(("general.file_type", gguf::Metadata::Number(float.file_type)));
        let infos: Vec<_> =
            self.tensors.iter().map(|tensor| tensors::info(tensor, float)).collect();
        let total = infos.iter().map(|info| info.bytes).sum();
        let mut progress = Progress::of_bytes(format!("Converting to {}", float.name), 0, total);

        let mut write = || -> Result<()> {
            let mut file = BufWriter::new(File::create(path)?);
            gguf::write_header(&mut file, &self.metadata, &infos.iter().collect::<Vec<_>>())?;
            for (tensor, info) in self.tensors.iter().zip(&infos) {
                tensors::copy(tensor, float, &mut file)?;
                gguf::pad(&mut file, info.bytes)?;
                progress.advance(info.bytes);
            }
            Ok(file.flush()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_str(&crate::suite::read_text(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
