use std::collections::BTreeMap;

use super::{
    Estimate, FailureRange, Metric, Scores, baseline, bootstrap,
    measure::{MEASURES, Measure, worst_verdict},
    sample::{self, Joined, Sample},
    statistics::{clopper_pearson, effective_count},
    tally::Tally,
};
use crate::suite::{Answer, Class, Label};

/// How to score.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Seeds the bootstrap.
    pub seed: u64,
    /// How many answers each finding should have, if more than the answers themselves show.
    pub repeats: u32,
}

/// Labels or answers that contradict themselves.
#[derive(Debug, thiserror::Error)]
#[error("the finding {id:?} {cause}")]
pub struct Error {
    id: String,
    cause: &'static str,
}

impl Error {
    pub(super) fn new(id: &str, cause: &'static str) -> Self {
        Self { id: id.to_owned(), cause }
    }
}

/// Scores answers against labels, joined by id.
pub fn triage(labels: &[Label], answers: &[Answer], options: &Options) -> Result<Scores, Error> {
    let Joined { sample, counts, coverage } = sample::join(labels, answers, options.repeats)?;
    let has_weights = sample.observations.iter().any(|seen| seen.weight != 1.0);
    let plain = estimates(&sample, options.seed);
    let weighted = has_weights.then(|| estimates(&sample.weighted(), options.seed));

    let metrics = MEASURES.iter().enumerate().map(|(index, (key, _, measure))| {
        let Estimate { value, low, high } = plain[index];
        let metric = Metric {
            value,
            low,
            high,
            effective_cases: effective_cases(&sample, *measure),
            weighted: weighted.as_ref().map(|weighted| weighted[index]),
            with_failures: failure_range(&sample, *measure),
        };
        (*key, metric)
    });
    Ok(Scores {
        metrics: metrics.collect(),
        counts,
        confusion: confusion(&sample),
        label_coverage: coverage,
        baselines: baseline::metrics(&sample),
        injection: super::injection::flips(labels, answers),
        against_baseline: baseline::compare(&sample, options.seed),
    })
}

fn estimates(sample: &Sample, seed: u64) -> Vec<Estimate> {
    let tally = Tally::of(sample);
    let measures = MEASURES.map(|(_, _, measure)| measure);
    let resampled = bootstrap::intervals(sample, None, &measures, seed);
    let estimate = |(measure, resampled): (&Measure, _)| {
        let value = measure.value(&tally);
        let exact = value.zip(effective_cases(sample, *measure)).map(|(rate, cases)| {
            let (low, high) = clopper_pearson(rate / 100.0, cases);
            (low * 100.0, high * 100.0)
        });
        Estimate::new(value, exact.or(resampled))
    };
    measures.iter().zip(resampled).map(estimate).collect()
}

fn effective_cases(sample: &Sample, measure: Measure) -> Option<f64> {
    let Measure::Rate(..) = measure else { return None };
    let sizes = sample.case_sizes(|seen| measure.counts(seen));
    (!sizes.is_empty()).then(|| effective_count(&sizes))
}

fn failure_range(sample: &Sample, measure: Measure) -> Option<FailureRange> {
    if !sample.has_failures() || !measure.needs_only_verdicts() {
        return None;
    }
    let value =
        |reading: fn(Class) -> Class| measure.value(&Tally::of(&sample.with_failures_as(reading)));
    Some(FailureRange {
        best: value(|label| label)?,
        worst: value(worst_verdict)?,
        operational: value(|_| Class::Inc)?,
    })
}

fn confusion(sample: &Sample) -> BTreeMap<Class, BTreeMap<Class, usize>> {
    let mut rows = BTreeMap::new();
    for seen in &sample.observations {
        let row = rows
            .entry(seen.label)
            .or_insert_with(|| BTreeMap::from(Class::ALL.map(|verdict| (verdict, 0))));
        if let Some(verdict) = seen.verdict {
            *row.entry(verdict).or_default() += 1;
        }
    }
    rows
}
