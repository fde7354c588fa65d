//! The process that holds the model. llama.cpp aborts on some input, and then only this is lost.
//!
//! The command and the worker exchange JSON Lines over the worker's standard input and output.

pub mod bench;
mod handle;
mod serve;
mod setup;
mod watch;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::{
    decode::Pace,
    engine::{Demand, KernelChecks, Survey},
    machine::Seal,
    project::View,
    record::{Placement, Record, benchmark::Measurements},
    suite::Probabilities,
    task::{Parts, Question, Shown},
};
use bench::Order;

pub use handle::{Died, Worker};
pub use serve::serve;
pub use setup::Setup;

/// The hidden subcommand that makes this program a worker.
pub const COMMAND: &str = "worker";

/// `Quantize`, `Survey` or `CheckKernels` alone; or `Load`, which reads only the vocabulary, any of `CheckDevices`,
/// `Split`, `Show` and `Measure`, then `Bench`, `SumColumns`, or `Start`, perhaps `Probe` and `Pace`, and rounds of
/// `Ask`s and `Drain`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Instruction {
    Quantize {
        from: OsString,
        to: OsString,
        quantization: String,
        matrix: Option<OsString>,
    },
    Survey,
    CheckKernels,
    Load(Box<Setup>),
    CheckDevices,
    Show(Question),
    Measure(Question),
    Split(View),
    Bench(Order),
    /// Writes an importance matrix.
    SumColumns {
        questions: Vec<Question>,
        marks: String,
        to: OsString,
    },
    Start(Demand),
    Probe,
    /// Times a little work of at most so many tokens.
    Pace(usize),
    Ask(Question),
    /// No more questions follow in this round.
    Drain,
}

impl Instruction {
    /// What to tell the user of one that may take minutes.
    fn long_task(&self) -> Option<&'static str> {
        match self {
            Self::Quantize { .. } => Some("Quantizing"),
            Self::Start(_) => Some("Loading the model and reading the instructions"),
            Self::Probe => Some("Warming up on the test findings"),
            _ => None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Quantized,
    Surveyed(Survey),
    KernelsChecked(Option<KernelChecks>),
    DevicesChecked,
    Shown(Result<Shown, String>),
    Loaded(Loaded),
    /// `None` for a finding that will get an error.
    Measured(Option<Size>),
    Split(Parts),
    Started {
        placement: Box<Placement>,
        allocation_s: f64,
        warmup_s: f64,
    },
    Probed(Vec<Probabilities>),
    Paced(Pace),
    /// The oldest question that was not yet admitted is now in the engine's hands.
    Admitted,
    Answered {
        record: Box<Record>,
        peak_memory: Option<u64>,
    },
    Drained,
    Summed {
        tokens: usize,
    },
    /// The engine is getting on. It comes at most once a second, between the others.
    Stepped,
    /// A line of progress.
    Noted(String),
    /// With the first answer to each finding that was reached.
    Benched(Box<Measurements>, Vec<Record>),
    /// The worker's last word.
    Failed(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Size {
    /// The cache cells that a question needs beside the instructions.
    pub own_tokens: usize,
    pub prompt_tokens: usize,
    /// How many tokens its prompt shares with the last one that was measured.
    pub shared_tokens: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub seal: Seal,
    pub engine_build: String,
    pub adds_bos: bool,
    pub shared_tokens: usize,
    pub probe_cells: usize,
    pub load_s: f64,
}
