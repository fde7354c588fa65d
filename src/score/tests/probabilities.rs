//! Tests the metrics that need probabilities.

use super::*;
use crate::suite::Probabilities;

const KEYS: [Key; 3] = [Key::Auroc, Key::Brier, Key::CalibrationError];

/// Makes labels and answers from each finding's label and P(FP).
fn forecast(all: &[(Class, f64)]) -> (Vec<Label>, Vec<Answer>) {
    let (labels, mut answers) =
        study(&all.iter().map(|(label, _)| (1, *label, Some(Tp))).collect::<Vec<_>>());
    for (answer, (_, fp)) in answers.iter_mut().zip(all) {
        answer.probabilities = Some(Probabilities { tp: 1.0 - fp, inc: 0.0, fp: *fp });
    }
    (labels, answers)
}

fn overlapping(count: usize) -> Vec<(Class, f64)> {
    let pair = |step: usize| {
        [(Tp, 0.0), (Fp, 0.3)].map(|(label, least)| (label, least + 0.06 * (step % 10) as f64))
    };
    (0..count).flat_map(pair).collect()
}

#[test]
fn they_are_what_a_person_would_work_out() {
    let scores = score(&forecast(&[(Fp, 0.95), (Fp, 0.45), (Tp, 0.45), (Inc, 0.05)]));
    // Of four pairs, one is a tie. The two at 0.45 share a bin, in which half are harmless.
    let expected =
        [3.5 / 4.0, (0.0025 + 0.3025 + 0.2025 + 0.0025) / 4.0, (0.05 + 0.1 + 0.05) / 4.0];
    for (key, expected) in KEYS.into_iter().zip(expected) {
        assert!((scores.metric(key).value.unwrap() - expected).abs() < 1e-12, "{key:?}");
    }
}

#[test]
fn their_intervals_count_cases_and_their_gates_take_the_right_side() {
    let width = |study| {
        let metric = score(&study).metric(Key::Auroc);
        metric.high.unwrap() - metric.low.unwrap()
    };
    let (mut labels, answers) = forecast(&overlapping(400));
    for (place, label) in labels.iter_mut().enumerate() {
        label.case = Some((place % 40).to_string());
    }
    let few = width(forecast(&overlapping(20)));
    let many = width(forecast(&overlapping(400)));
    assert!(few > 3.0 * many && width((labels, answers)) > 3.0 * many);

    let extremes = scored(&forecast(&overlapping(20))).extremes();
    let standing = |text: &str| text.parse::<Requirement>().unwrap().check(&extremes).standing;
    assert_eq!(
        ["auroc>=0.6", "auroc>=0.85", "auroc>=0.95", "brier<=0.3", "ECE<=0.01"].map(standing),
        [Met::OnBound, Met::OnEstimate, Met::No, Met::OnBound, Met::No]
    );
}

#[test]
fn one_answer_without_them_makes_them_null_and_a_failed_one_fails_their_gates() {
    let mut all = forecast(&overlapping(20));
    all.1[3].probabilities = None;
    assert!(KEYS.iter().all(|key| score(&all).metric(*key).value.is_none()));

    all.1[3].verdict = None;
    let gate = "auroc>=0.1".parse::<Requirement>().unwrap().check(&scored(&all).extremes());
    assert!(score(&all).metric(Key::Auroc).value.is_some() && gate.standing == Met::No);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_weight_counts_as_so_many_copies(
        all in prop::collection::vec((prop::sample::select(&Class::ALL[..]), 0..=20u8, 2..5usize), 1..12),
    ) {
        let each = |(label, step, _): &(Class, u8, usize)| (*label, f64::from(*step) / 20.0);
        let copies: Vec<_> = all.iter().flat_map(|finding| vec![each(finding); finding.2]).collect();
        let mut weighted = forecast(&all.iter().map(each).collect::<Vec<_>>());
        for (label, (_, _, weight)) in weighted.0.iter_mut().zip(&all) {
            label.weight = Some(*weight as f64);
        }
        let weighted = score(&weighted);
        let copied = score(&forecast(&copies));
        for key in KEYS {
            let near = |value: Option<f64>| value.map(|value| format!("{:.9}", value + 1e-11));
            prop_assert_eq!(near(weighted.metric(key).weighted.unwrap().value), near(copied.metric(key).value));
        }
    }
}
