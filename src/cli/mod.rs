//! From flags to settings: one file for each command.

mod demo;
mod models;
mod output;
mod run;
mod score;
mod yardstick;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::{
    machine::Seal,
    report::printable,
    run::{Stopped, worker},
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
enum Command {
    /// Pull a small model if it is absent, then run and score the bundled suite
    Demo(demo::Arguments),
    /// Have a model triage a suite of findings, and score it
    Run(run::Arguments),
    /// Score a run, or verdicts that were made elsewhere
    Score(score::Arguments),
    /// List, pull, convert, quantize and verify models
    Models(models::Arguments),
    #[command(hide = true)]
    Yardstick(yardstick::Arguments),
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
    match dispatch(Arguments::parse().command) {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Shortfall) => ExitCode::from(1),
        Err(error) => {
            let lines: Vec<String> = format!("{error:#}").lines().map(printable).collect();
            eprintln!("error: {}", lines.join("\n"));
            ExitCode::from(if error.is::<Stopped>() { 1 } else { 2 })
        }
    }
}

/// Whatever reads findings seals itself first. `demo` and `models` may have to download before.
fn dispatch(command: Command) -> Result<Outcome> {
    match command {
        Command::Demo(arguments) => demo::execute(arguments),
        Command::Models(arguments) => models::execute(arguments),
        Command::Run(arguments) => run::execute(arguments, &Seal::apply()),
        Command::Score(arguments) => {
            Seal::apply();
            score::execute(arguments)
        }
        Command::Yardstick(arguments) => {
            Seal::apply();
            yardstick::execute(arguments)
        }
        Command::Worker => worker::serve(Seal::apply()).map(|()| Outcome::Success),
    }
}
