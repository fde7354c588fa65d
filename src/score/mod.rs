//! The scoring engine: pure functions and statistics. `docs/scoring.md` gives the method.
//!
//! ```
//! use airgauge::score::{self, Options};
//! use airgauge::suite::{Answer, Class, Label};
//!
//! let labels = [Label::new("a", Class::Tp), Label::new("b", Class::Tp)];
//! let answers = [Answer::new("a", Class::Tp), Answer::new("b", Class::Fp)];
//! let scores = score::triage(&labels, &answers, &Options::default())?;
//! assert_eq!(scores.metrics["critical_miss_rate"].value, Some(50.0));
//! # Ok::<(), score::Error>(())
//! ```

mod baseline;
mod bootstrap;
mod injection;
mod measure;
mod queue;
mod results;
mod sample;
mod statistics;
mod tally;
mod triage;

#[cfg(test)]
mod tests;

pub use results::{
    Comparison, Counts, Coverage, Estimate, FailureRange, Injection, Metric, Scores, Standing,
};
pub use triage::{Error, Options, triage};

pub(crate) use measure::MEASURES;
pub(crate) use queue::review_queue;
pub(crate) use statistics::{quantile, quantile_interval, threats_to_show};
