//! Verdicts that were made elsewhere, as runs and beside runs.

use serde_json::{Value, json};

use crate::{
    made::said,
    support::{Desk, assert_contains, assert_lacks, shared_data},
};

impl Desk {
    /// Writes a verdicts file for the desk's suite. `answer` gets each finding's place and label.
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

const TAKE_SOAR: &str = "replies suite.jsonl --verdicts soar.jsonl --model soar --out out --json";

/// Makes the run `out` from a file of right verdicts. Returns the desk and the run's summary.
fn take_soar_verdicts() -> (Desk, Value) {
    let desk = Desk::with_labels([60, 0, 20]);
    desk.write_verdicts("soar.jsonl", right);
    let summary = desk.call(TAKE_SOAR).exits(0).json();
    (desk, summary)
}

#[test]
fn a_verdicts_file_becomes_a_run_that_claims_only_what_it_knows() {
    let (desk, summary) = take_soar_verdicts();
    let identity = summary["run"]["identity"].as_object().unwrap();
    assert_eq!(
        Vec::from_iter(identity.keys()),
        ["suite_sha256", "answerer", "model", "verdicts_sha256", "repeats"]
    );
    assert_eq!(summary["run"]["model"], json!({"name": "soar"}));
    assert_eq!(summary["run"]["prompt"], Value::Null);
    assert_eq!(summary["run"]["sealed"], false);
    assert_eq!(summary["speed"], json!([]));
    assert_eq!(summary["metrics"]["auroc"]["value"], 1.0);
    let report = desk.call("report out --format md").exits(0).stdout;
    assert_lacks(&report, "triage-v1");
    assert_lacks(&report, "temperature");
}

#[test]
fn taking_the_same_verdicts_again_adds_none() {
    let (desk, _) = take_soar_verdicts();
    desk.call(TAKE_SOAR).exits(0);
    assert_eq!(desk.verdicts().len(), 80);
}

#[test]
fn other_verdicts_do_not_replace_those_of_a_run() {
    let (desk, _) = take_soar_verdicts();
    desk.write_verdicts("soar.jsonl", |_, _| json!({"verdict": "TP"}));
    desk.call(TAKE_SOAR).refuses(&["the verdicts (was"]);
}

#[test]
fn a_publication_does_not_name_an_outside_answerer() {
    let (desk, _) = take_soar_verdicts();
    desk.call("publish out --out sent.json").exits(0);
    assert_lacks(&desk.read("sent.json"), "soar");
}

const TAKE: &str = "replies suite.jsonl --verdicts v.jsonl --model m --out out --json";

#[test]
fn verdicts_that_match_no_finding_are_refused() {
    let desk = Desk::with_suite(2);
    desk.write_lines("v.jsonl", [json!({"id": "x", "verdict": "TP"})]);
    desk.call(TAKE).refuses(&["no id of v.jsonl", "\"x\"", "\"f0\""]);
}

/// Takes two repeats of f0, of which the second failed, none of f1, and an answer to no finding.
/// Returns the desk and the run's summary.
fn take_patchy_verdicts() -> (Desk, Value) {
    let desk = Desk::with_suite(2);
    desk.write_lines(
        "v.jsonl",
        [
            json!({"id": "f0", "repeat": 0, "verdict": "TP", "priority": 12.5}),
            json!({"id": "f0", "repeat": 1, "error": "timeout"}),
            json!({"id": "x", "verdict": "TP"}),
        ],
    );
    let summary = desk.call(TAKE).exits(1).json();
    (desk, summary)
}

#[test]
fn missing_stray_and_failed_answers_are_counted() {
    let (_, summary) = take_patchy_verdicts();
    assert_eq!(summary["counts"]["answered"], 1);
    assert_eq!(summary["counts"]["failed"], 3);
    assert_contains(&summary["notes"].to_string(), "1 answer in v.jsonl to other findings");
}

#[test]
fn an_answer_in_repeat_zero_is_kept_with_its_priority() {
    let (desk, _) = take_patchy_verdicts();
    assert_eq!(desk.verdicts()[0]["priority"], 12.5);
}

/// A desk with a folder that holds one right run and a note, and `lax.jsonl`, which dismisses
/// everything.
fn with_folder_and_file() -> Desk {
    let desk = Desk::with_labels([20, 0, 20]);
    desk.make_run("runs/local", right);
    desk.write("runs/notes.txt", "");
    desk.write_verdicts("lax.jsonl", |_, _| json!({"verdict": "FP"}));
    desk
}

#[test]
fn a_verdicts_file_and_a_folder_of_runs_share_a_leaderboard() {
    let desk = with_folder_and_file();
    for labels in ["", "--labels suite.jsonl"] {
        let compared = desk.call(&format!("compare runs lax.jsonl {labels} --json")).exits(0);
        assert_contains(&compared.stderr, "Passing over runs/notes.txt");
        assert_eq!(names(&compared.json()["boards"][0]), ["runs/local", "lax"]);
    }
}

#[test]
fn a_baseline_may_be_given_by_its_name() {
    let page = with_folder_and_file().call("compare runs lax.jsonl --baseline lax").exits(0).page();
    assert_contains(&page, "runs/local is better than lax");
    assert_contains(&page, "dismisses fewer");
}

#[test]
fn an_unknown_baseline_is_refused_with_the_known_names() {
    with_folder_and_file()
        .call("compare runs lax.jsonl --baseline strict")
        .refuses(&["runs/local, lax"]);
}

#[test]
fn a_verdicts_file_alone_needs_labels() {
    with_folder_and_file().call("compare lax.jsonl").refuses(&["needs --labels"]);
}

#[test]
fn a_verdicts_file_is_reported_in_every_format() {
    let desk = with_folder_and_file();
    for format in ["html", "md", "csv", "sarif"] {
        desk.call(&format!("report lax.jsonl --labels suite.jsonl --format {format}")).exits(0);
    }
}

/// A desk with the run `whole` of 12 findings, and a `suite.jsonl` that shares nine of them.
fn with_overlapping_suite() -> Desk {
    let desk = Desk::with_labels([6, 0, 6]);
    desk.make_run("whole", right);
    let mut findings = desk.lines("suite.jsonl").split_off(2);
    findings[0]["evidence"] = json!("another finding under the same id");
    desk.write_lines("suite.jsonl", findings);
    desk
}

#[test]
fn runs_that_are_compared_on_what_they_share_keep_their_errors_and_speed() {
    let desk = with_overlapping_suite();
    desk.make_run("part", |place, label| match place {
        1 => json!({"error": "died", "error_kind": "engine_abort"}),
        _ => right(place, label),
    });
    let apart = desk.call("compare whole part --json").exits(0).json();
    assert_eq!(apart["boards"].as_array().unwrap().len(), 2);
    let shared = desk.call("compare whole part --shared --json").exits(0).json();
    let runs = &shared["boards"][0]["runs"];
    assert_eq!(runs[0]["counts"]["findings"], 9);
    assert_eq!(runs[1]["counts"]["failed"], 1);
    assert_eq!(runs[0]["speed"], apart["boards"][0]["runs"][0]["speed"]);
}

#[test]
fn runs_that_label_a_shared_finding_differently_need_one_set_of_labels() {
    let desk = with_overlapping_suite();
    let mut findings = desk.lines("suite.jsonl");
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
    assert_eq!(winners.count(), 4);
    // `history` knows only earlier labels, and does worse here than escalating everything.
    assert_eq!(runs[0]["against_baseline"]["baseline"], "always-tp");
    for (name, caught, escalated) in published {
        let run = runs.iter().find(|run| run["name"] == format!("verdicts-{name}")).unwrap();
        assert_eq!(
            [&run["confusion"]["TP"]["TP"], &run["confusion"]["FP"]["TP"]],
            [caught, escalated]
        );
    }
}

impl Desk {
    /// Makes the run `out` of `findings`, which is a suite or a report with its flags.
    /// `answer` gets each finding as `import` prints it.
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

    /// Returns the id, action and cause of each decision that `policy.json` makes on a run.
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
