//! The flags that say what is asked of a model, which several commands share.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{ValueEnum, builder::RangedU64ValueParser};

use super::{findings::Findings, hardware::HardwareFlags, prices::PriceFlags};
use crate::{
    engine::{self, Hardware, Kind},
    import::Selection,
    machine::Tier,
    model::{Spec, template},
    policy::Policy,
    record::{
        CacheType, Defaults, Inputs, Layout, Learned, Local, Mode, Named, Settings, TaskSettings,
        TriageSettings,
    },
    run::{Request, Subject},
    suite::{Class, Dedupe, Recipe},
    task::{self, Prompt},
};

const DEFAULT_THINKING: usize = 4096;

/// What is asked of which model, and where.
#[derive(clap::Args)]
pub struct Work {
    /// A catalog name, owner/repo, safetensors folder or GGUF file, with or without :QUANT, or ollama:NAME
    #[arg(long, required = true)]
    model: Option<String>,
    /// Derive the quantization with this importance matrix
    #[arg(long, value_name = "FILE")]
    imatrix: Option<PathBuf>,
    #[command(flatten)]
    asking: Asking,
    /// 0 always takes the likeliest token [default: 0]
    #[arg(long, value_name = "T", value_parser = temperature, allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// Decides the sampling of answers, and of findings unless --sample-seed is given [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    running: Running,
    /// The kind of machine [default: by the name of the GPU or processor]
    #[arg(long, value_enum)]
    tier: Option<Tier>,
    #[command(flatten)]
    prices: PriceFlags,
    #[command(flatten)]
    pub findings: Findings,
}

/// What decides the prompts.
#[derive(clap::Args)]
pub struct Asking {
    /// How much the model writes [default: full]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// How a finding is shown [default: json]
    #[arg(long, value_enum)]
    pub layout: Option<Layout>,
    /// Instructions to use instead of the bundled triage-v1
    #[arg(long, value_name = "FILE")]
    pub prompt: Option<PathBuf>,
    /// Facts about your site, such as its admin tools and scanners, to add to the instructions
    #[arg(long, value_name = "FILE")]
    site_facts: Option<PathBuf>,
    /// What the model is to call TP, Inc and FP, such as malicious,unclear,benign
    #[arg(long, value_name = "TP,INC,FP", value_parser = class_words)]
    class_words: Option<[String; 3]>,
    /// A Jinja chat template to use instead of the model's own
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// Let the model think first, for at most N tokens; `on` is 4096 [default: off]
    #[arg(long, value_name = "off|on|N", value_parser = thinking)]
    thinking: Option<Thinking>,
    /// Take only the first N findings
    #[arg(long, value_name = "N", value_parser = up_to(u32::MAX as usize))]
    pub limit: Option<usize>,
    /// The most tokens in a prompt and its answer [default: what the model was trained for]
    #[arg(long, value_name = "TOKENS", value_parser = up_to(1 << 24))]
    context: Option<usize>,
    /// Cut findings that do not fit the context, and record that, instead of giving them an error
    #[arg(long)]
    truncate: bool,
}

/// What decides, beside the prompts, how much memory a run takes.
#[derive(clap::Args)]
pub struct Running {
    /// Answers for each finding, sampled from one prefill [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: Option<u32>,
    #[command(flatten)]
    hardware: HardwareFlags,
    /// Answers in progress at once [default: by device and free memory]
    #[arg(long, value_name = "N", value_parser = up_to(engine::MAX_PARALLEL))]
    parallel: Option<usize>,
    /// How keys and values are stored [default: f16; Candle has only f32]
    #[arg(long, value_enum, value_name = "TYPE", ignore_case = true)]
    cache_type: Option<CacheType>,
}

pub fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}

pub fn temperature(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=10.0).contains(number));
    number.map(f64::abs).ok_or("give a number from 0 to 10")
}

fn class_words(text: &str) -> Result<[String; 3], &'static str> {
    let is_plain = |word: &String| {
        (1..=24).contains(&word.chars().count())
            && word.chars().all(|letter| letter.is_alphabetic() || " -_".contains(letter))
    };
    let words =
        <[String; 3]>::try_from(Vec::from_iter(text.split(',').map(|word| word.trim().to_owned())))
            .ok();
    let words = words.filter(|all @ [tp, inc, fp]| {
        all.iter().all(is_plain) && tp != inc && inc != fp && tp != fp
    });
    words.ok_or("give three different words of up to 24 letters, for TP, Inc and FP in that order, such as malicious,unclear,benign")
}

#[derive(Clone, Copy)]
enum Thinking {
    On,
    /// No tokens is off.
    Budget(usize),
}

