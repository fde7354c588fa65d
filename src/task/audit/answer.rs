//! What a model may answer in an audit, and how that is read.

use serde_json::Value;

use crate::{
    project::{Report, flaw_type},
    record::{CutOff, Strategy},
};

const CHARACTER: &str = r#"([^"\\\x00-\x1F\x7F]|\\["\\])"#;
const LINE: &str = "[1-9][0-9]{0,6}";

/// A model that says one thing this often is in a loop.
pub const LOOP: usize = 3;

/// What follows the opener in an agent's last answer.
pub const REPORT: &str = r#" "report""#;

pub fn opener(strategy: Strategy) -> &'static str {
    if strategy == Strategy::Pack { r#"{"findings":"# } else { r#"{"tool":"# }
}

/// The pattern of the text that follows the opener. White space is fixed, and every string is bounded.
pub fn pattern(strategy: Strategy) -> String {
    let types = flaw_type::names().collect::<Vec<_>>().join("|");
    let path = format!(r#""{CHARACTER}{{1,200}}""#);
    let finding = format!(
        r#"\{{"type": "({types})", "file": {path}, "line": {LINE}, "severity": "(critical|high|medium|low)", "description": "{CHARACTER}{{1,300}}"(, "source_file": {path}, "source_line": {LINE})?\}}"#
    );
    let findings = format!(r" \[({finding}(, {finding})*)?\]");
    match strategy {
        Strategy::Pack => format!(r"{findings}\}}"),
        Strategy::Agent => format!(
            r#"( "list", "path": ({path}|"")| "read", "path": {path}, "line": {LINE}| "search", "pattern": {path}|{REPORT}, "findings":{findings})\}}"#
        ),
    }
}

/// Reads the whole findings in an answer, even if the answer was cut off.
fn findings(text: &[u8]) -> Vec<Report> {
    let after_report = text
        .strip_prefix(REPORT.as_bytes())
        .and_then(|rest| rest.strip_prefix(br#", "findings":"#));
    let mut rest = after_report.unwrap_or(text).strip_prefix(b" [");
    let mut findings = Vec::new();
    while let Some(text) = rest {
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<Value>();
        let Some(Ok(finding)) = values.next() else { break };
        findings.push(Report::of_json(&finding));
        rest = text[values.byte_offset()..].strip_prefix(b", ");
    }
    findings
}

pub fn is_looping(text: &[u8]) -> bool {
    let findings = findings(text);
    let mut said: Vec<_> = findings.iter().map(|finding| (&finding.kind, &finding.place)).collect();
    said.sort();
    said.windows(LOOP).any(|same| same[0] == same[LOOP - 1])
}

pub fn read(text: &[u8], was_stopped: bool) -> (Vec<Report>, Option<CutOff>) {
    let cut_off = if !was_stopped {
        None
    } else if is_looping(text) {
        Some(CutOff::Loop)
    } else {
        Some(CutOff::AnswerTokens)
    };
    (findings(text), cut_off)
}
