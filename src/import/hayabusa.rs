//! Makes the evidence of a row in Hayabusa's timelines, which are CSV or JSON. Every row is a hit.

use serde_json::Value;

use super::{
    draft::{Context, Draft, Reading},
    evidence::{compact_windows_event, text},
};
use crate::read::{Object, insert_numbered};

const DETAILS: [&str; 3] = ["Details", "ExtraFieldInfo", "AllFieldInfo"];
/// The keys that are left out. A log's file name is one, since it often says which attack it
/// records.
#[rustfmt::skip]
const NOISE: [&str; 10] = [
    "RecordID", "RuleID", "RuleAuthor", "RuleCreationDate", "RuleModifiedDate", "RuleFile", "RulePath",
    "EvtxFile", "timestamp_desc", "Status",
];

pub fn import(mut record: Object, _: &Context) -> Result<Reading, String> {
    let rule = text(&record, "RuleTitle").or_else(|| text(&record, "message"));
    if rule.is_none_or(|title| title.is_empty()) {
        return Err("a Hayabusa record needs \"RuleTitle\"".into());
    }
    record.retain(|key, _| !NOISE.contains(&key.as_str()) && key != "FilePath");
    for (key, details) in &mut record {
        if !DETAILS.contains(&key.as_str()) {
            continue;
        }
        if let Some(fields) = details.as_str().and_then(split_details) {
            *details = fields.into();
        }
        if let Value::Object(fields) = details {
            compact_windows_event(fields);
        }
    }
    Draft::of(record).into()
}

/// Splits `Key: value ¦ Key: value` into fields. Returns `None` if the text has any other form.
fn split_details(details: &str) -> Option<Object> {
    if !details.contains(" ¦ ") {
        return None;
    }
    let mut fields = Object::new();
    for part in details.split(" ¦ ") {
        let (key, value) = part.split_once(": ").or_else(|| Some((part.strip_suffix(':')?, "")))?;
        insert_numbered(&mut fields, key.to_owned(), Value::from(value.trim()));
    }
    Some(fields)
}
