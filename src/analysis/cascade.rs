//! What a cascade of two whole runs would score, by the share that the first passes on.

use anyhow::Result;
use serde::Serialize;

use super::Entry;
use crate::{
    record::{AnswererId, Exposure, Record, Unsure},
    score::{Estimate, Key, Options, Scored},
    suite::{Answer, Label},
};

/// The ends of the band of doubt lie so far from 0 and from 1.
const MARGINS: [f64; 9] = [0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.005, 0.0];
/// A model goes first only where it is so much faster.
const LEAST_SPEED_UP: f64 = 2.0;

#[derive(Serialize)]
pub struct Cascade {
    /// The names of the two runs.
    pub first: String,
    pub then: String,
    /// The second run's balanced OTS by itself.
    pub alone: Option<f64>,
    pub steps: Vec<Step>,
    /// The place of the first step whose estimate is no lower than that.
    pub no_worse_from: Option<usize>,
}

#[derive(Serialize)]
pub struct Step {
    pub unsure: Unsure,
    pub passed_percent: f64,
    pub balanced_ots: Estimate,
    pub critical_miss_rate: Estimate,
    /// In balanced OTS, over the second run by itself.
    pub lead: Estimate,
}

/// The best that was learned, before the best of the rest; or of two models, a far faster one first.
fn stages(runs: &[Entry]) -> Option<(&Entry, &Entry)> {
    let is_cascade =
        |entry: &Entry| matches!(entry.identity().answerer, AnswererId::Cascade { .. });
    let whole = runs
        .iter()
        .filter(|entry| entry.summary.complete && entry.stored.is_some() && !is_cascade(entry));
    let (learned, others): (Vec<_>, Vec<_>) =
        whole.partition(|entry| matches!(entry.identity().answerer, AnswererId::Learned { .. }));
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

impl Cascade {
    /// `runs` are of the same findings and labels, the best first.
    pub fn among(runs: &[Entry], options: Options) -> Result<Option<Self>> {
        let Some((first, then)) = stages(runs) else { return Ok(None) };
        let (early, late) = (first.detail()?.0, then.detail()?.0);
        let labels = &early.suite.labels;
        let pairs = early
            .records_of(labels)
            .into_iter()
            .zip(late.records_of(labels))
            .map(|(one, other)| one[0].zip(other[0]));
        // What is kept back to certify the thresholds must have no say in them.
        let is_open = |record: &Record| {
            !matches!(record.exposure, Some(Exposure::Reserved | Exposure::Taught))
        };
        let open = labels.iter().zip(pairs).filter_map(|(label, pair)| {
            Some((label.clone(), pair.filter(|(one, other)| is_open(one) && is_open(other))?))
        });
        let (labels, pairs): (Vec<Label>, Vec<_>) = open.unzip();
        if !early.has_probabilities()
            || early.manifest.identity.repeats() > 1
            || labels.iter().all(|label| label.class.is_none())
        {
            return Ok(None);
        }
        let scored = |is_passed: &dyn Fn(&Record) -> bool| {
            let answers = pairs
                .iter()
                .map(|(one, other)| if is_passed(one) { other } else { one }.bare_answer());
            let answers = Vec::from_iter(answers.map(|answer| Answer {
                probabilities: None,
                confidence: None,
                ..answer
            }));
            Scored::new(&labels, &answers, &options)
        };
        let weight = |label: &Label| label.weight.unwrap_or(1.0);
        let (alone, all, mut steps) =
            (scored(&|_| true)?, labels.iter().map(weight).sum::<f64>(), Vec::<Step>::new());
        for margin in MARGINS {
            let unsure = Unsure(margin, (1e3 * (1.0 - margin)).round() / 1e3);
            let is_passed = |record: &Record| unsure.passes_on(Some(record));
            let passed = labels
                .iter()
                .zip(&pairs)
                .filter(|(_, (one, _))| is_passed(one))
                .map(|(label, _)| weight(label));
            let passed_percent = 100.0 * passed.fold(0.0, |sum, weight| sum + weight) / all;
            if steps.last().is_none_or(|last| last.passed_percent < passed_percent) {
                let own = scored(&is_passed)?;
                let [balanced_ots, critical_miss_rate] = [Key::BalancedOts, Key::CriticalMissRate]
                    .map(|key| own.scores.metric(key).ranked());
                steps.push(Step {
                    unsure,
                    passed_percent,
                    balanced_ots,
                    critical_miss_rate,
                    lead: own.difference(&alone, Key::BalancedOts).ranked(),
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
