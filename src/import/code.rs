//! What code scanners' findings have in common: line numbers, CWEs and fingerprints.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use crate::{
    digest,
    read::{pattern, scalar_text},
    suite::Finding,
};

static CWE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\bcwe[-/ :_]+(\d{1,5})"));

/// Reads a line number that is a number or a text. A range such as `4-9` gives its start.
pub fn line_number(value: &Value) -> Option<usize> {
    scalar_text(value)?.split('-').next()?.trim().parse().ok()
}

/// The CWE numbers anywhere in a value, in order and each once.
pub fn cwes_in(value: &Value) -> Vec<u32> {
    let text = value.to_string();
    let mut numbers = Vec::new();
    for number in CWE.captures_iter(&text).filter_map(|found| found[1].parse().ok()).take(50) {
        if !numbers.contains(&number) {
            numbers.push(number);
        }
    }
    numbers
}

/// The CWE numbers in the `properties` of a SARIF rule or result. A key that starts with `cwe` may
/// hold bare numbers.
pub fn cwes_of_properties(properties: &Value) -> Vec<u32> {
    let named = properties.as_object().into_iter().flatten();
    let named = named.filter(|(key, _)| key.to_lowercase().starts_with("cwe"));
    let values =
        named.flat_map(|(_, value)| value.as_array().cloned().unwrap_or(vec![value.clone()]));
    let spelled = Vec::from_iter(
        values.map(|value| format!("cwe-{}", scalar_text(&value).unwrap_or(value.to_string()))),
    );
    cwes_in(&json!([properties["tags"], spelled]))
}

/// What the model is not shown of a finding. A policy closes no such finding.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unseen {
    MissingCode,
    MissingStep,
    LongRegion,
    CutRecord,
    CutLine,
    LeftOutSteps,
    OtherTraces,
    OtherEvents,
}

/// What a code scanner's finding is known by when its lines have shifted.
pub enum Fingerprint {
    /// The fingerprint that the scanner wrote.
    Scanner(String),
    /// The flagged line and its function's first line, from the source tree.
    Code(String),
    /// The code that the report quotes.
    Snippet(String),
}

impl Fingerprint {
    /// Takes a scanner's fingerprint if it looks like a digest. Some tools write a word or a row of
    /// zeros where they have none.
    pub fn of_scanner(text: &str) -> Option<Self> {
        let characters = HashSet::<char>::from_iter(text.chars());
        let is_digest = characters.len() >= 4 && characters.iter().any(char::is_ascii_digit);
        is_digest.then(|| Self::Scanner(text.to_owned()))
    }

    /// The digest that a label stores. Its first letter tells the kind of fingerprint, since only
    /// two of one kind can be compared.
    pub fn digest(&self, finding: &Finding) -> String {
        let (kind, text) = match self {
            Self::Scanner(text) => ('s', text),
            Self::Code(text) => ('c', text),
            Self::Snippet(text) => ('q', text),
        };
        let parts = json!([finding.rule(), finding.evidence["file"], text]);
        format!("{kind}-{}", &digest::of_json(parts)[..32])
    }
}
