//! The half of `scripts/bench-speed` that needs the engine.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Outcome, output::Output, work::Work};
use crate::{record::StoredRun, run::yardstick};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    work: Work,
    /// A run whose answers' lengths the plain loop decodes. With none it only prefills
    #[arg(long, value_name = "RUN")]
    answers_of: Option<PathBuf>,
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let run = arguments.answers_of.as_deref().map(StoredRun::read).transpose()?;
    let answer_tokens = |id: &str| {
        let Some(run) = &run else { return Ok(0) };
        let record = run.records.iter().find(|record| record.id == id);
        let tokens = record
            .and_then(|record| record.tokens)
            .with_context(|| format!("the run did not answer {id:?}"))?;
        let class = 1;
        Ok(class + tokens.sampled + tokens.forced)
    };
    let measurement = yardstick::plain_loop(&arguments.work.into_plan()?, answer_tokens)?;
    Output { json: true }.print(&measurement, String::new).map(|()| Outcome::Success)
}
