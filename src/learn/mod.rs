//! Learns verdicts from a site's labels: pure, with no engine. `docs/learning.md` gives the method.

mod course;
mod evidence;
mod model;
mod regression;
mod words;

#[cfg(test)]
mod tests;

pub use course::{Course, Tested};
pub use evidence::masked;
pub use model::{Example, Features, Model};
pub use words::{Influence, Weighty, Words};
