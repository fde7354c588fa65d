//! Finds and removes fields by their dotted paths, however their names are spelt. A key may hold dots itself.

use serde_json::Value;

use super::evidence::{is_blank, objects_in};
use crate::read::{Object, is_same_name, is_separator, strip_name};

/// What is left of a path once a key is taken from its start.
#[inline]
pub fn after<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let rest = strip_name(path, key)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

/// Whether a pattern names the field or one that holds it. A last `*` stands for any ending.
pub fn covers(pattern: &str, path: &str) -> bool {
    let Some(start) = pattern.strip_suffix('*') else { return after(path, pattern).is_some() };
    // `last_*` means `last_seen` and `lastSeen`, and not `lastname`.
    let starts_a_word = |next: u8| is_separator(next) || next.is_ascii_uppercase();
    strip_name(path, start)
        .is_some_and(|rest| !start.ends_with('_') || rest.bytes().next().is_some_and(starts_a_word))
}

/// Whether a name that the user gives, which is a key or the end of a path, means the field at
/// `path`.
pub fn is_named(name: &str, path: &str) -> bool {
    is_same_name(name, path)
        || path.match_indices('.').any(|(at, _)| is_same_name(name, &path[at + 1..]))
}

/// Elasticsearch's `fields` and Splunk give a single value in a list.
pub fn first_item(value: &Value) -> &Value {
    value.get(0).unwrap_or(value)
}

/// The value at a path, unless it is blank. In a list, a number picks an item, and a name picks the
/// first item that has it.
pub fn find<'a>(object: &'a Object, path: &str) -> Option<&'a Value> {
    Lookup { takes_blank: false, minds_case: false }.find(object, path)
}

#[derive(Clone, Copy)]
pub struct Lookup {
    pub takes_blank: bool,
    pub minds_case: bool,
}

impl Lookup {
    pub const PRESENT: Self = Self { takes_blank: true, minds_case: false };

    pub fn find<'a>(self, object: &'a Object, path: &str) -> Option<&'a Value> {
        object.iter().find_map(|(key, value)| {
            let rest = after(path, key)?;
            if self.minds_case && !path.starts_with(key) {
                return None;
            }
            self.find_inside(value, rest)
        })
    }

    fn find_inside<'a>(self, value: &'a Value, path: &str) -> Option<&'a Value> {
        match value {
            _ if path.is_empty() => (self.takes_blank || !is_blank(value)).then_some(value),
            Value::Object(object) => self.find(object, path),
            Value::Array(items) => {
                let (first, rest) = path.split_once('.').unwrap_or((path, ""));
                match first.parse::<usize>() {
                    Ok(index) => self.find_inside(items.get(index)?, rest),
                    Err(_) => items.iter().find_map(|item| self.find_inside(item, path)),
                }
            }
            _ => None,
        }
    }
}

/// The value at a path that starts in this object or in any object within it. The value may be
/// blank.
pub fn find_anywhere<'a>(object: &'a Object, path: &str) -> Option<&'a Value> {
    fn within<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
        match value {
            Value::Object(object) => find_anywhere(object, path),
            Value::Array(items) => items.iter().find_map(|item| within(item, path)),
            _ => None,
        }
    }
    let at_top = Lookup::PRESENT.find(object, path);
    at_top.or_else(|| object.values().find_map(|value| within(value, path)))
}

/// Removes a field from every object on its path.
pub fn remove(object: &mut Object, path: &str) -> Option<Value> {
    if let Some(key) = object.keys().find(|key| is_same_name(key, path)).cloned() {
        return object.shift_remove(&key);
    }
    let mut removed = None;
    for (key, value) in object {
        let Some(rest) = after(path, key) else { continue };
        objects_in(value, &mut |inner| {
            if let Some(value) = remove(inner, rest) {
                removed = Some(value);
            }
        });
    }
    removed
}

/// Removes a field by its path, and by its name at any depth. Says whether there was one.
pub fn remove_everywhere(object: &mut Object, path: &str) -> bool {
    let mut found = remove(object, path).is_some();
    for value in object.values_mut() {
        objects_in(value, &mut |inner| found |= remove_everywhere(inner, path));
    }
    found
}
