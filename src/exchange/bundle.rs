//! One file that carries the program, models, suites and prompts to a machine with no network.
//!
//! A bundle is a tar file: the digests, their signature if any, `bundle.json`, and then the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufReader},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{
    archive,
    signing::SecretKey,
    sums::{SIGNATURE, SUMS, Sums, name_in},
};
use crate::{
    digest,
    import::holds_findings,
    machine::{self, files},
    model::{Located, Repository, StoredFile, gguf, hash_file},
    progress::Progress,
    project::is_secret,
    read::{Input, pattern},
};

/// Files with these endings are code, text or tables. Any other may be a program's settings.
static NO_SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\.([cm]?[jt]sx?|vue|py|rb|php|go|rs|java|kt|scala|swift|cs|[ch](pp)?|cc|sql|html?|css|md|txt|[ct]sv|jsonl|sarif|log)$",
    )
});
static SECRET_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?im)(password|passwd|secret|token|(api|access|private)[_-]?key|key-data)["']?[ \t]*[:=][ \t]*["']?[\w/+!@#%]|^kind: Secret"#,
    )
});

/// Whether a file in a folder gives a value to a password or a key, and is neither code nor findings.
fn may_hold_secrets(file: &Path) -> bool {
    let head = Input::open(file).and_then(|input| input.head()).unwrap_or_default();
    !NO_SETTINGS.is_match(&file.to_string_lossy())
        && SECRET_SETTING.is_match(&head)
        && !holds_findings(file)
}

pub(super) const INDEX: &str = "bundle.json";
pub(super) const FORMAT: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    pub format: u64,
    pub airgauge: String,
    /// What the program runs on, such as `x86_64 linux`.
    pub platform: Option<String>,
    /// The total size of all files except this index, the digests and their signature.
    pub bytes: u64,
    /// The models' files, by the name of their repository.
    #[serde(rename = "shelves")]
    pub repositories: BTreeMap<String, BundledRepository>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BundledRepository {
    pub revision: Option<String>,
    pub files: BTreeMap<String, StoredFile>,
}

pub fn platform() -> String {
    format!("{} {}", std::env::consts::ARCH, std::env::consts::OS)
}

/// A bundle that is being put together.
#[derive(Default)]
pub struct Bundle {
    index: Index,
    /// The path of each file on this machine, by its name in the bundle.
    files: BTreeMap<String, PathBuf>,
}

impl Bundle {
    fn add(&mut self, name: String, path: &Path) -> Result<()> {
        let earlier = self.files.insert(name.clone(), path.to_owned());
        ensure!(earlier.is_none_or(|earlier| earlier == path), "two files would be named {name}");
        Ok(())
    }

    pub fn add_program(&mut self) -> Result<()> {
        self.index.platform = Some(platform());
        self.add(
            format!("bin/airgauge{}", std::env::consts::EXE_SUFFIX),
            &std::env::current_exe()?,
        )?;
        if !cfg!(feature = "portable") {
            return Ok(());
        }
        // A library's names are links to one file.
        for entry in walkdir::WalkDir::new(machine::library_folder()?).min_depth(1).max_depth(1) {
            let entry = entry?;
            self.add(
                format!("{}/{}", machine::LIBRARIES, entry.file_name().display()),
                entry.path(),
            )?;
        }
        Ok(())
    }

    /// Adds a file or a folder under `folder`. Hidden files, links and secrets within a folder are
    /// left out.
    pub fn add_under(&mut self, folder: &str, path: &Path) -> Result<()> {
        // A path such as `..` has no file name until it is resolved.
        let whole = if path.file_name().is_none() {
            path.canonicalize()
        } else {
            std::path::absolute(path)
        };
        let path = whole.with_context(|| format!("cannot read {}", path.display()))?;
        let is_packed = |entry: &walkdir::DirEntry| {
            let why = match entry.file_type() {
                _ if entry.depth() == 0 => return true,
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => "hidden",
                kind if kind.is_dir() => return true,
                kind if !kind.is_file() => "a link, or no regular file",
                _ if is_secret(entry.path()) => "holds secrets",
                _ if may_hold_secrets(entry.path()) => {
                    "may hold secrets; name it to have it packed"
                }
                _ => return true,
            };
            eprintln!("Left out ({why}): {}", entry.path().display());
            false
        };
        ensure!(
            !(path.is_file() && is_secret(&path)),
            "{} holds secrets, which no bundle carries",
            path.display()
        );
        for entry in
            walkdir::WalkDir::new(&path).sort_by_file_name().into_iter().filter_entry(is_packed)
        {
            let entry = entry.with_context(|| format!("cannot read {}", path.display()))?;
            if entry.path().is_file() {
                let name = name_in(files::folder_of(&path), entry.path())?;
                self.add(format!("{folder}/{name}"), entry.path())?;
            }
        }
        Ok(())
    }

