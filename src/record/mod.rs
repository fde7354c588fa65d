//! Defines what is stored: the run directory (`docs/formats.md`), benchmarks and publications.
//!
//! A run has a `Manifest`, whose `Identity` is all that decides its answers, a `Segment` for each start,
//! and a `Record` for each answer. A locked `Destination` opens into the one `RunWriter`, and
//! `StoredRun` reads a run back.

#[cfg(feature = "cli")]
pub mod audit;
pub mod benchmark;
mod cache_type;
#[cfg(feature = "cli")]
pub mod change;
pub mod cost;
mod defaults;
pub mod document;
mod facts;
#[cfg(feature = "cli")]
mod folders;
mod identity;
mod journal;
#[cfg(feature = "cli")]
mod learned;
mod learning;
mod manifest;
#[cfg(feature = "cli")]
mod merge;
mod model;
mod outcome;
pub mod outside;
mod public;
pub mod publication;
mod run_suite;
mod segment;
mod settings;
mod shape;
mod shard;
mod shared;
mod speed;
mod stored;
#[cfg(feature = "cli")]
mod unanswered;
mod verdict;
#[cfg(feature = "cli")]
mod writer;

#[cfg(test)]
mod tests;

pub use cache_type::{CacheType, CellType};
pub use cost::{Cost, Energy, Prices, TokenPrices};
pub use defaults::Defaults;
pub use facts::RunFacts;
#[cfg(feature = "cli")]
pub use folders::Resumes;
pub use identity::{AnswererId, Change, Facet, Identity, Local};
pub use learning::{CurvePoint, Exposure, Learning, Unsure};
pub use manifest::{Inputs, LeakTreatment, LeakedField, MAX_REPEATS, Manifest, Status};
pub use model::{Model, ModelSummary, Named};
pub use public::Run;
pub use settings::{
    AuditSettings, ExampleSettings, Layout, Mode, Settings, Strategy, Task, TaskSettings,
    TriageSettings,
};

pub use outcome::{CutOff, Failure, FailureKind, Outcome, Verdict};
pub use run_suite::{Digested, RunSuite, SuiteBuilder, Timeline};
pub use segment::{Buffer, EarlierStage, OwnKernels, Placement, Segment, TriedArrangement};
pub use shape::SuiteShape;
pub use shard::{Shard, Share};
pub use shared::{narrow_to_shared, share_cases, without_taught_findings};
pub use speed::{Rates, Speed, Spread};
pub use stored::StoredRun;
pub use verdict::{Record, Timing, Tokens, Truncation, Turn};
#[cfg(feature = "cli")]
pub use {
    learned::{AnyLearned, Classifier, Head, Learned, LearnedPrecedents, PrecedentsOfSite},
    merge::merge,
    unanswered::Unanswered,
    writer::{Destination, RunWriter},
};

const MANIFEST: &str = "run.json";
pub const SUITE: &str = "suite.jsonl";
const SEGMENTS: &str = "segments.jsonl";
const VERDICTS: &str = "verdicts.jsonl";
const REPORTS: &str = "reports.jsonl";
const LEARNED: &str = "learned.json";
pub const PATTERNS: &str = "patterns.txt";
pub const LOCK: &str = "writer.lock";
