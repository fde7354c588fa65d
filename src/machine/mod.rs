//! The machine and its operating system. Nothing outside this module assumes Linux.

pub mod files;
mod hardware;
mod seal;

pub use hardware::{Host, available_memory, check_processor, default_threads, peak_memory};
pub use seal::Seal;
