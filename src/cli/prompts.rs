use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Outcome, findings::Findings, output::Lines, run::up_to};
use crate::{
    engine::Device,
    model::Spec,
    record::{Mode, Settings},
    run::{Plan, preview},
    task::{self, Prompt},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Add the text in this model's own format, and count its tokens
    #[arg(long)]
    model: Option<String>,
    /// Add the token ids
    #[arg(long, requires = "model")]
    token_ids: bool,
    /// Instructions to use instead of the bundled triage-v1
    #[arg(long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// As for `run`: it decides how much room an answer needs
    #[arg(long, value_enum, default_value_t = Mode::Full)]
    mode: Mode,
    /// As for `run`
    #[arg(long, value_name = "TOKENS", value_parser = up_to(1 << 24), requires = "model")]
    context: Option<usize>,
    /// As for `run`
    #[arg(long, requires = "model")]
    truncate: bool,
    /// Take only the first N findings
    #[arg(long, value_name = "N", value_parser = up_to(u32::MAX as usize))]
    limit: Option<usize>,
    /// Decides the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Changes nothing: the output is always JSON Lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    findings: Findings,
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let Arguments { limit, context, truncate, .. } = arguments;
    let (prompt, suite) = (
        Prompt::chosen(arguments.prompt.as_deref())?,
        arguments.findings.into_selection(arguments.seed),
    );
    let mut lines = Lines::new();
    let Some(model) = arguments.model else {
        preview::for_each_question(&suite, limit, |question| {
            Ok(lines.print(
                &json!({"id": question.id, "messages": prompt.messages(&question.evidence)}),
            )?)
        })?;
        return lines.finish().map(|()| Outcome::Success);
    };

    let settings = Settings { limit, ..task::settings(arguments.mode) };
    let (model, device) = (Spec::parse(&model)?, Device::Cpu);
    let plan = Plan {
        suite,
        model,
        prompt,
        settings,
        truncate,
        context,
        device,
        threads: None,
        parallel: None,
    };
    let (mut own_tokens, mut refused) = (Vec::new(), 0);
    preview::for_each_prompt(&plan, |question, shown| {
        let line = match shown {
            Ok(shown) => {
                let tokens = shown.token_ids.len();
                own_tokens.push(tokens - shown.shared_tokens);
                let mut line = json!({"id": question.id, "tokens": tokens, "shared_tokens": shown.shared_tokens, "truncated": shown.truncated, "text": shown.text});
                if arguments.token_ids {
                    line["token_ids"] = shown.token_ids.into();
                }
                line
            }
            Err(error) => {
                refused += 1;
                json!({"id": question.id, "error": error})
            }
        };
        Ok(lines.print(&line)?)
    })?;
    lines.finish()?;
    let (total, longest) =
        (own_tokens.iter().sum::<usize>(), own_tokens.iter().max().unwrap_or(&0));
    eprintln!(
        "{total} tokens to prefill beyond the instructions, at most {longest} for one finding; {refused} refused"
    );
    Ok(Outcome::success_if(refused == 0))
}
