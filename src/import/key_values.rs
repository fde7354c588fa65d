//! Parses the `KEY: value KEY: value` of THOR's and LOKI's text logs, and THOR's `KEY="value"`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{
    read::{Object, insert_numbered, pattern},
    text::excerpt,
};

const MAX_FIELDS: usize = 10_000;

/// Matches a key. `REASON_` needs no space before it, since LOKI glues it to the last value.
static KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^| )[A-Z][A-Z0-9_]+:(?: |$)|REASON_\d+: "));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ *[A-Z][A-Z0-9_]*="));

/// Returns `fields` with those of the text added, their keys in lower case. The first of equal keys
/// keeps its name, so no value can forge a field.
pub fn parse(text: &str, mut fields: Object) -> Result<Object, String> {
    if ASSIGNMENT.is_match(text) {
        return parse_assignments(text, fields);
    }
    let mut key = "message".to_owned();
    let mut rest = text;
    loop {
        let (value, after) = match unquote(rest) {
            Some((value, after))
                if after.is_empty() || KEY.find(after).is_some_and(|next| next.start() == 0) =>
            {
                // Quotes are THOR's only where the value needs them; others are part of a command line.
                if KEY.is_match(&value) {
                    (value, after)
                } else {
                    (rest[..rest.len() - after.len()].to_owned(), after)
                }
            }
            _ => {
                let end = KEY.find(rest).map_or(rest.len(), |next| next.start());
                (rest[..end].trim().to_owned(), &rest[end..])
            }
        };
        insert(&mut fields, key, value)?;
        let Some(next) = KEY.find(after) else { return Ok(fields) };
        key = next.as_str().trim_matches([' ', ':']).to_lowercase();
        rest = &after[next.end()..];
    }
}

fn parse_assignments(mut rest: &str, mut fields: Object) -> Result<Object, String> {
    while !rest.trim().is_empty() {
        let key = ASSIGNMENT
            .find(rest)
            .ok_or_else(|| format!("expected KEY=\"value\" at {:?}", excerpt(rest)))?;
        let name = key.as_str().trim_matches([' ', '=']);
        let text = &rest[key.end()..];
        let (value, after) = if text.starts_with(['"', '\'']) {
            unquote(text).ok_or_else(|| format!("the line ends inside the value of {name}"))?
        } else {
            let (value, after) = text.split_once(' ').unwrap_or((text, ""));
            (value.to_owned(), after)
        };
        insert(&mut fields, name.to_lowercase(), value)?;
        rest = after;
    }
    Ok(fields)
}

/// Splits a quoted value from what follows it. The value ends at a quote that is followed by a
/// space or by nothing.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut characters = text.char_indices().peekable();
    let (_, quote) = characters.next().filter(|(_, first)| matches!(first, '"' | '\''))?;
    let mut value = String::new();
    while let Some((at, character)) = characters.next() {
        let after = &text[at + character.len_utf8()..];
        if character == quote && (after.is_empty() || after.starts_with(' ')) {
            return Some((value, after));
        }
        let escaped =
            characters.next_if(|(_, next)| character == '\\' && (*next == quote || *next == '\\'));
        value.push(escaped.map_or(character, |(_, next)| next));
    }
    None
}

fn insert(fields: &mut Object, key: String, value: String) -> Result<(), String> {
    if fields.len() >= MAX_FIELDS {
        return Err(format!("the line has over {MAX_FIELDS} fields"));
    }
    if !value.is_empty() {
        let number = if key.contains("score") { value.parse::<i64>().ok() } else { None };
        insert_numbered(fields, key, number.map_or(Value::String(value), Value::from));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    fn parsed(text: &str) -> Value {
        parse(text, Object::new()).unwrap().into()
    }

    #[test]
    fn repeated_glued_empty_and_quoted_keys_lose_nothing() {
        let text = r#"MODULE: A DESC: x Str1: y EXT: SCORE: 75 DESC: zREASON_2: r CMD: "a MODULE: Init" RUN: "C:\a b""#;
        let expected = json!({"module": "A", "desc": "x Str1: y", "score": 75, "desc_2": "z", "reason_2": "r",
            "cmd": "a MODULE: Init", "run": r#""C:\a b""#});
        assert_eq!(parsed(text), expected);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn both_layouts_give_back_what_was_written(
            fields in prop::collection::btree_map("[A-Z]{2,5}", r"[a-z\\é][a-z\\:.' é]{0,12}[a-z]", 1..6),
            quote in "[\"']",
        ) {
            let expected: Object = fields.iter().map(|(key, value)| (key.to_lowercase(), json!(value))).collect();
            let escaped = |value: &String| value.replace('\\', r"\\").replace(&quote, &format!("\\{quote}"));
            let colons: Vec<_> = fields.iter().map(|(key, value)| format!("{key}: {value}")).collect();
            let equals: Vec<_> = fields.iter().map(|(key, value)| format!("{key}={quote}{}{quote}", escaped(value))).collect();
            prop_assert_eq!(parsed(&colons.join(" ")), json!(expected));
            prop_assert_eq!(parsed(&equals.join(" ")), json!(expected));
        }

        #[test]
        fn no_text_panics_or_loses_a_word(text in r#"(AB: |AB=|REASON_1: |["' \\é]|word){0,12}"#) {
            if let Ok(fields) = parse(&text, Object::new()) {
                prop_assert_eq!(json!(fields).to_string().matches("word").count(), text.matches("word").count());
            }
        }
    }
}
