//! The threshold that a labelled run certifies.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::decide::{Judgement, Why};
use crate::{
    record::StoredRun,
    score::{self, Calibration, FpChance, Promise, ensure_representative},
    suite::{Class, Finding, Label, case::Cases, time},
    text::excerpt,
};

#[derive(Serialize)]
pub struct Calibrated {
    pub model: String,
    pub path: String,
    pub labels_sha256: String,
    /// Findings that must not be closed, and were merged with one whose text is not theirs.
    pub merged_threats: usize,
    /// No policy closes these.
    pub without_rule: usize,
    /// Labelled findings that had a say in the answers, or share a case with one that had.
    pub exposed: usize,
    #[serde(flatten)]
    pub calibration: Calibration,
}

/// What a suite's findings bring to a certificate, before any answer.
#[derive(Default)]
pub struct Grounds {
    cases: Cases,
    labels: Vec<Label>,
    /// How many findings each was drawn for. Merged duplicates are in a weight too, and are one case.
    drawn_for: Vec<f64>,
    /// The id and the text of the first.
    unread_time: Option<(String, String)>,
}

/// What a labelled suite could certify at best.
#[derive(Serialize)]
pub struct Prospect {
    /// Findings labelled TP, and the independent cases that they are.
    pub threats: usize,
    pub threat_cases: usize,
    /// In percent: the miss rate that they would show with none missed, at 95% confidence.
    pub best_bound: Option<f64>,
    pub cases_needed: usize,
    /// Why `calibrate` would refuse them.
    pub obstacle: Option<String>,
}

impl Grounds {
    pub fn add(&mut self, finding: &Finding) {
        self.cases.add(finding);
        self.labels.push(finding.label.clone());
        let members = finding.originals().count() as f64;
        self.drawn_for.push(finding.label.weight.map_or(1.0, |weight| weight / members));
        if self.unread_time.is_none() {
            let unread = finding.time().filter(|time| time::seconds(time).is_none());
            self.unread_time = unread.map(|time| (finding.label.id.clone(), time.to_string()));
        }
    }

    fn ensure_times(&self) -> Result<()> {
        let Some((id, time)) = &self.unread_time else { return Ok(()) };
        bail!(
            "the time of {:?}, {}, cannot be read, so a burst would count as many threats. Give \
             times as ISO 8601 or as seconds since 1970, or name another field with --time-field",
            excerpt(id),
            excerpt(time)
        )
    }

    /// Each label has the case that a certificate counts it in.
    pub(super) fn into_labels(self) -> Vec<Label> {
        // All of a sample was drawn, so whatever of it has no label was passed over.
        let is_sample = self.drawn_for.iter().any(|count| *count > 1.0 + 1e-9);
        let with_case = |(label, case): (Label, _)| {
            let drawn_at_random = label.drawn_at_random || (is_sample && label.class.is_none());
            Label { case, drawn_at_random, ..label }
        };
        self.labels.into_iter().zip(self.cases.assign().intrusions).map(with_case).collect()
    }

    /// A finding with no chance cannot certify, and so neither can its case. Those are counted, where labelled.
    pub(super) fn calibrate(
        self,
        chances: Vec<Option<FpChance>>,
        promise: Promise,
    ) -> (Calibration, usize) {
        let drawn_for = self.drawn_for.clone();
        let all =
            Vec::from_iter(self.into_labels().into_iter().zip(chances.into_iter().zip(drawn_for)));
        let barred = all.iter().filter(|(_, (chance, _))| chance.is_none());
        let barred: HashSet<String> = barred.filter_map(|(label, _)| label.case.clone()).collect();
        let (mut labels, mut findings, mut exposed) = (Vec::new(), Vec::new(), 0);
        for (label, (chance, drawn_for)) in all {
            match chance.filter(|_| label.case.as_ref().is_none_or(|case| !barred.contains(case))) {
                Some(chance) => {
                    labels.push(label);
                    findings.push((chance, drawn_for));
                }
                None => exposed += usize::from(label.class.is_some()),
            }
        }
        (Calibration::new(&labels, &findings, promise), exposed)
    }

    /// `None` where nothing is labelled.
    pub fn prospect(self) -> Option<Prospect> {
        let count = |class| self.labels.iter().filter(|label| label.class == class).count();
        let (threats, unlabelled) = (count(Some(Class::Tp)), count(None));
        let (promise, obstacle) = (Promise::default(), self.ensure_times().err());
        let none_missed = vec![Some(FpChance::Barred); self.labels.len()];
        let best =
            (unlabelled < self.labels.len()).then(|| self.calibrate(none_missed, promise).0)?;
        Some(Prospect {
            threats,
            threat_cases: best.threats,
            best_bound: (threats > 0 && obstacle.is_none())
                .then(|| promise.upper_bound(0.0, best.effective_threats)),
            cases_needed: best.threats_needed,
            obstacle: obstacle.map(|error| error.to_string()),
        })
    }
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
        let (mut grounds, mut chances) = (Grounds::default(), Vec::new());
        let (mut merged_threats, mut without_rule) = (0, 0);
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
            chances.push(
                records[place]
                    .iter()
                    .flatten()
                    .all(|record| record.can_certify())
                    .then_some(chance),
            );
            grounds.add(&finding);
        })?;
        grounds.ensure_times()?;
        let (calibration, exposed) = grounds.calibrate(chances, promise);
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
