//! Finds when and where a policy stops holding. The policy then closes nothing.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;

use super::{Calibrated, Policy, decide::Why};
use crate::{
    record::{EarlierStage, Identity, Segment, StoredRun},
    score::CalibrationSet,
    suite::{Class, Probabilities},
    text::{counted, listed},
};

/// How far a probability may move on another engine, build or device.
const MOST_DRIFT: f64 = 0.02;

/// One missed threat that somebody went looking for must not count as thousands.
const LEAST_CHECKED: f64 = 0.05;

/// Where a cascade's earlier stages ran, in all the starts of it that gave answers.
pub(super) fn earlier_stages(run: &StoredRun) -> Vec<EarlierStage> {
    let mut stages = Vec::new();
    for segment in run.segments.iter().filter(|segment| segment.answers > 0) {
        for stage in &segment.earlier_stages {
            if !stages.contains(stage) {
                stages.push(stage.clone());
            }
        }
    }
    stages
}

/// Where one stage was calibrated, and what it answered to the test findings there.
struct Calibration<'a> {
    places: Vec<&'a String>,
    probes: &'a [Probabilities],
}

impl Calibration<'_> {
    /// Says how a start in this place, with these answers to the test findings, differs too much.
    fn difference(&self, place: &String, probes: &[Probabilities]) -> Option<String> {
        if self.places.contains(&place) {
            return None;
        }
        let cause = if probes.is_empty() || probes.len() != self.probes.len() {
            "no answers to test findings show that the two agree".to_owned()
        } else {
            let gaps = self.probes.iter().zip(probes).flat_map(|(was, now)| {
                [was.tp - now.tp, was.inc - now.inc, was.fp - now.fp].map(f64::abs)
            });
            let moved = gaps.fold(0.0, f64::max);
            if moved <= MOST_DRIFT {
                return None;
            }
            format!(
                "a probability of its test findings moved by {moved:.3}, which is over {MOST_DRIFT}"
            )
        };
        Some(format!("was made with {}, and this run with {place}: {cause}", listed(&self.places)))
    }
}

impl Policy {
    /// Says why the policy holds nowhere any longer, if it was withdrawn or has expired.
    pub fn lapse(&self) -> Option<String> {
        let has_expired =
            !self.expires.parse().is_ok_and(|expires: Timestamp| Timestamp::now() < expires);
        self.withdrawn.clone().or_else(|| {
            has_expired.then(|| {
                format!("It expired at {}; calibrate again on recent labels", self.expires)
            })
        })
    }

    /// Says why the policy does not hold for the answers of this start.
    pub fn fault_on(&self, identity: &Identity, segment: &Segment) -> Option<String> {
        let calibration =
            Calibration { places: self.places.iter().collect(), probes: &self.probes };
        let fault = match calibration.difference(&segment.place(identity), &segment.probes) {
            Some(difference) => format!("It {difference}"),
            None => self.fault_of_earlier_stages(identity, &segment.earlier_stages)?,
        };
        Some(format!("{fault}. Run the labelled findings here, and calibrate on that"))
    }

    /// A cascade's first stage answers most of what closes, so its place is checked like the model's.
    fn fault_of_earlier_stages(
        &self,
        identity: &Identity,
        stages: &[EarlierStage],
    ) -> Option<String> {
        let is_missing =
            |known: &EarlierStage| stages.iter().all(|stage| stage.depth != known.depth);
        if self.earlier_stages.iter().any(is_missing) {
            return Some("This run does not say where its first stage ran".to_owned());
        }
        for stage in stages {
            let known = self.earlier_stages.iter().filter(|known| known.depth == stage.depth);
            let Some(usual) = known.clone().next() else {
                // Where no engine runs, as for words, no device can move an answer.
                if identity.first_stage().is_some_and(|first| first.local().is_none()) {
                    continue;
                }
                return Some("It does not say where its first stage ran".to_owned());
            };
            let places = known.map(|known| &known.place).collect();
            let calibration = Calibration { places, probes: &usual.probes };
            if let Some(difference) = calibration.difference(&stage.place, &stage.probes) {
                return Some(format!("Its first stage {difference}"));
            }
        }
        None
    }

    /// Says how this run's labels contradict the certificate, if they do.
    pub(super) fn disproof(&self, run: &StoredRun) -> Result<Option<String>> {
        let Some(certificate) = &self.certificate else { return Ok(None) };
        let promise = certificate.promise;
        let path = run.path.display();
        let is_relabelled =
            run.manifest.identity == self.identity && run.suite.labels_sha256 != self.labels_sha256;
        if is_relabelled
            && let Ok(again) = Calibrated::of(run, promise)
            && again.calibration.loosest.is_none_or(|loosest| loosest > self.threshold)
        {
            return Ok(Some(format!("The corrected labels of {path} no longer certify it")));
        }
        let mut calibration_set = CalibrationSet::default();
        let mut would_close = Vec::new();
        self.judge(run, |finding, judgement, why| {
            // A case is known by its labelled and its escalated findings, and a night has many others.
            if !judgement.is_out_of_fold
                && (finding.label.class.is_some() || judgement.is_escalated)
            {
                calibration_set.add(&finding);
                would_close.push(why == Why::AtThreshold);
            }
        })?;
        let labels = calibration_set.into_labels();
        let mut closed = 0;
        self.judge(run, |_, judgement, why| {
            closed += usize::from(why == Why::AtThreshold && !judgement.is_out_of_fold)
        })?;
        let checked = labels
            .iter()
            .zip(&would_close)
            .filter(|(label, is_closed)| **is_closed && label.class.is_some());
        let checked = (checked.count() as f64 / closed as f64).max(LEAST_CHECKED);

        for classes in [&[Class::Tp][..], &[Class::Tp, Class::Inc]] {
            let mut is_missed: BTreeMap<&str, bool> = BTreeMap::new();
            for (label, is_closed) in labels.iter().zip(&would_close) {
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
}
