//! The lengths of a suite's prompts and what they share, with none of their text.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::document;
use crate::digest;

const KIND: &str = "shape";
const FORMAT: u64 = 1;
const MAX_LENGTHS: usize = 256;
const MAX_TOKENS: usize = 1 << 24;

/// Of public sets of real alerts. `docs/benchmark.md` names them.
const BUNDLED: [(&str, &str); 3] = [
    ("short", include_str!("../../fixtures/shapes/short.json")),
    ("typical", include_str!("../../fixtures/shapes/typical.json")),
    ("long", include_str!("../../fixtures/shapes/long.json")),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuiteShape {
    kind: String,
    format: u64,
    /// Whose tokenizer counted.
    pub model: String,
    pub shared_tokens: usize,
    /// Beyond the shared ones: of every finding, or the mean of each equal share of them.
    pub own_tokens: Vec<usize>,
    /// How many of each are taken from an earlier finding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reused_tokens: Vec<usize>,
    /// The share of the findings that have an earlier one's very text.
    #[serde(default)]
    pub repeated: f64,
    /// Of a bundled one.
    #[serde(skip)]
    pub name: Option<&'static str>,
}

impl SuiteShape {
    pub const DEFAULT: &str = "typical";

    /// Each finding has its own tokens, and how many of those it reuses. A repeated one reuses all.
    pub fn new(model: String, shared_tokens: usize, mut findings: Vec<[usize; 2]>) -> Self {
        findings.sort_unstable();
        let (count, shares) = (findings.len(), findings.len().min(MAX_LENGTHS));
        // Repeating each finding once for every share makes the shares whole.
        let [own_tokens, reused_tokens] = [0, 1].map(|side| {
            let mean = |share: usize| {
                let places = share * count..(share + 1) * count;
                (places.map(|place| findings[place / shares][side]).sum::<usize>() + count / 2)
                    / count
            };
            Vec::from_iter((0..shares).map(mean))
        });
        let repeated = findings.iter().filter(|[own, reused]| own == reused).count() as f64
            / count.max(1) as f64;
        Self {
            kind: KIND.to_owned(),
            format: FORMAT,
            model,
            shared_tokens,
            own_tokens,
            reused_tokens,
            repeated,
            name: None,
        }
    }

    /// Each finding's own tokens, and how many of those it reuses.
    pub fn findings(&self) -> impl Iterator<Item = (usize, usize)> {
        let reused = self.reused_tokens.iter().copied().chain(std::iter::repeat(0));
        self.own_tokens.iter().copied().zip(reused)
    }

    pub fn sha256(&self) -> String {
        let lists = [&self.own_tokens, &self.reused_tokens];
        digest::of_json(lists.into_iter().flatten().copied().collect())
    }

    /// As reports call it.
    pub fn title(&self) -> String {
        self.name.map_or("a shape".to_owned(), |name| format!("{name} alerts"))
    }

    /// A bundled one's name, or a file.
    pub fn read(path: &Path) -> Result<Self> {
        if let Some((name, text)) = BUNDLED.into_iter().find(|(name, _)| path == Path::new(name)) {
            return Ok(Self { name: Some(name), ..serde_json::from_str(text)? });
        }
        document::read(path, KIND, "prompts --shape", |shape: &Self| {
            let count = shape.own_tokens.len();
            ensure!(
                (1..=MAX_LENGTHS).contains(&count),
                "own_tokens has {count} lengths, and may have 1 to {MAX_LENGTHS}"
            );
            let are_lengths = shape.own_tokens.iter().all(|own| (1..=MAX_TOKENS).contains(own));
            ensure!(
                are_lengths && shape.shared_tokens <= MAX_TOKENS,
                "it has a length of 0, or of over {MAX_TOKENS}"
            );
            ensure!(
                [0, count].contains(&shape.reused_tokens.len())
                    && shape.findings().all(|(own, reused)| reused <= own),
                "reused_tokens needs a number for each of own_tokens, and none that is larger"
            );
            ensure!((0.0..1.0).contains(&shape.repeated), "repeated is not from 0 to below 1");
            Ok(())
        })
    }
}

#[cfg(test)]
#[test]
fn a_large_suite_keeps_its_means_whatever_its_tail() {
    let findings = Vec::from_iter(
        (0..1000).map(|index| [if index == 7 { 50_000 } else { 100 + index }, index % 90]),
    );
    let shape = SuiteShape::new(String::new(), 0, findings.clone());
    for (side, kept) in [&shape.own_tokens, &shape.reused_tokens].into_iter().enumerate() {
        let mean = findings.iter().map(|finding| finding[side]).sum::<usize>() as f64 / 1000.0;
        assert!((kept.iter().sum::<usize>() as f64 / MAX_LENGTHS as f64 - mean).abs() < 0.5);
    }
    let small = SuiteShape::new(String::new(), 0, vec![[9, 9], [3, 1]]);
    assert_eq!((Vec::from_iter(small.findings()), small.repeated), (vec![(3, 1), (9, 9)], 0.5));
    let means = BUNDLED
        .map(|(name, _)| SuiteShape::read(name.as_ref()).unwrap().own_tokens)
        .map(|own| own.iter().sum::<usize>() / own.len());
    assert!(means.is_sorted(), "{means:?}");
}
