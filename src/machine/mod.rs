//! The machine and its operating system. Nothing outside this module assumes Linux.

pub mod energy;
pub mod files;
mod gpus;
mod hardware;
mod process;
mod seal;

pub use gpus::{InstalledGpu, installed_gpus};
pub use hardware::{
    Host, available_memory, check_processor, default_threads, peak_memory, vector_instructions,
};
pub use process::exit_at_once;
pub use seal::Seal;
