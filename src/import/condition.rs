//! What a description asks of a record: `KEY|KEY`, `KEY=VALUE|VALUE`, or either after `!`.

use serde::Deserialize;
use serde_json::Value;

use super::paths::Lookup;
use crate::{
    read::{Object, scalar_text},
    text::matches_pattern,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Condition {
    is_negated: bool,
    pub paths: Vec<String>,
    /// The values of which the field must have one. If there are none, the field need only be
    /// there.
    values: Vec<String>,
}

impl From<String> for Condition {
    fn from(text: String) -> Self {
        let bare = text.strip_prefix('!');
        let whole = bare.unwrap_or(&text);
        let (paths, values) = whole.split_once('=').unwrap_or((whole, ""));
        let [paths, values] = [paths, values].map(|list| {
            list.split('|').map(str::trim).filter(|one| !one.is_empty()).map(String::from).collect()
        });
        Self { is_negated: bare.is_some(), paths, values }
    }
}

impl Condition {
    pub fn holds(&self, record: &Object, minds_case: bool) -> bool {
        let fits = |value: &Value| {
            let text = match value {
                Value::Array(_) => "[]".to_owned(),
                Value::Null => "null".to_owned(),
                other => scalar_text(other).unwrap_or_default(),
            };
            let is_match = |wanted: &String| {
                if minds_case && !wanted.contains('*') {
                    *wanted == text
                } else {
                    matches_pattern(wanted, &text)
                }
            };
            self.values.is_empty() || self.values.iter().any(is_match)
        };
        let lookup = Lookup { minds_case, ..Lookup::PRESENT };
        self.paths.iter().filter_map(|path| lookup.find(record, path)).any(fits) != self.is_negated
    }
}
