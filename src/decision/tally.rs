//! Counts decisions, and names the closures that later labels contradict.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Action, Decision, Why};
use crate::suite::{Class, time};

/// An alert that was closed, and then labelled TP or Inc.
#[derive(Clone, Serialize)]
pub struct Closure {
    pub id: String,
    pub alert_id: String,
    pub time: Option<String>,
    pub host: Option<String>,
    pub rule: Option<String>,
    pub pattern: Option<String>,
    pub policy_sha256: String,
    pub label: Class,
}

/// What some labels showed of the decisions before them.
#[derive(Default, Serialize)]
pub struct Reopening {
    pub reopen: Vec<Closure>,
    /// The SIEM's ids of the alerts that the same patterns closed, and that have no label.
    pub closed_alike: Vec<String>,
    /// Why each policy that they disprove is withdrawn.
    pub withdrawn: Vec<String>,
}

#[derive(Clone, Default, Serialize)]
pub struct Tally {
    pub actions: BTreeMap<Action, usize>,
    pub causes: BTreeMap<Why, usize>,
    pub closed_by_rule: BTreeMap<String, usize>,
    /// How many of the spot checks have each label.
    pub spot_check_labels: BTreeMap<Class, usize>,
    /// How many of the closed alerts have each label.
    pub closed_labels: BTreeMap<Class, usize>,
    pub closed_threats: Vec<Closure>,
}

impl Closure {
    pub fn of(decision: &Decision, label: Option<Class>) -> Option<Self> {
        let label =
            label.filter(|label| *label != Class::Fp && decision.action == Action::Close)?;
        Some(Self {
            id: decision.id.clone(),
            alert_id: decision.alert_id.clone(),
            time: decision.second().map(time::written),
            host: decision.host.clone(),
            rule: decision.rule.clone(),
            pattern: decision.pattern.clone(),
            policy_sha256: decision.policy_sha256.clone(),
            label,
        })
    }
}

impl Reopening {
    pub fn is_empty(&self) -> bool {
        self.reopen.is_empty() && self.withdrawn.is_empty()
    }
}

impl Tally {
    pub fn add(&mut self, decision: &Decision, label: Option<Class>) {
        self.add_alike(1, decision.action, decision.why, decision.rule.as_deref(), label);
        self.closed_threats.extend(Closure::of(decision, label));
    }

    /// Counts so many decisions, and names none of them.
    pub fn add_alike(
        &mut self,
        count: usize,
        action: Action,
        why: Why,
        rule: Option<&str>,
        label: Option<Class>,
    ) {
        *self.actions.entry(action).or_default() += count;
        *self.causes.entry(why).or_default() += count;
        if action == Action::Close {
            *self.closed_by_rule.entry(rule.unwrap_or_default().to_owned()).or_default() += count;
        }
        match label {
            Some(label) if action == Action::Close => {
                *self.closed_labels.entry(label).or_default() += count
            }
            Some(label) if why == Why::SpotCheck => {
                *self.spot_check_labels.entry(label).or_default() += count
            }
            _ => {}
        }
    }

    pub fn merge(&mut self, other: &Self) {
        fn add<Key: Ord + Clone>(sum: &mut BTreeMap<Key, usize>, more: &BTreeMap<Key, usize>) {
            for (key, count) in more {
                *sum.entry(key.clone()).or_default() += count;
            }
        }
        add(&mut self.actions, &other.actions);
        add(&mut self.causes, &other.causes);
        add(&mut self.closed_by_rule, &other.closed_by_rule);
        add(&mut self.spot_check_labels, &other.spot_check_labels);
        add(&mut self.closed_labels, &other.closed_labels);
        self.closed_threats.extend_from_slice(&other.closed_threats);
    }

    pub fn count(&self, action: Action) -> usize {
        self.actions.get(&action).copied().unwrap_or(0)
    }
}
