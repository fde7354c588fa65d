use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{
    Outcome,
    audit::{Auditing, Truth},
    output::Output,
    work::Work,
};
use crate::{
    machine::Seal,
    record::{Policy, Status, StoredRun, policy::DECISIONS},
    report::Summary,
    run::{self, Plan},
    score::Options,
};

const DEFAULT_COLD_REPEATS: u32 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run directory. The same command resumes an unfinished run there
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Make each repeat a pass of its own, to measure the noise of rerunning and batching [default: --repeats, or 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=1000))]
    cold_repeats: Option<Option<u32>>,
    /// Close, review or escalate each finding by a policy of `airgauge calibrate`, in DIR/decisions.jsonl
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    sealing: Sealing,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    auditing: Auditing,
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
    let policy = arguments.policy.as_deref().map(Policy::read).transpose()?;
    let mut plan = Plan { policy, ..arguments.work.into_plan()? };
    if let Some(passes) = arguments.cold_repeats {
        let repeats = Some(plan.settings.repeats).filter(|repeats| *repeats > 1);
        ensure!(
            passes.zip(repeats).is_none_or(|(passes, repeats)| passes == repeats),
            "--cold-repeats and --repeats give different numbers; give one"
        );
        plan.settings.repeats = passes.or(repeats).unwrap_or(DEFAULT_COLD_REPEATS);
        plan.settings.cold_repeats = true;
    }
    let plan = arguments.auditing.apply_to(plan, Some(&arguments.out))?;
    if plan.projects.is_some() {
        let run = carry_out(&plan, &arguments.out, seal)?;
        return super::score::print_audits(
            &Truth::default().summarise(vec![(run, plan.prices)], 0)?[0],
            arguments.output,
        );
    }
    let summary = run_and_score(&plan, &arguments.out, seal)?;
    arguments.output.print(&summary, || summary.to_text())?;
    Ok(Outcome::success_if(summary.complete))
}

fn carry_out(plan: &Plan, out: &Path, seal: &Seal) -> Result<StoredRun> {
    if !seal.sealed {
        eprintln!("warning: the network is not sealed, and the run will say so: {}", seal.detail);
    }
    match run::run(plan, out, seal)? {
        Status::Interrupted => eprintln!("Interrupted. The same command resumes {}", out.display()),
        _ => eprintln!("The run is in {}", out.display()),
    }
    StoredRun::read(out)
}

pub fn run_and_score(plan: &Plan, out: &Path, seal: &Seal) -> Result<Summary> {
    let run = carry_out(plan, out, seal)?;
    let mut summary = Summary::of_run(&run, Options::default(), plan.prices)?;
    if let Some(policy) = &plan.policy {
        policy.apply_to(&run)?;
        eprintln!("The decisions are in {}", out.join(DECISIONS).display());
        summary.apply(policy, &run);
    }
    Ok(summary)
}
