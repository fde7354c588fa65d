//! SARIF 2.1.0: a result for each of the scanner's findings, or for each distinct report of an audit.

mod audit;
mod into;

use std::{collections::BTreeMap, io::Write};

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{
    analysis::{Entry, Study},
    policy::Policy,
    record::Record,
    suite::{Class, Finding},
    text::printable,
};

pub use into::write_into;

const IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
const CLOSED: &str = "Closed by a policy of airgauge. No person has checked it.";
const FINGERPRINT: &str = "airgaugeFlaw/v1";
const NO_RULE: &str = "finding";

/// Result by result, since many runs of a large suite would not fit in memory as one value.
pub fn write(
    study: &Study,
    policy: Option<&Policy>,
    with_evidence: bool,
    out: &mut dyn Write,
) -> Result<()> {
    write!(
        out,
        r#"{{"version":"2.1.0","$schema":"https://json.schemastore.org/sarif-2.1.0.json","runs":["#
    )?;
    for (index, entry) in study.entries().enumerate() {
        let mut rules = Rules::default();
        entry.for_each_original(|_, _, finding, _| {
            let cwes =
                finding.evidence["cwe"].as_array().into_iter().flatten().filter_map(Value::as_u64);
            let score =
                finding.evidence["security_severity"].as_str().and_then(|text| text.parse().ok());
            rules.add(&finding.rule().unwrap_or_default(), cwes, score);
            Ok(())
        })?;
        let tool = rules.tool();
        let automation = json!({"id": format!("airgauge/{}/", printable(&entry.name))});
        let invocations = json!([{"executionSuccessful": entry.summary.complete}]);
        let properties = json!({"model": entry.model().name(), "identity": entry.identity()});
        write!(
            out,
            r#"{}{{"tool":{tool},"automationDetails":{automation},"invocations":{invocations},"properties":{properties},"results":["#,
            if index > 0 { "," } else { "" }
        )?;
        let mut separator = "\n";
        let closed = entry.closed_by(policy)?;
        entry.for_each_original(|id, source, finding, records| {
            let mut result = result(entry, id, source, finding, records, with_evidence);
            // Whoever takes the upload closes what is suppressed, so a verdict alone must not do it.
            if closed.contains(id) {
                result["suppressions"] = json!([{"kind": "external", "justification": CLOSED}]);
            }
            Ok(write!(out, "{}{result}", std::mem::replace(&mut separator, ",\n"))?)
        })?;
        write!(out, "]}}")?;
    }
    let configs = study
        .audits
        .iter()
        .flat_map(|audits| audits.configs.iter().map(move |config| (audits, config)));
    for (index, (audits, config)) in configs.enumerate() {
        let separator = if index + study.entries().count() > 0 { ",\n" } else { "" };
        write!(out, "{separator}{}", audit::run(audits, config, with_evidence))?;
    }
    Ok(writeln!(out, "]}}")?)
}

/// By id, each one's CWEs, and the highest score from 0 to 10 that a result of it has.
#[derive(Default)]
struct Rules(BTreeMap<String, (Vec<u64>, Option<f64>)>);

impl Rules {
    fn add(&mut self, rule: &str, cwes: impl IntoIterator<Item = u64>, score: Option<f64>) {
        let (known, highest) = self.0.entry(rule_id(rule)).or_default();
        cwes.into_iter().for_each(|cwe| known.extend((!known.contains(&cwe)).then_some(cwe)));
        *highest = highest.iter().copied().chain(score).reduce(f64::max);
    }

