//! The open alerts as incidents, in the order in which a person should look at them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use serde::Serialize;

use super::{Action, Decision, Why};
use crate::suite::{Class, Severity, time};

pub struct OpenAlert {
    /// The number of its decision in the ledger, or its place among a run's decisions. Later alerts have higher numbers.
    pub number: i64,
    pub decision: Decision,
    pub label: Option<Class>,
}

#[derive(Serialize)]
pub struct Incident {
    pub incident: String,
    pub alerts: usize,
    pub ids: Vec<String>,
    /// The rarest rule comes first, so that a few alerts never hide among many.
    pub rules: Vec<RulePart>,
    pub hosts: Vec<String>,
    pub first: Option<String>,
    pub last: Option<String>,
    /// The rules that never had a label, and the fields that differ from the nearest patterns.
    pub new: Vec<String>,
    /// The gravest action, verdict and level among its alerts.
    pub action: Action,
    pub verdict: Option<Class>,
    pub level: Option<Severity>,
    /// Whether all its alerts would close, and are only checked.
    pub spot_check: bool,
    /// How many of its alerts have a label.
    pub labelled: usize,
    /// The id of an alert of its rarest rule, and the reason that was given for it.
    pub example: String,
    pub reason: Option<String>,
    /// They are in the order of their numbers.
    #[serde(skip)]
    pub members: Vec<OpenAlert>,
}

/// The alerts of one rule in an incident.
#[derive(Serialize)]
pub struct RulePart {
    pub rule: Option<String>,
    pub alerts: usize,
    /// Whether no finding of the rule had a label.
    #[serde(skip)]
    pub is_new: bool,
    /// The places of its alerts among the incident's members.
    #[serde(skip)]
    pub places: Vec<usize>,
}

/// The most urgent incident comes first. Size plays no part, since a scan is loud and a break-in is quiet.
pub fn incidents_of(alerts: impl IntoIterator<Item = OpenAlert>) -> Vec<Incident> {
    let mut by_incident: BTreeMap<String, Vec<OpenAlert>> = BTreeMap::new();
    for alert in alerts {
        if let Some(incident) = &alert.decision.incident {
            by_incident.entry(incident.clone()).or_default().push(alert);
        }
    }
    let mut incidents =
        Vec::from_iter(by_incident.into_iter().map(|(id, members)| Incident::of(id, members)));
    incidents.sort_by_cached_key(Incident::urgency);
    incidents
}

/// Nothing is known of a finding whose answer failed, so it comes straight after the threats.
fn rank_of(verdict: Option<Class>) -> u8 {
    match verdict {
        Some(Class::Tp) => 0,
        None => 1,
        Some(Class::Inc) => 2,
        Some(Class::Fp) => 3,
    }
}

impl Incident {
    fn of(incident: String, mut members: Vec<OpenAlert>) -> Self {
        members.sort_by_key(|member| member.number);
        let decisions = || members.iter().map(|member| &member.decision);
        let mut places_by_rule: BTreeMap<&Option<String>, Vec<usize>> = BTreeMap::new();
        for (place, decision) in decisions().enumerate() {
            places_by_rule.entry(&decision.rule).or_default().push(place);
        }
        let mut rules = Vec::new();
        for (rule, places) in places_by_rule {
            let is_new = places.iter().any(|place| members[*place].decision.why == Why::UnseenRule);
            rules.push(RulePart { rule: rule.clone(), alerts: places.len(), is_new, places });
        }
        rules.sort_by_key(|part| (part.alerts, !part.is_new));

        let new_rules =
            rules.iter().filter(|part| part.is_new).filter_map(|part| part.rule.as_ref());
        let mut new = Vec::from_iter(new_rules.map(|rule| format!("the rule {rule}")));
        new.extend(
            BTreeSet::from_iter(decisions().flat_map(|decision| &decision.new))
                .into_iter()
                .cloned(),
        );
        let hosts = BTreeSet::from_iter(decisions().filter_map(|decision| decision.host.as_ref()));
        let seconds = Vec::from_iter(decisions().filter_map(Decision::second));
        // A duplicate that was not judged itself has no verdict, and says nothing of the incident's.
        let judged = decisions().filter(|decision| decision.why != Why::OtherText);
        let example = &members[rules[0].places[0]].decision;
        Self {
            incident,
            alerts: members.len(),
            ids: decisions().map(|decision| decision.id.clone()).collect(),
            hosts: hosts.into_iter().cloned().collect(),
            first: seconds.iter().min().copied().map(time::written),
            last: seconds.iter().max().copied().map(time::written),
            new,
            action: decisions().map(|decision| decision.action).max().unwrap_or(Action::Review),
            verdict: judged
                .map(|decision| decision.verdict)
                .min_by_key(|verdict| rank_of(*verdict))
                .flatten(),
            level: decisions().filter_map(|decision| decision.level).max(),
            spot_check: decisions().all(|decision| decision.why == Why::SpotCheck),
            labelled: members.iter().filter(|member| member.label.is_some()).count(),
            example: example.id.clone(),
            reason: example.reason.clone(),
            rules,
            members,
        }
    }

    /// A high level outranks novelty. Among the lower levels, which scanners give freely, novelty comes first.
    fn urgency(&self) -> impl Ord + use<> {
        let is_high = self.level >= Some(Severity::High);
        let new_rules = self.rules.iter().filter(|part| part.is_new).count();
        let chances = self.members.iter().filter_map(|member| member.decision.p_fp);
        // The bits of numbers from 0 to 1 are in the order of the numbers.
        let least_p_fp = chances.map(f64::to_bits).min();
        let concern = Reverse((self.action, is_high, new_rules, self.level));
        (self.spot_check, rank_of(self.verdict), concern, least_p_fp, self.first.clone())
    }

    pub fn is_answered(&self) -> bool {
        self.labelled == self.alerts
    }

    /// Returns up to `most` alerts of one of its rules, which differ in their patterns or in what is new about them.
    pub fn examples_of(&self, part: &RulePart, most: usize) -> Vec<&OpenAlert> {
        let mut shown = HashSet::new();
        let members = part.places.iter().map(|place| &self.members[*place]);
        members
            .filter(|member| shown.insert((&member.decision.pattern, &member.decision.new)))
            .take(most)
            .collect()
    }
}
