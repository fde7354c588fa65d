//! Makes the evidence of an alert in Wazuh's `alerts.json`, or in an export from its indexer.

use serde_json::{Value, json};

use super::{
    draft::{Context, Draft, Reading},
    evidence::{object, take_object},
};
use crate::read::{Object, insert_numbered};

const NOISE: [&str; 7] =
    ["id", "manager", "cluster", "decoder", "predecoder", "input", "@timestamp"];

pub fn import(mut record: Object, _: &Context) -> Result<Reading, String> {
    let rule = take_object(&mut record, "rule");
    if rule.is_empty() {
        return Ok(Reading::NotAFinding);
    }
    let mut evidence = object(json!({
        "time": record.shift_remove("timestamp").or_else(|| record.shift_remove("@timestamp")),
        "host": take_object(&mut record, "agent").get("name"),
        "rule": rule.get("description"),
        "rule_id": rule.get("id"),
        "level": rule.get("level"),
        "technique": rule.get("mitre").map(|mitre| &mitre["technique"]),
    }));
    // The message says again what the event's fields say.
    let windows = record
        .get_mut("data")
        .and_then(|data| data.get_mut("win"))
        .filter(|win| win.get("eventdata").is_some());
    if let Some(Value::Object(system)) = windows.and_then(|win| win.get_mut("system")) {
        system.shift_remove("message");
    }
    for (key, value) in record.into_iter().filter(|(key, _)| !NOISE.contains(&key.as_str())) {
        insert_numbered(&mut evidence, key, value);
    }
    Draft::of(evidence).into()
}
