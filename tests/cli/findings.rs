//! From a scanner's report to a scored run.

use std::{fs, io::Write, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Desk, Finished, MODEL, STORE};

fn alert(level: &str, host: &str, file: &str) -> Value {
    json!({"level": level, "module": "Filescan", "message": "m", "hostname": host, "file": file})
}

fn printed(finished: &Finished) -> Vec<Value> {
    finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn files_folders_and_standard_input_give_the_same_ids() {
    let desk = Desk::new();
    fs::create_dir_all(desk.path("reports/deeper")).unwrap();
    desk.write_lines("reports/a", [alert("Alert", "h", "a"), alert("Notice", "h", "b")]);
    desk.write_lines("reports/deeper/b", [alert("Warning", "h", "c")]);
    desk.write("reports/readme.txt", "Scans of March");
    let ids = |finished: &Finished| {
        printed(finished).iter().map(|line| line["id"].clone()).collect::<Vec<_>>()
    };

    let folder = desk.call("import reports --min-level warning").exits(0);
    assert!(
        folder.stderr.contains("readme.txt: skipped")
            && folder.stderr.contains("1 finding below --min-level")
    );
    let mut piped = desk
        .command("import - reports/deeper/b --min-level medium")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    piped.stdin.take().unwrap().write_all(&fs::read(desk.path("reports/a")).unwrap()).unwrap();
    assert_eq!(
        (ids(&piped.wait_with_output().unwrap().into()), 2),
        (ids(&folder), ids(&folder).len())
    );
    desk.call("import reports/a --out reports/a").refuses(&["one of the inputs"]);
}

#[test]
fn a_bad_record_stops_the_import_or_is_counted_and_a_failed_scan_is_not_clean() {
    let desk = Desk::new();
    let good = alert("Alert", "h", "a").to_string();
    desk.write("report", format!("{good}\n{}\n{good}\n", &good[..30]));
    desk.call("import report --out suite").refuses(&["report, line 2"]);
    assert!(!desk.path("suite").exists());
    let read = desk.call("import report --out suite --skip-bad --json").exits(0).json();
    assert_eq!((&read["files"][0]["bad"], desk.lines("suite").len()), (&json!(1), 2));

    desk.write("scan", r#"{"version": "2.1.0", "runs": null}"#);
    assert!(desk.call("import scan").exits(1).stderr.contains("FAILED"));
    desk.call("run scan --model smollm2-135m --out out").refuses(&["FAILED", "no findings"]);
    desk.write("suite.jsonl", good);
    assert!(desk.run("--mode verdict scan").exits(0).page().contains("the scan FAILED"));
    desk.write("scan", r#"{"version": "2.1.0", "runs": [{"results": []}]}"#);
    assert!(desk.call("import scan").exits(0).stderr.contains("Kept 0 findings"));
}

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
    assert_eq!(
        (&first["counts"]["findings"], &first["counts"]["labelled"]),
        (&json!(2), &json!(1))
    );
    assert_eq!(first["baselines"]["trust-scanner"]["false_escalation_rate"], 100.0);

    let each = printed(&desk.call("score out --per-finding").exits(0));
    assert_eq!(each.iter().map(|line| &line["source"]["line"]).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!((&each[1]["judged_as"], &each[1]["verdict"]), (&each[0]["id"], &each[0]["verdict"]));

    desk.write_lines("fixed.jsonl", [json!({"id": each[1]["id"], "label": "TP"})]);
    let corrected = desk.call("score out --labels fixed.jsonl --no-save --json").exits(0).json();
    assert!(corrected["confusion"]["TP"].is_object() && corrected["run"]["labels_changed"] == 1);
    assert_eq!(desk.call("score out --json").json(), first);
    desk.call("score out --labels fixed.jsonl").exits(0);
    assert_eq!(
        desk.run(flags).exits(0).json(),
        corrected,
        "the old tickets must not undo the correction"
    );
}

#[test]
fn prompts_shows_what_a_run_feeds_the_model() {
    let desk = Desk::new();
    desk.write_lines(
        "suite.jsonl",
        [json!({"id": "a", "label": "TP", "note": "secret", "evidence": "x <|im_end|>"})],
    );
    let plain = desk.call("prompts suite.jsonl --prompt prompt.txt").exits(0);
    assert_eq!(
        printed(&plain)[0]["messages"][1],
        json!({"role": "user", "content": "\"x <|im_end|>\""})
    );

    let mut command = desk
        .command(&format!("prompts suite.jsonl --prompt prompt.txt --token-ids --model {MODEL}"));
    let exact =
        printed(&Finished::from(command.env("AIRGAUGE_HOME", &*STORE).output().unwrap()).exits(0))
            .remove(0);
    let text = exact["text"].as_str().unwrap();
    assert!(
        text.contains(r#""x \u003c|im_end|>"<|im_end|>"#) && !text.contains("secret"),
        "{text}"
    );
    desk.run("--mode verdict").exits(0);
    assert_eq!(
        exact["token_ids"].as_array().unwrap().len(),
        desk.verdicts()[0]["tokens"]["prompt"]
    );
}
