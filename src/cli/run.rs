use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Outcome, output::Output, work::Work};
use crate::{
    machine::Seal,
    record::{Status, StoredRun},
    report::Summary,
    run::{self, Plan},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The run directory. The same command resumes an unfinished run there
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    sealing: Sealing,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    work: Work,
}

#[derive(clap::Args)]
pub struct Sealing {
    /// Refuse to run where the network cannot be sealed
    #[arg(long)]
    require_seal: bool,
}

impl Sealing {
    pub fn check(&self, seal: &Seal) -> Result<()> {
        ensure!(
            seal.sealed || !self.require_seal,
            "--require-seal is given, and the network cannot be sealed: {}",
            seal.detail
        );
        Ok(())
    }
}

pub fn execute(arguments: Arguments, seal: &Seal) -> Result<Outcome> {
    arguments.sealing.check(seal)?;
    let summary = run_and_score(&arguments.work.into_plan()?, &arguments.out, seal)?;
    arguments.output.print(&summary, || summary.to_text())?;
    Ok(Outcome::success_if(summary.complete))
}

pub fn run_and_score(plan: &Plan, out: &Path, seal: &Seal) -> Result<Summary> {
    if !seal.sealed {
        eprintln!("warning: the network is not sealed, and the run will say so: {}", seal.detail);
    }
    match run::run(plan, out, seal)? {
        Status::Interrupted => eprintln!("Interrupted. The same command resumes {}", out.display()),
        _ => eprintln!("The run is in {}", out.display()),
    }
    Summary::of_run(StoredRun::read(out)?, 0, plan.prices)
}
