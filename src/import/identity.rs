//! Makes an id from a record's content, since no scanner gives a dependable one.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{ANNOTATION, paths::after};
use crate::read::Object;

/// Whether a record keeps its id when somebody writes into this field.
///
/// Stored labels join on ids, so these names never change, whatever else comes to be withheld.
#[rustfmt::skip]
pub fn ignores(key: &str, is_ticket: bool) -> bool {
    // The buffer is on the stack, and only as long as the longest name, since this runs for every
    // key of a report.
    let mut buffer = [0; 16];
    let mut length = 0;
    for (slot, letter) in buffer.iter_mut().zip(key.bytes().filter(u8::is_ascii_alphanumeric)) {
        *slot = letter.to_ascii_lowercase();
        length += 1;
    }
    let is_decision = match &buffer[..length] {
        b"label" | b"labels" | b"verdict" | b"groundtruth" | b"misuse" | b"disposition" | b"isvulnerable"
        | b"truepositive" | b"falsepositive" | b"isfalsepositive" | b"incidentgrade" => true,
        // In a scanner's own record these are evidence, such as an account's comment.
        b"note" | b"notes" | b"comment" | b"comments" | b"resolution" | b"closingreason"
        | b"classification" | b"timelabel" | b"eventlabel" | b"labelreason" => is_ticket,
        _ => buffer.starts_with(b"analyst") || buffer.starts_with(b"suppress")
            || buffer.starts_with(b"triage") || buffer.starts_with(b"reviewer"),
    };
    is_decision || after(key, ANNOTATION).is_some()
}

/// A digest of a record, which is the same however its file was indented, ordered or encoded.
pub fn of_record(record: &Object) -> u64 {
    without(record, &|_| false, false)
}

/// A digest of a record without its ignored keys, which are left out at the top or at any depth.
pub fn without(record: &Object, is_ignored: &dyn Fn(&str) -> bool, at_any_depth: bool) -> u64 {
    let mut bytes = Vec::with_capacity(2048);
    write_object(record, Some(is_ignored), at_any_depth.then_some(is_ignored), &mut bytes);
    u64::from_be_bytes(*blake3::hash(&bytes).as_bytes().first_chunk().expect("32 bytes"))
}

type Ignored<'a> = Option<&'a dyn Fn(&str) -> bool>;

fn write_object(object: &Object, here: Ignored, deeper: Ignored, bytes: &mut Vec<u8>) {
    let counts = |(key, _): &(&String, _)| here.is_none_or(|is_ignored| !is_ignored(key));
    let mut entries: Vec<_> = object.iter().filter(counts).collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    for (key, value) in entries {
        write_text(key, bytes);
        write_value(value, deeper, bytes);
    }
    bytes.push(b'}');
}

fn write_value(value: &Value, ignored: Ignored, bytes: &mut Vec<u8>) {
    match value {
        Value::String(text) => write_text(text, bytes),
        Value::Object(object) => {
            bytes.push(b'{');
            write_object(object, ignored, ignored, bytes);
        }
        Value::Array(items) => {
            bytes.push(b'[');
            for item in items {
                write_value(item, ignored, bytes);
            }
            bytes.push(b']');
        }
        scalar => {
            serde_json::to_writer(&mut *bytes, scalar).expect("memory takes any value");
            bytes.push(b',');
        }
    }
}

/// Writes a text between two bytes that no UTF-8 text holds.
fn write_text(text: &str, bytes: &mut Vec<u8>) {
    bytes.push(0xfe);
    bytes.extend_from_slice(text.as_bytes());
    bytes.push(0xff);
}

/// Counts equal records, which do occur. It holds 8 bytes for each: a report may have millions.
#[derive(Default)]
pub struct Occurrences {
    seen: HashSet<u64>,
    repeated: HashMap<u64, usize>,
}

impl Occurrences {
    /// Counts a record with this content, and returns which occurrence it is, from 1.
    pub fn count(&mut self, content: u64) -> usize {
        if self.seen.insert(content) {
            1
        } else {
            *self.repeated.entry(content).and_modify(|count| *count += 1).or_insert(2)
        }
    }
}
