//! A publication holds a run's figures and nothing private, and ranks as its run does.

use std::{fs, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    made::reply,
    support::{Desk, Finished, Snapshot, assert_contains, assert_lacks, derived_model},
};

const MARKED_MODEL: &str = "--model MARKER/MARKER.gguf --prompt MARKER/MARKER.txt --threads 1";

fn marked_finding(id: &str) -> Value {
    json!({
        "id": format!("MARKER{id}"), "label": "TP", "group": "MARKER", "case": format!("MARKER{id}"),
        "labelled_by": "MARKER", "rule": "MARKER", "twin_of": "MARKER1", "source": {"file": "/MARKER"},
        "duplicates": [{"id": format!("MARKER-copy{id}")}], "MARKER": "MARKER",
        "evidence": {"MARKER": "MARKER"},
    })
}

fn make_marked_triage(desk: &Desk) {
    desk.write_lines("MARKER/MARKER.jsonl", ["1", "2"].map(marked_finding));
    desk.write("MARKER/MARKER.csv", "id,label,labelled_by\nMARKER2,FP,MARKER\n");
    desk.call(&format!("run MARKER/MARKER.jsonl {MARKED_MODEL} --price 9 --out MARKER-triage"))
        .exits(0);
    desk.call("score MARKER-triage --labels MARKER/MARKER.csv").exits(0);
    desk.edit("MARKER-triage/segments.jsonl", |segment| {
        segment["hardware"]["name"] = json!("MARKER");
        segment["seal"] = json!({"sealed": false, "detail": "MARKER"});
    });
}

fn make_marked_audit(desk: &Desk) {
    desk.write("MARKER-code/MARKER.js", "MARKER();\n");
    desk.write("MARKER.csv", "id,type,file\nMARKER,MARKER,MARKER.js\n");
    // One token cuts off any answer, so a marked report is put in its place.
    let audit = "run MARKER-code --strategy pack --reference MARKER.csv --max-answer-tokens 1";
    let finished = desk.call(&format!("{audit} {MARKED_MODEL} --out MARKER-audit")).exits(1);
    assert_lacks(&finished.stderr, "error: ");
    desk.edit_lines("MARKER-audit/reports.jsonl", |record| {
        record["findings"] =
            json!([{"type": "xss", "file": "MARKER.js", "line": 1, "description": "MARKER"}]);
    });
}

