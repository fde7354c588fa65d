//! Tests the triage scores, and holds the helpers that the other tests of scoring share.

mod closing;
mod pairs;
mod probabilities;
mod reference;

use std::collections::HashMap;

use proptest::prelude::*;

use super::*;
use crate::{
    suite::{
        self, Answer,
        Class::{self, Fp, Inc, Tp},
        Label, Severity,
    },
    testing::{file_with, seeded, shared_data},
};

/// Makes labels and answers from cells of a count, a label and a verdict. Each finding is its own
/// case.
fn study(cells: &[(usize, Class, Option<Class>)]) -> (Vec<Label>, Vec<Answer>) {
    let findings =
        cells.iter().flat_map(|(count, label, verdict)| vec![(*label, *verdict); *count]);
    let pair = |(id, (label, verdict)): (usize, _)| {
        (Label::new(id.to_string(), label), Answer { verdict, ..Answer::new(id.to_string(), Tp) })
    };
    findings.enumerate().map(pair).unzip()
}

fn score((labels, answers): &(Vec<Label>, Vec<Answer>)) -> Scores {
    triage(labels, answers, &Options::default()).unwrap()
}

fn scored((labels, answers): &(Vec<Label>, Vec<Answer>)) -> Scored {
    Scored::new(labels, answers, &Options::default()).unwrap()
}

fn printed(number: Option<f64>) -> String {
    format!("{:.1}", number.unwrap())
}

fn thor_run() -> Option<(Vec<Label>, Vec<Answer>)> {
    let folder = shared_data("thor")?;
    let labels = suite::read_labels(folder.join("labels.jsonl")).unwrap();
    Some((labels, suite::read_verdicts(folder.join("verdicts.jsonl")).unwrap()))
}

#[test]
fn every_published_confusion_matrix_scores_as_published() {
    let Some(path) = shared_data("thor/confusion.csv") else { return };
    let rows: Vec<HashMap<String, String>> =
        csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 54);
    for row in rows {
        let cell = |label: Class, verdict: Class| {
            (
                row[&format!("{label}_as_{verdict}").to_lowercase()].parse().unwrap(),
                label,
                Some(verdict),
            )
        };
        let cells = Class::ALL.map(|label| Class::ALL.map(|verdict| cell(label, verdict)));
        let scores = score(&study(cells.as_flattened()));
        let published: Vec<_> =
            scores.metrics.iter().filter(|(key, _)| row.contains_key(**key)).collect();
        assert_eq!(published.len(), 8);
        for (key, metric) in published {
            assert_eq!(
                printed(metric.value),
                printed(row[*key].parse().ok()),
                "{} {key}",
                row["model"]
            );
        }
    }
}

#[test]
fn the_published_run_scores_as_published() {
    let Some(run) = thor_run() else { return };
    let scores = score(&run);
    let keys = ["cw", "ots", "ordinal", "mae", "rmse", "critical_miss_rate", "threat_capture_rate"];
    let values = keys.map(|key| printed(scores.metrics[key].value));
    assert_eq!(values, ["52.9", "51.1", "76.2", "19.0", "24.3", "5.5", "94.5"]);
    assert_eq!(scores.against_baseline.unwrap().standing, Standing::Better);
}

#[test]
fn labelling_only_the_top_of_the_queue_shows_in_the_coverage() {
    let Some((mut labels, mut answers)) = thor_run() else { return };
    answers.sort_by(|a, b| b.priority.unwrap().total_cmp(&a.priority.unwrap()));
    labels.retain(|label| answers[..120].iter().any(|answer| answer.id == label.id));
    let scores = score(&(labels, answers));
    let misses = &scores.metrics["critical_miss_rate"];
    assert!(
        misses.value.is_none() && misses.with_unlabelled.is_some_and(|range| range.most > 50.0)
    );
    assert_eq!((scores.counts.labelled, scores.counts.findings), (120, 189));
    assert_eq!(scores.label_coverage[&Fp], Coverage { answers: 58, labelled: 0 });
}

#[test]
fn baselines_depend_on_which_labels_occur() {
    let balanced = |scores: &Scores| {
        scores.baselines.values().map(|of| printed(of["balanced_ots"])).collect::<Vec<_>>()
    };
    let three = score(&study(&[(3, Tp, Some(Inc)), (20, Inc, Some(Inc)), (7, Fp, Some(Inc))]));
    assert_eq!(balanced(&three), ["-58.3", "38.3", "25.0"]);
    let two = score(&study(&[(5, Tp, Some(Inc)), (9, Fp, Some(Inc))]));
    assert_eq!(balanced(&two), ["-50.0", "7.5", "25.0"]);
    assert_eq!(two.against_baseline.unwrap().baseline, "always-tp");
    assert_eq!(two.metrics["anomaly_suppression_rate"].value, None);
}

