//! Takes typed fields from a record, as people and their scripts really write them.

use std::collections::HashMap;

use serde_json::Value;

use super::{Class, Severity};
use crate::{
    read::{Object, scalar_text},
    text::excerpt,
};

pub(crate) struct Fields(pub Object);

impl Fields {
    /// Removes a field. Null and blank text mean absent, as spreadsheets export them.
    pub fn take(&mut self, key: &str) -> Result<Option<Value>, String> {
        let Some(value) = self.0.shift_remove(key) else {
            return match self.0.keys().find(|other| other.trim().eq_ignore_ascii_case(key)) {
                Some(near) => Err(format!("the key {:?} must be spelled {key:?}", excerpt(near))),
                None => Ok(None),
            };
        };
        let blank = value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
        Ok((!blank).then_some(value))
    }

    pub fn id(&mut self) -> Result<String, String> {
        self.name("id")?.ok_or_else(|| "the record has no \"id\"".to_owned())
    }

    /// Takes a name, which may be text or a whole number.
    pub fn name(&mut self, key: &str) -> Result<Option<String>, String> {
        self.parsed(key, "text or a whole number", |value| match value {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => None,
        })
    }

    pub fn class(&mut self, key: &str) -> Result<Option<Class>, String> {
        self.parsed(key, "TP, Inc or FP", |value| value.as_str()?.parse().ok())
    }

    pub fn severity(&mut self, key: &str) -> Result<Option<Severity>, String> {
        self.parsed(key, "info, low, medium, high or critical", |value| {
            value.as_str()?.parse().ok()
        })
    }

    pub fn flag(&mut self, key: &str) -> Result<bool, String> {
        let flag = self
            .parsed(key, "true or false", |value| scalar_text(value)?.to_lowercase().parse().ok());
        Ok(flag?.unwrap_or(false))
    }

    pub fn percent(&mut self, key: &str) -> Result<Option<f64>, String> {
        self.number(key, "a number from 0 to 100", |number| (0.0..=100.0).contains(&number))
    }

    /// Removes a priority that is given in words, and says whether there was one. Such a ticket's
    /// priority is on a scale that is not ours.
    pub fn forget_priority_in_words(&mut self) -> bool {
        let priority = self.0.get("priority").and_then(Value::as_str).unwrap_or_default();
        let is_words = priority.contains(char::is_alphabetic) && decimal(priority).is_none();
        is_words && self.0.shift_remove("priority").is_some()
    }

    pub fn number(
        &mut self,
        key: &str,
        expected: &str,
        allowed: impl Fn(f64) -> bool,
    ) -> Result<Option<f64>, String> {
        self.parsed(key, expected, |value| {
            let number = value.as_f64().or_else(|| decimal(value.as_str()?))?;
            allowed(number).then_some(number)
        })
    }

    fn parsed<T>(
        &mut self,
        key: &str,
        expected: &str,
        parse: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(value) = self.take(key)? else { return Ok(None) };
        match parse(&value) {
            Some(parsed) => Ok(Some(parsed)),
            None => Err(format!("{key:?} must be {expected}, not {}", excerpt(&value.to_string()))),
        }
    }
}

/// Parses a number with a decimal point or comma. `1,000` could be one or a thousand, so it is
/// refused.
fn decimal(text: &str) -> Option<f64> {
    let is_ambiguous = text.trim().split_once(',').is_some_and(|(_, rest)| rest.len() == 3);
    if is_ambiguous {
        return None;
    }
    text.trim().replace(',', ".").parse().ok()
}

/// The ids of a file, each with the line that gave it.
#[derive(Default)]
pub(crate) struct DistinctIds(HashMap<String, usize>);

impl DistinctIds {
    pub fn insert(&mut self, id: &str, line: usize) -> Result<(), String> {
        match self.0.insert(id.to_owned(), line) {
            Some(first) => Err(format!("the id {:?} is already on line {first}", excerpt(id))),
            None => Ok(()),
        }
    }
}
