//! A model's tokenizer without its weights, which is enough to count tokens.
//!
//! The tokenizer is kept as a GGUF file with no tensors, so that the engine reads it as it reads a model's.

use std::{
    fs::File,
    io::{Read, Write},
    ops::Range,
    path::Path,
};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::{
    Places, Quantization, Source, Spec, Store, Weights, WeightsFormat, convert, gguf::Header,
};

/// The file's name in the store. It does not end in `.gguf`, so that nothing takes it for a model.
pub const FILE: &str = "tokenizer.vocabulary";

/// The bytes of a GGUF file that hold its number of tensors.
const TENSOR_COUNT: Range<usize> = 8..16;

/// Files from which an engine can read a model's tokenizer. They need not hold any tensor.
pub struct TokenizerFiles {
    pub weights: Weights,
    /// Keeps the file that `weights` names, if that file was made for this use.
    _temporary: Option<NamedTempFile>,
}

impl TokenizerFiles {
    /// Finds the model's tokenizer on this machine. All quantizations of a model share a tokenizer,
    /// so none is derived.
    pub fn find(spec: &Spec, format: WeightsFormat) -> Result<Option<Self>> {
        let places = Places::of(spec)?;
        if let Some(ready) = places.ready(spec, format) {
            return Self::at(&ready.path).map(Some);
        }
        let Some(source) = places.unquantized() else { return Self::pulled_alone(spec) };
        Quantization::derivable(spec.wanted_quantization())?;
        if source.path.is_dir() {
            return Self::temporary(&source.path, &convert::without_weights(&source.path)?)
                .map(Some);
        }
        Self::at(&source.path).map(Some)
    }

    /// Takes a folder of safetensors, a GGUF file, or only the start of a GGUF file.
    pub fn at(path: &Path) -> Result<Self> {
        if path.is_file() {
            let header = Header::read_alone(path)?;
            // llama.cpp reads no vocabulary from a file that lacks a tensor that it lists.
            if header.first_missing().is_some() {
                return Self::temporary(path, &of_gguf(path, &header)?);
            }
        }
        Ok(Self { weights: Weights::unverified(path)?, _temporary: None })
    }

    /// Finds the tokenizer that `models pull --tokenizer` left for this model.
    fn pulled_alone(spec: &Spec) -> Result<Option<Self>> {
        let Source::Hub { repository, .. } = &spec.source else { return Ok(None) };
        let repo = Store::from_environment()?.repository(repository)?;
        if !repo.manifest.files.contains_key(FILE) {
            return Ok(None);
        }
        repo.verify(FILE)?;
        Self::at(&repo.folder.join(FILE)).map(Some)
    }

    /// Messages name the file, so its name says which model it was made from.
    fn temporary(source: &Path, gguf: &[u8]) -> Result<Self> {
        let model = source.file_name().unwrap_or_default().display();
        let mut file = NamedTempFile::with_prefix(format!("tokenizer-of-{model}-"))?;
        file.write_all(gguf)?;
        Ok(Self { weights: Weights::unverified(file.path())?, _temporary: Some(file) })
    }
}

/// Tells the user how to get the tokenizer of a model that is not here.
pub fn how_to_get(spec: &Spec) -> String {
    let name = spec.full_name();
    format!(
        "{name} is not in the model store. Counting tokens takes only its tokenizer. Where there is \
         a network, run:\n  airgauge models pull {name} --tokenizer"
    )
}

/// Two GGUF files with the same digest give a text the same tokens. The digest is of all the
/// metadata but the quantization's name, so that a model's quantizations share it.
pub fn digest(path: &Path) -> Result<String> {
    const OF_THE_QUANTIZATION: [&str; 2] = ["general.file_type", "general.quantization_version"];
    let header = Header::read_alone(path)?;
    let bytes = metadata(path, &header)?;
    let mut parts = Vec::new();
    for (key, place) in &header.entries {
        if !OF_THE_QUANTIZATION.contains(&key.as_str()) {
            parts.push(crate::digest::of_bytes(&bytes[place.start as usize..place.end as usize]));
        }
    }
    Ok(crate::digest::of_set(parts))
}

fn metadata(path: &Path, header: &Header) -> Result<Vec<u8>> {
    let mut bytes = vec![0; header.metadata_end as usize];
    File::open(path)?.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Makes a file with no tensors from the start of a model's GGUF file, whose header is given.
pub fn of_gguf(path: &Path, header: &Header) -> Result<Vec<u8>> {
    let mut bytes = metadata(path, header)?;
    bytes[TENSOR_COUNT].fill(0);
    // llama.cpp looks for the other parts of a split model unless this key has another name.
    let key = b"split.count";
    if header.number("split.count").is_some()
        && let Some(start) = memchr::memmem::rfind(&bytes, key)
    {
        bytes[start..start + key.len()].make_ascii_uppercase();
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::digest;
    use crate::{
        model::gguf::{Metadata, write_header},
        testing::file_with,
    };

    #[test]
    fn files_share_a_digest_if_only_their_quantizations_differ() {
        let digest_of = |file_type: u32, splitting: &str| {
            let metadata = [
                ("general.file_type".to_owned(), Metadata::Number(file_type)),
                ("tokenizer.ggml.pre".to_owned(), Metadata::Text(splitting.to_owned())),
            ];
            let mut bytes = Vec::new();
            write_header(&mut bytes, &metadata, &[]).unwrap();
            digest(file_with(bytes).path()).unwrap()
        };
        assert_eq!(digest_of(1, "smollm"), digest_of(7, "smollm"));
        assert_ne!(digest_of(1, "smollm"), digest_of(1, "qwen2"));
    }
}
