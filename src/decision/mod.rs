//! What was decided for each alert, and what is left for people.
//!
//! A `Decision` has an `Action` and says `Why`. Those that do not close are joined into `Incident`s, which
//! make the queue. A `Tally` counts decisions for an auditor, and names each `Closure` that proved wrong.

mod answers;
mod queue;
mod redaction;
mod tally;
mod why;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use answers::{answered_by, sheet_id};
pub use queue::{Incident, OpenAlert, RulePart, incidents_of};
pub use redaction::rule_without_evidence;
pub use tally::{Closure, Reopening, Tally};
pub use why::Why;

use crate::{
    digest,
    suite::{
        Class, Finding, Original, Probabilities, Severity,
        incident::{self, Circumstances},
        time,
    },
};

/// The later actions are the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Close,
    Review,
    Escalate,
}

/// What was decided for one of the scanner's findings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    pub id: String,
    /// What the SIEM calls the finding.
    #[serde(default)]
    pub alert_id: String,
    pub time: Option<Value>,
    pub host: Option<String>,
    pub rule: Option<String>,
    pub level: Option<Severity>,
    pub action: Action,
    pub why: Why,
    /// An alert that is closed has no incident.
    pub incident: Option<String>,
    pub verdict: Option<Class>,
    pub probabilities: Option<Probabilities>,
    pub p_fp: Option<f64>,
    pub reason: Option<String>,
    /// The id of the finding's own pattern, if the policy knows that.
    pub pattern: Option<String>,
    /// The fields in which it differs from the nearest pattern.
    #[serde(default)]
    pub new: Vec<String>,
    #[serde(default)]
    pub policy_sha256: String,
    /// The id of the finding that was answered, which is another one's for a merged duplicate.
    pub judged_as: String,
    pub source: Option<Value>,
    /// Alerts of one kind read alike. A decision that was read from a file has no kind.
    #[serde(skip)]
    pub kind: Option<u64>,
}

/// An open alert of an earlier run, whose incident later alerts may join.
pub struct EarlierAlert {
    pub incident: String,
    pub circumstances: Circumstances,
}

impl Decision {
    /// Sends one of a finding's originals to review, as if nothing had answered it.
    pub fn unanswered(finding: &Finding, original: &Original) -> Self {
        let (time, host) = finding.time_and_host_of(original);
        Self {
            id: original.id.to_owned(),
            alert_id: original.alert_id().to_owned(),
            time,
            host,
            rule: finding.rule(),
            level: finding.label.severity,
            action: Action::Review,
            why: if finding.is_just_like(original) { Why::Error } else { Why::OtherText },
            incident: None,
            verdict: None,
            probabilities: None,
            p_fp: None,
            reason: None,
            pattern: None,
            new: Vec::new(),
            policy_sha256: String::new(),
            judged_as: finding.label.id.clone(),
            source: original.source.cloned(),
            kind: None,
        }
    }

    pub fn second(&self) -> Option<i64> {
        self.time.as_ref().and_then(time::seconds)
    }

    /// Whether it has the verdict FP, and nothing is known to be new or odd about it.
    pub fn is_routine(&self) -> bool {
        let is_odd = matches!(self.why, Why::NoPrecedent | Why::UnseenRule | Why::KnownThreat);
        self.verdict == Some(Class::Fp) && !is_odd
    }

    pub fn circumstances(&self) -> Circumstances {
        let is_routine = self.is_routine();
        let by_rule_and_host =
            || digest::seeded_hash(0, &format!("{:?} {:?}", self.rule, self.host));
        Circumstances {
            host: self.host.as_deref().map(incident::hash_of_host),
            kind: match self.kind {
                Some(kind) if !is_routine => kind,
                _ => by_rule_and_host(),
            },
            second: self.second(),
            is_routine,
        }
    }
}

/// Gives an incident to each open decision that has none. It is that of an `earlier` alert where one is near.
/// `suite_sha256` keeps the ids of different runs apart.
pub fn join_into_incidents(
    decisions: &mut [Decision],
    earlier: &[EarlierAlert],
    suite_sha256: &str,
) {
    let is_loose =
        |decision: &&mut Decision| decision.action != Action::Close && decision.incident.is_none();
    let mut loose = Vec::from_iter(decisions.iter_mut().filter(is_loose));
    let mut all = Vec::from_iter(earlier.iter().map(|alert| alert.circumstances));
    all.extend(loose.iter().map(|decision| decision.circumstances()));
    let first_members = incident::first_members(&all);

    let mut ids: HashMap<usize, String> = HashMap::new();
    for (decision, first) in loose.iter_mut().zip(&first_members[earlier.len()..]) {
        let id = ids.entry(*first).or_insert_with(|| match earlier.get(*first) {
            Some(alert) => alert.incident.clone(),
            None => {
                let digest = digest::of_bytes(format!("{suite_sha256} {}", decision.id));
                format!("{}{}", incident::ID_PREFIX, digest::short(&digest))
            }
        });
        decision.incident = Some(id.clone());
    }
}

/// A SIEM acts on its id, so all alerts with one id get the gravest of their actions. `earlier` has the
/// actions that stand for some ids already.
pub fn give_each_id_one_action(decisions: &mut [Decision], mut earlier: HashMap<String, Action>) {
    for decision in decisions.iter().filter(|decision| decision.action != Action::Close) {
        let gravest = earlier.entry(decision.alert_id.clone()).or_insert(decision.action);
        *gravest = decision.action.max(*gravest);
    }
    for decision in decisions {
        if let Some(gravest) = earlier.get(&decision.alert_id) {
            if decision.action == Action::Close {
                decision.why = Why::SameId;
            }
            decision.action = *gravest;
        }
    }
}