fn thinking(text: &str) -> Result<Thinking, &'static str> {
    match text.to_lowercase().as_str() {
        "off" => Ok(Thinking::Budget(0)),
        "on" => Ok(Thinking::On),
        number => number
            .parse()
            .ok()
            .filter(|budget| *budget <= 1 << 20)
            .map(Thinking::Budget)
            .ok_or("give off, on, or a number of tokens up to 1048576"),
    }
}

pub fn cache_type(asked: Option<CacheType>, engine: Kind) -> Result<CacheType> {
    if engine == Kind::LlamaCpp {
        return Ok(asked.unwrap_or_default());
    }
    ensure!(
        asked.is_none_or(|asked| asked == CacheType::F32),
        "Candle's cache is f32; another --cache-type needs --engine llama-cpp"
    );
    Ok(CacheType::F32)
}

impl Asking {
    /// Whether a flag is given that only a model on this machine can obey.
    pub fn needs_local_model(&self) -> bool {
        self.mode == Some(Mode::Verdict)
            || self.layout == Some(Layout::Lean)
            || self.class_words().is_some()
            || self.template.is_some()
            || self.thinking.is_some()
            || self.context.is_some()
            || self.truncate
    }

    fn class_words(&self) -> Option<&[String; 3]> {
        self.class_words.as_ref().filter(|words| **words != Class::ALL.map(Class::name))
    }

    pub fn instructions(&self, layout: Layout, defaults: &mut Defaults) -> Result<Prompt> {
        let prompt = Prompt::chosen(self.prompt.as_deref(), layout, defaults)?;
        let prompt =
            self.site_facts.iter().try_fold(prompt, |prompt, facts| prompt.with_facts(facts))?;
        Ok(self.class_words().into_iter().fold(prompt, Prompt::with_class_words))
    }

    pub fn has_site_facts(&self) -> bool {
        self.site_facts.is_some()
    }

    pub fn into_request(
        self,
        suite: Selection,
        model: Option<Spec>,
        mut defaults: Defaults,
    ) -> Result<Request> {
        let thinking = match self.thinking {
            Some(Thinking::On) => Some(defaults.choose("thinking", None, DEFAULT_THINKING)?),
            Some(Thinking::Budget(budget @ 1..)) => Some(budget),
            Some(Thinking::Budget(0)) | None => None,
        };
        let today = task::settings(defaults.choose("mode", self.mode, Mode::Full)?);
        let layout = defaults.choose("layout", self.layout, Layout::Json)?;
        let triage =
            today.triage().map(|triage| TaskSettings::Triage(TriageSettings { layout, ..triage }));
        let settings = Settings {
            task: triage.unwrap_or(today.task),
            limit: self.limit,
            thinking,
            class_words: self.class_words().cloned(),
            max_answer_tokens: defaults.choose("reason_tokens", None, today.max_answer_tokens)?,
            template_date: defaults.choose("template_date", None, today.template_date)?,
            ..today
        };
        Ok(Request {
            prompt: self.instructions(layout, &mut defaults)?,
            template: self.template.as_deref().map(template::read).transpose()?,
            truncate: self.truncate,
            context: self.context,
            defaults,
            ..Request::new(suite, model, settings)
        })
    }
}

impl Running {
    pub fn apply_to(self, mut request: Request) -> Result<Request> {
        let Request { defaults, settings, .. } = &mut request;
        let engine = defaults.choose("engine", self.hardware.engine, Kind::default())?;
        settings.repeats = defaults.choose("repeats", self.repeats, 1)?;
        settings.cache_type = match engine {
            Kind::LlamaCpp => {
                defaults.choose("cache_type", self.cache_type, CacheType::default())?
            }
            Kind::Candle => cache_type(self.cache_type, engine)?,
        };
        let hardware = Hardware { engine, ..self.hardware.into() };
        Ok(Request { hardware, parallel: self.parallel, ..request })
    }
}

impl Work {
    /// Whatever is not given is as the policy was made.
    pub fn into_request_under(self, policy: &Policy, defaults: Defaults) -> Result<Request> {
        let Some(local) = policy.identity.local() else {
            bail!(
                "the policy was made for {}; apply it with `airgauge score RUN --policy`",
                policy.identity.answerer.noun()
            );
        };
        let inputs = policy
            .inputs
            .clone()
            .unwrap_or(Inputs { model: policy.model.clone(), ..Inputs::default() });
        let request = self.into_request_like(local, inputs, policy.prompt.as_ref(), defaults)?;
        reading_like(request, policy.evidence.recipe.clone(), true)
    }

