//! Reads a folder of safetensors, and converts it to GGUF a few rows at a time.
//!
//! A `Checkpoint` is such a folder, checked against its `Config`. The `Architecture` holds what
//! differs between model families, and `ChatSettings` holds the chat template and its special
//! tokens.

mod architecture;
mod config;
mod peft;
mod safetensors;
mod tensors;
mod vocabulary;

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use super::{Quantization, gguf};
use crate::{progress::Progress, read::read_json_text};

#[cfg(test)]
pub use self::vocabulary::{LLAMA3_SPLITTING, QWEN_SPLITTING};
pub use self::{
    architecture::Architecture, config::Config, peft::PeftAdapter, vocabulary::ChatSettings,
};

/// The largest vocabularies take about 35 MiB.
const MAX_JSON_MIB: u64 = 128;

/// A folder of weights whose tensors are what its configuration says.
pub struct Checkpoint {
    pub folder: PathBuf,
    pub config: Config,
    pub chat: ChatSettings,
    tensors: Vec<config::Placed>,
    pub weight_files: Vec<PathBuf>,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self> {
        ensure!(
            !folder.join(peft::CONFIG).exists(),
            "{} holds a LoRA adapter. Give its base model as the model, and a folder with only the adapter to --lora",
            folder.display()
        );
        let config = Config::read(&folder.join("config.json"))?;
        let chat = ChatSettings::read(folder)?;
        let weight_files = safetensors::files(folder)?;
        let mut stored = Vec::new();
        for file in &weight_files {
            stored.extend(safetensors::tensors(file)?);
        }
        let tensors = config.place(stored).with_context(|| folder.display().to_string())?;
        Ok(Self { folder: folder.to_owned(), config, chat, tensors, weight_files })
    }

    pub fn parameters(&self) -> u64 {
        self.tensors.iter().map(|tensor| tensor.stored.shape.iter().product::<u64>()).sum()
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

    pub fn write(&self, path: &Path, float: Quantization) -> Result<()> {
        let mut metadata = metadata(&self.folder, &self.config, &self.chat)?;
        metadata.push(("general.file_type".to_owned(), gguf::Metadata::Number(float.file_type)));
        let infos: Vec<_> =
            self.tensors.iter().map(|tensor| tensors::info(tensor, float)).collect();
        let total = infos.iter().map(|info| info.bytes).sum();
        let mut progress = Progress::of_bytes(format!("Converting to {}", float.name), 0, total);

        let factors = self.config.rope_factors().map(|factors| {
            let name = "rope_freqs.weight".to_owned();
            let count = factors.len() as u64;
            (gguf::TensorInfo { name, shape: vec![count], ggml_type: 0, bytes: 4 * count }, factors)
        });
        let mut write = || -> Result<()> {
            let mut file = BufWriter::new(File::create(path)?);
            gguf::write_header(
                &mut file,
                &metadata,
                &Vec::from_iter(infos.iter().chain(factors.iter().map(|(info, _)| info))),
            )?;
            for (tensor, info) in self.tensors.iter().zip(&infos) {
                tensors::copy(tensor, float, &mut file)?;
                gguf::pad(&mut file, info.bytes)?;
                progress.advance(info.bytes);
            }
            if let Some((info, factors)) = &factors {
                for factor in factors {
                    file.write_all(&factor.to_le_bytes())?;
                }
                gguf::pad(&mut file, info.bytes)?;
            }
            Ok(file.flush()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn metadata(
    folder: &Path,
    config: &Config,
    chat: &ChatSettings,
) -> Result<Vec<(String, gguf::Metadata)>> {
    let mut metadata = config.metadata();
    let vocabulary = vocabulary::metadata(folder, chat, config.sizes.vocab_size as usize)?;
    metadata.extend(vocabulary.into_iter().map(|(key, value)| (key.to_owned(), value)));
    Ok(metadata)
}

/// Converts all of a folder but its weights, which need not be there, to a GGUF file with no tensors.
pub fn without_weights(folder: &Path) -> Result<Vec<u8>> {
    let config = Config::read(&folder.join("config.json"))?;
    let metadata = metadata(folder, &config, &ChatSettings::read(folder)?)?;
    let mut bytes = Vec::new();
    gguf::write_header(&mut bytes, &metadata, &[])?;
    Ok(bytes)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_str(&read_json_text(path, MAX_JSON_MIB)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
