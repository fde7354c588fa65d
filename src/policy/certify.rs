//! Finds the threshold that a labelled run certifies.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::decide::{Judgement, Why};
use crate::{
    record::StoredRun,
    score::{self, Calibration, CalibrationSet, FpChance, Promise, ensure_representative},
    suite::Class,
};

#[derive(Serialize)]
pub struct Calibrated {
    pub model: String,
    pub path: String,
    pub labels_sha256: String,
    /// How many findings must not be closed, and were merged with one whose text is not theirs.
    pub merged_threats: usize,
    /// How many findings have no rule. No policy closes such a finding.
    pub without_rule: usize,
    /// How many labelled findings had a say in the answers, or share a case with one that had.
    pub exposed: usize,
    #[serde(flatten)]
    pub calibration: Calibration,
}

impl Calibrated {
    pub fn of(run: &StoredRun, promise: Promise) -> Result<Self> {
        run.ensure_triage()?;
        ensure!(run.has_probabilities(), "its answers have no class probabilities");
        let labels = &run.suite.labels;
        let labelled = labels.iter().filter(|label| label.class.is_some()).count();
        ensure_representative(
            score::are_representative(labels, labels.len()),
            labelled,
            labels.len(),
        )?;

        let records = run.records_of(labels);
        let mut calibration_set = CalibrationSet::default();
        let mut chances = Vec::new();
        let mut merged_threats = 0;
        let mut without_rule = 0;
        run.for_each_finding(|place, finding| {
            let judgement = Judgement::of(&finding, &records[place]);
            let is_merged = finding.label.class != Some(Class::Fp)
                && finding.originals().any(|each| !each.has_same_text);
            merged_threats += usize::from(is_merged && finding.label.class.is_some());
            without_rule += usize::from(judgement.bar == Some(Why::NoRule));
            let chance = match (judgement.p_fp, judgement.bar) {
                (Some(_), Some(Why::NoRule | Why::UnseenEvidence)) => FpChance::Barred,
                _ if is_merged => FpChance::Failed,
                (None, _) => FpChance::Failed,
                (Some(_), Some(_)) => FpChance::Barred,
                (Some(chance), None) => FpChance::Chance(chance),
            };
            let can_certify = records[place].iter().flatten().all(|record| record.can_certify());
            chances.push(can_certify.then_some(chance));
            calibration_set.add(&finding);
        })?;
        calibration_set.ensure_times()?;
        let (calibration, exposed) = calibration_set.calibrate(chances, promise);
        ensure!(
            exposed == 0 || exposed < labelled,
            "each of its labelled findings had a say in what answered, by teaching it or in a cascade's \
             thresholds, so none can certify it. Keep cases back with `airgauge learn --reserve SHARE`, or \
             label a run of new findings"
        );
        Ok(Self {
            model: run.manifest.model.name().to_owned(),
            path: run.path.display().to_string(),
            labels_sha256: run.suite.labels_sha256.clone(),
            merged_threats,
            without_rule,
            exposed,
            calibration,
        })
    }

    pub fn closed(&self) -> usize {
        self.calibration.certified.map_or(0, |step| step.closed)
    }
}
