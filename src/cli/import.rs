//! The `import` command, which turns scanners' reports and alerts into a suite.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{
    Outcome,
    destination::{Force, Kind, OutFile, is_suite},
    flags::findings::Findings,
    output::{Output, Stdout},
};
use crate::{
    import::{Selected, Selection},
    machine::files,
    read::Error,
    report::intake,
    score::{BestBound, Calibrant, CalibrationSet},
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
            write_file(&selection, file, &mut calibration_set)?
        }
        None => {
            let mut stdout = Stdout::private();
            let selected = write_suite(
                &selection,
                &mut stdout,
                Path::new("standard output"),
                &mut calibration_set,
            )?;
            stdout.flush().context("cannot write to standard output")?;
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

/// Writes the findings to `out`, which is called `name`, and adds the labelled ones to `calibration_set`.
fn write_suite(
    selection: &Selection,
    out: &mut dyn Write,
    name: &Path,
    calibration_set: &mut CalibrationSet,
) -> Result<Selected, Error> {
    let study = |finding: &Finding| {
        finding.label.class.is_some().then(|| Calibrant::for_best_bound(finding))
    };
    selection.for_each_line(study, |line, calibrant| {
        if let Some(calibrant) = calibrant {
            calibration_set.push(calibrant);
        }
        out.write_all(line)
            .and_then(|()| out.write_all(b"\n"))
            .map_err(|error| Error::in_file(name, error))
    })
}

/// Writes the suite only if the selection is usable, because a suite cannot record that its input
/// was not read whole.
fn write_file(
    selection: &Selection,
    out: OutFile,
    calibration_set: &mut CalibrationSet,
) -> Result<Selected> {
    let mut outcome = None;
    let written = out.unfinished.write(|file| {
        outcome = Some(write_suite(selection, file, &out.path, calibration_set));
        Ok(())
    });
    let selected = outcome.transpose()?.unwrap_or_default();
    written?;
    if selected.is_usable() {
        out.finish()?;
    }
    Ok(selected)
}
