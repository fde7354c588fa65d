//! Measures how well and how fast open-weights models triage security findings, with no network.
//!
//! The library is the scoring engine: [`suite`] reads findings, labels and verdicts, and [`score`]
//! scores them. With `default-features = false` it needs no C++ toolchain. Everything else is the
//! `airgauge` command.

#![warn(missing_docs)]
// A build without an engine or a downloader leaves their helpers unused.
#![cfg_attr(
    not(all(feature = "llama-cpp", feature = "candle", feature = "fetch")),
    allow(dead_code, unused_imports)
)]

pub mod score;
pub mod suite;

mod cli;
mod decode;
mod digest;
mod doctor;
mod engine;
mod exchange;
mod label;
mod machine;
mod model;
mod progress;
mod record;
mod report;
mod run;
mod task;
#[cfg(test)]
mod testing;

#[doc(hidden)]
pub use cli::main as command_line;