    /// With the properties by which GitHub files and sorts alerts.
    fn tool(self) -> Value {
        let rule = |(id, (cwes, score)): (String, (Vec<u64>, Option<f64>))| {
            let cwes = cwes.iter().take(9).map(|cwe| format!("external/cwe/cwe-{cwe:03}"));
            let mut properties =
                json!({"tags": Value::from_iter(["security".to_owned()].into_iter().chain(cwes))});
            if let Some(score) = score {
                properties["security-severity"] = format!("{score:.1}").into();
            }
            json!({"id": id, "shortDescription": {"text": id}, "properties": properties})
        };
        let rules = Value::from_iter(self.0.into_iter().map(rule));
        json!({"driver": {"name": "airgauge", "version": env!("CARGO_PKG_VERSION"), "rules": rules}})
    }
}

/// Of several repeats, that which counts.
fn most_urgent<'a>(records: &[Option<&'a Record>]) -> Option<&'a Record> {
    let urgency = |record: &Option<&Record>| {
        [Some(Class::Tp), Some(Class::Inc), None, Some(Class::Fp)]
            .iter()
            .position(|verdict| *verdict == record.and_then(Record::class))
    };
    records.iter().copied().min_by_key(urgency).flatten()
}

fn verdict_in(record: Option<&Record>) -> Value {
    json!({
     "verdict": record.and_then(Record::class),
     "confidence": record.and_then(|record| record.verdict()?.confidence),
     "priority": record.and_then(|record| Some(record.verdict()?.priority_as_json())),
    })
}

fn rule_id(rule: &str) -> String {
    printable(if rule.is_empty() { NO_RULE } else { rule })
}

fn result(
    entry: &Entry,
    id: &str,
    source: Option<&Value>,
    finding: &Finding,
    records: &[Option<&Record>],
    with_evidence: bool,
) -> Value {
    let record = most_urgent(records);
    let verdict = record.and_then(Record::class);
    let (level, said) = match verdict {
        Some(Class::Tp) => ("error", "takes this for a real threat"),
        Some(Class::Inc) => ("warning", "leaves this to a person"),
        Some(Class::Fp) => ("note", "takes this for harmless"),
        None => ("warning", "gave no verdict on this"),
    };
    let reason = record.and_then(Record::words).filter(|_| with_evidence);
    let text = format!(
        "{} {said}{}",
        entry.name,
        reason.map_or(".".to_owned(), |reason| format!(": {reason}"))
    );
    let own_place = Some(&finding.evidence).filter(|_| with_evidence).and_then(location);
    let (mut properties, mut fingerprints) = (verdict_in(record), json!({"airgaugeId/v1": id}));
    properties["label"] = json!(finding.label.class);
    if let Some(fingerprint) = finding.label.fingerprint.as_ref().filter(|_| id == finding.label.id)
    {
        fingerprints[FINGERPRINT] = json!(fingerprint);
    }
    json!({
     "ruleId": rule_id(&finding.rule().unwrap_or_default()),
     "level": level,
     "message": {"text": as_plain_text(&text)},
     "locations": [own_place.or_else(|| location(source?)).unwrap_or_else(|| nowhere(&entry.facts().suite))],
     "partialFingerprints": fingerprints,
     "suppressions": [],
     "properties": properties,
    })
}

/// In a message, brackets make links and braces are placeholders.
fn as_plain_text(text: &str) -> String {
    printable(text)
        .replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]")
        .replace('{', "{{")
        .replace('}', "}}")
}

/// GitHub refuses a whole upload in which one result has no location.
fn nowhere(name: &str) -> Value {
    at_line(if name.trim_matches(['/', '\\']).is_empty() { "findings" } else { name }, 1)
}

fn location(place: &Value) -> Option<Value> {
    let file = place["file"].as_str().filter(|file| !file.trim_matches(['/', '\\']).is_empty())?;
    Some(at_line(file, place["line"].as_u64().unwrap_or(1)))
}

/// Never with a scheme or a host, which a viewer would follow.
fn at_line(file: &str, line: u64) -> Value {
    let path = file.replace('\\', "/");
    let path = if path.starts_with("//") { path.trim_start_matches('/') } else { &path };
    let uri = utf8_percent_encode(path, IN_PATHS).to_string();
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}}})
}
