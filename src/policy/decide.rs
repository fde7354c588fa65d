//! Decides what a policy does to each finding of a run.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Certificate, DECISIONS, POLICY, Policy, ceilings, disproof::Disproof, judge::Judgement,
    why::Why,
};
use crate::{
    machine::files,
    precedent::{Cause, Replay, SpotChecks, commonest_new_fields, new_fields_in_words},
    record::{Record, StoredRun},
    suite::{Class, Finding, Original, Probabilities, time},
    text::counted,
};

/// A run of fewer findings may close far less than the replay did by chance.
const FEWEST_FOR_A_WARNING: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Close,
    Review,
    Escalate,
}

/// What a policy decided for one of the scanner's findings.
#[derive(Serialize)]
pub struct Decision {
    pub id: String,
    /// What the SIEM calls the finding.
    pub alert_id: String,
    pub time: Option<Value>,
    pub host: Option<String>,
    pub rule: Option<String>,
    pub action: Action,
    pub why: Why,
    pub verdict: Option<Class>,
    pub probabilities: Option<Probabilities>,
    p_fp: Option<f64>,
    pub reason: Option<String>,
    /// The id of the finding's own pattern, if the policy knows that.
    pub pattern: Option<String>,
    /// The fields in which it differs from the nearest pattern.
    pub new: Vec<String>,
    pub policy_sha256: String,
    judged_as: String,
    source: Option<Value>,
}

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

impl Policy {
    pub fn apply(&self, run: &StoredRun) -> Result<Applied> {
        let labels = &run.suite.labels;
        let mut judgements = self.judge(run)?;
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

        let mut decisions = Vec::new();
        let mut patterns = Vec::new();
        let decide_all = |place: usize, finding: Finding| {
            Vec::from_iter(
                finding
                    .originals()
                    .map(|original| self.decide(&finding, &original, &judgements[place])),
            )
        };
        run.map_findings(decide_all, |place, of_finding| {
            let pattern = judgements[place].standing.familiar_pattern();
            patterns
                .extend(std::iter::repeat_n(pattern.map(|pattern| &**pattern), of_finding.len()));
            decisions.extend(of_finding);
        })?;
        let closing =
            Vec::from_iter((0..decisions.len()).filter(|place| decisions[*place].why.closes()));
        let candidates =
            Vec::from_iter(closing.iter().map(|place| (&*decisions[*place].id, patterns[*place])));
        let are_checked = SpotChecks { percent: self.check_percent, secret: &self.labels_sha256 }
            .choose(&candidates);
        for (place, is_checked) in closing.into_iter().zip(are_checked) {
            if is_checked {
                decisions[place].action = Action::Review;
                decisions[place].why = Why::SpotCheck;
            }
        }

        let mut actions = BTreeMap::from(
            [Action::Close, Action::Review, Action::Escalate].map(|action| (action, 0)),
        );
        let mut causes = BTreeMap::new();
        for decision in &decisions {
            *actions.entry(decision.action).or_default() += 1;
            *causes.entry(decision.why).or_default() += 1;
        }
        Ok(Applied {
            sha256: self.sha256.clone(),
            closes_unfamiliar: self.closes_unfamiliar,
            threshold: self.threshold,
            certificate: self.certificate.clone(),
            replay: self.replay.clone(),
            expires: self.expires.clone(),
            void,
            actions,
            causes,
            warnings,
            disproof,
            decisions,
        })
    }

    fn decide(&self, finding: &Finding, original: &Original, judgement: &Judgement) -> Decision {
        let Judgement { standing, answers, .. } = judgement;
        let (time, host) = finding.time_and_host_of(original);
        let was_judged = finding.is_just_like(original);
        let is_too_late = || self.has_expired_for(time.as_ref().and_then(time::seconds));
        let why = if !was_judged {
            Why::OtherText
        } else if judgement.why.closes() && is_too_late() {
            // A duplicate may be some minutes later than the finding that was judged.
            Why::PolicyVoid
        } else {
            judgement.why
        };
        let action = if why.closes() {
            Action::Close
        } else if answers.is_escalated || standing.cause == Cause::KnownThreat {
            Action::Escalate
        } else {
            Action::Review
        };
        let mut decision = Decision {
            id: original.id.to_owned(),
            alert_id: original.alert_id().to_owned(),
            time,
            host,
            rule: finding.rule(),
            action,
            why,
            verdict: None,
            probabilities: None,
            p_fp: None,
            reason: None,
            pattern: None,
            new: Vec::new(),
            policy_sha256: self.sha256.clone(),
            judged_as: finding.label.id.clone(),
            source: original.source.cloned(),
        };
        if was_judged {
            decision.verdict = answers.gravest.and_then(Record::class);
            decision.probabilities = answers.gravest.and_then(Record::probabilities);
            decision.p_fp = answers.p_fp;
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

    /// Applies the policy, and withdraws it in its file if the run's labels disprove it.
    pub fn apply_and_record(&mut self, run: &StoredRun) -> Result<Applied> {
        let applied = self.apply(run)?;
        if let Some(disproof) = &applied.disproof {
            self.withdraw(disproof)?;
        }
        Ok(applied)
    }

    /// Leaves the decisions in the run directory, and a copy of the policy beside them.
    pub fn save_in(&self, run: &StoredRun, applied: &Applied) -> Result<()> {
        files::replace_with_lines(&run.path.join(DECISIONS), &applied.decisions)?;
        let copied_from = self.copied_from.clone().or(std::path::absolute(&self.path).ok());
        files::replace_with_json(&run.path.join(POLICY), &Self { copied_from, ..self.clone() })
    }
}
