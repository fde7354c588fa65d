//! Brings a worker to the point where it can be asked.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    plan::Plan,
    texts::Texts,
    worker::{Died, Event, Instruction, Loaded, Setup, Size, Worker},
};
use crate::{
    engine::{Demand, Device, KernelChecks, Kind, Survey},
    machine::{self, Seal},
    progress::Progress,
    record::{Placement, Segment},
    task::Question,
};

pub struct Launched {
    pub worker: Worker,
    pub segment: Segment,
    pub placement: Placement,
    pub adds_bos: bool,
    /// With the parallelism that the engine chose, so that a restart gets the same.
    pub demand: Demand,
}

/// A worker that has counted the tokens of some questions.
pub struct Counted {
    worker: Worker,
    pub loaded: Loaded,
    /// `None` for one that will get an error, and so needs no room.
    pub sizes: Vec<Option<Size>>,
}

/// Loads the model, and sizes its cache for the plan's first class.
pub fn launch(
    setup: &Setup,
    parallel: Option<usize>,
    seal: &Seal,
    texts: &Texts,
    pending: &dyn Fn(&str) -> Vec<u32>,
) -> Result<(Launched, Plan)> {
    let (mut worker, loaded) = load(setup)?;
    worker.call(&Instruction::CheckDevices).with_context(|| cannot_run(setup))?;
    let (counted, mut plan) = Plan::new(setup, (worker, loaded), texts, pending)?;
    plan.classes.iter_mut().for_each(|class| class.demand.parallel = parallel);
    let mut launched = counted.start(setup, plan.classes[0].demand, seal)?;
    let began = std::time::Instant::now();
    match launched.worker.call(&Instruction::Probe).with_context(|| cannot_run(setup))? {
        Event::Probed(answers) => launched.segment.probes = answers,
        other => bail!("the worker sent {other:?} out of turn"),
    }
    launched.segment.warmup_s += began.elapsed().as_secs_f64();
    Ok((launched, plan))
}

pub fn measure(
    setup: &Setup,
    (mut worker, loaded): (Worker, Loaded),
    questions: impl Iterator<Item = Result<Question>>,
    answers: usize,
) -> Result<Counted> {
    let mut sizes = Vec::new();
    let mut progress = Progress::of_items("Counting tokens", "answers", 0, answers);
    for question in questions {
        let question = question?;
        let repeats = question.repeats.len();

        let size = match worker.call(&Instruction::Measure(question)) {
            Ok(Event::Measured(size)) => size,
            Ok(other) => bail!("the worker sent {other:?} out of turn"),
            // The finding gets its error when it is asked, and the engine dies on it again.
            Err(_) => {
                worker = reload(setup)?;
                Some(Size { own_tokens: 0, shared_tokens: 0, prompt_tokens: 0 })
            }
        };

        sizes.push(size);
        progress.advance(repeats as u64);
    }
    Ok(Counted { worker, loaded, sizes })
}

impl Counted {
    pub fn start(self, setup: &Setup, mut demand: Demand, seal: &Seal) -> Result<Launched> {
        let Self { mut worker, loaded, .. } = self;
        let (segment, placement) =
            start(&mut worker, setup, &demand, seal.clone().and(loaded.seal), loaded.load_s)?;
        demand.parallel = Some(placement.parallel);
        Ok(Launched { worker, segment, placement, adds_bos: loaded.adds_bos, demand })
    }
}

/// In a worker, because a broken driver can end the process that asks it.
pub fn survey() -> Result<Survey> {
    match Worker::spawn(None)?.call(&Instruction::Survey)? {
        Event::Surveyed(survey) => Ok(survey),
        other => bail!("the worker sent {other:?} out of turn"),
    }
}

/// The check runs in a worker, because a faulty kernel can end the process that runs it.
pub fn check_kernels() -> Result<Option<KernelChecks>> {
    match Worker::spawn(None)?.call(&Instruction::CheckKernels)? {
        Event::KernelsChecked(checks) => Ok(checks),
        other => bail!("the worker sent {other:?} out of turn"),
    }
}

/// Replaces a worker that died. The segment holds what that took.
pub fn relaunch(setup: &Setup, demand: &Demand) -> Result<(Worker, Segment)> {
    let (mut worker, loaded) = load(setup)?;
    let (segment, _) = start(&mut worker, setup, demand, loaded.seal, loaded.load_s)?;
    Ok((worker, segment))
}

pub fn warn_of_unused_gpu(setup: &Setup, placement: &Placement) {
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

pub fn cannot_run(setup: &Setup) -> String {
    format!("cannot run {}", Path::new(&setup.weights).display())
}

/// A worker that has the model's vocabulary.
pub fn load(setup: &Setup) -> Result<(Worker, Loaded)> {
    let engine = setup.hardware.engine;
    let mut worker = Worker::spawn((engine == Kind::Candle).then(|| setup.hardware.threads()))?;
    let event = worker
        .call(&Instruction::Load(Box::new(setup.clone())))
        .map_err(blame_template)
        .with_context(|| cannot_run(setup))?;
    let Event::Loaded(loaded) = event else { bail!("the worker sent {event:?} out of turn") };
    ensure!(loaded.engine_build == engine.build()?, "airgauge was replaced while it ran");
    Ok((worker, loaded))
}

/// No limit of the library's stops a value that holds itself, and nothing else recurses.
fn blame_template(died: Died) -> anyhow::Error {
    const CAUSE: &str = "one of its values nests without end";
    match died.0.contains("overflowed its stack") {
        true => anyhow!("the chat template failed; --template FILE replaces it: {CAUSE}"),
        false => died.into(),
    }
}

/// The same after one died on a finding. If an empty one kills it too, then all would.
pub fn reload(setup: &Setup) -> Result<Worker> {
    let mut worker = load(setup)?.0;
    let empty = Question::new("", "{}", vec![1]);
    if setup.settings.triage().is_some() {
        worker.call(&Instruction::Measure(empty)).with_context(|| cannot_run(setup))?;
    }
    Ok(worker)
}

fn start(
    worker: &mut Worker,
    setup: &Setup,
    demand: &Demand,
    seal: Seal,
    load_s: f64,
) -> Result<(Segment, Placement)> {
    match worker.call(&Instruction::Start(*demand)).with_context(|| cannot_run(setup))? {
        Event::Started { placement, allocation_s, warmup_s } => Ok((
            Segment::new((*placement).clone(), seal, load_s + allocation_s, warmup_s),
            *placement,
        )),
        other => bail!("the worker sent {other:?} out of turn"),
    }
}
