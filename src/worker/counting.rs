//! Tokenizes a batch of questions on all of a worker's threads, before any engine runs.

use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use super::plan::Size;
use crate::{
    decode::tree,
    engine::Token,
    task::{AnySolver, Question, Shown},
};

const MOST_QUESTIONS_OF_A_BATCH: usize = 256;
const BYTES_OF_A_FULL_BATCH: usize = 1 << 20;

/// llama.cpp splits some texts with a pattern that recurses, so each thread gets a main thread's stack.
const STACK_BYTES: usize = 8 << 20;

/// Takes the questions of one instruction. The batch is empty when no question is left.
pub fn next_batch(questions: &mut impl Iterator<Item = Result<Question>>) -> Result<Vec<Question>> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    while batch.len() < MOST_QUESTIONS_OF_A_BATCH && bytes < BYTES_OF_A_FULL_BATCH {
        let Some(question) = questions.next().transpose()? else { break };
        bytes += question.evidence.len();
        batch.push(question);
    }
    Ok(batch)
}

pub struct TokenCounter<'a> {
    solver: &'a AnySolver,
    threads: ThreadPool,
    last_measured: Vec<Token>,
}

impl<'a> TokenCounter<'a> {
    pub fn new(solver: &'a AnySolver, threads: usize) -> Result<Self> {
        let threads =
            ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build()?;
        Ok(Self { solver, threads, last_measured: Vec::new() })
    }

    /// Gives each question's prompt, or why it has none.
    pub fn show(&self, questions: &[Question]) -> Vec<Result<Shown, String>> {
        let show = |question| self.solver.show(question).map_err(|failure| failure.message);
        self.threads.install(|| questions.par_iter().map(show).collect())
    }

    /// Gives `None` for a question that will get an error, and so needs no room.
    pub fn measure(&mut self, questions: &[Question]) -> Vec<Option<Size>> {
        let needs: Vec<_> = self
            .threads
            .install(|| questions.par_iter().map(|question| self.solver.cells(question)).collect());
        let mut size = |(cells, prompt): (usize, Vec<Token>)| {
            let shared_tokens = tree::shared_start(&self.last_measured, &prompt);
            let size = Size { cells, prompt_tokens: prompt.len(), shared_tokens };
            self.last_measured = prompt;
            size
        };
        needs.into_iter().map(|need| need.map(&mut size)).collect()
    }
}
