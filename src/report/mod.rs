//! Results as people and programs read them.

pub mod benchmark;
pub mod intake;
pub mod machines;
pub mod need;
mod notes;
mod quality;
mod queue;
mod speed;
mod summary;
mod text;

pub use summary::Summary;
pub(crate) use text::row;
pub use text::{Page, binary_bytes, bytes, clipped, counted, printable};
