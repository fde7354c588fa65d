//! Keeps what a person decided from the model, by the words in a field's name and by its value.
//!
//! An attacker writes values, so one is taken out only if it holds nothing but a decision's words.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{
    ANNOTATION, Fields, Role,
    description::Description,
    evidence::is_blank,
    identity,
    paths::{after, is_named},
    silencing::without_silencing,
};
use crate::{
    read::{Object, is_same_name, pattern},
    suite::{LabelMap, is_same_word, time},
};

const MAX_DECISION_BYTES: usize = 80;

/// This pattern and the next two match the letters of a value, in lower case.
const DECISIONS: &str = "(?:true|false|benign)positive|falsealarm|wontfix|willnotfix|riskaccepted|acceptedrisk|notanissue|notexploitable";
const STAGES: &str = "new|open|reopened|active|inactive|inprogress|pending|closed|resolved|dismissed|suppressed|escalated|ignored|archived|accepted|confirmed|verified|fixed|mitigated|duplicate|benign|malicious|harmless|reviewed|triaged|acknowledged|rejected";
const FILLERS: &str = "suspicious|activity|but|expected|incorrect|analytic|alert|logic|inaccurate|data|as|a|marked|likely|not";

static DECISION: LazyLock<Regex> = LazyLock::new(|| {
    let any = format!("(?:{DECISIONS}|{STAGES}|{FILLERS})*");
    pattern(&format!("^(?:tp|fp|{any}(?:{DECISIONS}){any})$"))
});
static STAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("^(?:{FILLERS})*(?:{STAGES})(?:{STAGES}|{FILLERS})*$")));
static PHRASE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)(?:true|false|benign)[ _-]?positive\b"));

/// How much a field's name suggests a decision.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Name {
    Plain,
    /// A name such as `status`, where only the value tells an HTTP code from a ticket's stage.
    Stage,
    /// A name that suggests a decision but that detectors use too, as in a file's `disposition`.
    Suggestive,
    /// A name that only a person's decision has, such as `analyst_notes`.
    Telling,
}

impl Name {
    fn of(key: &str) -> Self {
        let mut name = if identity::ignores(key, true) { Self::Suggestive } else { Self::Plain };
        let mut earlier = "";
        let mut buffer = [0; 16];
        for word in words(key) {
            let Some(lower) = buffer.get_mut(..word.len()) else { continue };
            lower.copy_from_slice(word.as_bytes());
            lower.make_ascii_lowercase();
            let follows =
                |words: &[&str]| words.iter().any(|one| one.eq_ignore_ascii_case(earlier));
            name = name.max(match &*lower {
                b"airgauge" | b"analyst" | b"analysts" | b"triage" | b"triaged" | b"reviewer"
                | b"misuse" | b"groundtruth" | b"dismissed" | b"dismissal" | b"falsepositive"
                | b"truepositive" => Self::Telling,
                b"positive" if follows(&["true", "false", "benign"]) => Self::Telling,
                b"truth" if follows(&["ground"]) => Self::Telling,
                b"reason" | b"code" if follows(&["closing", "close", "closure"]) => Self::Telling,
                b"label" | b"labels" | b"verdict" | b"disposition" | b"classification"
                | b"determination" | b"resolution" | b"comment" | b"comments" | b"note"
                | b"notes" | b"remark" | b"remarks" | b"justification" | b"feedback"
                | b"conclusion" | b"assignee" | b"assigned" | b"closed" | b"closing"
                | b"closure" | b"review" | b"reviewed" | b"investigation" | b"workflow"
                | b"escalated" | b"escalation" | b"acknowledged" | b"archived" | b"muted"
                | b"ignored" | b"waived" | b"waiver" | b"suppressed" | b"suppression"
                | b"suppressions" | b"mitigated" | b"manual" | b"fp" => Self::Suggestive,
                b"at" | b"by" | b"on" | b"time" | b"timestamp" | b"ts" | b"date"
                    if follows(&["resolved", "close", "fixed"]) =>
                {
                    Self::Suggestive
                }
                b"status" | b"state" | b"stage" | b"outcome" | b"decision" => Self::Stage,
                _ => Self::Plain,
            });
            earlier = word;
        }
        name
    }
}

