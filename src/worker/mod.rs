//! The process that holds the model. llama.cpp aborts on some input, and then only this process is lost.
//!
//! A `Setup` says which model to load and how to ask it. `ModelProcess` is a worker that has read the
//! model's vocabulary: it shows prompts, counts tokens and makes the `Plan` for some `Texts`.
//! `Runner` starts the engine and gets every answer of that plan, through any number of restarts.
//! `serve` is the worker's own side, and `protocol` is what the two sides say to each other.

pub mod bench;
mod counting;
mod matrix;
mod model_process;
pub mod plan;
mod process;
mod protocol;
mod runner;
mod serve;
mod setup;
mod supervisor;
mod texts;
mod tuning;
mod watch;

pub use model_process::ModelProcess;
pub use process::{check_kernels, quantize, survey};
pub use protocol::COMMAND;
pub use runner::{Runner, Update};
pub use serve::serve;
pub use setup::Setup;
pub use texts::{Pending, Texts};
