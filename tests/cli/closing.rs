//! `calibrate`, policies and spot checks.

use serde_json::{Value, json};

use crate::{
    made::{routine, said},
    outside::perfect,
    support::{Desk, Finished, assert_contains},
};

pub fn remove_labels(desk: &Desk) {
    desk.write_lines(
        "suite.jsonl",
        desk.lines("suite.jsonl")
            .into_iter()
            .map(|finding| json!({"id": finding["id"], "evidence": finding["evidence"]})),
    );
}

/// A desk with the run q8, which is right about 58 threats: one too few for a bound of 5%.
fn with_58_threats() -> Desk {
    let desk = Desk::with_history([58, 5, 20]);
    desk.make_rung(8, 0);
    desk
}

#[test]
fn too_few_threats_certify_nothing() {
    let desk = with_58_threats();
    let page =
        desk.call("calibrate q8 --max-miss 5 --confidence 95 --out policy.json").exits(1).page();
    assert_contains(&page, "takes 59 separate threats with none closed, and the labels give 58");
    assert!(!desk.path("policy.json").exists());
}

#[test]
fn too_many_candidates_certify_nothing() {
    let desk = with_58_threats();
    desk.make_rung(4, 0);
    desk.call("calibrate q8 --max-miss 6").exits(0);
    assert_eq!(desk.call("calibrate q8 q4 --max-miss 6 --json").exits(1).json()["candidates"], 2);
    desk.call("calibrate q8 --max-miss 6 --candidates 20").exits(1);
}

#[test]
fn a_confidence_that_is_given_as_a_fraction_is_refused() {
    with_58_threats().call("calibrate q8 --confidence 0.95").refuses(&["percentage"]);
}

#[test]
fn a_policy_replaces_no_other_kind_of_file() {
    with_58_threats()
        .call("calibrate q8 --max-miss 6 --out suite.jsonl")
        .refuses(&["is no policy"]);
}

/// Certifies the run q8 into `policy.json`. Returns the desk and what `calibrate` printed.
fn certify() -> (Desk, Value) {
    let desk = Desk::with_history([59, 5, 20]);
    desk.make_rung(8, 0);
    let result = desk
        .call("calibrate q8 --max-miss 5 --check-share 0 --out policy.json --json")
        .exits(0)
        .json();
    (desk, result)
}

/// Adds the run `later`, by other weights than q8's. Five of its findings have a precedent, and
/// the others are of a new rule.
fn make_later_run(desk: &Desk) {
    let finding = |id: usize| {
        let mut evidence = routine(100 + id);
        if id >= 5 {
            evidence["rule"] = json!("new");
        }
        let duplicates = match id {
            0 => {
                json!([{"id": "copy", "host": "web", "time": evidence["time"], "same_text": true}, {"id": "alike"}])
            }
            _ => json!([]),
        };
        json!({"id": format!("n{id}"), "evidence": evidence, "duplicates": duplicates})
    };
    desk.write_lines("suite.jsonl", (0..20).map(finding));
    desk.make_run("later", |place, _| {
        let mut answer = match place {
            0 => said("FP", 0.887),
            1 => said("FP", 0.886),
            2 => said("TP", 0.1),
            3 => json!({"error": "x"}),
            _ => said("FP", 1.0),
        };
        answer["truncated"] = match place {
            4 => json!({"kept_characters": 1, "of_characters": 2}),
            _ => Value::Null,
        };
        answer
    });
}

/// Applies q8's policy to the run `later`, as if q8's weights had made it on a newer build and a
/// GPU.
fn decide_later_run() -> Finished {
    let (desk, _) = certify();
    make_later_run(&desk);
    desk.edit("later/run.json", |run| {
        run["identity"]["weights_sha256"] = json!("q8");
        run["identity"]["engine_build"] = json!("newer");
    });
    desk.edit("later/segments.jsonl", |segment| segment["placement"]["gpu"] = json!("a card"));
    desk.call("score later --policy policy.json --per-finding").exits(1)
}

#[test]
fn a_perfect_run_is_certified_to_close_every_harmless_finding() {
    let (_, result) = certify();
    assert_eq!(result["certified"]["threshold"], 0.887);
    assert_eq!(result["certified"]["closed"], 20);
    assert_eq!(result["auroc"], json!(1.0));
}

#[test]
fn a_policy_refuses_a_run_of_other_weights() {
    let (desk, _) = certify();
    make_later_run(&desk);
    desk.call("score later --policy policy.json").refuses(&["the weights"]);
}

#[test]
fn a_policy_closes_no_error_truncated_finding_or_unseen_rule() {
    let lines: Vec<_> = decide_later_run()
        .json_lines()
        .iter()
        .map(|line| format!("{} {} {}", line["id"], line["action"], line["why"]).replace('"', ""))
        .collect();
    let expected = [
        "n0 close at_threshold",
        "copy close at_threshold",
        "alike review other_text",
        "n1 review below_threshold",
        "n2 escalate below_threshold",
        "n3 review error",
        "n4 review truncated",
        "n5 review unseen_rule",
    ];
    assert_eq!(lines[..8], expected);
}

