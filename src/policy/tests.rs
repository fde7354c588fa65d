//! Simulates many calibrations, to check how often a certified threshold breaks its promise.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde_json::json;

use crate::score::CalibrationSet;
use crate::{
    score::{FpChance, Promise},
    suite::{Class, Finding, Label},
};

const STUDIES: u64 = 600;
const INTRUSIONS: usize = 130;

/// What the calibration is not told of.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Hidden {
    Nothing,
    Bursts,
    Skips,
    Inc,
}

/// A fifth of the intrusions are Inc. The higher `inc_power`, the more harmless they look.
fn true_miss_rate(threshold: f64, inc_power: f64) -> f64 {
    0.8 * (1.0 - threshold.powi(2)) + 0.2 * (1.0 - threshold.powf(inc_power))
}

/// Each intrusion is a burst of several rules on one host, and some recur word for word on another.
/// The analyst skips half of the doubtful TP. Returns the threshold that is certified.
fn study(seed: u64, inc_power: f64, hidden: Hidden) -> Option<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut calibration_set = CalibrationSet::default();
    let mut chances = Vec::new();
    let mut add = |class: Option<Class>, evidence, chance| {
        let id = chances.len().to_string();
        let drawn_at_random = class.is_some() || hidden != Hidden::Skips;
        calibration_set
            .add(&Finding::new(Label { id, class, drawn_at_random, ..Label::default() }, evidence));
        chances.push(FpChance::Chance(chance));
    };
    for intrusion in 0..INTRUSIONS {
        let is_inc = random.random_bool(0.2);
        let chance = random.random::<f64>().powf(1.0 / if is_inc { inc_power } else { 2.0 });
        let class = if !is_inc {
            let is_labelled = chance <= 0.9 || random.random_bool(0.5);
            is_labelled.then_some(Class::Tp)
        } else if hidden == Hidden::Inc {
            Some(Class::Fp)
        } else {
            Some(Class::Inc)
        };
        for step in 0..random.random_range(1..=6) {
            for host in 0..1 + usize::from(step == 0 && intrusion % 3 == 0) {
                // A burst is hidden where each of its steps seems to be on a host of its own.
                let seeming = if hidden == Hidden::Bursts { step } else { 0 };
                let host = format!("h{intrusion}-{host}-{seeming}");
                let time = 1_750_000_000 + 300 * step;
                let rule = format!("rule {step}");
                let evidence = json!({"rule": rule, "host": host, "time": time, "tool": intrusion});
                // Later steps are plainer, and the model catches them.
                add(class, evidence, if step == 0 { chance } else { 0.1 });
            }
        }
    }
    for step in 0..200 {
        add(
            Some(Class::Fp),
            json!({"rule": "noise", "file": step}),
            1.0 - f64::from(step) / 2000.0,
        );
    }
    let chances = chances.into_iter().map(|chance| Some(chance.into())).collect();
    let (calibration, _) = calibration_set.calibrate(chances, Promise::default());
    Some(calibration.certified?.threshold)
}

/// The share of the studies that certify a threshold which misses over 5%, and that certify any.
fn simulate(inc_power: f64, hidden: Hidden) -> [f64; 2] {
    let studies = (0..STUDIES).into_par_iter();
    let thresholds: Vec<f64> = studies.filter_map(|seed| study(seed, inc_power, hidden)).collect();
    let fails = |threshold: &&f64| true_miss_rate(**threshold, inc_power) > 0.05;
    let [failed, certified] = [thresholds.iter().filter(fails).count(), thresholds.len()]
        .map(|count| count as f64 / STUDIES as f64);
    println!("Inc at {inc_power}, {hidden:?} hidden: {failed:.3} failed, {certified:.3} certified");
    [failed, certified]
}

#[test]
fn the_bound_holds_with_duplicates_bursts_skipped_labels_and_inc() {
    for inc_power in [2.0, 24.0] {
        let [failed, certified] = simulate(inc_power, Hidden::Nothing);
        assert!(failed <= 0.05 && certified > 0.8, "{failed}, {certified}");
    }
    // Each hazard is real: unseen, it breaks the promise.
    for (inc_power, hidden) in [(2.0, Hidden::Bursts), (2.0, Hidden::Skips), (24.0, Hidden::Inc)] {
        assert!(simulate(inc_power, hidden)[0] > 0.075, "{hidden:?}");
    }
}
