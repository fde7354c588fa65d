//! The `compare` command, which prints runs and benchmarks side by side.

use anyhow::Result;

use super::{
    Outcome,
    flags::{
        criteria::Judging,
        table::{self, Given},
    },
    inputs::Inputs,
    output::Output,
};
use crate::analysis::baseline::{DropLimit, Margins};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Exit with 1 if a run is more than so many points worse than the baseline, in balanced OTS or critical misses, or in the metric named
    #[arg(
        long,
        value_name = "[METRIC=]POINTS",
        value_delimiter = ',',
        requires = "baseline",
        help_heading = "Gates"
    )]
    max_drop: Vec<DropLimit>,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    output: Output,
}

pub fn execute(arguments: Arguments, given: &Given) -> Result<Outcome> {
    given.check(&table::COMPARE)?;
    let Arguments { inputs, max_drop, judging, output } = arguments;
    let on_bound = judging.is_on_bound();
    let study = inputs.study(&Margins { max_drop, on_bound, ..inputs.margins() })?;
    output.show(&study)?;
    Ok(Outcome::success_if(study.passes_gates()))
}
