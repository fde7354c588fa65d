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
            let inputs =
                selection.paths.iter().chain(selection.labels.iter().map(|labels| &labels.file));
            let is_within = |folder: &PathBuf| {
                out.canonicalize()
                    .ok()
                    .zip(folder.canonicalize().ok())
                    .is_some_and(|(out, folder)| out.starts_with(folder))
            };
            let inputs = inputs.chain(selection.paths.iter().any(is_within).then_some(out));
            write_file(
                &selection,
                arguments.force.claim(out, Kind("suite", is_suite), inputs)?,
                note,
            )?
        }
        None => {
            let mut lines = Lines::new();
            let unwritable = |error| Error::in_file(Path::new("standard output"), error);
            let selected = selection.for_each(|finding| {
                note(&finding);
                lines.print(&finding).map_err(unwritable)
            })?;
            lines.finish().map(|()| selected)?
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
            summary
                .certifiable
                .iter()
                .for_each(|best_bound| eprintln!("{}", printable(&best_bound.sentence())));
        }
    }
    if let Some(out) = arguments.out.filter(|_| !selected.is_usable()) {
        eprintln!("{} was not written", out.display());
    }
    Ok(Outcome::success_if(selected.is_usable()))
}

/// A suite cannot say that its input was not read whole, so then none is written.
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
