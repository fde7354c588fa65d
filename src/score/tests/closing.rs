//! Tests the calibration of the threshold from which findings are closed.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::*;

/// Calibrates on threats with these chances, and ten harmless findings at 0.9.
fn calibrate(
    threats: &[FpChance],
    change: impl Fn(usize, &mut Label),
    promise: Promise,
) -> Calibration {
    let mut labels = study(&[(threats.len(), Tp, None), (10, Fp, None)]).0;
    for (index, label) in labels.iter_mut().enumerate() {
        change(index, label);
    }
    let all = threats.iter().copied().chain([FpChance::Chance(0.9); 10]);
    let findings: Vec<_> = all
        .zip(&labels)
        .map(|(chance, label)| Answered { weight: label.weight.unwrap_or(1.0), ..chance.into() })
        .collect();
    Calibration::new(&labels, &findings, promise)
}

fn threshold(threats: &[FpChance]) -> Option<f64> {
    calibrate(threats, |_, _| (), Promise::default()).certified.map(|step| step.threshold)
}

const CAUGHT: FpChance = FpChance::Chance(0.1);

#[test]
fn it_takes_59_independent_threats() {
    assert_eq!([0, 58, 59].map(|count| threshold(&vec![CAUGHT; count])), [None, None, Some(0.9)]);
    let implant = calibrate(
        &[CAUGHT; 200],
        |_, label| label.case = label.class.map(|class| class.to_string()),
        Promise::default(),
    );
    assert_eq!((implant.certified, implant.threats, implant.threats_needed), (None, 1, 59));
    let skewed = calibrate(
        &[CAUGHT; 100],
        |index, label| label.weight = (index == 0).then_some(100.0),
        Promise::default(),
    );
    assert_eq!(skewed.certified, None);
}

#[test]
fn a_case_is_missed_if_any_member_is_or_fails() {
    let with = |last| [vec![CAUGHT; 60], vec![last]].concat();
    assert_eq!(
        [FpChance::Barred, FpChance::Failed, FpChance::Chance(1.0)]
            .map(|last| threshold(&with(last))),
        [Some(0.9), None, None]
    );
    let twins = calibrate(
        &with(FpChance::Chance(0.95)),
        |index, label| label.twin_of = (index == 60).then(|| "0".to_owned()),
        Promise::default(),
    );
    assert_eq!((twins.certified, twins.threats, twins.curve[0].threats_missed), (None, 60, 1));
    assert_eq!(
        calibrate(&with(FpChance::Failed), |_, _| (), Promise::default()).threats_needed,
        93
    );
}

/// The share of 1,000 studies whose best candidate closes more than 5% of all threats, and the
/// share that certify anything. A threat's P(FP) is the square root of a uniform draw, so a
/// threshold t closes exactly 1 - t² of them.
fn simulate(threats: usize, tried: usize, counted: usize) -> (f64, f64) {
    let study = |seed| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let candidate = |_| {
            let chances: Vec<_> =
                (0..threats).map(|_| FpChance::Chance(random.random::<f64>().sqrt())).collect();
            // Harmless findings at every threshold that matters, so that the loosest one is taken.
            let harmless = (900..1000).map(|step| FpChance::Chance(f64::from(step) / 1000.0));
            let findings: Vec<_> =
                chances.into_iter().chain(harmless).map(Answered::from).collect();
            let labels = study(&[(threats, Tp, None), (100, Fp, None)]).0;
            let promise = Promise { candidates: counted, ..Promise::default() };
            Some(Calibration::new(&labels, &findings, promise).certified?.threshold)
        };
        (0..tried).filter_map(candidate).reduce(f64::min)
    };
    let thresholds: Vec<f64> = (0..1000).into_par_iter().filter_map(study).collect();
    let failures = thresholds.iter().filter(|threshold| 1.0 - threshold.powi(2) > 0.05).count();
    (failures as f64 / 1000.0, thresholds.len() as f64 / 1000.0)
}

#[test]
fn the_bound_fails_no_more_often_than_it_promises() {
    // 5% and three standard errors of 1,000 studies.
    const MOST: f64 = 0.071;
    for (threats, candidates) in [(59, 1), (300, 1), (120, 4)] {
        let (failed, certified) = simulate(threats, candidates, candidates);
        println!(
            "{threats} threats, {candidates} candidates: {failed} failed, {certified} certified"
        );
        assert!(
            failed > 0.0 && failed <= MOST && certified > 0.8,
            "{threats}: {failed}, {certified}"
        );
    }
    assert!(simulate(59, 4, 1).0 > MOST, "choosing among candidates that are not counted");
}
