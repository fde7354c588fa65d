//! The `report` command, which writes a study as HTML, Markdown, CSV or SARIF.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;

use super::{
    Outcome,
    destination::{Force, Kind},
    flags::{
        criteria::Risk,
        table::{self, Given},
    },
    inputs::Inputs,
    output::{Output, Stdout},
};
use crate::{
    policy::Policy,
    report::{
        Printable,
        export::{Export, Format, Rows},
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// [default: by the ending of --out, or html]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// What a row of CSV is of [default: findings]
    #[arg(long, value_enum)]
    rows: Option<Rows>,
    /// State this policy as the one in force and, in SARIF, suppress what it closes [default: each run's own]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Write this SARIF of the scanner's, with each result's verdict added
    #[arg(long, value_name = "FILE")]
    into: Option<PathBuf>,
    /// Leave out the text of the findings and the models' reasons
    #[arg(long)]
    no_evidence: bool,
    #[command(flatten)]
    risk: Risk,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn execute(arguments: Arguments, given: &Given) -> Result<Outcome> {
    let Arguments { out, format, rows, no_evidence, risk, output, inputs, policy, force, into } =
        arguments;
    let format = match format {
        Some(format) => format,
        None if into.is_some() => Format::Sarif,
        None => by_ending(out.as_deref())?,
    };
    given.check(match format {
        Format::Html | Format::Md => &table::REPORT_PAGE,
        Format::Csv => &table::REPORT_CSV,
        Format::Sarif => &table::REPORT_SARIF,
    })?;
    let export = Export {
        policy: policy.as_deref().map(Policy::read).transpose()?,
        format,
        rows: rows.unwrap_or(Rows::Findings),
        with_evidence: !no_evidence,
        promise: risk.among(1),
        into: into.clone(),
    };
    let claim = |out| {
        force.claim(out, Kind("report", Export::is_in), inputs.files().chain(&policy).chain(&into))
    };
    let file = out.as_deref().map(claim).transpose()?;

    let study = inputs.study(&inputs.margins())?;
    ensure!(study.has_runs() || format != Format::Sarif, "SARIF is of runs, and none is given");
    if format == Format::Csv && study.has_runs() {
        given.check(&table::CSV_OF_RUNS)?;
        given.check(&table::NO_BASELINE_STATES)?;
    }
    if format == Format::Sarif && study.audits.is_empty() {
        given.check(&table::NO_BASELINE_STATES)?;
    }

    match out.zip(file) {
        Some((out, file)) => {
            file.write(|file| export.write(&study, file).map_err(std::io::Error::other))?;
            let care = if export.holds_evidence(&study) {
                ". It holds evidence, so only you can read it; --no-evidence leaves that out"
            } else {
                ""
            };
            eprintln!("The report is in {}{care}", out.display());
        }
        None if output.json => {}
        None => {
            let mut stdout = Stdout::private();
            export.write(&study, &mut stdout)?;
            stdout.flush()?;
        }
    }
    output.print(&study.to_json(), String::new)?;
    Ok(Outcome::Success)
}

fn by_ending(out: Option<&Path>) -> Result<Format> {
    let Some(ending) = out.and_then(Path::extension) else { return Ok(Format::Html) };
    let stem = out.and_then(Path::file_stem);
    let has_sarif_stem = stem.is_some_and(|stem| stem.as_encoded_bytes().ends_with(b".sarif"));
    match ending.to_string_lossy().to_lowercase().as_str() {
        "htm" => Ok(Format::Html),
        "markdown" => Ok(Format::Md),
        "json" if has_sarif_stem => Ok(Format::Sarif),
        ending => Format::from_str(ending, true).map_err(|_| {
            anyhow!(
                "no report is written as .{ending}. End the name in .html, .md, .csv or .sarif, or \
                 give --format. For a PDF, print the HTML from a browser"
            )
        }),
    }
}
