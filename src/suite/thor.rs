//! THOR's JSON v2 report.

use std::{collections::HashMap, path::Path};

use serde_json::{Value, json};

use super::{Finding, Label, json_stream::Object};
use crate::digest;

const FINDING_LEVELS: [&str; 3] = ["alert", "warning", "notice"];
const STATUS_MODULES: [&str; 4] = ["startup", "init", "report", "rescontrol"];
const BOOKKEEPING_KEYS: [&str; 3] = ["scanid", "log_version", "is_seed"];

pub(super) fn recognises(record: &Object) -> bool {
    let has = |key| record.contains_key(key);
    !has("evidence") && (has("log_version") || (has("level") && has("module") && has("message")))
}

#[derive(Default)]
pub(super) struct Importer {
    occurrences: HashMap<String, usize>,
    /// Records in which the scanner reports a failure of its own.
    pub scan_errors: usize,
}

impl Importer {
    /// The finding in a record, or `None` for a status line.
    pub fn import(
        &mut self,
        file: &Path,
        line: usize,
        mut record: Object,
    ) -> Result<Option<Finding>, String> {
        if record.contains_key("meta") && !record.contains_key("level") {
            return Err("this is THOR's JSON v3; write the report with --jsonfile --jsonv2".into());
        }
        let lower_case = |key: &str| match record.get(key) {
            Some(Value::String(text)) => Ok(text.trim().to_lowercase()),
            _ => Err(format!("a THOR record needs {key:?} as text")),
        };
        let (level, module) = (lower_case("level")?, lower_case("module")?);
        if !FINDING_LEVELS.contains(&level.as_str()) {
            match level.as_str() {
                "error" => self.scan_errors += 1,
                "info" | "debug" | "trace" => {}
                _ => return Err(format!("THOR has no level {:?}", super::error::excerpt(&level))),
            }
            return Ok(None);
        }
        let is_context = record.get("is_seed") == Some(&Value::Bool(false));
        if is_context || STATUS_MODULES.contains(&module.as_str()) {
            return Ok(None);
        }

        let id = self.next_id(&record);
        let group = record.get("scanid").and_then(Value::as_str).map(String::from);
        record.retain(|key, _| !BOOKKEEPING_KEYS.contains(&key.as_str()));
        let source = json!({"file": file.to_string_lossy(), "line": line});
        Ok(Some(Finding {
            label: Label { id, group, ..Label::default() },
            evidence: Value::Object(record),
            other: Object::from_iter([("source".to_owned(), source)]),
        }))
    }

    /// THOR gives no id, and identical records do occur: content and a count make one.
    fn next_id(&mut self, record: &Object) -> String {
        let id = format!("thor-{}", &digest::of_json(Value::Object(record.clone()))[..16]);
        let seen = self.occurrences.entry(id.clone()).or_default();
        *seen += 1;
        if *seen == 1 { id } else { format!("{id}-{seen}") }
    }
}
