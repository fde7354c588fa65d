//! A random draw from what a policy would close, and the bound that its labels give.

use serde::Serialize;

use super::{Book, book::shuffled};
use crate::{
    report::{Page, at_most, counted},
    score::Promise,
    suite::{Class, Finding},
};

/// What the draw was taken from.
#[derive(Clone, Serialize)]
pub struct Draw {
    /// What closes a finding, in words.
    pub closed_by: String,
    pub closed_findings: usize,
    pub closed_cases: usize,
    pub seed: u64,
    #[serde(skip)]
    pub promise: Promise,
}

#[derive(Serialize)]
pub struct SpotCheck {
    #[serde(flatten)]
    draw: Draw,
    drawn: usize,
    threats: usize,
    inconclusive: usize,
    /// They count as threats, since a hard case is the likeliest to be skipped.
    unlabelled: usize,
    confidence: f64,
    /// The percentage of the closed cases that is TP or Inc is at most this.
    bound: f64,
    pub within_max_miss: bool,
}

impl Draw {
    /// Takes the findings of so many cases, or of as many as could show the promise.
    pub fn new(
        closed: Vec<Finding>,
        closed_by: String,
        size: Option<usize>,
        seed: u64,
        promise: Promise,
    ) -> (Self, Vec<Finding>) {
        let closed_findings = closed.iter().map(|finding| finding.originals().count()).sum();
        let cases = shuffled(closed, seed);
        let draw = Self { closed_by, closed_findings, closed_cases: cases.len(), seed, promise };
        (
            draw,
            cases
                .into_iter()
                .take(size.unwrap_or(promise.cases_needed(0)))
                .flat_map(|case| case.findings)
                .collect(),
        )
    }

    pub fn result(&self, book: &Book) -> SpotCheck {
        // A case is as bad as its worst finding.
        let worst = book.cases.iter().map(|case| {
            let classes = case.findings.iter().filter_map(|finding| finding.label.class);
            classes.min().filter(|class| *class != Class::Fp || !case.is_open())
        });
        let count = |class| worst.clone().filter(|worst| *worst == class).count();
        let (drawn, all) = (book.cases.len() as f64, self.closed_cases as f64);
        let harmless = count(Some(Class::Fp)) as f64;
        let bound = self
            .promise
            .upper_bound(1.0 - harmless / drawn, drawn)
            .min(100.0 * (1.0 - harmless / all));
        SpotCheck {
            draw: self.clone(),
            drawn: book.cases.len(),
            threats: count(Some(Class::Tp)),
            inconclusive: count(Some(Class::Inc)),
            unlabelled: count(None),
            confidence: self.promise.confidence,
            bound,
            within_max_miss: bound <= self.promise.max_miss,
        }
    }
}

impl SpotCheck {
    pub fn status(&self) -> String {
        format!("Spot check: {} of the {} drawn are still open", self.unlabelled, self.drawn)
    }

    pub fn to_text(&self) -> String {
        let Self { draw, drawn, threats, inconclusive, unlabelled, confidence, .. } = self;
        let mut page = Page::default();
        page.paragraph(&format!(
            "{} closes {} in {}. Of {drawn} drawn with the seed {}, {threats} are TP, \
             {inconclusive} are Inc, and {unlabelled} have no label and count as TP.",
            draw.closed_by,
            counted(draw.closed_findings, "finding"),
            counted(draw.closed_cases, "case"),
            draw.seed
        ));
        page.paragraph(&format!(
            "With {confidence}% confidence, at most {}% of the closed cases are TP or Inc. That \
             is {} the {}% asked for.",
            at_most(self.bound),
            if self.within_max_miss { "within" } else { "above" },
            draw.promise.max_miss
        ));
        page.paragraph("It is a share of what is closed, not of all threats. It holds if the policy, the seed and the size of the draw were fixed before any of it was labelled.");
        page.into_text()
    }
}
