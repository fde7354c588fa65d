//! `models imatrix`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{
    destination::{Force, Kind},
    flags::{
        findings::Findings,
        hardware::HardwareFlags,
        model::{EngineFlags, PromptFlags},
        resolve::Choices,
        sealing::Sealing,
    },
    output::Output,
};
use crate::{
    machine::Seal,
    record::Defaults,
    text::counted,
    trial::{ModelOnFindings, imatrix},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// As `run --model` takes it. The nearer to unquantized, the better
    model: String,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Decides the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    sealing: Sealing,
    #[command(flatten)]
    prompting: PromptFlags,
    #[command(flatten)]
    findings: Findings,
    #[command(flatten)]
    hardware: HardwareFlags,
}

#[derive(Debug)]
pub struct Resolved {
    work: ModelOnFindings,
    out: PathBuf,
    force: Force,
    sealing: Sealing,
}

impl Arguments {
    pub fn resolve(self) -> Result<Resolved> {
        let Self { model, out, seed, force, sealing, prompting, findings, hardware } = self;
        let findings = findings.into_selection(seed, prompting.limit)?;
        let engine = EngineFlags { hardware, ..EngineFlags::default() };
        let choices = Choices { model: Some(model), prompting, engine, seed, ..Choices::default() };
        let model = choices.into_spec(&mut Defaults::default())?;
        Ok(Resolved { work: ModelOnFindings { model, findings }, out, force, sealing })
    }
}

pub fn execute(arguments: Arguments, seal: &Seal, output: Output) -> Result<()> {
    let Resolved { work, out, force, sealing } = arguments.resolve()?;
    sealing.check(seal)?;
    let file = force.claim(&out, Kind::NEW_FILE, &work.findings.paths)?;
    let scratch = file.unfinished.scratch("gguf");
    let made = imatrix::make(&work, scratch.path())?;
    file.unfinished.finish_with(scratch)?;
    let result =
        json!({"file": out.to_string_lossy(), "findings": made.findings, "tokens": made.tokens});
    output.print(&result, || {
        format!(
            "{} is made of {} and {} tokens. Give it to --imatrix. Those findings are then left out of the scores.\n",
            out.display(),
            counted(made.findings, "finding"),
            made.tokens
        )
    })
}
