//! All that a policy needs of findings, so that a night reads their evidence only once.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::Policy;
use crate::{
    decision::Decision,
    precedent::{Sighting, Sightings},
    record::StoredRun,
    suite::{Finding, Label, Severity},
};

/// What a policy needs of a finding, beside its standing and its answers.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    pub level: Option<Severity>,
    /// Whether the policy never closes its rule, host or level.
    pub is_named: bool,
    pub has_known_fields: bool,
}

/// The study of one finding. Working it out takes long, and any core can do it.
pub struct Study {
    sighting: Sighting,
    sighting_took: Duration,
    traits: Result<Traits>,
    originals: Vec<Decision>,
}

/// The studies of a suite's findings, in its order.
#[derive(Default)]
pub struct Studies {
    pub sightings: Sightings,
    /// The time that the sightings took, on all cores together.
    pub sightings_took: Duration,
    pub(super) traits: Vec<Traits>,
    pub(super) originals: Vec<Vec<Decision>>,
    refusal: Option<anyhow::Error>,
}

impl Studies {
    pub fn push(&mut self, Study { sighting, sighting_took, traits, originals }: Study) {
        match traits {
            Ok(traits) => self.traits.push(traits),
            Err(error) => _ = self.refusal.get_or_insert(error),
        }
        self.sightings.push(sighting);
        self.sightings_took += sighting_took;
        self.originals.push(originals);
    }

    /// Fails if a finding was read in another way than those that the policy was made on.
    pub fn finish(mut self) -> Result<Self> {
        match self.refusal.take() {
            Some(refusal) => Err(refusal),
            None => Ok(self),
        }
    }

    /// A resumed run may have its findings in another order than their export, or with later labels.
    pub(super) fn are_of(&self, run: &StoredRun) -> bool {
        let is_of = |(sighting, label): (&Sighting, &Label)| {
            sighting.id == label.id && sighting.class == label.class
        };
        let labels = &run.suite.labels;
        self.sightings.all.len() == labels.len() && self.sightings.all.iter().zip(labels).all(is_of)
    }
}

pub(super) fn unanswered(finding: &Finding, sighting: &Sighting) -> Vec<Decision> {
    let kind = Some(sighting.circumstances().kind);
    finding
        .originals()
        .map(|original| Decision { kind, ..Decision::unanswered(finding, &original) })
        .collect()
}

impl Policy {
    /// Fails on a finding that was read in another way than those that the policy was made on.
    pub(super) fn traits_of(&self, finding: &Finding) -> Result<Traits> {
        Ok(Traits {
            level: finding.label.severity,
            is_named: self.never_close.covers(finding),
            has_known_fields: self.evidence.admits(finding)?,
        })
    }

    pub fn study(&self, finding: &Finding) -> Study {
        let began = Instant::now();
        let sighting = Sighting::of(finding);
        let sighting_took = began.elapsed();
        let originals = unanswered(finding, &sighting);
        Study { sighting, sighting_took, traits: self.traits_of(finding), originals }
    }

    pub(super) fn study_run(&self, run: &StoredRun) -> Result<Studies> {
        let mut studies = Studies::default();
        run.map_findings(|_, finding| self.study(&finding), |_, study| studies.push(study))?;
        studies.finish()
    }
}
