//! Sums up in words what a policy does to a run, what limits it has, and what a spot check shows.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    decision::{Action, Why},
    policy::{Applied, Certificate, NeverClose, Policy, Renewal, SpotCheck},
    precedent::Replay,
    render::{Page, row},
    score::BestBound,
    text::{at_most, counted, excerpt, listed},
};

/// What a policy closes, such as "what has a precedent and the verdict FP".
pub(super) fn what_closes(closes_unfamiliar: bool, threshold: Option<f64>) -> String {
    const FAMILIAR: &str = "what has a precedent and the verdict FP";
    match threshold {
        None => FAMILIAR.to_owned(),
        Some(threshold) if closes_unfamiliar => {
            format!("what has the verdict FP, and a precedent or a P(FP) of {threshold} or more")
        }
        Some(threshold) => format!("{FAMILIAR}, at a P(FP) of {threshold} or more"),
    }
}

/// What is known of the threats that a policy closes.
pub(super) fn assurance(certificate: Option<&Certificate>, replay: Option<&Replay>) -> String {
    match (certificate, replay) {
        (Some(Certificate { promise, .. }), _) => format!(
            "It was certified to close at most {}% of real threats, with {}% confidence.",
            promise.max_miss, promise.confidence
        ),
        (None, Some(replay)) => format!("It has no certificate. {}", replay.in_words()),
        (None, None) => {
            "It has no certificate, so nothing is promised about the threats that it closes."
                .to_owned()
        }
    }
}

impl Applied {
    pub fn write(&self, page: &mut Page) {
        let [close, review, escalate] =
            [Action::Close, Action::Review, Action::Escalate].map(|action| self.actions[&action]);
        let state = match &self.void {
            Some(cause) => format!("It closes NOTHING here. {cause}."),
            None => format!(
                "{} It expires at {}.",
                assurance(self.certificate.as_ref(), self.replay.as_ref()),
                self.expires
            ),
        };
        page.paragraph(&format!(
            "The policy closes {}: {close} close, {review} review, {escalate} escalate. {state}",
            what_closes(self.closes_unfamiliar, self.threshold)
        ));
        write_causes(page, &self.causes);
        for warning in &self.warnings {
            page.bullet(&format!("Warning: {warning}"));
        }
    }
}

pub(super) fn write_causes(page: &mut Page, counts: &BTreeMap<Why, usize>) {
    let causes = [
        (Why::NoPrecedent, "people have not closed the like of them often enough, or at all"),
        (Why::KnownThreat, "their pattern was once labelled TP or Inc"),
        (Why::Lapsed, "their precedent is too old"),
        (
            Why::WithheldText,
            "they have text in a withheld field; if only analysts write there, name it with --drop-field when you learn",
        ),
        (Why::UnseenLevel, "the policy was made without their rule at that level"),
        (Why::Error, "an answer failed or is missing"),
        (Why::Truncated, "the model saw only the start"),
        (Why::UnseenEvidence, "the evidence lacks a part of what the scanner reported"),
        (Why::OutsideClasses, "the model did not answer with one of the three classes"),
        (Why::NoRule, "no rule is known; name its field with --rule-field"),
        (Why::UnseenRule, "the policy was made without their rule"),
        (Why::OtherFields, "the evidence has other fields than the calibrated findings had"),
        (Why::OtherText, "a duplicate was judged, and never this very finding"),
        (Why::NeverClose, "the policy never closes their rule, host, level or pattern"),
        (Why::PolicyVoid, "the policy did not hold"),
        (Why::Surge, "far more of them would close than ever before"),
        (Why::SameId, "another alert with the same id of the SIEM is open"),
        (Why::SpotCheck, "drawn as a spot check, so that your labels can check the policy"),
    ];
    for (why, cause) in causes {
        if let Some(count) = counts.get(&why) {
            page.bullet(&format!("{} kept open: {cause}.", counted(*count, "finding")));
        }
    }
    if let Some(count) = counts.get(&Why::Labelled) {
        page.bullet(&format!(
            "{} would close, but for a label of TP or Inc.",
            counted(*count, "finding")
        ));
    }
}

