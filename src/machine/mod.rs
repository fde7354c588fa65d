//! The machine and its operating system. Nothing outside this module assumes Linux.

pub mod files;
mod hardware;
mod process;
mod seal;

pub use hardware::{Host, available_memory, check_processor, default_threads, peak_memory};
pub use process::exit_at_once;
pub use seal::Seal;
