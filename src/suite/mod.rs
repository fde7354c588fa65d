//! Findings, their labels and the answers given to them, and the files that hold them.

mod answer;
pub(crate) mod audit;
mod bundled;
mod case;
mod class;
mod error;
mod fields;
mod finding;
mod import;
mod join;
mod label;
mod label_map;
mod read;
mod selection;
mod severity;
mod thin;

#[cfg(test)]
mod tests;

pub use answer::{Answer, read_verdicts};
pub use class::Class;
pub use error::Error;
pub use finding::Finding;
pub use label::{Label, read_labels};
pub use selection::read;
pub use severity::Severity;

pub(crate) use bundled::bundled;
pub(crate) use finding::for_each_stored;
pub(crate) use import::{ImportOptions, Intake};
pub(crate) use join::{JoinOptions, JoinReport, Joiner};
pub(crate) use label::read_labels_with;
pub(crate) use label_map::{LabelMap, Words};
pub(crate) use read::{for_each_record, read_text};
pub(crate) use selection::{Selected, Selection};
