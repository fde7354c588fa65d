use anyhow::Result;
use serde_json::json;

use super::{Outcome, findings::Findings, output::Lines, work::Asking};
use crate::{engine::Kind, model::Spec, record::SuiteShape, run::preview, task::Prompt};

#[derive(clap::Args)]
pub struct Arguments {
    /// Add the text in this model's own format, and count its tokens
    #[arg(long)]
    model: Option<String>,
    /// Add the token ids
    #[arg(long, requires = "model")]
    token_ids: bool,
    /// Print only a profile of the prompts' lengths, with no text, for `bench --shape`
    #[arg(long, requires = "model", conflicts_with = "token_ids")]
    shape: bool,
    /// Whose tokenizer to use
    #[arg(long, value_enum, default_value_t, requires = "model")]
    engine: Kind,
    #[command(flatten)]
    asking: Asking,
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
    let (asking, suite) = (arguments.asking, arguments.findings.into_selection(arguments.seed));
    let mut lines = Lines::new();
    let Some(model) = arguments.model else {
        let prompt = Prompt::chosen(asking.prompt.as_deref())?;
        preview::for_each_question(&suite, asking.limit, |question| {
            Ok(lines.print(
                &json!({"id": question.id, "messages": prompt.messages(&question.evidence)}),
            )?)
        })?;
        return lines.finish().map(|()| Outcome::Success);
    };

    let mut plan = asking.into_plan(suite, Spec::parse(&model)?)?;
    plan.hardware.engine = arguments.engine;
    let (mut own_tokens, mut refused) = (Vec::new(), 0);
    let mut shared_tokens = 0;
    preview::for_each_prompt(&plan, |question, shown| {
        let line = match shown {
            Ok(shown) => {
                let tokens = shown.token_ids.len();
                own_tokens.push(tokens - shown.shared_tokens);
                shared_tokens = shared_tokens.max(shown.shared_tokens);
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
        if !arguments.shape {
            lines.print(&line)?;
        }
        Ok(())
    })?;
    if arguments.shape && !own_tokens.is_empty() {
        lines.print(&SuiteShape::new(
            plan.model.name.clone(),
            shared_tokens,
            own_tokens.clone(),
        ))?;
    }
    lines.finish()?;
    let (total, longest) =
        (own_tokens.iter().sum::<usize>(), own_tokens.iter().max().unwrap_or(&0));
    eprintln!(
        "{total} tokens to prefill beyond the instructions, at most {longest} for one finding; {refused} refused"
    );
    Ok(Outcome::success_if(refused == 0))
}
