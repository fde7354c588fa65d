//! What crosses the air gap: bundles come in, publications go out, and both can be signed.

mod archive;
pub mod bundle;
pub mod install;
pub mod proof;
pub mod publish;
pub mod signing;
mod sums;

/// Something is not what its digests or its signature say, as opposed to not being readable.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(pub String);

macro_rules! mismatch {
    ($($words:tt)*) => { anyhow::Error::from($crate::exchange::Mismatch(format!($($words)*))) };
}
use mismatch;
