//! Percentile intervals from resampling whole cases.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::{
    measure::Measure,
    sample::Sample,
    statistics::{TAIL, quantile},
    tally::Tally,
};
use crate::suite::Class;

const DRAWS: u64 = 2000;

/// Narrower than this, an interval is rounding error around a single value.
const ZERO_WIDTH: f64 = 1e-9;

/// One interval for each measure, all from the same draws; `None` where it is not estimable.
/// With a `rival`, which has other verdicts for the same findings, they are of the lead over it.
pub(super) fn intervals(
    sample: &Sample,
    rival: Option<&Sample>,
    measures: &[Measure],
    seed: u64,
) -> Vec<Option<(f64, f64)>> {
    let labels = Tally::of(sample).labels_present().count();
    let draws: Vec<Vec<Option<f64>>> = (0..DRAWS)
        .into_par_iter()
        .map(|draw| {
            let times_drawn = draw_cases(sample.cases, seed, draw);
            let tally = |sample| Tally::of_draw(sample, |case| f64::from(times_drawn[case]));
            let (ours, theirs) = (tally(sample), rival.map(tally));
            // A mean over fewer labels would be a different score.
            let lost_a_label = ours.labels_present().count() < labels;
            let value = |measure: &Measure| match (measure, &theirs) {
                (Measure::BalancedOts, _) if lost_a_label => None,
                (_, Some(theirs)) => Some(measure.value(&ours)? - measure.value(theirs)?),
                (_, None) => measure.value(&ours),
            };
            measures.iter().map(value).collect()
        })
        .collect();

    let interval = |(index, measure): (usize, &Measure)| {
        if *measure == Measure::BalancedOts && has_label_of_one_case(sample) {
            return None;
        }
        let mut values: Vec<f64> = draws.iter().filter_map(|draw| draw[index]).collect();
        let (low, high) = (quantile(&mut values, TAIL)?, quantile(&mut values, 1.0 - TAIL)?);
        (high - low > ZERO_WIDTH).then_some((low, high))
    };
    measures.iter().enumerate().map(interval).collect()
}

/// Such a label never varies between draws, yet it weighs as much as any other.
fn has_label_of_one_case(sample: &Sample) -> bool {
    Class::ALL.iter().any(|label| sample.case_sizes(|seen| seen.label == *label).len() == 1)
}

fn draw_cases(cases: usize, seed: u64, draw: u64) -> Vec<u32> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(draw);
    let mut times_drawn = vec![0; cases];
    for _ in 0..cases {
        times_drawn[random.random_range(0..cases)] += 1;
    }
    times_drawn
}
