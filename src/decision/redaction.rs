//! Takes all that may quote an alert out of what a report shows.
//!
//! Wazuh and others write the event into a rule's name, so a rule keeps its name only if that is a plain id.

use super::{Incident, Tally};
use crate::digest;

pub fn rule_without_evidence(rule: &str) -> String {
    let is_in_id =
        |character: char| character.is_ascii_alphanumeric() || "._-/".contains(character);
    if rule.chars().all(is_in_id) && !rule.starts_with('/') {
        rule.to_owned()
    } else {
        format!("rule-{}", &digest::of_bytes(rule)[..8])
    }
}

impl Tally {
    pub fn drop_evidence(&mut self) {
        let by_rule = std::mem::take(&mut self.closed_by_rule);
        self.closed_by_rule = by_rule
            .into_iter()
            .map(|(rule, count)| (rule_without_evidence(&rule), count))
            .collect();
        for closure in &mut self.closed_threats {
            closure.host = None;
            closure.rule = closure.rule.as_deref().map(rule_without_evidence);
        }
    }
}

impl Incident {
    pub fn drop_evidence(&mut self) {
        for part in &mut self.rules {
            part.rule = part.rule.as_deref().map(rule_without_evidence);
        }
        let new_rules =
            self.rules.iter().filter(|part| part.is_new).filter_map(|part| part.rule.clone());
        self.new = new_rules.collect();
        self.hosts.clear();
        self.reason = None;
    }
}
