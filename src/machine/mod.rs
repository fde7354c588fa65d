//! The machine and its operating system. Nothing outside this module assumes Linux.
//!
//! The library has only the types that a stored run names: `Host` describes the machine, `Tier` is
//! its class of hardware, and `Seal` says whether the network was shut off. The command also
//! measures with `energy::Meter` and `Interference`, writes through `files`, and cleans up through
//! `interrupt`.

#[cfg(feature = "cli")]
pub mod energy;
#[cfg(feature = "cli")]
pub mod files;
#[cfg(feature = "cli")]
mod gpus;
#[cfg(feature = "cli")]
mod hardware;
mod host;
#[cfg(feature = "cli")]
mod interference;
#[cfg(feature = "cli")]
pub mod interrupt;
#[cfg(feature = "cli")]
mod process;
mod seal;
mod tier;

#[cfg(all(feature = "cli", not(feature = "portable")))]
pub use hardware::check_processor;
pub use host::Host;
pub use seal::Seal;
pub use tier::Tier;
#[cfg(feature = "cli")]
pub use {
    gpus::{InstalledGpu, installed_gpus, make_device_files},
    hardware::{
        available_memory, default_threads, forget_peak_memory, peak_memory, prefer_huge_pages,
        vector_instructions,
    },
    interference::Interference,
    process::{
        LIBRARIES, end_with_us, exit_at_once, forbid_core_dumps, library_folder, memory_kills,
        processor_time,
    },
};
