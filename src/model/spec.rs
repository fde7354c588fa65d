//! What the text after `--model` means.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Quantization,
    catalog::{self, Entry},
    elsewhere,
};
use crate::{read::exists, text::suggestion};

#[derive(Clone, Debug)]
pub struct Spec {
    /// The model's name for people, with no local path and no quantization.
    pub name: String,
    pub source: Source,
    /// The quantization that the user named.
    pub quantization: Option<String>,
    /// An importance matrix to derive the quantization with.
    pub imatrix: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Hub { repository: String, entry: Option<&'static Entry> },
    Gguf(PathBuf),
    Safetensors(PathBuf),
}

impl Spec {
    /// Parses a catalog name, `owner/repo`, a GGUF file or a safetensors folder, each with an
    /// optional `:QUANT`, or the name of a model in Ollama's store.
    pub fn parse(text: &str) -> Result<Self> {
        let in_ollama = |name: &str| {
            let path = elsewhere::ollama_weights(name)?;
            Some(path.map(|path| {
                Self::new(&format!("{}{name}", elsewhere::OLLAMA_PREFIX), Source::Gguf(path), None)
            }))
        };
        if let Some(name) = text.strip_prefix(elsewhere::OLLAMA_PREFIX) {
            return in_ollama(name).with_context(|| {
                format!("Ollama's store has no model {name}; see `airgauge models list`")
            })?;
        }
        let (name, quantization) = match text.rsplit_once(':') {
            Some((name, suffix)) if !Path::new(text).exists() && is_plain_name(suffix) => {
                (name, Some(suffix.to_uppercase()))
            }
            _ => (text, None),
        };
        let path = Path::new(name);
        // A catalog name wins over a folder of that name, which is often an earlier run's output.
        let entry = catalog::find(name, quantization.as_deref());
        if entry.is_none() && exists(path)? {
            let full = std::path::absolute(path)?;
            let name = full.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let source = if path.is_dir() { Source::Safetensors } else { Source::Gguf };
            return Ok(Self::new(&name, source(path.to_owned()), quantization));
        }
        if let Some(entry) = entry {
            let source = Source::Hub { repository: entry.repository.clone(), entry: Some(entry) };
            return Ok(Self::new(&entry.name, source, quantization));
        }
        let names_a_file = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gguf"));
        ensure!(!names_a_file, "{name}: no such file");
        match name.split_once('/') {
            Some((owner, repo)) if is_plain_name(owner) && is_plain_name(repo) => {
                let source = Source::Hub { repository: name.to_owned(), entry: None };
                Ok(Self::new(name, source, quantization))
            }
            Some(_) => bail!("{name}: no such file or folder"),
            None => in_ollama(text).with_context(|| {
                let close =
                    suggestion(name, catalog::entries().iter().map(|entry| entry.name.as_str()));
                format!("{name}: no such file, folder or model; see `airgauge models list`{close}")
            })?,
        }
    }

    fn new(name: &str, source: Source, quantization: Option<String>) -> Self {
        Self { name: name.to_owned(), source, quantization, imatrix: None }
    }

    /// The user's quantization, or else the catalog's.
    pub fn quantization_or_default(&self) -> Option<&str> {
        let default = match self.source {
            Source::Hub { entry: Some(entry), .. } => Some(entry.quantization.as_str()),
            _ => None,
        };
        self.quantization.as_deref().or(default)
    }

    /// The quantization of the file to find or derive. It is F16 where nobody names one.
    pub fn wanted_quantization(&self) -> &str {
        self.quantization_or_default().unwrap_or(Quantization::F16.name)
    }

    pub fn is_smoke_test(&self) -> bool {
        matches!(self.source, Source::Hub { entry: Some(entry), .. } if entry.smoke_test)
    }

    pub fn full_name(&self) -> String {
        match self.quantization_or_default() {
            Some(quantization) => format!("{}:{quantization}", self.name),
            None => self.name.clone(),
        }
    }
}

/// Whether a name is safe as one part of a path or a URL.
pub(super) fn is_plain_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|next| next.is_ascii_alphanumeric() || "._-".contains(next))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalog_name_has_a_default_quantization_and_takes_another() {
        let full_name = |text| Spec::parse(text).unwrap().full_name();
        assert_eq!(full_name("SmolLM2-135M"), "smollm2-135m:Q8_0");
        assert_eq!(full_name("HuggingFaceTB/SmolLM2-135M-Instruct:q4_0"), "smollm2-135m:Q4_0");
        let source = Spec::parse("gemma-4-31b:Q8_0").unwrap().source;
        assert!(matches!(source, Source::Hub { repository, .. } if repository.starts_with("ggml")));
    }
}
