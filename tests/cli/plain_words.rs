//! What a newcomer reads first: the three answers, help, and the commands that find things.

use std::fs;

use serde_json::json;

use crate::{
    made::said,
    support::{Desk, assert_contains, assert_lacks},
};

/// A desk with the runs q8, q6 and q2, which dismiss 0, 2 and 80 of 90 threats.
fn with_three_rungs() -> Desk {
    let desk = Desk::with_cases([90, 10, 60]);
    for (bits, missed) in [(8, 0), (6, 2), (2, 80)] {
        desk.make_rung(bits, missed);
    }
    desk
}

fn markdown(desk: &Desk, runs: &str) -> String {
    desk.call(&format!("report {runs} --format md")).exits(0).stdout
}

#[test]
fn a_clear_win_names_the_best_choice() {
    let report = markdown(&with_three_rungs(), "q8 q2");
    assert_contains(&report, "the best choice is q8");
    assert_contains(&report, "wrongly dismissed 0 of 90 real threats");
    assert_contains(&report, "Yes. q8 leads the next run, q2, by");
    assert_contains(&report, "Yes, those that it is surest of");
    assert_contains(&report, "q2, the next one down, loses more than that");
}

#[test]
fn a_tie_is_too_close_to_call() {
    let tie = markdown(&with_three_rungs(), "q8 q6");
    assert_contains(&tie, "too close to call between q8 and q6");
    assert_contains(&tie, "It may be chance");
    assert_contains(&tie, "changes 2 verdicts, which does not show whether");
    assert_lacks(&tie, "best choice");
    assert_lacks(&tie, "Joules");
}

#[test]
fn a_run_that_dismisses_every_threat_is_not_trusted() {
    let desk = Desk::with_labels([90, 10, 60]);
    desk.make_run("lax", |_, _| said("FP", 0.9));
    let report = markdown(&desk, "lax");
    assert_contains(&report, "wrongly dismissed 90 of 90 real threats");
    assert_contains(&report, "Not yet.");
}

#[test]
fn an_unfinished_run_is_compared_with_nothing() {
    let desk = with_three_rungs();
    desk.write_lines("q6/verdicts.jsonl", desk.lines("q6/verdicts.jsonl").into_iter().take(150));
    let page = desk.call("score q6").exits(1).page();
    assert_contains(&page, "compared with nothing yet");
    assert_lacks(&page, "beat the");
    assert_lacks(&page, "beats");
    assert_contains(&markdown(&desk, "q8 q6"), "Left out of the choice as incomplete: q6.");
}

/// A desk with the runs a and b, of two versions of a suite whose field `queue` gives the label.
fn with_two_leaky_suites() -> Desk {
    let desk = Desk::with_labels([40, 0, 40]);
    desk.edit_lines("suite.jsonl", |finding| {
        finding["evidence"]["queue"] = json!(if finding["label"] == "TP" { "hot" } else { "cold" })
    });
    desk.make_run("a", |_, label| said(label, 0.5));
    desk.write_lines("suite.jsonl", desk.lines("suite.jsonl").into_iter().skip(1));
    desk.make_run("b", |_, label| said(label, 0.5));
    desk
}

#[test]
fn a_withheld_leak_is_said_above_the_leaderboards() {
    let page = markdown(&with_two_leaky_suites(), "a b");
    let (top, _) = page.split_once("## Leaderboard").unwrap();
    assert_contains(top, "\"queue\" nearly gives the label, and is withheld");
}

#[test]
fn leaderboards_of_suites_with_one_name_have_different_titles() {
    let page = markdown(&with_two_leaky_suites(), "a b");
    let (_, boards) = page.split_once("## Leaderboard").unwrap();
    assert_contains(boards, ": suite.jsonl as in a");
    assert_contains(boards, "Leaderboard: suite.jsonl as in b");
}

