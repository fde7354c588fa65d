//! Describes the policy that closed a run's findings, for an auditor.

use std::collections::BTreeMap;

use super::policy::{assurance, what_closes, write_causes};
use crate::{
    policy::{Action, Certificate, InForce, Policy},
    render::{Page, row},
    text::{counted, printable},
};

const MOST_RULES: usize = 25;

/// Groups the runs by their policy, the oldest policy first.
pub fn by_policy(runs: &[InForce]) -> Vec<Vec<&InForce>> {
    let mut policies: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for run in runs {
        policies.entry((&run.policy.created, &run.policy.sha256)).or_default().push(run);
    }
    policies.into_values().collect()
}

fn count(run: &InForce, action: Action) -> usize {
    run.actions.get(&action).copied().unwrap_or(0)
}

fn sentence(runs: &[&InForce]) -> String {
    let policy = &runs[0].policy;
    let closed: usize = runs.iter().map(|run| count(run, Action::Close)).sum();
    let all = runs.iter().flat_map(|run| run.actions.values()).sum();
    let promise = assurance(policy.certificate.as_ref(), policy.replay.as_ref());
    let verb = if runs[0].is_recorded { "closed" } else { "would close" };
    let lapse = policy.lapse().map(|cause| format!(" It closes nothing any longer. {cause}."));
    format!(
        "The policy for {} {verb} {closed} of {} without a person. {promise}{}",
        policy.model,
        counted(all, "finding"),
        lapse.unwrap_or_default()
    )
}

fn closes(policy: &Policy) -> String {
    let rule = what_closes(policy.closes_unfamiliar, policy.threshold);
    match (policy.closing_patterns(), policy.threshold) {
        (0, Some(threshold)) if policy.closes_unfamiliar => {
            format!("where the model gives \"harmless\" a probability of {threshold} or more")
        }
        (patterns, _) => format!("{rule}, by {}", counted(patterns, "pattern")),
    }
}

pub fn write(page: &mut Page, runs: &[&InForce]) {
    let policy = &runs[0].policy;
    page.heading("The policy in force");
    page.paragraph(&sentence(runs));
    let mut facts = vec![
        row!["Its file's SHA-256", &policy.sha256],
        row!["Made", format!("{}, on {}", policy.created, counted(policy.findings, "finding"))],
        row!["Their labels' SHA-256", &policy.labels_sha256],
        row!["Expires", &policy.expires],
        row!["Closes", closes(policy)],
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

    let mut rows = vec![row!["Run", "Closed", "Sent to review", "Escalated"]];
    for run in runs {
        let [closed, reviewed, escalated] =
            [Action::Close, Action::Review, Action::Escalate].map(|action| count(run, action));
        rows.push(row![run.run, closed, reviewed, escalated]);
    }
    page.table("<>", &rows);

    let mut causes = BTreeMap::new();
    let mut rules = BTreeMap::<_, usize>::new();
    for run in runs {
        for (why, count) in &run.causes {
            *causes.entry(*why).or_default() += count;
        }
        for (rule, count) in &run.closed_by_rule {
            *rules.entry(rule).or_default() += count;
        }
    }
    write_causes(page, &causes);

    let mut rules = Vec::from_iter(rules);
    rules.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let rest: usize = rules.iter().skip(MOST_RULES).map(|(_, count)| count).sum();
    let mut rows = vec![row!["Rule", "Closed"]];
    rows.extend(
        rules.iter().take(MOST_RULES).map(|(rule, count)| row![printable(rule), count.to_string()]),
    );
    if rest > 0 {
        rows.push(row![counted(rules.len() - MOST_RULES, "other rule"), rest]);
    }
    if !rules.is_empty() {
        page.caption("What it closed");
        page.table("<>", &rows);
    }
}
