//! Measures how well and how fast open-weights models triage security findings, with no network.
//!
//! The library is the scoring engine: [`suite`] reads findings, labels and verdicts, [`Run`] opens
//! a run directory, and [`score`] scores them. With `default-features = false` it needs no C++
//! toolchain. Everything else is the `airgauge` command.

#![warn(missing_docs)]
// A build without an engine or a downloader leaves their helpers unused.
#![cfg_attr(
    not(all(feature = "llama-cpp", feature = "candle", feature = "fetch")),
    allow(dead_code, unused_imports)
)]

// These shadow the standard macros, so that every message goes through `text::say`.
#[cfg(feature = "cli")]
macro_rules! eprint {
    ($($words:tt)*) => { $crate::text::say(&format!($($words)*)) };
}
#[cfg(feature = "cli")]
macro_rules! eprintln {
    ($($words:tt)*) => { $crate::text::say(&(format!($($words)*) + "\n")) };
}

pub mod score;

/// Findings, their labels and the answers given to them, and the files that hold them.
// Put together here, since `read` takes scanners' reports too, and so lies above the rest.
pub mod suite {
    #[path = "mod.rs"]
    mod contents;

    pub use contents::*;

    pub use crate::{import::read, read::Error};
}

pub use record::Run;

mod digest;
mod import;
mod machine;
mod migrate;
mod precedent;
mod project;
mod read;
mod record;
mod text;

#[cfg(feature = "cli")]
mod analysis;
#[cfg(feature = "cli")]
mod answer;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod decision;
#[cfg(feature = "cli")]
mod decode;
#[cfg(feature = "cli")]
mod doctor;
#[cfg(feature = "cli")]
mod engine;
#[cfg(feature = "cli")]
mod exchange;
#[cfg(test)]
mod fuzzing;
#[cfg(feature = "cli")]
mod job;
#[cfg(feature = "llama-cpp")]
mod kernels;
#[cfg(feature = "cli")]
mod label;
#[cfg(feature = "cli")]
mod learn;
#[cfg(feature = "cli")]
mod ledger;
#[cfg(feature = "cli")]
mod model;
#[cfg(feature = "cli")]
mod obtain;
#[cfg(feature = "cli")]
mod policy;
#[cfg(feature = "cli")]
mod progress;
#[cfg(feature = "cli")]
mod render;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod run;
#[cfg(feature = "cli")]
mod sweep;
#[cfg(feature = "cli")]
mod task;
#[cfg(test)]
mod testing;
#[cfg(feature = "cli")]
mod train;
#[cfg(feature = "cli")]
mod trial;
#[cfg(feature = "cli")]
mod worker;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as command_line;
