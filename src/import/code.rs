//! What a code scanner says of the place of a finding.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::{draft::Draft, silencing::without_silencing, source_tree::SourceTree};
use crate::{
    digest,
    read::{pattern, scalar_text},
    suite::Finding,
};

static CWE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\bcwe[-/ :_]+(\d{1,5})"));

/// As a number, or as the text of one.
pub fn line_number(value: &Value) -> Option<usize> {
    scalar_text(value)?.split('-').next()?.trim().parse().ok()
}

/// The CWE numbers anywhere in a value, in order and each once.
pub fn cwes_in(value: &Value) -> Vec<u32> {
    let mut numbers = Vec::new();
    for number in
        CWE.captures_iter(&value.to_string()).filter_map(|found| found[1].parse().ok()).take(50)
    {
        if !numbers.contains(&number) {
            numbers.push(number);
        }
    }
    numbers
}

/// Those in the `properties` of a SARIF rule or result, where a key named for them may hold bare numbers.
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

/// What the model is not shown, where the evidence does not say so itself.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unseen {
    MissingCode,
    MissingStep,
    LongRegion,
    CutRecord,
}

/// Where a finding is.
#[derive(Default)]
pub struct Place {
    pub file: Option<String>,
    /// The absolute folder in which its report says that the path starts.
    pub base: Option<String>,
    pub first_line: Option<usize>,
    pub last_line: Option<usize>,
    pub column: Option<usize>,
    /// The code that the report itself quotes.
    pub snippet: Option<String>,
}

impl Place {
    /// Adds the place and its code to the evidence, and notes what the source tree did not give.
    pub fn describe(self, source: Option<&SourceTree>, draft: &mut Draft) {
        let read = source.filter(|_| self.file.is_some() && self.first_line.is_some());
        let read = read.map(|source| source.quote(&self));
        draft.unseen = match &read {
            Some(None) => Some(Unseen::MissingCode),
            Some(Some(quote)) => quote.is_cut.then_some(Unseen::LongRegion),
            None => None,
        };
        let Self { file, base, first_line, snippet, .. } = self;
        let code = match read.flatten() {
            Some(quote) => {
                draft.sign = draft.sign.take().or(quote.sign.map(Sign::Code));
                Some(quote.text)
            }
            None => snippet.map(|snippet| without_silencing(&snippet).trim().to_owned()),
        };
        let fields =
            [("file", Value::from(file)), ("line", first_line.into()), ("code", code.into())];
        draft.evidence.extend(fields.map(|(key, value)| (key.to_owned(), value)));
        draft.base = base;
    }
}

/// What a code scanner's finding is known by when its lines have shifted.
pub enum Sign {
    Scanner(String),
    Code(String),
    Snippet(String),
}

impl Sign {
    /// Some tools write a word or a row of zeros where they have no fingerprint.
    pub fn of_scanner(text: &str) -> Option<Self> {
        let signs = HashSet::<char>::from_iter(text.chars());
        let is_digest = signs.len() >= 4 && signs.iter().any(char::is_ascii_digit);
        is_digest.then(|| Self::Scanner(text.to_owned()))
    }

    /// Its first letter tells the kind, since only two of one kind can be compared.
    pub fn fingerprint(&self, finding: &Finding) -> String {
        let (kind, text) = match self {
            Self::Scanner(text) => ('s', text),
            Self::Code(text) => ('c', text),
            Self::Snippet(text) => ('q', text),
        };
        let of = json!([finding.rule(), finding.evidence["file"], text]);
        format!("{kind}-{}", &digest::of_json(of)[..32])
    }
}
