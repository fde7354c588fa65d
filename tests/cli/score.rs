use serde_json::json;

use crate::support::Desk;

const SCORE: &str = "score --labels labels.jsonl --verdicts verdicts.jsonl";

#[test]
fn verdicts_from_elsewhere_are_scored_and_the_result_is_put_in_words() {
    let desk = Desk::new();
    let label = |id: usize| ["TP", "Inc", "FP"][id % 3];
    desk.write_lines(
        "labels.jsonl",
        (0..30).map(|id| json!({"id": id, "label": label(id), "weight": id + 1})),
    );
    let answer = |verdict: &dyn Fn(usize) -> &'static str, count| {
        desk.write_lines(
            "verdicts.jsonl",
            (0..count).map(|id| json!({"id": id, "verdict": verdict(id)})),
        );
    };

    answer(&|id| if id < 3 { "Inc" } else { label(id) }, 30);
    let page = desk.call(SCORE).exits(0).page();
    assert!(
        page.contains("The model beats the best baseline, always-inc") && page.contains("weighted")
    );
    let metrics = &desk.call(&format!("{SCORE} --json")).json()["metrics"];
    assert_eq!(metrics["false_review_load"]["value"], 10.0);
    assert_eq!(
        metrics["cw"],
        json!({"value": null, "low": null, "high": null, "weighted": {"value": null, "low": null, "high": null}})
    );

    answer(&|_| "Inc", 30);
    assert!(desk.call(SCORE).page().contains("does not beat"));
    answer(&label, 18);
    let page = desk.call(SCORE).exits(1).page();
    assert!(
        page.contains("INCOMPLETE, 18 of 30")
            && page.contains("not shown to beat")
            && page.contains("worst case")
    );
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
    assert!(
        page.contains("Only 2 of 5 findings")
            && page.contains("0 of 3 FP")
            && page.contains("labelled Inc, so")
    );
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
    assert!(finished.page().contains(r"\u{1b}]0;x"));
    assert!(!finished.stdout.contains(['\u{1b}', '\u{7}', '\u{202e}', '\r']));
}
