//! The worker's half of `models imatrix`.

use std::io::BufWriter;

use anyhow::{Context, Result, bail};

use super::{
    protocol::{Event, MatrixOrder},
    setup::Setup,
};
use crate::{
    engine::{Demand, Engine, Feed, Sequence, Token},
    machine::files,
    task::Triage,
};

const STEP_TOKENS: usize = 512;
const INSTRUCTIONS: Sequence = 0;
const FINDING: Sequence = 1;

/// Writes the matrix, and returns how many tokens made it. The instructions count once, or they
/// would outweigh the findings.
pub fn make(setup: &Setup, triage: &Triage, order: MatrixOrder, tell: fn(Event)) -> Result<usize> {
    let mut prompts = Vec::new();
    for question in &order.questions {
        match triage.job(question) {
            Ok(job) => prompts.push(job.prompt),
            Err(failure) => bail!("{}: {}", question.id, failure.message),
        }
    }
    let demand = Demand {
        own_tokens: prompts.iter().map(|prompt| triage.unshared(prompt)).max().unwrap_or(1),
        step_tokens: setup.hardware.step_tokens.or(Some(STEP_TOKENS)),
        streams: 1,
        sums_columns: true,
        ..setup.demand(triage.prefix.len())
    };
    let (mut engine, _) = setup.open()?.start(&demand)?;

    let mut tokens = triage.prefix.len();
    read(&mut *engine, INSTRUCTIONS, 0, &triage.prefix, tell)?;
    for prompt in &prompts {
        let shared = prompt.len() - triage.unshared(prompt);
        if shared > 0 {
            engine.copy_sequence(INSTRUCTIONS, FINDING);
        }
        read(&mut *engine, FINDING, shared, &prompt[shared..], tell)?;
        tokens += prompt.len() - shared;
        engine.drop_sequence(FINDING)?;
        tell(Event::Admitted);
    }

    let sums = engine.take_column_sums().context("this engine makes no importance matrix")?;
    let file = files::private().write(true).truncate(true).open(order.path())?;
    sums.write(&mut BufWriter::new(file), order.marks, prompts.len(), tokens)?;
    Ok(tokens)
}

/// Appends the tokens to a sequence that holds `start` tokens so far.
fn read(
    engine: &mut dyn Engine,
    sequence: Sequence,
    start: usize,
    tokens: &[Token],
    tell: fn(Event),
) -> Result<()> {
    let mut position = start;
    for step in tokens.chunks(engine.limits().step_tokens) {
        engine.step(&[Feed::new(sequence, position, step, false)])?;
        position += step.len();
        tell(Event::Stepped);
    }
    Ok(())
}
