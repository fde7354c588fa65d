//! The one way to replace a file: by one writer at a time, and whole or not at all.

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{UNFINISHED_PREFIX, folder_of, private, sync_folder_of, try_lock};
use crate::{digest, machine::interrupt::Scratch};

/// A locked file beside its destination, which only its owner can read.
pub struct Unfinished {
    // This field is dropped first, so that the file is removed while the lock is still held.
    name: Scratch,
    file: File,
    destination: PathBuf,
}

impl Unfinished {
    /// Waits for any other writer of this path, and clears away what a killed one left.
    pub fn begin(destination: &Path) -> Result<Self> {
        let name = digest::of_bytes(destination.file_name().unwrap_or_default().as_encoded_bytes());
        let path =
            folder_of(destination).join(format!("{UNFINISHED_PREFIX}{}", digest::short(&name)));
        let file = claim(&path, destination).with_context(|| cannot_write(destination))?;
        Ok(Self { name: Scratch::new(path), file, destination: destination.to_owned() })
    }

    pub fn path(&self) -> &Path {
        self.name.path()
    }

    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut buffered = BufWriter::with_capacity(1 << 16, &self.file);
        write(&mut buffered)
            .and_then(|()| buffered.flush())
            .with_context(|| cannot_write(&self.destination))
    }

    pub fn finish(self) -> Result<()> {
        let Self { name, file, destination } = self;
        publish(name, &file, &destination).with_context(|| cannot_write(&destination))
    }

    /// Names one more temporary file for this writer, for contents that hold no secrets or must be
    /// written by path.
    pub fn scratch(&self, ending: &str) -> Scratch {
        let path = self.path().with_added_extension(ending);
        fs::remove_file(&path).ok();
        Scratch::new(path)
    }

    pub fn finish_with(self, whole: Scratch) -> Result<()> {
        let file = File::options().write(true).open(whole.path());
        file.and_then(|file| publish(whole, &file, &self.destination))
            .with_context(|| cannot_write(&self.destination))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn publish(name: Scratch, file: &File, destination: &Path) -> io::Result<()> {
    file.sync_all()?;
    name.rename(destination)?;
    sync_folder_of(destination)
}

/// Creates and locks the file at `path`. The file is always new, since others may be able to read
/// an existing one.
fn claim(path: &Path, destination: &Path) -> io::Result<File> {
    let mut has_waited = false;
    loop {
        match private().write(true).create_new(true).open(path) {
            // On a file system with no locks, creating the file anew keeps other writers out.
            Ok(file) if try_lock(&file).unwrap_or(true) && is_at(&file, path) => return Ok(file),
            Ok(_) => continue,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other(format!("{} is in the way", path.display())));
        }
        let other = match File::options().write(true).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            opened => opened?,
        };
        while !try_lock(&other)? {
            if !has_waited {
                has_waited = true;
                eprintln!("Waiting for another airgauge that writes {}", destination.display());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        if is_at(&other, path) {
            fs::remove_file(path)?;
        }
    }
}

/// Whether the open file is still at `path`. It may have been renamed or removed before the lock
/// was taken.
fn is_at(file: &File, path: &Path) -> bool {
    #[cfg(unix)]
    let identity = |metadata: fs::Metadata| Some(std::os::unix::fs::MetadataExt::ino(&metadata));
    #[cfg(not(unix))]
    let identity = |metadata: fs::Metadata| metadata.created().ok();
    let open = file.metadata().ok().map(identity);
    let named = path.symlink_metadata().ok().map(identity);
    open.is_some() && open == named
}