    pub fn into_request_for(
        self,
        learned: Learned,
        policy: Option<&Policy>,
        defaults: Defaults,
    ) -> Result<Request> {
        let Asking { mode, layout, prompt, site_facts, thinking, .. } = &self.asking;
        let are_given = [
            mode.is_some(),
            layout.is_some(),
            prompt.is_some(),
            site_facts.is_some(),
            thinking.is_some(),
            self.asking.class_words.is_some(),
            self.temperature.is_some(),
            self.running.repeats.is_some(),
        ];
        ensure!(
            !are_given.contains(&true),
            "what was learned asks no model, so it takes no --mode, --layout, --prompt, --site-facts, --class-words, \
             --thinking, --temperature or --repeats"
        );
        let request = match &learned.knowledge.head {
            Some(head) => self.into_request_like(
                &head.reader,
                head.inputs.clone(),
                Some(&head.prompt),
                defaults,
            )?,
            None => {
                ensure!(
                    self.model.is_none(),
                    "{} holds words, which need no --model",
                    learned.path.display()
                );
                self.into_request(defaults)?
            }
        };
        let recipe = policy
            .and_then(|policy| policy.evidence.recipe.clone())
            .or(learned.knowledge.recipe.clone());
        reading_like(Request { learned: Some(learned), ..request }, recipe, policy.is_some())
    }

    /// Whatever is not given is as it was for that model.
    fn into_request_like(
        mut self,
        Local { engine, settings, .. }: &Local,
        inputs: Inputs,
        prompt: Option<&Named>,
        defaults: Defaults,
    ) -> Result<Request> {
        let (asking, running, triage) = (&mut self.asking, &mut self.running, settings.triage());
        if self.model.is_none() {
            (self.model, self.imatrix) = (Some(inputs.model), self.imatrix.or(inputs.imatrix));
        }
        self.temperature.get_or_insert(settings.temperature);
        asking.mode = asking.mode.or(triage.map(|triage| triage.mode));
        asking.layout.get_or_insert(settings.layout());
        asking.thinking = asking.thinking.or(settings.thinking.map(Thinking::Budget));
        if let Some(context) = triage.and_then(|triage| triage.truncate_to) {
            (asking.truncate, asking.context) = (true, asking.context.or(Some(context)));
        }
        running.repeats.get_or_insert(settings.repeats);
        let engine = Kind::from_str(engine, false).ok();
        running.hardware.engine = running.hardware.engine.or(engine);
        if running.hardware.engine == engine {
            running.cache_type.get_or_insert(settings.cache_type);
        }
        let own_prompt = prompt.filter(|_| asking.prompt.is_none() && asking.site_facts.is_none());
        asking.class_words = asking.class_words.take().or(settings.class_words.clone());

        let mut request = self.into_request(defaults)?;
        let Settings { cold_repeats, max_answer_tokens, template_date, .. } = settings.clone();
        request.settings =
            Settings { cold_repeats, max_answer_tokens, template_date, ..request.settings };
        request.template = request.template.or(inputs.template);
        let prompt = own_prompt.and_then(|Named { name }| {
            inputs.prompt.map(|text| Prompt::new(name, &text)).or_else(|| Prompt::named(name).ok())
        });
        request.prompt = prompt.unwrap_or(request.prompt);
        Ok(request)
    }

    pub fn into_request(self, mut defaults: Defaults) -> Result<Request> {
        let temperature = defaults.choose("temperature", self.temperature, 0.0)?;
        let seed = defaults.choose("seed", self.seed, 0)?;
        let model = self.model.map(|model| chosen_model(&model, &mut defaults)).transpose()?;
        let model = model.map(|model| Spec { imatrix: self.imatrix, ..model });
        let request =
            self.asking.into_request(self.findings.into_selection(seed), model, defaults)?;
        let request = self.running.apply_to(request)?;
        Ok(Request {
            settings: Settings { temperature, seed, ..request.settings },
            prices: self.prices.into(),
            tier: self.tier,
            ..request
        })
    }
}

/// The findings are read as those of the recipe were. A policy closes nothing on an answer to another text.
fn reading_like(mut request: Request, recipe: Option<Recipe>, closes: bool) -> Result<Request> {
    if let Subject::Findings(selection) = &mut request.subject {
        if closes {
            selection.dedupe = selection.dedupe.and(Some(Dedupe::SameText));
        }
        recipe.map(|recipe| selection.import.follow(recipe)).transpose()?;
    }
    Ok(request)
}

/// A catalog's name with no quantization means the one that the run began with.
fn chosen_model(text: &str, defaults: &mut Defaults) -> Result<Spec> {
    let model = Spec::parse(text)?;
    let Some(today) = model.quantization_or_default() else { return Ok(model) };
    let name = format!("quantization of {}", model.name);
    let chosen = defaults.choose(&name, model.quantization.clone(), today.to_owned())?;
    if chosen == today { Ok(model) } else { Spec::parse(&format!("{}:{chosen}", model.name)) }
}