fn make_marked_vendor_run(desk: &Desk) {
    desk.write_lines("suite.jsonl", [marked_finding("1")]);
    let mut reply = reply(&desk.requests("")[0], r#"{"verdict": "TP", "reason": "MARKER"}"#);
    reply["response"]["body"]["model"] = json!("ft:MARKER");
    desk.write_lines("reply.jsonl", [reply]);
    desk.call("replies suite.jsonl --from reply.jsonl --out MARKER-vendor").exits(0);
}

/// What `publish` printed for three runs that have the word MARKER in every field and path.
static MARKED_PUBLICATION: LazyLock<Finished> = LazyLock::new(|| {
    let desk = Desk::new();
    desk.write("MARKER/MARKER.txt", "Triage for MARKER, in JSON.");
    std::os::unix::fs::symlink(derived_model(), desk.path("MARKER/MARKER.gguf")).unwrap();
    make_marked_triage(&desk);
    make_marked_audit(&desk);
    make_marked_vendor_run(&desk);
    desk.call("publish MARKER-triage MARKER-audit MARKER-vendor").exits(0)
});

#[test]
fn no_private_field_or_path_is_in_a_publication() {
    assert_lacks(&MARKED_PUBLICATION.stdout.to_lowercase(), "marker");
}

#[test]
fn a_publication_names_a_private_model_by_its_shape() {
    assert_eq!(MARKED_PUBLICATION.json()["runs"][0]["model"]["name"], "llama-0.1b:Q4_0");
}

#[test]
fn a_comparison_lists_published_audits_of_private_code() {
    let desk = Desk::new();
    desk.write("public.json", &MARKED_PUBLICATION.stdout);
    assert_contains(
        &desk.call("compare public.json").exits(0).page(),
        "Published audits of own code",
    );
}

/// The runs `q8`, `q6` and `q2`, with `q8` published as `north.json` and `q2` as `south.json`.
static PUBLISHED: LazyLock<Snapshot> = LazyLock::new(|| {
    let desk = Desk::with_labels([70, 10, 40]);
    for (bits, missed) in [(8, 1), (6, 2), (2, 40)] {
        desk.make_rung(bits, missed);
    }
    desk.call("publish q8 --out north.json --site North --name large").exits(0);
    desk.call("publish q2 --out south.json").exits(0);
    desk.snapshot()
});

#[test]
fn publications_rank_as_their_runs_do() {
    let desk = PUBLISHED.desk();
    let ranked = |paths: &str| {
        desk.call(&format!("compare {paths} --json")).exits(0).json()["boards"][0]["runs"].take()
    };
    let published = ranked("south.json q6 north.json");
    let runs = ranked("q2 q6 q8");
    for key in ["metrics", "profiles", "baselines", "against_baseline", "speed", "not_apart_from"] {
        assert_eq!(published[2][key], runs[2][key], "{key}");
    }
    assert_eq!(published[0]["name"], "large at North");
    assert_eq!(published[0]["metrics"], runs[0]["metrics"]);
}

#[test]
fn a_run_of_starter_shares_a_leaderboard_with_the_reference() {
    let desk = Desk::new();
    desk.call("learn starter --out words").exits(0);
    let boards = desk.call("compare words reference --json").exits(0).json()["boards"].take();
    let runs_of = |board: &Value| board["runs"].as_array().unwrap().clone();
    let beside_words = runs_of(&boards[0]);
    for path in ["words", "reference"] {
        assert!(beside_words.iter().any(|run| run["path"] == path), "{path}");
    }
    let listed: usize = boards.as_array().unwrap().iter().map(|board| runs_of(board).len()).sum();
    let published = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/models/leaderboard"));
    assert_eq!(listed, 1 + published.unwrap().count());
    desk.call("compare words reference --shared").refuses(&["reference is a publication"]);
}

#[test]
fn a_published_run_with_one_verdict_ties_only_with_runs_whose_interval_holds_its_score() {
    let boards = Desk::new().call("compare reference --json").exits(0).json()["boards"].take();
    let starter = boards.as_array().unwrap().iter().find(|board| board["suite"] == "starter");
    let runs = starter.unwrap()["runs"].as_array().unwrap();
    let run_of = |name: &str| {
        runs.iter().find(|run| run["name"].as_str().unwrap().starts_with(name)).unwrap()
    };
    let escalates_all = run_of("smollm2-360m:Q8_0");
    assert!(escalates_all["metrics"]["balanced_ots"]["low"].is_null());
    let ties = escalates_all["not_apart_from"].as_array().unwrap();
    assert!(ties.contains(&run_of("smollm3-3b:Q4_K_M")["rank"]));
    for far_away in ["granite-3.3-8b:Q4_0", "smollm2-135m:Q8_0"] {
        assert!(!ties.contains(&run_of(far_away)["rank"]), "{far_away}");
    }
}

#[test]
fn a_users_own_run_named_reference_is_read_as_that_run() {
    let desk = PUBLISHED.desk();
    fs::rename(desk.path("q8"), desk.path("reference")).unwrap();
    let boards = desk.call("compare q6 reference --json").exits(0).json()["boards"].take();
    assert_eq!(boards.as_array().unwrap().len(), 1);
    assert_eq!(boards[0]["runs"].as_array().unwrap().len(), 2);
}

#[test]
fn a_report_says_that_publications_give_no_paired_differences() {
    let report = PUBLISHED.desk().call("report south.json q6 north.json").exits(0).stdout;
    assert_contains(&report, "no paired differences");
}

#[test]
fn a_publication_is_refused_where_single_verdicts_are_needed() {
    let desk = PUBLISHED.desk();
    for command in ["compare q6 north.json --baseline q8", "report north.json --format sarif"] {
        desk.call(command).refuses(&["north.json is a publication"]);
    }
}

#[test]
fn a_publication_with_a_changed_byte_does_not_verify() {
    let desk = PUBLISHED.desk();
    for at in (0..fs::read(desk.path("north.json")).unwrap().len()).step_by(97) {
        desk.flip_bit("north.json", at);
        desk.call("verify north.json").exits(1);
        desk.flip_bit("north.json", at);
    }
}

#[test]
fn an_edited_publication_is_not_compared() {
    let desk = PUBLISHED.desk();
    desk.edit("north.json", |whole| whole["runs"][0]["metrics"]["ots"]["value"] = json!(1));
    desk.call("compare north.json").refuses(&["changed after it was published"]);
}

#[test]
fn a_publication_of_a_newer_format_is_refused() {
    let desk = PUBLISHED.desk();
    desk.edit("north.json", |whole| whole["format"] = json!(3));
    desk.call("compare north.json").refuses(&["needs a newer airgauge"]);
}

#[test]
fn a_file_that_is_no_publication_is_refused() {
    let desk = Desk::new();
    desk.write("north.json", "{");
    desk.call("compare north.json").refuses(&["`airgauge publish`"]);
}
