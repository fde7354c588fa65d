//! Decides what a policy does to each finding of a run.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde::Serialize;

use super::{
    Certificate, DECISIONS, POLICY, Policy, Why, ceilings,
    disproof::Disproof,
    judge::{Judgement, Setting},
};
use crate::{
    decision::{self, Action, Decision},
    machine::files,
    precedent::{Cause, Replay, SpotChecks, commonest_new_fields, new_fields_in_words},
    record::{Record, StoredRun},
    text::counted,
};

/// A run of fewer findings may close far less than the replay did by chance.
const FEWEST_FOR_A_WARNING: usize = 20;

/// The result of applying a policy to a run. The counts are of original findings, merged duplicates included.
#[derive(Serialize)]
pub struct Applied {
    pub sha256: String,
    pub closes_unfamiliar: bool,
    pub threshold: Option<f64>,
    pub certificate: Option<Certificate>,
    #[serde(skip)]
    pub replay: Option<Replay>,
    pub expires: String,
    /// Why the policy closes nothing in this run.
    pub void: Option<String>,
    pub actions: BTreeMap<Action, usize>,
    pub causes: BTreeMap<Why, usize>,
    pub warnings: Vec<String>,
    /// It is set where this run's labels are what makes the policy void.
    #[serde(skip)]
    disproof: Option<Disproof>,
    #[serde(skip)]
    pub decisions: Vec<Decision>,
}

impl Applied {
    /// Why the policy closed nothing, and what it warned of.
    pub fn remarks(&self) -> Vec<String> {
        let void = self.void.iter().map(|cause| format!("It closed nothing. {cause}."));
        void.chain(self.warnings.iter().cloned()).collect()
    }

    fn count(&mut self) {
        self.actions = BTreeMap::from(
            [Action::Close, Action::Review, Action::Escalate].map(|action| (action, 0)),
        );
        self.causes.clear();
        for decision in &self.decisions {
            *self.actions.entry(decision.action).or_default() += 1;
            *self.causes.entry(decision.why).or_default() += 1;
        }
    }

    /// Puts the decisions that were made earlier in the place of these, unless their answers had failed.
    pub fn yield_to(&mut self, earlier: Vec<Decision>) {
        let standing = earlier.into_iter().filter(|decision| decision.why != Why::Error);
        let mut standing =
            HashMap::<_, _>::from_iter(standing.map(|decision| (decision.id.clone(), decision)));
        for decision in &mut self.decisions {
            if let Some(earlier) = standing.remove(&decision.id) {
                *decision = earlier;
            }
        }
        self.count();
    }
}

impl Policy {
    pub fn apply(&self, run: &StoredRun) -> Result<Applied> {
        self.apply_in(run, Setting::default())
    }

    fn apply_in(&self, run: &StoredRun, setting: Setting) -> Result<Applied> {
        let ledger = setting.ledger;
        let labels = &run.suite.labels;
        let mut judgements = self.judge_in(run, setting)?;
        let mut warnings = Vec::new();
        if self.withdrawn.is_none() {
            warnings = self.hold_grown_rules(labels, &mut judgements);
        }
        let mut answering = run.segments.iter().filter(|segment| segment.answers > 0);
        let fault = self.withdrawn.clone();
        let fault = fault.or_else(|| {
            answering.find_map(|segment| self.fault_on(&run.manifest.identity, segment))
        });
        let fault = fault.or_else(|| self.expiry(&mut judgements, &mut warnings));
        let disproof = if fault.is_none() { self.disproof(run, &judgements)? } else { None };
        let mut void = fault.or_else(|| Some(disproof.as_ref()?.cause.clone()));
        let mut why_not = void.is_some().then_some(Why::PolicyVoid);
        if void.is_none() {
            let closed =
                ceilings::closed_percent(labels.iter().zip(judgements.iter().map(|each| each.why)));
            void = self.ceiling.breach(closed, labels.len());
            why_not = void.is_some().then_some(Why::Surge);
            warnings.extend(self.shortfall(closed, &judgements));
        }
        for judgement in judgements.iter_mut().filter(|each| each.why.closes()) {
            if judgement.sighting.is_threat() {
                judgement.why = Why::Labelled;
            } else if let Some(why) = why_not {
                judgement.why = why;
            }
        }

        let mut decisions = self.decide_all(&mut judgements);
        let open_actions = match ledger {
            Some(ledger) => ledger.open_actions(&decisions)?,
            None => HashMap::new(),
        };
        decision::give_each_id_one_action(&mut decisions, open_actions);
        let seconds = judgements.iter().filter_map(|judgement| judgement.sighting.second);
        let earlier = match (ledger, seconds.clone().min(), seconds.max()) {
            (Some(ledger), Some(first), Some(last)) => ledger.open_near(first..=last)?,
            _ => Vec::new(),
        };
        decision::join_into_incidents(
            &mut decisions,
            &earlier,
            &run.manifest.identity.suite_sha256,
        );

        let mut applied = Applied {
            sha256: self.sha256.clone(),
            closes_unfamiliar: self.closes_unfamiliar,
            threshold: self.threshold,
            certificate: self.certificate.clone(),
            replay: self.replay.clone(),
            expires: self.expires.clone(),
            void,
            actions: BTreeMap::new(),
            causes: BTreeMap::new(),
            warnings,
            disproof,
            decisions,
        };
        applied.count();
        Ok(applied)
    }

