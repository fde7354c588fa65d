//! Checks a device's probabilities against those of llama.cpp on the CPU.

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::{
    Request,
    launch::load,
    obtain,
    plan::Plan,
    texts::Texts,
    worker::{Event, Instruction, Setup},
};
use crate::{
    engine::{Demand, Device, Hardware, KernelChoice, Kind},
    machine::Seal,
    record::{CacheType, Placement, Settings},
    task::Question,
};

pub const TOLERANCE: f64 = 0.03;
/// Steps this small use the kernels that decode, which are not those that prefill.
const SMALL_STEP: usize = 4;

#[derive(Serialize)]
pub struct SelfTest {
    pub passed: bool,
    pub model: String,
    pub engine: &'static str,
    pub placement: Placement,
    pub tolerance: f64,
    pub findings: usize,
    /// The largest difference in any probability, the mass outside the classes included.
    pub batched_difference: f64,
    pub small_step_difference: f64,
}

pub fn run(request: &Request, seal: &Seal) -> Result<SelfTest> {
    let spool = request.spool()?;
    let all: Vec<_> = spool.questions(|_| vec![1])?.collect::<Result<_>>()?;
    let weights = obtain(request.model()?, Kind::LlamaCpp)?;
    let tested = request.setup(&weights)?;
    let reference = Setup {
        hardware: Hardware {
            device: Device::Cpu,
            kernels: KernelChoice::LlamaCpp,
            threads: request.hardware.threads,
            ..Hardware::default()
        },
        settings: Settings { cache_type: CacheType::F16, ..tested.settings.clone() },
        ..tested.clone()
    };
    let (batched, placement) = rate(&tested, seal, &all, None)?;
    let (small_steps, _) = rate(&tested, seal, &all[..2], Some(SMALL_STEP))?;
    let (expected, _) = rate(&reference, seal, &all, Some(512))?;
    let difference = |got: &[f64]| {
        got.iter().zip(&expected).map(|(got, expected)| (got - expected).abs()).fold(0.0, f64::max)
    };
    let (batched_difference, small_step_difference) =
        (difference(&batched), difference(&small_steps));
    Ok(SelfTest {
        passed: batched_difference.max(small_step_difference) <= TOLERANCE,
        model: weights.summary.name,
        engine: request.hardware.engine.name(),
        placement,
        tolerance: TOLERANCE,
        findings: all.len(),
        batched_difference,
        small_step_difference,
    })
}

/// Four probabilities for each question. With a size of step, it takes one question at a time.
fn rate(
    setup: &Setup,
    seal: &Seal,
    questions: &[Question],
    step_tokens: Option<usize>,
) -> Result<(Vec<f64>, Placement)> {
    let texts = Texts::of(questions.iter().cloned().map(Ok))?;
    let (counted, plan) = Plan::new(setup, load(setup)?, &texts, &|_| vec![1])?;
    let longest = plan.classes.last().expect("there is a class").demand;
    let demand = Demand {
        step_tokens,
        parallel: step_tokens.map(|_| 1),
        streams: questions.len(),
        ..longest
    };
    let mut launched = counted.start(setup, demand, seal)?;
    for request in questions.iter().cloned().map(Instruction::Ask).chain([Instruction::Drain]) {
        launched.worker.send(&request);
    }
    let mut records = Vec::new();
    while records.len() < questions.len() {
        if let Some(Event::Answered { record, .. }) = launched.worker.poll()? {
            records.push(record);
        }
    }
    let mut rated = Vec::new();
    for question in questions {
        let record = records
            .iter()
            .find(|record| record.id == question.id)
            .context("an answer is missing")?;
        let Some((odds, outside)) =
            record.verdict().and_then(|said| said.probabilities.zip(said.outside_mass))
        else {
            bail!("on {}: {}", launched.placement.device, record.words().unwrap_or_default());
        };
        rated.extend([odds.tp, odds.inc, odds.fp, outside]);
    }
    Ok((rated, launched.placement))
}
