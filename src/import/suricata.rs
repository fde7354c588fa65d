//! Makes the evidence of an alert in Suricata's EVE log.

use serde_json::Value;

use super::draft::{Context, Draft, Reading};
use crate::read::Object;

pub fn import(mut record: Object, _: &Context) -> Result<Reading, String> {
    if !record.contains_key("alert") {
        return Err("an EVE alert needs \"alert\"".into());
    }
    if record.contains_key("payload_printable") {
        record.shift_remove("payload");
    }
    if let Some(Value::Object(flow)) = record.get_mut("flow") {
        flow.retain(|key, _| !key.starts_with("src_") && !key.starts_with("dest_"));
    }
    // A fingerprint's hash stands for its long list of numbers.
    if let Some(Value::Object(tls)) = record.get_mut("tls") {
        for fingerprint in tls.values_mut().filter_map(Value::as_object_mut) {
            fingerprint.shift_remove("string");
        }
    }
    Draft::of(record).into()
}
