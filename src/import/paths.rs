//! Finds and removes fields by their dotted paths, in any letter case. A key may hold dots itself.

use serde_json::Value;

use super::evidence::{is_blank, objects_in};
use crate::read::Object;

/// What is left of a path once a key is taken from its start.
#[inline]
pub fn after<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let ends_here = path.as_bytes().get(key.len()).is_none_or(|next| *next == b'.');
    if !ends_here {
        return None;
    }
    let (start, rest) = path.split_at_checked(key.len())?;
    start.eq_ignore_ascii_case(key).then(|| rest.get(1..).unwrap_or_default())
}

/// Whether a pattern names the field or one that holds it. A last `*` stands for any ending.
pub fn covers(pattern: &str, path: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => path.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start)),
        None => after(path, pattern).is_some(),
    }
}

/// Whether a name that the user gives, which is a key or the end of a path, means the field at
/// `path`.
pub fn is_named(name: &str, path: &str) -> bool {
    let parts = path.len().checked_sub(name.len()).and_then(|at| path.split_at_checked(at));
    parts.is_some_and(|(above, ending)| {
        ending.eq_ignore_ascii_case(name) && (above.is_empty() || above.ends_with('.'))
    })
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
    if let Some(key) = object.keys().find(|key| key.eq_ignore_ascii_case(path)).cloned() {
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
