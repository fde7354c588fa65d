//! What runs and benchmarks show, alone and side by side. This is data; `report` has the words.

pub mod audit;
pub mod audit_baseline;
pub mod audit_series;
pub mod baseline;
mod board;
pub mod cascade;
mod entry;
mod gates;
pub mod machines;
mod names;
mod need;
mod study;
mod summary;

pub use board::{Board, Leader};
pub use entry::Entry;
pub use gates::Gates;
pub use need::{Need, Sizing};
pub use study::{PublishedAudit, Study};
pub use summary::{Queued, Summary};
