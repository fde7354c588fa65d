//! Counts what a policy did to a run, for an auditor. A later day must not change the answer.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::{Action, DECISIONS, Decision, Policy, Why};
use crate::{read::for_each_record, record::StoredRun};

pub struct InForce {
    pub policy: Policy,
    pub run: String,
    /// Whether the counts are of the decisions that the run recorded, and not what the policy would do now.
    pub is_recorded: bool,
    pub actions: BTreeMap<Action, usize>,
    pub causes: BTreeMap<Why, usize>,
    pub closed_by_rule: BTreeMap<String, usize>,
}

#[derive(Deserialize)]
struct Recorded {
    action: Action,
    why: Why,
    rule: Option<String>,
}

impl InForce {
    /// Counts the decisions of the given policy, or else of the policy that the run was made with.
    pub fn on(run: &StoredRun, given: Option<&Policy>) -> Result<Option<Self>> {
        let policy = match given {
            Some(policy) => Some(policy.clone()),
            None => Policy::in_run(&run.path)?,
        };
        let Some(policy) = policy else { return Ok(None) };
        let mut actions = BTreeMap::new();
        let mut causes = BTreeMap::new();
        let mut closed_by_rule = BTreeMap::new();
        let mut count = |Recorded { action, why, rule }| {
            *actions.entry(action).or_default() += 1;
            *causes.entry(why).or_default() += 1;
            if action == Action::Close {
                *closed_by_rule.entry(rule.unwrap_or_default()).or_default() += 1;
            }
        };
        match given {
            Some(policy) => {
                for Decision { action, why, rule, .. } in policy.apply(run)?.decisions {
                    count(Recorded { action, why, rule });
                }
            }
            None => for_each_record(&run.path.join(DECISIONS), |_, line| {
                count(serde_json::from_value(line.into()).map_err(|error| error.to_string())?);
                Ok(())
            })?,
        }
        Ok(Some(Self {
            policy,
            run: run.path.display().to_string(),
            is_recorded: given.is_none(),
            actions,
            causes,
            closed_by_rule,
        }))
    }
}
