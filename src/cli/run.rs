use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;

use super::{Outcome, findings::Findings, output::Output};
use crate::{
    engine::{self, Device},
    machine::Seal,
    model::Spec,
    record::{Mode, Settings, Status, StoredRun},
    report::Summary,
    run::{self, Plan},
    task::{self, Prompt},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The run directory. The same command resumes an unfinished run there
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Refuse to run where the network cannot be sealed
    #[arg(long)]
    require_seal: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    work: Work,
}

/// What is asked of which model.
#[derive(clap::Args)]
pub struct Work {
    /// A catalog name or a safetensors folder, with or without :QUANT, or a GGUF file
    #[arg(long)]
    model: String,
    /// How much the model writes
    #[arg(long, value_enum, default_value_t = Mode::Full)]
    mode: Mode,
    /// Instructions to use instead of the bundled triage-v1
    #[arg(long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// Answers for each finding, sampled from one prefill
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: u32,
    /// 0 always takes the likeliest token
    #[arg(long, value_name = "T", default_value_t = 0.0, value_parser = temperature, allow_negative_numbers = true)]
    temperature: f64,
    /// Decides the sampling of answers, and of findings unless --sample-seed is given
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Take only the first N findings
    #[arg(long, value_name = "N", value_parser = up_to(u32::MAX as usize))]
    limit: Option<usize>,
    /// The most tokens in a prompt and its answer [default: what the model was trained for]
    #[arg(long, value_name = "TOKENS", value_parser = up_to(1 << 24))]
    context: Option<usize>,
    /// Cut findings that do not fit the context, and record that, instead of giving them an error
    #[arg(long)]
    truncate: bool,
    /// The inference engine
    #[arg(long, default_value = engine::NAME, value_parser = [engine::NAME])]
    engine: String,
    /// auto, cpu, cuda[:N], metal or vulkan[:N]
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Answers in progress at once [default: by device and free memory]
    #[arg(long, value_name = "N", value_parser = up_to(engine::MAX_PARALLEL))]
    parallel: Option<usize>,
    /// CPU threads [default: one for each physical core]
    #[arg(long, value_name = "N", value_parser = up_to(512))]
    threads: Option<usize>,
    #[command(flatten)]
    findings: Findings,
}

pub fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}

fn temperature(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=10.0).contains(number));
    number.map(f64::abs).ok_or("give a number from 0 to 10")
}

impl Work {
    pub fn into_plan(self) -> Result<Plan> {
        let Self { repeats, temperature, seed, limit, .. } = self;
        Ok(Plan {
            suite: self.findings.into_selection(seed),
            model: Spec::parse(&self.model)?,
            prompt: Prompt::chosen(self.prompt.as_deref())?,
            settings: Settings { repeats, temperature, seed, limit, ..task::settings(self.mode) },
            truncate: self.truncate,
            context: self.context,
            device: self.device,
            threads: self.threads,
            parallel: self.parallel,
        })
    }
}

pub fn execute(arguments: Arguments, seal: &Seal) -> Result<Outcome> {
    ensure!(
        seal.sealed || !arguments.require_seal,
        "--require-seal is given, and the network cannot be sealed: {}",
        seal.detail
    );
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
    Summary::of_run(StoredRun::read(out)?, 0)
}
