//! Analyses in words, as pages.

mod answers;
mod audit;
pub mod benchmark;
pub mod calibration;
mod estimate;
pub mod export;
mod gates;
mod in_force;
pub mod intake;
pub mod learning;
mod machines;
mod notes;
mod policy;
mod quality;
mod queue;
mod repeats;
mod speed;
mod study;
mod summary;

/// What a command prints, for people or with `--json`.
pub trait Printable {
    fn to_text(&self) -> String;
    fn to_json(&self) -> impl serde::Serialize;
}
