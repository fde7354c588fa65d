//! Reads logs in CEF and LEEF, which have an alert on each line, with or without syslog's header.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{
    draft::{Emit, Piece},
    log::Log,
};
use crate::{
    read::{Error, Fault, Input, Object, for_each_line, insert_numbered, pattern},
    text::excerpt,
};

const MAX_FIELDS: usize = 10_000;
const CEF_HEADER: [&str; 6] =
    ["deviceVendor", "deviceProduct", "deviceVersion", "deviceEventClassId", "name", "severity"];

static START: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^((?:[^|=]{0,300}?\s|<\d+>)?)(CEF|LEEF): ?(\d)(?:\.\d)?\|"));
/// A relay may take `CEF:` for the name of a program, and leave it out.
static BARE_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^0\|([^|]*\|){6}\w+="));
static SYSLOG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:<\d+>\d? ?)?([A-Z][a-z]{2} +\d+ (?:\d{4} )?[\d:]{8}|\d{4}-\S+) ([\w.-]+)")
});
/// A value may hold spaces, and ends where the next key starts. Its own `=` has a backslash before it.
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)([A-Za-z_][\w.\[\]-]*)="));

/// A table may quote such a line in a cell, so the first line must be one, or else most of the first lines.
pub fn is_log(head: &str) -> bool {
    let lines =
        Vec::from_iter(head.lines().map(str::trim).filter(|line| !line.is_empty()).take(20));
    let is_alert = |line: &&str| {
        BARE_START.is_match(line)
            || START.captures(line).is_some_and(|start| !start[1].contains(['"', ',', ';', '\t']))
    };
    lines.first().is_some_and(is_alert)
        || 2 * lines.iter().copied().filter(is_alert).count() > lines.len()
}

pub fn read(input: &Input, emit: &mut Emit) -> Result<(), Error> {
    let mut log = Log::new(emit);
    let ended = for_each_line(input.text()?, |line| {
        let record = line.and_then(|(number, line)| {
            Ok((number, parse(line).map_err(|cause| Fault::new(number, cause))?))
        });
        // Each kind of alert has other keys, so no line is odd for ending as it does.
        log.add(Piece::fields(record), true)
    });
    ended.and_then(|ended| log.finish(ended)).map_err(|fault| fault.in_file(input))
}

/// The header's fields come first, and the first of equal keys keeps its name, so no value can forge one.
fn parse(line: &str) -> Result<Object, String> {
    if BARE_START.is_match(line) {
        return parse(&format!("CEF:{line}"));
    }
    let start = START
        .captures(line)
        .ok_or_else(|| format!("not a line of CEF or LEEF: {:?}", excerpt(line)))?;
    let (whole, [syslog, format, version]) = start.extract();
    let mut rest = &line[whole.len()..];
    let mut fields = Object::new();
    let names = if format == "CEF" { &CEF_HEADER[..] } else { &CEF_HEADER[..4] };
    for (place, name) in names.iter().enumerate() {
        let (value, after) = match split_at_bar(rest) {
            Some(parts) => parts,
            // Some products leave out the last bar where nothing follows it.
            None if place + 1 == names.len() => (rest, ""),
            None => {
                return Err(format!("the {format} header ends before its {}", names[place + 1]));
            }
        };
        fields.insert((*name).to_owned(), unescaped(value.trim(), "|").into());
        rest = after;
    }
    if let Some((_, [time, host])) = SYSLOG.captures(syslog).map(|header| header.extract()) {
        fields.insert("syslogTime".to_owned(), time.into());
        fields.insert("syslogHost".to_owned(), host.into());
    }
    let pairs = if format == "CEF" { pairs_by_keys(rest) } else { pairs_of_leef(rest, version) };
    if pairs.len() > MAX_FIELDS {
        return Err(format!("the line has over {MAX_FIELDS} fields"));
    }
    let mut extension = Object::new();
    for (key, value) in pairs {
        insert_numbered(&mut extension, key.to_owned(), value.into());
    }
    add_by_their_labels(extension, &mut fields);
    Ok(fields)
}

