//! What a model is asked: from a finding to a prompt, and from an answer to a record.

mod audit;
mod chat;
mod plain_text;
mod probes;
mod prompt;
mod thinking;
mod triage;
pub mod vendor;

#[cfg(all(test, feature = "llama-cpp", feature = "candle", feature = "fetch"))]
mod tests;

use std::any::Any;

use anyhow::Result;

use crate::{
    decode::Scheduler,
    engine::Token,
    record::{Failure, Record, TaskSettings},
};

pub use audit::{Auditor, Parts};
pub use probes::PROBES;
pub use prompt::Prompt;
pub use triage::{FindingKey, Question, Shown, Triage, settings};

/// Rises when a release changes what a task makes of the same prompt and settings.
pub fn version(task: &TaskSettings, template: &str) -> u32 {
    let own = match task {
        TaskSettings::Triage(_) => triage::VERSION,
        TaskSettings::Audit { .. } => audit::VERSION,
    };
    own.max(thinking::version(template))
}

/// A task, made ready for one model.
pub trait Solver: Any + Send + Sync {
    /// The tokens that every prompt starts with.
    fn prefix(&self) -> &[Token];

    fn show(&self, question: &Question) -> Result<Shown, Failure>;

    /// The cache cells that a question and its answer may need beside the prefix, and the tokens
    /// that others could share. `None` for one that will get an error.
    fn cells(&self, question: &Question) -> Option<(usize, Vec<Token>)>;

    /// Does what needs no engine, ahead of `answer` and on another thread.
    fn prepare(&self, _: &mut Question) {}

    /// Reports a record for every repeat of every question.
    fn answer(
        &self,
        scheduler: &mut Scheduler,
        questions: &mut dyn Iterator<Item = Question>,
        report: &dyn Fn(Record),
    ) -> Result<()>;
}
