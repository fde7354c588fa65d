use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{Outcome, output::Output};
use crate::{record::StoredRun, report::Summary, suite};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run directory
    #[arg(required_unless_present = "verdicts", conflicts_with_all = ["labels", "verdicts"])]
    run: Option<PathBuf>,
    /// A suite, or JSON Lines with "id" and "label"
    #[arg(long, value_name = "FILE", requires = "verdicts")]
    labels: Option<PathBuf>,
    /// JSON Lines with "id" and "verdict"
    #[arg(long, value_name = "FILE", requires = "labels")]
    verdicts: Option<PathBuf>,
    /// Seeds the bootstrap behind the intervals
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    output: Output,
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let Arguments { run, labels, verdicts, seed, output } = arguments;
    let summary = match (run, labels.zip(verdicts)) {
        (Some(run), _) => Summary::of_run(StoredRun::read(&run)?, seed)?,
        (None, Some((labels, verdicts))) => Summary::of_answers(
            &suite::read_labels(labels)?,
            suite::read_verdicts(verdicts)?,
            seed,
        )?,
        (None, None) => bail!("give a run directory, or --labels and --verdicts"),
    };
    output.print(&summary, || summary.to_text())?;
    Ok(Outcome::success_if(summary.complete))
}
