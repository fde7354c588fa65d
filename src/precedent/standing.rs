//! How a finding stands to what people have closed before, as data and in words.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use super::family::{Example, FEWEST_OCCASIONS, Pattern};
use crate::{
    suite::{Class, time},
    text::{counted, excerpt, listed, some_of},
};

#[derive(Clone, Debug)]
pub struct Standing {
    pub cause: Cause,
    /// The finding's own pattern or, where it differs from all, the nearest.
    pattern: Option<Arc<Pattern>>,
    /// How it differs from the nearest pattern.
    differences: Option<Arc<[Difference]>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// The finding has a precedent.
    Familiar,
    /// Somebody labelled its pattern TP or Inc.
    KnownThreat,
    /// People have closed its pattern on too few occasions.
    TooFew,
    /// Its pattern or its rule fires far more often than ever before.
    Surge,
    Lapsed,
    /// The importer left out a part of what the scanner reported.
    Cut,
    /// These fields have text that was withheld, and so was not compared.
    WithheldText(Arc<[String]>),
    /// It differs from every pattern that closes.
    New,
    /// No finding of its rule had a label.
    NewRule,
}

#[derive(Debug)]
pub struct Difference {
    pub field: String,
    /// What the finding has there and the pattern has not. It is `None` where the finding lacks the field.
    pub has: Option<String>,
}

impl Standing {
    pub(super) fn alone(cause: Cause) -> Self {
        Self { cause, pattern: None, differences: None }
    }

    pub(super) fn in_pattern(cause: Cause, pattern: &Arc<Pattern>) -> Self {
        Self { cause, pattern: Some(pattern.clone()), differences: None }
    }

    pub(super) fn near(pattern: &Arc<Pattern>, differences: Vec<Difference>) -> Self {
        Self {
            cause: Cause::New,
            pattern: Some(pattern.clone()),
            differences: Some(differences.into()),
        }
    }

    /// The standing of a finding that could be compared with nothing.
    pub fn unknown() -> Self {
        Self::alone(Cause::New)
    }

    pub fn is_familiar(&self) -> bool {
        self.cause == Cause::Familiar
    }

    pub fn is_of_a_new_rule(&self) -> bool {
        self.cause == Cause::NewRule
    }

    /// The pattern by which the finding may be closed.
    pub fn familiar_pattern(&self) -> Option<&Arc<Pattern>> {
        if self.is_familiar() { self.pattern.as_ref() } else { None }
    }

    pub fn own_pattern(&self) -> Option<&Pattern> {
        if self.differences.is_none() { self.pattern.as_deref() } else { None }
    }

    /// The fields in which the finding differs from the nearest pattern, each once.
    pub fn new_fields(&self) -> Vec<&str> {
        let differences = self.differences.as_deref().unwrap_or_default();
        let mut fields = Vec::from_iter(differences.iter().map(|difference| &*difference.field));
        fields.sort_unstable();
        fields.dedup();
        fields
    }

    pub fn verdict(&self) -> Class {
        match self.cause {
            Cause::Familiar => Class::Fp,
            Cause::KnownThreat => Class::Tp,
            _ => Class::Inc,
        }
    }

    pub fn reason(&self) -> String {
        let comparison = self.comparison();
        match &self.cause {
            Cause::Surge => format!(
                "Its pattern or its rule fires far more often than in its busiest hour so far. {comparison}"
            ),
            Cause::Lapsed => format!("Its precedent is too old. {comparison}"),
            Cause::TooFew => format!(
                "{comparison} Closing takes labels in {FEWEST_OCCASIONS} different hours or scans."
            ),
            Cause::Cut => {
                format!("A part of what the scanner reported is not in the evidence. {comparison}")
            }
            Cause::WithheldText(fields) => format!(
                "It has text in {}, which is withheld and so was not compared. {comparison}",
                some_of(fields)
            ),
            Cause::NewRule => "No finding of its rule has been labelled before.".to_owned(),
            Cause::Familiar | Cause::KnownThreat | Cause::New => comparison,
        }
    }

    fn comparison(&self) -> String {
        let Some(pattern) = &self.pattern else {
            return "No pattern of its rule closes.".to_owned();
        };
        let id = &pattern.id;
        if let Some(differences) = &self.differences {
            let differences = Vec::from_iter(differences.iter().map(Difference::in_words));
            return format!(
                "It differs from the nearest pattern, {id}, in {}.",
                some_of(&differences)
            );
        }
        match (&pattern.threat, &pattern.latest) {
            (Some(threat), _) => format!(
                "Its pattern, {id}, was labelled as needing a person in {}.",
                threat.in_words()
            ),
            (None, latest) => format!(
                "People have closed its pattern, {id}, {}, the latest in {}.",
                counted(pattern.harmless, "time"),
                latest.as_ref().map(Example::in_words).unwrap_or_default()
            ),
        }
    }
}

/// Returns the few fields in which these findings most often differ from their nearest patterns, with how often.
pub fn commonest_new_fields<'a>(
    standings: impl Iterator<Item = &'a Standing>,
) -> Vec<(String, usize)> {
    const FEW: usize = 5;
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for field in standings.flat_map(Standing::new_fields) {
        *counts.entry(field).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(field, count)| (Reverse(*count), *field));
    counts.into_iter().take(FEW).map(|(field, count)| (field.to_owned(), count)).collect()
}

pub fn new_fields_in_words(fields: &[(String, usize)]) -> String {
    listed(&Vec::from_iter(fields.iter().map(|(field, count)| format!("{field} ({count})"))))
}

impl Difference {
    fn in_words(&self) -> String {
        match self.has.as_deref() {
            None => format!("{} (missing)", self.field),
            Some("") => self.field.clone(),
            Some(has) => format!("{} ({has:?})", self.field),
        }
    }
}

impl Example {
    pub(super) fn in_words(&self) -> String {
        let id = excerpt(&self.id);
        match self.second {
            Some(second) => format!("the alert {id} of {}", time::written(second)),
            None => format!("the alert {id}"),
        }
    }
}