    /// Decides each original finding, and draws the spot checks.
    fn decide_all(&self, judgements: &mut [Judgement]) -> Vec<Decision> {
        let mut decisions = Vec::new();
        let mut patterns = Vec::new();
        for judgement in judgements {
            for original in std::mem::take(&mut judgement.originals) {
                decisions.push(self.decide(original, judgement));
                patterns.push(judgement.standing.familiar_pattern().cloned());
            }
        }
        let closing =
            Vec::from_iter((0..decisions.len()).filter(|place| decisions[*place].why.closes()));
        let candidates = Vec::from_iter(
            closing.iter().map(|place| (&*decisions[*place].id, patterns[*place].as_deref())),
        );
        let are_checked = SpotChecks { percent: self.check_percent, secret: &self.labels_sha256 }
            .choose(&candidates);
        for (place, is_checked) in closing.into_iter().zip(are_checked) {
            if is_checked {
                decisions[place].action = Action::Review;
                decisions[place].why = Why::SpotCheck;
            }
        }
        decisions
    }

    fn decide(&self, mut decision: Decision, judgement: &Judgement) -> Decision {
        let Judgement { standing, answers, .. } = judgement;
        decision.policy_sha256.clone_from(&self.sha256);
        if decision.why != Why::OtherText {
            // A duplicate may be some minutes later than the finding that was judged.
            let is_merged = decision.id != decision.judged_as;
            let is_too_late =
                is_merged && judgement.why.closes() && self.has_expired_for(decision.second());
            decision.why = if is_too_late { Why::PolicyVoid } else { judgement.why };
            answers.note_in(&mut decision);
            decision.pattern = standing.own_pattern().map(|pattern| pattern.id.clone());
            decision.new = standing.new_fields().into_iter().map(String::from).collect();
            let mut reason = standing.reason();
            if let Some(words) = answers.gravest.and_then(Record::words)
                && !words.is_empty()
                && !answers.is_by_precedent
            {
                reason.extend([" The answer says: ", words]);
            }
            decision.reason = Some(reason);
        }
        if decision.why.closes() {
            decision.action = Action::Close;
        } else if answers.is_escalated || standing.cause == Cause::KnownThreat {
            decision.action = Action::Escalate;
        }
        decision
    }

    /// A source that has changed its format makes every finding new, and the fields that differ show how.
    fn shortfall(&self, closed_percent: f64, judgements: &[Judgement]) -> Option<String> {
        let replayed = self.replay.as_ref()?.total();
        let usual =
            100.0 * (replayed.closed + replayed.spot_checks) as f64 / replayed.alerts.max(1) as f64;
        if judgements.len() < FEWEST_FOR_A_WARNING || 2.0 * closed_percent >= usual {
            return None;
        }
        let fields = commonest_new_fields(judgements.iter().map(|judgement| &judgement.standing));
        let mut warning = format!(
            "Only {closed_percent:.0}% of these findings can close, where its replay had {usual:.0}%."
        );
        let of_new_rules =
            judgements.iter().filter(|each| each.standing.is_of_a_new_rule()).count();
        if of_new_rules > 0 {
            warning +=
                &format!(" It has no label for the rules of {}.", counted(of_new_rules, "finding"));
        }
        if !fields.is_empty() {
            warning += &format!(
                " Those that differ from a pattern do so in {}.",
                new_fields_in_words(&fields)
            );
        }
        Some(warning)
    }

    /// Applies the policy, and withdraws it if the run's labels disprove it.
    pub fn apply_and_record(&mut self, run: &StoredRun, setting: Setting) -> Result<Applied> {
        if let Some(ledger) = setting.ledger {
            self.heed(ledger)?;
        }
        let applied = self.apply_in(run, setting)?;
        if let Some(disproof) = &applied.disproof {
            self.withdraw(disproof)?;
        }
        Ok(applied)
    }

    /// Leaves a copy of the policy in the run directory, and then the decisions, so that they are never there without it.
    pub fn save_in(&self, run: &StoredRun, applied: &Applied) -> Result<()> {
        let copied_from = self.copied_from.clone().or(std::path::absolute(&self.path).ok());
        let warnings = applied.remarks();
        files::replace_with_json(
            &run.path.join(POLICY),
            &Self { copied_from, warnings, ..self.clone() },
        )?;
        files::replace_with_lines(&run.path.join(DECISIONS), &applied.decisions)
    }
}
