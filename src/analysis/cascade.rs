//! Works out what a cascade of two complete runs would score, for each share of the findings that
//! the first run passes on to the second.

use anyhow::Result;
use serde::Serialize;

use super::Entry;
use crate::{
    record::{AnswererId, Exposure, Record, StoredRun, Unsure},
    score::{Estimate, Key, Options, Scored},
    suite::{Answer, Label},
};

/// Each margin gives one step, which passes on a finding whose P(FP) lies between the margin and 1
/// minus the margin.
const MARGINS: [f64; 9] = [0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.005, 0.0];
/// A model goes first only if it is at least this many times as fast as the other.
const LEAST_SPEED_UP: f64 = 2.0;

#[derive(Serialize)]
pub struct Cascade {
    /// The name of the run that answers first.
    pub first: String,
    /// The name of the run that answers the findings that are passed on.
    pub then: String,
    /// The second run's balanced OTS by itself.
    pub alone: Option<f64>,
    pub steps: Vec<Step>,
    /// The index of the first step whose balanced OTS is no lower than the second run's by itself.
    pub no_worse_from: Option<usize>,
}

#[derive(Serialize)]
pub struct Step {
    pub unsure: Unsure,
    pub passed_percent: f64,
    pub balanced_ots: Estimate,
    pub critical_miss_rate: Estimate,
    /// The cascade's lead in balanced OTS over the second run by itself.
    pub lead: Estimate,
}

/// Chooses the two stages. The best learned classifier goes before the best of the other runs.
/// If there are just two runs, of the same kind, one goes first only if it is far faster.
fn stages(runs: &[Entry]) -> Option<(&Entry, &Entry)> {
    let is_cascade =
        |entry: &Entry| matches!(entry.identity().answerer, AnswererId::Cascade { .. });
    let complete = runs
        .iter()
        .filter(|entry| entry.summary.complete && entry.stored.is_some() && !is_cascade(entry));
    let (learned, others): (Vec<_>, Vec<_>) =
        complete.partition(|entry| entry.identity().answerer.is_learned());
    let is_faster = |(one, other): &(&Entry, &Entry)| {
        one.findings_per_hour()
            .zip(other.findings_per_hour())
            .is_some_and(|(one, other)| one >= LEAST_SPEED_UP * other)
    };
    match (&learned[..], &others[..]) {
        ([first, ..], [then, ..]) => Some((first, then)),
        ([one, other], []) | ([], [one, other]) => {
            [(*one, *other), (*other, *one)].into_iter().find(is_faster)
        }
        _ => None,
    }
}

/// The two stages' records of one finding.
struct RecordPair<'a> {
    first: &'a Record,
    second: &'a Record,
}

/// Returns the label and the records of each finding that both runs tried.
///
/// Findings that a run was trained on are left out. So are the findings that are kept back to
/// certify the thresholds, which must have no say in choosing them.
fn usable_pairs<'a>(
    first_run: &'a StoredRun,
    second_run: &'a StoredRun,
) -> (Vec<Label>, Vec<RecordPair<'a>>) {
    let is_usable =
        |record: &Record| !matches!(record.exposure, Some(Exposure::Reserved | Exposure::Taught));
    let all_labels = &first_run.suite.labels;
    let records =
        first_run.records_of(all_labels).into_iter().zip(second_run.records_of(all_labels));
    let mut labels = Vec::new();
    let mut pairs = Vec::new();
    for (label, (first_repeats, second_repeats)) in all_labels.iter().zip(records) {
        let (Some(first), Some(second)) = (first_repeats[0], second_repeats[0]) else { continue };
        if is_usable(first) && is_usable(second) {
            labels.push(label.clone());
            pairs.push(RecordPair { first, second });
        }
    }
    (labels, pairs)
}

impl Cascade {
    /// Scores a cascade of two of `runs`, if two suit. The runs must share their findings and
    /// labels, and be sorted with the best first.
    pub fn among(runs: &[Entry], options: Options) -> Result<Option<Self>> {
        let Some((first, then)) = stages(runs) else { return Ok(None) };
        let (first_run, _) = first.detail()?;
        let (second_run, _) = then.detail()?;
        let (labels, pairs) = usable_pairs(first_run, second_run);
        if !first_run.has_probabilities()
            || first_run.manifest.identity.repeats() > 1
            || labels.iter().all(|label| label.class.is_none())
        {
            return Ok(None);
        }
        let score = |is_passed: &dyn Fn(&Record) -> bool| {
            let answer = |pair: &RecordPair| {
                let record = if is_passed(pair.first) { pair.second } else { pair.first };
                Answer { probabilities: None, confidence: None, ..record.bare_answer() }
            };
            let answers = Vec::from_iter(pairs.iter().map(answer));
            Scored::new(&labels, &answers, &options)
        };
        let alone = score(&|_| true)?;
        let weight = |label: &Label| label.weight.unwrap_or(1.0);
        let total_weight: f64 = labels.iter().map(weight).sum();
        let mut steps: Vec<Step> = Vec::new();
        for margin in MARGINS {
            let unsure = Unsure(margin, (1e3 * (1.0 - margin)).round() / 1e3);
            let is_passed = |record: &Record| unsure.passes_on(Some(record));
            let mut passed_weight = 0.0;
            for (label, pair) in labels.iter().zip(&pairs) {
                if is_passed(pair.first) {
                    passed_weight += weight(label);
                }
            }
            let passed_percent = 100.0 * passed_weight / total_weight;
            if steps.last().is_none_or(|last| last.passed_percent < passed_percent) {
                let cascade = score(&is_passed)?;
                steps.push(Step {
                    unsure,
                    passed_percent,
                    balanced_ots: cascade.scores.metric(Key::BalancedOts).ranked(),
                    critical_miss_rate: cascade.scores.metric(Key::CriticalMissRate).ranked(),
                    lead: cascade.difference(&alone, Key::BalancedOts).ranked(),
                });
            }
        }
        Ok(Some(Self {
            first: first.name.clone(),
            then: then.name.clone(),
            alone: alone.scores.metric(Key::BalancedOts).ranked().value,
            no_worse_from: steps
                .iter()
                .position(|step| step.lead.value.is_some_and(|lead| lead > -1e-9)),
            steps,
        }))
    }
}
