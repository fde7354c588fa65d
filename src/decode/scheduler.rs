//! Keeps the engine's batch full. Jobs that are all there at the start always make the same batches.

use std::{collections::VecDeque, time::Instant};

use anyhow::Result;

use super::{
    Clock, Form, Output, Submission,
    batch::{Batch, PREFIX},
    pulse,
};
use crate::engine::{Engine, Feed, Limits, Token};

pub struct Scheduler {
    engine: Box<dyn Engine>,
    prefix: Vec<Token>,
}

/// What a short trial showed of the engine's speed.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Pace {
    pub prefill_s_per_token: f64,
    pub decode_s_per_token: f64,
    /// How many tokens came before the tokens that were timed.
    pub depth: usize,
}

impl Scheduler {
    /// Times ever longer steps of at most `room` tokens, until one is long enough to trust.
    pub fn pace(&mut self, room: usize) -> Result<Pace> {
        const ENOUGH_S: f64 = 0.3;
        let most = room.min(self.engine.limits().step_tokens);
        let depth = self.prefix.len();
        let mut time = |count: usize| -> Result<f64> {
            self.engine.copy_sequence(PREFIX, 1);
            let began = Instant::now();
            self.engine.step(&[Feed::new(1, depth, &vec![0; count], true)])?;
            let seconds = began.elapsed().as_secs_f64();
            pulse::beat();
            self.engine.drop_sequence(1)?;
            Ok(seconds)
        };
        let decode_s_per_token = time(1)?.min(time(1)?);
        let mut count = most.min(32);
        loop {
            let seconds = time(count)?;
            if seconds >= ENOUGH_S || count == most {
                return Ok(Pace {
                    prefill_s_per_token: seconds / count as f64,
                    decode_s_per_token,
                    depth,
                });
            }
            count = most.min(4 * count);
        }
    }

    /// Computes the prefix, and warms up with one step of a full batch.
    pub fn new(mut engine: Box<dyn Engine>, prefix: Vec<Token>) -> Result<Self> {
        let Limits { parallel, step_tokens, .. } = engine.limits();
        for (index, tokens) in prefix.chunks(step_tokens).enumerate() {
            let position = index * step_tokens;
            engine.step(&[Feed::new(PREFIX, position, tokens, false)])?;
        }
        let sequences = 1..=parallel.min(step_tokens);
        let feed = |sequence| Feed::new(sequence, prefix.len(), &[0], true);
        for sequence in sequences.clone() {
            engine.copy_sequence(PREFIX, sequence);
        }
        engine.step(&sequences.clone().map(feed).collect::<Vec<_>>())?;
        for sequence in sequences {
            engine.drop_sequence(sequence)?;
        }
        Ok(Self { engine, prefix })
    }

    /// The engine, with nothing in its cache.
    pub fn into_engine(mut self) -> Result<Box<dyn Engine>> {
        self.engine.drop_sequence(PREFIX)?;
        Ok(self.engine)
    }

    /// Answers every job. A job is taken from `jobs` when it is admitted to the batch.
    pub fn run<Key: Clone + Send>(
        &mut self,
        form: &Form,
        jobs: impl Iterator<Item = Submission<Key>>,
        emit: impl FnMut(Output<Key>) -> Result<()>,
    ) -> Result<()> {
        self.run_by(&Instant::now(), form, jobs, emit)
    }

    /// Answers every job, with times by `clock`. Jobs must come in the order of their arrival.
    pub fn run_by<Key: Clone + Send>(
        &mut self,
        clock: &dyn Clock,
        form: &Form,
        jobs: impl Iterator<Item = Submission<Key>>,
        mut emit: impl FnMut(Output<Key>) -> Result<()>,
    ) -> Result<()> {
        self.converse(clock, form, jobs, |output| {
            emit(output)?;
            Ok(None)
        })
    }

    /// Answers every job, and lets `reply` follow an answer with the next turn of its conversation.
    /// Jobs must come in the order of their arrival.
    pub fn converse<Key: Clone + Send>(
        &mut self,
        clock: &dyn Clock,
        form: &Form,
        jobs: impl Iterator<Item = Submission<Key>>,
        mut reply: impl FnMut(Output<Key>) -> Result<Option<Submission<Key>>>,
    ) -> Result<()> {
        let mut batch = Batch::new(&mut *self.engine, form, clock);
        let mut jobs = jobs.fuse().peekable();
        let mut turns = VecDeque::new();
        loop {
            batch.start_waiting_repeats()?;
            for (output, kept_prefix) in std::mem::take(&mut batch.finished) {
                match (reply(output)?, kept_prefix) {
                    (Some(turn), kept_prefix) => turns.push_back((turn, kept_prefix)),
                    (None, Some(kept_prefix)) => batch.end_conversation(kept_prefix)?,
                    (None, None) => {}
                }
            }
            // Conversations go on before any begins, so that there are never more of them than streams.
            while batch.has_room() {
                let asked = clock.now();
                if turns.is_empty() && jobs.peek().is_some() {
                    batch.waited_s += clock.now() - asked;
                }
                if let Some((turn, kept_prefix)) = turns.pop_front() {
                    batch.admit(turn, &self.prefix, kept_prefix)?;
                } else if let Some(job) = jobs.next_if(|job| batch.wait_for_arrival(job)) {
                    batch.admit(job, &self.prefix, None)?;
                } else {
                    break;
                }
            }
            if batch.is_idle() {
                return batch.finish();
            }
            batch.step()?;
            pulse::beat();
        }
    }
}
