//! Results as people and programs read them.

pub mod audit;
pub mod benchmark;
pub mod calibration;
mod chart;
pub mod export;
mod gates;
mod html;
pub mod intake;
pub mod machines;
mod markdown;
mod namesakes;
pub mod need;
mod notes;
mod page;
pub mod policy;
mod quality;
mod queue;
mod repeats;
pub mod sheet;
mod speed;
pub mod study;
mod summary;
mod terminal;
mod text;

pub use page::Page;
pub(crate) use page::row;
pub use summary::{RunFacts, Summary};
pub use text::{at_most, binary_bytes, bytes, clipped, counted, printable};