fn split_at_bar(text: &str) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|character| {
        let ends = character == '|' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        ends
    })
}

/// Removes the backslash before another and before `special`. Any other stays, as in a path that nobody escaped.
fn unescaped(text: &str, special: &str) -> String {
    let parts = text.split(r"\\").map(|part| part.replace(&format!(r"\{special}"), special));
    Vec::from_iter(parts).join(r"\")
}

/// Text before the first key is kept as `text`.
fn pairs_by_keys(text: &str) -> Vec<(&str, String)> {
    let mut pairs = Vec::new();
    let mut key = "text";
    let mut start = 0;
    for next in KEY.captures_iter(text).take(MAX_FIELDS + 1) {
        pairs.push((key, unescaped(text[start..next.get_match().start()].trim(), "=")));
        key = next.extract::<1>().1[0];
        start = next.get_match().end();
    }
    pairs.push((key, unescaped(text[start..].trim(), "=")));
    if pairs[0].1.is_empty() {
        pairs.remove(0);
    }
    pairs
}

/// Version 2 may name its delimiter, as one character or as `x09`.
fn pairs_of_leef<'a>(mut text: &'a str, version: &str) -> Vec<(&'a str, String)> {
    let mut delimiter = '\t';
    if version == "2"
        && let Some((named, rest)) = text.split_once('|')
        && named.len() <= 6
        && !named.contains('=')
    {
        let code = named
            .trim_start_matches('0')
            .strip_prefix('x')
            .and_then(|code| u32::from_str_radix(code, 16).ok());
        delimiter = code.and_then(char::from_u32).or(named.chars().next()).unwrap_or('\t');
        text = rest;
    }
    // A relay may have turned the tabs into spaces.
    if !text.contains(delimiter) {
        return pairs_by_keys(text);
    }
    let parts = text.split(delimiter).filter(|part| !part.trim().is_empty()).take(MAX_FIELDS + 1);
    let pairs = parts.map(|part| part.split_once('=').unwrap_or(("text", part)));
    pairs.map(|(key, value)| (key.trim(), value.trim().to_owned())).collect()
}

/// Writes `cs1Label=Policy cs1=web` as `Policy: web`.
fn add_by_their_labels(extension: Object, fields: &mut Object) {
    for (key, value) in &extension {
        if key.strip_suffix("Label").is_some_and(|labelled| extension.contains_key(labelled)) {
            continue;
        }
        let label = extension
            .get(&format!("{key}Label"))
            .and_then(Value::as_str)
            .filter(|label| !label.is_empty());
        insert_numbered(fields, label.unwrap_or(key).to_owned(), value.clone());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn escapes_labels_and_delimiters_are_read_and_no_value_forges_the_header() {
        let cef = parse(r"<4>Mar  2 09:00:00 gw CEF:0|A|B\|C|1|7|Seen|9|msg=a b\=c d\\e cs1Label=Policy cs1=web name=x").unwrap();
        let expected = json!({"deviceVendor": "A", "deviceProduct": "B|C", "deviceVersion": "1", "deviceEventClassId": "7",
            "name": "Seen", "severity": "9", "syslogTime": "Mar  2 09:00:00", "syslogHost": "gw", "msg": r"a b=c d\e",
            "Policy": "web", "name_2": "x"});
        assert_eq!(json!(cef), expected);
        for line in [
            "LEEF:1.0|A|B|1|7|sev=9\tmsg=a b",
            "LEEF:2.0|A|B|1|7|^|sev=9^msg=a b",
            "LEEF:2.0|A|B|1|7|x5E|sev=9^msg=a b",
        ] {
            let leef = parse(line).unwrap();
            assert_eq!([&leef["sev"], &leef["msg"]], ["9", "a b"], "{line}");
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn no_line_panics_or_loses_a_word(start in r"(CEF:0|LEEF:1\.0)\|", text in r"(a=| b=|[|\\=\té ]|word){0,20}") {
            if let Ok(fields) = parse(&format!("{start}{text}")) {
                let kept = json!(fields).to_string().matches("word").count();
                prop_assert_eq!(kept, text.matches("word").count());
            }
        }
    }
}
