//! `compare`: leaderboards, ladders of quantizations, and gates.

use serde_json::{Value, json};

use crate::{
    closing::remove_labels,
    made::said,
    support::{Desk, assert_contains, assert_lacks, skip},
};

fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[key]).collect()
}

#[test]
fn the_published_results_have_the_leaders_that_the_rules_give() {
    let Ok(text) = std::fs::read_to_string("../shared/data/thor/confusion.csv") else {
        return skip("../shared/data/thor is absent");
    };
    let desk = Desk::with_labels([55, 37, 97]);
    let mut names = Vec::new();
    for row in text.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
        let verdicts = row[2..11]
            .iter()
            .zip(["TP", "Inc", "FP"].into_iter().cycle())
            .flat_map(|(count, verdict)| vec![verdict; count.parse().unwrap()]);
        let verdicts: Vec<_> = verdicts.collect();
        assert_eq!(verdicts.len(), 189, "{}", row[0]);
        desk.make_run(row[0], |place, _| json!({"verdict": verdicts[place]}));
        let tier = match row[1] {
            "closed_source" => "vendor",
            "open_source_pro" => "professional",
            _ => "consumer",
        };
        desk.edit(&format!("{}/segments.jsonl", row[0]), |segment| segment["tier"] = json!(tier));
        names.push(row[0]);
    }
    let result = desk.call(&format!("compare --json {}", names.join(" "))).exits(0).json();
    let leaders: Vec<_> = column(&result["boards"][0]["leaders"], "run")
        .iter()
        .map(|run| run.as_str().unwrap_or("none"))
        .collect();
    // Each profile overall, and then for vendors, professional and consumer hardware.
    assert_eq!(
        leaders,
        [
            "gemini-3.7-flash",
            "gemini-3.7-flash",
            "glm-5.1",
            "gemma4-26b-a4b",
            "gemini-3.7-flash",
            "gemini-3.7-flash",
            "glm-5.1",
            "gemma4-26b-a4b",
            "qwen3.6-max",
            "qwen3.6-max",
            "kimi-k2.6",
            "qwen3.5-9b"
        ]
    );
    assert_eq!(result["boards"][0]["leaders"][0]["standing"], "met_on_estimate");
}

/// A desk with the runs q8, q6 and q2, which dismiss 0, 1 and 30 threats, and the incomplete `cut`.
fn with_four_runs() -> Desk {
    let desk = Desk::with_labels([100, 10, 40]);
    desk.make_rung(8, 0);
    desk.make_rung(6, 1);
    desk.make_rung(2, 30);
    desk.make_run(
        "cut",
        |place, label| if place == 149 { json!({"error": "x"}) } else { said(label, 0.5) },
    );
    desk
}

/// Returns the rows of the leaderboard of `with_four_runs`, where q8 is named twice and has a
/// price.
fn leaderboard(desk: &Desk) -> Value {
    let mut result = desk.call("compare q2 cut q6 q8 ./q8 --price q8=1000 --json").exits(0).json();
    result["boards"][0]["runs"].take()
}

#[test]
fn an_incomplete_run_is_ranked_last() {
    let desk = with_four_runs();
    assert_eq!(column(&leaderboard(&desk), "name"), ["q8", "q6", "q2", "cut"]);
    let page = desk.call("compare q2 cut q6 q8").exits(0).page();
    assert_contains(&page, "as incomplete: cut.");
    assert_contains(&page, "cut (INCOMPLETE)");
}

#[test]
fn nearly_equal_runs_are_not_told_apart() {
    let desk = with_four_runs();
    assert_eq!(leaderboard(&desk)[0]["not_apart_from"], json!([2, 4]));
    let page = desk.call("compare q2 cut q6 q8").exits(0).page();
    assert_contains(&page, "it is too close to call between q8 and q6");
}

#[test]
fn a_leaderboard_shows_a_baseline() {
    assert_contains(&with_four_runs().call("compare q2 cut q6 q8").exits(0).page(), "always-inc");
}

#[test]
fn a_leaderboard_has_the_metrics_that_score_gives() {
    let desk = with_four_runs();
    assert_eq!(leaderboard(&desk)[0]["metrics"], desk.call("score q8 --json").json()["metrics"]);
}

#[test]
fn a_price_gives_a_run_its_cost_of_purchase() {
    assert_eq!(leaderboard(&with_four_runs())[0]["speed"][0]["cost"]["covers"], "purchase");
}

#[test]
fn only_complete_runs_with_few_misses_meet_the_safety_profile() {
    let runs = leaderboard(&with_four_runs());
    let safety: Vec<_> =
        column(&runs, "profiles").iter().map(|profiles| &profiles[0]["standing"]).collect();
    assert_eq!(safety, ["met_on_bound", "met_on_bound", "not_met", "not_met"]);
}

