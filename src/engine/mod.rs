//! What an inference engine must do, and one module for each engine.

mod device;
#[cfg(feature = "llama-cpp")]
mod llama_cpp;
#[cfg(not(feature = "llama-cpp"))]
#[path = "absent.rs"]
mod llama_cpp;
#[cfg(test)]
pub mod stand_in;

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use device::Device;
pub use llama_cpp::{build, load, load_vocabulary, quantize};

use crate::record::Placement;

pub const NAME: &str = "llama-cpp";

/// The most answers in progress at once. llama.cpp allows 256 sequences, and two are set aside.
pub const MAX_PARALLEL: usize = 254;

pub type Token = u32;
pub type Sequence = usize;

pub trait Tokenizer: Send + Sync {
    /// Adds no token of its own. The text of a marker becomes that marker.
    fn tokenize(&self, text: &str) -> Vec<Token>;
    fn vocabulary(&self) -> &Vocabulary;
}

pub struct Vocabulary {
    /// By token.
    pub pieces: Vec<Piece>,
    pub bos: Option<Token>,
    pub eos: Option<Token>,
    pub adds_bos: bool,
}

pub struct Piece {
    pub bytes: Vec<u8>,
    /// A marker, such as the end of a turn or `</think>`, structures the conversation.
    pub is_marker: bool,
}

impl Vocabulary {
    pub fn bytes(&self, tokens: &[Token]) -> Vec<u8> {
        tokens.iter().flat_map(|token| &self.pieces[*token as usize].bytes).copied().collect()
    }
}

/// Loaded weights.
pub trait Model {
    fn tokenizer(&self) -> Arc<dyn Tokenizer>;
    /// Allocates all that the work will need, so that nothing runs out later.
    fn start(&self, demand: &Demand) -> Result<(Box<dyn Engine>, Placement)>;
}

/// The work that an engine is sized for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Demand {
    /// Tokens at the start of every prompt, which one more sequence holds.
    pub shared_tokens: usize,
    /// The most tokens that a sequence has beyond those, its answer included.
    pub own_tokens: usize,
    /// How many sequences could be kept busy.
    pub streams: usize,
    /// How many to keep busy at once. The engine chooses if the user did not.
    pub parallel: Option<usize>,
    pub decodes: bool,
    /// Whether one more sequence must hold a prompt while its repeats wait.
    pub forks: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Sequences are numbered from 0 to one below this.
    pub sequences: usize,
    /// The most sequences in one step.
    pub parallel: usize,
    pub step_tokens: usize,
    /// Whether one step should hold both prompts and answers.
    pub mixes: bool,
}

/// Tokens to append to one sequence.
pub struct Feed<'a> {
    pub sequence: Sequence,
    /// How many tokens the sequence has already.
    pub position: usize,
    pub tokens: &'a [Token],
    pub wants_logits: bool,
}

/// Sequences are only ever extended, copied whole and dropped whole: recurrent and sliding-window
/// caches cannot rewind.
pub trait Engine {
    fn limits(&self) -> Limits;
    /// Returns when the device is done, with the last token's logits for each feed that wants them.
    fn step(&mut self, feeds: &[Feed]) -> Result<Vec<&[f32]>>;
    /// `to` must be empty.
    fn copy_sequence(&mut self, from: Sequence, to: Sequence);
    fn drop_sequence(&mut self, sequence: Sequence) -> Result<()>;
}
