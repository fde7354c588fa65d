//! Computes percentile intervals by resampling whole cases.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::{
    Estimate, Key,
    sample::Sample,
    statistics::{TAIL, clopper_pearson_at, effective_count, quantile},
    tally::Tally,
};
use crate::suite::Class;

const DRAWS: u64 = 2000;
/// A large sample fits no cache, so one pass over it serves several draws.
const DRAWS_AT_ONCE: usize = 8;

/// An interval that is narrower than this is rounding error around a single value.
const ZERO_WIDTH: f64 = 1e-9;

/// The value of each metric, in the order of `Key::ALL`.
type Values = [Option<f64>; Key::ALL.len()];

/// A sample, and its metrics in each draw. Samples of the same cases and seed get the same draws.
pub(super) struct Resampled {
    pub sample: Sample,
    tally: Tally,
    draws: Vec<Values>,
}

/// Draws the bootstrap for all the samples at once. They must be of the same cases.
pub(super) fn resample(samples: Vec<Sample>, seed: u64) -> Vec<Resampled> {
    let tallies: Vec<Tally> = samples.iter().map(Tally::of).collect();
    let forecasts: Vec<_> = samples.iter().map(Sample::forecasts).collect();
    let batches: Vec<Vec<[Values; DRAWS_AT_ONCE]>> = (0..DRAWS / DRAWS_AT_ONCE as u64)
        .into_par_iter()
        .map(|batch| {
            let mut times_drawn = vec![[0; DRAWS_AT_ONCE]; samples[0].cases];
            for place in 0..DRAWS_AT_ONCE {
                let draw =
                    draw_cases(samples[0].cases, seed, batch * DRAWS_AT_ONCE as u64 + place as u64);
                for (of_case, times) in times_drawn.iter_mut().zip(draw) {
                    of_case[place] = times;
                }
            }
            let values_of_sample = |index: usize| {
                let drawn = Tally::of_draws(&samples[index], &forecasts[index], |case| {
                    times_drawn[case].map(f64::from)
                });
                drawn.map(|tally| values_in_draw(&tally, &tallies[index]))
            };
            (0..samples.len()).map(values_of_sample).collect()
        })
        .collect();
    let resampled = |(index, (sample, tally)): (usize, _)| Resampled {
        sample,
        tally,
        draws: batches.iter().flat_map(|batch| batch[index]).collect(),
    };
    samples.into_iter().zip(tallies).enumerate().map(resampled).collect()
}

/// Computes every metric of one draw. `whole` is the tally of the sample that it was drawn from.
fn values_in_draw(draw: &Tally, whole: &Tally) -> Values {
    // A mean over fewer labels would be a different score.
    let lost_a_label = draw.labels_present().count() < whole.labels_present().count();
    Key::ALL.map(|key| if lost_a_label && key == Key::BalancedOts { None } else { key.value(draw) })
}

impl Resampled {
    pub fn value(&self, key: Key) -> Option<f64> {
        key.value(&self.tally)
    }

    /// Estimates a metric, with an interval that leaves out `tail` at each end.
    pub fn estimate(&self, key: Key, tail: f64) -> Estimate {
        exact_estimate(&self.sample, key, tail).unwrap_or_else(|| {
            let draws = self.draws.iter().filter_map(|draw| draw[key as usize]);
            Estimate::new(self.value(key), self.interval(key, draws, tail))
        })
    }

    /// The lead over other answers to the same findings, with a paired interval.
    pub fn lead_over(&self, rival: &Self, key: Key, tail: f64) -> Estimate {
        let lead = |ours: Option<f64>, theirs: Option<f64>| Some(ours? - theirs?);
        let draws = self
            .draws
            .iter()
            .zip(&rival.draws)
            .filter_map(|(ours, theirs)| lead(ours[key as usize], theirs[key as usize]));
        Estimate::new(lead(self.value(key), rival.value(key)), self.interval(key, draws, tail))
    }

    fn interval(
        &self,
        key: Key,
        draws: impl Iterator<Item = f64>,
        tail: f64,
    ) -> Option<(f64, f64)> {
        if matches!(key, Key::BalancedOts | Key::Auroc) && has_label_of_one_case(&self.sample) {
            return None;
        }
        percentiles(draws.collect(), tail)
    }
}

fn percentiles(mut draws: Vec<f64>, tail: f64) -> Option<(f64, f64)> {
    let low = quantile(&mut draws, tail)?;
    let high = quantile(&mut draws, 1.0 - tail)?;
    (high - low > ZERO_WIDTH).then_some((low, high))
}

/// The 95% interval of the mean of independent values.
pub(super) fn mean_interval(values: &[f64], seed: u64) -> Option<(f64, f64)> {
    let sum = |draw| {
        draw_cases(values.len(), seed, draw)
            .iter()
            .zip(values)
            .map(|(times, value)| f64::from(*times) * value)
            .sum::<f64>()
    };
    percentiles((0..DRAWS).map(|draw| sum(draw) / values.len() as f64).collect(), TAIL)
}

/// Estimates a rate with its exact interval, which needs no draws. Other metrics give `None`.
pub(super) fn exact_estimate(sample: &Sample, key: Key, tail: f64) -> Option<Estimate> {
    let cases = effective_cases(sample, key)?;
    let rate = key.value(&Tally::of(sample))?;
    let (low, high) = clopper_pearson_at(rate / 100.0, cases, tail);
    Some(Estimate::new(Some(rate), Some((low * 100.0, high * 100.0))))
}

/// Returns how many independent cases a rate rests on. Other metrics give `None`.
pub(super) fn effective_cases(sample: &Sample, key: Key) -> Option<f64> {
    let sizes = sample.case_sizes(|seen| key.counts(seen));
    (!sizes.is_empty()).then(|| effective_count(&sizes))
}

/// A label that only one case has never varies between draws, yet it weighs as much as any other.
fn has_label_of_one_case(sample: &Sample) -> bool {
    Class::ALL.iter().any(|label| sample.case_sizes(|seen| seen.label == *label).len() == 1)
}

/// Counts how often one draw picks each case. A `u8` is enough, since no case is ever picked as
/// often as even 30 times.
fn draw_cases(cases: usize, seed: u64, draw: u64) -> Vec<u8> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(draw);
    let mut times_drawn = vec![0; cases];
    for _ in 0..cases {
        times_drawn[random.random_range(0..cases)] += 1;
    }
    times_drawn
}
