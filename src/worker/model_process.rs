//! A worker that has read a model's vocabulary, and has not started its engine yet.

use std::{ffi::OsString, path::Path, time::Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

use super::{
    bench::{Benched, Order},
    counting::next_batch,
    plan::{Asked, Distinct, LengthClass, Plan, Size},
    process::{Died, Worker},
    protocol::{Instruction, Loaded, MatrixOrder, Started},
    setup::Setup,
    texts::{Pending, Texts},
};
use crate::{
    engine::{Demand, Device, fewer_than, is_built_for_gpu},
    machine,
    progress::Progress,
    project::View,
    record::{Placement, Segment, TriedArrangement},
    task::{Parts, Question, Shown},
    text::printable,
};

pub struct ModelProcess<'a> {
    setup: &'a Setup,
    worker: Worker,
    pub loaded: Loaded,
}

/// A worker whose engine is ready for questions.
pub(super) struct RunningEngine {
    pub worker: Worker,
    pub placement: Placement,
    /// Where this start runs, and how long it took.
    pub segment: Segment,
}

impl<'a> ModelProcess<'a> {
    pub fn load(setup: &'a Setup) -> Result<Self> {
        let engine = setup.hardware.engine;
        let threads = setup.hardware.threads().to_string();
        let variables = engine.abilities().thread_variables.iter();
        let variables = Vec::from_iter(variables.map(|name| (*name, threads.clone())));
        let mut worker = Worker::spawn(&variables)?;
        let loaded: Loaded = worker
            .call(&Instruction::Load(Box::new(setup.clone())))
            .map_err(blame_template)
            .with_context(|| cannot_run(setup))?;
        ensure!(loaded.engine_build == engine.build()?, "airgauge was replaced while it ran");
        Ok(Self { setup, worker, loaded })
    }

    /// Replaces a worker that died on a finding. If an empty finding kills it too, then all would.
    fn reload(&mut self) -> Result<()> {
        self.worker = Self::load(self.setup)?.worker;
        if self.setup.settings.triage().is_some() {
            let empty = Instruction::Measure(vec![Question::new("", "{}", vec![1])]);
            self.worker
                .call::<Vec<Option<Size>>>(&empty)
                .with_context(|| cannot_run(self.setup))?;
        }
        Ok(())
    }

    /// Visits each question with its prompt in the model's own format, or with why it has none.
    pub fn show(
        &mut self,
        questions: impl Iterator<Item = Result<Question>>,
        mut visit: impl FnMut(&Question, Result<Shown, String>) -> Result<()>,
    ) -> Result<()> {
        self.tokenize(questions, Instruction::Show, |question, shown| {
            visit(question, shown.unwrap_or_else(|died| Err(died.to_string())))
        })
    }

    /// Sends the questions in batches, and visits each with its result, or with how the worker died on it.
    fn tokenize<T: DeserializeOwned>(
        &mut self,
        mut questions: impl Iterator<Item = Result<Question>>,
        instruction: fn(Vec<Question>) -> Instruction,
        mut visit: impl FnMut(&Question, Result<T>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let batch = next_batch(&mut questions)?;
            if batch.is_empty() {
                return Ok(());
            }
            let results = self.tokenize_batch(&batch, instruction)?;
            for (question, result) in batch.iter().zip(results) {
                visit(question, result)?;
            }
        }
    }

    /// If the worker dies on a batch, each question is sent alone, so that only the cause is lost.
    fn tokenize_batch<T: DeserializeOwned>(
        &mut self,
        batch: &[Question],
        instruction: fn(Vec<Question>) -> Instruction,
    ) -> Result<Vec<Result<T>>> {
        let died = match self.worker.call::<Vec<T>>(&instruction(batch.to_vec())) {
            Ok(results) => return Ok(results.into_iter().map(Ok).collect()),
            Err(died) => died,
        };
        self.reload()?;
        if batch.len() == 1 {
            return Ok(vec![Err(died)]);
        }
        let mut results = Vec::new();
        for alone in batch.chunks(1) {
            results.extend(self.tokenize_batch(alone, instruction)?);
        }
        Ok(results)
    }

    /// Cuts a project into parts that fit the context.
    pub fn split(&mut self, project: View) -> Result<Parts> {
        self.worker.call(&Instruction::Split(project))
    }

    /// Counts the tokens of each pending text, and plans the work on them.
    pub fn plan(&mut self, texts: &Texts, pending: Pending) -> Result<Plan> {
        let distinct = Distinct::among(texts, pending, &self.setup.settings);
        let answers = distinct.asked.iter().map(|asked| asked.repeats).sum();
        let mut progress = Progress::of_items("Counting tokens", "answers", 0, answers);
        let mut sizes = Vec::new();
        let question = |asked: &Asked| texts.question(asked.place, pending(texts.id(asked.place)));
        let questions = distinct.asked.iter().map(question);
        self.tokenize(questions, Instruction::Measure, |question, size| {
            // A finding that killed the worker gets its error when it is asked, and kills it again.
            sizes.push(size.unwrap_or(Some(Size::default())));
            progress.advance(question.repeats.len() as u64);
            Ok(())
        })?;
        let demand = self.setup.demand(self.loaded.shared_tokens);
        Ok(Plan::new(demand, self.loaded.probe_cells, distinct, &sizes))
    }

