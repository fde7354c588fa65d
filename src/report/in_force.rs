//! Describes a policy and what it decided, for an auditor.

use super::{
    policy::{assurance, what_closes, write_causes},
    queue::write_closures,
};
use crate::{
    decision::{Action, Tally, Why},
    policy::{Certificate, InForce},
    render::{Page, row},
    suite::Class,
    text::{counted, printable},
};

const MOST_RULES: usize = 25;
const MOST_WARNINGS: usize = 25;

impl InForce {
    fn sentence(&self, total: &Tally) -> String {
        let policy = &self.policy;
        let promise = assurance(policy.certificate.as_ref(), policy.replay.as_ref());
        let verb = if self.is_recorded { "closed" } else { "would close" };
        let lapse = policy.lapse().map(|cause| format!(" It closes nothing any longer. {cause}."));
        format!(
            "The policy for {} {verb} {} of {} without a person. {promise}{}",
            policy.model,
            total.count(Action::Close),
            counted(total.actions.values().sum(), "finding"),
            lapse.unwrap_or_default()
        )
    }

    fn closes(&self) -> String {
        let policy = &self.policy;
        let rule = what_closes(policy.closes_unfamiliar, policy.threshold);
        match (self.patterns, policy.threshold) {
            (0, Some(threshold)) if policy.closes_unfamiliar => {
                format!("where the model gives \"harmless\" a probability of {threshold} or more")
            }
            (patterns, _) => format!("{rule}, by {}", counted(patterns, "pattern")),
        }
    }

    /// `part` says what each row of counts is of, such as "Run".
    pub fn write(&self, page: &mut Page, heading: &str, part: &str) {
        let policy = &self.policy;
        let total = self.total();
        page.heading(heading);
        page.paragraph(&self.sentence(&total));
        write_closures(page, &total.closed_threats, usize::MAX);
        page.paragraph(&checks_in_words(&total));
        let mut warnings = Vec::from_iter(self.warnings.iter().take(MOST_WARNINGS).cloned());
        if self.warnings.len() > MOST_WARNINGS {
            warnings.push(format!(
                "{} followed.",
                counted(self.warnings.len() - MOST_WARNINGS, "more warning")
            ));
        }
        page.list("What it warned of", &warnings);

        let mut facts = vec![
            row!["Its file's SHA-256", &policy.sha256],
            row!["Made", format!("{}, on {}", policy.created, counted(policy.findings, "finding"))],
            row!["Their labels' SHA-256", &policy.labels_sha256],
            row!["Expires", &policy.expires],
            row!["Closes", self.closes()],
            row![
                "Sent to review as a check",
                format!("{}% of what it would close", policy.check_percent)
            ],
        ];
        if let Some(Certificate { threats, .. }) = &policy.certificate {
            facts.push(row!["Its certificate rests on", counted(*threats, "independent threat")]);
        }
        page.facts(&facts);
        page.paragraph(&policy.limits_in_words().join(" "));

        let mut rows = vec![row![part, "Closed", "Sent to review", "Escalated", "Closed threats"]];
        for (name, tally) in &self.parts {
            let [closed, reviewed, escalated] =
                [Action::Close, Action::Review, Action::Escalate].map(|action| tally.count(action));
            rows.push(row![name, closed, reviewed, escalated, tally.closed_threats.len()]);
        }
        page.table("<>", &rows);
        write_causes(page, &total.causes);
        write_rules(page, &total);
    }
}

fn checks_in_words(total: &Tally) -> String {
    let checks = total.causes.get(&Why::SpotCheck).copied().unwrap_or(0);
    let harmless = total.spot_check_labels.get(&Class::Fp).copied().unwrap_or(0);
    let labelled: usize = total.spot_check_labels.values().sum();
    format!(
        "Of its {}, {harmless} proved harmless, {} needed a person, and {} have no label. Of the alerts that it closed, {} \
         have a label, and {} needed a person.",
        counted(checks, "spot check"),
        labelled - harmless,
        checks - labelled,
        total.closed_labels.values().sum::<usize>(),
        total.closed_threats.len()
    )
}

fn write_rules(page: &mut Page, total: &Tally) {
    let mut rules = Vec::from_iter(&total.closed_by_rule);
    rules.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let rest: usize = rules.iter().skip(MOST_RULES).map(|(_, count)| **count).sum();
    let mut rows = vec![row!["Rule", "Closed"]];
    rows.extend(rules.iter().take(MOST_RULES).map(|(rule, count)| row![printable(rule), count]));
    if rest > 0 {
        rows.push(row![counted(rules.len() - MOST_RULES, "other rule"), rest]);
    }
    if !rules.is_empty() {
        page.caption("What it closed");
        page.table("<>", &rows);
    }
}
