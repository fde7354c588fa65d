//! What is stored: the run directory (`docs/runs.md`), benchmarks, policies and publications.

mod asked;
pub mod audit;
pub mod benchmark;
pub mod cost;
pub mod document;
mod journal;
mod manifest;
pub mod policy;
pub mod publication;
mod segment;
mod shape;
mod shard;
mod speed;
mod stored;
mod verdict;
mod writer;

#[cfg(test)]
mod tests;

pub use asked::{Asked, SuiteContents, labels_digest};
pub use cost::{Cost, Energy, Prices, TokenPrices};
pub use manifest::{
    AuditSettings, CacheType, Identity, Manifest, Mode, ModelSummary, Named, Settings, Status,
    Strategy,
};
pub use policy::Policy;
pub use segment::{Buffer, Placement, Segment};
pub use shape::SuiteShape;
pub use shard::{Shard, merge};
pub use speed::{Rates, Speed, Spread};
pub use stored::StoredRun;
pub use verdict::{
    CutOff, Failure, FailureKind, Probabilities, Record, Timing, Tokens, Truncation, Turn,
};
pub use writer::{Destination, RunWriter};

const MANIFEST: &str = "run.json";
const SUITE: &str = "suite.jsonl";
const SEGMENTS: &str = "segments.jsonl";
const VERDICTS: &str = "verdicts.jsonl";
const REPORTS: &str = "reports.jsonl";
pub const LOCK: &str = "writer.lock";
