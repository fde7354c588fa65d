//! Decides what a policy does to each finding of a run.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Certificate, DECISIONS, POLICY, Policy, limits::Share};
use crate::{
    digest,
    machine::files,
    migrate,
    record::{Exposure, Record, StoredRun, Verdict},
    suite::{Class, Finding, Original, Probabilities},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Close,
    Review,
    Escalate,
}

/// The cause of a decision. `docs/closing.md` explains each cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    AtThreshold,
    BelowThreshold,
    Error,
    Truncated,
    UnseenEvidence,
    OutsideClasses,
    NoRule,
    UnseenRule,
    OtherFields,
    OtherText,
    NeverClose,
    Labelled,
    SpotCheck,
    PolicyVoid,
    Surge,
}

/// What the answers to one finding come to, under any policy.
pub(super) struct Judgement<'a> {
    /// The lowest P(FP) among the finding's repeats. It is `None` unless every repeat has a P(FP).
    pub p_fp: Option<f64>,
    /// What keeps the finding open at any threshold.
    pub bar: Option<Why>,
    pub is_escalated: bool,
    /// Whether an answer came from other weights than those that a policy is for.
    pub is_out_of_fold: bool,
    /// The repeat that speaks most against closing.
    gravest: Option<&'a Record>,
}

impl<'a> Judgement<'a> {
    pub fn of(finding: &Finding, records: &[Option<&'a Record>]) -> Self {
        let chances = records.iter().map(|record| Some(record.as_ref()?.probabilities()?.fp));
        let answers = || records.iter().flatten();
        let verdicts = || answers().filter_map(|record| record.verdict());
        let bars = [
            (finding.rule().is_none(), Why::NoRule),
            (
                finding.is_marked_unseen() || migrate::says_it_was_cut(&finding.evidence),
                Why::UnseenEvidence,
            ),
            (answers().any(|record| record.truncated.is_some()), Why::Truncated),
            (verdicts().any(Verdict::is_outside_classes), Why::OutsideClasses),
        ];
        let urgency = |record: &Record| {
            let rank = [Some(Class::Tp), None, Some(Class::Inc), Some(Class::Fp)]
                .iter()
                .position(|class| *class == record.class());
            (rank, record.probabilities().map(|chances| chances.fp.to_bits()))
        };
        Self {
            gravest: answers().copied().min_by_key(|record| urgency(record)),
            p_fp: chances.reduce(|one, other| Some(one?.min(other?))).flatten(),
            bar: bars.into_iter().find_map(|(holds, why)| holds.then_some(why)),
            is_out_of_fold: answers().any(|record| record.exposure == Some(Exposure::OutOfFold)),
            is_escalated: verdicts().any(|verdict| verdict.class == Class::Tp),
        }
    }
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
    pub policy_sha256: String,
    judged_as: String,
    source: Option<Value>,
}

/// The result of applying a policy to a run. The counts are of original findings, merged duplicates included.
#[derive(Serialize)]
pub struct Applied {
    pub sha256: String,
    pub threshold: f64,
    pub certificate: Option<Certificate>,
    pub expires: String,
    /// Why the policy closes nothing in this run.
    pub void: Option<String>,
    pub actions: BTreeMap<Action, usize>,
    pub causes: BTreeMap<Why, usize>,
    pub warnings: Vec<String>,
    /// Whether this run's labels are what makes the policy void.
    #[serde(skip)]
    pub is_disproved: bool,
    #[serde(skip)]
    pub decisions: Vec<Decision>,
}

impl Policy {
    /// Visits each finding with what the policy makes of its answers, before any label or check.
    pub(super) fn judge(
        &self,
        run: &StoredRun,
        mut visit: impl FnMut(Finding, Judgement, Why),
    ) -> Result<()> {
        self.check(&run.manifest.identity)?;
        let records = run.records_of(&run.suite.labels);
        let mut refusal = None;
        run.for_each_finding(|place, finding| {
            let is_admitted = self.evidence.admits(&finding).unwrap_or_else(|error| {
                refusal.get_or_insert(error);
                false
            });
            let judgement = Judgement::of(&finding, &records[place]);
            let why = match (judgement.p_fp, judgement.bar) {
                (None, _) => Why::Error,
                (Some(chance), _) if chance < self.threshold => Why::BelowThreshold,
                (_, Some(bar)) => bar,
                _ if !self.rules.contains(&run.suite.rules[place]) => Why::UnseenRule,
                _ if !is_admitted => Why::OtherFields,
                _ if self.never_close.covers(&finding) => Why::NeverClose,
                _ => Why::AtThreshold,
            };
            visit(finding, judgement, why);
        })?;
        refusal.map_or(Ok(()), Err)
    }

