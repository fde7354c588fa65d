//! Finds whether later labels contradict a policy.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Calibrated, Certificate, Policy, Scope, judge::Judgement};
use crate::{
    record::{Exposure, StoredRun},
    score::CalibrationSet,
    suite::Class,
    text::{counted, excerpt, some_of},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disproof {
    pub cause: String,
    /// The ids of the patterns that would have closed a threat. They are struck out, so that no renewal brings them back.
    #[serde(default)]
    pub patterns: Vec<String>,
}

impl From<String> for Disproof {
    fn from(cause: String) -> Self {
        Self { cause, patterns: Vec::new() }
    }
}

impl Policy {
    /// Says how this run's labels contradict the policy.
    pub(super) fn disproof(
        &self,
        run: &StoredRun,
        judgements: &[Judgement],
    ) -> Result<Option<Disproof>> {
        let path = run.path.display();
        let mut threats = Vec::new();
        let mut patterns = BTreeSet::new();
        for judgement in
            judgements.iter().filter(|each| each.why.closes() && each.sighting.is_threat())
        {
            if let Some(pattern) = judgement.standing.familiar_pattern() {
                threats.push(excerpt(&judgement.sighting.id));
                patterns.insert(pattern.id.clone());
            }
        }
        if !threats.is_empty() {
            let run_to_use = if self.certificate.is_some() {
                ", on a run that has these labels too"
            } else {
                ""
            };
            let cause = format!(
                "The labels of {path} disprove it: its patterns would close {} that needed a person ({}). \
                 Calibrate into its file again{run_to_use}, and it comes back without those patterns",
                counted(threats.len(), "finding"),
                some_of(&threats)
            );
            return Ok(Some(Disproof { cause, patterns: patterns.into_iter().collect() }));
        }
        let Some(certificate) = &self.certificate else { return Ok(None) };
        if self.is_no_longer_certified_by(run, certificate) {
            return Ok(Some(format!("The corrected labels of {path} no longer certify it").into()));
        }
        Ok(too_many_misses(run, judgements, certificate)?.map(Disproof::from))
    }

    fn is_no_longer_certified_by(&self, run: &StoredRun, certificate: &Certificate) -> bool {
        if run.manifest.identity != self.identity || run.suite.labels_sha256 == self.labels_sha256 {
            return false;
        }
        let scope = if self.closes_unfamiliar { Scope::Unfamiliar } else { Scope::Familiar };
        Calibrated::of_run(run, certificate.promise, scope).is_ok_and(|again| {
            again.calibration.loosest.is_none_or(|loosest| Some(loosest) > self.threshold)
        })
    }
}

fn too_many_misses(
    run: &StoredRun,
    judgements: &[Judgement],
    certificate: &Certificate,
) -> Result<Option<String>> {
    let promise = certificate.promise;
    // An answer out of fold is of other weights than those that the policy is for.
    let counts = |judgement: &Judgement| judgement.answers.exposure != Some(Exposure::OutOfFold);
    let closed = judgements.iter().filter(|each| each.why.closes() && counts(each)).count();
    let mut calibration_set = CalibrationSet::default();
    let mut are_closed = Vec::new();
    run.for_each_finding(|place, finding| {
        // A case is known by its labelled and its escalated findings, and a night has many others.
        let judgement = &judgements[place];
        if counts(judgement) && (finding.label.class.is_some() || judgement.answers.is_escalated) {
            calibration_set.add(&finding);
            are_closed.push(judgement.why.closes());
        }
    })?;
    let labels = calibration_set.into_labels();
    let checked = labels
        .iter()
        .zip(&are_closed)
        .filter(|(label, is_closed)| **is_closed && label.class.is_some())
        .count();

    for classes in [&[Class::Tp][..], &[Class::Tp, Class::Inc]] {
        let mut is_missed: BTreeMap<&str, bool> = BTreeMap::new();
        for (label, is_closed) in labels.iter().zip(&are_closed) {
            // An escalated finding with no label counts in the policy's favour.
            if label.class.map_or(!is_closed, |class| classes.contains(&class)) {
                *is_missed.entry(label.case.as_ref().unwrap_or(&label.id)).or_default() |=
                    is_closed;
            }
        }
        let missed = is_missed.values().filter(|is_missed| **is_missed).count();
        let caught = is_missed.len() - missed;
        if let Some(misses) = promise.disproof(missed, caught, checked, closed) {
            return Ok(Some(format!("The labels of {} disprove it: {misses}", run.path.display())));
        }
    }
    Ok(None)
}
