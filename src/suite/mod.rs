//! Findings, their labels and the answers given to them, and the files that hold them.

mod answer;
mod bundled;
mod case;
mod class;
mod error;
mod fields;
mod finding;
mod json_stream;
mod label;
mod reader;
mod thor;

#[cfg(test)]
mod tests;

pub use answer::{Answer, read_verdicts};
pub use class::Class;
pub use error::Error;
pub use finding::Finding;
pub use label::{Label, read_labels};
pub use reader::read;

pub(crate) use bundled::bundled;
pub(crate) use json_stream::read_text;
pub(crate) use reader::{Intake, for_each_finding};
