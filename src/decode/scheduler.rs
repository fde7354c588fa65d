//! Keeps the engine's batch full. Jobs that are all there at the start always make the same batches.

use std::time::Instant;

use anyhow::Result;

use super::{
    Clock, Form, Job, Output,
    batch::{Batch, PREFIX},
};
use crate::engine::{Engine, Feed, Limits, Token};

pub struct Scheduler {
    engine: Box<dyn Engine>,
    prefix: Vec<Token>,
}

impl Scheduler {
    /// Computes the prefix, and warms up with one step of a full batch.
    pub fn new(mut engine: Box<dyn Engine>, prefix: Vec<Token>) -> Result<Self> {
        let Limits { parallel, step_tokens, .. } = engine.limits();
        for (index, tokens) in prefix.chunks(step_tokens).enumerate() {
            let position = index * step_tokens;
            engine.step(&[Feed { sequence: PREFIX, position, tokens, wants_logits: false }])?;
        }
        let sequences = 1..=parallel.min(step_tokens);
        let feed =
            |sequence| Feed { sequence, position: prefix.len(), tokens: &[0], wants_logits: true };
        sequences.clone().for_each(|sequence| engine.copy_sequence(PREFIX, sequence));
        engine.step(&sequences.clone().map(feed).collect::<Vec<_>>())?;
        sequences.into_iter().try_for_each(|sequence| engine.drop_sequence(sequence))?;
        Ok(Self { engine, prefix })
    }

    /// The engine, with nothing in its cache.
    pub fn into_engine(mut self) -> Result<Box<dyn Engine>> {
        self.engine.drop_sequence(PREFIX).map(|()| self.engine)
    }

    /// Answers every job. A job is taken from `jobs` when it is admitted to the batch.
    pub fn run<Key: Clone + Send>(
        &mut self,
        form: &Form,
        jobs: impl Iterator<Item = Job<Key>>,
        emit: impl FnMut(Output<Key>) -> Result<()>,
    ) -> Result<()> {
        self.run_by(&Instant::now(), form, jobs, emit)
    }

    /// Jobs must come in the order of their arrival.
    pub fn run_by<Key: Clone + Send>(
        &mut self,
        clock: &dyn Clock,
        form: &Form,
        jobs: impl Iterator<Item = Job<Key>>,
        mut emit: impl FnMut(Output<Key>) -> Result<()>,
    ) -> Result<()> {
        let mut batch = Batch::new(&mut *self.engine, form, clock);
        let mut jobs = jobs.fuse().peekable();
        loop {
            batch.start_waiting_repeats()?;
            batch.finished.drain(..).try_for_each(&mut emit)?;
            while batch.has_room() {
                let Some(job) = jobs.next_if(|job| batch.meets(job)) else { break };
                batch.admit(job, &self.prefix);
            }
            if batch.is_idle() {
                return Ok(());
            }
            batch.step()?;
        }
    }
}
