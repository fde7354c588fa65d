//! Reads the label that a record holds, in its source's words or the team's own.

use serde_json::Value;

use super::{
    ANNOTATION,
    description::Description,
    paths::{Lookup, find, find_anywhere, is_named},
    wrapper::Wrapped,
};
use crate::{
    read::Object,
    suite::{Class, FieldLabel, LabelMap, is_same_word},
    text::excerpt,
};

/// What the user is told of a label.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    /// A word whose meaning is the site's choice, and what it was taken for.
    Assumed(String, Option<Class>),
    Unknown(String),
    Conflicting(String),
    ClosedByAirgauge,
}

#[derive(Default)]
pub struct Labelled {
    pub class: Option<Class>,
    pub remark: Option<Remark>,
}

impl Labelled {
    /// Drops the label of an alert that airgauge closed, since that is our own verdict and no
    /// person's.
    pub fn unless_ours<'a>(self, mut layers: impl Iterator<Item = &'a Object>) -> Self {
        let closes = |layer| {
            find_anywhere(layer, &format!("{ANNOTATION}.action"))
                .is_some_and(|action| action == "close")
        };
        if self.class.is_some() && layers.any(closes) {
            Self { class: None, remark: Some(Remark::ClosedByAirgauge) }
        } else {
            self
        }
    }
}

/// An entry of a description's `[words]` or `[assumed]`.
struct Entry<'a> {
    /// The key is `WORD`, or `FIELD=WORD` for a word in one field only.
    key: &'a String,
    class: Option<Class>,
    is_assumed: bool,
}

impl Description {
    /// Whether an alert has one of the label's fields, be that empty.
    pub fn has_label_field(&self, wrapped: &Wrapped) -> bool {
        wrapped.alert().is_some_and(|alert| {
            self.label.iter().any(|path| Lookup::PRESENT.find(alert, path).is_some())
        })
    }

    /// Reads the label from the first of the label fields that gives a class or holds an assumed
    /// word.
    pub fn label_in(&self, record: &Object, team_words: &LabelMap) -> Labelled {
        let mut remark = None;
        for (field, value) in
            self.label.iter().filter_map(|field| Some((field, find(record, field)?)))
        {
            let read = self.read_label(field, value, team_words);
            if read.class.is_some() || matches!(read.remark, Some(Remark::Assumed(..))) {
                return read;
            }
            remark = remark.or(read.remark);
        }
        Labelled { class: None, remark }
    }

    /// Reads the label from the field that the user names. There, a word that is not understood is
    /// an error.
    pub fn named_label(
        &self,
        field: &str,
        value: &Value,
        team_words: &LabelMap,
    ) -> Result<Labelled, String> {
        let read = self.read_label(field, value, team_words);
        if matches!(read.remark, Some(Remark::Unknown(_) | Remark::Conflicting(_))) {
            team_words.class(value)?;
        }
        Ok(read)
    }

    fn read_label(&self, field: &str, value: &Value, team_words: &LabelMap) -> Labelled {
        let is_its_field = self.label.iter().any(|path| is_named(path, field));
        let means = |word: &str, entry: &str| match entry.split_once('=') {
            Some((of, entry)) => is_named(of, field) && is_same_word(entry, word),
            None => is_its_field && is_same_word(entry, word),
        };
        // An entry for this field comes before one for any.
        let entry = |word: &str| {
            let [plain, assumed] =
                [(&self.words, false), (&self.assumed, true)].map(|(table, is_assumed)| {
                    table.iter().map(move |(key, meaning)| Entry {
                        key,
                        class: meaning.0,
                        is_assumed,
                    })
                });
            plain
                .chain(assumed)
                .filter(|entry| means(word, entry.key))
                .min_by_key(|entry| !entry.key.contains('='))
        };
        let meaning = |word: &str| team_words.meaning(word).or_else(|| Some(entry(word)?.class));
        let (class, remark) = match FieldLabel::by(value, meaning) {
            FieldLabel::Nothing => (None, None),
            FieldLabel::Word(word, class) => {
                let assumed = entry(&word)
                    .filter(|entry| entry.is_assumed && team_words.meaning(&word).is_none());
                (class, assumed.map(|entry| Remark::Assumed(entry.key.clone(), class)))
            }
            FieldLabel::Unknown(text) => (None, Some(Remark::Unknown(excerpt(&text)))),
            FieldLabel::Conflicting(text) => (None, Some(Remark::Conflicting(excerpt(&text)))),
        };
        Labelled { class, remark }
    }
}
