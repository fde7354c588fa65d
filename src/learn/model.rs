//! Weights on a finding's features, with all that was chosen from the findings that taught them.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::regression::{self, Row};
use crate::{
    score::Points,
    suite::{Answer, Class, Label, Probabilities},
    text::listed,
};

const MOST_WORDS: usize = 50_000;
/// A word of one finding alone tells nothing of another.
const FEWEST_FINDINGS: usize = 2;
const MOST_NEIGHBOURS: usize = 2000;
const WORDS_IN_A_REASON: usize = 5;
const NEIGHBOURS_IN_A_REASON: usize = 3;

/// A finding's features, as columns with their values, by rising column.
pub type FeatureVector = Vec<(u32, f32)>;

/// The vector that has a column for each number of a model's state.
pub fn dense(state: &[f32]) -> FeatureVector {
    (0..).zip(state.iter().copied()).collect()
}

/// What the columns stand for.
#[derive(Clone, Copy)]
pub enum Features<'a> {
    Words(&'a [String]),
    /// A model's state after each of some layers, one after the other.
    States {
        layers: usize,
        width: usize,
    },
}

/// The choices that are made by trying each.
#[derive(Clone, Debug, PartialEq)]
pub struct Hyperparameters {
    /// A head is fitted to the columns of one layer. Words have no such range.
    pub layer_columns: Option<Range<u32>>,
    /// How closely the weights may follow the labels.
    pub strength: f64,
}

