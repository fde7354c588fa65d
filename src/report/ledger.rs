//! What a ledger shows: a short summary for the terminal, and the auditor's report.

use std::collections::HashMap;

use serde::Serialize;

use super::{Printable, queue};
use crate::{
    decision::{Action, Incident, Reopening, Tally},
    digest,
    ledger::{Account, Labelled},
    policy::InForce,
    render::{Page, row},
    text::counted,
};

pub struct LedgerSummary {
    pub name: String,
    pub account: Account,
    /// The incidents that have an alert with no label.
    pub incidents: Vec<Incident>,
    /// What the labels of this command showed.
    pub labelled: Option<Labelled>,
}

impl LedgerSummary {
    fn total(&self) -> Tally {
        let mut total = Tally::default();
        for tally in self.account.policies.iter().flat_map(|policy| policy.days.values()) {
            total.merge(tally);
        }
        total
    }

    fn headline(&self, total: &Tally) -> String {
        let [closed, reviewed, escalated] =
            [Action::Close, Action::Review, Action::Escalate].map(|action| total.count(action));
        let period =
            self.account.period.as_ref().map(|period| format!(" of {period}")).unwrap_or_default();
        let mut words = format!(
            "{} has decisions on {}{period}: {closed} closed, {reviewed} sent to review and {escalated} escalated.",
            self.name,
            counted(closed + reviewed + escalated, "alert"),
        );
        match total.closed_threats.len() {
            0 => words += " No closed alert has been labelled as needing a person.",
            threats => {
                words += &format!(
                    " Later labels show that {threats} of the closed ones needed a person."
                )
            }
        }
        if self.account.pending > 0 {
            words += &format!(
                " The next run will decide {} that a killed one read.",
                counted(self.account.pending, "alert")
            );
        }
        words
    }

    /// The auditor's report, without the queue.
    pub fn document(&self, in_force: &[InForce]) -> Page {
        let mut page = Page::default();
        page.heading("Decisions");
        page.paragraph(&self.headline(&self.total()));
        page.paragraph("Each alert counts once, on the day of its own time in UTC. One with no time counts on the day of its decision.");
        let mut events = Vec::new();
        for change in &self.account.changes {
            events.push(row![change.at, digest::short(&change.policy_sha256), "Came into use"]);
        }
        for policy in &self.account.policies {
            if let Some((at, cause)) = policy.withdrawn_at.as_ref().zip(policy.withdrawn.as_ref()) {
                events.push(row![
                    at,
                    digest::short(&policy.sha256),
                    format!("Withdrawn. {cause}.")
                ]);
            }
        }
        events.sort_by(|one, other| one[0].cmp(&other[0]));
        if !events.is_empty() {
            page.caption("Changes of policy");
            page.table("<", &[vec![row!["When", "Policy", "What happened"]], events].concat());
        }
        for policy in in_force {
            policy.write(
                &mut page,
                &format!("The policy {}", digest::short(&policy.policy.sha256)),
                "Day",
            );
        }
        page
    }
}

impl Printable for LedgerSummary {
    fn to_text(&self) -> String {
        let mut page = Page::default();
        let mut total = self.total();
        page.paragraph(&self.headline(&total));
        let mut reopening =
            Reopening { reopen: std::mem::take(&mut total.closed_threats), ..Default::default() };
        if let Some(labelled) = &self.labelled {
            page.paragraph(&format!("{} new or changed.", counted(labelled.labels_added, "label")));
            reopening.closed_alike.clone_from(&labelled.reopening.closed_alike);
        }
        // Only the policy that was used last still matters to whoever runs the job.
        let newest = self.account.changes.last().map(|change| &change.policy_sha256);
        let newest = self.account.policies.iter().find(|policy| Some(&policy.sha256) == newest);
        reopening.withdrawn.extend(newest.and_then(|policy| policy.withdrawn.clone()));
        reopening.write(&mut page);
        queue::write(&mut page, &self.incidents, queue::SHOWN_IN_TERMINAL, &HashMap::new());
        page.into_text()
    }

    fn to_json(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            total: Tally,
            #[serde(flatten)]
            account: &'a Account,
            incidents: usize,
            #[serde(flatten)]
            labelled: &'a Option<Labelled>,
        }
        Json {
            total: self.total(),
            account: &self.account,
            incidents: self.incidents.len(),
            labelled: &self.labelled,
        }
    }
}