    /// Adds a model's files. `with_source` also adds the files that were pulled, from which other
    /// quantizations can be derived.
    pub fn add_model(&mut self, model: &Located, with_source: bool) -> Result<()> {
        let shards =
            if model.path.is_dir() { vec![model.path.clone()] } else { gguf::shards(&model.path) };
        // Only a pulled repository can be found again by its name, so any other model goes in as
        // plain files.
        let Some(repo) =
            model.repo.as_ref().filter(|repo| !repo.manifest.repository.starts_with("local/"))
        else {
            for shard in &shards {
                self.add_under("files", shard)?;
            }
            return Ok(());
        };
        let is_wanted = |(name, file): &(&String, &StoredFile)| {
            shards.contains(&repo.folder.join(name)) || (with_source && file.derived.is_none())
        };
        for (name, file) in repo.manifest.files.iter().filter(is_wanted) {
            self.add(name_in_bundle(&repo.manifest.repository, name), &repo.folder.join(name))?;
            let bundled =
                self.index.repositories.entry(repo.manifest.repository.clone()).or_default();
            bundled.revision.clone_from(&repo.manifest.revision);
            bundled.files.insert(name.clone(), file.clone());
        }
        Ok(())
    }

    /// Writes the bundle, and returns each file's name and size.
    pub fn write(
        mut self,
        out: &files::Unfinished,
        key: Option<&SecretKey>,
    ) -> Result<BTreeMap<String, u64>> {
        let mut sums = Sums::default();
        let mut sizes = BTreeMap::new();
        for (name, path) in &self.files {
            sums.add(name.clone(), hash_file(path)?)?;
            sizes.insert(name.clone(), path.metadata()?.len());
        }
        self.index
            .check_against(&sums)
            .context("the model store is damaged; see `airgauge models verify`")?;
        self.index = Index {
            format: FORMAT,
            airgauge: env!("CARGO_PKG_VERSION").to_owned(),
            bytes: sizes.values().sum(),
            ..self.index
        };
        files::ensure_room(files::folder_of(out.path()), self.index.bytes)?;
        let index = serde_json::to_string_pretty(&self.index)? + "\n";
        sums.add(INDEX.to_owned(), digest::of_bytes(&index))?;
        let listed = sums.to_text();
        let signature = key.map(|key| key.sign(listed.as_bytes())).transpose()?;

        let mut progress = Progress::of_bytes("Writing the bundle", 0, self.index.bytes);
        out.write(|bundle| {
            for (name, text) in
                [(SUMS, Some(&listed)), (SIGNATURE, signature.as_ref()), (INDEX, Some(&index))]
            {
                if let Some(text) = text {
                    archive::append(bundle, name, text.len() as u64, text.as_bytes(), drop)?;
                }
            }
            for (name, path) in &self.files {
                let contents = BufReader::with_capacity(1 << 20, File::open(path)?);
                let advance = |bytes| progress.advance(bytes);
                let sha256 = archive::append(bundle, name, sizes[name], contents, advance)
                    .map_err(|error| io::Error::other(format!("{name}: {error}")))?;
                if sha256 != sums.0[name] {
                    return Err(io::Error::other(format!(
                        "{} changed while it was read",
                        path.display()
                    )));
                }
            }
            archive::end(bundle)
        })?;
        Ok(sizes)
    }
}

pub(super) fn name_in_bundle(repository: &str, file: &str) -> String {
    format!("models/{}/{file}", Repository::folder_name(repository))
}

impl Index {
    /// Checks that the models' files are exactly those that the digests list, since the store will
    /// trust this index.
    pub(super) fn check_against(&self, sums: &Sums) -> Result<()> {
        let mut count = 0;
        let mut folders = BTreeSet::new();
        for (repository, bundled) in &self.repositories {
            ensure!(
                !bundled.files.is_empty() && folders.insert(Repository::folder_name(repository)),
                "the repository {repository:?} is empty, or is there twice"
            );
            for (file, stored) in &bundled.files {
                let name = name_in_bundle(repository, file);
                ensure!(
                    sums.0.get(&name) == Some(&stored.sha256)
                        && !Repository::is_reserved_name(file),
                    "{name} is not the file that the store lists"
                );
                count += 1;
            }
        }
        ensure!(
            count == sums.0.keys().filter(|name| name.starts_with("models/")).count(),
            "a model's file is in no repository"
        );
        Ok(())
    }
}
