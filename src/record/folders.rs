//! Chooses the folder of a run for which the user names none.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Destination, Identity, LOCK, Manifest, Shard, Status};
use crate::machine::files;

const RUNS: &str = "runs";

fn holds(folder: &Path, identity: &Identity, shard: Option<Shard>) -> Option<Status> {
    let run = Manifest::in_folder(folder).ok()??;
    (run.identity.changes_to(identity, &[]).is_empty() && run.shard == shard).then_some(run.status)
}

/// The unfinished runs that a run with no folder of its own may take up.
#[derive(Clone, Copy)]
pub enum Resumes {
    Nothing,
    Todays,
    Any,
}

impl Destination {
    /// Locks the folder `began_in`, if it is free or holds this run. Otherwise it locks an unfinished folder
    /// of this run that `resumes` allows, or else a new folder that is named by the day.
    pub fn find(
        identity: &Identity,
        shard: Option<Shard>,
        began_in: Option<&Path>,
        resumes: Resumes,
    ) -> Result<Self> {
        let is_free = |folder: &Path| {
            let is_left_over = |entry: std::fs::DirEntry| {
                entry.file_name() == LOCK
                    || entry.file_name().to_string_lossy().starts_with(files::UNFINISHED_PREFIX)
            };
            folder
                .read_dir()
                .map_or(!folder.exists(), |entries| entries.flatten().all(is_left_over))
        };
        if let Some(folder) =
            began_in.filter(|folder| is_free(folder) || holds(folder, identity, shard).is_some())
        {
            return Self::lock(folder);
        }
        let others =
            Path::new(RUNS).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let is_unfinished = |folder: &PathBuf| {
            holds(folder, identity, shard).is_some_and(|status| status != Status::Complete)
        };
        let today = jiff::Timestamp::now().strftime("%Y-%m-%d").to_string();
        let is_allowed = |folder: &PathBuf| match resumes {
            Resumes::Nothing => false,
            Resumes::Todays => {
                folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&today))
            }
            Resumes::Any => true,
        };
        if let Some(folder) = others.filter(is_allowed).filter(is_unfinished).max() {
            return Self::lock(&folder);
        }

        files::create_private_folder(RUNS.as_ref())?;
        for number in 1.. {
            let name = if number == 1 { today.clone() } else { format!("{today}-{number}") };
            let folder = Path::new(RUNS).join(name);
            let existed = folder.exists();
            if !is_free(&folder) {
                continue;
            }
            match Self::lock(&folder) {
                Ok(destination) if is_free(&folder) => return Ok(destination),
                Err(error) if !existed && !folder.exists() => return Err(error),
                // Another run took the folder first.
                _ => {}
            }
        }
        unreachable!("some number is free")
    }
}
