//! Where on this machine a model's files lie.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{
    Quantization, Repository, Source, Spec, Store, Weights, WeightsFormat,
    elsewhere::{self, Snapshot},
    hash_file,
};
use crate::digest;

/// A GGUF file or a folder of safetensors.
#[derive(Clone)]
pub struct Located {
    pub path: PathBuf,
    /// The repository of the store that holds the model and knows its digests, if there is one.
    pub repo: Option<Repository>,
}

impl Located {
    pub fn outside(path: &Path) -> Self {
        Self { path: path.to_owned(), repo: None }
    }

    pub fn on(repo: &Repository, name: &str) -> Self {
        Self { path: repo.folder.join(name), repo: Some(repo.clone()) }
    }

    /// Reads every file, which must still have the digest that it was stored with.
    pub fn identify(&self) -> Result<Weights> {
        self.read(Repository::verify)
    }

    /// Identifies the weights by the digests that the store lists. Only files outside the store are
    /// read to their end.
    pub fn as_listed(&self) -> Result<Weights> {
        self.read(|repo, name| Ok(repo.listed(name)?.sha256.clone()))
    }

    fn read(&self, digest: fn(&Repository, &str) -> Result<String>) -> Result<Weights> {
        let Some(repo) = &self.repo else { return Weights::read(&self.path, verify_outside) };
        let name = |path: &Path| {
            anyhow::Ok(path.strip_prefix(&repo.folder)?.to_string_lossy().replace('\\', "/"))
        };
        let mut weights = Weights::read(&self.path, |file| digest(repo, &name(file)?))?;
        let stored = repo.manifest.files.get(&name(&self.path)?);
        if let Some(derived) = stored.and_then(|file| file.derived.clone()) {
            weights.summary.source_sha256 = Some(derived.source_sha256);
            weights.summary.imatrix_sha256 = derived.imatrix_sha256;
        }
        Ok(weights)
    }
}

fn verify_outside(path: &Path) -> Result<String> {
    let sha256 = hash_file(path)?;
    let promised = elsewhere::promised_digest(path).unwrap_or_else(|| sha256.clone());
    ensure!(
        sha256 == promised,
        "{} is corrupt: its SHA-256 starts {}, and was {} when downloaded",
        path.display(),
        digest::short(&sha256),
        digest::short(&promised)
    );
    Ok(sha256)
}

/// The places that may hold a model: the user's own path, or the store and then the cache.
pub struct Places {
    user_path: Option<Located>,
    repo: Option<Repository>,
    snapshots: Vec<Snapshot>,
}

impl Places {
    pub fn of(spec: &Spec) -> Result<Self> {
        Ok(match &spec.source {
            Source::Gguf(path) | Source::Safetensors(path) => {
                Self { user_path: Some(Located::outside(path)), repo: None, snapshots: Vec::new() }
            }
            Source::Hub { repository, entry } => Self {
                user_path: None,
                repo: Some(Store::from_environment()?.repository(repository)?),
                snapshots: Snapshot::all_of(
                    repository,
                    entry.and_then(|entry| entry.revision.as_deref()),
                ),
            },
        })
    }

    fn in_cache(&self, find: impl Fn(&Snapshot) -> Option<PathBuf>) -> Option<Located> {
        self.snapshots.iter().find_map(find).map(|path| Located::outside(&path))
    }

    /// A repository's file in this quantization.
    pub fn gguf(&self, quantization: &str) -> Option<Located> {
        let stored =
            self.repo.as_ref().and_then(|repo| Some(Located::on(repo, repo.gguf(quantization)?)));
        stored.or_else(|| self.in_cache(|snapshot| snapshot.gguf(quantization)))
    }

    pub fn safetensors(&self) -> Option<Located> {
        let stored = self
            .repo
            .as_ref()
            .filter(|repo| repo.has_safetensors())
            .map(|repo| Located::on(repo, ""));
        let user_folder = self.user_path.clone().filter(|located| located.path.is_dir());
        user_folder.or(stored).or_else(|| self.in_cache(Snapshot::safetensors))
    }

    /// The files that an engine would run for this name, if they are here with nothing to derive.
    pub fn ready(&self, spec: &Spec, format: WeightsFormat) -> Option<Located> {
        let as_it_is = match &spec.source {
            _ if spec.quantization.is_some() => None,
            Source::Gguf(path) => Some(Located::outside(path)),
            _ if format == WeightsFormat::SafetensorsFirst => self.safetensors(),
            _ => None,
        };
        as_it_is.or_else(|| self.gguf(spec.wanted_quantization()))
    }

    /// Whether a quantization is on this machine, or can be derived with no download.
    pub fn can_give(&self, quantization: &str) -> bool {
        self.gguf(quantization).or_else(|| self.unquantized()).is_some()
    }

    /// The weights that a quantization can be derived from.
    pub fn unquantized(&self) -> Option<Located> {
        let float = || Quantization::FLOATS.iter().find_map(|float| self.gguf(float.name));
        self.user_path.clone().or_else(|| self.safetensors()).or_else(float)
    }
}
