//! `calibrate`, policies and spot checks.

use serde_json::{Value, json};

use crate::{made::said, support::Desk};

fn without_labels(desk: &Desk) {
    desk.write_lines(
        "suite.jsonl",
        desk.lines("suite.jsonl")
            .into_iter()
            .map(|finding| json!({"id": finding["id"], "evidence": finding["evidence"]})),
    );
}

#[test]
fn too_few_threats_or_too_many_candidates_certify_nothing() {
    let desk = Desk::with_labels([58, 5, 20]);
    desk.make_rung(8, 0);
    let page =
        desk.call("calibrate q8 --max-miss 5 --confidence 95 --out policy.json").exits(1).page();
    assert!(
        page.contains("takes 59 separate threats with none closed, and the labels give 58"),
        "{page}"
    );
    assert!(!desk.path("policy.json").exists());
    desk.make_rung(4, 0);
    desk.call("calibrate q8 --max-miss 6").exits(0);
    assert_eq!(desk.call("calibrate q8 q4 --max-miss 6 --json").exits(1).json()["candidates"], 2);
    desk.call("calibrate q8 --max-miss 6 --candidates 20").exits(1);
    desk.call("calibrate q8 --confidence 0.95").refuses(&["percentage"]);
    desk.call("calibrate q8 --max-miss 6 --out suite.jsonl").refuses(&["is no policy"]);
}

#[test]
fn a_policy_closes_no_error_truncated_finding_or_unseen_rule() {
    let desk = Desk::with_labels([59, 5, 20]);
    desk.make_rung(8, 0);
    let result = desk.call("calibrate q8 --check-share 0 --out policy.json --json").exits(0).json();
    assert_eq!(
        (&result["certified"]["threshold"], &result["certified"]["closed"], &result["auroc"]),
        (&json!(0.887), &json!(20), &json!(1.0))
    );

    let finding = |id: usize| json!({"id": format!("n{id}"), "evidence": {"rule": if id < 5 { "r" } else { "new" }, "n": id}, "duplicates": if id == 0 { json!([{"id": "copy", "same_text": true}, {"id": "alike"}]) } else { json!([]) }});
    desk.write_lines("suite.jsonl", (0..20).map(finding));
    desk.make_run("later", |place, _| {
        let mut answer =
            [said("FP", 0.887), said("FP", 0.886), said("TP", 0.1), json!({"error": "x"})]
                .get(place)
                .cloned()
                .unwrap_or(said("FP", 1.0));
        answer["truncated"] = if place == 4 {
            json!({"kept_characters": 1, "of_characters": 2})
        } else {
            Value::Null
        };
        answer
    });
    desk.call("score later --policy policy.json").refuses(&["the weights"]);
    desk.edit("later/run.json", |run| {
        (run["identity"]["weights_sha256"], run["identity"]["engine_build"]) =
            (json!("q8"), json!("newer"))
    });
    desk.edit("later/segments.jsonl", |segment| segment["placement"]["gpu"] = json!("a card"));
    let decided = desk.call("score later --policy policy.json --per-finding").exits(1);
    let lines: Vec<_> = decided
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
    assert!(decided.stderr.contains("mix of findings"), "{}", decided.stderr);
    assert_eq!(
        desk.call("score q8 --policy policy.json --json").exits(0).json()["policy"]["warnings"],
        json!([])
    );

    desk.edit("policy.json", |policy| policy["threshold"] = json!(0.5));
    desk.call("score q8 --policy policy.json").refuses(&["policy.json", "lowered"]);
}

#[test]
fn a_real_run_exports_its_decisions_and_refuses_another_setting_before_it_starts() {
    let desk = Desk::with_labels([0, 0, 3]);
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
    assert!(desk.run("--policy policy.json").exits(0).page().contains("2 close"));
    assert_eq!(
        desk.lines("out/decisions.jsonl").iter().filter(|line| line["action"] == "close").count(),
        2
    );
    assert_eq!(desk.call("label --spot-check out --json").json()["closed_cases"], 2);
}

#[test]
fn a_spot_check_draws_only_closed_findings_and_counts_skipped_ones_as_threats() {
    let desk = Desk::with_labels([0, 0, 400]);
    without_labels(&desk);
    desk.make_run("night", |place, _| said("FP", if place < 300 { 0.95 } else { 0.6 }));
    desk.call("calibrate night --threshold 0.9 --out policy.json").exits(0);
    let check = "label --spot-check night --policy policy.json --json";
    desk.call(&format!("{check} --export sheet.csv")).exits(0);
    let sheet = std::fs::read_to_string(desk.path("sheet.csv")).unwrap();
    let ids: Vec<usize> = sheet
        .lines()
        .skip(1)
        .map(|line| line.split('"').nth(1).unwrap()[1..].parse().unwrap())
        .collect();
    assert!(ids.len() == 59 && ids.iter().all(|id| *id < 300) && ids.iter().any(|id| *id > 250));

    let import = |ids: &[usize], label| {
        desk.write(
            "done.csv",
            ids.iter().fold("id,label\n".to_owned(), |text, id| format!("{text}f{id},{label}\n")),
        );
        desk.call(&format!("{check} --import done.csv"))
    };
    let bound = |result: Value| format!("{:.2}", result["bound"].as_f64().unwrap());
    assert_eq!(bound(import(&ids[1..], "FP").exits(1).json()), "7.79");
    assert_eq!(bound(import(&ids[..1], "Inc").exits(1).json()), "7.79");
    assert_eq!(bound(import(&ids[..1], "FP").exits(0).json()), "4.95");
    // They are a draw from the closed findings only.
    desk.call("score night --labels night/spot-check.labels.jsonl --require ots>0")
        .refuses(&["random"]);
}
