//! Makes the evidence of Zircolite's matches, which come as a list for each rule or as CSV rows.

use serde_json::json;

use super::{
    draft::{Context, Draft, Reading},
    evidence::{compact_windows_event, object, text},
};
use crate::read::{Object, insert_numbered};

/// `row_id` restarts in each log, whose name often says which attack it records. `Level` is Windows's.
const NOISE: [&str; 8] = [
    "row_id",
    "OriginalLogfile",
    "Level",
    "rule_title",
    "rule_description",
    "rule_level",
    "rule_count",
    "agg",
];

pub fn import(mut event: Object, context: &Context) -> Result<Reading, String> {
    let rule = match context.shared_keys() {
        Some(rule) => ["title", "rule_level", "description"].map(|key| text(rule, key)),
        None => ["rule_title", "rule_level", "rule_description"].map(|key| text(&event, key)),
    };
    let [Some(title), level, description] = rule else {
        return Err("a Zircolite rule needs a title".into());
    };
    event.retain(|key, _| !NOISE.contains(&key.as_str()));
    let identity = Some(object(json!({"rule": title, "event": event})));
    compact_windows_event(&mut event);
    let mut evidence = object(json!({"rule": title, "level": level, "description": description}));
    for (key, value) in event {
        insert_numbered(&mut evidence, key, value);
    }
    Draft { identity, ..Draft::of(evidence) }.into()
}
