//! The machine and its operating system. Nothing outside this module assumes Linux.

pub mod energy;
pub mod files;
mod gpus;
mod hardware;
mod process;
mod seal;
mod strain;
mod tier;

pub use gpus::{InstalledGpu, installed_gpus};
pub use hardware::{
    Host, available_memory, check_processor, default_threads, forget_peak_memory, peak_memory,
    vector_instructions,
};
pub use process::exit_at_once;
pub use seal::Seal;
pub use strain::Strain;
pub use tier::Tier;
