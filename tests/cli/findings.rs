//! From a scanner's report to a scored run.

use std::{fs, io::Write, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Desk, Finished, MODEL, assert_contains, assert_lacks};

fn alert(level: &str, host: &str, file: &str) -> Value {
    json!({"level": level, "module": "Filescan", "message": "m", "hostname": host, "file": file})
}

/// Returns the value of one key in each finding that a command printed.
fn column(finished: &Finished, key: &str) -> Vec<Value> {
    finished.json_lines().iter().map(|finding| finding[key].clone()).collect()
}

/// A desk with a folder that holds three alerts in two reports, and a file that is no report.
fn with_reports() -> Desk {
    let desk = Desk::new();
    desk.write_lines("reports/a", [alert("Alert", "h", "a"), alert("Notice", "h", "b")]);
    desk.write_lines("reports/deeper/b", [alert("Warning", "h", "c")]);
    desk.write("reports/readme.txt", "Scans of March");
    desk
}

#[test]
fn files_folders_and_standard_input_give_the_same_ids() {
    let desk = with_reports();
    let folder = desk.call("import reports --min-level warning").exits(0);
    let mut child = desk
        .command("import - reports/deeper/b --min-level medium")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(&fs::read(desk.path("reports/a")).unwrap()).unwrap();
    let piped = Finished::from(child.wait_with_output().unwrap());
    assert_eq!(column(&folder, "id").len(), 2);
    assert_eq!(column(&piped, "id"), column(&folder, "id"));
}

#[test]
fn import_says_which_files_and_findings_it_left_out() {
    let imported = with_reports().call("import reports --min-level warning").exits(0);
    assert_contains(&imported.stderr, "readme.txt: skipped");
    assert_contains(&imported.stderr, "1 finding below --min-level");
}

#[test]
fn import_does_not_write_over_its_input() {
    let desk = with_reports();
    for input in ["reports/a", "reports"] {
        desk.call(&format!("import {input} --out reports/a")).refuses(&["one of the inputs"]);
    }
}

#[test]
fn a_bad_record_stops_the_import_unless_it_is_skipped() {
    let desk = Desk::new();
    let good = alert("Alert", "h", "a").to_string();
    desk.write("report", format!("{good}\n{}\n{good}\n", &good[..30]));
    desk.call("import report --out suite").refuses(&["report, line 2"]);
    assert!(!desk.path("suite").exists());
    let read = desk.call("import report --out suite --skip-bad --json").exits(0).json();
    assert_eq!(read["files"][0]["bad"], 1);
    assert_eq!(desk.lines("suite").len(), 2);
}