#[test]
fn a_run_that_meets_no_profile_is_not_recommended() {
    assert_contains(&with_four_runs().call("compare q2").exits(0).page(), "no run is recommended");
}

#[test]
fn criteria_that_were_saved_on_windows_are_applied() {
    let desk = with_four_runs();
    desk.write(
        "own.toml",
        "\u{feff}[[profile]]\r\nname = 'lax'\r\nrequire = ['critical_miss_rate <= 30%']\r\n",
    );
    let page = desk.call("compare q2 --criteria own.toml").exits(0).page();
    assert_contains(&page, "meets the requirements called \"lax\"");
}

#[test]
fn criteria_that_are_no_toml_are_refused() {
    with_four_runs().call("compare q2 --criteria suite.jsonl").refuses(&["suite.jsonl", "line 1"]);
}

/// A desk where q6 and q4 share a suite, q5 has another label, and q3 has one finding fewer.
fn with_differing_suites() -> Desk {
    let desk = Desk::with_labels([3, 3, 3]);
    for bits in 4..=6 {
        desk.make_rung(bits, 0);
    }
    desk.write("fix.csv", "id,label\nf0,FP\n");
    desk.call("score q5 --labels fix.csv").exits(0);
    desk.write_lines("suite.jsonl", desk.lines("suite.jsonl").into_iter().skip(1));
    desk.make_rung(3, 0);
    desk
}

#[test]
fn other_findings_or_labels_are_ranked_apart() {
    let result = with_differing_suites().call("compare q6 q5 q4 q3 --json").exits(0).json();
    let boards = column(&result["boards"], "runs");
    let sizes: Vec<_> = boards.iter().map(|runs| runs.as_array().unwrap().len()).collect();
    assert_eq!(sizes, [2, 1, 1]);
}

#[test]
fn a_baseline_with_other_findings_or_labels_is_refused() {
    let desk = with_differing_suites();
    desk.call("compare q5 --baseline q6").refuses(&["q5", "other labels than q6"]);
    desk.call("compare q3 --baseline q6").refuses(&["q3", "other findings than q6"]);
}

/// A desk with two runs of ten findings, of which `f0` taught the run `q4`. Both miss the
/// threats `f0` and `f1`, and `f1` stands for seven findings.
fn with_one_taught_finding() -> Desk {
    let desk = Desk::with_labels([5, 0, 5]);
    desk.edit_lines("suite.jsonl", |finding| {
        finding["weight"] = json!(if finding["id"] == "f1" { 7 } else { 1 });
    });
    desk.make_rung(8, 2);
    desk.make_rung(4, 2);
    let mut records = desk.lines("q4/verdicts.jsonl");
    records[0]["exposure"] = json!("taught");
    desk.write_lines("q4/verdicts.jsonl", records);
    desk
}

#[test]
fn a_finding_that_taught_one_run_is_left_out_of_both_in_one_table() {
    let result = with_one_taught_finding().call("compare q8 q4 --json").exits(0).json();
    assert_eq!(result["boards"].as_array().unwrap().len(), 1);
    let counts = column(&result["boards"][0]["runs"], "counts");
    assert_eq!(Vec::from_iter(counts.iter().map(|counts| &counts["findings"])), [9, 9]);
}

#[test]
fn runs_of_one_suite_keep_their_weights_when_compared_on_what_they_share() {
    let result = with_one_taught_finding().call("compare q8 q4 --shared --json").exits(0).json();
    let metrics = column(&result["boards"][0]["runs"], "metrics");
    let missed = metrics.iter().map(|metrics| &metrics["critical_miss_rate"]["weighted"]["value"]);
    // With no weights, it would be one threat in four.
    assert_eq!(Vec::from_iter(missed), [70.0, 70.0]);
}

#[test]
fn an_edited_suite_is_noticed_though_runs_that_share_a_suite_read_it_once() {
    let desk = with_differing_suites();
    let suite = desk.read("q4/suite.jsonl");
    desk.write("q4/suite.jsonl", suite.replace("0.exe", "9.exe"));
    desk.call("compare q4 q6").refuses(&["q4/suite.jsonl was edited"]);
}

#[test]
fn runs_of_one_model_are_named_by_what_differs_or_else_by_their_paths() {
    let desk = Desk::with_labels([3, 3, 3]);
    for (bits, prompt) in [(6, "terse.txt"), (5, "long.txt"), (4, "long.txt")] {
        desk.make_rung(bits, 6 - bits as usize);
        desk.edit(&format!("q{bits}/run.json"), |run| {
            run["model"]["name"] = json!("m");
            run["prompt"]["name"] = json!(prompt);
        });
    }
    let result = desk.call("compare q6 q5 q4 --json").exits(0).json();
    assert_eq!(
        column(&result["boards"][0]["runs"], "name"),
        ["m (terse.txt)", "m (long.txt) in q5", "m (long.txt) in q4"]
    );
}

