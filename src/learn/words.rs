//! A finding as its words, and which of them a model goes by.

use std::{
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
};

use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use super::{FeatureVector, Model, evidence::is_kept, masked};
use crate::read::{pattern, scalar_text};

const LONGEST_WORD: usize = 40;
const MOST_SHOWN: usize = 10;
const WORD_END: char = '\0';

static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[0-9]+\.[0-9]+\.[0-9]+\.[0-9]+|[\p{L}\p{N}]+"));

/// Each word has a column, which is its place in `words`.
#[derive(Default)]
pub struct Vocabulary {
    pub words: Vec<String>,
    columns: HashMap<String, u32>,
    kept_fields: Vec<String>,
}

impl Vocabulary {
    pub fn new(words: Vec<String>, kept_fields: Vec<String>) -> Self {
        Self { columns: words.iter().cloned().zip(0..).collect(), words, kept_fields }
    }

    /// Returns the vector of a finding's words, as `words_of` gives them, and gives each new word a new column.
    pub fn add(&mut self, words: &str) -> FeatureVector {
        let mut found = Vec::new();
        for word in words.split_terminator(WORD_END) {
            let column = self.columns.get(word).copied().unwrap_or_else(|| {
                let column = self.words.len() as u32;
                self.words.push(word.to_owned());
                self.columns.insert(word.to_owned(), column);
                column
            });
            found.push(column);
        }
        counted(found)
    }

    /// Returns the vector of those of the evidence's words that have a column.
    pub fn known_in(&self, evidence: &Value) -> FeatureVector {
        let mut found = Vec::new();
        for_each_word(evidence, &self.kept_fields, &mut |_, word| {
            found.extend(self.columns.get(&word))
        });
        counted(found)
    }
}

/// Returns all that the words learner sees of some evidence, as one text.
pub fn words_of(evidence: &Value, kept_fields: &[String]) -> String {
    let mut words = String::new();
    for_each_word(evidence, kept_fields, &mut |_, word| {
        // A field's name may hold any character, and is part of the word of its number.
        words.extend(word.split(WORD_END));
        words.push(WORD_END);
    });
    words
}

/// Weighs each column by the logarithm of its count, since a word's tenth time says less than its first.
fn counted(mut columns: Vec<u32>) -> FeatureVector {
    columns.sort_unstable();
    let mut vector = Vec::from_iter(
        columns.chunk_by(PartialEq::eq).map(|same| (same[0], 1.0 + (same.len() as f32).ln())),
    );
    vector.shrink_to_fit();
    vector
}

/// Visits each word with the path of its field. The names of fields are words too.
fn for_each_word(evidence: &Value, kept: &[String], visit: &mut dyn FnMut(&str, String)) {
    fn walk(path: &str, value: &Value, kept: &[String], visit: &mut dyn FnMut(&str, String)) {
        let key = path.rsplit('.').next().unwrap_or_default();
        match value {
            Value::Object(object) => {
                for (key, value) in object {
                    let path = if path.is_empty() { key } else { &format!("{path}.{key}") };
                    split(key, false, |word| visit(path, word));
                    walk(path, value, kept, visit);
                }
            }
            Value::Array(items) => items.iter().for_each(|item| walk(path, item, kept, visit)),
            scalar => match scalar_text(scalar).unwrap_or_else(|| scalar.to_string()) {
                number if number.parse::<f64>().is_ok() => {
                    visit(path, format!("{key}={number}").to_lowercase())
                }
                text => split(&text, is_kept(key, kept), |word| visit(path, word)),
            },
        }
    }
    walk("", &masked(evidence, kept), kept, visit);
}

fn split(text: &str, with_numbers: bool, visit: impl FnMut(String)) {
    let is_wanted = |word: &&str| {
        word.len() <= LONGEST_WORD && (with_numbers || !word.chars().all(char::is_numeric))
    };
    WORD.find_iter(text)
        .map(|word| word.as_str())
        .filter(is_wanted)
        .map(str::to_lowercase)
        .for_each(visit);
}

/// How much each word and field has moved the answers to some findings.
#[derive(Default)]
pub struct Influence {
    words: BTreeMap<String, f64>,
    fields: BTreeMap<String, f64>,
}

/// Each list has names with their share of all the weight, in percent, the heaviest first.
#[derive(Serialize)]
pub struct TopFeatures {
    pub words_for_fp: Vec<(String, f64)>,
    pub words_against_fp: Vec<(String, f64)>,
    pub fields: Vec<(String, f64)>,
}

impl Influence {
    pub fn add(&mut self, evidence: &Value, vocabulary: &Vocabulary, model: &Model) {
        let mut places: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for_each_word(evidence, &vocabulary.kept_fields, &mut |path, word| {
            places.entry(word).or_default().push(path.to_owned())
        });
        for (column, pull) in model.pulls_to_fp(&vocabulary.known_in(evidence)) {
            let word = &vocabulary.words[column as usize];
            *self.words.entry(word.clone()).or_default() += pull;
            for path in &places[word] {
                *self.fields.entry(path.clone()).or_default() +=
                    pull.abs() / places[word].len() as f64;
            }
        }
    }

    pub fn top_features(&self) -> TopFeatures {
        let total: f64 = self.fields.values().sum();
        let top = |weights: &BTreeMap<String, f64>, sign: f64| {
            let shares =
                weights.iter().map(|(name, weight)| (name.clone(), 100.0 * sign * weight / total));
            let mut shares =
                Vec::from_iter(shares.filter(|(name, share)| *share > 0.0 && !name.is_empty()));
            shares.sort_by(|one, other| other.1.total_cmp(&one.1));
            shares.into_iter().take(MOST_SHOWN).collect()
        };
        TopFeatures {
            words_for_fp: top(&self.words, 1.0),
            words_against_fp: top(&self.words, -1.0),
            fields: top(&self.fields, 1.0),
        }
    }
}
