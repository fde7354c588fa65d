//! An audit's unmatched reports, as findings to label.

use std::collections::HashSet;

use serde_json::json;

use crate::{
    record::{Prices, audit::AuditRun},
    score::audit::{Judgements, recurring},
    suite::{Finding, Label},
};

/// The model's and the scanner's. Those that speak of one thing look alike, so one key labels them.
pub fn unmatched(run: &AuditRun) -> Vec<Finding> {
    let mut audits = run.audits(Prices::default());
    audits.extend(run.scanned());
    let (mut findings, mut seen) = (Vec::new(), HashSet::new());
    for each in recurring(&audits, run.facts.reference.as_ref(), &Judgements::new())
        .into_iter()
        .filter(|each| each.flaw.is_none() && each.decoy.is_none() && !each.report.invented)
    {
        let evidence = json!({
         "project": each.task,
         "type": each.report.kind,
         "place": each.report.place.to_string(),
         "repetitions": each.recurrence,
         "description": each.report.description,
         "code": run.code[&each.task].around(&each.report.place).join("\n"),
        });
        findings.extend(
            each.ids
                .into_iter()
                .filter(|id| seen.insert(id.clone()))
                .map(|id| Finding::new(Label { id, ..Label::default() }, evidence.clone())),
        );
    }
    findings
}
