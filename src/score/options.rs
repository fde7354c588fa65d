//! The options of scoring, and the error for labels or answers that it refuses.

use super::Points;

/// How to score.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Seeds the bootstrap.
    pub seed: u64,
    /// How many answers each finding should have, if more than the answers themselves show.
    pub repeats: u32,
    pub(crate) points: Points,
    /// Takes confidences and labels at their face value, as signed scores always have.
    pub(crate) as_recorded: bool,
}

/// Labels or answers that contradict themselves.
#[derive(Debug, thiserror::Error)]
#[error("the finding {id:?} {cause}")]
pub struct Error {
    id: String,
    cause: &'static str,
}

impl Error {
    pub(super) fn new(id: &str, cause: &'static str) -> Self {
        Self { id: id.to_owned(), cause }
    }
}
