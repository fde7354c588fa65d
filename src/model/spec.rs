//! What the text after `--model` means.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{
    catalog::{self, Entry},
    elsewhere,
};
use crate::{read::exists, text::suggestion};

#[derive(Debug)]
pub struct Spec {
    /// For people, and free of local paths. It does not include the quantization.
    pub name: String,
    pub source: Source,
    /// The one that the user named.
    pub quantization: Option<String>,
    /// An importance matrix to derive it with.
    pub imatrix: Option<PathBuf>,
}

#[derive(Debug)]
pub enum Source {
    Hub { repository: String, entry: Option<&'static Entry> },
    Gguf(PathBuf),
    Safetensors(PathBuf),
}

impl Spec {
    /// A catalog name, `owner/repo`, a GGUF file or a safetensors folder, then `:QUANT` or not;
    /// or the name of a model in Ollama's store.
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

/// Safe as one part of a path or a URL.
pub(super) fn is_plain_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|next| next.is_ascii_alphanumeric() || "._-".contains(next))
}

/// A projector, a matrix or a draft model has a quantization in its name too. The list is llama.cpp's.
pub(super) fn is_model(file: &str) -> bool {
    let file = file.rsplit(['/', '\\']).next().unwrap_or(file).to_lowercase();
    let helpers = ["mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"];
    file.ends_with(".gguf") && !helpers.iter().any(|helper| file.contains(helper))
}

/// The models among these files that are in this quantization, the shortest name first.
/// Where any name ends in it, those that only have it inside do not count.
pub(super) fn in_quantization<T>(
    files: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &str,
    quantization: &str,
) -> Vec<T> {
    let ends_so = |file: &T| {
        let file = name(file).rsplit(['/', '\\']).next()?.to_uppercase();
        let stem = file.strip_suffix(".GGUF").filter(|_| is_model(&file))?;
        let stem = super::gguf::split_shard_name(stem).map_or(stem, |shard| shard.0);
        let sides = stem
            .match_indices(quantization)
            .map(|(at, _)| (&stem[..at], &stem[at + quantization.len()..]));
        let is_whole = |(before, after): &(&str, &str)| {
            (before.is_empty() || before.ends_with(['-', '.', '_']))
                && (after.is_empty() || after.starts_with(['-', '.']))
        };
        sides.filter(is_whole).map(|(_, after)| after.is_empty()).max()
    };
    let mut found =
        Vec::from_iter(files.into_iter().filter_map(|file| Some((ends_so(&file)?, file))));
    let any_ends_so = found.iter().any(|(ends_so, _)| *ends_so);
    found.sort_by_key(|(_, file)| name(file).len());
    found.into_iter().filter(|(ends_so, _)| *ends_so == any_ends_so).map(|(_, file)| file).collect()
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

    #[test]
    fn a_quantization_matches_whole_names_only() {
        let names_quantization =
            |file: &str, wanted| in_quantization([file], |file| file, wanted) == [file];
        assert!(names_quantization("gemma-4-31B_q4_0-it.gguf", "Q4_0"));
        assert_eq!(
            in_quantization(
                ["a-Q4_0-x.gguf", "a-UD-Q4_0.gguf", "a-Q4_0.gguf"],
                |file| file,
                "Q4_0"
            ),
            ["a-Q4_0.gguf", "a-UD-Q4_0.gguf"]
        );
        assert!(names_quantization("BF16/m-BF16-00001-of-00002.gguf", "BF16"));
        assert!(names_quantization("gemma-4-31B_q4_0.gguf", "Q4_0"));
        for other in [
            "m-BF16.gguf",
            "mmproj-F16.gguf",
            "m-F16.json",
            "eagle3-m-F16.gguf",
            "a/dspark-m-F16.gguf",
            "m-F16_K.gguf",
        ] {
            assert!(!names_quantization(other, "F16"), "{other}");
        }
    }
}
