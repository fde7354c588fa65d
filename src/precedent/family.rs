//! The patterns of one shape. They differ in the values that are held, which are those that are no slots.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    sighting::Sighting,
    template::{guid_at_start, is_hexadecimal, is_number},
};

/// A pattern closes once people have labelled it harmless in so many hours, or scans.
pub const FEWEST_OCCASIONS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Family {
    pub rule: String,
    /// The shape's text. It is kept only where a pattern closes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// For each of the shape's values, its slot, or nothing if the value is held.
    pub slots: Vec<Option<Slot>>,
    /// The key is the held values, each followed by a space.
    pub patterns: BTreeMap<String, Arc<Pattern>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pattern {
    pub id: String,
    /// How many of its findings people have labelled harmless, and in how many hours or scans.
    pub harmless: usize,
    pub occasions: usize,
    /// The most harmless alerts in one hour or scan.
    pub busiest: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<Example>,
    /// A finding of the pattern that was labelled TP or Inc.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threat: Option<Example>,
    /// The digits of the names that its harmless findings had.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) names: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    pub id: String,
    /// The finding's time, in seconds since 1970.
    pub second: Option<i64>,
}

/// A value that varies freely.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub characters: Characters,
    pub shortest: usize,
    pub longest: usize,
}

/// Each kind but `Guid` includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Characters {
    Digits,
    Hexadecimal,
    Mixed,
    Guid,
}

impl Slot {
    /// The narrowest slot that takes this value.
    pub fn of(value: &str) -> Self {
        let characters = if is_number(value) {
            Characters::Digits
        } else if is_hexadecimal(value) {
            Characters::Hexadecimal
        } else if guid_at_start(value).is_some() {
            Characters::Guid
        } else {
            Characters::Mixed
        };
        Self { characters, shortest: value.len(), longest: value.len() }
    }

    pub fn widened_by(self, other: Self) -> Self {
        Self {
            characters: self.characters.max(other.characters),
            shortest: self.shortest.min(other.shortest),
            longest: self.longest.max(other.longest),
        }
    }

    /// A value may be one character shorter or longer than any so far, unless those were very short.
    fn takes(self, value: &str) -> bool {
        let margin = |length: usize| usize::from(length >= 3);
        let lengths = self.shortest - margin(self.shortest)
            ..=self.longest.saturating_add(margin(self.longest));
        Self::of(value).characters <= self.characters && lengths.contains(&value.len())
    }
}

impl Pattern {
    pub fn closes(&self) -> bool {
        self.threat.is_none() && self.occasions >= FEWEST_OCCASIONS
    }
}

impl Family {
    /// The key of the pattern that a finding of this shape has.
    pub fn held_values(&self, sighting: &Sighting) -> String {
        let mut held = String::new();
        for (value, slot) in sighting.particulars.values().zip(&self.slots) {
            if slot.is_none() {
                held.extend([value, " "]);
            }
        }
        held
    }

    /// Returns the places of the finding's values that the pattern with this key does not take.
    pub fn misfits(&self, key: &str, sighting: &Sighting) -> Vec<usize> {
        let mut held = key.split_terminator(' ');
        let mut misfits = Vec::new();
        for (place, value) in sighting.particulars.values().enumerate() {
            let fits = match self.slots.get(place) {
                Some(Some(slot)) => slot.takes(value),
                Some(None) => held.next() == Some(value),
                None => false,
            };
            if !fits {
                misfits.push(place);
            }
        }
        misfits
    }

    pub fn closing(&self) -> impl Iterator<Item = (&String, &Arc<Pattern>)> {
        self.patterns.iter().filter(|(_, pattern)| pattern.closes())
    }
}
