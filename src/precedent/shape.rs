//! A finding's rule, level, host and whole evidence, as one template.

use std::{
    fmt::Write,
    hash::{Hash, Hasher},
};

use serde_json::Value;

use super::template::{Slots, Template};
use crate::suite::Finding;

/// A field whose name ends so holds an address, a hash, a host or a user, however its value is written.
const NAMES_WITHOUT_SLOTS: [&str; 17] = [
    "ip",
    "addr",
    "address",
    "mac",
    "hash",
    "hashes",
    "md5",
    "sha1",
    "sha256",
    "host",
    "hostname",
    "computer",
    "computername",
    "device",
    "user",
    "username",
    "account",
];

/// What all findings have in common that differ only in times, numbers and ids.
#[derive(Debug)]
pub struct Shape {
    /// The digest of the text.
    pub id: String,
    /// It has a line for each field, with the field's path, a tab and its template.
    pub text: String,
    pub rule: String,
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// One line of a shape's text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Field<'a> {
    pub path: &'a str,
    pub template: &'a str,
}

pub fn fields(text: &str) -> impl Iterator<Item = Field<'_>> {
    text.split_terminator('\n').map(|line| {
        let (path, template) = line.split_once('\t').unwrap_or((line, ""));
        Field { path, template }
    })
}

/// What a finding's shape leaves out, apart from its times.
#[derive(Debug)]
pub struct Particulars {
    values: Box<str>,
    /// The digits of all its names, each followed by a space.
    pub digits: Box<str>,
}

impl Particulars {
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.values.split_terminator(' ')
    }
}

impl Shape {
    pub fn of(finding: &Finding) -> (Self, Particulars) {
        let rule = finding.rule().unwrap_or_default();
        let mut template = Template { text: String::with_capacity(1024), ..Template::default() };
        template.text.push_str("(rule)\t");
        template.push_fixed(&rule);
        template.text.push_str("\n(level)\t");
        template.text.push_str(finding.label.severity.map_or("", |level| level.name()));
        template.text.push_str("\n(host)\t");
        template.push(&finding.host().unwrap_or_default(), Slots::Never);
        template.text.push('\n');
        add_fields(&mut template, &mut String::new(), &finding.evidence, Slots::Possible);

        let Template { text, values, digits } = template;
        let id = blake3::hash(text.as_bytes()).to_hex()[..32].to_owned();
        (Self { id, text, rule }, Particulars { values: values.into(), digits: digits.into() })
    }
}

/// Fields are sorted by name, since their order means nothing. A list keeps its order.
fn add_fields(template: &mut Template, path: &mut String, value: &Value, slots: Slots) {
    let path_end = path.len();
    match value {
        Value::Object(object) if !object.is_empty() => {
            let mut entries = Vec::from_iter(object);
            entries.sort_unstable_by_key(|(key, _)| *key);
            for (key, value) in entries {
                if path_end > 0 {
                    path.push('.');
                }
                path.push_str(key);
                add_fields(template, path, value, slots_in(key));
                path.truncate(path_end);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (place, item) in items.iter().enumerate() {
                write!(path, "[{place}]").expect("a string takes any text");
                add_fields(template, path, item, slots);
                path.truncate(path_end);
            }
        }
        _ => {
            template.push_fixed(if path.is_empty() { "(text)" } else { path });
            template.text.push('\t');
            match value {
                Value::String(text) => template.push(text, slots),
                other => template.push(&other.to_string(), slots),
            }
            template.text.push('\n');
        }
    }
}

fn slots_in(key: &str) -> Slots {
    let key = key.as_bytes();
    let is_ending = |name: &&str| {
        let start = key.len().checked_sub(name.len());
        start.is_some_and(|start| key[start..].eq_ignore_ascii_case(name.as_bytes()))
    };
    if NAMES_WITHOUT_SLOTS.iter().any(is_ending) { Slots::Never } else { Slots::Possible }
}
