//! The hardware benchmark: the worker's half.

mod rig;
mod round;
mod scenarios;
#[cfg(test)]
mod tests;
mod workload;

use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Setup;
use crate::{
    decode::{Clock, argmax},
    engine::{Engine, Feed, Token},
    machine::{Strain, energy::Meter},
    record::{Record, SuiteShape, benchmark::Measurements},
    task::{Question, Triage},
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub time_s: f64,
    pub p95_s: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub terms: Terms,
    pub parallel: Option<usize>,
    pub questions: Vec<Question>,
    /// With this, the questions only lend their text to prompts of its lengths.
    pub shape: Option<SuiteShape>,
}

pub fn measure(
    setup: &Setup,
    triage: &Triage,
    order: Order,
    note: &dyn Fn(String),
) -> Result<(Measurements, Vec<Record>)> {
    let meter = Meter::open();
    let (questions, trunk) = match &order.shape {
        Some(shape) => workload::shaped(triage, &order.questions, shape)?,
        None => (order.questions, Vec::new()),
    };
    let work = workload::Workload::new(triage, questions, setup.demand(triage.prefix.len()), note)?;
    let work = work.sharing(trunk);
    let (model, clock) = (setup.open()?, Instant::now());
    let rig = rig::Rig::start(&*model, &work, &clock, &meter)?;
    meter.restrict_to(&rig.placement.gpu_addresses);
    let strain = Strain::watch(&rig.placement.gpu_addresses);
    let (mut measured, records) =
        scenarios::measure(rig, order.terms, order.parallel, setup.settings.seed, note)?;
    measured.warnings.extend(strain.warnings(measured.placement.threads));
    Ok((measured, records))
}

/// Seconds of prefill and of decoding. The prompt's last logits give the first token.
pub fn time_one(
    engine: &mut dyn Engine,
    clock: &dyn Clock,
    prompt: &[Token],
    answer_tokens: usize,
) -> Result<(f64, f64)> {
    let step_tokens = engine.limits().step_tokens;
    let (mut position, mut next) = (0, 0);
    let mut feed = |engine: &mut dyn Engine, tokens: &[Token]| -> Result<Option<Token>> {
        let wants_logits = position + tokens.len() >= prompt.len();
        let rows = engine.step(&[Feed::new(0, position, tokens, wants_logits)])?;
        position += tokens.len();
        Ok(rows.first().and_then(|row| argmax(row)).map(|token| token as Token))
    };
    let began = clock.now();
    for tokens in prompt.chunks(step_tokens) {
        next = feed(engine, tokens)?.unwrap_or(next);
    }
    let prefill_s = clock.now() - began;
    for _ in 1..answer_tokens {
        next = feed(engine, &[next])?.context("the model's output is not a number")?;
    }
    let decode_s = clock.now() - began - prefill_s;
    engine.drop_sequence(0).map(|()| (prefill_s, decode_s))
}
