//! `replies`: makes a run of answers from elsewhere.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    Outcome,
    flags::{
        findings::Findings,
        values::{temperature, up_to},
    },
    output::Output,
    score::print_scores,
};
use crate::{
    answer::replies,
    machine::Seal,
    record::{Defaults, Layout, Prices, TokenPrices, cost::amount},
    run::{self, FieldOrdering, Folder, RunOptions, Spool},
    task::{Prompt, vendor::VendorBatch},
};

#[derive(clap::Args)]
#[command(
    after_help = "With --from, give the findings, and the flags that choose them, as `prompts` was given them."
)]
pub struct Arguments {
    /// A batch's output or error file; give it once for each
    #[arg(long, value_name = "FILE", required_unless_present = "verdicts")]
    from: Vec<PathBuf>,
    /// Instead, verdicts that were made in any way: JSON Lines with "id" and "verdict"
    #[arg(long, value_name = "FILE", requires = "model")]
    #[arg(conflicts_with_all = ["from", "prompt", "BatchFlags", "input_price"])]
    verdicts: Option<PathBuf>,
    /// The run directory. Later replies can be added to it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What to call the model [default: what the replies call it]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// The instructions that the requests had, if not the bundled ones
    #[arg(long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// Take only the first N findings
    #[arg(long, value_name = "N", value_parser = up_to(u32::MAX as usize))]
    limit: Option<usize>,
    #[command(flatten)]
    batch: BatchFlags,
    /// Decides the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// What you pay for a million tokens of prompts
    #[arg(long, value_name = "AMOUNT", value_parser = amount, requires = "output_price", help_heading = "Cost")]
    input_price: Option<f64>,
    /// The same for cached ones [default: --input-price]
    #[arg(long, value_name = "AMOUNT", value_parser = amount, requires = "input_price", help_heading = "Cost")]
    cached_price: Option<f64>,
    /// What you pay for a million tokens of answers and reasoning
    #[arg(long, value_name = "AMOUNT", value_parser = amount, requires = "input_price", help_heading = "Cost")]
    output_price: Option<f64>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    findings: Findings,
}

/// The flags of a batch, which `prompts` has too.
#[derive(clap::Args)]
pub struct BatchFlags {
    /// Requests for each finding in a batch [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: Option<u32>,
    /// The temperature in a batch's requests [default: the vendor's]
    #[arg(long, value_name = "T", value_parser = temperature)]
    temperature: Option<f64>,
}

impl BatchFlags {
    pub fn with_prompt(&self, prompt: Prompt) -> VendorBatch {
        VendorBatch { prompt, repeats: self.repeats.unwrap_or(1), temperature: self.temperature }
    }
}

pub fn execute(arguments: Arguments, seal: &Seal) -> Result<Outcome> {
    let Arguments { from, out, model, limit, seed, cached_price, output, .. } = arguments;
    let mut options = RunOptions::default();
    if let Some((input, output)) = arguments.input_price.zip(arguments.output_price) {
        let cached = cached_price.unwrap_or(input);
        options.prices.tokens = Some(TokenPrices { input, cached, output });
    }
    let findings = arguments.findings.into_selection(seed, limit)?;
    let spool = Spool::read(&findings, &FieldOrdering::None)?.ensure_filled()?;
    let recorded = match (&arguments.verdicts, model) {
        (Some(file), Some(model)) => replies::of_verdicts(&spool, file, &model)?,
        (_, model) => {
            options.defaults = Defaults::in_folder(&out)?;
            let prompt =
                Prompt::chosen(arguments.prompt.as_deref(), Layout::Json, &mut options.defaults)?;
            replies::of_vendor(&spool, &arguments.batch.with_prompt(prompt), &from, model)?
        }
    };
    let run = run::execute(spool, &recorded, &options, Folder::named(&out), seal)?;
    eprintln!("The run is in {}", out.display());
    print_scores(run, Prices::default(), output)
}
