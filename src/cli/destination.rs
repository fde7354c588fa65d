//! The one rule for a file that a command writes: it replaces nothing but that command's own
//! earlier output, and no label, unless the user says `--force`.

use std::{
    collections::HashSet,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use crate::{
    digest,
    machine::files::{self, Unfinished},
    read::{Input, exists, scalar_text},
    record::StoredRun,
    suite::for_each_row,
};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Force {
    /// Replace the output file whatever it holds
    #[arg(long)]
    force: bool,
}

/// A kind of output file: its name in messages, and a test of whether a file is of that kind.
pub struct Kind(pub &'static str, pub fn(&Path) -> bool);

impl Kind {
    /// No existing file is of this kind. It suits output that cannot be made again, or that may
    /// have been edited since it was written.
    pub const NEW_FILE: Self = Self("", |_| false);
}

/// A file that this command may write, and that no other can until it is done.
pub struct OutFile {
    pub path: PathBuf,
    pub unfinished: Unfinished,
    force: bool,
}

impl Force {
    /// Claims `path` for writing. Call this before the work, so that a refusal comes at once.
    pub fn claim<'a>(
        self,
        path: &Path,
        kind: Kind,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<OutFile> {
        let name = path.display();
        ensure!(!exists(path)? || path.is_file(), "{name} is not a regular file");
        let path = &match path.canonicalize() {
            Ok(target) if path.is_symlink() => target,
            _ => path.to_owned(),
        };
        let unfinished = Unfinished::begin(path)?;
        if !self.force {
            files::ensure_unsigned(path)?;
            if let Some(objection) = objection(path, kind, inputs) {
                bail!(
                    "{name} {objection}, and is left as it is. Choose another file, or give --force"
                );
            }
        }
        Ok(OutFile { path: path.clone(), unfinished, force: self.force })
    }
}

/// Says why `path` must not be replaced, if there is a reason.
fn objection<'a>(
    path: &Path,
    Kind(noun, is_of_kind): Kind,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Option<String> {
    let canonical = files::folder_of(path).canonicalize().ok()?.join(path.file_name()?);
    let holds_work = path.metadata().is_ok_and(|file| file.len() > 0);
    let is_input = |input: &PathBuf| input.canonicalize().is_ok_and(|input| input == canonical);
    if inputs.into_iter().any(is_input) {
        Some("is one of the inputs".to_owned())
    } else if StoredRun::owns(&canonical) {
        Some("is one of a run's own files".to_owned())
    } else if holds_work && !is_of_kind(path) {
        Some(if noun.is_empty() { "exists already".to_owned() } else { format!("is no {noun}") })
    } else {
        None
    }
}

impl OutFile {
    pub fn write(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.unfinished.write(write)?;
        self.finish()
    }

    pub fn write_json(self, value: &impl Serialize) -> Result<()> {
        self.write(|file| files::write_json(file, value))
    }

    pub fn finish(self) -> Result<()> {
        let name = self.path.display();
        if !self.force && self.path.exists() {
            let mut lost = labels_in(&self.path).with_context(|| format!("{name} may hold labels, and is left as it is. Choose another file, or give --force"))?;
            if !lost.is_empty() {
                lost = &lost - &labels_in(self.unfinished.path())?;
            }
            ensure!(
                lost.is_empty(),
                "{name} holds {} that would be lost or changed, and is left as it is. Choose another file, or give --force",
                crate::text::counted(lost.len(), "label")
            );
        }
        self.unfinished.finish()
    }
}

/// Returns a digest of each id with its label. Only a suite or a sheet of findings has any.
fn labels_in(path: &Path) -> Result<HashSet<u64>> {
    let mut labels = HashSet::new();
    let input = Input::open(path)?;
    let head = input.head()?;
    if is_suite(path) || (head.starts_with("\"run\"") && head.contains("\"label\"")) {
        for_each_row(&input, &["id", "label"], |_, mut row| {
            let [id, label] = [row.take("id")?, row.take("label")?].map(|cell| scalar_text(&cell?));
            if let (Some(id), Some(label)) = (id, label) {
                labels.insert(digest::seeded_hash(0, &format!("{label} {id}")));
            }
            Ok(())
        })?;
    }
    Ok(labels)
}

pub fn is_suite(path: &Path) -> bool {
    let head = Input::open(path).and_then(|input| input.head()).unwrap_or_default();
    let first = head.lines().next().unwrap_or_default();
    first.starts_with("{\"id\":\"") && first.contains("\"evidence\":")
}
