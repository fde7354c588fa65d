//! Verdicts that were made elsewhere, as runs and beside runs.

use serde_json::{Value, json};

use crate::{
    made::said,
    support::{Desk, shared_data},
};

impl Desk {
    /// A verdicts file for the desk's suite. `answer` gets each finding's place and label.
    pub fn write_verdicts(&self, name: &str, answer: impl Fn(usize, &str) -> Value) {
        let findings = self.lines("suite.jsonl").into_iter().enumerate();
        self.write_lines(
            name,
            findings.map(|(place, finding)| {
                let mut record = answer(place, finding["label"].as_str().unwrap_or(""));
                record["id"] = finding["id"].clone();
                record
            }),
        );
    }
}

pub fn right(_: usize, label: &str) -> Value {
    said(label, if label == "FP" { 0.9 } else { 0.1 })
}

fn names(board: &Value) -> Vec<&str> {
    board["runs"].as_array().unwrap().iter().map(|run| run["name"].as_str().unwrap()).collect()
}

#[test]
fn a_verdicts_file_becomes_a_run_that_claims_only_what_it_knows() {
    let desk = Desk::with_labels([60, 0, 20]);
    desk.write_verdicts("soar.jsonl", right);
    let take = "replies suite.jsonl --verdicts soar.jsonl --model soar --out out --json";
    let summary = desk.call(take).exits(0).json();
    let identity = summary["run"]["identity"].as_object().unwrap();
    assert_eq!(
        Vec::from_iter(identity.keys()),
        ["suite_sha256", "answerer", "model", "verdicts_sha256", "repeats"]
    );
    assert_eq!(
        json!([
            summary["run"]["model"],
            summary["run"]["prompt"],
            summary["run"]["sealed"],
            summary["speed"]
        ]),
        json!([{"name": "soar"}, null, false, []])
    );
    assert_eq!(summary["metrics"]["auroc"]["value"], 1.0);
    let report = desk.call("report out --format md").exits(0).stdout;
    assert!(!report.contains("triage-v1") && !report.contains("temperature"), "{report}");

    desk.call(take).exits(0);
    assert_eq!(desk.lines("out/verdicts.jsonl").len(), 80);
    desk.write_verdicts("soar.jsonl", |_, _| json!({"verdict": "TP"}));
    desk.call(take).refuses(&["the verdicts (was"]);
    desk.call("publish out --out sent.json").exits(0);
    assert!(!std::fs::read_to_string(desk.path("sent.json")).unwrap().contains("soar"));
}

#[test]
fn missing_stray_and_failed_answers_are_said_and_repeats_may_count_from_zero() {
    let desk = Desk::with_suite(2);
    let take = "replies suite.jsonl --verdicts v.jsonl --model m --out out --json";
    desk.write_lines("v.jsonl", [json!({"id": "x", "verdict": "TP"})]);
    desk.call(take).refuses(&["no id of v.jsonl", "\"x\"", "\"f0\""]);
    desk.write_lines(
        "v.jsonl",
        [
            json!({"id": "f0", "repeat": 0, "verdict": "TP", "priority": 12.5}),
            json!({"id": "f0", "repeat": 1, "error": "timeout"}),
            json!({"id": "x", "verdict": "TP"}),
        ],
    );
    let summary = desk.call(take).exits(1).json();
    assert_eq!(json!([summary["counts"]["answered"], summary["counts"]["failed"]]), json!([1, 3]));
    assert!(summary["notes"].to_string().contains("1 answer in v.jsonl to other findings"));
    assert_eq!(desk.verdicts()[0]["priority"], 12.5);
}

#[test]
fn files_and_a_folder_of_runs_share_a_leaderboard_and_a_name_is_a_baseline() {
    let desk = Desk::with_labels([20, 0, 20]);
    desk.make_run("runs/local", right);
    desk.write("runs/notes.txt", "");
    desk.write_verdicts("lax.jsonl", |_, _| json!({"verdict": "FP"}));
    for labels in ["", "--labels suite.jsonl"] {
        let compared = desk.call(&format!("compare runs lax.jsonl {labels} --json")).exits(0);
        assert!(compared.stderr.contains("Passing over runs/notes.txt"));
        assert_eq!(names(&compared.json()["boards"][0]), ["runs/local", "lax"]);
    }
    let page = desk.call("compare runs lax.jsonl --baseline lax").exits(0).page();
    assert!(page.contains("runs/local is better than lax") && page.contains("dismisses fewer"));
    desk.call("compare runs lax.jsonl --baseline strict").refuses(&["runs/local, lax"]);
    desk.call("compare lax.jsonl").refuses(&["needs --labels"]);
    for format in ["html", "md", "csv", "sarif"] {
        desk.call(&format!("report lax.jsonl --labels suite.jsonl --format {format}")).exits(0);
    }
}

