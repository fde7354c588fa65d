//! Many runs from one plan, on this machine or under Slurm.
//!
//! A `Sweep` has a `Job` for each combination in its plan. A job is one or more `Invocation`s of
//! `airgauge run`, which `local` runs here and `slurm` submits.

mod job;
pub mod local;
mod plan;
pub mod slurm;

pub use job::{Invocation, Job};
pub use plan::Sweep;