    pub fn bench(mut self, order: Order) -> Result<Benched> {
        let benched: Benched =
            self.worker.call(&Instruction::Bench(order)).with_context(|| cannot_run(self.setup))?;
        warn_of_unused_gpu(self.setup, &benched.measured.placement);
        Ok(benched)
    }

    /// Writes an importance matrix, and returns how many tokens made it.
    pub fn make_matrix(
        mut self,
        questions: Vec<Question>,
        marks: String,
        to: &Path,
    ) -> Result<usize> {
        let mut progress = Progress::of_items("Reading", "findings", 0, questions.len());
        let order = MatrixOrder { questions, marks, to: OsString::from(to) };
        self.worker
            .call_counting(&Instruction::MakeMatrix(order), || progress.advance(1))
            .with_context(|| cannot_run(self.setup))
    }

    /// Fails at once on a device that cannot be used, before any tokens are counted.
    pub(super) fn check_devices(&mut self) -> Result<()> {
        self.worker.call(&Instruction::CheckDevices).with_context(|| cannot_run(self.setup))
    }

    /// Returns the times of a GPU's arrangements for a class of findings. A trial that fails gives none.
    pub(super) fn try_arrangements(
        &mut self,
        class: &LengthClass,
        texts: &Texts,
        pending: Pending,
    ) -> Result<Vec<TriedArrangement>> {
        let may_use_gpu = is_built_for_gpu() && self.setup.hardware.device != Device::Cpu;
        if !may_use_gpu || self.setup.settings.triage().is_none() {
            return Ok(Vec::new());
        }
        let sample = class.sample(|place| texts.question(place, pending(texts.id(place))))?;
        let began = Instant::now();
        let tried = match self.worker.call(&Instruction::TryArrangements(sample)) {
            Ok(tried) => tried,
            Err(error) => {
                let warning =
                    format!("warning: {error:#}; going on with the usual arrangement of the cache");
                eprintln!("{}", printable(&warning));
                self.reload()?;
                Vec::new()
            }
        };
        self.loaded.load_s += began.elapsed().as_secs_f64();
        Ok(tried)
    }

    /// A GPU takes some of its memory only in its first passes, so a warm-up that runs out is tried with fewer at once.
    pub(super) fn start(mut self, demand: &Demand) -> Result<RunningEngine> {
        let setup = self.setup;
        let mut demand = *demand;
        loop {
            let Self { mut worker, loaded, .. } = self;
            let Started { placement, allocation_s } =
                worker.call(&Instruction::Start(demand)).with_context(|| cannot_run(setup))?;
            match worker.call(&Instruction::WarmUp) {
                Ok(warmup_s) => {
                    let load_s = loaded.load_s + allocation_s;
                    let segment = Segment::new(placement.clone(), loaded.seal, load_s, warmup_s);
                    return Ok(RunningEngine { worker, placement, segment });
                }
                Err(error) => {
                    demand.parallel = Some(
                        step_down(error, placement.parallel).with_context(|| cannot_run(setup))?,
                    )
                }
            }
            drop(worker);
            self = Self::load(setup)?;
        }
    }
}

/// Returns how many answers to try at once after a warm-up's error, or the error if fewer are no cure.
pub(super) fn step_down(error: anyhow::Error, at_once: usize) -> Result<usize> {
    let lacks_memory = error.downcast_ref::<Died>().is_some_and(|died| died.is_out_of_memory);
    if !lacks_memory || at_once == 1 {
        return Err(error);
    }
    let fewer = fewer_than(at_once);
    eprintln!("{}", printable(&format!("warning: {error:#}; going on with {fewer} at once")));
    Ok(fewer)
}

pub(super) fn cannot_run(setup: &Setup) -> String {
    format!("cannot run {}", Path::new(&setup.weights).display())
}

pub(super) fn warn_of_unused_gpu(setup: &Setup, placement: &Placement) {
    if setup.hardware.device == Device::Auto
        && placement.gpu.is_none()
        && let Some(gpu) = machine::installed_gpus().first()
    {
        eprintln!(
            "warning: this machine has a GPU ({}) that this build does not use; {}",
            gpu.name,
            setup.hardware.engine.way_to(gpu.backend)
        );
    }
}

/// A stack overflow while loading can only come from a chat template whose value refers to itself.
/// Rust's runtime reports it in words, and the template library has no limit that stops it.
fn blame_template(error: anyhow::Error) -> anyhow::Error {
    let died = error.downcast_ref::<Died>();
    if died.is_some_and(|died| died.cause.contains("overflowed its stack")) {
        return anyhow!(
            "the chat template failed; --template FILE replaces it: one of its values nests without end"
        );
    }
    error
}