    /// Whether the finding is drawn for a spot check. Whoever wrote the finding cannot know the hash that decides it.
    fn holds_back(&self, id: &str) -> bool {
        let hash = digest::seeded_hash(0, &format!("{} {id}", self.labels_sha256));
        (hash as f64) < self.check_percent / 100.0 * u64::MAX as f64
    }

    pub fn apply(&self, run: &StoredRun) -> Result<Applied> {
        let mut answering = run.segments.iter().filter(|segment| segment.answers > 0);
        let fault = self.lapse().or_else(|| {
            answering.find_map(|segment| self.fault_on(&run.manifest.identity, segment))
        });
        let disproof = if fault.is_none() { self.disproof(run)? } else { None };
        let is_disproved = disproof.is_some();
        let mut void = fault.or(disproof);

        let mut decisions = Vec::new();
        let mut share = Share::default();
        self.judge(run, |finding, Judgement { p_fp, is_escalated, gravest, .. }, why| {
            share.add(&finding, why == Why::AtThreshold);
            let decide = |original: Original| {
                let Original { id, source, has_same_text, .. } = original;
                let why = match why {
                    _ if !has_same_text => Why::OtherText,
                    Why::AtThreshold if void.is_some() => Why::PolicyVoid,
                    Why::AtThreshold
                        if matches!(finding.label.class, Some(Class::Tp | Class::Inc)) =>
                    {
                        Why::Labelled
                    }
                    Why::AtThreshold if self.holds_back(id) => Why::SpotCheck,
                    why => why,
                };
                let action = match why {
                    Why::AtThreshold => Action::Close,
                    _ if is_escalated => Action::Escalate,
                    _ => Action::Review,
                };
                // The model never saw a duplicate that has another text.
                let answer = if has_same_text { gravest } else { None };
                let (time, host) = finding.time_and_host_of(&original);
                Decision {
                    id: id.to_owned(),
                    alert_id: original.alert_id().to_owned(),
                    time,
                    host,
                    rule: finding.rule(),
                    action,
                    why,
                    verdict: answer.and_then(Record::class),
                    probabilities: answer.and_then(Record::probabilities),
                    p_fp: if has_same_text { p_fp } else { None },
                    reason: answer
                        .and_then(Record::words)
                        .filter(|words| !words.is_empty())
                        .map(String::from),
                    policy_sha256: self.sha256.clone(),
                    judged_as: finding.label.id.clone(),
                    source: source.cloned(),
                }
            };
            decisions.extend(finding.originals().map(decide));
        })?;
        let breach = self.ceiling.breach(share.percent(), run.suite.labels.len());
        if void.is_none() && breach.is_some() {
            void = breach;
            for decision in decisions.iter_mut().filter(|each| each.action == Action::Close) {
                let is_threat = decision.verdict == Some(Class::Tp);
                decision.action = if is_threat { Action::Escalate } else { Action::Review };
                decision.why = Why::Surge;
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
            threshold: self.threshold,
            certificate: self.certificate.clone(),
            expires: self.expires.clone(),
            void,
            actions,
            causes,
            warnings: Vec::from_iter(self.change_of_mix(&run.suite)),
            is_disproved,
            decisions,
        })
    }

    /// Applies the policy, and withdraws it in its file if the run's labels disprove it.
    pub fn apply_and_record(&mut self, run: &StoredRun) -> Result<Applied> {
        let applied = self.apply(run)?;
        if applied.is_disproved
            && let Some(cause) = &applied.void
        {
            self.withdraw(cause)?;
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