#[test]
fn a_policy_warns_where_it_closes_far_less_than_its_replay() {
    assert_contains(&decide_later_run().stderr, "no label for the rules of 15 findings");
}

#[test]
fn a_policy_has_no_warning_for_the_run_that_certified_it() {
    let (desk, _) = certify();
    let summary = desk.call("score q8 --policy policy.json --json").exits(0).json();
    assert_eq!(summary["policy"]["warnings"], json!([]));
}

#[test]
fn a_policy_whose_threshold_was_lowered_is_refused() {
    let (desk, _) = certify();
    desk.edit("policy.json", |policy| policy["threshold"] = json!(0.5));
    desk.call("score q8 --policy policy.json").refuses(&["policy.json", "lowered"]);
}

/// These steps share one test because the policy takes a run of the real model to make.
#[test]
fn a_real_run_exports_its_decisions_and_refuses_another_setting_before_it_starts() {
    let desk = Desk::with_history([0, 0, 3]);
    desk.write_long_prompt();
    desk.run("--mode verdict").exits(0);
    let mut chances = Vec::from_iter(
        desk.verdicts().iter().map(|record| record["probabilities"]["FP"].as_f64().unwrap()),
    );
    chances.sort_by(f64::total_cmp);
    let threshold = chances[0].midpoint(chances[1]);
    desk.call(&format!("calibrate out --threshold {threshold} --check-share 0 --out policy.json"))
        .exits(0);
    std::fs::remove_dir_all(desk.path("out")).unwrap();
    desk.run("--mode full --policy policy.json").refuses(&["the setting mode"]);
    assert!(!desk.path("out").exists());
    assert_contains(&desk.run("--policy policy.json").exits(0).page(), "2 close");
    assert_eq!(
        desk.lines("out/decisions.jsonl").iter().filter(|line| line["action"] == "close").count(),
        2
    );
    assert_eq!(desk.call("label --spot-check out --json").json()["closed_findings"], 2);
}

const SPOT_CHECK: &str = "label --spot-check night --policy policy.json --json";

/// Draws a spot check from a run whose first 300 of 400 findings are closed.
/// Returns the desk and the places of the drawn findings.
fn draw_spot_check() -> (Desk, Vec<usize>) {
    let desk = Desk::with_cases([59, 0, 20]);
    desk.answer("suite.jsonl", "out", perfect);
    desk.call("calibrate out --close-unfamiliar --max-close 100 --out policy.json").exits(0);
    let finding =
        |id: usize| json!({"id": format!("f{id}"), "evidence": {"rule": "r", "file": id}});
    desk.write_lines("night.jsonl", (0..400).map(finding));
    desk.answer("night.jsonl", "night", |finding| {
        said("FP", if finding["evidence"]["file"].as_u64() < Some(300) { 0.95 } else { 0.6 })
    });
    desk.call(&format!("{SPOT_CHECK} --export sheet.csv")).exits(0);
    let sheet = desk.read("sheet.csv");
    let place_in = |row: &str| row.split('"').nth(1).unwrap()[1..].parse().unwrap();
    let places = sheet.lines().skip(1).map(place_in).collect();
    (desk, places)
}

fn label_spot_check(desk: &Desk, places: &[usize], label: &str) -> Finished {
    let rows: String = places.iter().map(|place| format!("f{place},{label}\n")).collect();
    desk.write("done.csv", format!("id,label\n{rows}"));
    desk.call(&format!("{SPOT_CHECK} --import done.csv"))
}

#[test]
fn a_spot_check_draws_from_all_closed_findings_and_no_others() {
    let (_, places) = draw_spot_check();
    assert_eq!(places.len(), 59);
    assert!(places.iter().all(|place| *place < 300), "{places:?}");
    assert!(places.iter().any(|place| *place > 250), "{places:?}");
}

#[test]
fn a_spot_check_counts_a_skipped_or_inconclusive_finding_as_a_threat() {
    let (desk, places) = draw_spot_check();
    let (first, others) = places.split_at(1);
    let bound = |finished: Finished| format!("{:.2}", finished.json()["bound"].as_f64().unwrap());
    assert_eq!(bound(label_spot_check(&desk, others, "FP").exits(1)), "7.79");
    assert_eq!(bound(label_spot_check(&desk, first, "Inc").exits(1)), "7.79");
    assert_eq!(bound(label_spot_check(&desk, first, "FP").exits(0)), "4.95");
}

#[test]
fn the_labels_of_a_spot_check_are_no_random_sample_of_the_run() {
    let (desk, places) = draw_spot_check();
    label_spot_check(&desk, &places, "FP").exits(0);
    desk.call("score night --labels night/spot-check.labels.jsonl --require ots>0")
        .refuses(&["random"]);
}
