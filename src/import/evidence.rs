//! Trims a record to the evidence that the model is shown, since every token is paid for.

use serde_json::Value;

use crate::read::{Object, scalar_text};

/// Removes the keys at any depth that are in `noise`, and whatever is empty.
pub fn compact(object: &mut Object, noise: &[impl AsRef<str>]) {
    object.retain(|key, value| {
        !noise.iter().any(|name| name.as_ref() == key) && has_content(value, noise)
    });
}

fn has_content(value: &mut Value, noise: &[impl AsRef<str>]) -> bool {
    match value {
        Value::Array(items) => items.retain_mut(|item| has_content(item, noise)),
        Value::Object(object) => compact(object, noise),
        _ => {}
    }
    !is_blank(value)
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => matches!(text.trim(), "" | "-" | "N/A" | "n/a"),
        Value::Array(items) => items.is_empty(),
        Value::Object(object) => object.is_empty(),
        _ => false,
    }
}

/// Visits a value that is an object, or the objects in a list, but not the objects within those.
pub fn objects_in(value: &mut Value, visit: &mut dyn FnMut(&mut Object)) {
    match value {
        Value::Object(object) => visit(object),
        Value::Array(items) => {
            for item in items {
                objects_in(item, visit);
            }
        }
        _ => {}
    }
}

/// Leaves the strongest of a file's hashes, which tells files apart, and moves the rest to `spare`.
pub fn keep_one_hash(object: &mut Object, spare: &mut Object) {
    let is_hash = |value: &Value| {
        value.as_str().is_some_and(|text| {
            text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    };
    let has = |name: &&str| object.iter().any(|(key, value)| key == name && is_hash(value));
    for name in ["sha256", "sha1", "md5"].into_iter().filter(has).skip(1).collect::<Vec<_>>() {
        let hash = object.shift_remove(name).unwrap_or_default();
        spare.entry(name).or_insert(hash);
    }
    for value in object.values_mut() {
        objects_in(value, &mut |inner| keep_one_hash(inner, spare));
    }
}

pub fn text(object: &Object, key: &str) -> Option<String> {
    scalar_text(object.get(key)?)
}

/// Removes and returns a member that is an object. Any other member stays, and gives an empty
/// object.
pub fn take_object(object: &mut Object, key: &str) -> Object {
    match object.get_mut(key) {
        Some(Value::Object(inner)) => {
            let inner = std::mem::take(inner);
            object.shift_remove(key);
            inner
        }
        _ => Object::new(),
    }
}

/// An object from a `json!` literal.
pub fn object(value: Value) -> Object {
    match value {
        Value::Object(object) => object,
        _ => Object::new(),
    }
}

/// The handles and counters of Windows events, which mean nothing outside their machine.
#[rustfmt::skip]
const WINDOWS_NOISE: [&str; 30] = [
    "ProcessGuid", "ParentProcessGuid", "SourceProcessGuid", "SourceProcessGUID", "TargetProcessGuid",
    "TargetProcessGUID", "LogonGuid", "LogonId", "SubjectLogonId", "TargetLogonId", "TerminalSessionId",
    "UtcTime", "EventRecordID", "RecordID", "Guid", "Keywords", "Opcode", "Task", "Version", "ThreadID",
    "Execution_ProcessID", "Execution_ThreadID", "ActivityID", "LID", "LGUID", "PGUID", "ParentPGUID",
    "SrcPGUID", "TgtPGUID", "#attributes",
];

/// Compacts a Windows event's fields, and splits Sysmon's `SHA1=...,MD5=...`.
pub fn compact_windows_event(fields: &mut Object) {
    compact(fields, &WINDOWS_NOISE);
    let hashes = fields.get("Hashes").and_then(Value::as_str).and_then(|hashes| {
        let pair = |pair: &str| {
            pair.split_once('=').map(|(name, hash)| (name.to_lowercase(), Value::from(hash)))
        };
        hashes.split(',').map(pair).collect::<Option<Object>>()
    });
    if let Some(mut hashes) = hashes {
        if hashes.len() > 1 {
            hashes.shift_remove("imphash");
        }
        fields.insert("Hashes".to_owned(), hashes.into());
    }
}
