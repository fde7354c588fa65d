//! What the user asks for.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{After, Present, obtain, projects, spool::Spool, worker::Setup};
use crate::{
    engine::{Hardware, Kind},
    import::Selection,
    machine::Tier,
    model::{Source, Spec, Weights},
    policy::Policy,
    project::AuditSuite,
    read::Error,
    record::{
        Defaults, Facet, Inputs, Layout, Learned, Manifest, Prices, Settings, Shard, TaskSettings,
    },
    suite::Finding,
    task::Prompt,
};

/// Candle's quantized Llama has no more.
const CANDLE_GGUF_POSITIONS: usize = 4096;

/// What the model is to work on.
pub enum Subject {
    Findings(Box<Selection>),
    Projects(Box<AuditSuite>),
}

pub struct Request {
    pub subject: Subject,
    /// Learned words need none.
    pub model: Option<Spec>,
    /// With this, the model is not asked: a head reads its states.
    pub learned: Option<Learned>,
    pub after: Option<After>,
    pub prompt: Prompt,
    /// Replaces the model's own chat template.
    pub template: Option<String>,
    pub settings: Settings,
    pub truncate: bool,
    pub context: Option<usize>,
    pub hardware: Hardware,
    pub parallel: Option<usize>,
    pub prices: Prices,
    pub tier: Option<Tier>,
    /// The run is refused if this was made for another model, prompt or settings.
    pub policy: Option<Policy>,
    pub defaults: Defaults,
    /// Whether to go on with a model that does not answer in the format.
    pub keeps_going: bool,
    pub shard: Option<Shard>,
}

impl Request {
    pub fn new(suite: Selection, model: Option<Spec>, settings: Settings) -> Self {
        let (prompt, hardware) = (Prompt::bundled(), Hardware::default());
        Self {
            subject: Subject::Findings(Box::new(suite)),
            model,
            learned: None,
            after: None,
            prompt,
            template: None,
            settings,
            truncate: false,
            context: None,
            hardware,
            parallel: None,
            prices: Prices::default(),
            tier: None,
            policy: None,
            defaults: Defaults::default(),
            keeps_going: false,
            shard: None,
        }
    }

    pub fn model(&self) -> Result<&Spec> {
        self.model.as_ref().context("this needs --model")
    }

    pub(super) fn setup(&self, weights: &Weights) -> Result<Setup> {
        let (file, context) = (weights.path.display(), self.context(weights)?);
        let template = self.template.clone().or_else(|| weights.chat_template.clone());
        let template = template.with_context(|| {
            format!(
                "{file} has no chat template; use an instruction-tuned model, or give --template"
            )
        })?;
        let mut settings = self.settings.clone();
        match &mut settings.task {
            TaskSettings::Triage(triage) => triage.truncate_to = self.truncate.then_some(context),
            TaskSettings::Audit { audit } => audit.context = context,
        }
        let (hardware, prompt) = (self.hardware.clone(), self.prompt.clone());
        Ok(Setup {
            weights: weights.path.clone().into(),
            hardware,
            template,
            prompt,
            settings,
            context,
            state_layers: Default::default(),
        })
    }

    pub(super) fn inputs(&self) -> Inputs {
        let Some(spec @ Spec { name, source, quantization, imatrix }) = &self.model else {
            return Inputs::default();
        };
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or(path.clone());
        let model = match source {
            Source::Gguf(path) | Source::Safetensors(path) => absolute(path).display().to_string(),
            Source::Hub { .. } => name.clone(),
        };
        // Candle takes unquantized weights unless it is told otherwise.
        let quantization = match self.hardware.engine {
            Kind::LlamaCpp => spec.quantization_or_default(),
            Kind::Candle => quantization.as_deref(),
        };
        let is_bundled =
            Prompt::named(&self.prompt.name).is_ok_and(|own| own.text == self.prompt.text);
        Inputs {
            model: model + &quantization.map(|name| format!(":{name}")).unwrap_or_default(),
            imatrix: imatrix.as_ref().map(absolute),
            prompt: (!is_bundled).then(|| self.prompt.text.clone()),
            template: self.template.clone(),
            field_order: None,
            learned: None,
        }
    }

    pub fn findings(&self) -> Result<&Selection> {
        match &self.subject {
            Subject::Findings(selection) => Ok(selection),
            Subject::Projects(_) => bail!("this is for triage, and not for audits"),
        }
    }

