use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{
    Outcome, findings::Findings, hardware::HardwareFlags, output::Output, run::Sealing, work::up_to,
};
use crate::{
    analysis::Summary,
    engine::{Hardware, Kind},
    machine::Seal,
    model::Spec,
    record::{Defaults, Layout, Mode, Prices, Settings, StoredRun, TaskSettings, TriageSettings},
    report::learning::Lesson,
    run::{
        Request,
        teach::{Teaching, teach},
    },
    score::{HoldOut, Options},
    task::{self, Prompt},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    /// The words of the evidence, with no model
    Words,
    /// A model's state part of the way up, which needs --model
    Head,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// What it learns from
    #[arg(long, value_enum, default_value_t = Method::Words)]
    method: Method,
    /// A new run directory, which also holds what was learned, for `run --learned`
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What the scored findings do not share with those that taught
    #[arg(long, value_enum, default_value_t = HoldOut::Case)]
    hold_out: HoldOut,
    /// Keep this share of the cases back, such as 0.3 or 30%, so that `calibrate` can certify what is learned
    #[arg(long, value_name = "SHARE", value_parser = share)]
    reserve: Option<f64>,
    /// Take only the first N findings
    #[arg(long, value_name = "N", value_parser = up_to(u32::MAX as usize))]
    limit: Option<usize>,
    /// Decides the folds, the reserve and a sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The model whose states a head reads, as `run` takes it
    #[arg(long, required_if_eq("method", "head"), help_heading = "A head")]
    model: Option<String>,
    /// Read the state after N layers [default: the best of four]
    #[arg(long, value_name = "N", value_parser = up_to(4096), requires = "model", help_heading = "A head")]
    layer: Option<usize>,
    /// How a finding is shown [default: json]
    #[arg(long, value_enum, requires = "model", help_heading = "A head")]
    layout: Option<Layout>,
    /// Cut findings that do not fit the context, instead of giving them an error
    #[arg(long, requires = "model", help_heading = "A head")]
    truncate: bool,
    #[command(flatten)]
    sealing: Sealing,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hardware: HardwareFlags,
    #[command(flatten)]
    findings: Findings,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let number = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse::<f64>().map(|percent| percent / 100.0),
        None => text.trim().parse(),
    };
    number
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("give a share below 1, such as 0.3 or 30%")
}

pub fn execute(arguments: Arguments, seal: &Seal) -> Result<Outcome> {
    let Arguments { method, out, hold_out, reserve, limit, seed, layer, truncate, output, .. } =
        arguments;
    arguments.sealing.check(seal)?;
    ensure!(
        method == Method::Head || arguments.model.is_none(),
        "words need no --model; give --method head to use one"
    );
    let hardware = Hardware::from(arguments.hardware);
    ensure!(hardware.engine == Kind::LlamaCpp, "a head needs --engine llama-cpp");
    let layout = arguments.layout.unwrap_or_default();
    let task =
        TaskSettings::Triage(TriageSettings { mode: Mode::Verdict, layout, truncate_to: None });
    let settings = Settings { task, limit, seed, ..task::settings(Mode::Verdict) };
    let model = arguments.model.as_deref().map(Spec::parse).transpose()?;
    let request = Request {
        prompt: Prompt::chosen(None, layout, &mut Defaults::default())?,
        truncate,
        hardware,
        ..Request::new(arguments.findings.into_selection(seed), model, settings)
    };
    let weighty = teach(
        &request,
        &Teaching { hold_out, reserve: reserve.unwrap_or(0.0), layer },
        &out,
        seal,
    )?;
    eprintln!(
        "The run is in {0}; apply what it learned with `airgauge run FINDINGS --learned {0}`",
        out.display()
    );
    let summary = Summary::of_run(&StoredRun::read(&out)?, Options::default(), Prices::default())?;
    let complete = summary.complete;
    output.show(&Lesson { summary, weighty }).map(|()| Outcome::success_if(complete))
}
