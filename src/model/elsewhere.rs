//! Models that other programs downloaded: the Hugging Face cache and Ollama's store. Both are only read.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::{
    file_names::{in_quantization, is_model},
    gguf,
};
use crate::read::read_json_text;

pub const OLLAMA_PREFIX: &str = "ollama:";

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(folder).max_depth(5).sort_by_file_name().into_iter().flatten();
    entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file())
}

/// The folder in which the Hugging Face tools keep their cache and the saved login.
pub(super) fn hugging_face_home() -> Option<PathBuf> {
    let cache = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("HF_HOME").or_else(|| Some(cache()?.join("huggingface")))
}

fn hub_repositories() -> impl Iterator<Item = (String, PathBuf)> {
    let hub = variable("HF_HUB_CACHE").or_else(|| Some(hugging_face_home()?.join("hub")));
    let folders = hub.into_iter().flat_map(fs::read_dir).flatten().flatten();
    folders.filter_map(|folder| {
        Some((
            folder.file_name().to_str()?.strip_prefix("models--")?.replace("--", "/"),
            folder.path(),
        ))
    })
}

/// One revision of a repository in the Hugging Face cache.
pub struct Snapshot(PathBuf);

impl Snapshot {
    /// Lists a repository's snapshots: the pinned revision first, then that of `main`, then the
    /// others.
    pub fn all_of(repository: &str, pinned: Option<&str>) -> Vec<Self> {
        let Some((_, folder)) =
            hub_repositories().find(|(name, _)| name.eq_ignore_ascii_case(repository))
        else {
            return Vec::new();
        };
        let main = fs::read_to_string(folder.join("refs/main")).unwrap_or_default();
        let mut paths: Vec<_> = fs::read_dir(folder.join("snapshots"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        paths.sort_by_key(|path| {
            (
                !pinned.is_some_and(|pinned| path.ends_with(pinned)),
                !path.ends_with(main.trim()),
                path.clone(),
            )
        });
        paths.into_iter().map(Self).collect()
    }

    pub fn gguf(&self, quantization: &str) -> Option<PathBuf> {
        in_quantization(
            files_under(&self.0),
            |path| path.to_str().unwrap_or_default(),
            quantization,
        )
        .into_iter()
        .next()
    }

    pub fn safetensors(&self) -> Option<PathBuf> {
        let has_weights = files_under(&self.0)
            .any(|path| path.extension().is_some_and(|end| end == "safetensors"));
        (has_weights && self.0.join("config.json").exists()).then(|| self.0.clone())
    }
}

struct OllamaModel {
    /// The name as `ollama list` shows it.
    name: String,
    manifest: PathBuf,
    store: PathBuf,
}

fn ollama_models() -> impl Iterator<Item = OllamaModel> {
    let usual = env::home_dir()
        .into_iter()
        .chain([PathBuf::from("/usr/share/ollama")])
        .map(|home| home.join(".ollama/models"));
    let stores = variable("OLLAMA_MODELS").map_or_else(|| usual.collect(), |store| vec![store]);
    stores.into_iter().flat_map(|store| {
        files_under(&store.join("manifests")).filter_map(move |manifest| {
            let parts: Vec<_> =
                manifest.iter().rev().take(3).map(|part| part.to_str()).collect::<Option<_>>()?;
            let name = match parts[..] {
                [tag, model, "library"] => format!("{model}:{tag}"),
                [tag, model, owner] => format!("{owner}/{model}:{tag}"),
                _ => return None,
            };
            Some(OllamaModel { name, manifest, store: store.clone() })
        })
    })
}

/// The GGUF file of a model in Ollama's store.
pub fn ollama_weights(name: &str) -> Option<Result<PathBuf>> {
    let name = if name.contains(':') { name.to_owned() } else { format!("{name}:latest") };
    let OllamaModel { manifest, store, .. } =
        ollama_models().find(|model| model.name.eq_ignore_ascii_case(&name))?;
    let read = || {
        let json: Value = serde_json::from_str(&read_json_text(&manifest, 1)?)?;
        let mut layers = json["layers"].as_array().into_iter().flatten();
        let model = layers.find(|layer| layer["mediaType"] == "application/vnd.ollama.image.model");
        let digest = model
            .and_then(|layer| layer["digest"].as_str()?.strip_prefix("sha256:"))
            .filter(|digest| is_digest(digest))
            .context("it names no GGUF weights")?;
        anyhow::Ok(store.join("blobs").join(format!("sha256-{digest}")))
    };
    Some(read().with_context(|| format!("cannot use {}", manifest.display())))
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The SHA-256 that a file's real name promises. Hugging Face and Ollama both keep a large file in
/// a folder `blobs`, under its digest.
pub fn promised_digest(path: &Path) -> Option<String> {
    let blob = path
        .canonicalize()
        .ok()
        .filter(|blob| blob.parent().is_some_and(|folder| folder.ends_with("blobs")))?;
    let name = blob.file_name()?.to_str()?.trim_start_matches("sha256-");
    is_digest(name).then(|| name.to_lowercase())
}

#[derive(Serialize)]
pub struct Listed {
    pub model: String,
    pub file: String,
    pub bytes: u64,
    #[serde(skip)]
    pub path: PathBuf,
}

/// Lists every GGUF model in the Hugging Face cache and in Ollama's store. A split model is listed
/// by its first file.
pub fn list() -> Vec<Listed> {
    let in_cache = hub_repositories().flat_map(|(name, folder)| {
        let is_first_file =
            |path: &PathBuf| is_model(&path.to_string_lossy()) && gguf::shards(path)[0] == *path;
        files_under(&folder.join("snapshots"))
            .filter(is_first_file)
            .map(move |path| (name.clone(), path))
    });
    let in_ollama = ollama_models().filter_map(|OllamaModel { name, .. }| {
        Some((format!("{OLLAMA_PREFIX}{name}"), ollama_weights(&name)?.ok()?))
    });
    let listed = |(model, path): (String, PathBuf)| Listed {
        model,
        file: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        bytes: gguf::shards(&path).iter().flat_map(fs::metadata).map(|file| file.len()).sum(),
        path,
    };
    let mut all: Vec<_> = in_cache.chain(in_ollama).map(listed).collect();
    all.sort_by(|a, b| (&a.model, &a.file).cmp(&(&b.model, &b.file)));
    all
}
