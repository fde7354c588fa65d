//! The `runs` command, which lists the runs in a folder.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::{Outcome, output::Output};
use crate::{
    read::scalar_text,
    record::{Manifest, StoredRun},
    render::{Page, row},
};

/// The search goes deep enough to find the shards of a sweep in the folder.
const MAX_DEPTH: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to look
    #[arg(default_value = "runs")]
    folder: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub fn execute(Arguments { folder, output }: Arguments) -> Result<Outcome> {
    let mut runs = Vec::new();
    let mut are_all_readable = true;
    for entry in walkdir::WalkDir::new(&folder).max_depth(MAX_DEPTH).sort_by_file_name() {
        let path = entry
            .with_context(|| format!("cannot list the runs in {}", folder.display()))?
            .into_path();
        if !StoredRun::is_in(&path) {
            continue;
        }
        match Manifest::in_folder(&path) {
            Ok(Some(run)) => runs.push(json!({
                "path": path.to_string_lossy(),
                "created": run.created,
                "model": run.model.name(),
                "suite": run.suite.name,
                "status": run.status,
            })),
            Err(error) => {
                eprintln!("warning: {error:#}");
                are_all_readable = false;
            }
            Ok(None) => {}
        }
    }
    output.print(&json!({"runs": runs}), || {
        let mut rows = vec![row!["Run", "Begun", "Model", "Suite", "Status"]];
        rows.extend(runs.iter().map(|run| {
            ["path", "created", "model", "suite", "status"]
                .map(|key| scalar_text(&run[key]).unwrap_or_default())
                .to_vec()
        }));
        let mut page = Page::default();
        if runs.is_empty() {
            page.paragraph(&format!("There is no run in {}.", folder.display()));
        } else {
            page.table("<", &rows);
        }
        page.into_text()
    })?;
    Ok(Outcome::success_if(are_all_readable))
}
