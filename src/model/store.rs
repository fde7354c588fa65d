//! The model store: a folder for each repository, whose manifest lists the files that are whole.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Component, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{file_names::in_quantization, hash_file};
use crate::{
    digest,
    machine::files,
    read::{exists, read_json_text},
};

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
const LOCK: &str = "writer.lock";

pub struct Store {
    pub home: PathBuf,
}

impl Store {
    /// Opens the store at `AIRGAUGE_HOME`, or else at `.airgauge` in the user's home.
    pub fn from_environment() -> Result<Self> {
        let chosen = std::env::var_os("AIRGAUGE_HOME").filter(|home| !home.is_empty());
        let home =
            chosen.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".airgauge")));
        Ok(Self { home: home.context("set AIRGAUGE_HOME to a folder for the model store")? })
    }

    pub fn repository(&self, repository: &str) -> Result<Repository> {
        Repository::read(
            self.home.join("models").join(Repository::folder_name(repository)),
            repository,
        )
    }

    /// Returns the readable repositories that hold files, and an error message for each unreadable
    /// one.
    pub fn repositories(&self) -> Result<(Vec<Repository>, Vec<String>)> {
        let models = self.home.join("models");
        if !exists(&models)? {
            return Ok(Default::default());
        }
        let folders = fs::read_dir(&models)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut folders: Vec<PathBuf> =
            folders.with_context(|| format!("cannot read {}", models.display()))?;
        folders.sort();
        let mut readable = Vec::new();
        let mut faults = Vec::new();
        for folder in folders {
            match Repository::read(folder, "") {
                Ok(repo) if repo.manifest.files.is_empty() => {}
                Ok(repo) => readable.push(repo),
                Err(error) => faults.push(format!("{error:#}")),
            }
        }
        Ok((readable, faults))
    }

    /// Returns the readable repositories that hold files, and warns of each unreadable one.
    pub fn readable_repositories(&self) -> Result<Vec<Repository>> {
        let (readable, faults) = self.repositories()?;
        for fault in faults {
            eprintln!("warning: {fault}");
        }
        Ok(readable)
    }
}

