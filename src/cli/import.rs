//! The `import` command, which turns scanners' reports and alerts into a suite.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Serialize;

use super::{
    Outcome,
    destination::{Force, Kind, OutFile, is_suite},
    flags::findings::Findings,
    output::{Lines, Output},
};
use crate::{
    import::{Selected, Selection},
    machine::files,
    read::Error,
    report::intake,
    score::{BestBound, CalibrationSet},
    suite::Finding,
    text::printable,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Write the suite to this file, whole or not at all, and readable by its owner only
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Decides the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Say what was read as JSON: on standard output with --out, else on standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    findings: Findings,
}

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    selected: &'a Selected,
    notes: Vec<String>,
    certifiable: Option<BestBound>,
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let selection = arguments.findings.into_selection(arguments.seed, None)?;
    let mut calibration_set = CalibrationSet::default();
    let mut note = |finding: &Finding| {
        if finding.label.class.is_some() {
            calibration_set.add(finding)
        }
    };
    let selected = match &arguments.out {
        Some(out) => {
            let mut inputs = Vec::from_iter(&selection.paths);
            if let Some(labels) = &selection.labels {
                inputs.push(&labels.file);
            }
            if selection.paths.iter().any(|folder| is_within(out, folder)) {
                inputs.push(out);
            }
            let file = arguments.force.claim(out, Kind("suite", is_suite), inputs)?;
            write_file(&selection, file, note)?
        }
        None => {
            let mut lines = Lines::new();
            let unwritable = |error| Error::in_file(Path::new("standard output"), error);
            let selected = selection.for_each(|finding| {
                note(&finding);
                lines.print(&finding).map_err(unwritable)
            })?;
            lines.finish()?;
            selected
        }
    };
    let summary = Summary {
        selected: &selected,
        notes: intake::notes(&selected),
        certifiable: calibration_set.best_bound(),
    };
    match (arguments.json, &arguments.out) {
        (true, Some(_)) => Output { json: true }.print(&summary, String::new)?,
        (true, None) => drop(files::write_line(io::stderr(), &summary)),
        (false, _) => {
            eprint!("{}", intake::to_text(&selected));
            if let Some(best_bound) = &summary.certifiable {
                eprintln!("{}", printable(&best_bound.sentence()));
            }
        }
    }
    if let Some(out) = arguments.out
        && !selected.is_usable()
    {
        eprintln!("{} was not written", out.display());
    }
    Ok(Outcome::success_if(selected.is_usable()))
}

fn is_within(path: &Path, folder: &Path) -> bool {
    match (path.canonicalize(), folder.canonicalize()) {
        (Ok(path), Ok(folder)) => path.starts_with(folder),
        _ => false,
    }
}

/// Writes the suite only if the selection is usable, because a suite cannot record that its input
/// was not read whole.
fn write_file(
    selection: &Selection,
    out: OutFile,
    mut note: impl FnMut(&Finding),
) -> Result<Selected> {
    let mut outcome = None;
    let written = out.unfinished.write(|file| {
        let unwritable = |error| Error::in_file(&out.path, error);
        outcome = Some(selection.for_each(|finding| {
            note(&finding);
            files::write_line(&mut *file, &finding).map_err(unwritable)
        }));
        Ok(())
    });
    let selected = outcome.transpose()?.unwrap_or_default();
    written?;
    if selected.is_usable() {
        out.finish()?;
    }
    Ok(selected)
}
