//! Builds the SARIF run of one configuration that audited.

use serde_json::{Value, json};

use super::{FINGERPRINT, Rules, as_plain_text, location, nowhere};
use crate::{
    analysis::audit::{AuditSummary, Config},
    project::{Place, Report, flaw_type},
    score::audit::Recurring,
    text::printable,
};

/// A report's gravity is the index of its SARIF level, and of a score in that band of CVSS.
const SEVERITIES: [(&str, f64); 4] =
    [("note", 2.0), ("warning", 5.5), ("error", 8.0), ("error", 9.5)];

pub fn run(audits: &AuditSummary, config: &Config, with_evidence: bool) -> Value {
    let mut rules = Rules::default();
    let result = |each: &Recurring| {
        let Report { kind, place, severity, description, related, cwe, .. } = &each.report;
        // Folders that share no repository are told apart by their names.
        let is_in_repository = audits
            .runs
            .iter()
            .filter_map(|run| run.tree(&each.task))
            .any(|tree| !tree.folder.is_empty());
        let at = |Place { file, line }: &Place| {
            let file = if audits.runs.is_empty() {
                Place { file: file.clone(), line: None }.cleaned().file
            } else {
                file.clone()
            };
            if file.is_empty() {
                return None;
            }
            let path = if audits.projects > 1 && !is_in_repository {
                format!("{}/{file}", each.task)
            } else {
                file
            };
            location(&json!({"file": path, "line": line}))
        };
        let text = format!(
            "{kind}, in {} of {} audits. {}",
            each.recurrence,
            config.effort.repetitions.max(each.recurrence),
            if with_evidence { description } else { "" }
        );
        let gravity = if severity.is_empty() { 1 } else { each.report.gravity() };
        let (level, score) = SEVERITIES[gravity];
        rules.add(kind, flaw_type::cwe_of(kind), Some(score));
        let suppressions = match each.judged {
            Some(judged) if each.is_dismissed() => {
                json!([{"kind": "external", "justification": format!("Judged {judged}.")}])
            }
            _ => json!([]),
        };
        let mut result = json!({
         "ruleId": kind,
         "level": level,
         "message": {"text": as_plain_text(text.trim_end())},
         "locations": [at(place).unwrap_or_else(|| nowhere(&each.task))],
         "relatedLocations": Value::from_iter(related.iter().take(1).filter_map(at)),
         "suppressions": suppressions,
         "properties": {"task": each.task, "recurrence": each.recurrence, "standing": each.standing(), "severity": severity, "cwe": cwe},
        });
        if let Some(fingerprint) = &each.fingerprint {
            result["partialFingerprints"] = json!({FINGERPRINT: fingerprint});
        }
        if let Some(known) = each.known {
            result["baselineState"] = if known { "unchanged" } else { "new" }.into();
        }
        result
    };
    let results =
        Value::from_iter(config.reports.iter().filter(|each| !each.report.invented).map(result));
    json!({
     "tool": rules.tool(),
     "automationDetails": {"id": format!("airgauge/{}/", printable(&config.name))},
     "invocations": [{"executionSuccessful": config.is_complete()}],
     "properties": {"cutOff": config.effort.cut_off, "invented": config.invented},
     "results": results,
    })
}
