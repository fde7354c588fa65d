//! Works out what each model would need of a machine, and how fast it would be there.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::{
    analysis::Need,
    answer::ModelOptions,
    engine::{
        KernelChoice,
        fit::{
            Footprint,
            work::{Answers, Arithmetic, Estimate, LlamaBench, Rates, Work},
        },
    },
    import::Selection,
    model::{Places, Quantization, Source, Spec, Store, WeightsFormat, catalog, elsewhere, gguf},
    obtain::locate,
    record::{LearnedPrecedents, SuiteShape},
    trial::fitting::{Count, Fitter, Fitting, Machine},
};

/// The models that were run here write about so many tokens, with the default limit on a reason.
const ANSWER_TOKENS: usize = 40;

#[derive(Debug)]
pub struct Question {
    /// If no model is named, the question is about all that are known.
    pub models: Vec<Spec>,
    pub workload: Workload,
    /// If there are precedents, the plan is for the findings that have none.
    pub precedents: Option<Box<LearnedPrecedents>>,
    pub options: ModelOptions,
    pub need: Option<Need>,
    pub bench: Option<LlamaBench>,
    pub typed_rates: Option<Rates>,
    pub answer_tokens: Option<usize>,
}

#[derive(Debug)]
pub enum Workload {
    Shape(SuiteShape),
    Findings(Box<Selection>),
}

impl Workload {
    pub fn title(&self) -> String {
        match self {
            Self::Shape(shape) => shape.title(),
            Self::Findings(findings) => findings.paths[0].display().to_string(),
        }
    }
}

#[derive(Serialize)]
pub struct Row {
    pub model: String,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Serialize)]
#[serde(tag = "basis", rename_all = "snake_case")]
pub enum Answer {
    Header(Planned),
    /// The model is not on this machine.
    Catalog(Planned),
    Unreadable {
        error: String,
    },
}

#[derive(Serialize)]
pub struct Planned {
    #[serde(flatten)]
    pub fitting: Fitting,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_gb: Option<u32>,
    pub work: Work,
    pub needed_rates: Option<Rates>,
    pub estimate: Option<Estimate>,
}

pub struct Planner<'a> {
    question: &'a Question,
    pub machine: Machine,
    fitter: Fitter,
}

impl<'a> Planner<'a> {
    pub fn new(question: &'a Question, mut fitter: Fitter) -> Result<Self> {
        let hardware = &question.options.hardware;
        let machine = match hardware.memory {
            Some(memory) => Machine::supposed(&hardware.device, memory),
            None => Machine::here(hardware)?,
        };
        // A fault in the findings is no fault of any model's.
        if let Workload::Findings(findings) = &question.workload {
            fitter.spool(findings, &question.options)?;
        }
        Ok(Self { question, machine, fitter })
    }

    pub fn rows(&mut self) -> Result<Vec<Row>> {
        if self.question.models.is_empty() {
            return self.rows_of_all_known();
        }
        let mut rows = Vec::new();
        for spec in &self.question.models {
            let wanted = spec.quantization_or_default().unwrap_or_default();
            let answer = match spec.source {
                Source::Hub { entry: Some(entry), .. } if !Places::of(spec)?.can_give(wanted) => {
                    self.of_entry(entry, wanted)?
                }
                _ => self.of_file(&locate(spec, WeightsFormat::Gguf)?.path)?,
            };
            rows.push(Row { model: spec.full_name(), answer });
        }
        Ok(rows)
    }

    /// Plans for every file on this machine, and then for the rest of the catalog.
    fn rows_of_all_known(&mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for (model, path) in files_here()? {
            let unreadable = |error| Answer::Unreadable { error: format!("{error:#}") };
            rows.push(Row { model, answer: self.of_file(&path).unwrap_or_else(unreadable) });
        }
        for entry in catalog::entries() {
            let model = entry.full_name();
            if Places::of(&Spec::parse(&model)?)?.gguf(&entry.quantization).is_none() {
                rows.push(Row { model, answer: self.of_entry(entry, &entry.quantization)? });
            }
        }
        Ok(rows)
    }

