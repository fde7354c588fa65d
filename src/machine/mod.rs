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
#[cfg(not(feature = "portable"))]
pub use hardware::check_processor;
pub use hardware::{
    Host, available_memory, default_threads, forget_peak_memory, peak_memory, vector_instructions,
};
pub use process::{LIBRARIES, exit_at_once, library_folder};
pub use seal::Seal;
pub use strain::Strain;
pub use tier::Tier;
