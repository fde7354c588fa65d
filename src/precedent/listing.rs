//! The patterns that close, for a person to read.

use std::{cmp::Reverse, fmt::Write};

use serde::Serialize;

use super::{
    family::{Characters, Family, Pattern, Slot},
    precedents::Precedents,
    shape,
    template::{DIGITS, ESCAPES, VALUE},
};
use crate::text::{counted, printable};

/// A name that has had more values than this is listed with the first of them.
const MOST_NAMES: usize = 12;

#[derive(Serialize)]
pub struct Listed {
    pub pattern: String,
    pub rule: String,
    pub harmless: usize,
    pub occasions: usize,
    pub busiest: f64,
    pub latest: String,
    /// Each field's path, and its text with the times and slots in braces.
    pub fields: Vec<[String; 2]>,
}

pub(super) fn unescaped(template: &str) -> String {
    let mut text = template.to_owned();
    // The brace comes last, so that it cannot begin another escape.
    for (character, escape) in ESCAPES.iter().rev() {
        if text.contains(escape) {
            text = text.replace(escape, &character.to_string());
        }
    }
    text
}

impl Precedents {
    /// The pattern that people closed most often comes first.
    pub fn listed(&self) -> Vec<Listed> {
        let mut all = Vec::new();
        for family in self.families.values() {
            all.extend(family.closing().map(|(held, pattern)| Listed::of(family, held, pattern)));
        }
        all.sort_by_key(|listed| Reverse(listed.harmless));
        all
    }
}

impl Listed {
    fn of(family: &Family, held: &str, pattern: &Pattern) -> Self {
        let mut held = held.split_terminator(' ');
        let values = family.slots.iter().map(|slot| match slot {
            Some(slot) => slot.in_words(),
            None => held.next().unwrap_or_default().to_owned(),
        });
        let text = filled(family.text.as_deref().unwrap_or_default(), VALUE, values);
        let text = filled(&text, DIGITS, (0..).map(|place| digits_at(place, pattern)));
        let fields = shape::fields(&text).filter(|field| !field.template.is_empty());
        Self {
            pattern: pattern.id.clone(),
            rule: family.rule.clone(),
            harmless: pattern.harmless,
            occasions: pattern.occasions,
            busiest: pattern.busiest,
            latest: pattern.latest.as_ref().map(|latest| latest.in_words()).unwrap_or_default(),
            fields: fields.map(|field| [field.path, field.template].map(unescaped)).collect(),
        }
    }

    pub fn to_text(&self) -> String {
        let mut text = format!(
            "Pattern {}: closed {} in {} hours or scans, at most {:.0} in one, the latest in {}\n",
            self.pattern,
            counted(self.harmless, "time"),
            self.occasions,
            self.busiest,
            printable(&self.latest)
        );
        for [path, template] in &self.fields {
            let one_line = |text: &str| printable(&text.replace('\n', "\\n"));
            writeln!(text, "  {}: {}", one_line(path), one_line(template))
                .expect("a string takes any text");
        }
        text
    }
}

/// Replaces each marker with the next of the texts.
fn filled(template: &str, marker: &str, mut texts: impl Iterator<Item = String>) -> String {
    let mut pieces = template.split(marker);
    let mut whole = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        whole += &texts.next().unwrap_or_default();
        whole += piece;
    }
    whole
}

fn digits_at(place: usize, pattern: &Pattern) -> String {
    let mut all =
        Vec::from_iter(pattern.names.iter().filter_map(|names| names.split(' ').nth(place)));
    all.sort_by_key(|digits| (digits.len(), *digits));
    all.dedup();
    match all[..] {
        [only] => only.to_owned(),
        _ if all.len() <= MOST_NAMES => format!("{{{}}}", all.join("|")),
        _ => format!("{{{}| and {} more}}", all[..MOST_NAMES].join("|"), all.len() - MOST_NAMES),
    }
}

impl Slot {
    fn in_words(self) -> String {
        let characters = match self.characters {
            Characters::Digits => "digits",
            Characters::Hexadecimal => "hex digits",
            Characters::Mixed => "random characters",
            Characters::Guid => return "{GUID}".to_owned(),
        };
        if self.shortest == self.longest {
            format!("{{{} {characters}}}", self.longest)
        } else {
            format!("{{{} to {} {characters}}}", self.shortest, self.longest)
        }
    }
}
