//! `learn`.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    Outcome,
    flags::{
        findings::Findings,
        model::{EngineFlags, PromptFlags},
        resolve::Choices,
        sealing::Sealing,
        table::{self, Given},
        values::up_to,
    },
    output::Output,
};
use crate::{
    analysis::Summary,
    machine::Seal,
    record::{Defaults, Layout, Mode, Prices},
    report::learning::TrainingReport,
    score::{HoldOut, Options},
    train::{Encoder, Lessons, Method, Training, TrainingRun, train},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum MethodName {
    /// The patterns that people have closed before. It needs no labelled threat
    Precedent,
    /// The words of the evidence, with no model
    Words,
    /// A model's state part of the way up, which needs --model
    Head,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// What it learns from [default: precedent where findings have times and rules, else words]
    #[arg(long, value_enum)]
    method: Option<MethodName>,
    /// A new run directory, which also holds what was learned, for `run --learned`
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What the scored findings do not share with those that taught [default: time where findings have times, else case]
    #[arg(long, value_enum)]
    hold_out: Option<HoldOut>,
    /// Keep this share of the findings back, such as 0.3 or 30%, so that `calibrate` can certify what is learned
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
    #[arg(long, value_name = "N", value_parser = up_to(4096), help_heading = "A head")]
    layer: Option<usize>,
    /// How a finding is shown [default: json]
    #[arg(long, value_enum, help_heading = "A head")]
    layout: Option<Layout>,
    /// A Jinja chat template to use instead of the model's own
    #[arg(long, value_name = "FILE", help_heading = "A head")]
    template: Option<PathBuf>,
    /// The most tokens in a prompt [default: what the model was trained for]
    #[arg(long, value_name = "TOKENS", value_parser = up_to(1 << 24), help_heading = "A head")]
    context: Option<usize>,
    /// Cut findings that do not fit the context, instead of giving them an error
    #[arg(long, help_heading = "A head")]
    truncate: bool,
    #[command(flatten)]
    sealing: Sealing,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    engine: EngineFlags,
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

#[derive(Debug)]
pub struct Resolved {
    training: Training,
    out: PathBuf,
    sealing: Sealing,
    output: Output,
}

impl Arguments {
    pub fn resolve(self, given: &Given) -> Result<Resolved> {
        let Self { seed, limit, layer, layout, template, context, truncate, .. } = self;
        given.check(if self.method == Some(MethodName::Head) {
            &table::LEARN_HEAD
        } else {
            &table::LEARN_WITHOUT_MODEL
        })?;
        let method = match self.method {
            None => None,
            Some(MethodName::Precedent) => Some(Method::Precedent),
            Some(MethodName::Words) => Some(Method::Classifier(Encoder::Words)),
            Some(MethodName::Head) => {
                // A head reads the state in which the model would choose a class.
                let mode = Some(Mode::Verdict);
                let prompting = PromptFlags {
                    mode,
                    layout,
                    template,
                    limit,
                    context,
                    truncate,
                    ..PromptFlags::default()
                };
                let choices = Choices {
                    model: self.model,
                    prompting,
                    engine: self.engine,
                    seed,
                    ..Choices::default()
                };
                let model = choices.into_spec(&mut Defaults::default())?;
                model.ensure_gives_states()?;
                Some(Method::Classifier(Encoder::States { model: Box::new(model), layer }))
            }
        };
        let training = Training {
            findings: self.findings.into_selection(seed, limit)?,
            method,
            hold_out: self.hold_out,
            reserve: self.reserve.unwrap_or(0.0),
            seed,
        };
        Ok(Resolved { training, out: self.out, sealing: self.sealing, output: self.output })
    }
}

pub fn execute(arguments: Arguments, given: &Given, seal: &Seal) -> Result<Outcome> {
    let Resolved { training, out, sealing, output } = arguments.resolve(given)?;
    sealing.check(seal)?;
    let TrainingRun { run, lessons } = train(&training, &out, seal)?;
    eprintln!(
        "The run is in {0}; apply what it learned with `airgauge run FINDINGS --learned {0}`",
        out.display()
    );
    let summary = Summary::of_run(&run.into_untaught(), Options::default(), Prices::default())?;
    let outcome = Outcome::success_if(summary.complete);
    let mut report = TrainingReport { summary, top_features: None, patterns: None, folder: out };
    match lessons {
        Lessons::Patterns(patterns) => report.patterns = Some(patterns),
        Lessons::Words(top_features) => report.top_features = Some(top_features),
        Lessons::Nothing => {}
    }
    output.show(&report)?;
    Ok(outcome)
}