const COMPARE_LADDER: &str = "compare q2 q4 q5 q6 q8 q16 again --baseline q16 --margin 5";

/// A desk with six rungs, of which q6, q5 and q2 dismiss threats, and `again`, a rerun of q16.
fn with_ladder() -> Desk {
    let desk = Desk::with_labels([400, 50, 50]);
    for (bits, missed) in [(16, 0), (8, 0), (6, 1), (5, 5), (4, 0), (2, 40)] {
        desk.make_rung(bits, missed);
    }
    desk.make_run("again", |_, label| {
        said(label, if label == "FP" { 0.9 - 0.1 / 16.0 } else { 0.1 })
    });
    std::fs::copy(desk.path("q16/run.json"), desk.path("again/run.json")).unwrap();
    desk
}

fn ladder_damage(desk: &Desk) -> Value {
    desk.call(&format!("{COMPARE_LADDER} --json")).exits(0).json()["damage"][0].take()
}

/// A desk with the runs q16 and q8, which are both right about every finding.
fn with_two_perfect_rungs() -> Desk {
    let desk = Desk::with_labels([400, 50, 50]);
    desk.make_rung(16, 0);
    desk.make_rung(8, 0);
    desk
}

#[test]
fn a_ladder_ends_at_the_first_rung_that_is_not_shown_to_hold() {
    let desk = with_ladder();
    let damage = ladder_damage(&desk);
    assert_eq!(
        column(&damage["runs"], "standing")[1..],
        ["no_worse", "no_worse", "not_shown", "no_worse", "beyond_margin"]
    );
    assert_eq!(damage["smallest_no_worse"], "q6");
    let page = desk.call(COMPARE_LADDER).exits(0).page();
    assert_contains(&page, "For q5, the next one down, it would take about");
}

#[test]
fn a_rerun_gives_the_noise_that_rungs_are_judged_against() {
    let damage = ladder_damage(&with_ladder());
    assert_eq!(damage["noise"]["source"], "a rerun");
    assert_eq!(damage["noise"]["flipped"], 0);
    assert_eq!(damage["runs"][5]["beyond_noise"], json!({"flips": true, "kl": true}));
}

#[test]
fn a_rung_lists_the_threats_that_it_newly_suppresses() {
    let damage = ladder_damage(&with_ladder());
    assert_eq!(
        column(&damage["runs"][3]["newly_suppressed"], "id"),
        ["f0", "f1", "f2", "f3", "f4"]
    );
}

#[test]
fn a_rung_with_another_chat_template_is_said_to_have_one() {
    let desk = with_two_perfect_rungs();
    desk.edit("q8/run.json", |run| run["identity"]["template_sha256"] = json!("other"));
    let page = desk.call("compare q8 --baseline q16").exits(0).page();
    assert_contains(&page, "the chat template (other,");
    assert_contains(&page, "--cold-repeats");
}

#[test]
fn two_models_are_compared_without_the_notes_on_files_of_one_model() {
    let desk = with_two_perfect_rungs();
    desk.edit("q8/run.json", |run| {
        run["identity"]["template_sha256"] = json!("other");
        run["model"]["source_sha256"] = json!("other");
    });
    let page = desk.call("compare q8 --baseline q16").exits(0).page();
    assert_contains(&page, "These findings do not tell q8 from q16");
    assert_lacks(&page, "source weights");
    assert_lacks(&page, "template");
    assert_lacks(&page, "--cold-repeats");
    assert_lacks(&page, "Bits/weight");
    assert_lacks(&page, "KL");
}

#[test]
fn a_rung_that_holds_by_sending_more_to_review_is_said_to() {
    let desk = with_two_perfect_rungs();
    let page = || desk.call("compare q8 --baseline q16 --margin 20").exits(0).page();
    assert_lacks(&page(), "false review load rises");

    let mut verdicts = desk.lines("q8/verdicts.jsonl");
    for record in &mut verdicts[480..] {
        record["verdict"] = json!("Inc");
    }
    desk.write_lines("q8/verdicts.jsonl", verdicts);
    let page = page();
    assert_contains(&page, "q8 is the smallest file");
    assert_contains(&page, "rises by 40.0 points");
}

