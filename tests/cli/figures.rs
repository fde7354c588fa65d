//! A figure says only what the data bear.

use serde_json::{Value, json};

use crate::{
    made::said,
    outside::right,
    support::{Desk, assert_contains, assert_lacks, shared_data},
};

#[test]
fn a_gate_judges_the_bound_unless_the_estimate_is_asked_for() {
    let gates = "--require critical_miss_rate<=5,balanced_ots>=50";
    for (threats, code) in [(1, 1), (58, 1), (59, 0)] {
        let desk = Desk::with_labels([threats, 0, 60]);
        desk.make_run("out", right);
        desk.call(&format!("score out {gates}")).exits(code);
        desk.call(&format!("score out {gates} --on-estimate")).exits(0);
    }
}

#[test]
fn a_limit_on_the_drop_judges_the_bound_unless_the_estimate_is_asked_for() {
    let desk = Desk::with_labels([10, 0, 10]);
    desk.make_rung(8, 0);
    desk.make_rung(4, 0);
    desk.call("compare q4 --baseline q8 --max-drop 2").exits(1);
    desk.call("compare q4 --baseline q8 --max-drop 2 --on-estimate").exits(0);
}

#[test]
fn runs_are_ranked_and_recommended_on_what_the_analysts_would_get() {
    let desk = Desk::with_labels([200, 0, 100]);
    // The first hundred threats stand for a common rule, and the rest for rare ones.
    desk.edit_lines("suite.jsonl", |finding| {
        let place: usize = finding["id"].as_str().unwrap()[1..].parse().unwrap();
        finding["weight"] = json!(if place < 100 { 100 } else { 1 });
    });
    desk.make_run("common", |place, label| right(place, if place < 20 { "FP" } else { label }));
    desk.make_run("rare", |place, label| {
        right(place, if (100..160).contains(&place) { "FP" } else { label })
    });
    let page = desk.call("compare common rare --baseline common").exits(0).page();
    assert_contains(&page, "the best choice is rare");
    assert_contains(&page, "rare is better than common");
}

#[test]
fn a_smoke_test_or_an_incomplete_run_is_never_the_best() {
    let desk = Desk::with_labels([100, 0, 100]);
    desk.make_run("smoke", right);
    desk.edit("smoke/run.json", |run| run["model"]["smoke_test"] = json!(true));
    desk.make_run("cut", |place, label| {
        if place == 0 {
            json!({"error": "died", "error_kind": "engine_abort"})
        } else {
            right(place, label)
        }
    });
    desk.make_run("poor", |_, _| said("FP", 0.9));
    for (runs, words) in [
        ("smoke", "Every complete run is of a smoke test"),
        ("smoke cut poor", "leaving out incomplete runs and smoke tests, is that of poor"),
    ] {
        let page = desk.call(&format!("compare {runs}")).exits(0).page();
        assert_contains(&page, words);
        assert_lacks(&page, "best choice");
    }
}

#[test]
fn labels_for_the_top_of_the_queue_give_a_range_that_holds_the_truth() {
    let Some(thor) = shared_data("thor") else { return };
    let desk = Desk::new();
    for file in ["labels.jsonl", "verdicts.jsonl"] {
        std::fs::copy(thor.join(file), desk.path(file)).unwrap();
    }
    let mut queue = desk.lines("verdicts.jsonl");
    queue.sort_by_key(|answer| -answer["priority"].as_i64().unwrap());
    let is_at_top = |label: &Value| queue[..120].iter().any(|answer| answer["id"] == label["id"]);
    desk.write_lines("top.jsonl", desk.lines("labels.jsonl").into_iter().filter(is_at_top));
    let score = "score --labels top.jsonl --verdicts verdicts.jsonl --json";
    let scores = desk.call(score).exits(0).json();
    let misses = &scores["metrics"]["critical_miss_rate"];
    assert_eq!(scores["against_baseline"]["standing"], "undecided");
    assert_eq!(misses["value"], Value::Null);
    assert_eq!(misses["with_unlabelled"]["least"], json!(0.0));
    assert!(misses["with_unlabelled"]["most"].as_f64().unwrap() > 5.5);
    assert_eq!(
        desk.call(&format!("{score} --drawn-at-random")).json()["metrics"]["critical_miss_rate"]["value"],
        0.0
    );
}

/// Returns the metric `cw` of verdicts that have these two confidences in turn.
fn confidence_weighted_score(confidences: [f64; 2]) -> Value {
    let desk = Desk::with_labels([3, 0, 3]);
    desk.write_verdicts(
        "v.jsonl",
        |place, _| json!({"verdict": "TP", "confidence": confidences[place % 2]}),
    );
    let mut scores =
        desk.call("score --labels suite.jsonl --verdicts v.jsonl --json").exits(0).json();
    scores["metrics"]["cw"]["value"].take()
}

#[test]
fn confidences_from_zero_to_one_score_as_percentages_do() {
    assert_eq!(confidence_weighted_score([0.75, 1.0]), confidence_weighted_score([75.0, 100.0]));
}

#[test]
fn confidences_are_scored_only_if_their_scale_is_clear() {
    assert!(confidence_weighted_score([75.0, 1.0]).is_number());
    assert!(confidence_weighted_score([0.0, 1.0]).is_null());
}

#[test]
fn repeats_that_agree_by_construction_are_not_called_stable() {
    let desk = Desk::with_suite(2);
    let summary = desk.run("--mode verdict --repeats 3 --json").exits(0).json();
    assert_eq!(summary["repeatability"], Value::Null);
    assert_contains(&summary["notes"].to_string(), "--cold-repeats");
}

#[test]
fn a_file_that_was_asked_otherwise_is_no_rung() {
    for key in ["prompt_sha256", "template_sha256"] {
        let desk = Desk::with_labels([400, 0, 400]);
        desk.make_rung(8, 0);
        desk.make_rung(4, 0);
        let ladder =
            || desk.call("compare q4 --baseline q8 --json").exits(0).json()["damage"][0].take();
        assert_eq!(ladder()["smallest_no_worse"], "q4");
        desk.edit("q4/run.json", |run| run["identity"][key] = json!("other"));
        let damage = ladder();
        assert_eq!(damage["smallest_no_worse"], Value::Null);
        assert_eq!(damage["runs"][0]["standing"], "asked_otherwise");
    }
}

#[test]
fn a_machine_that_failed_findings_is_not_said_to_keep_up() {
    let desk = Desk::new();
    std::fs::copy(
        concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/bench-format-2.json"),
        desk.path("m.json"),
    )
    .unwrap();
    assert_contains(&desk.call("compare m.json --need 1/day").exits(0).page(), "keeps up");
    desk.edit("m.json", |benchmark| benchmark["failed"] = json!(6));
    let study = desk.call("compare m.json --need 1/day --json").exits(0).json();
    assert_eq!(study["machines"][0]["need"], Value::Null);
    assert_eq!(study["choices"], json!([]));
    assert_contains(&study["notes"].to_string(), "6 findings got no answer");
}
