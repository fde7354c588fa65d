//! Finds the alert in a record that wraps it, such as a search hit or a ticket.

use serde_json::Value;

use super::{evidence::take_object, paths};
use crate::read::{Duplicates, Object, parse_object};

/// The key under which Splunk's export wraps each row. Some of its records hold no row.
pub const SPLUNK_ROW: &str = "result";

pub fn is_splunk_row(record: &Object) -> bool {
    let is_frame =
        |key: &String| ["preview", "offset", "lastrow", "messages", SPLUNK_ROW].contains(&&**key);
    record.get("preview").is_some_and(Value::is_boolean) && record.keys().all(is_frame)
}

/// Parses an object that is held as text, as in a cell or in Splunk's `_raw`.
pub fn embedded(value: &Value) -> Option<Object> {
    let text = value.as_str().filter(|text| text.starts_with('{'))?;
    parse_object(text.as_bytes(), 1, Duplicates::Number).ok()
}

/// Returns the objects in an unknown record whose names say that they are its alert, the outer ones first.
pub fn nested_alerts(record: &Object) -> Vec<&Object> {
    fn inside(holder: &Object) -> impl Iterator<Item = &Object> {
        let is_named_so = |key: &str| {
            let key = key.to_ascii_lowercase();
            let singular = key.trim_end_matches('s');
            ["alert", "event", "detection", "finding"].iter().any(|name| singular.ends_with(name))
                || ["_source", "fields", "properties"].contains(&&*key)
        };
        holder
            .iter()
            .filter(move |(key, _)| is_named_so(key))
            .filter_map(|(_, value)| paths::first_item(value).as_object())
    }
    inside(record).chain(inside(record).flat_map(inside)).collect()
}

pub struct Wrapped<'a> {
    /// What a search hit has beside its `_source`.
    hit: Object,
    /// The record, from which an id is made. For a search hit, it is the `_source`.
    pub record: Object,
    /// The keys that lead from the record to the alert.
    keys: &'a [String],
    /// The alert, where the record has it as text.
    embedded: Option<Object>,
}

impl<'a> Wrapped<'a> {
    pub fn new(mut whole: Object, keys: &'a [String]) -> Self {
        let (record, hit) = if whole.get("_source").is_some_and(Value::is_object) {
            (take_object(&mut whole, "_source"), whole)
        } else {
            (whole, Object::new())
        };
        let wrapped = Self { record, hit, keys, embedded: None };
        let embedded = keys
            .split_last()
            .and_then(|(last, above)| embedded(wrapped.at(above.len())?.get(last)?));
        Self { embedded, ..wrapped }
    }

    fn at(&self, depth: usize) -> Option<&Object> {
        if depth == self.keys.len() && self.embedded.is_some() {
            return self.embedded.as_ref();
        }
        self.keys[..depth].iter().try_fold(&self.record, |outer, key| outer.get(key)?.as_object())
    }

    fn at_mut(&mut self, depth: usize) -> Option<&mut Object> {
        if depth == self.keys.len() && self.embedded.is_some() {
            return self.embedded.as_mut();
        }
        let mut keys = self.keys[..depth].iter();
        keys.try_fold(&mut self.record, |outer, key| outer.get_mut(key)?.as_object_mut())
    }

    pub fn alert(&self) -> Option<&Object> {
        self.at(self.keys.len())
    }

    pub fn into_alert(mut self) -> Object {
        self.at_mut(self.keys.len()).map(std::mem::take).unwrap_or_default()
    }

    /// The objects around the alert, from the outside in.
    pub fn wrappers(&self) -> impl Iterator<Item = &Object> {
        let hit = Some(&self.hit).filter(|hit| !hit.is_empty());
        (0..self.keys.len()).filter_map(|depth| self.at(depth)).chain(hit)
    }

    /// The objects in which a field that the user names is looked for, in that order.
    pub fn layers(&self) -> impl Iterator<Item = &Object> {
        (0..=self.keys.len()).filter_map(|depth| self.at(depth)).chain([&self.hit])
    }

    /// Takes a field from the first layer that has it.
    pub fn take(&mut self, field: &str) -> Option<Value> {
        let taken =
            (0..=self.keys.len()).find_map(|depth| paths::remove(self.at_mut(depth)?, field));
        taken
            .or_else(|| paths::remove(&mut self.hit, field))
            .or_else(|| paths::remove(&mut self.record, field.strip_prefix("_source.")?))
    }
}
