//! The run directory: write, resume and read. `docs/runs.md` describes its files.

mod journal;
mod manifest;
mod segment;
mod speed;
mod stored;
mod verdict;
mod writer;

#[cfg(test)]
mod tests;

pub use manifest::{CacheType, Identity, Manifest, Mode, ModelSummary, Named, Settings, Status};
pub use segment::{Buffer, Placement, Segment};
pub use speed::{Speed, Spread};
pub use stored::{StoredRun, SuiteContents};
pub use verdict::{Failure, FailureKind, Probabilities, Record, Timing, Tokens, Truncation};
pub use writer::{Destination, RunWriter};

const MANIFEST: &str = "run.json";
const SUITE: &str = "suite.jsonl";
const SEGMENTS: &str = "segments.jsonl";
const VERDICTS: &str = "verdicts.jsonl";
const LOCK: &str = "writer.lock";
