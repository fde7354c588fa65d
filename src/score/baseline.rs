//! What giving every finding the same verdict would score, and whether the answers beat that.

use std::collections::BTreeMap;

use super::{
    Comparison, Estimate, Standing, bootstrap,
    measure::{MEASURES, Measure, worst_verdict},
    sample::{Observation, Sample},
    tally::Tally,
};
use crate::suite::Class;

const BASELINES: [(&str, Class); 3] =
    [("always-fp", Class::Fp), ("always-inc", Class::Inc), ("always-tp", Class::Tp)];

/// The THOR benchmark does not state its baselines' confidence.
const CONFIDENCE: f64 = 50.0;

fn always(verdict: Class, sample: &Sample) -> Tally {
    let (verdict, confidence) = (Some(verdict), Some(CONFIDENCE));
    Tally::of(&sample.map(|seen| Observation { verdict, confidence, priority_error: None, ..seen }))
}

pub(super) fn metrics(
    sample: &Sample,
) -> BTreeMap<&'static str, BTreeMap<&'static str, Option<f64>>> {
    let metrics = |verdict| {
        let tally = always(verdict, sample);
        MEASURES.iter().map(|(key, _, measure)| (*key, measure.value(&tally))).collect()
    };
    BASELINES.iter().map(|(name, verdict)| (*name, metrics(*verdict))).collect()
}

pub(super) fn compare(sample: &Sample, seed: u64) -> Option<Comparison> {
    const MEASURE: Measure = Measure::BalancedOts;
    MEASURE.value(&Tally::of(sample))?;
    let (baseline, bar) = BASELINES
        .iter()
        .filter_map(|(name, verdict)| Some((*name, MEASURE.value(&always(*verdict, sample))?)))
        .max_by(|left, right| left.1.total_cmp(&right.1))?;

    // A baseline's balanced score is the same in every draw, so pairing is a subtraction.
    let lead_with_failures_as = |reading: fn(Class) -> Class| {
        let sample = sample.with_failures_as(reading);
        let interval = bootstrap::intervals(&sample, &[MEASURE], seed)[0];
        Estimate::new(
            MEASURE.value(&Tally::of(&sample)).map(|value| value - bar),
            interval.map(|(low, high)| (low - bar, high - bar)),
        )
    };
    let lead = lead_with_failures_as(|_| Class::Inc);
    let (at_worst, at_best) = if sample.has_failures() {
        (lead_with_failures_as(worst_verdict), lead_with_failures_as(|label| label))
    } else {
        (lead, lead)
    };
    let standing = match (at_worst.low, at_best.high) {
        (Some(low), _) if low > 0.0 => Standing::Better,
        (_, Some(high)) if high < 0.0 => Standing::Worse,
        _ if lead.low.is_none() => Standing::NotEstimable,
        _ => Standing::Undecided,
    };
    Some(Comparison { baseline, lead, standing })
}
