use serde_json::{Value, json};

use crate::{
    made::said,
    support::{Desk, skip},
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

#[test]
fn only_complete_runs_lead_and_equal_ones_are_not_told_apart() {
    let desk = Desk::with_labels([100, 10, 40]);
    desk.make_rung(8, 0);
    desk.make_rung(6, 1);
    desk.make_rung(2, 30);
    desk.make_run(
        "cut",
        |place, label| if place == 149 { json!({"error": "x"}) } else { said(label, 0.5) },
    );
    let result = desk.call("compare q2 cut q6 q8 ./q8 --price q8=1000 --json").exits(0).json();
    let runs = &result["boards"][0]["runs"];
    assert_eq!(column(runs, "name"), ["q8", "q6", "q2", "cut"]);
    assert_eq!(runs[0]["not_apart_from"], json!([2, 4]));
    assert_eq!(runs[0]["metrics"], desk.call("score q8 --json").json()["metrics"]);
    assert_eq!(runs[0]["speed"][0]["cost"]["covers"], "purchase");
    let safety: Vec<_> =
        column(runs, "profiles").iter().map(|profiles| &profiles[0]["standing"]).collect();
    assert_eq!(safety, ["met_on_bound", "met_on_bound", "not_met", "not_met"]);
    let page = desk.call("compare q2 cut q6 q8").exits(0).page();
    for part in [
        "it is too close to call between q8 and q6",
        "as incomplete: cut.",
        "cut (INCOMPLETE)",
        "always-inc",
    ] {
        assert!(page.contains(part), "{page}");
    }
    assert!(desk.call("compare q2").exits(0).page().contains("no run is recommended"));

    desk.write(
        "own.toml",
        "\u{feff}[[profile]]\r\nname = 'lax'\r\nrequire = ['critical_miss_rate <= 30%']\r\n",
    );
    assert!(
        desk.call("compare q2 --criteria own.toml")
            .exits(0)
            .page()
            .contains("meets the requirements called \"lax\"")
    );
    desk.call("compare q2 --criteria suite.jsonl").refuses(&["suite.jsonl", "line 1"]);
}

#[test]
fn other_findings_or_labels_are_ranked_apart() {
    let desk = Desk::with_labels([3, 3, 3]);
    (4..=6).for_each(|bits| desk.make_rung(bits, 0));
    desk.write("fix.csv", "id,label\nf0,FP\n");
    desk.call("score q5 --labels fix.csv").exits(0);
    desk.write_lines("suite.jsonl", desk.lines("suite.jsonl").into_iter().skip(1));
    desk.make_rung(3, 0);
    let result = desk.call("compare q6 q5 q4 q3 --json").exits(0).json();
    assert_eq!(
        column(&result["boards"], "runs")
            .iter()
            .map(|runs| runs.as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [2, 1, 1]
    );
    desk.call("compare q5 --baseline q6").refuses(&["q5", "other labels than q6"]);
    desk.call("compare q3 --baseline q6").refuses(&["q3", "other findings than q6"]);

    // A suite is read once for all runs, and an edit in one of them is still seen.
    desk.write(
        "q4/suite.jsonl",
        std::fs::read_to_string(desk.path("q4/suite.jsonl")).unwrap().replace("0.exe", "9.exe"),
    );
    desk.call("compare q4 q6").refuses(&["q4/suite.jsonl was edited"]);
}

#[test]
fn runs_of_one_model_are_named_by_what_differs_or_else_by_their_paths() {
    let desk = Desk::with_labels([3, 3, 3]);
    for (bits, prompt) in [(6, "terse.txt"), (5, "long.txt"), (4, "long.txt")] {
        desk.make_rung(bits, 6 - bits as usize);
        desk.edit(&format!("q{bits}/run.json"), |run| {
            (run["model"]["name"], run["prompt"]["name"]) = (json!("m"), json!(prompt))
        });
    }
    let result = desk.call("compare q6 q5 q4 --json").exits(0).json();
    assert_eq!(
        column(&result["boards"][0]["runs"], "name"),
        ["m (terse.txt)", "m (long.txt) in q5", "m (long.txt) in q4"]
    );
}

#[test]
fn a_ladder_ends_at_the_first_rung_that_is_not_shown_to_hold() {
    let desk = Desk::with_labels([400, 50, 50]);
    for (bits, missed) in [(16, 0), (8, 0), (6, 1), (5, 5), (4, 0), (2, 40)] {
        desk.make_rung(bits, missed);
    }
    desk.make_run("again", |_, label| {
        said(label, if label == "FP" { 0.9 - 0.1 / 16.0 } else { 0.1 })
    });
    std::fs::copy(desk.path("q16/run.json"), desk.path("again/run.json")).unwrap();
    let ladder = "compare q2 q4 q5 q6 q8 q16 again --baseline q16 --margin 5";
    let damage = desk.call(&format!("{ladder} --json")).exits(0).json()["damage"][0].take();
    assert_eq!(
        column(&damage["runs"], "standing")[1..],
        ["no_worse", "no_worse", "not_shown", "no_worse", "beyond_margin"]
    );
    assert_eq!(damage["smallest_no_worse"], "q6");
    assert_eq!(
        (&damage["noise"]["source"], &damage["noise"]["flipped"]),
        (&json!("a rerun"), &json!(0))
    );
    assert_eq!(
        column(&damage["runs"][3]["newly_suppressed"], "id"),
        ["f0", "f1", "f2", "f3", "f4"]
    );
    assert_eq!(damage["runs"][5]["beyond_noise"], json!({"flips": true, "kl": true}));
    assert!(
        desk.call(ladder)
            .exits(0)
            .page()
            .contains("For q5, the next one down, it would take about")
    );

    desk.edit("q8/run.json", |run| run["identity"]["template_sha256"] = json!("other"));
    let page = desk.call("compare q8 --baseline q16").exits(0).page();
    assert!(
        page.contains("the chat template (other,") && page.contains("--cold-repeats"),
        "{page}"
    );

    desk.edit("q8/run.json", |run| run["model"]["source_sha256"] = json!("other"));
    let page = desk.call("compare q8 --baseline q16").exits(0).page();
    assert!(page.contains("These findings do not tell q8 from q16"), "{page}");
    for of_one_model in ["source weights", "template", "--cold-repeats", "Bits/weight", "KL"] {
        assert!(!page.contains(of_one_model), "{page}");
    }
}

#[test]
fn a_rung_that_holds_by_sending_more_to_review_is_said_to() {
    let desk = Desk::with_labels([400, 50, 50]);
    desk.make_rung(16, 0);
    desk.make_rung(8, 0);
    let page =
        |margin| desk.call(&format!("compare q8 --baseline q16 --margin {margin}")).exits(0).page();
    assert!(!page(20).contains("false review load rises"));

    let mut verdicts = desk.lines("q8/verdicts.jsonl");
    verdicts[480..].iter_mut().for_each(|record| record["verdict"] = json!("Inc"));
    desk.write_lines("q8/verdicts.jsonl", verdicts);
    let page = page(20);
    assert!(
        page.contains("q8 is the smallest file") && page.contains("rises by 40.0 points"),
        "{page}"
    );
}

#[test]
fn gates_set_the_exit_status_and_refuse_chosen_labels() {
    let desk = Desk::with_labels([55, 5, 5]);
    desk.make_rung(8, 0);
    desk.make_rung(4, 3);
    let gates = [
        ("score q8 --require critical_miss_rate<=5 --on-estimate", 0),
        ("score q8 --require critical_miss_rate<=5 --on-bound", 1),
        ("score q4 --require ots>0,critical_miss_rate<=5", 1),
        ("score q4 --require mae<=100", 1),
        ("score q4 --require misses<=5", 2),
        ("compare q4 --baseline q8 --max-drop 6 --on-estimate", 0),
        ("compare q4 --baseline q8 --max-drop 6 --on-bound", 1),
        ("compare q4 --baseline q8 --max-drop 2 --on-estimate", 1),
        ("compare q4 --baseline q8 --max-drop false_review_load=0 --on-estimate", 0),
        ("compare q8 --baseline q4 --max-drop 0 --on-estimate", 0),
        ("compare q8 --baseline q8 --max-drop 0", 2),
    ];
    for (command, code) in gates {
        desk.call(command).exits(code).page();
    }

    desk.write_lines(
        "suite.jsonl",
        desk.lines("suite.jsonl")
            .into_iter()
            .map(|finding| json!({"id": finding["id"], "evidence": finding["evidence"]})),
    );
    desk.make_run("a", |_, _| said("TP", 0.1));
    desk.make_run("b", |place, _| said(if place == 7 { "FP" } else { "TP" }, 0.1));
    assert!(desk.call("compare b --baseline a").exits(0).page().contains("f7 (no label; was TP)"));
    desk.write("some.csv", "id,label\nf0,TP\nf1,TP\n");
    ["a", "b"]
        .iter()
        .for_each(|run| drop(desk.call(&format!("score {run} --labels some.csv")).exits(0)));
    for command in [
        "score a --require critical_miss_rate<=5",
        "compare b --baseline a --max-drop 2",
        "calibrate a",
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
    assert!(
        first.iter().all(|record| record["repeat"] == 1)
            && second
                .iter()
                .all(|record| record["repeat"] == 2 && record["tokens"]["prefilled"] != 0)
    );
    assert_ne!(column(&json!(first), "id"), column(&json!(second), "id"));
    assert_eq!(summary["repeatability"]["held"], 6);
    let speed = &summary["speed"][0];
    assert!(
        (speed["findings_per_hour"].as_f64().unwrap() * speed["active_s"].as_f64().unwrap()
            - 12.0 * 3600.0)
            .abs()
            < 1e-3
    );

    desk.write_lines("out/verdicts.jsonl", verdicts[..8].to_vec());
    desk.run(flags).exits(0);
    assert_eq!(desk.verdicts().len(), 12);
    desk.run("--mode verdict --temperature 5 --repeats 2").refuses(&["cold_repeats"]);
}

#[test]
fn a_run_that_saw_the_keys_in_another_order_is_no_rerun_and_no_rung() {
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
