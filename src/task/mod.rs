//! What a model is asked: from a finding to a prompt, and from an answer to a record.

mod chat;
mod plain_text;
mod prompt;
mod thinking;
mod triage;
pub mod vendor;

#[cfg(all(test, feature = "llama-cpp", feature = "candle", feature = "fetch"))]
mod tests;

pub use prompt::Prompt;
pub use triage::{Asked, Question, Shown, Triage, settings};
