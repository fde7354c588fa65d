//! When and where a policy stops holding. It then closes nothing.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Calibrated, Policy, decide::Why};
use crate::score::Grounds;
use crate::{
    machine::files,
    record::{Identity, Segment, StoredRun},
    suite::{Class, Probabilities},
    text::{counted, listed},
};

/// How far a probability may move on another engine, build or device.
const MOST_DRIFT: f64 = 0.02;

/// One missed threat that somebody went looking for must not count as thousands.
const LEAST_CHECKED: f64 = 0.05;

pub(super) fn place(identity: &Identity, segment: &Segment) -> String {
    let engine =
        identity.local().map(|local| format!("{} {} on ", local.engine, local.engine_build));
    engine.unwrap_or_default() + &segment.device()
}

impl Policy {
    /// Why it holds nowhere any longer.
    pub fn lapse(&self) -> Option<String> {
        let has_expired =
            !self.expires.parse().is_ok_and(|expires: Timestamp| Timestamp::now() < expires);
        self.withdrawn.clone().or_else(|| {
            has_expired.then(|| {
                format!("It expired at {}; calibrate again on recent labels", self.expires)
            })
        })
    }

    /// Why it does not hold for the answers of this start.
    pub fn fault_on(&self, identity: &Identity, segment: &Segment) -> Option<String> {
        let here = place(identity, segment);
        if self.places.contains(&here) {
            return None;
        }
        let gap = |(one, other): (&Probabilities, &Probabilities)| {
            [one.tp - other.tp, one.inc - other.inc, one.fp - other.fp].map(f64::abs)
        };
        let gaps = self.probes.iter().zip(&segment.probes).flat_map(gap);
        let cause = match gaps
            .reduce(f64::max)
            .filter(|_| self.probes.len() == segment.probes.len())
        {
            Some(moved) if moved <= MOST_DRIFT => return None,
            Some(moved) => format!(
                "a probability of its test findings moved by {moved:.3}, which is over {MOST_DRIFT}"
            ),
            None => "no answers to test findings show that the two agree".to_owned(),
        };
        let there = listed(&Vec::from_iter(&self.places));
        Some(format!(
            "It was made with {there}, and this run with {here}: {cause}. Run the labelled findings here, and calibrate on that"
        ))
    }

    /// How this run's labels contradict the certificate.
    pub(super) fn disproof(&self, run: &StoredRun) -> Result<Option<String>> {
        let Some(certificate) = &self.certificate else { return Ok(None) };
        let (promise, path) = (certificate.promise, run.path.display());
        if run.manifest.identity == self.identity {
            let is_relabelled = run.suite.labels_sha256 != self.labels_sha256;
            let again = is_relabelled.then(|| Calibrated::of(run, promise).ok()).flatten();
            if again.is_some_and(|again| {
                again.calibration.loosest.is_none_or(|loosest| loosest > self.threshold)
            }) {
                return Ok(Some(format!("The corrected labels of {path} no longer certify it")));
            }
        }
        let (mut grounds, mut fates) = (Grounds::default(), Vec::new());
        self.judge(run, |finding, judgement, why| {
            // A case is known by its labelled and its escalated findings, and a night has many others.
            if !judgement.is_out_of_fold
                && (finding.label.class.is_some() || judgement.is_escalated)
            {
                grounds.add(&finding);
                fates.push(why == Why::AtThreshold);
            }
        })?;
        let labels = grounds.into_labels();
        let mut closed = 0;
        self.judge(run, |_, judgement, why| {
            closed += usize::from(why == Why::AtThreshold && !judgement.is_out_of_fold)
        })?;
        let checked = labels
            .iter()
            .zip(&fates)
            .filter(|(label, is_closed)| **is_closed && label.class.is_some());
        let checked = (checked.count() as f64 / closed as f64).max(LEAST_CHECKED);

        for classes in [&[Class::Tp][..], &[Class::Tp, Class::Inc]] {
            let mut is_missed: BTreeMap<&str, bool> = BTreeMap::new();
            for (label, is_closed) in labels.iter().zip(&fates) {
                // An escalated finding with no label counts in the policy's favour.
                if label.class.map_or(!is_closed, |class| classes.contains(&class)) {
                    *is_missed.entry(label.case.as_ref().unwrap_or(&label.id)).or_default() |=
                        is_closed;
                }
            }
            let missed = is_missed.values().filter(|is_missed| **is_missed).count();
            if promise.is_contradicted(missed, is_missed.len() - missed, checked) {
                return Ok(Some(format!(
                    "The labels of {path} disprove it: it would close {} that needed a person, beside \
                     {} that it caught, which is too many for a miss rate of {}%",
                    counted(missed, "case"),
                    is_missed.len() - missed,
                    promise.max_miss
                )));
            }
        }
        Ok(None)
    }

    /// In its own file and, if that is a run's copy, in the original, so that the next run knows.
    pub fn withdraw(&mut self, cause: &str) -> Result<()> {
        self.withdrawn = Some(cause.to_owned());
        // A copy is withdrawn with its original, so one in a signed run can stay as it is.
        let original = self.original();
        let own = (original.is_none() || files::ensure_unsigned(&self.path).is_ok())
            .then(|| self.clone());
        for mut policy in original.into_iter().chain(own) {
            policy.withdrawn = self.withdrawn.clone();
            if policy.copied_from.is_none() {
                policy.sha256.clear();
            }
            let path = policy.path.display();
            files::replace_with_json(&policy.path, &policy).with_context(|| {
                format!("{cause}. Stop using {path}, since that cannot be recorded in it")
            })?;
            eprintln!("The policy in {path} is withdrawn, and closes nothing from now on");
        }
        Ok(())
    }
}
