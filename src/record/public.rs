//! `Run` is the library's view of a run directory.

use std::{error::Error, path::Path};

use super::{Record, StoredRun};
use crate::suite::{Answer, Finding, Label};

/// A run directory of any released format, opened for reading. It may be unfinished.
///
/// ```
/// let run = airgauge::Run::open("fixtures/runs/format-1")?;
/// let mut options = airgauge::score::Options::default();
/// options.repeats = run.repeats();
/// let scores = airgauge::score::triage(run.labels(), &run.answers(), &options)?;
/// assert_eq!((run.model(), scores.counts.scored), ("smollm2-135m:Q8_0", 3));
/// # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
/// ```
pub struct Run(StoredRun);

impl Run {
    /// Checks the run's digests. An audit is refused, since it has no verdicts. Labelled findings
    /// that taught the weights which answered them are left out.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let read = || {
            let run = StoredRun::read(folder.as_ref())?;
            run.ensure_triage()?;
            anyhow::Ok(run)
        };
        let run = read().map_err(|error| format!("{error:#}"))?;
        Ok(Self(run.without_taught().unwrap_or(run)))
    }

    /// The name of whatever answered.
    pub fn model(&self) -> &str {
        self.0.manifest.model.name()
    }

    /// How many answers were asked for each finding.
    pub fn repeats(&self) -> u32 {
        self.0.manifest.identity.repeats()
    }

    /// Returns the newest label of each finding.
    pub fn labels(&self) -> &[Label] {
        &self.0.suite.labels
    }

    /// Returns an answer for each finding and repeat that was tried.
    pub fn answers(&self) -> Vec<Answer> {
        self.0.records.iter().map(Record::answer).collect()
    }

    /// Reads the findings, with their evidence and their newest labels.
    pub fn findings(&self) -> Result<Vec<Finding>, Box<dyn Error + Send + Sync>> {
        let mut findings = Vec::new();
        self.0
            .for_each_finding(|_, finding| findings.push(finding))
            .map_err(|error| format!("{error:#}"))?;
        Ok(findings)
    }
}
