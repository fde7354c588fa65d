//! `prompts`: prints what a model or a vendor would be given.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{
    Outcome,
    flags::{
        audit::AuditFlags,
        findings::Findings,
        model::{EngineFlags, PromptFlags},
        resolve::Choices,
        table::{self, Given},
    },
    output::{Lines, Output},
    replies::BatchFlags,
};
use crate::{
    answer::{ModelAnswerer, ModelOptions, ModelSpec},
    engine::Kind,
    import::Selection,
    job::Audit,
    record::{Defaults, Strategy},
    run::{FieldOrdering, Spool},
    task::{Prompt, vendor::VendorBatch},
    trial::{
        ModelOnFindings,
        preview::{self, Shaped},
    },
    worker::{ModelProcess, Setup},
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
#[command(mut_arg("paths", |paths| paths.required(false).required_unless_present("instructions")))]
pub struct Arguments {
    /// What each line is
    #[arg(long, value_enum, default_value_t = Format::Messages)]
    format: Format,
    /// Add the text in this model's own format, and count its tokens. In a batch, the vendor's name for a model
    #[arg(long)]
    model: Option<String>,
    /// Print only the instructions, as a file to edit and give to --prompt
    #[arg(long, conflicts_with = "paths")]
    instructions: bool,
    /// Add the token ids
    #[arg(long)]
    token_ids: bool,
    /// Print only the prompts' lengths and how much they share, with no text, for `bench --shape`
    #[arg(long, requires = "model")]
    shape: bool,
    /// Whose tokenizer to use [default: llama-cpp]
    #[arg(long, value_enum)]
    engine: Option<Kind>,
    #[command(flatten)]
    prompting: PromptFlags,
    #[command(flatten)]
    batch: BatchFlags,
    /// Decides the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    findings: Findings,
    #[command(flatten)]
    auditing: AuditFlags,
}

/// What is to be printed.
#[derive(Debug)]
pub enum Resolved {
    Instructions(Prompt),
    Messages { findings: Selection, options: ModelOptions },
    Batch { findings: Selection, model: String, batch: VendorBatch },
    Text { work: ModelOnFindings, with_token_ids: bool },
    Shape(ModelOnFindings),
    AuditText { audit: Audit, with_token_ids: bool },
}

impl Arguments {
    pub fn resolve(self, given: &Given) -> Result<Resolved> {
        let Self { format, model, seed, token_ids: with_token_ids, .. } = self;
        let defaults = &mut Defaults::default();
        let limit = self.prompting.limit;
        let mut engine = EngineFlags::default();
        engine.hardware.engine = self.engine;
        let mut choices = Choices {
            model: model.clone(),
            prompting: self.prompting,
            engine,
            seed,
            ..Choices::default()
        };
        if self.instructions {
            given.check(&table::PRINT_INSTRUCTIONS)?;
            return Ok(Resolved::Instructions(choices.into_options(defaults)?.prompt));
        }
        if self.auditing.is_meant(&self.findings.paths) {
            if model.is_none() || format != Format::Messages {
                bail!(
                    "an audit is cut to fit a model on this machine: give --model, and no --format"
                );
            }
            let task = self.auditing.task(choices.prompting.context, defaults)?;
            given.check(match task.settings.strategy {
                Strategy::Pack => &table::PRINT_AUDIT,
                Strategy::Agent => &table::PRINT_AGENT,
            })?;
            choices.audit = Some(task);
            let projects = self.auditing.into_projects(self.findings.paths, limit, None)?;
            let audit = Audit { projects, model: choices.into_spec(defaults)? };
            return Ok(Resolved::AuditText { audit, with_token_ids });
        }

        let findings = self.findings.into_selection(seed, limit)?;
        if format == Format::OpenaiBatch {
            given.check(&table::PRINT_BATCH)?;
            let model = model.context("give --model, with the vendor's name for the model")?;
            let batch = self.batch.with_prompt(choices.into_options(defaults)?.prompt);
            Ok(Resolved::Batch { findings, model, batch })
        } else if model.is_none() {
            given.check(&table::PRINT_MESSAGES)?;
            Ok(Resolved::Messages { findings, options: choices.into_options(defaults)? })
        } else if self.shape {
            given.check(&table::PRINT_SHAPE)?;
            Ok(Resolved::Shape(ModelOnFindings { model: choices.into_spec(defaults)?, findings }))
        } else {
            given.check(&table::PRINT_TEXT)?;
            let work = ModelOnFindings { model: choices.into_spec(defaults)?, findings };
            Ok(Resolved::Text { work, with_token_ids })
        }
    }
}

pub fn execute(arguments: Arguments, given: &Given) -> Result<Outcome> {
    match arguments.resolve(given)? {
        Resolved::Instructions(prompt) => {
            Output { json: false }.print(&(), || prompt.text + "\n")?;
            Ok(Outcome::Success)
        }
        Resolved::Messages { findings, options } => {
            print_messages(&Spool::read(&findings, &options.field_ordering)?, &options)
        }
        Resolved::Batch { findings, model, batch } => {
            print_batch(&Spool::read(&findings, &FieldOrdering::None)?, &model, &batch)
        }
        Resolved::Text { work: ModelOnFindings { model, findings }, with_token_ids } => {
            let spool = Spool::read(&findings, &model.options.field_ordering)?;
            let tokenizer = preview::tokenizer_of(&model)?;
            let setup = model.options.setup(&tokenizer.weights)?;
            print_text(&spool, &model.options, &setup, with_token_ids)
        }
        Resolved::Shape(ModelOnFindings { model, findings }) => {
            print_shape(&Spool::read(&findings, &model.options.field_ordering)?, &model)
        }
        Resolved::AuditText { audit, with_token_ids } => {
            let suite = audit.projects.open()?;
            let (answerer, spool) = ModelAnswerer::open_for_audit(&audit.model, &suite)?;
            print_text(&spool, &audit.model.options, &answerer.model.setup, with_token_ids)
        }
    }
}

fn print_messages(spool: &Spool, options: &ModelOptions) -> Result<Outcome> {
    let prompt = &options.prompt;
    let mut lines = Lines::new();
    for question in options.questions(spool, 1)? {
        let question = question?;
        lines
            .print(&json!({"id": question.id, "messages": prompt.messages(&question.evidence)}))?;
    }
    lines.finish()?;
    Ok(Outcome::success_if(spool.unread.is_empty()))
}

fn print_text(
    spool: &Spool,
    options: &ModelOptions,
    setup: &Setup,
    with_token_ids: bool,
) -> Result<Outcome> {
    let mut lines = Lines::new();
    let mut lengths = Vec::new();
    let mut refused = 0;
    ModelProcess::load(setup)?.show(options.questions(spool, 1)?, |question, shown| {
        let line = match shown {
            Ok(shown) => {
                let tokens = shown.token_ids.len();
                lengths.push(tokens - shown.shared_tokens);
                let mut line = json!({
                    "id": question.id,
                    "tokens": tokens,
                    "shared_tokens": shown.shared_tokens,
                    "truncated": shown.truncated,
                    "text": shown.text,
                });
                if with_token_ids {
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
    let total: usize = lengths.iter().sum();
    let longest = lengths.iter().max().unwrap_or(&0);
    eprintln!(
        "{total} tokens to prefill beyond the instructions, at most {longest} for one prompt; {refused} refused"
    );
    Ok(Outcome::success_if(spool.unread.is_empty() && refused == 0))
}

fn print_shape(spool: &Spool, model: &ModelSpec) -> Result<Outcome> {
    let Shaped { shape, refused } = preview::shape(spool, model)?;
    ensure!(!shape.own_tokens.is_empty(), "no finding can be put to the model");
    eprintln!("The shape is of all findings but {refused} refused");
    let mut lines = Lines::new();
    lines.print(&shape)?;
    lines.finish()?;
    Ok(Outcome::success_if(spool.unread.is_empty() && refused == 0))
}

fn print_batch(spool: &Spool, model: &str, batch: &VendorBatch) -> Result<Outcome> {
    let mut lines = Lines::new();
    let mut count = 0;
    for question in spool.questions(batch.repeats)? {
        let question = question?;
        for repeat in &question.repeats {
            lines.print(&batch.request(model, &question, *repeat))?;
            count += 1;
        }
    }
    lines.finish()?;
    eprintln!(
        "These {count} requests hold the evidence, and whoever gets them can read it. Bring the answers back with `airgauge replies`."
    );
    if count > MAX_REQUESTS {
        eprintln!(
            "warning: OpenAI takes {MAX_REQUESTS} requests and 200 MB in a file; split this one by lines"
        );
    }
    Ok(Outcome::success_if(spool.unread.is_empty()))
}
