//! Parses one JSON object. Parsing it as a `Value` would keep the last of two equal keys, and lose
//! evidence or a label.

use std::{cell::Cell, fmt};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};

use super::Fault;
use crate::text::excerpt;

pub type Object = Map<String, Value>;

/// The most values in a record. Each costs up to 2 kB, so a small record of tiny values could
/// exhaust the memory.
pub const MAX_VALUES: usize = 100_000;

/// What to do about a key that has two values.
#[derive(Clone, Copy, PartialEq)]
pub enum Duplicates {
    Refuse,
    /// Keep the second as `KEY_2`: some scanners do write them.
    Number,
}

/// Parses a JSON object. `line` is the line of the file on which the bytes start.
pub fn parse_object(bytes: &[u8], line: usize, duplicates: Duplicates) -> Result<Object, Fault> {
    match parse_value(bytes, line, duplicates)? {
        Value::Object(object) => Ok(object),
        other => Err(Fault::new(
            line,
            format!("expected a JSON object, not {}", excerpt(&other.to_string())),
        )),
    }
}

pub fn parse_value(bytes: &[u8], line: usize, duplicates: Duplicates) -> Result<Value, Fault> {
    let text =
        str::from_utf8(bytes).map_err(|_| Fault::new(line, "not UTF-8; save the file as UTF-8"))?;
    let mut parser = serde_json::Deserializer::from_str(text);
    let mut parse_whole = || {
        let value = Values { duplicates, count: &Cell::new(0) }.deserialize(&mut parser)?;
        parser.end()?;
        Ok(value)
    };
    parse_whole().map_err(|error: serde_json::Error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let kind = if error.is_data() { "" } else { "not valid JSON: " };
        Fault::new(
            line + error.line().saturating_sub(1),
            format!("{kind}{cause}, near column {}", error.column()),
        )
    })
}

#[derive(Clone, Copy)]
struct Values<'a> {
    duplicates: Duplicates,
    count: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for Values<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        if self.count.replace(self.count.get() + 1) == MAX_VALUES {
            return Err(de::Error::custom(format!("the record has over {MAX_VALUES} values")));
        }
        parser.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, value: $scalar) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Values<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(value) = items.next_element_seed(self)? {
            values.push(value);
        }
        Ok(Value::Array(values))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Object::with_capacity(7);
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(self)?;
            match object.entry(key) {
                Entry::Vacant(vacant) => drop(vacant.insert(value)),
                Entry::Occupied(earlier) if *earlier.get() == value => {}
                Entry::Occupied(earlier) if self.duplicates == Duplicates::Refuse => {
                    return Err(de::Error::custom(format!(
                        "the key {:?} has two values",
                        excerpt(earlier.key())
                    )));
                }
                Entry::Occupied(earlier) => {
                    let key = earlier.key().clone();
                    insert_numbered(&mut object, key, value);
                }
            }
        }
        Ok(Value::Object(object))
    }
}

/// Inserts under `KEY`, or under `KEY_2` and so on if that is taken.
pub fn insert_numbered(object: &mut Object, key: String, value: Value) {
    let mut free = key.clone();
    // After the first few, numbers jump ahead, so that one key repeated without end stays cheap.
    let mut numbers = (2..10).chain(object.len().max(10)..);
    while object.contains_key(&free) {
        free = format!("{key}_{}", numbers.next().unwrap_or_default());
    }
    object.insert(free, value);
}

/// Returns a string, a number or a truth value as text, and `None` for any other value.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Fails if the JSON has over `most` values. A value can take a hundred times more memory than its
/// text, so a limit on bytes is not enough.
pub fn limit_values(json: &[u8], most: usize) -> std::io::Result<()> {
    if json.len() <= most {
        return Ok(());
    }
    let mut count = 0;
    let mut in_string = false;
    let mut is_escaped = false;
    for byte in json {
        count += usize::from(!in_string && matches!(byte, b',' | b'[' | b'{'));
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
    }
    if count > most {
        Err(std::io::Error::other(format!("it has over {most} values")))
    } else {
        Ok(())
    }
}
