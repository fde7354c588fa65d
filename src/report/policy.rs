//! What a policy does to a run, in sum.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Page, counted};
use crate::record::{
    Policy, StoredRun,
    policy::{Action, Certificate, Why},
};

/// The counts are of original findings, merged duplicates included.
#[derive(Serialize)]
pub struct Applied {
    threshold: f64,
    certificate: Option<Certificate>,
    actions: BTreeMap<Action, usize>,
    causes: BTreeMap<Why, usize>,
    warnings: Vec<String>,
}

impl Applied {
    pub fn new(policy: &Policy, run: &StoredRun) -> Self {
        let mut actions = BTreeMap::from(
            [Action::Close, Action::Review, Action::Escalate].map(|action| (action, 0)),
        );
        let mut causes = BTreeMap::new();
        for (decision, members) in policy.decide(run).into_iter().zip(&run.asked.members) {
            *actions.entry(decision.action).or_default() += members;
            *causes.entry(decision.why).or_default() += members;
        }
        Self {
            threshold: policy.threshold,
            certificate: policy.certificate.clone(),
            actions,
            causes,
            warnings: policy.warnings(run),
        }
    }

    pub fn write(&self, page: &mut Page) {
        let [close, review, escalate] =
            [Action::Close, Action::Review, Action::Escalate].map(|action| self.actions[&action]);
        let promise = match &self.certificate {
            Some(Certificate { promise, .. }) => format!(
                "It was certified to close at most {}% of threats, with {}% confidence.",
                promise.max_miss, promise.confidence
            ),
            None => {
                "It promises nothing: `airgauge label --spot-check` bounds its mistakes.".to_owned()
            }
        };
        page.paragraph(&format!("The policy, at a P(FP) of {} or more: {close} close, {review} review, {escalate} escalate. {promise}", self.threshold));
        let causes = [
            (Why::Error, "an answer failed or is missing"),
            (Why::Truncated, "the model saw only a part"),
            (Why::UnseenRule, "the policy was made without their rule"),
        ];
        for (count, cause) in
            causes.iter().filter_map(|(why, cause)| Some((self.causes.get(why)?, cause)))
        {
            page.bullet(&format!("{} kept open: {cause}.", counted(*count, "finding")));
        }
        self.warnings.iter().for_each(|warning| page.bullet(&format!("Warning: {warning}")));
    }
}