#[test]
fn runs_are_compared_on_what_they_share_and_keep_their_errors_and_speed() {
    let desk = Desk::with_labels([6, 0, 6]);
    desk.make_run("whole", right);
    let mut findings = desk.lines("suite.jsonl").split_off(2);
    findings[0]["evidence"] = json!("another finding under the same id");
    desk.write_lines("suite.jsonl", findings.clone());
    let fails_once = |place, label: &str| match place {
        1 => json!({"error": "died", "error_kind": "engine_abort"}),
        _ => right(place, label),
    };
    desk.make_run("part", fails_once);
    let apart = desk.call("compare whole part --json").exits(0).json();
    let shared = desk.call("compare whole part --shared --json").exits(0).json();
    let (runs, speed) = (&shared["boards"][0]["runs"], &apart["boards"][0]["runs"][0]["speed"]);
    assert_eq!((apart["boards"].as_array().unwrap().len(), &runs[0]["speed"]), (2, speed));
    assert_eq!(json!([runs[0]["counts"]["findings"], runs[1]["counts"]["failed"]]), json!([9, 1]));

    findings[5]["label"] = json!("TP");
    desk.write_lines("suite.jsonl", findings);
    desk.make_run("relabelled", right);
    desk.call("compare whole relabelled --shared").refuses(&["\"f7\" differently"]);
    desk.call("compare whole relabelled --shared --labels suite.jsonl").exits(0);
}

#[test]
fn seven_hosted_models_have_their_published_counts_on_real_alerts() {
    let Some(folder) = shared_data("labelled/wazuh178") else { return };
    let desk = Desk::new();
    std::os::unix::fs::symlink(folder, desk.path("data")).unwrap();
    let published = [
        ("gpt-45-preview", 97, 25),
        ("deepseek-chat", 96, 40),
        ("gpt-41", 73, 22),
        ("deepseek-reasoner", 58, 8),
        ("gpt-4o", 98, 52),
        ("gpt-4o-mini", 99, 54),
        ("gpt-41-mini", 86, 41),
    ];
    let files = published.map(|(name, ..)| format!("data/verdicts-{name}.jsonl")).join(" ");
    let study =
        desk.call(&format!("compare {files} --labels data/alerts.jsonl --json")).exits(0).json();
    let runs = study["boards"][0]["runs"].as_array().unwrap();
    let winners = runs.iter().filter(|run| run["against_baseline"]["standing"] == "better");
    assert_eq!((winners.count(), &runs[0]["against_baseline"]["baseline"]), (1, &json!("history")));
    for (name, caught, escalated) in published {
        let run = runs.iter().find(|run| run["name"] == format!("verdicts-{name}")).unwrap();
        assert_eq!(
            [&run["confusion"]["TP"]["TP"], &run["confusion"]["FP"]["TP"]],
            [caught, escalated]
        );
    }
}

impl Desk {
    /// A run of a suite or a report, with these flags, by an answerer that sees each finding's line.
    pub fn answer(&self, findings: &str, out: &str, answer: impl Fn(&Value) -> Value) {
        let lines = self.call(&format!("import {findings}")).exits(0).json_lines();
        self.write_lines(
            "answers.jsonl",
            lines.iter().map(|finding| {
                let mut record = answer(finding);
                record["id"] = finding["id"].clone();
                record
            }),
        );
        std::fs::remove_dir_all(self.path(out)).ok();
        self.call(&format!("replies {findings} --verdicts answers.jsonl --model m --out {out}"))
            .exits(0);
    }

    /// Each id with its action and its cause, under `policy.json`.
    pub fn decisions(&self, run: &str, code: i32) -> Vec<String> {
        let decided =
            self.call(&format!("score {run} --policy policy.json --per-finding")).exits(code);
        let words =
            |line: &Value| ["id", "action", "why"].map(|key| line[key].as_str().unwrap()).join(" ");
        decided.json_lines().iter().map(words).collect()
    }
}

pub fn perfect(finding: &Value) -> Value {
    right(0, finding["label"].as_str().unwrap_or("FP"))
}

pub fn all_harmless(_: &Value) -> Value {
    said("FP", 0.99)
}

#[test]
fn labels_whose_alerts_cannot_be_read_are_not_scored_without_them() {
    let desk = Desk::new();
    let alert = |id: usize| {
        let alert = json!({"timestamp": "2026-01-01T10:00:00Z", "event_type": "alert", "alert": {"signature": "scan", "signature_id": 1, "severity": 1}});
        json!({"id": format!("a{id}"), "label": "TP", "alert": alert})
    };
    desk.write_lines(
        "verdicts.jsonl",
        (0..3).map(|id| json!({"id": format!("a{id}"), "verdict": "TP"})),
    );
    let compare = || desk.call("compare verdicts.jsonl --labels alerts.jsonl --json");
    desk.write_lines("alerts.jsonl", (0..3).map(alert));
    assert_eq!(compare().exits(0).json()["boards"][0]["runs"][0]["counts"]["cases"], 1);
    desk.write_lines("alerts.jsonl", [alert(0), alert(1), json!({"id": "a2", "label": "TP"})]);
    compare().refuses(&["alerts.jsonl, line 3", "--skip-bad"]);
}