/// Splits a key into its words, be it `snake_case`, `camelCase`, `a.path` or `Plain words`.
fn words(key: &str) -> impl Iterator<Item = &str> {
    let is_one_word = |one: &u8, next: &u8| {
        one.is_ascii_alphabetic()
            && next.is_ascii_alphabetic()
            && !(one.is_ascii_lowercase() && next.is_ascii_uppercase())
    };
    let chunks = key.as_bytes().chunk_by(is_one_word);
    chunks.filter(|word| word[0].is_ascii_alphabetic()).filter_map(|word| str::from_utf8(word).ok())
}

/// The letters of a text in lower case, if the text is a few words and nothing else.
fn letters<'a>(text: &str, buffer: &'a mut [u8; MAX_DECISION_BYTES]) -> Option<&'a str> {
    if text.len() > MAX_DECISION_BYTES {
        return None;
    }
    let mut length = 0;
    for byte in text.bytes() {
        match byte.to_ascii_lowercase() {
            letter @ b'a'..=b'z' => {
                buffer[length] = letter;
                length += 1;
            }
            b' ' | b'_' | b'-' | b',' | b'.' | b':' | b'\'' | b'(' | b')' | b'/' => {}
            _ => return None,
        }
    }
    str::from_utf8(&buffer[..length]).ok().filter(|letters| !letters.is_empty())
}

pub struct Withholding<'a> {
    pub description: &'a Description,
    pub keep: &'a [String],
    pub label_field: Option<&'a str>,
    pub team_words: &'a LabelMap,
    /// The fields that the user names as the rule, level, time or host.
    pub roles: &'a Fields,
    pub taken_out: TakenOut,
}

/// The paths of what was taken out of one record.
#[derive(Default)]
pub struct TakenOut {
    /// These fields are withheld for their names, and so in every record.
    pub by_name: Vec<String>,
    /// These held a decision in this record, and are to be withheld in all.
    pub by_value: Vec<String>,
    /// These lost the words of a decision, and keep the rest.
    pub blanked: Vec<String>,
    /// These of the withheld fields had text, and no description names them as the analyst's.
    pub with_text: Vec<String>,
    /// Whether a field such as `status` stayed, which may hold a decision in a later record.
    pub left_a_status: bool,
}

/// What becomes of a field.
#[derive(PartialEq)]
enum Treatment {
    Shown,
    WithheldByName,
    WithheldByValue,
}

/// Whether a value has anything but numbers, times and the words of a decision.
pub fn has_free_text(value: &Value) -> bool {
    match value {
        Value::Object(object) => object.values().any(has_free_text),
        Value::Array(items) => items.iter().any(has_free_text),
        Value::String(text) => {
            let mut buffer = [0; MAX_DECISION_BYTES];
            let is_decision = letters(text, &mut buffer).is_some_and(|letters| {
                DECISION.is_match(letters)
                    || STAGE.is_match(letters)
                    || ["inc", "true", "false", "yes", "no"].contains(&letters)
            });
            text.contains(char::is_alphabetic)
                && !is_decision
                && !is_blank(value)
                && time::seconds(value).is_none()
        }
        _ => false,
    }
}