impl Renewal {
    pub fn write(&self, page: &mut Page) {
        const MOST_RULES: usize = 15;
        let [more, fewer] =
            [&self.now_closed, &self.no_longer_closed].map(|counts| counts.values().sum::<usize>());
        page.paragraph(&format!(
            "Of this run's findings, its patterns close {more} that those of the policy which it replaces do not. They no longer close {fewer}."
        ));
        if self.now_closes_unfamiliar {
            page.paragraph(
                "It also closes findings with no precedent, which that policy does not.",
            );
        }
        let count =
            |counts: &BTreeMap<String, usize>, rule: &str| counts.get(rule).copied().unwrap_or(0);
        let mut rules = Vec::from_iter(BTreeSet::from_iter(
            self.now_closed.keys().chain(self.no_longer_closed.keys()),
        ));
        rules.sort_by_key(|rule| {
            Reverse((count(&self.now_closed, rule), count(&self.no_longer_closed, rule)))
        });
        let mut rows = vec![row!["Rule", "Closed only now", "No longer closed"]];
        for rule in rules.iter().take(MOST_RULES) {
            rows.push(row![
                excerpt(rule),
                count(&self.now_closed, rule),
                count(&self.no_longer_closed, rule)
            ]);
        }
        if !rules.is_empty() {
            page.table("<>", &rows);
        }
        if rules.len() > MOST_RULES {
            page.paragraph(&format!(
                "--json has the other {}.",
                counted(rules.len() - MOST_RULES, "rule")
            ));
        }
    }
}

impl Policy {
    pub fn limits_in_words(&self) -> Vec<String> {
        let NeverClose { rules, hosts, level, patterns } = &self.never_close;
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
            let level = level.name();
            limits.push(never(format!("of the level {level} or above, or with no level")));
        }
        if !patterns.is_empty() {
            limits.push(never(format!(
                "of the patterns {}, or of others that differ from those in numbers alone",
                quoted(patterns)
            )));
        }
        if let Some(share) = self.ceiling.calibrated {
            limits
                .push(format!("It closed up to {share:.0}% of the findings that it was made on."));
        }
        let most = self.ceiling.percent();
        if most < 100.0 {
            limits.push(format!("A run of which it would close over {most:.0}% goes to review."));
        }
        limits.push(match &self.newest_label {
            Some(newest) => format!(
                "Its newest label is of {newest}, so it closes no finding from {} on.",
                self.expires
            ),
            None => format!("It expires at {}.", self.expires),
        });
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
        if let Some(bound) = self.bound {
            page.paragraph(&format!(
                "With {confidence}% confidence, at most {}% of the closed cases are TP or Inc. That \
                 is {} the {}% asked for.",
                at_most(bound),
                if self.within_max_miss { "within" } else { "above" },
                draw.promise.max_miss
            ));
            page.paragraph(
                "It is a share of what is closed, not of all threats. It holds if the policy, the seed and the size of \
                 the draw were fixed before any of it was labelled.",
            );
        }
        if let Some(patterns) = draw.patterns {
            page.paragraph(&format!(
                "The draw reaches {} of the {} that closed, rare and old ones first. It checks those patterns, and \
                 gives no rate of misses.",
                patterns.drawn,
                counted(patterns.closed, "pattern")
            ));
        }
        if let Some(cause) = &self.disproof {
            page.paragraph(&format!("The policy is withdrawn. {cause}."));
        }
        page.into_text()
    }
}

pub(super) fn unplaced_in_words(threats: usize) -> String {
    format!(
        "No host or no time is known for {}, which may all be one attack and so certify nothing. Name those fields \
         with --host-field and --time-field, or the field of their incidents with --case-by.",
        counted(threats, "threat")
    )
}

impl BestBound {
    pub fn sentence(&self) -> String {
        let Self { threats, threat_cases, unplaced, best_bound, cases_needed, obstacle } = self;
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
        let mut sentence = format!("{held}. {worth}.{more}");
        if *unplaced > 0 {
            sentence += &format!(" {}", unplaced_in_words(*unplaced));
        }
        sentence
    }
}
