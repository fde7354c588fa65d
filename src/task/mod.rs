//! What a model is asked: from a finding to a prompt, and from an answer to a record.
//!
//! A `Question` is a finding or a part of a project. A `Solver`, which is a `Triage` or an `Auditor`,
//! puts it to one model under a `Prompt`. What comes back is a `Reply`.

mod audit;
mod chat;
mod plain_text;
mod probes;
mod prompt;
mod reply;
mod thinking;
mod triage;
pub mod vendor;

#[cfg(all(test, feature = "llama-cpp", feature = "candle", feature = "fetch"))]
mod tests;

use std::{ops::Deref, sync::Arc};

use anyhow::{Result, bail};

use crate::{
    decode::Scheduler,
    engine::{Token, Tokenizer},
    record::{Failure, Record, Settings, TaskSettings},
};

pub use audit::{Auditor, Parts};
pub use probes::PROBES;
pub use prompt::Prompt;
pub use reply::{Embedding, Reply};
pub use triage::{FindingKey, Question, Shown, Triage, settings};

/// The version rises when a release changes what a task makes of the same prompt and settings.
pub fn version(task: &TaskSettings, template: &str) -> u32 {
    let of_task = match task {
        TaskSettings::Triage(_) => triage::VERSION,
        TaskSettings::Audit { .. } => audit::VERSION,
    };
    of_task.max(thinking::version(template))
}

/// A task, made ready for one model.
pub trait Solver {
    /// The tokens that every prompt starts with.
    fn prefix(&self) -> &[Token];

    fn show(&self, question: &Question) -> Result<Shown, Failure>;

    /// The cache cells that a question and its answer may need beside the prefix, and the tokens
    /// that others could share. It is `None` for a question that will get an error.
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

/// The solver that some settings ask for.
pub enum AnySolver {
    Triage(Triage),
    Audit(Auditor),
}

impl AnySolver {
    pub fn new(
        tokenizer: Arc<dyn Tokenizer>,
        template: &str,
        prompt: &Prompt,
        settings: &Settings,
        context: usize,
    ) -> Result<Self> {
        Ok(match settings.task {
            TaskSettings::Triage(_) => {
                Self::Triage(Triage::new(tokenizer, template, prompt, settings, context)?)
            }
            TaskSettings::Audit { .. } => {
                Self::Audit(Auditor::new(tokenizer, template, prompt, settings)?)
            }
        })
    }

    pub fn triage(&self) -> Result<&Triage> {
        match self {
            Self::Triage(triage) => Ok(triage),
            Self::Audit(_) => bail!("this is for triage, and not for audits"),
        }
    }

    pub fn auditor(&self) -> Result<&Auditor> {
        match self {
            Self::Audit(auditor) => Ok(auditor),
            Self::Triage(_) => bail!("this is for audits, and not for triage"),
        }
    }
}

impl Deref for AnySolver {
    type Target = dyn Solver;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Triage(triage) => triage,
            Self::Audit(auditor) => auditor,
        }
    }
}