    /// Equal for requests that choose the same findings.
    pub fn suite_key(&self) -> Result<String> {
        let selection = self.findings()?;
        let seed = if selection.sample.is_some() { selection.seed } else { 0 };
        let selection = Selection { seed, limit: self.settings.limit, ..selection.clone() };
        Ok(format!("{selection:?} {:?}", self.settings.layout()))
    }

    pub fn spool(&self) -> Result<Spool> {
        self.spool_of(self.findings()?, &mut |_| Ok(true))?.filled()
    }

    pub(super) fn spool_of(
        &self,
        selection: &Selection,
        is_new: &mut dyn FnMut(&Finding) -> Result<bool, Error>,
    ) -> Result<Spool> {
        let counts_order = self.settings.layout() == Layout::Lean
            && self.policy.is_none()
            && self.learned.is_none();
        Spool::of_new(selection, self.settings.limit, counts_order, is_new)
            .map(|spool| self.laid_out(spool))
    }

    /// Under a policy or a head, no finding's text depends on its neighbours.
    pub(super) fn laid_out(&self, mut spool: Spool) -> Spool {
        let calibrated =
            self.policy.as_ref().and_then(|policy| policy.inputs.as_ref()?.field_order.clone());
        let learned = self.learned.as_ref().and_then(|learned| learned.inputs().field_order);
        let order = learned.or(calibrated).or(spool.order.take()).unwrap_or_default();
        spool.order = (self.settings.layout() == Layout::Lean).then_some(order);
        spool
    }

    pub(super) fn load(&self) -> Result<(Weights, Setup)> {
        let weights = obtain(self.model()?, self.hardware.engine)?;
        self.setup(&weights).map(|setup| (weights, setup))
    }

    /// A suite of findings is read first, so that a fault in it does not wait for the weights.
    pub(super) fn prepare(&self) -> Result<(Spool, Weights, Setup)> {
        match &self.subject {
            Subject::Findings(selection) => {
                let spool = self.spool_of(selection, &mut |_| Ok(true))?;
                self.load().map(|(weights, setup)| (spool, weights, setup))
            }
            Subject::Projects(suite) => {
                let (weights, setup) = self.load()?;
                Ok((projects::spool(suite, &setup)?, weights, setup))
            }
        }
    }

    /// Whether the runs answer this request. The digest of an audit's parts is not known before.
    pub fn matches(
        &self,
        model: &Present,
        suite_sha256: Option<&str>,
        runs: &[Manifest],
        ignoring: &[Facet],
    ) -> Result<bool> {
        let weights = match model {
            Present::Weights(weights) => weights,
            Present::Underived { source_sha256, imatrix_sha256 } => {
                let has_this_source = |run: &Manifest| {
                    run.model.weights().is_some_and(|model| {
                        model.source_sha256.as_ref() == Some(source_sha256)
                            && model.imatrix_sha256 == *imatrix_sha256
                    })
                };
                ensure!(
                    !runs.iter().all(has_this_source),
                    "its derived weights are not in the store"
                );
                return Ok(false);
            }
        };
        let setup = self.setup(weights)?;
        let suite_sha256 = match &self.subject {
            Subject::Findings(_) => suite_sha256.unwrap_or_default().to_owned(),
            Subject::Projects(suite) => projects::spool(suite, &setup)?.sha256,
        };
        let identity = setup.identity(weights, &suite_sha256, None)?;
        Ok(runs.iter().all(|run| run.identity.is_like(&identity, ignoring)))
    }

    fn context(&self, weights: &Weights) -> Result<usize> {
        let file = weights.path.display();
        let trained =
            weights.trained_context.map(|tokens| (tokens, format!("{file} was trained for")));
        let in_candle = (self.hardware.engine == Kind::Candle && !weights.path.is_dir())
            .then(|| (CANDLE_GGUF_POSITIONS, "Candle runs a GGUF file to".to_owned()));
        let Some((most, reason)) = trained.into_iter().chain(in_candle).min() else {
            return self
                .context
                .with_context(|| format!("{file} states no context length; give --context"));
        };
        let context = self
            .context
            .unwrap_or(self.settings.audit().map_or(most, |audit| audit.context.min(most)));
        ensure!(context <= most, "--context is {context}, and {reason} {most} tokens");
        Ok(context)
    }
}