impl Withholding<'_> {
    /// Removes and returns the keys that ids ignore, since a hook may make an id from what it is given.
    pub fn before_hook(&mut self, record: &mut Object) -> Object {
        let mut withheld = Object::new();
        record.retain(|key, value| {
            let is_lookalike = |path: &String| after(path, key).is_some();
            let is_withheld = identity::ignores(key, false)
                && !self.keep.iter().any(|kept| kept.eq_ignore_ascii_case(key))
                && !(value.is_object() && self.description.lookalikes.iter().any(is_lookalike));
            if is_withheld {
                self.taken_out.by_name.push(key.clone());
                self.note_text(key, value);
                withheld.insert(key.clone(), value.take());
            }
            !is_withheld
        });
        withheld
    }

    fn note_text(&mut self, path: &str, value: &Value) {
        let source = self.description;
        let is_named_as_analysts = source.analysts.cover(path)
            || self.label_field.is_some_and(|field| is_named(field, path));
        let is_label = value.as_str().is_some_and(|text| self.is_label_word(text));
        if !is_named_as_analysts && !is_label && !is_named(ANNOTATION, path) && has_free_text(value)
        {
            self.taken_out.with_text.push(path.to_owned());
        }
    }

    pub fn apply(&mut self, evidence: &mut Object) {
        self.within(evidence, &mut String::with_capacity(80), Name::Plain);
    }

    fn within(&mut self, object: &mut Object, path: &mut String, above: Name) {
        object.retain(|key, value| {
            let end = path.len();
            if end > 0 {
                path.push('.');
            }
            path.push_str(key.strip_prefix("_source.").unwrap_or(key));
            let treatment = self.treat(key, value, path, above);
            if treatment != Treatment::Shown && !is_blank(value) {
                self.note_text(path, value);
                // An attacker must not take the detector's own field from all findings by writing into one.
                let is_the_detectors =
                    self.description.is_written_by_detector(path) || self.description.rates(path);
                let paths = match treatment {
                    Treatment::WithheldByValue if is_the_detectors => &mut self.taken_out.blanked,
                    Treatment::WithheldByValue => &mut self.taken_out.by_value,
                    _ => &mut self.taken_out.by_name,
                };
                paths.push(path.clone());
            }
            path.truncate(end);
            treatment == Treatment::Shown
        });
    }

    fn treat(&mut self, key: &str, value: &mut Value, path: &mut String, above: Name) -> Treatment {
        let source = self.description;
        let mut of_roles = Role::ALL.into_iter().flat_map(|role| self.roles.paths(role));
        let has_a_role =
            of_roles.any(|field| is_same_name(field, path)) && !source.label.cover(path);
        if has_a_role
            || self.keep.iter().any(|kept| is_named(kept, path))
            || source.lookalikes.cover(path)
        {
            return Treatment::Shown;
        }
        let is_label =
            self.label_field.is_some_and(|field| is_named(key, field) || is_named(field, path));
        let name = Name::of(key).max(if is_label { Name::Suggestive } else { Name::Plain });
        // An object may hold a lookalike: only some parts of Suricata's `verdict` are the engine's.
        let holds_lookalike = || {
            value.is_object() && source.lookalikes.iter().any(|field| after(field, path).is_some())
        };
        let is_withheld = match name {
            _ if source.analysts.cover(path) => true,
            Name::Telling => true,
            Name::Suggestive => {
                !(source.is_written_by_detector(path) || source.rates(path) || holds_lookalike())
            }
            Name::Stage | Name::Plain => false,
        };
        if let Value::String(code) = value
            && source.code.iter().any(|field| field.eq_ignore_ascii_case(key))
        {
            *code = without_silencing(code);
        }
        if is_withheld {
            return Treatment::WithheldByName;
        }
        // What is in `status: {name: ...}` is a status too.
        let name = name.max(above);
        if !self.value_stays(value, path, name) {
            return Treatment::WithheldByValue;
        }
        self.taken_out.left_a_status |=
            name == Name::Stage && value.is_string() && !source.is_written_by_detector(path);
        Treatment::Shown
    }

    fn value_stays(&mut self, value: &mut Value, path: &mut String, name: Name) -> bool {
        match value {
            Value::Object(object) => self.within(object, path, name),
            Value::Array(items) => {
                let before = items.len();
                items.retain_mut(|item| self.value_stays(item, path, name));
                if items.len() < before {
                    self.taken_out.blanked.push(path.clone());
                }
            }
            Value::String(text) => {
                let is_evidence = || self.description.is_written_by_detector(path);
                let mut buffer = [0; MAX_DECISION_BYTES];
                let letters = letters(text, &mut buffer);
                let matches =
                    |words: &Regex| letters.is_some_and(|letters| words.is_match(letters));
                if matches(&DECISION) {
                    return name == Name::Plain && is_evidence();
                }
                if (name != Name::Plain && matches(&STAGE)) || self.is_label_word(text) {
                    return is_evidence() || self.description.rates(path);
                }
                // `PHRASE` needs a v. Most texts have none, and finding that out is far quicker
                // than the pattern.
                if text.as_bytes().iter().fold(false, |any, byte| any | (byte | 0x20 == b'v'))
                    && let Cow::Owned(masked) = PHRASE.replace_all(text, "...")
                    && !is_evidence()
                {
                    *text = masked;
                    self.taken_out.blanked.push(path.clone());
                }
            }
            _ => {}
        }
        true
    }

    fn is_label_word(&self, text: &str) -> bool {
        let is_distinct = |word: &str| {
            word.chars().filter(|character| character.is_alphabetic()).count() > 2
                && !["true", "false", "yes"].contains(&word)
        };
        let mut words = self.team_words.0.iter().filter(|(_, class)| class.is_some());
        words.any(|(word, _)| is_same_word(word, text) && is_distinct(word))
    }
}
