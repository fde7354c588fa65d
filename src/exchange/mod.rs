//! What crosses the air gap: bundles come in, publications go out, and both can be signed.
//!
//! A `bundle::Bundle` writes a tar file that starts with `Sums`, the digests of its files.
//! `install::Opened` checks such a file, and `install` puts its contents into the model store.
//! `publish` picks what may leave from a run, and `proof` signs and verifies runs and files with
//! the keys of `signing`. A check that fails is a `Mismatch`.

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
