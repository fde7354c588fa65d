//! `models fit`: its flags become a `Question`, the `Planner` answers it for each model, and `page` prints the answers.

mod page;
mod planner;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use self::planner::{Planner, Question, Workload};
use super::{
    flags::{
        model::{EngineFlags, PromptFlags, RepeatFlags},
        resolve::Choices,
        table::{self, Given},
        values::up_to,
    },
    output::Output,
};
use crate::{
    analysis::Need,
    engine::{
        Device,
        fit::work::{LlamaBench, Rates},
    },
    import::Selection,
    model::Spec,
    record::{Defaults, SuiteShape, cost::positive},
    report::benchmark::TOO_SHORT,
    trial::{fitting::Fitter, remainder::precedents_for},
};

#[derive(clap::Args)]
#[command(mut_arg("threads", |flag| flag.hide(true)))]
#[command(mut_arg("memory", |flag| flag.help("Suppose a GPU of this size, such as 24GB, or with --device cpu such a machine")))]
pub struct Arguments {
    /// As `run --model` takes them; a GGUF file may end after its header [default: all known]
    models: Vec<String>,
    /// Your findings, of which the longest sizes the cache
    #[arg(long)]
    suite: Option<PathBuf>,
    /// Plan for those of them alone that have none of the precedents that `airgauge learn` left in this folder
    #[arg(long, value_name = "DIR")]
    learned: Option<PathBuf>,
    /// Instead, the lengths of short, typical or long real alerts, or those that `prompts --shape` wrote down [default: typical]
    #[arg(long, value_name = "NAME|FILE")]
    shape: Option<PathBuf>,
    /// Give the rates that keep up with so many findings, such as 20000/day
    #[arg(long, value_name = "N/TIME", help_heading = "Estimates")]
    need: Option<Need>,
    /// Estimate another machine's findings in an hour, from its `llama-bench -o json` of this model
    #[arg(long, value_name = "FILE", help_heading = "Estimates")]
    llama_bench: Option<PathBuf>,
    /// Estimate speed from a review's tokens a second for pp512
    #[arg(long, value_name = "RATE", value_parser = positive, conflicts_with = "llama_bench", help_heading = "Estimates")]
    prefill: Option<f64>,
    /// And from its tokens a second for tg128
    #[arg(long, value_name = "RATE", value_parser = positive, conflicts_with = "llama_bench", help_heading = "Estimates")]
    decode: Option<f64>,
    /// The tokens in an answer with its thought, as `bench` gives them [default: 40, and all of --thinking]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 20), help_heading = "Estimates")]
    answer_tokens: Option<usize>,
    #[command(flatten)]
    prompting: PromptFlags,
    #[command(flatten)]
    repeating: RepeatFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Arguments {
    pub fn resolve(self, given: &Given) -> Result<Question> {
        let Self { need, answer_tokens, .. } = self;
        let mut precedents = None;
        let workload = match self.suite {
            Some(suite) => {
                given.check(&table::FIT_FINDINGS)?;
                ensure!(
                    need.is_none() || !Need::is_too_short(&suite.to_string_lossy()),
                    "{TOO_SHORT}. Give no --suite, or your own findings"
                );
                let mut findings =
                    Selection { limit: self.prompting.limit, ..Selection::of(&suite) };
                if let Some(path) = &self.learned {
                    precedents = Some(precedents_for(&mut findings, path)?);
                }
                Workload::Findings(Box::new(findings))
            }
            None => {
                given.check(&table::FIT_SHAPE)?;
                Workload::Shape(SuiteShape::read(
                    &self.shape.unwrap_or(SuiteShape::DEFAULT.into()),
                )?)
            }
        };
        let models: Vec<_> =
            self.models.iter().map(|name| Spec::parse(name)).collect::<Result<_>>()?;
        let choices = Choices {
            prompting: self.prompting,
            engine: self.engine,
            repeats: self.repeating.repeats,
            ..Choices::default()
        };
        let mut options = choices.into_options(&mut Defaults::default())?;
        options.hardware.engine.ensure_able("`models fit`", |abilities| abilities.is_planned)?;
        ensure!(
            answer_tokens.is_none() || options.settings.decodes(),
            "--answer-tokens does nothing with --mode verdict, in which the model writes nothing"
        );

        let bench = self.llama_bench.as_deref().map(LlamaBench::read).transpose()?;
        let typed_rates = self.prefill.map(|prefill| Rates { prefill, decode: self.decode });
        if bench.is_some() || typed_rates.is_some() {
            ensure!(models.len() == 1, "rates are those of one model; name it");
            let hardware = &mut options.hardware;
            if bench.as_ref().map_or(hardware.device != Device::Cpu, LlamaBench::has_gpu) {
                ensure!(
                    hardware.memory.is_some(),
                    "give that GPU's --memory, which decides how many answers it writes at once; or give --device cpu"
                );
            } else {
                hardware.device = Device::Cpu;
            }
        }
        Ok(Question {
            models,
            workload,
            precedents,
            options,
            need,
            bench,
            typed_rates,
            answer_tokens,
        })
    }
}

pub fn execute(arguments: Arguments, given: &Given, output: Output) -> Result<()> {
    let mut question = arguments.resolve(given)?;
    let mut fitter = Fitter::default();
    let mut remainder = None;
    if let (Workload::Findings(findings), Some(precedents)) =
        (&question.workload, &question.precedents)
    {
        let counted = fitter.narrow(findings, &question.options, precedents)?;
        question.need = question.need.map(|need| need.of_remainder(counted.percent));
        remainder = Some(counted);
    }
    let mut planner = Planner::new(&question, fitter)?;
    let rows = planner.rows()?;
    let machine = &planner.machine;
    let result = json!({"machine": machine, "suite": question.workload.title(), "models": rows});
    output.print_behind(remainder, &result, || page::to_text(&question, machine, &rows))
}
