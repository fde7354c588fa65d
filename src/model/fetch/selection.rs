//! Which of a repository's files make up the model that was asked for.

use anyhow::{Result, bail, ensure};

use super::hub::RemoteFile;
use crate::model::{
    Quantization,
    file_names::{in_quantization, is_model},
    gguf::split_shard_name,
    spec::is_plain_name,
};

const BESIDE_SAFETENSORS: [&str; 5] = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
];

/// `known` is the name that the catalog has for the model's file.
pub fn select(
    mut files: Vec<RemoteFile>,
    quantization: Option<&str>,
    known: Option<&str>,
) -> Result<Vec<RemoteFile>> {
    // Names come from the network and become paths.
    files.retain(|file| file.name.split('/').all(is_plain_name));
    let is_weights = |name: &str| {
        name.starts_with("model") && name.ends_with(".safetensors") && !name.contains('/')
    };
    let named = in_quantization(
        files.iter().map(|file| file.name.clone()),
        |name| name,
        quantization.unwrap_or("/"),
    );
    let known = known.filter(|known| named.iter().any(|name| name == known));
    let is_asked = |name: &str| {
        known.map_or_else(|| named.iter().any(|each| each == name), |known| known == name)
    };

    let asked = models(&files, is_asked);
    ensure!(
        asked.len() <= 1,
        "several files have that quantization; name more of one: {}",
        asked.join(", ")
    );
    if !asked.is_empty() {
        files.retain(|file| is_asked(&file.name));
    } else if files.iter().any(|file| is_weights(&file.name)) {
        files.retain(|file| is_weights(&file.name) || BESIDE_SAFETENSORS.contains(&&*file.name));
    } else if let Some(float) = quantization.and_then(|asked| source_for(asked, &files)) {
        eprintln!("That quantization is not published, and will be derived from {float}");
        return select(files, Some(float), None);
    } else {
        let offered = models(&files, is_model);
        ensure!(!offered.is_empty(), "it has neither GGUF nor safetensors files");
        bail!("after a colon, give the end of one of these names: {}", offered.join(", "));
    }
    Ok(files)
}

fn source_for(quantization: &str, files: &[RemoteFile]) -> Option<&'static str> {
    Quantization::derivable(quantization).ok()?;
    let mut floats = Quantization::FLOATS.into_iter().map(|float| float.name);
    floats.find(|float| !in_quantization(files, |file| &file.name, float).is_empty())
}

/// The names of the GGUF models among the files, a split one counted once.
fn models(files: &[RemoteFile], wanted: impl Fn(&str) -> bool) -> Vec<&str> {
    let stems = files
        .iter()
        .filter(|file| wanted(&file.name))
        .map(|file| file.name.trim_end_matches(".gguf"));
    let mut names: Vec<_> =
        stems.map(|stem| split_shard_name(stem).map_or(stem, |shard| shard.0)).collect();
    names.sort_unstable();
    names.dedup();
    names
}
