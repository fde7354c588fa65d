//! Translates between the three classes and the words that people use for them.

use serde_json::Value;

use super::Class;
use crate::{read::scalar_text, text::excerpt};

/// A team's own words for the classes. A word that maps to no class leaves a finding unlabelled.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelMap(pub Vec<(String, Option<Class>)>);

/// Whether two words are the same in any spelling, such as `TruePositive` and `true_positive`.
/// Numbers must be equal as written, since their signs count.
pub(crate) fn is_same_word(one: &str, other: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = char> {
        word.chars().filter(|sign| sign.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    one.trim() == other.trim()
        || (one.contains(char::is_alphabetic) && letters(one).eq(letters(other)))
}

/// The label that a field holds. The field may be a word, a list of tags, or a word with its
/// reason.
pub(crate) enum FieldLabel {
    Nothing,
    Word(String, Option<Class>),
    Unknown(String),
    Conflicting(String),
}

impl FieldLabel {
    /// Reads a field's value. `meaning` knows the words beyond the classes' own names.
    pub fn by(value: &Value, meaning: impl Fn(&str) -> Option<Option<Class>>) -> Self {
        let known = |word: &str| {
            let class = meaning(word).or_else(|| word.parse().ok().map(Some))?;
            Some((word.trim().to_owned(), class))
        };
        let text = scalar_text(value)
            .unwrap_or_else(|| if value.is_null() { String::new() } else { value.to_string() });
        // A spreadsheet holds a list as text.
        let list: Option<Vec<Value>> =
            if text.starts_with('[') { serde_json::from_str(&text).ok() } else { None };
        let words: Vec<_> = match (known(&text), &list) {
            (Some(word), _) => vec![word],
            _ if matches!(text.trim(), "" | "-") => return Self::Nothing,
            (_, Some(items)) => {
                let name = |item: &Value| scalar_text(item).or_else(|| scalar_text(&item["name"]));
                items.iter().filter_map(|item| known(&name(item)?)).collect()
            }
            _ => text
                .split([',', ';', '\n'])
                .flat_map(|part| part.split(" - "))
                .filter_map(known)
                .collect(),
        };
        let mut labels = words.iter().filter(|(_, class)| class.is_some());
        match (labels.next(), words.first()) {
            (Some((_, class)), _) if labels.any(|(_, other)| other != class) => {
                Self::Conflicting(text)
            }
            (Some((word, class)), _) | (None, Some((word, class))) => {
                Self::Word(word.clone(), *class)
            }
            // Tags are free, and most are no label.
            (None, None) if list.is_some() => Self::Nothing,
            (None, None) => Self::Unknown(text),
        }
    }
}

impl LabelMap {
    /// Parses a map such as `benign=FP,open=`, in which `open` means no label. A comma ends an
    /// entry only after the entry's `=`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut entries = Vec::new();
        let mut entry = String::new();
        for part in text.split_inclusive(',') {
            entry += part;
            if let Some((word, class)) = entry.trim_end_matches(',').rsplit_once('=') {
                let class = if class.trim().is_empty() { None } else { Some(class.parse()?) };
                entries.push((word.trim().to_lowercase(), class));
                entry.clear();
            }
        }
        if entries.is_empty() || !entry.trim().is_empty() {
            return Err("write it as WORD=CLASS, such as benign=FP".to_owned());
        }
        Ok(Self(entries))
    }

    /// Returns `None` if the map lacks the word, and `Some(None)` if the word means no label.
    pub fn meaning(&self, word: &str) -> Option<Option<Class>> {
        let typed = word.trim().to_lowercase();
        let exact = self.0.iter().find(|(known, _)| *known == typed);
        exact
            .or_else(|| self.0.iter().find(|(known, _)| is_same_word(known, word)))
            .map(|(_, class)| *class)
    }

    pub fn class(&self, value: &Value) -> Result<Option<Class>, String> {
        let (text, cause) = match FieldLabel::by(value, |word| self.meaning(word)) {
            FieldLabel::Nothing => return Ok(None),
            FieldLabel::Word(_, class) => return Ok(class),
            FieldLabel::Unknown(text) => (text, "is not TP, Inc or FP"),
            FieldLabel::Conflicting(text) => (text, "names two classes"),
        };
        Err(format!(
            "the label {:?} {cause}; say what it means with --label-map WORD=CLASS",
            excerpt(&text)
        ))
    }
}

/// What a person calls the three classes, and the keys that give them.
#[derive(Clone, Copy)]
pub(crate) struct ClassNames {
    pub names: [&'static str; 3],
    pub keys: [char; 3],
}

impl ClassNames {
    pub const TRIAGE: Self = Self { names: ["TP", "Inc", "FP"], keys: ['t', 'i', 'f'] };
    /// The words for judging an audit's report that matches nothing in the reference.
    pub const AUDIT: Self =
        Self { names: ["real", "out of scope", "false"], keys: ['r', 'o', 'f'] };

    pub fn name(self, class: Class) -> &'static str {
        self.names[class as usize]
    }

    pub fn map(self) -> LabelMap {
        LabelMap(Class::ALL.map(|class| (self.name(class).to_lowercase(), Some(class))).into())
    }
}
