//! Writes evidence as a line for each value, as it was typed. JSON would double its backslashes and escape its quotes.

use serde_json::Value;

use crate::text::{excerpt, printable};

/// Returns up to `most_bytes` of the lines, and whether there was more.
pub fn lines(evidence: &Value, most_bytes: usize) -> (Vec<String>, bool) {
    let mut text = String::new();
    write(&mut text, "", evidence, most_bytes);
    let is_cut = text.len() > most_bytes + 1;
    text.truncate(text.floor_char_boundary(most_bytes));
    (text.lines().map(String::from).collect(), is_cut)
}

fn write(out: &mut String, path: &str, value: &Value, most_bytes: usize) {
    if out.len() > most_bytes + 1 {
        return;
    }
    let dot = if path.is_empty() { "" } else { "." };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                write(out, &format!("{path}{dot}{}", excerpt(key)), value, most_bytes);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (place, item) in items.iter().enumerate() {
                write(out, &format!("{path}[{place}]"), item, most_bytes);
            }
        }
        Value::String(text) if path.is_empty() => {
            out.extend(text.lines().map(|line| printable(line) + "\n"))
        }
        Value::String(text) => {
            // Later lines are indented, so that a text cannot pose as another field.
            let lines = Vec::from_iter(text.lines().map(printable));
            *out += &format!("{}: {}\n", printable(path), lines.join("\n    "));
        }
        other => *out += &(printable(&format!("{path}: {other}")) + "\n"),
    }
}
