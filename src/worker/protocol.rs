//! What the command and its worker say to each other, as JSON Lines on the worker's standard input and output.

use std::{ffi::OsString, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{bench::Order, setup::Setup, tuning::Sample};
use crate::{
    engine::Demand,
    machine::Seal,
    project::View,
    record::Placement,
    task::{Question, Reply},
};

/// The hidden subcommand that makes this program a worker.
pub const COMMAND: &str = "worker";

/// Every instruction but `Ask` and `Drain` is answered by one `Event::Done`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Instruction {
    // Each of these three is a worker's only instruction.
    Quantize {
        from: OsString,
        to: OsString,
        quantization: String,
        matrix: Option<OsString>,
    },
    Survey,
    CheckKernels,

    /// Reads the model's vocabulary, and none of its weights.
    Load(Box<Setup>),
    // These follow `Load`.
    CheckDevices,
    Show(Vec<Question>),
    Measure(Vec<Question>),
    Split(View),
    Bench(Order),
    MakeMatrix(MatrixOrder),
    TryArrangements(Sample),

    /// Loads the weights, and sizes the engine for this demand.
    Start(Demand),
    /// Reads the instructions that all prompts share, and gives the seconds that took. It must follow `Start`.
    WarmUp,
    // These follow `WarmUp`.
    AnswerProbes,
    EmbedProbes,
    /// Times a little work of at most so many tokens.
    Pace(usize),
    Ask(Question),
    /// No more questions follow in this round.
    Drain,
}

impl Instruction {
    /// What the user is told during an instruction that may take minutes.
    pub fn long_task(&self) -> Option<&'static str> {
        match self {
            Self::Quantize { .. } => Some("Quantizing"),
            Self::Start(_) | Self::TryArrangements(_) => Some("Loading the model"),
            Self::WarmUp => Some("Reading the instructions"),
            Self::AnswerProbes | Self::EmbedProbes => Some("Warming up on the test findings"),
            _ => None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The result of an instruction. Its type is known to the method that sent the instruction.
    Done(Box<RawValue>),
    /// The oldest question that was not yet admitted is now in the engine's hands.
    Admitted,
    Answered {
        reply: Reply,
        peak_memory: Option<u64>,
    },
    Drained,
    /// The engine is making progress. This comes at most once a second.
    Stepped,
    /// A line of progress for the user.
    Noted(String),
    /// The worker ends after this error.
    Failed {
        cause: String,
        is_out_of_memory: bool,
    },
}

/// The result of `Instruction::Load`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub seal: Seal,
    pub engine_build: String,
    pub adds_bos: bool,
    /// How many tokens every prompt starts with.
    pub shared_tokens: usize,
    /// The cache cells that the longest test finding needs.
    pub probe_cells: usize,
    pub load_s: f64,
}

/// The result of `Instruction::Start`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    pub placement: Placement,
    pub allocation_s: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MatrixOrder {
    pub questions: Vec<Question>,
    /// The JSON of the findings' marks, which the matrix's file keeps.
    pub marks: String,
    pub to: OsString,
}

impl MatrixOrder {
    pub fn path(&self) -> PathBuf {
        PathBuf::from(&self.to)
    }
}