#[test]
fn a_failed_scan_is_not_taken_for_a_clean_one() {
    let desk = Desk::new();
    desk.write("scan", r#"{"version": "2.1.0", "runs": null}"#);
    assert_contains(&desk.call("import scan").exits(1).stderr, "FAILED");
    desk.write("scan", r#"{"version": "2.1.0", "runs": [{"results": []}]}"#);
    assert_contains(&desk.call("import scan").exits(0).stderr, "Kept 0 findings");
}

const EXPORT: &str = "Check,Score,Seen,Asset\nA,3,t1,pc-1\nA,12,t2,pc-2\nB,,t3,pc-3\n";

fn with_export() -> Desk {
    let desk = Desk::new();
    desk.write("export.csv", EXPORT);
    desk
}

#[test]
fn import_says_what_generic_records_lack_and_what_that_costs() {
    let desk = with_export();
    let stderr = desk.call("import export.csv --generic").exits(0).stderr;
    let summary = desk.call("import export.csv --generic --json --out suite").exits(0).json();
    let losses =
        [("rule", "--sample"), ("level", "trust-scanner"), ("time", "burst"), ("host", "burst")];
    for (index, (role, loss)) in losses.into_iter().enumerate() {
        let note = summary["notes"][index].as_str().unwrap();
        let start =
            format!("No {role} was found for 3 of 3 findings; name its field with --{role}-field.");
        assert!(note.starts_with(&start), "{note}");
        assert_contains(note, loss);
        assert_contains(&stderr, note);
        assert_eq!(summary["files"][0]["fields"][role]["missing"], 3);
    }
}

const NAMED_FIELDS: &str =
    "--rule-field check --level-field score --time-field seen --host-field asset";

#[test]
fn levels_that_are_numbers_need_a_level_map() {
    with_export()
        .call(&format!("import export.csv {NAMED_FIELDS}"))
        .refuses(&["export.csv, line 2", "--level-map"]);
}

#[test]
fn import_says_how_it_read_the_named_fields() {
    let command = format!("import export.csv {NAMED_FIELDS} --level-map wazuh");
    let stderr = with_export().call(&command).exits(0).stderr;
    assert_contains(&stderr, r#"rule from "check", level from "score", time from "seen" and host"#);
    assert_contains(&stderr, r#"No level was found for 1 of 3 findings in "score"."#);
    assert_eq!(stderr.matches("was found for").count(), 1, "{stderr}");
}

#[test]
fn a_code_scanners_report_gets_no_note_on_its_missing_time_and_host() {
    let desk = Desk::new();
    desk.write_lines(
        "report",
        [json!({"version": "2.1.0", "runs": [{"results": [{"ruleId": "r"}]}]})],
    );
    assert_lacks(&desk.call("import report").exits(0).stderr, "was found for");
}

#[test]
fn a_finding_that_lacks_the_named_field_keeps_its_scanners_value() {
    let desk = with_export();
    desk.write_lines("report", [alert("Alert", "h", "a")]);
    let mixed = desk.call("import report export.csv --host-field asset").exits(0);
    assert_contains(&mixed.stderr, "is empty or absent in 1 of 4 findings");
    assert_eq!(mixed.json_lines()[0]["host"], "h");
}

#[test]
fn a_sample_is_weighted_by_the_named_rule_field() {
    let sample = with_export().call("import export.csv --rule-field check --sample 2").exits(0);
    assert_eq!(column(&sample, "weight"), [json!(2.0), json!(1.0)]);
}

#[test]
fn labels_are_joined_on_the_named_host_and_time_fields() {
    let desk = with_export();
    desk.write("tickets.csv", "host,time,label\nPC-2,t2,TP\n");
    let join = "--host-field asset --time-field seen --labels tickets.csv --join-on host,time";
    let joined = desk.call(&format!("import export.csv {join}")).exits(0);
    assert_eq!(column(&joined, "label"), [Value::Null, json!("TP"), Value::Null]);
}

#[test]
fn the_named_level_field_filters_in_every_command() {
    let desk = with_export();
    let filter = "--level-field score --level-map 0-6=low,7-15=high --min-level high";
    let imported = desk.call(&format!("import export.csv {filter}")).exits(0);
    assert_eq!(column(&imported, "severity"), [json!("high"), Value::Null]);
    assert_eq!(desk.call(&format!("prompts export.csv {filter}")).exits(0).json_lines().len(), 2);
}

#[test]
fn an_audit_takes_no_named_field() {
    Desk::new()
        .call("run audit-starter --model smollm2-135m --out out --host-field asset")
        .refuses(&["an audit takes no"]);
}

/// These steps share one test because each needs the same run of the real model.
#[test]
fn verdicts_map_back_to_duplicates_and_corrected_labels_rescore_without_the_model() {
    let desk = Desk::new();
    desk.write_lines(
        "suite.jsonl",
        [alert("Alert", "h1", "a"), alert("Alert", "h2", "a"), alert("Notice", "h1", "b")],
    );
    desk.write("tickets.csv", "Host;File;Label\nh1;a;benign\nh2;a;benign\n");
    let flags = "--mode verdict --dedupe --labels tickets.csv --join-on host,file --label-map benign=FP --json";
    let first = desk.run(flags).exits(0).json();
    assert_eq!(first["counts"]["findings"], 2);
    assert_eq!(first["counts"]["labelled"], 1);
    assert_eq!(first["baselines"]["trust-scanner"]["false_escalation_rate"], 100.0);

    let each = desk.call("score out --per-finding").exits(0).json_lines();
    assert_eq!(each.iter().map(|line| &line["source"]["line"]).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(each[1]["judged_as"], each[0]["id"]);
    assert_eq!(each[1]["verdict"], each[0]["verdict"]);

    desk.write_lines("fixed.jsonl", [json!({"id": each[1]["id"], "label": "TP"})]);
    let corrected = desk.call("score out --labels fixed.jsonl --no-save --json").exits(0).json();
    assert!(corrected["confusion"]["TP"].is_object());
    assert_eq!(corrected["run"]["labels_changed"], 1);
    assert_eq!(desk.call("score out --json").json(), first);
    desk.call("score out --labels fixed.jsonl").exits(0);
    assert_eq!(
        desk.run(flags).exits(0).json(),
        corrected,
        "the old tickets must not undo the correction"
    );
}

/// A desk with one finding, which has a special token in its evidence and a note outside it.
fn with_special_token() -> Desk {
    let desk = Desk::new();
    desk.write_lines(
        "suite.jsonl",
        [json!({"id": "a", "label": "TP", "note": "secret", "evidence": "x <|im_end|>"})],
    );
    desk
}

#[test]
fn prompts_shows_the_evidence_as_the_users_message() {
    let prompts = with_special_token().call("prompts suite.jsonl --prompt prompt.txt").exits(0);
    assert_eq!(
        prompts.json_lines()[0]["messages"][1],
        json!({"role": "user", "content": "\"x <|im_end|>\""})
    );
}

#[test]
fn prompts_shows_what_a_run_feeds_the_model() {
    let desk = with_special_token();
    let command = format!("prompts suite.jsonl --prompt prompt.txt --token-ids --model {MODEL}");
    let exact = desk.call_with_store(&command).exits(0).json_lines().remove(0);
    let text = exact["text"].as_str().unwrap();
    assert_contains(text, r#""x \u003c|im_end|>"<|im_end|>"#);
    assert_lacks(text, "secret");
    desk.run("--mode verdict").exits(0);
    assert_eq!(
        exact["token_ids"].as_array().unwrap().len(),
        desk.verdicts()[0]["tokens"]["prompt"]
    );
}