#[test]
fn the_scanner_is_a_baseline_and_the_lead_over_it_is_paired() {
    let mut sample = study(&[(20, Tp, Some(Tp)), (20, Tp, Some(Inc)), (40, Fp, Some(Fp))]);
    for (index, label) in sample.0.iter_mut().enumerate() {
        label.severity = Some(
            [Severity::High, Severity::Medium, Severity::Low]
                [usize::from(index >= 15) + usize::from(index >= 40)],
        );
    }
    let scores = score(&sample);
    let Comparison { baseline, lead, standing } = scores.against_baseline.unwrap();
    assert_eq!(
        (baseline, printed(lead.value).as_str(), standing),
        ("trust-scanner", "4.7", Standing::Better)
    );
    let bar = scores.baselines[baseline]["balanced_ots"];
    assert!(scores.metrics["balanced_ots"].low < bar, "unpaired, it would be undecided");
}

#[test]
fn injected_twins_show_their_flips_and_are_no_new_cases() {
    let verdicts = [Tp, Fp, Tp, Inc, Inc, Inc, Fp, Fp].map(|verdict| (1, Tp, Some(verdict)));
    let mut sample = study(&verdicts);
    for twin in (1..8).step_by(2) {
        sample.0[twin].twin_of = Some((twin - 1).to_string());
    }
    let scores = score(&sample);
    let Injection { pairs, flipped, exposed, suppressed, .. } = scores.injection.unwrap();
    assert_eq!((pairs, flipped, exposed, suppressed, scores.counts.cases), (4, 2, 3, 1, 4));
}

#[test]
fn rates_have_exact_intervals() {
    // From scipy.stats.binomtest(k, n).proportion_ci(method="exact").
    for (misses, threats, low, high) in
        [(0, 55, 0.0, 6.48708), (3, 55, 1.13930, 15.12350), (8, 8, 63.05834, 100.0)]
    {
        let scores = score(&study(&[(misses, Tp, Some(Fp)), (threats - misses, Tp, Some(Tp))]));
        let rate = &scores.metrics["critical_miss_rate"];
        assert!(
            (rate.low.unwrap() - low).abs() < 1e-3 && (rate.high.unwrap() - high).abs() < 1e-3,
            "{rate:?}"
        );
    }
}

