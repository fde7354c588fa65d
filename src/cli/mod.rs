//! The command line: one file for each command, and `flags` for what they share.
//!
//! A command's `Arguments` are its flags as typed. It checks them against `flags::table`, resolves
//! them into a request for the module that does the work, and prints the result through `Output`.

mod bench;
mod bundle;
mod calibrate;
mod compare;
mod demo;
mod destination;
mod doctor;
mod fit;
mod flags;
mod help;
mod imatrix;
mod import;
mod inputs;
mod label;
mod learn;
mod manual;
mod merge;
mod models;
mod output;
mod prompts;
mod proof;
mod publish;
mod queue;
mod replies;
mod report;
mod run;
mod runs;
mod score;
mod store;
mod sweep;
#[cfg(test)]
mod tests;

use std::{ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::{FromArgMatches, Parser, Subcommand};

use self::flags::table::Given;
use crate::{
    machine::{self, Seal},
    run::Stopped,
    worker,
};

/// Measures how well and how fast open-weights models triage security findings, with no network.
#[derive(Parser)]
#[command(name = "airgauge", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 success, 1 an incomplete run or a failed check, 2 bad input or usage."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is one")]
enum Command {
    /// Try a small model, beside what labels alone can teach
    Demo(demo::Arguments),
    /// Have a model triage findings or audit code, and score it
    Run(run::Arguments),
    /// Learn verdicts from your analysts' labels, and score them
    Learn(learn::Arguments),
    /// Score a run, or verdicts or audits that were made elsewhere
    Score(score::Arguments),
    /// Measure how many findings this machine clears, and at what cost
    Bench(bench::Arguments),
    /// Rank runs and machines, and measure what a quantization loses
    Compare(compare::Arguments),
    /// Make a policy that closes findings without a person
    Calibrate(calibrate::Arguments),
    /// Write a report as HTML, Markdown, CSV or SARIF
    Report(report::Arguments),
    /// Run several models, quantizations or settings, and compare them
    Sweep(sweep::Arguments),
    /// Join the shards of a run
    Merge(merge::Arguments),
    /// Turn scanners' reports into a suite, as JSON Lines
    Import(import::Arguments),
    /// Label findings in the terminal, or by way of a spreadsheet
    Label(label::Arguments),
    /// Print what the model would be shown, as JSON Lines
    Prompts(prompts::Arguments),
    /// Make a run of verdicts from elsewhere, or of a vendor's replies
    Replies(replies::Arguments),
    /// List, pull, quantize and remove models, and see which fit
    Models(models::Arguments),
    /// Carry the program and models to a machine with no network
    Bundle(bundle::Arguments),
    /// Write scores and speeds that hold nothing of the findings
    Publish(publish::Arguments),
    /// Sign a run or a publication, or make a key
    Sign(proof::Sign),
    /// Check the digests and signature of a run, bundle or publication
    Verify(proof::Verify),
    /// Report what this machine can do, and how to mend each problem
    Doctor(doctor::Arguments),
    /// List the runs in a folder
    Runs(runs::Arguments),
    /// Print the script that completes commands in your shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Manual(manual::Arguments),
    #[command(hide = true, name = worker::COMMAND)]
    Worker,
}

/// How a command that did its work ends.
#[derive(Clone, Copy)]
enum Outcome {
    Success,
    /// A run is incomplete, or a check failed.
    Shortfall,
}

impl Outcome {
    fn success_if(condition: bool) -> Self {
        if condition { Self::Success } else { Self::Shortfall }
    }
}

/// Runs the `airgauge` command.
pub fn main() -> ExitCode {
    machine::forbid_core_dumps();
    let (command, given) =
        parse(std::env::args_os()).unwrap_or_else(|error| help::with_suggestion(error).exit());
    match dispatch(command, &given) {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Shortfall) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(if error.is::<Stopped>() { 1 } else { 2 })
        }
    }
}

/// The first word is the program's name.
fn parse(
    words: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> Result<(Command, Given), clap::Error> {
    let mut definition = help::command();
    let matches = definition.try_get_matches_from_mut(words)?;
    Ok((Arguments::from_arg_matches(&matches)?.command, Given::of(&definition, &matches)))
}

/// Whatever reads findings seals itself first. `demo` and `models` may have to download,
/// and Slurm's commands talk to its controller.
fn dispatch(command: Command, given: &Given) -> Result<Outcome> {
    if crate::engine::may_use_cuda() && !matches!(command, Command::Worker) {
        machine::make_device_files();
    }
    let command = match command {
        Command::Demo(arguments) => return demo::execute(arguments),
        Command::Models(arguments) => return models::execute(arguments, given),
        Command::Sweep(arguments) if arguments.slurm => return sweep::submit(arguments),
        other => other,
    };
    let seal = Seal::apply();
    match command {
        Command::Run(arguments) => run::execute(arguments, given, &seal),
        Command::Learn(arguments) => learn::execute(arguments, given, &seal),
        Command::Score(arguments) => score::execute(arguments, given),
        Command::Bench(arguments) => bench::execute(arguments, given, &seal),
        Command::Compare(arguments) => compare::execute(arguments, given),
        Command::Calibrate(arguments) => calibrate::execute(arguments, given, &seal),
        Command::Report(arguments) => report::execute(arguments, given),
        Command::Replies(arguments) => replies::execute(arguments, &seal),
        Command::Sweep(arguments) => sweep::execute(arguments),
        Command::Merge(arguments) => merge::execute(arguments),
        Command::Bundle(arguments) => bundle::execute(arguments),
        Command::Publish(arguments) => publish::execute(arguments),
        Command::Sign(arguments) => proof::sign(arguments),
        Command::Verify(arguments) => proof::verify(arguments),
        Command::Manual(arguments) => manual::execute(arguments),
        Command::Completions { shell } => manual::complete(shell),
        Command::Runs(arguments) => runs::execute(arguments),
        Command::Import(arguments) => import::execute(arguments),
        Command::Label(arguments) => label::execute(arguments, given),
        Command::Prompts(arguments) => prompts::execute(arguments, given),
        Command::Doctor(arguments) => doctor::execute(arguments, given, &seal),
        Command::Worker => {
            worker::serve(seal)?;
            Ok(Outcome::Success)
        }
        Command::Demo(_) | Command::Models(_) => unreachable!("they have returned"),
    }
}