/// One repository's files, and those derived from them.
#[derive(Clone)]
pub struct Repository {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub repository: String,
    /// The commit that every pulled file comes from.
    pub revision: Option<String>,
    pub files: BTreeMap<String, StoredFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredFile {
    pub sha256: String,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derived: Option<Derivation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Derivation {
    pub source_sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imatrix_sha256: Option<String>,
    /// The versions of airgauge and of the engine.
    pub by: String,
}

impl Repository {
    pub fn folder_name(repository: &str) -> String {
        repository.to_lowercase().replace('/', "--")
    }

    /// Whether the store reserves this name for its manifest or its lock.
    pub fn is_reserved_name(name: &str) -> bool {
        [MANIFEST, LOCK].iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
    }

    fn read(folder: PathBuf, repository: &str) -> Result<Self> {
        let path = folder.join(MANIFEST);
        if !exists(&path)? {
            let manifest = Manifest {
                format: FORMAT,
                repository: repository.to_owned(),
                ..Manifest::default()
            };
            return Ok(Self { folder, manifest });
        }
        let cannot_read = || format!("cannot read {}", path.display());
        let text = read_json_text(&path, 16).with_context(cannot_read)?;
        let manifest: Manifest = serde_json::from_str(&text).map_err(|error| {
            anyhow!(
                "{} is damaged: {error}. Remove it, and pull or install that model again",
                path.display()
            )
        })?;
        ensure!(manifest.format <= FORMAT, "{}: its format needs a newer airgauge", cannot_read());
        Ok(Self { folder, manifest })
    }

    /// Waits until no other process writes to the repository, and reads the manifest again.
    /// Dropping the returned file releases the lock.
    pub fn lock(&mut self) -> Result<File> {
        let path = self.folder.join(LOCK);
        let lock = || -> Result<File> {
            fs::create_dir_all(&self.folder)?;
            let file = File::options().create(true).append(true).open(&path)?;
            if !files::try_lock(&file)? {
                eprintln!("Waiting for another airgauge that writes to {}", self.folder.display());
                while !files::try_lock(&file)? {
                    std::thread::sleep(Duration::from_millis(200));
                }
            }
            Ok(file)
        };
        let lock = lock().with_context(|| format!("cannot add to the model store at {}. If it is read-only, set AIRGAUGE_HOME to a folder of your own, or derive a file elsewhere with `airgauge models quantize --out FILE`", self.folder.display()))?;
        *self = Self::read(self.folder.clone(), &self.manifest.repository)?;
        Ok(lock)
    }

    /// A store holds no secrets and is often shared, so its manifest is as readable as its files.
    pub fn save(&self) -> Result<()> {
        let path = self.folder.join(MANIFEST);
        let unfinished = files::Unfinished::begin(&path)?;
        let readable = unfinished.scratch("json");
        fs::write(readable.path(), serde_json::to_string_pretty(&self.manifest)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
        unfinished.finish_with(readable)
    }

    /// Removes the listed files, or those of one quantization, and gives the size of each.
    pub fn remove(&mut self, quantization: Option<&str>) -> Result<BTreeMap<String, u64>> {
        let _lock = self.lock()?;
        let mut names = Vec::from_iter(self.manifest.files.keys().cloned());
        if let Some(quantization) = quantization {
            // A search by quantization misses the files that an importance matrix guided.
            let is_guided = |name: &&String| {
                let derived = self.manifest.files[*name].derived.as_ref();
                derived.is_some_and(|derived| derived.imatrix_sha256.is_some())
                    && name.ends_with(&format!("-{quantization}.gguf"))
            };
            let guided = Vec::from_iter(names.iter().filter(is_guided).cloned());
            names = [in_quantization(names, String::as_str, quantization), guided].concat();
            ensure!(!names.is_empty(), "the store has no {quantization} file of {}", self.name());
        }
        let mut removed = BTreeMap::new();
        for name in names {
            // A manifest may have been copied from anywhere.
            let is_inside =
                Path::new(&name).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(
                is_inside,
                "the manifest in {} names {name}, which is outside it",
                self.folder.display()
            );
            let path = self.folder.join(&name);
            if let Ok(file) = path.symlink_metadata() {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
                removed.insert(name.clone(), file.len());
            }
            self.manifest.files.remove(&name);
        }
        if self.manifest.files.is_empty() {
            self.manifest.revision = None;
        }
        self.save()?;
        Ok(removed)
    }

    /// The first file of the GGUF model in this quantization, if it is here.
    pub fn gguf(&self, quantization: &str) -> Option<&str> {
        let names = self
            .manifest
            .files
            .keys()
            .map(String::as_str)
            .filter(|name| self.folder.join(name).exists());
        in_quantization(names, |name| name, quantization).first().copied()
    }

    /// The catalog's name for the repository, if it has one.
    pub fn name(&self) -> &str {
        let repository = &self.manifest.repository;
        super::catalog::find(repository, None).map_or(repository, |entry| &entry.name)
    }

    pub fn has_safetensors(&self) -> bool {
        self.manifest.files.keys().any(|name| name.ends_with(".safetensors"))
    }

    pub(super) fn listed(&self, name: &str) -> Result<&StoredFile> {
        let listed = self.manifest.files.get(name);
        listed
            .with_context(|| format!("{} was never pulled whole", self.folder.join(name).display()))
    }

    /// Checks a listed file against its digest, which it returns.
    pub fn verify(&self, name: &str) -> Result<String> {
        let path = self.folder.join(name);
        let listed = self.listed(name)?;
        let remedy = match listed.derived {
            Some(_) => "delete it, and it will be derived again",
            None => "pull the model again",
        };
        ensure!(exists(&path)?, "{} is missing; {remedy}", path.display());
        let bytes = fs::metadata(&path)?.len();
        ensure!(
            bytes == listed.bytes,
            "{} ends at byte {bytes} and was stored with {}; {remedy}",
            path.display(),
            listed.bytes
        );
        let sha256 = hash_file(&path)?;
        ensure!(
            sha256 == listed.sha256,
            "{} is corrupt: its SHA-256 starts {}, and was {} when stored; {remedy}",
            path.display(),
            digest::short(&sha256),
            digest::short(&listed.sha256)
        );
        Ok(sha256)
    }
}
