//! Findings, their labels and the answers given to them, and the files that hold them.
//!
//! A suite is a list of `Finding`s. Each has evidence, which a model is shown, and a `Label`, which
//! holds what is known to be true, such as its `Class`. An `Answer` is what a model said of one
//! finding. `Fields` reads those types from a file's records, `Cases` groups the findings that
//! count once in an interval, and `Sampler` merges duplicates and draws samples.

mod answer;
mod bundled;
pub(crate) mod case;
mod class;
mod duplicate;
mod field_order;
mod fields;
mod finding;
pub(crate) mod incident;
mod label;
mod label_map;
mod lean;
mod likeness;
mod marks;
pub(crate) mod periods;
mod probabilities;
mod recipe;
mod rows;
mod sample;
mod severity;
pub(crate) mod stash;
pub(crate) mod time;

#[cfg(test)]
mod tests;

pub use answer::{Answer, read_verdicts};
pub use class::Class;
pub use finding::Finding;
pub use label::{Label, read_labels};
pub use probabilities::Probabilities;
pub use severity::Severity;

pub(crate) use bundled::{bundled, bundled_names, open};
pub(crate) use field_order::{FieldCounter, FieldOrder};
pub(crate) use fields::{DistinctIds, Fields};
pub(crate) use finding::{Original, UNSEEN, WITHHELD_TEXT, map_stored};
pub(crate) use label::read_labels_with;
pub(crate) use label_map::{ClassNames, FieldLabel, LabelMap, is_same_word};
pub(crate) use marks::{FindingMarks, Marks};
pub(crate) use recipe::{DateOrder, RECIPE, Recipe};
pub(crate) use rows::for_each_row;
pub(crate) use sample::{Dedupe, Draw, Sampler};
