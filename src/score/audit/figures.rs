//! Computes one configuration's figures under one mode of matching.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    matching::{Known, Mode},
    merging::by_task,
};
use crate::{project::Audit, score::tally::Mean};

/// An audit's main figures, in percent. Each is a mean over a task's repetitions, and then over the
/// tasks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Headline {
    /// The harmonic mean of precision and recall.
    pub f1: f64,
    /// The standard deviation of the mean F1 over the tasks, from one repetition to the next.
    pub f1_stdev: f64,
    /// The share of the reports that match a flaw. Failed audits, whose F1 is 0, are not in it.
    pub precision: Option<f64>,
    /// The share of the flaws that are reported. Failed audits are not in it.
    pub recall: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub headline: Headline,
    pub matched_unique: usize,
    pub matched_in_all: usize,
    pub unmatched_unique: usize,
    pub unmatched_in_one: usize,
    pub unmatched_in_all: usize,
    /// How many distinct reports are in one repetition, in two, and so on.
    pub matched_histogram: Vec<usize>,
    pub unmatched_histogram: Vec<usize>,
    pub recall_by_type: BTreeMap<String, f64>,
    /// How many unmatched reports of each type an audit has, on average.
    pub unmatched_by_type: BTreeMap<String, f64>,
    pub by_task: BTreeMap<String, Headline>,
    /// The task and id of each flaw that some repetition found.
    #[serde(skip)]
    pub found: BTreeSet<(String, String)>,
}

/// Takes the mean over each task's audits, and then over the tasks. Audits with no value are
/// skipped.
pub(super) fn mean_of(audits: &[&Audit], value: impl Fn(&Audit) -> Option<f64>) -> Option<f64> {
    Mean::of(
        by_task(audits.iter().copied())
            .values()
            .filter_map(|audits| Mean::of(audits.iter().filter_map(|audit| value(audit)))),
    )
}

/// The sample deviation of each repetition's mean over the tasks.
pub(super) fn deviation_of(
    audits: &[&Audit],
    value: impl Fn(&Audit) -> Option<f64>,
) -> Option<f64> {
    let mut by_repetition: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    for audit in audits {
        if let Some(value) = value(audit) {
            by_repetition.entry(audit.repetition).or_default().push(value);
        }
    }
    let means: Vec<f64> =
        by_repetition.into_values().filter_map(|each| Mean::of(each.into_iter())).collect();
    let mean = Mean::of(means.iter().copied())?;
    let squares: f64 = means.iter().map(|each| (each - mean).powi(2)).sum();
    Some((squares / (means.len() - 1).max(1) as f64).sqrt())
}

/// Counts the reports that are in one repetition, in two, and so on.
fn histogram<T>(signatures: &BTreeMap<T, BTreeSet<u32>>, repetitions: usize) -> Vec<usize> {
    let mut counts = vec![0; repetitions];
    for seen_in in signatures.values() {
        counts[seen_in.len() - 1] += 1;
    }
    counts
}

/// The precision and the recall of one audit, in percent.
#[derive(Clone, Copy)]
struct Shares {
    precision: f64,
    recall: f64,
}

impl Shares {
    fn f1(self) -> f64 {
        let Self { precision, recall } = self;
        if precision > 0.0 { 2.0 * precision * recall / (precision + recall) } else { 0.0 }
    }
}

/// How many of a task's flaws of one type an audit found, and how many there are.
#[derive(Default)]
struct TypeCounts {
    found: f64,
    all: f64,
}

impl Figures {
    /// `audits` has every repetition of every task.
    pub fn new(audits: &[Audit], known: &Known, mode: Mode) -> Self {
        // These two hold the repetitions that have each distinct report.
        let mut matched: BTreeMap<_, BTreeSet<u32>> = BTreeMap::new();
        let mut unmatched: BTreeMap<_, BTreeSet<u32>> = BTreeMap::new();
        let mut recalls: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        let mut unmatched_counts: BTreeMap<&str, f64> = BTreeMap::new();
        let mut shares = HashMap::new();
        for audit in audits.iter().filter(|audit| !audit.failed) {
            let of_task = known.of(&audit.task, false);
            let flaws = &of_task.all;
            let claims = of_task.claims(&audit.findings, mode);
            let mut by_type: BTreeMap<&str, TypeCounts> = of_task
                .by_type
                .iter()
                .map(|(kind, all)| (*kind, TypeCounts { found: 0.0, all: all.len() as f64 }))
                .collect();
            for (report, claim) in audit.findings.iter().zip(&claims) {
                let seen_in = match claim.map(|index| flaws[index]) {
                    Some(flaw) => {
                        by_type.entry(&flaw.kind).or_default().found += 1.0;
                        matched.entry((audit.task.clone(), flaw.id.clone())).or_default()
                    }
                    None => {
                        *unmatched_counts.entry(&report.kind).or_default() += 1.0;
                        let file = report.place.cleaned().file;
                        let signature = (&audit.task, &report.kind, file, report.place.line);
                        unmatched.entry(signature).or_default()
                    }
                };
                seen_in.insert(audit.repetition);
            }
            for (kind, TypeCounts { found, all }) in by_type {
                recalls.entry(kind).or_default().push(100.0 * found / all);
            }
            let hits = claims.iter().flatten().count() as f64;
            let precision = 100.0 * hits / audit.findings.len().max(1) as f64;
            let recall = if flaws.is_empty() { 100.0 } else { 100.0 * hits / flaws.len() as f64 };
            shares.insert((audit.task.as_str(), audit.repetition), Shares { precision, recall });
        }

        let shares = |audit: &Audit| shares.get(&(audit.task.as_str(), audit.repetition)).copied();
        let f1 = |audit: &Audit| Some(shares(audit).map_or(0.0, Shares::f1));
        let headline = |audits: &[&Audit]| Headline {
            f1: mean_of(audits, f1).unwrap_or(0.0),
            f1_stdev: deviation_of(audits, f1).unwrap_or(0.0),
            precision: mean_of(audits, |audit| Some(shares(audit)?.precision)),
            recall: mean_of(audits, |audit| Some(shares(audit)?.recall)),
        };
        let repetitions =
            audits.iter().map(|audit| audit.repetition).collect::<BTreeSet<_>>().len().max(1);
        let matched_histogram = histogram(&matched, repetitions);
        let unmatched_histogram = histogram(&unmatched, repetitions);
        Self {
            headline: headline(&Vec::from_iter(audits)),
            matched_unique: matched.len(),
            matched_in_all: matched_histogram[repetitions - 1],
            unmatched_unique: unmatched.len(),
            unmatched_in_one: unmatched_histogram[0],
            unmatched_in_all: unmatched_histogram[repetitions - 1],
            matched_histogram,
            unmatched_histogram,
            recall_by_type: recalls
                .into_iter()
                .filter_map(|(kind, each)| Some((kind.to_owned(), Mean::of(each.into_iter())?)))
                .collect(),
            unmatched_by_type: unmatched_counts
                .into_iter()
                .map(|(kind, count)| (kind.to_owned(), count / audits.len() as f64))
                .collect(),
            by_task: by_task(audits)
                .into_iter()
                .map(|(task, audits)| (task.to_owned(), headline(&audits)))
                .collect(),
            found: matched.into_keys().collect(),
        }
    }
}