    fn of_file(&mut self, path: &Path) -> Result<Answer> {
        let options = &self.question.options;
        let count = match &self.question.workload {
            Workload::Shape(shape) => {
                let header = gguf::Header::read_alone(path)?;
                let architecture = header.text("general.architecture");
                let context =
                    architecture.and_then(|name| header.number(&format!("{name}.context_length")));
                let context = context.map(|tokens| tokens as usize);
                Count::of_shape(options, Footprint::read(path)?, context, shape.clone())
            }
            Workload::Findings(findings) => self.fitter.count(findings, options, path)?.clone(),
        };
        self.plan(&count).map(Answer::Header)
    }

    fn of_entry(&mut self, entry: &catalog::Entry, quantization: &str) -> Result<Answer> {
        let options = &self.question.options;
        let shape = match &self.question.workload {
            Workload::Shape(shape) => shape.clone(),
            Workload::Findings(findings) => self.fitter.guessed_shape(findings, options)?,
        };
        let dimensions = entry.dimensions();
        let footprint =
            Footprint::of_header(&dimensions.header(Quantization::derivable(quantization)?))?;
        let planned =
            self.plan(&Count::of_shape(options, footprint, Some(dimensions.context), shape))?;
        Ok(Answer::Catalog(Planned { memory_gb: Some(entry.memory_gb), ..planned }))
    }

    /// What the machine would compute with, and whether estimates were checked on such a machine.
    /// Where it is not known that our kernels would run, the estimate is for llama.cpp's slower ones.
    fn arithmetic(&self) -> (Arithmetic, bool) {
        let bench = self.question.bench.as_ref();
        if self.machine.has_gpu() {
            (Arithmetic::Gpu, false)
        } else if self.question.options.hardware.kernels == KernelChoice::LlamaCpp {
            (Arithmetic::LlamaCppKernels, bench.is_some_and(LlamaBench::is_of_x86_processor))
        } else if bench.is_some_and(LlamaBench::is_of_processor_with_own_kernels) {
            (Arithmetic::OwnKernels, true)
        } else {
            (Arithmetic::LlamaCppKernels, false)
        }
    }

    fn plan(&self, count: &Count) -> Result<Planned> {
        let Question { options, need, bench, typed_rates, answer_tokens, .. } = self.question;
        let settings = &options.settings;
        let fitting = count.fit(options, &self.machine);
        let usual_tokens =
            usize::from(settings.decodes()) * ANSWER_TOKENS + settings.thinking.unwrap_or(0);
        let (arithmetic, is_measured_kind) = self.arithmetic();
        let answers = Answers {
            tokens: answer_tokens.unwrap_or(usual_tokens),
            repeats: settings.repeats,
            at_once: fitting.parallel,
            are_copied: settings.answers_equal_texts_alike(),
            arithmetic,
        };
        let work = Work::new(&count.footprint, &count.shape, &answers);
        let rates = match bench {
            Some(bench) => Some(bench.rates(&count.footprint)?),
            None => *typed_rates,
        };
        Ok(Planned {
            needed_rates: need.as_ref().map(|need| work.rates_for(need.per_hour())),
            estimate: rates.map(|rates| work.estimate(rates, is_measured_kind)).transpose()?,
            memory_gb: None,
            fitting,
            work,
        })
    }
}

/// The name and path of each GGUF model in the store, or in another program's.
fn files_here() -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for repo in Store::from_environment()?.readable_repositories()? {
        for name in repo.manifest.files.keys().filter(|name| name.ends_with(".gguf")) {
            let path = repo.folder.join(name);
            let name = match name.strip_prefix("derived-") {
                Some(kind) => format!("{}:{}", repo.name(), kind.trim_end_matches(".gguf")),
                None => name.clone(),
            };
            if path.exists() && gguf::shards(&path)[0] == path {
                files.push((name, path));
            }
        }
    }
    let name = |found: &elsewhere::Listed| {
        if found.model.starts_with(elsewhere::OLLAMA_PREFIX) {
            found.model.clone()
        } else {
            found.file.clone()
        }
    };
    files.extend(elsewhere::list().into_iter().map(|found| (name(&found), found.path)));
    Ok(files)
}
