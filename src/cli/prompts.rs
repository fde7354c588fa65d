use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Outcome,
    audit::Auditing,
    findings::Findings,
    output::{Lines, Output},
    replies::Requests,
    work::Asking,
};
use crate::{
    engine::Kind,
    import::Selection,
    model::Spec,
    record::{Defaults, Layout},
    run::preview,
    task::Prompt,
};

/// What OpenAI takes in one file.
const MAX_REQUESTS: usize = 50_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// The messages or, with --model, its text
    Messages,
    /// Requests for a vendor's batch API; `airgauge replies` reads the answers
    OpenaiBatch,
}

#[derive(clap::Args)]
#[command(mut_args(|flag| match flag.get_id().as_str() { "template" | "thinking" | "context" | "truncate" => flag.requires("model"), "paths" => flag.required(false).required_unless_present("instructions"), _ => flag }))]
pub struct Arguments {
    /// What each line is
    #[arg(long, value_enum, default_value_t = Format::Messages)]
    format: Format,
    /// Add the text in this model's own format, and count its tokens. In a batch, the vendor's name for a model
    #[arg(long)]
    model: Option<String>,
    /// Print only the instructions, as a file to edit and give to --prompt
    #[arg(long, conflicts_with_all = ["model", "format"])]
    instructions: bool,
    /// Add the token ids
    #[arg(long, requires = "model")]
    token_ids: bool,
    /// Print only the prompts' lengths and how much they share, with no text, for `bench --shape`
    #[arg(long, requires = "model", conflicts_with = "token_ids")]
    shape: bool,
    /// Whose tokenizer to use
    #[arg(long, value_enum, default_value_t, requires = "model")]
    engine: Kind,
    #[command(flatten)]
    asking: Asking,
    #[command(flatten)]
    requests: Requests,
    /// Decides the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Changes nothing: the output is always JSON Lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    findings: Findings,
    #[command(flatten)]
    auditing: Auditing,
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let (asking, suite) = (arguments.asking, arguments.findings.into_selection(arguments.seed));
    if arguments.instructions {
        let prompt =
            asking.instructions(asking.layout.unwrap_or_default(), &mut Defaults::default())?;
        return Output { json: false }.print(&(), || prompt.text + "\n").map(|()| Outcome::Success);
    }
    ensure!(
        !arguments.auditing.is_meant(&suite.paths)
            || (arguments.model.is_some()
                && arguments.format == Format::Messages
                && !arguments.shape),
        "an audit is cut to fit a model on this machine: give --model, and no --format or --shape"
    );
    if arguments.format == Format::OpenaiBatch {
        ensure!(
            !(asking.needs_local_model() || arguments.token_ids || arguments.shape),
            "a batch takes no --mode, --layout, --class-words, --template, --thinking, --context, --truncate, --token-ids or --shape"
        );
        ensure!(
            !asking.has_site_facts(),
            "a batch takes no --site-facts; save `airgauge prompts --instructions --site-facts FILE`, and give that to --prompt"
        );
        let model =
            arguments.model.context("give --model, with the vendor's name for the model")?;
        return print_batch(&model, &suite, &asking, &arguments.requests);
    }
    ensure!(
        !arguments.requests.are_given(),
        "--repeats and --temperature are for --format openai-batch"
    );
    let mut lines = Lines::new();
    let Some(model) = arguments.model else {
        let layout = asking.layout.unwrap_or_default();
        let prompt = asking.instructions(layout, &mut Defaults::default())?;
        let is_whole = preview::for_each_question(&suite, asking.limit, layout, |question| {
            Ok(lines.print(
                &json!({"id": question.id, "messages": prompt.messages(&question.evidence)}),
            )?)
        })?;
        return lines.finish().map(|()| Outcome::success_if(is_whole));
    };

    let mut request = arguments.auditing.apply_to(
        asking.into_request(suite, Some(Spec::parse(&model)?), Defaults::default())?,
        None,
    )?;
    request.hardware.engine = arguments.engine;
    if arguments.shape {
        let (shape, refused, is_whole) = preview::shape(&request)?;
        ensure!(!shape.own_tokens.is_empty(), "no finding can be put to the model");
        eprintln!("The shape is of all findings but {refused} refused");
        lines.print(&shape)?;
        return lines.finish().map(|()| Outcome::success_if(is_whole && refused == 0));
    }
    let (mut own_tokens, mut refused) = (Vec::new(), 0);
    let is_whole = preview::for_each_prompt(&request, |question, shown| {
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
        "{total} tokens to prefill beyond the instructions, at most {longest} for one prompt; {refused} refused"
    );
    Ok(Outcome::success_if(is_whole && refused == 0))
}

fn print_batch(
    model: &str,
    suite: &Selection,
    asking: &Asking,
    requests: &Requests,
) -> Result<Outcome> {
    let batch = requests.batch(Prompt::chosen(
        asking.prompt.as_deref(),
        Layout::Json,
        &mut Defaults::default(),
    )?);
    let (mut lines, mut count) = (Lines::new(), 0);
    let is_whole = preview::for_each_question(suite, asking.limit, Layout::Json, |question| {
        count += batch.repeats as usize;
        Ok((1..=batch.repeats)
            .try_for_each(|repeat| lines.print(&batch.request(model, &question, repeat)))?)
    })?;
    lines.finish()?;
    eprintln!(
        "These {count} requests hold the evidence, and whoever gets them can read it. Bring the answers back with `airgauge replies`."
    );
    if count > MAX_REQUESTS {
        eprintln!(
            "warning: OpenAI takes {MAX_REQUESTS} requests and 200 MB in a file; split this one by lines"
        );
    }
    Ok(Outcome::success_if(is_whole))
}
