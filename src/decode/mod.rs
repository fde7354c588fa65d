//! From prompts to answers, above any engine: batching, prefix sharing, grammar, sampling, timing.
//!
//! A `Form` says what every answer looks like: an optional thought, a choice among a few options, and
//! then text under a grammar. The `Scheduler` takes `Submission`s, and gives an `Output` for each repeat.

mod account;
mod batch;
mod clock;
mod generation;
mod grammar;
mod pending_feed;
mod prefill;
mod pulse;
mod row;
mod sampling;
mod scheduler;
mod thought;
pub mod tree;
mod writer;

#[cfg(test)]
mod tests;

pub use clock::Clock;
pub use grammar::{AtLimit, Grammar};
pub use pulse::on_progress;
pub use sampling::{NOT_FINITE, Odds};
pub use scheduler::{Pace, Scheduler};
pub use thought::Thought;

use crate::{
    engine::Token,
    record::{Timing, Tokens},
};

/// What every answer looks like.
pub struct Form {
    /// If there is no thought, the choice is read from the prompt's last logits.
    pub thought: Option<Thought>,
    /// Each option's tokens. They differ in the first, which is the one that the model chooses.
    /// If there are no options, the engine gives states in place of logits, and those are the answer.
    pub options: Vec<Vec<Token>>,
    /// What follows the option. If there is no grammar, the answer ends at the choice.
    pub grammar: Option<Grammar>,
    pub temperature: f64,
}

impl Form {
    /// Whether an answer needs a sequence and steps of its own.
    pub fn decodes(&self) -> bool {
        self.thought.is_some() || self.grammar.is_some()
    }

    fn odds(&self, logits: &[f32]) -> Result<Odds, String> {
        Odds::of(self.options.iter().map(|option| option[0]), logits)
    }
}

pub struct Submission<Key> {
    pub key: Key,
    pub prompt: Vec<Token>,
    /// There is at least one repeat, and all share one pass over the prompt.
    pub repeats: Vec<Repeat>,
    /// Seconds from the start of the work until it is submitted.
    pub arrives_s: f64,
    /// How much of a conversation's prompt its next turn is expected to start with. Such a turn has one
    /// repeat. A copy of the cache is kept there, since it cannot be rewound.
    pub kept: Option<usize>,
    /// Rising lengths at which the jobs after this one leave its prompt.
    pub branches: Vec<usize>,
    /// Whether this job takes nothing from the jobs before it.
    pub starts_afresh: bool,
    /// What the text under the grammar is made to start with.
    pub lead: Vec<Token>,
}

impl<Key> Submission<Key> {
    pub fn new(key: Key, prompt: Vec<Token>, repeats: Vec<Repeat>) -> Self {
        Self {
            key,
            prompt,
            repeats,
            arrives_s: 0.0,
            kept: None,
            branches: Vec::new(),
            starts_afresh: false,
            lead: Vec::new(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Repeat {
    pub number: u32,
    pub seed: [u8; 32],
}

pub struct Output<Key> {
    pub key: Key,
    pub repeat: u32,
    pub answer: Result<Completion, String>,
    pub tokens: Tokens,
    pub timing: Timing,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Completion {
    pub thought: Vec<Token>,
    /// The thought reached its budget and was closed there.
    pub thought_cut: bool,
    /// An index into the form's options.
    pub choice: usize,
    pub odds: Odds,
    /// What was written under the grammar.
    pub text: Vec<u8>,
    /// The text reached its limit and was closed there.
    pub closed_early: bool,
    /// The engine's state, where the form has no options.
    pub state: Vec<f32>,
}