#[test]
fn gates_set_the_exit_status() {
    let desk = Desk::with_labels([55, 5, 5]);
    desk.make_rung(8, 0);
    desk.make_rung(4, 3);
    let gates = [
        ("score q8 --require critical_miss_rate<=5 --on-estimate", 0),
        ("score q8 --require critical_miss_rate<=5", 1),
        ("score q4 --require ots>0,critical_miss_rate<=5", 1),
        ("score q4 --require mae<=100", 1),
        ("score q4 --require misses<=5", 2),
        ("compare q4 --baseline q8 --max-drop 6 --on-estimate", 0),
        ("compare q4 --baseline q8 --max-drop 6", 1),
        ("compare q4 --baseline q8 --max-drop 2 --on-estimate", 1),
        ("compare q4 --baseline q8 --max-drop false_review_load=0 --on-estimate", 0),
        ("compare q8 --baseline q4 --max-drop 0 --on-estimate", 0),
        ("compare q8 --baseline q8 --max-drop 0", 2),
    ];
    for (command, code) in gates {
        desk.call(command).exits(code).page();
    }
}

/// A desk with the runs a and b of 65 unlabelled findings. Only b dismisses one, which is f7.
fn with_unlabelled_runs() -> Desk {
    let desk = Desk::with_labels([55, 5, 5]);
    remove_labels(&desk);
    desk.make_run("a", |_, _| said("TP", 0.1));
    desk.make_run("b", |place, _| said(if place == 7 { "FP" } else { "TP" }, 0.1));
    desk
}

#[test]
fn a_newly_dismissed_finding_is_listed_even_without_a_label() {
    let page = with_unlabelled_runs().call("compare b --baseline a").exits(0).page();
    assert_contains(&page, "f7 (no label; was TP)");
}

#[test]
fn gates_refuse_partial_labels_unless_they_were_drawn_at_random() {
    let desk = with_unlabelled_runs();
    desk.write("some.csv", "id,label\nf0,TP\nf1,TP\n");
    desk.call("score a --labels some.csv").exits(0);
    desk.call("score b --labels some.csv").exits(0);
    for command in [
        "score a --require critical_miss_rate<=5",
        "compare b --baseline a --max-drop 2",
        "calibrate a --max-miss 5",
        "calibrate a --close-unfamiliar",
    ] {
        desk.call(command).refuses(&["2 of 65", "--drawn-at-random"]);
    }
    desk.call("score a --labels some.csv --drawn-at-random").exits(0);
    desk.call("score a --require critical_miss_rate<=5 --on-estimate").exits(0);
}

#[test]
fn cold_repeats_are_separate_passes_with_the_same_random_numbers() {
    let desk = Desk::with_suite(6);
    let flags = "--mode verdict --temperature 5 --parallel 3 --cold-repeats 2 --json";
    let summary = desk.run(flags).exits(0).json();
    let verdicts = desk.verdicts();
    let (first, second) = verdicts.split_at(6);
    for record in first {
        assert_eq!(record["repeat"], 1);
    }
    for record in second {
        assert_eq!(record["repeat"], 2);
        assert_ne!(record["tokens"]["prefilled"], 0);
    }
    assert_ne!(column(&json!(first), "id"), column(&json!(second), "id"));
    assert_eq!(summary["repeatability"]["held"], 6);
    let per_hour = summary["speed"][0]["findings_per_hour"].as_f64().unwrap();
    let active_s = summary["speed"][0]["active_s"].as_f64().unwrap();
    assert!((per_hour * active_s - 12.0 * 3600.0).abs() < 1e-3, "both passes count for the speed");

    // The run resumes in its second pass, but not with ordinary repeats.
    desk.write_lines("out/verdicts.jsonl", verdicts[..8].to_vec());
    desk.run(flags).exits(0);
    assert_eq!(desk.verdicts().len(), 12);
    desk.run("--mode verdict --temperature 5 --repeats 2").refuses(&["cold_repeats"]);
}

#[test]
fn a_run_that_saw_the_keys_in_another_order_is_neither_rerun_nor_rung() {
    let desk = Desk::with_labels([20, 0, 20]);
    desk.make_rung(8, 0);
    desk.edit_lines("suite.jsonl", |finding| finding["evidence"].sort_all_objects());
    desk.make_rung(4, 0);
    desk.make_run("again", |_, _| said("TP", 0.1));
    std::fs::copy(desk.path("q8/run.json"), desk.path("again/run.json")).unwrap();
    let study = desk.call("compare q4 again --baseline q8 --json").exits(0).json();
    let damage = &study["damage"][0];
    assert!(damage["noise"].is_null(), "{damage}");
    assert_eq!(column(&damage["runs"], "standing"), ["asked_otherwise"; 2]);
    assert_eq!(desk.call("compare q8 q4 --json").exits(0).json()["damage"], json!([]));
}
