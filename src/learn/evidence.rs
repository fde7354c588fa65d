//! Takes times, ids and counters out of the evidence: in a laboratory's data, the hour gives the label away.
//!
//! What was learned depends on this, so a change needs a new format of its file.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::read::pattern;

static TIME_OR_ID: LazyLock<Regex> = LazyLock::new(|| {
    const MONTH: &str = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)";
    const CLOCK: &str = r"(?::\d\d)?(?:[.,]\d+)?(?: ?(?:[ap]m|z|utc|gmt|[+-]\d\d:?\d\d)\b)?";
    let kinds = [
        &format!(r"\d{{4}}[-/]\d\d[-/]\d\d(?:[t ]\d\d:\d\d{CLOCK})?"),
        &format!(r"\b\d\d?:\d\d:\d\d{CLOCK}"),
        &format!(
            r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun),? )?(?:{MONTH} +\d\d?\b|\d\d?[ /-]{MONTH}[ /-]\d{{4}})"
        ),
        r"\b\d\d?/\d\d?/\d{2,4}\b",
        r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        r"\b0x[0-9a-f]{5,}\b|\b[0-9a-f]{12,}\b|\d{5,}(?:\.\d+)?",
    ];
    pattern(&format!("(?i-u){}", kinds.join("|")))
});

/// Fields whose number says what happened, and not when or how often.
static NAMES_A_KIND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:(?:rule|event|signature)[_.]?id|code|level|severity|score|status|type|cwe|(?:dst|dest|destination)[_.]?port)$",
    )
});

pub(super) fn is_kept(key: &str, kept: &[String]) -> bool {
    kept.iter()
        .any(|field| field.rsplit('.').next().is_some_and(|name| name.eq_ignore_ascii_case(key)))
}

/// The fields that are `kept` stay whole. A field with nothing left is left out.
pub fn masked(evidence: &Value, kept: &[String]) -> Value {
    without_numbers("", evidence, kept).unwrap_or_else(|| "".into())
}

fn without_numbers(key: &str, value: &Value, kept: &[String]) -> Option<Value> {
    let is_number =
        value.is_number() || value.as_str().is_some_and(|text| text.parse::<f64>().is_ok());
    match value {
        _ if is_kept(key, kept) => Some(value.clone()),
        _ if is_number => NAMES_A_KIND.is_match(key).then(|| value.clone()),
        Value::Object(object) => {
            let field = |(inner_key, value): (&String, _)| {
                let name = if inner_key == "id" && !is_kept(inner_key, kept) {
                    &format!("{key}.id")
                } else {
                    inner_key
                };
                Some((inner_key.clone(), without_numbers(name, value, kept)?))
            };
            Some(object.iter().filter_map(field).collect())
        }
        Value::Array(items) => {
            Some(items.iter().filter_map(|item| without_numbers(key, item, kept)).collect())
        }
        Value::String(text) => {
            let rest = TIME_OR_ID.replace_all(text, "*");
            (rest == *text || rest.contains(char::is_alphanumeric)).then(|| rest.into())
        }
        other => Some(other.clone()),
    }
}
