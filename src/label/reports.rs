//! An audit's unmatched reports, as findings to label.

use std::collections::HashSet;

use serde_json::json;

use crate::{
    record::{Prices, audit::AuditRun},
    score::audit::{Judgements, recurring},
    suite::{Finding, Label},
};

/// Turns the model's and the scanner's unmatched reports into findings. Reports of one flaw get the
/// same evidence, so one key press labels them all.
pub fn unmatched(run: &AuditRun) -> Vec<Finding> {
    let mut audits = run.audits(Prices::default());
    audits.extend(run.scanned());
    let mut findings = Vec::new();
    let mut seen = HashSet::new();
    for group in recurring(&audits, run.facts.reference.as_ref(), &Judgements::new()) {
        if group.flaw.is_some() || group.decoy.is_some() || group.report.invented {
            continue;
        }
        let evidence = json!({
            "project": group.task,
            "type": group.report.kind,
            "place": group.report.place.to_string(),
            "repetitions": group.recurrence,
            "description": group.report.description,
            "code": run.code[&group.task].around(&group.report.place).join("\n"),
        });
        for id in group.ids {
            if seen.insert(id.clone()) {
                findings.push(Finding::new(Label { id, ..Label::default() }, evidence.clone()));
            }
        }
    }
    findings
}
