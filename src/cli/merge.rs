//! The `merge` command, which joins the shards of a run into one run.

use std::path::PathBuf;

use anyhow::Result;

use super::{Outcome, output::Output, score::print_scores};
use crate::record::{self, Prices, StoredRun};

#[derive(clap::Args)]
pub struct Arguments {
    /// The run directory of each shard
    #[arg(value_name = "SHARD", required = true)]
    shards: Vec<PathBuf>,
    /// The run directory of the whole. The shards are left as they are
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub fn execute(Arguments { shards, out, output }: Arguments) -> Result<Outcome> {
    record::merge(&Vec::from_iter(shards.iter().map(PathBuf::as_path)), &out)?;
    eprintln!("The run is in {}", out.display());
    print_scores(StoredRun::read(&out)?, Prices::default(), output)
}