impl Features<'_> {
    pub(super) fn candidates(self) -> Vec<Hyperparameters> {
        match self {
            Self::Words(_) => [3.0, 10.0, 30.0, 100.0]
                .map(|strength| Hyperparameters { layer_columns: None, strength })
                .into(),
            Self::States { layers, width } => {
                let of_layer = |layer: usize| {
                    let columns = (layer * width) as u32..((layer + 1) * width) as u32;
                    [3.0, 10.0].map(|strength| Hyperparameters {
                        layer_columns: Some(columns.clone()),
                        strength: strength / width as f64,
                    })
                };
                (0..layers).flat_map(of_layer).collect()
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Model {
    /// The columns that the model uses, in rising order.
    columns: Vec<u32>,
    /// What is taken from each column's value, and what the rest is multiplied by.
    scales: Vec<(f32, f32)>,
    /// Each column has a weight for each class, and the last row holds the classes' biases.
    weights: Vec<[f64; 3]>,
    is_present: [bool; 3],
    is_of_words: bool,
    neighbours: Vec<Neighbour>,
}

/// A labelled finding, with a bit for each number of its state that is above the usual.
#[derive(Serialize, Deserialize)]
struct Neighbour {
    id: String,
    class: Class,
    signs: Vec<u64>,
}

fn signs(row: &Row) -> Vec<u64> {
    row.chunks(64)
        .map(|part| part.iter().fold(0, |bits, (_, value)| bits << 1 | u64::from(*value > 0.0)))
        .collect()
}

/// Chooses the words that count, and scales each so that rare ones count for more.
fn word_scales(examples: &[(&FeatureVector, &Label)]) -> Vec<(u32, (f32, f32))> {
    let mut counts: Vec<usize> = Vec::new();
    for (column, _) in examples.iter().flat_map(|(example, _)| *example) {
        counts.resize(counts.len().max(*column as usize + 1), 0);
        counts[*column as usize] += 1;
    }
    let mut common =
        Vec::from_iter((0..).zip(counts).filter(|(_, count)| *count >= FEWEST_FINDINGS));
    common.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let rarity = |count: usize| 1.0 + ((1 + examples.len()) as f32 / (1 + count) as f32).ln();
    let kept =
        common.into_iter().take(MOST_WORDS).map(|(column, count)| (column, (0.0, rarity(count))));
    BTreeMap::from_iter(kept).into_iter().collect()
}

/// Scales the numbers of the state, so that each gets the same mean and spread.
fn state_scales(
    examples: &[(&FeatureVector, &Label)],
    columns: Range<u32>,
) -> Vec<(u32, (f32, f32))> {
    let scale = |column: u32| {
        let values = examples.iter().map(|(example, _)| f64::from(example[column as usize].1));
        let mean = values.clone().sum::<f64>() / examples.len() as f64;
        let variance =
            values.map(|value| (value - mean).powi(2)).sum::<f64>() / examples.len() as f64;
        (column, (mean as f32, if variance > 1e-12 { variance.sqrt().recip() as f32 } else { 0.0 }))
    };
    columns.map(scale).collect()
}

/// How many cases of each side there are to learn from.
pub struct CaseCounts {
    pub harmless: usize,
    pub threats: usize,
}

impl CaseCounts {
    pub fn among<'a>(labels: impl Iterator<Item = &'a Label>) -> Self {
        let mut harmless = HashSet::new();
        let mut threats = HashSet::new();
        for label in labels {
            let case = label.case.as_ref().unwrap_or(&label.id);
            match label.class {
                Some(Class::Fp) => harmless.insert(case),
                Some(Class::Tp | Class::Inc) => threats.insert(case),
                None => continue,
            };
        }
        Self { harmless: harmless.len(), threats: threats.len() }
    }

    pub fn are_enough(&self) -> bool {
        self.harmless >= 2 && self.threats >= 2
    }
}

impl Model {
    /// Fits a model to the examples. If they hold too few cases to learn from, the model favours
    /// no class.
    pub(super) fn fit(
        examples: &[(&FeatureVector, &Label)],
        hyperparameters: &Hyperparameters,
    ) -> Result<Self> {
        let is_present =
            Class::ALL.map(|class| examples.iter().any(|(_, label)| label.class == Some(class)));
        let can_learn = CaseCounts::among(examples.iter().map(|(_, label)| *label)).are_enough();
        let scales = match hyperparameters.layer_columns.clone() {
            _ if !can_learn => Vec::new(),
            None => word_scales(examples),
            Some(columns) => state_scales(examples, columns),
        };
        let (columns, scales) = scales.into_iter().unzip();
        let is_of_words = hyperparameters.layer_columns.is_none();
        let mut model = Self {
            columns,
            scales,
            weights: vec![[0.0; 3]],
            is_present,
            is_of_words,
            neighbours: Vec::new(),
        };
        if model.columns.is_empty() {
            return Ok(model);
        }
        let rows = Vec::from_iter(
            examples.iter().filter_map(|(example, label)| Some((model.row(example), label.class?))),
        );
        model.weights = regression::fit(&rows, model.columns.len(), hyperparameters.strength)?;
        if !is_of_words {
            let some = rows.iter().zip(examples).step_by(rows.len().div_ceil(MOST_NEIGHBOURS));
            let neighbours = some.map(|((row, class), (_, label))| Neighbour {
                id: label.id.clone(),
                class: *class,
                signs: signs(row),
            });
            model.neighbours = neighbours.collect();
        }
        Ok(model)
    }

    /// Numbers its columns from 0, and returns what they were.
    pub fn renumber(&mut self) -> Vec<u32> {
        let from_zero = (0..self.columns.len() as u32).collect();
        std::mem::replace(&mut self.columns, from_zero)
    }

    /// Checks a model that was read from a file beside so many words.
    pub fn check(&self, words: usize) -> Result<()> {
        let width = self.columns.len();
        let is_whole = self.columns.iter().copied().eq(0..width as u32)
            && (self.scales.len(), self.weights.len()) == (width, width + 1)
            && words == if self.is_of_words { width } else { 0 };
        ensure!(is_whole, "its weights are not whole");
        Ok(())
    }

    fn row(&self, example: &FeatureVector) -> Row {
        let first = self.columns.first().copied().unwrap_or(0);
        let scaled = |(column, value): &(u32, f32)| {
            let slot = if self.is_of_words {
                self.columns.binary_search(column).ok()?
            } else {
                column.checked_sub(first)? as usize
            };
            let (shift, factor) = self.scales.get(slot)?;
            Some((slot as u32, (value - shift) * factor))
        };
        let mut row = Vec::from_iter(example.iter().filter_map(scaled));
        if self.is_of_words {
            let length = row.iter().map(|(_, value)| value * value).sum::<f32>().sqrt();
            for (_, value) in &mut row {
                *value /= length;
            }
        }
        row
    }

    fn chances_of(&self, row: &Row) -> [f64; 3] {
        if row.is_empty() {
            [1.0 / 3.0; 3]
        } else {
            regression::chances(row, &self.weights, self.is_present)
        }
    }

    pub fn chances(&self, example: &FeatureVector) -> [f64; 3] {
        self.chances_of(&self.row(example))
    }

    pub fn probabilities(&self, example: &FeatureVector) -> Probabilities {
        let [tp, inc, fp] = self.chances(example);
        Probabilities { tp, inc, fp }
    }

    /// Returns how far each of the finding's columns moves it towards FP. The classes' weights add up to 0.
    pub(super) fn pulls_to_fp(&self, example: &FeatureVector) -> Vec<(u32, f64)> {
        self.pulls_of(&self.row(example))
    }

    fn pulls_of(&self, row: &Row) -> Vec<(u32, f64)> {
        let pull = |&(slot, value): &(u32, f32)| {
            (
                self.columns[slot as usize],
                f64::from(value) * self.weights[slot as usize][Class::Fp as usize],
            )
        };
        row.iter().map(pull).collect()
    }

    /// `words` names the columns, where they are words.
    pub fn answer(&self, id: &str, example: &FeatureVector, words: &[String]) -> Answer {
        let row = self.row(example);
        let chances @ [tp, inc, fp] = self.chances_of(&row);
        let probabilities = Probabilities { tp, inc, fp };
        let verdict =
            if row.is_empty() { Class::Inc } else { Points::default().best_verdict(chances) };
        if !probabilities.are_sound() {
            let reason = Some("what was learned gives no number for this finding".to_owned());
            return Answer { verdict: None, reason, ..Answer::new(id, verdict) };
        }
        let reason = if row.is_empty() {
            "Nothing that was learned applies to this finding.".to_owned()
        } else if self.is_of_words {
            self.deciding_words(&row, verdict, words)
        } else {
            self.nearest(&row)
        };
        Answer {
            confidence: Some(100.0 * chances[verdict as usize]),
            probabilities: Some(probabilities),
            reason: Some(reason),
            ..Answer::new(id, verdict)
        }
    }

    fn deciding_words(&self, row: &Row, verdict: Class, words: &[String]) -> String {
        let (sign, side) = if verdict == Class::Fp { (1.0, "for") } else { (-1.0, "against") };
        let mut pulls = self.pulls_of(row);
        pulls.retain(|(_, pull)| sign * pull > 0.0);
        pulls.sort_by(|one, other| other.1.abs().total_cmp(&one.1.abs()));
        let named = pulls
            .iter()
            .take(WORDS_IN_A_REASON)
            .map(|(column, _)| format!("\"{}\"", words[*column as usize]));
        match Vec::from_iter(named) {
            named if named.is_empty() => "No word decides it.".to_owned(),
            named => format!("The words that speak most {side} closing it: {}.", listed(&named)),
        }
    }

    fn nearest(&self, row: &Row) -> String {
        let signs = signs(row);
        let mut neighbours = Vec::from_iter(&self.neighbours);
        neighbours.sort_by_cached_key(|other| {
            signs
                .iter()
                .zip(&other.signs)
                .map(|(one, other)| (one ^ other).count_ones())
                .sum::<u32>()
        });
        let named = neighbours
            .iter()
            .take(NEIGHBOURS_IN_A_REASON)
            .map(|each| format!("{} ({})", each.id, each.class));
        format!("The nearest labelled findings: {}.", listed(&Vec::from_iter(named)))
    }
}
