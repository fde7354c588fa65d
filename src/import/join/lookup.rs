//! Finds a finding's value for a field that a team's tickets name, whichever scanner it came from.

use serde_json::Value;

use crate::{
    read::{is_same_name, scalar_text},
    suite::Finding,
};

/// What each scanner calls the usual fields, the most specific first.
#[rustfmt::skip]
const ALIASES: [(&str, &[&str]); 5] = [
    ("host", &["host", "hostname", "computer", "computer_name"]),
    ("file", &["file", "file.path", "file_path", "subject.path", "targetfilename", "syscheck.path", "path",
        "image.path", "image", "image_path", "proc"]),
    ("time", &["time", "timestamp", "datetime", "systemtime", "event_time"]),
    ("user", &["user", "username", "subjectusername", "targetusername", "srcuser", "owner"]),
    ("sha256", &["sha256", "sha256_after"]),
];

/// Removes the differences between a scanner and a ticket: letter case and the direction of
/// slashes.
pub fn normalised(text: &str) -> String {
    text.trim().to_lowercase().replace('\\', "/")
}

/// The field's value, normalised; empty where the finding has none.
pub fn value(finding: &Finding, field: &str) -> String {
    let direct = match field {
        "id" => Some(finding.label.id.clone()),
        "rule" => finding.rule(),
        "time" | "host" => finding.other.get(field).and_then(scalar_text),
        _ => finding.other.get("source").and_then(|source| {
            let id_field = source["id_field"].as_str()?;
            let is_id = field == "source.id" || is_same_name(id_field, field);
            if is_id { scalar_text(&source["id"]) } else { None }
        }),
    };
    let found = direct.or_else(|| {
        let known = ALIASES.iter().find(|(_, aliases)| {
            aliases[0] == field || (field == "hostname" && aliases[0] == "host")
        });
        let aliases = known.map_or(std::slice::from_ref(&field), |(_, aliases)| aliases);
        let record = finding.record.clone().map(Value::from);
        let places = [Some(&finding.evidence), finding.other.get("hashes"), record.as_ref()];
        let found = places.into_iter().flatten().find_map(|place| search(place, aliases));
        let beside = || finding.other.iter().find(|(key, _)| key.eq_ignore_ascii_case(field));
        found.or_else(|| scalar_text(beside()?.1))
    });
    normalised(&found.unwrap_or_default())
}

fn search(value: &Value, aliases: &[&str]) -> Option<String> {
    let all = leaves(value);
    let at_root = |alias: &&str| all.iter().find(|(path, _)| is_same_name(&path[1..], alias));
    let nested = |alias: &&str| {
        all.iter()
            .find(|(path, _)| path.strip_suffix(*alias).is_some_and(|parent| parent.ends_with('.')))
    };
    aliases
        .iter()
        .find_map(at_root)
        .or_else(|| aliases.iter().find_map(nested))
        .map(|(_, text)| text.clone())
}

/// Every scalar with its path, as `.file.path` in lower case. A list's items share its path.
pub fn leaves(value: &Value) -> Vec<(String, String)> {
    fn walk(value: &Value, path: &str, leaves: &mut Vec<(String, String)>) {
        match value {
            Value::Object(object) => {
                for (key, value) in object {
                    walk(value, &format!("{path}.{}", key.to_lowercase()), leaves);
                }
            }
            Value::Array(items) => {
                for item in items {
                    walk(item, path, leaves);
                }
            }
            scalar if !path.is_empty() => {
                if let Some(text) = scalar_text(scalar) {
                    leaves.push((path.to_owned(), text));
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    walk(value, "", &mut found);
    found
}

pub fn cwes(finding: &Finding) -> Vec<u64> {
    finding.evidence["cwe"].as_array().into_iter().flatten().filter_map(Value::as_u64).collect()
}