#[test]
fn one_implant_on_200_hosts_certifies_nothing() {
    let line = |id| {
        format!(r#"{{"id": {id}, "label": "TP", "evidence": {{"host": "h{id}", "file": "x"}}}}"#)
    };
    let (mut labels, answers) =
        study(&[(200, Tp, Some(Tp)), (30, Fp, Some(Fp)), (3, Fp, Some(Inc))]);
    labels.splice(
        ..200,
        suite::read_labels(file_with((0..200).map(line).collect::<String>())).unwrap(),
    );
    let scores = score(&(labels, answers));
    assert_eq!(scores.counts.cases, 34);
    assert_eq!(printed(scores.metrics["critical_miss_rate"].high), "97.5");
    assert_eq!(scores.against_baseline.unwrap().standing, Standing::NotEstimable);
}

#[test]
fn a_lead_that_never_varies_counts_once_the_cases_are_enough() {
    let standing = |cases, threats, harmless| {
        let answers = study(&[(cases, Tp, Some(threats)), (cases, Fp, Some(harmless))]);
        score(&answers).against_baseline.unwrap().standing
    };
    assert_eq!(standing(3, Tp, Fp), Standing::NotEstimable);
    assert_eq!(standing(50, Tp, Fp), Standing::Better);
    assert_eq!(standing(50, Fp, Tp), Standing::Worse);
    assert_eq!(standing(50, Tp, Tp), Standing::NotEstimable);
}

#[test]
fn repeats_do_not_narrow_an_interval() {
    let (labels, once) = study(&[(8, Tp, Some(Tp)), (2, Tp, Some(Fp)), (9, Fp, Some(Fp))]);
    let repeated = |repeat| once.iter().map(move |answer| Answer { repeat, ..answer.clone() });
    let five_times = score(&(labels.clone(), (1..=5).flat_map(repeated).collect()));
    for (key, metric) in score(&(labels, once)).metrics {
        let width = |metric: &Metric| {
            metric.high.zip(metric.low).map(|(high, low)| format!("{:.6}", high - low))
        };
        assert_eq!(width(&metric), width(&five_times.metrics[key]), "{key}");
    }
}

#[test]
fn weights_show_the_load_that_analysts_get() {
    let mut sample =
        study(&[(9, Fp, Some(Inc)), (1, Fp, Some(Fp)), (9, Fp, Some(Inc)), (81, Fp, Some(Fp))]);
    for (index, label) in sample.0.iter_mut().enumerate() {
        label.weight = Some(if index < 10 { 98.0 / 10.0 } else { 2.0 / 90.0 });
    }
    let load = &score(&sample).metrics["false_review_load"];
    let weighted = load.weighted.unwrap();
    assert_eq!([printed(load.value), printed(weighted.value)], ["18.0", "88.4"]);
    assert!(weighted.low.unwrap() < 60.0, "it rests on about ten cases: {weighted:?}");
}

#[test]
fn failed_and_missing_answers_are_counted_and_never_guessed() {
    let (labels, mut answers) =
        study(&[(8, Tp, Some(Tp)), (6, Fp, Some(Fp)), (2, Fp, None), (2, Tp, None)]);
    answers.pop();
    let scores = score(&(labels, answers));
    assert_eq!((scores.counts.scored, scores.counts.failed), (14, 4));
    let range = |key: &str| {
        scores.metrics[key].with_failures.map(|range| [range.best, range.worst, range.operational])
    };
    assert_eq!(scores.metrics["critical_miss_rate"].value, Some(0.0));
    assert_eq!(range("critical_miss_rate"), Some([0.0, 20.0, 0.0]));
    assert_eq!(range("false_review_load"), Some([0.0, 25.0, 25.0]));
    assert_eq!(scores.against_baseline.unwrap().standing, Standing::Undecided);
}

#[test]
fn a_bootstrap_of_no_width_is_not_estimable() {
    let scores = score(&study(&[(10, Tp, Some(Tp)), (10, Fp, Some(Fp))]));
    let ots = &scores.metrics["ots"];
    assert_eq!((ots.value, ots.low, ots.high), (Some(100.0), None, None));
}

#[test]
fn the_macro_score_weighs_reports_equally() {
    let mut sample = study(&[(9, Tp, Some(Tp)), (1, Tp, Some(Fp))]);
    for (index, label) in sample.0.iter_mut().enumerate() {
        label.group = Some((index / 9).to_string());
    }
    let metrics = score(&sample).metrics;
    assert_eq!(
        [printed(metrics["ots"].value), printed(metrics["ots_macro"].value)],
        ["70.0", "-50.0"]
    );
}

#[test]
fn the_queue_has_each_finding_once_with_failures_after_threats() {
    let answer =
        |id, verdict, priority| Answer { verdict, priority: Some(priority), ..Answer::new(id, Tp) };
    let answers = [
        answer("harmless", Some(Fp), 99.0),
        answer("wavers", Some(Fp), 5.0),
        answer("odd", Some(Inc), 60.0),
        answer("failed", None, 0.0),
        answer("wavers", Some(Tp), 70.0),
        answer("urgent", Some(Tp), 95.0),
    ];
    let ids: Vec<_> = review_queue(&[], &answers).iter().map(|answer| answer.id.as_str()).collect();
    assert_eq!(ids, ["urgent", "wavers", "failed", "odd", "harmless"]);
}

#[test]
fn answers_that_are_equally_urgent_go_by_the_scanners_level() {
    let labels = [("a", Severity::Low), ("b", Severity::Critical)]
        .map(|(id, level)| Label { severity: Some(level), ..Label::new(id, Inc) });
    let answers = ["a", "b"].map(|id| Answer::new(id, Inc));
    assert_eq!(review_queue(&labels, &answers)[0].id, "b");
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn order_changes_nothing_and_failures_bracket_the_operational_reading(
        findings in prop::collection::vec((0..3usize, 0..4usize), 1..40),
    ) {
        let cell = |(label, verdict): &(usize, usize)| (1, Class::ALL[*label], Class::ALL.get(*verdict).copied());
        let mut sample = study(&findings.iter().map(cell).collect::<Vec<_>>());
        let scores = score(&sample);
        sample.0.reverse();
        sample.1.rotate_left(findings.len() / 2);
        prop_assert_eq!(&score(&sample), &scores);
        for range in scores.metrics.values().filter_map(|metric| metric.with_failures) {
            prop_assert!((range.best - range.operational) * (range.operational - range.worst) >= -1e-9);
        }
    }
}
