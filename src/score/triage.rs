//! Scores a set of triage answers: every metric with its interval, and the baselines.

use std::collections::BTreeMap;

use super::{
    Error, Estimate, Extremes, Key, Metric, Options, Range, Scores, Standing, baseline, bootstrap,
    readings::{Readings, at_worst},
    sample::{self, Joined, Sample},
    statistics::{ONE_SIDED, ROUNDING, TAIL},
    unlabelled::Unlabelled,
};
use crate::suite::{Answer, Class, Label};

/// Scores answers against labels, joined by id.
pub fn triage(labels: &[Label], answers: &[Answer], options: &Options) -> Result<Scores, Error> {
    Ok(Scored::new(labels, answers, options)?.scores)
}

/// The scores, with the draws that are needed to judge requirements and to compare answers.
pub(crate) struct Scored {
    pub scores: Scores,
    pub(super) plain: Readings,
    pub(super) weighted: Option<Readings>,
    /// The answers to the unlabelled findings that matter. They are weighted if the suite has
    /// weights.
    unlabelled: Option<Unlabelled>,
    /// Only some findings have a label, and those were not drawn at random.
    pub(super) is_selective: bool,
}

impl Scored {
    pub fn new(labels: &[Label], answers: &[Answer], options: &Options) -> Result<Self, Error> {
        let Joined { sample, unlabelled, is_selective, counts, coverage } =
            sample::join(labels, answers, options)?;
        let has_weights = sample.observations.iter().any(|seen| seen.weight != 1.0);
        let weighted = has_weights.then(|| sample.weighted());
        let weighted_baselines = weighted.as_ref().map(baseline::metrics);
        let (baseline, rival) = baseline::best(weighted.as_ref().unwrap_or(&sample)).unzip();
        let samples = rival
            .into_iter()
            .chain(Readings::samples(sample))
            .chain(weighted.into_iter().flat_map(Readings::samples));
        let mut resampled = bootstrap::resample(samples.collect(), options.seed).into_iter();
        let rival = baseline.and_then(|name| Some((name, resampled.next()?)));
        let plain = Readings::take(&mut resampled).expect("the plain sample is always drawn");
        let weighted = Readings::take(&mut resampled);

        let has_unlabelled = !unlabelled.observations.is_empty();
        let [weighted_unlabelled, unlabelled] = [unlabelled.weighted(), unlabelled]
            .map(|sample| has_unlabelled.then_some(Unlabelled(sample)));
        let sample = &plain.valid.sample;
        let metric = |key: Key| {
            let (Estimate { value, low, high }, with_unlabelled) =
                estimate(&plain, unlabelled.as_ref(), key);
            let failure_range =
                if with_unlabelled.is_none() { plain.failure_range(key) } else { None };
            let metric = Metric {
                value,
                low,
                high,
                effective_cases: bootstrap::effective_cases(sample, key),
                weighted: weighted
                    .as_ref()
                    .map(|weighted| estimate(weighted, weighted_unlabelled.as_ref(), key).0),
                with_failures: failure_range,
                with_unlabelled,
            };
            (key.key(), metric)
        };
        let mut against_baseline = rival.and_then(|(name, rival)| {
            baseline::compare(weighted.as_ref().unwrap_or(&plain), name, &rival)
        });
        if is_selective && let Some(comparison) = &mut against_baseline {
            comparison.standing = Standing::Undecided;
        }
        let scores = Scores {
            metrics: Key::ALL.into_iter().map(metric).collect(),
            counts,
            confusion: confusion(sample),
            label_coverage: coverage,
            baselines: baseline::metrics(sample),
            weighted_baselines,
            injection: super::injection::flips(labels, answers),
            against_baseline,
        };
        let unlabelled = if has_weights { weighted_unlabelled } else { unlabelled };
        Ok(Self { scores, plain, weighted, unlabelled, is_selective })
    }

    /// The readings that are ranked. They are the weighted ones where there are weights, since
    /// those show what the analysts would get.
    pub(super) fn ranked(&self) -> &Readings {
        self.weighted.as_ref().unwrap_or(&self.plain)
    }

    pub fn extremes(&self) -> BTreeMap<Key, Extremes> {
        let estimates = |key| {
            let mut estimates = self.ranked().best_and_worst(key);
            if let Some(unlabelled) = &self.unlabelled {
                let samples = [
                    self.ranked().best().sample.clone(),
                    at_worst(&self.ranked().valid.sample, key),
                ];
                for (sample, estimate) in samples.iter().zip(estimates.clone()) {
                    match unlabelled.ends(sample, key, ONE_SIDED) {
                        Some(ends) => estimates.extend(ends),
                        None => estimates.push(unlabelled.at_worst(sample, key, estimate)),
                    }
                }
            }
            estimates
        };
        Key::ALL.into_iter().map(|key| (key, Extremes::of(&estimates(key)))).collect()
    }
}

/// Estimates a metric. A rate that the unlabelled findings could change gets a range and no value.
fn estimate(
    readings: &Readings,
    unlabelled: Option<&Unlabelled>,
    key: Key,
) -> (Estimate, Option<Range>) {
    let ends = unlabelled.and_then(|unlabelled| unlabelled.ends(&readings.valid.sample, key, TAIL));
    match ends {
        Some(
            [Estimate { value: Some(least), low, .. }, Estimate { value: Some(most), high, .. }],
        ) if most - least > ROUNDING => {
            (Estimate { value: None, low, high }, Some(Range { least, most }))
        }
        _ => (readings.valid.estimate(key, TAIL), None),
    }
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
