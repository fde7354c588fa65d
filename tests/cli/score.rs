//! `score` on a file of labels and a file of verdicts.

use serde_json::json;

use crate::support::{Desk, assert_contains};

const SCORE: &str = "score --labels labels.jsonl --verdicts verdicts.jsonl";

fn label_of(id: usize) -> &'static str {
    ["TP", "Inc", "FP"][id % 3]
}

/// A desk with 30 weighted labels, and verdicts for the first `answered` of them.
fn with_verdicts(answered: usize, verdict_of: impl Fn(usize) -> &'static str) -> Desk {
    let desk = Desk::new();
    desk.write_lines(
        "labels.jsonl",
        (0..30).map(|id| json!({"id": id, "label": label_of(id), "weight": id + 1})),
    );
    desk.write_lines(
        "verdicts.jsonl",
        (0..answered).map(|id| json!({"id": id, "verdict": verdict_of(id)})),
    );
    desk
}

fn with_nearly_right_verdicts() -> Desk {
    with_verdicts(30, |id| if id < 3 { "Inc" } else { label_of(id) })
}

#[test]
fn nearly_right_verdicts_are_said_to_beat_the_baseline() {
    let desk = with_nearly_right_verdicts();
    let page = desk.call(SCORE).exits(0).page();
    assert_contains(&page, "The model beats the best baseline, always-inc");
    assert_contains(&page, "weighted");
    let metrics = &desk.call(&format!("{SCORE} --json")).json()["metrics"];
    assert_eq!(metrics["false_review_load"]["value"], 10.0);
}

#[test]
fn verdicts_without_confidences_have_no_confidence_weighted_score() {
    let scores = with_nearly_right_verdicts().call(&format!("{SCORE} --json")).json();
    assert_eq!(
        scores["metrics"]["cw"],
        json!({"value": null, "low": null, "high": null, "weighted": {"value": null, "low": null, "high": null}})
    );
}

#[test]
fn verdicts_that_equal_the_baseline_are_said_not_to_beat_it() {
    assert_contains(&with_verdicts(30, |_| "Inc").call(SCORE).page(), "does not beat");
}

#[test]
fn missing_verdicts_are_counted_as_the_worst_case() {
    let page = with_verdicts(18, label_of).call(SCORE).exits(1).page();
    assert_contains(&page, "INCOMPLETE, 18 of 30");
    assert_contains(&page, "not shown to beat");
    assert_contains(&page, "worst case");
}

#[test]
fn partial_and_two_class_labels_are_called_out() {
    let desk = Desk::new();
    desk.write_lines(
        "labels.jsonl",
        [json!({"id": 0, "label": "TP"}), json!({"id": 1, "label": "FP"})],
    );
    desk.write_lines(
        "verdicts.jsonl",
        (0..5).map(|id| json!({"id": id, "verdict": if id < 2 { "TP" } else { "FP" }})),
    );
    let page = desk.call(SCORE).exits(0).page();
    assert_contains(&page, "Only 2 of 5 findings");
    assert_contains(&page, "0 of 3 FP");
    assert_contains(&page, "labelled Inc, so");
}

#[test]
fn hostile_ids_and_reasons_stay_text_in_the_terminal() {
    let desk = Desk::new();
    let hostile = format!("\u{1b}]0;x\u{7}\u{202e}\r\n{}", "long ".repeat(99));
    desk.write_lines("labels.jsonl", [json!({"id": hostile})]);
    desk.write_lines(
        "verdicts.jsonl",
        [json!({"id": hostile, "verdict": "TP", "reason": hostile})],
    );
    let finished = desk.call(SCORE).exits(0);
    assert_contains(&finished.page(), r"\u{1b}]0;x");
    assert!(!finished.stdout.contains(['\u{1b}', '\u{7}', '\u{202e}', '\r']));
}
