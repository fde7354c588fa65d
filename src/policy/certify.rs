//! Finds the threshold that a labelled run certifies.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{answers::Answers, draft::Replayed, twins::TwinAnswers};
use crate::{
    digest::{self, SortedKeys},
    learn,
    precedent::{Cause, Standing, USUAL_DAYS},
    record::{AnswererId, Identity, StoredRun},
    score::{
        self, Answered, Calibration, CalibrationSet, FpChance, OperatingPoint, Promise,
        ensure_representative,
    },
    suite::{Class, Finding},
};

/// Which findings a certified threshold is to close.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Only those that also have a precedent.
    Familiar,
    /// The threshold is for findings with no precedent. The others close on the verdict FP, and the certificate covers both.
    Unfamiliar,
}

#[derive(Serialize)]
pub struct Calibrated {
    pub model: String,
    pub path: String,
    pub labels_sha256: String,
    /// How many findings must not be closed, and were merged with one whose text is not theirs.
    pub merged_threats: usize,
    /// How many findings have no rule. Such a finding closes only by a precedent.
    pub without_rule: usize,
    /// How many labelled findings had a say in the answers, or share a case with one that had.
    pub exposed: usize,
    /// How many injected and padded twins of the threats were answered, and count as their originals do.
    pub twins: usize,
    /// The threshold that the user asked to have certified.
    #[serde(skip)]
    pub fixed_threshold: Option<f64>,
    #[serde(flatten)]
    pub calibration: Calibration,
}

impl Calibrated {
    /// Calibrates on the run's own answers, with no twins.
    pub fn of_run(run: &StoredRun, promise: Promise, scope: Scope) -> Result<Self> {
        Self::of(&Replayed::of(run, USUAL_DAYS)?, promise, scope, &TwinAnswers::default())
    }

    pub fn of(
        replayed: &Replayed,
        promise: Promise,
        scope: Scope,
        twins: &TwinAnswers,
    ) -> Result<Self> {
        let run = replayed.run;
        ensure!(
            run.has_probabilities(),
            "its answers have no class probabilities, so no threshold can be certified"
        );
        let labels = &run.suite.labels;
        let labelled = labels.iter().filter(|label| label.class.is_some()).count();
        ensure_representative(
            score::are_representative(labels, labels.len()),
            labelled,
            labels.len(),
        )?;

        let known_threats = replayed.known_threats();
        let mut calibration_set = CalibrationSet::default();
        let mut all_answered = Vec::new();
        let mut merged_threats = 0;
        let mut without_rule = 0;
        run.for_each_finding(|place, finding| {
            let answers = &replayed.answers[place];
            let is_merged = finding.label.class != Some(Class::Fp)
                && finding.originals().any(|each| !each.has_same_text);
            merged_threats += usize::from(is_merged && finding.label.class.is_some());
            without_rule += usize::from(finding.rule().is_none());
            let standing = replayed.standings[place].clone().unwrap_or_else(Standing::unknown);
            let mut chance = chance_of(&finding, &standing, answers, is_merged, scope)
                .or_worse(twins.of(&finding.label.id));
            // The policy closes no finding of a threat's pattern. A threat gets no credit for that, since it taught it.
            if known_threats[place] && finding.label.class == Some(Class::Fp) {
                chance = FpChance::Barred;
            }
            let answered = Answered { p_fp: answers.p_fp, ..chance.into() };
            all_answered.push(answers.can_certify.then_some(answered));
            calibration_set.add(&finding);
            if matches!(finding.label.class, Some(Class::Tp | Class::Inc)) {
                calibration_set.note_text(&text_seen_by(&run.manifest.identity, &finding));
            }
        })?;
        calibration_set.ensure_times()?;
        let (calibration, exposed) = calibration_set.calibrate(all_answered, promise);
        ensure!(
            exposed == 0 || exposed < labelled,
            "each of its labelled findings had a say in what answered, by teaching it or in a cascade's \
             thresholds, so none can certify it. Label a run of new findings, or have `airgauge learn --reserve SHARE` keep back \
             findings that are not repeats of the others"
        );
        Ok(Self {
            model: run.manifest.model.name().to_owned(),
            path: run.path.display().to_string(),
            labels_sha256: run.suite.labels_sha256.clone(),
            merged_threats,
            without_rule,
            exposed,
            twins: twins.count,
            fixed_threshold: None,
            calibration,
        })
    }

    /// Takes this threshold in place of the one that was chosen. Nothing is certified if the bound does not hold for it.
    pub fn fix_threshold(&mut self, threshold: f64) {
        let calibration = &mut self.calibration;
        let holds = calibration.loosest.is_some_and(|loosest| loosest <= threshold);
        let point = calibration.curve.iter().rfind(|point| point.threshold >= threshold);
        calibration.certified =
            if holds { point.map(|point| OperatingPoint { threshold, ..*point }) } else { None };
        self.fixed_threshold = Some(threshold);
    }

    pub fn closed(&self) -> usize {
        self.calibration.certified.map_or(0, |step| step.closed)
    }
}

/// From which threshold on a finding counts as closed. A guard that may not hold on another night earns no credit.
fn chance_of(
    finding: &Finding,
    standing: &Standing,
    answers: &Answers,
    is_merged: bool,
    scope: Scope,
) -> FpChance {
    let closes_by_precedent = scope == Scope::Unfamiliar && standing.is_familiar();
    let has_gap = matches!(standing.cause, Cause::Cut | Cause::WithheldText(_));
    match answers.chance() {
        None => FpChance::Failed,
        Some(_)
            if has_gap
                || (finding.rule().is_none()
                    && scope == Scope::Unfamiliar
                    && !closes_by_precedent) =>
        {
            FpChance::Barred
        }
        Some(_) if is_merged => FpChance::Failed,
        Some(_) if !answers.are_harmless || answers.flaw.is_some() => FpChance::Barred,
        Some(_) if closes_by_precedent => FpChance::Chance(1.0),
        Some(_) if answers.is_by_smoke_test && scope == Scope::Unfamiliar => FpChance::Barred,
        Some(chance) => FpChance::Chance(chance),
    }
}

/// The digest of all that the answerer, or its first stage, is shown of a finding. A learner sees no times or ids.
fn text_seen_by(identity: &Identity, finding: &Finding) -> String {
    let kept_fields = finding.recipe().map(|recipe| recipe.keep_fields).unwrap_or_default();
    match &identity.first_stage().unwrap_or(identity).answerer {
        AnswererId::Learned { reader: None, .. } => {
            digest::of_bytes(learn::words_of(&finding.evidence, &kept_fields))
        }
        AnswererId::Learned { .. } => {
            digest::of_json(learn::masked(&finding.evidence, &kept_fields))
        }
        _ => digest::of_serialized(&SortedKeys(&finding.evidence)),
    }
}
