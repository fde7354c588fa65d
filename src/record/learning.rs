//! Defines what a run records of the labels that had a say in its answers.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::Record;
use crate::{
    precedent::Replay,
    score::{Estimate, HoldOut, Key},
};

/// What an answer had to do with its own finding's label, from the least to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exposure {
    /// The finding was kept back from learning, to certify what was learned.
    Reserved,
    /// The answer came from other weights than those that were kept.
    OutOfFold,
    /// The label was known when a cascade's thresholds were chosen.
    Thresholds,
    /// The weights that answered had learned from the finding, or from its case.
    Taught,
}

impl Record {
    pub fn can_certify(&self) -> bool {
        matches!(self.exposure, None | Some(Exposure::Reserved))
    }

    pub fn was_taught(&self) -> bool {
        self.exposure == Some(Exposure::Taught)
    }
}

/// How `learn` tested what it learned, with the labels of that time. It quotes no finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Learning {
    pub hold_out: HoldOut,
    pub folds: usize,
    pub folds_without_threat: usize,
    /// How many labelled findings were learned from, and how many were kept back.
    pub taught: usize,
    pub reserved: usize,
    /// The scores on rules that were never seen, where those were held out.
    pub unseen_rules: Option<BTreeMap<Key, Estimate>>,
    pub curve: Vec<CurvePoint>,
    /// After how many layers a head reads the state.
    pub layer: Option<usize>,
    /// What a policy with its usual limits would have closed, where the findings were replayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    /// How many patterns would close from now on, where the findings were replayed or precedents learned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patterns: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    pub labels: usize,
    pub balanced_ots: f64,
}

/// The lowest and the highest P(FP) that a cascade's first stage passes on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unsure(pub f64, pub f64);

impl Unsure {
    /// Whether a cascade asks its second stage about the finding that got this first record. It always does
    /// where the first stage has no answer, or never saw the rule.
    pub fn passes_on(self, first: Option<&Record>) -> bool {
        let chance = first.filter(|record| !record.unseen_rule).and_then(Record::probabilities);
        chance.is_none_or(|chance| (self.0..=self.1).contains(&chance.fp))
    }
}

impl FromStr for Unsure {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let chance = |text: &str| {
            text.trim().parse::<f64>().ok().filter(|chance| (0.0..=1.0).contains(chance))
        };
        let ends = text.split_once(',').and_then(|(low, high)| chance(low).zip(chance(high)));
        let ends =
            ends.filter(|(low, high)| low <= high).map(|(low, high)| Self(low.abs(), high.abs()));
        ends.ok_or("give two numbers from 0 to 1, the lower first, such as 0.1,0.9")
    }
}

impl fmt::Display for Unsure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{},{}", self.0, self.1)
    }
}
