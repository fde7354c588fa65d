//! Sums up in words what a policy does to a run, what limits it has, and what a spot check shows.

use std::collections::BTreeMap;

use crate::{
    policy::{Action, Applied, Certificate, NeverClose, Policy, SpotCheck, Why},
    render::Page,
    score::BestBound,
    text::{at_most, counted, listed},
};

impl Applied {
    pub fn write(&self, page: &mut Page) {
        let [close, review, escalate] =
            [Action::Close, Action::Review, Action::Escalate].map(|action| self.actions[&action]);
        let promise = match (&self.void, &self.certificate) {
            (Some(cause), _) => format!("It closes NOTHING here. {cause}."),
            (None, Some(Certificate { promise, .. })) => format!(
                "It was certified to close at most {}% of threats, with {}% confidence, and expires at {}.",
                promise.max_miss, promise.confidence, self.expires
            ),
            (None, None) => {
                "It promises nothing: `airgauge label --spot-check` bounds its mistakes.".to_owned()
            }
        };
        page.paragraph(&format!(
            "The policy, at a P(FP) of {} or more: {close} close, {review} review, {escalate} \
             escalate. {promise}",
            self.threshold
        ));
        write_causes(page, &self.causes);
        for warning in &self.warnings {
            page.bullet(&format!("Warning: {warning}"));
        }
    }
}

pub(super) fn write_causes(page: &mut Page, counts: &BTreeMap<Why, usize>) {
    let causes = [
        (Why::Error, "an answer failed or is missing"),
        (Why::Truncated, "the model saw only the start"),
        (Why::UnseenEvidence, "the model was not shown all that the scanner reported"),
        (Why::OutsideClasses, "the model did not answer with one of the three classes"),
        (Why::NoRule, "no rule is known; name its field with --rule-field"),
        (Why::UnseenRule, "the policy was made without their rule"),
        (Why::OtherFields, "the evidence has other fields than the calibrated findings had"),
        (Why::OtherText, "the model answered a duplicate, and never this very text"),
        (Why::NeverClose, "the policy never closes their rule, host or level"),
        (Why::PolicyVoid, "the policy did not hold"),
        (Why::Surge, "the policy would have closed too large a share of the run"),
        (Why::Labelled, "labelled TP or Inc, although the answer reaches the threshold"),
        (Why::SpotCheck, "drawn at random, so that your labels can check the policy"),
    ];
    for (why, cause) in causes {
        if let Some(count) = counts.get(&why) {
            page.bullet(&format!("{} kept open: {cause}.", counted(*count, "finding")));
        }
    }
}

impl Policy {
    pub fn limits_in_words(&self) -> Vec<String> {
        let NeverClose { rules, hosts, level } = &self.never_close;
        let quoted = |names: &[String]| {
            listed(&Vec::from_iter(names.iter().map(|name| format!("{name:?}"))))
        };
        let never = |which: String| format!("It never closes findings {which}.");
        let mut limits = Vec::new();
        if !rules.is_empty() {
            limits.push(never(format!("of the rules {}", quoted(rules))));
        }
        if !hosts.is_empty() {
            limits.push(never(format!("on the hosts {}, or with no host", quoted(hosts))));
        }
        if let Some(level) = level {
            let level = format!("{level:?}").to_lowercase();
            limits.push(never(format!("of the level {level} or above, or with no level")));
        }
        if let Some(share) = self.ceiling.calibrated {
            limits.push(format!("It closes {share:.0}% of the findings that it was made on."));
        }
        let most = self.ceiling.percent();
        if most < 100.0 {
            limits.push(format!("A run of which it would close over {most:.0}% goes to review."));
        }
        limits
    }
}

impl SpotCheck {
    pub fn status(&self) -> String {
        format!("Spot check: {} of the {} drawn are still open", self.unlabelled, self.drawn)
    }

    pub fn to_text(&self) -> String {
        let Self { draw, drawn, threats, inconclusive, unlabelled, confidence, .. } = self;
        let mut page = Page::default();
        page.paragraph(&format!(
            "{} closes {} in {}. Of {drawn} drawn with the seed {}, {threats} are TP, \
             {inconclusive} are Inc, and {unlabelled} have no label and count as TP.",
            draw.closed_by,
            counted(draw.closed_findings, "finding"),
            counted(draw.closed_cases, "case"),
            draw.seed
        ));
        page.paragraph(&format!(
            "With {confidence}% confidence, at most {}% of the closed cases are TP or Inc. That \
             is {} the {}% asked for.",
            at_most(self.bound),
            if self.within_max_miss { "within" } else { "above" },
            draw.promise.max_miss
        ));
        if let Some(cause) = &self.disproof {
            page.paragraph(&format!("The policy is withdrawn. {cause}."));
        }
        page.paragraph("It is a share of what is closed, not of all threats. It holds if the policy, the seed and the size of the draw were fixed before any of it was labelled.");
        page.into_text()
    }
}

impl BestBound {
    pub fn sentence(&self) -> String {
        let Self { threats, threat_cases, best_bound, cases_needed, obstacle } = self;
        let held = format!(
            "{} labelled TP, in {}",
            counted(*threats, "finding"),
            counted(*threat_cases, "independent case")
        );
        let worth = match (obstacle, best_bound) {
            (Some(obstacle), _) => format!("They certify nothing yet: {obstacle}"),
            (None, Some(bound)) => format!(
                "With none missed, they would show a miss rate of at most {}%",
                at_most(*bound)
            ),
            (None, None) => "They certify nothing".to_owned(),
        };
        let more = if best_bound.is_some_and(|bound| bound <= 5.0) {
            String::new()
        } else {
            format!(" Showing 5% takes {cases_needed} cases of equal weight.")
        };
        format!("{held}. {worth}.{more}")
    }
}
