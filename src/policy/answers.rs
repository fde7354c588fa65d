//! Sums up the answers to one finding, as any policy sees them.

use super::Why;
use crate::{
    decision::Decision,
    record::{Exposure, Manifest, Record, StoredRun, Verdict},
    suite::Class,
};

#[derive(Clone, Copy)]
pub(super) struct Answers<'a> {
    /// The repeat that speaks most against closing.
    pub gravest: Option<&'a Record>,
    /// Whether every repeat has a verdict.
    pub are_whole: bool,
    /// Whether every repeat has the verdict FP.
    pub are_harmless: bool,
    pub is_escalated: bool,
    /// The lowest P(FP) among the repeats. It is `None` unless every repeat has one.
    pub p_fp: Option<f64>,
    /// Whether precedent gave the answer, and so no probability.
    pub is_by_precedent: bool,
    /// Whether a model gave the answer that is too small to close what has no precedent.
    pub is_by_smoke_test: bool,
    /// Why a verdict FP would mean little.
    pub flaw: Option<Why>,
    /// The gravest exposure among the repeats.
    pub exposure: Option<Exposure>,
    pub can_certify: bool,
}

impl<'a> Answers<'a> {
    /// There is one for each of the run's findings.
    pub fn of_run(run: &'a StoredRun) -> Vec<Self> {
        let records = run.records_of(&run.suite.labels);
        records.iter().map(|records| Self::of(records, &run.manifest)).collect()
    }

    fn of(records: &[Option<&'a Record>], manifest: &Manifest) -> Self {
        let tried = || records.iter().flatten().copied();
        let verdicts = || tried().filter_map(Record::verdict);
        let chances = records.iter().map(|record| Some(record.as_ref()?.probabilities()?.fp));
        let urgency = |record: &&Record| {
            let order = [Some(Class::Tp), None, Some(Class::Inc), Some(Class::Fp)];
            let rank = order.iter().position(|class| *class == record.class());
            (rank, record.probabilities().map(|chances| chances.fp.to_bits()))
        };
        let flaw = if tried().any(|record| record.truncated.is_some()) {
            Some(Why::Truncated)
        } else if verdicts().any(Verdict::is_outside_classes) {
            Some(Why::OutsideClasses)
        } else {
            None
        };
        let are_whole = verdicts().count() == records.len();
        let p_fp = chances.reduce(|one, other| Some(one?.min(other?))).flatten();
        Self {
            gravest: tried().min_by_key(urgency),
            are_whole,
            are_harmless: are_whole && verdicts().all(|verdict| verdict.class == Class::Fp),
            is_escalated: verdicts().any(|verdict| verdict.class == Class::Tp),
            p_fp,
            is_by_precedent: manifest.identity.begins_with_precedent()
                && are_whole
                && p_fp.is_none(),
            // What a cascade keeps of its first stage has no tokens.
            is_by_smoke_test: manifest.model.is_smoke_test()
                && tried().any(|record| record.tokens.is_some()),
            flaw,
            exposure: tried().filter_map(|record| record.exposure).max(),
            can_certify: tried().all(Record::can_certify),
        }
    }

    pub fn note_in(&self, decision: &mut Decision) {
        decision.verdict = self.gravest.and_then(Record::class);
        decision.probabilities = self.gravest.and_then(Record::probabilities);
        decision.p_fp = self.p_fp;
    }

    /// What a threshold is held against. Precedent's FP passes any, and its other verdicts none.
    pub fn chance(&self) -> Option<f64> {
        if self.is_by_precedent { Some(f64::from(self.are_harmless)) } else { self.p_fp }
    }
}
