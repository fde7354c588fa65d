//! `models imatrix`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{
    destination::{Force, Kind},
    findings::Findings,
    hardware::HardwareFlags,
    output::Output,
    run::Sealing,
    work::Asking,
};
use crate::{
    machine::Seal,
    model::Spec,
    record::Defaults,
    run::{Request, imatrix},
    text::counted,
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
    asking: Asking,
    #[command(flatten)]
    findings: Findings,
    #[command(flatten)]
    hardware: HardwareFlags,
}

pub fn execute(arguments: Arguments, seal: &Seal, output: Output) -> Result<()> {
    let Arguments { model, out, seed, force, sealing, asking, findings, hardware } = arguments;
    sealing.check(seal)?;
    let file = force.claim(&out, Kind::NEW_FILE, &findings.paths)?;
    let request = asking.into_request(
        findings.into_selection(seed),
        Some(Spec::parse(&model)?),
        Defaults::default(),
    )?;
    let scratch = file.unfinished.scratch("gguf");
    let made = imatrix::make(&Request { hardware: hardware.into(), ..request }, scratch.path())?;
    file.unfinished.finish_with(scratch)?;
    output.print(&json!({"file": out.to_string_lossy(), "findings": made.findings, "tokens": made.tokens}), || {
        format!(
            "{} is made of {} and {} tokens. Give it to --imatrix. Those findings are then left out of the scores.\n",
            out.display(),
            counted(made.findings, "finding"),
            made.tokens
        )
    })
}