#[test]
fn runs_lists_each_run_in_a_folder() {
    let runs = with_two_leaky_suites().call("runs . --json").exits(0).json()["runs"].take();
    assert_eq!(runs[0]["path"], "./a");
    assert_eq!(runs[1]["model"], "b");
    assert_eq!(runs[2], json!(null));
}

#[test]
fn a_mistyped_name_is_told_the_right_one() {
    let desk = Desk::new();
    desk.call("pull granite-3.3-8b").refuses(&["airgauge models pull"]);
    desk.call("comapre").refuses(&["airgauge compare"]);
    desk.call("models pull granit-3.3-2b").refuses(&["Did you mean granite-3.3-2b?"]);
    desk.call("import startr").refuses(&["Did you mean starter?"]);
}

#[test]
fn a_call_with_no_command_says_where_to_start() {
    Desk::new().call("").refuses(&["airgauge demo", "Prepare findings:"]);
}

#[test]
fn completions_know_the_flags() {
    assert_contains(&Desk::new().call("completions bash").exits(0).stdout, "--quantizations");
}

const MODEL_FOLDER: &str = "home/models/owner--own";
const MODEL_FILES: [&str; 4] =
    ["own-Q4_0.gguf", "own-Q8_0.gguf", "derived-imatrix-abc-Q8_0.gguf", "config.json"];

/// A desk whose store has the model `owner/own`, with these files in its manifest.
fn with_stored_files(names: &[&str]) -> Desk {
    let desk = Desk::new();
    let mut files = serde_json::Map::new();
    for &name in names {
        desk.write(&format!("{MODEL_FOLDER}/{name}"), "1234");
        let derived = name
            .starts_with("derived")
            .then(|| json!({"source_sha256": "", "imatrix_sha256": "", "by": ""}));
        files.insert(
            name.to_owned(),
            json!({"sha256": "ab".repeat(32), "bytes": 4, "derived": derived}),
        );
    }
    let manifest = json!({"format": 1, "repository": "owner/own", "files": files});
    desk.write(&format!("{MODEL_FOLDER}/manifest.json"), manifest.to_string());
    desk
}

#[test]
fn removing_a_quantization_that_is_not_stored_is_refused() {
    with_stored_files(&MODEL_FILES).call("models rm owner/own:Q5_0").refuses(&["no Q5_0 file"]);
}

#[test]
fn removing_a_quantization_leaves_the_others() {
    let desk = with_stored_files(&MODEL_FILES);
    assert_eq!(
        desk.call("models rm owner/own:q8_0 --json").exits(0).json()["removed"],
        json!(["derived-imatrix-abc-Q8_0.gguf", "own-Q8_0.gguf"])
    );
    let shown = desk.call("models show owner/own").exits(0).page();
    assert_contains(&shown, "own-Q4_0.gguf");
    assert_lacks(&shown, "Q8_0");
}

#[test]
fn removing_a_model_leaves_files_that_its_manifest_does_not_list() {
    let desk = with_stored_files(&MODEL_FILES);
    let folder = desk.path(MODEL_FOLDER);
    fs::write(folder.join("notes.txt"), "mine").unwrap();
    desk.call("models rm owner/own").exits(0);
    desk.call("models rm owner/own").refuses(&["not in the store"]);
    assert!(folder.join("notes.txt").exists());
    assert!(!folder.join("config.json").exists());
}

#[test]
fn removing_a_model_touches_nothing_outside_its_folder() {
    let desk = with_stored_files(&["../outside"]);
    desk.call("models rm owner/own").refuses(&["outside it"]);
    assert!(desk.path(MODEL_FOLDER).join("../outside").exists());
}

#[test]
fn the_list_of_models_says_which_are_stored() {
    let desk = Desk::new();
    assert_contains(&desk.call("models list").exits(0).page(), "smollm2-135m:Q8_0 no");
    assert_contains(&desk.call_with_store("models list").exits(0).page(), "smollm2-135m:Q8_0 yes");
}
