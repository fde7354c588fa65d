//! Tests the statistics against SciPy and scikit-learn, whose results `scripts/make_statistics.py`
//! wrote down.

use serde_json::Value;

use super::*;
use crate::score::{forecast::Fit, statistics::*};

fn cases(kind: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_str(include_str!("../../../fixtures/reference/statistics.json")).unwrap();
    all[kind].as_array().unwrap().clone()
}

fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

#[track_caller]
fn assert_near(ours: impl Into<Option<f64>>, theirs: &Value, tolerance: f64) {
    match (ours.into(), theirs.as_f64()) {
        (Some(ours), Some(theirs)) => {
            assert!((ours - theirs).abs() <= tolerance, "{ours} is not {theirs}")
        }
        (ours, theirs) => assert_eq!(ours, theirs),
    }
}

#[test]
fn exact_intervals() {
    for case in cases("clopper_pearson") {
        let [hits, trials] = ["hits", "trials"].map(|key| case[key].as_f64().unwrap());
        let (low, high) = clopper_pearson(hits / trials, trials);
        assert_near(low, &case["low"], 1e-9);
        assert_near(high, &case["high"], 1e-9);
        assert_near(
            clopper_pearson_at(hits / trials, trials, ONE_SIDED).1,
            &case["one_sided"],
            1e-9,
        );
    }
}

#[test]
fn paired_intervals_and_exact_tests() {
    for case in cases("paired") {
        let [up, down, pairs] =
            ["up", "down", "pairs"].map(|key| case[key].as_u64().unwrap() as usize);
        let run = |first, second| {
            scored(&study(&[
                (up, Tp, Some(first)),
                (down, Tp, Some(second)),
                (pairs - up - down, Tp, Some(Tp)),
            ]))
        };
        let difference = run(Fp, Tp).difference(&run(Tp, Fp), Key::CriticalMissRate);
        assert_near(difference.estimate.low.unwrap() / 100.0, &case["low"], 1e-6);
        assert_near(difference.estimate.high.unwrap() / 100.0, &case["high"], 1e-6);
        assert_near(difference.p_value, &case["p"], 1e-9);
        assert_eq!((difference.cases_worse, difference.cases_better), (up, down));
    }
}

#[test]
fn divergences() {
    for case in cases("divergence") {
        let nats = divergence(&numbers(&case["reference"]), &numbers(&case["other"]));
        assert_near(Some(nats).filter(|nats| nats.is_finite()), &case["nats"], 1e-12);
    }
}

#[test]
fn auroc_and_calibration_error() {
    for case in cases("fit") {
        let labels = numbers(&case["harmless"])
            .into_iter()
            .map(|harmless| if harmless == 1.0 { Fp } else { Tp });
        let fit = Fit::of(numbers(&case["chances"]).into_iter().zip(labels));
        assert_near(fit.auroc, &case["auroc"], 1e-12);
        assert_near(fit.brier, &case["brier"], 1e-12);
        assert_near(fit.calibration_error, &case["calibration_error"], 1e-12);
    }
}

#[test]
fn bootstrap_intervals() {
    for case in cases("bootstrap") {
        let [before, after] = ["before", "after"].map(|key| {
            let verdicts = case[key]
                .as_str()
                .unwrap()
                .chars()
                .map(|letter| (1, Tp, Some(Class::ALL["TIF".find(letter).unwrap()])));
            scored(&study(&verdicts.collect::<Vec<_>>()))
        });
        let score = &after.scores.metrics["ots"];
        let lead = after.difference(&before, Key::BalancedOts).estimate;
        for (low, high, key) in
            [(score.low, score.high, "score"), (lead.low, lead.high, "difference")]
        {
            let tolerance = 0.05 * (high.unwrap() - low.unwrap());
            assert_near(low, &case[key][0], tolerance);
            assert_near(high, &case[key][1], tolerance);
        }
    }
}
