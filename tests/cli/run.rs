use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{Desk, Finished, STORE};

#[test]
fn the_demo_runs_scores_warns_and_names_a_better_model() {
    let desk = Desk::new();
    let demo = desk.command("demo --limit 2 --out out").env("AIRGAUGE_HOME", &*STORE).output();
    let page = Finished::from(demo.unwrap()).exits(0).page();
    for part in [
        "2 of 2 answers, network sealed",
        "too small to rely on",
        "best baseline",
        "findings/hour",
        "Words, learned from the other cases",
        "airgauge models pull ",
    ] {
        assert!(page.contains(part), "{part}: {page}");
    }
}

#[test]
fn a_run_is_recorded_privately_and_rescored_without_the_model() {
    let desk = Desk::with_suite(3);
    let result = desk.run("--json --require-seal").exits(0).json();
    assert_eq!(desk.call("score out --json").exits(0).json(), result);

    for record in desk.verdicts() {
        let odds = record["probabilities"].as_object().unwrap();
        assert!(
            (odds.values().map(|share| share.as_f64().unwrap()).sum::<f64>() - 1.0).abs() < 1e-9
        );
        assert!(record["outside_mass"].as_f64().unwrap() > 0.0 && record["priority"].is_u64());
        assert!(!record["reason"].as_str().unwrap().is_empty());
        assert!(["reused", "forced", "sampled"].iter().all(|kind| record["tokens"][kind] != 0));
    }
    let segment = &desk.lines("out/segments.jsonl")[0];
    assert_eq!(
        (&segment["seal"]["sealed"], &segment["energy_joules"]),
        (&json!(true), &Value::Null)
    );
    assert_eq!(segment["active_s"], result["speed"][0]["active_s"]);
    #[cfg(target_arch = "x86_64")]
    assert_eq!(
        segment["placement"]["kernels"].as_str().unwrap().contains("AVX512 = 1"),
        std::is_x86_feature_detected!("avx512f"),
        "the build must use the widest vector instructions"
    );
    for file in fs::read_dir(desk.path("out")).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }

    desk.run("--seed 1 --mode verdict").refuses(&["seed (was 0, now 1)", "mode"]);
    desk.write("prompt.txt", "Other instructions.");
    desk.run("").refuses(&["the prompt (was"]);
    assert_eq!(desk.verdicts().len(), 3);
}

#[test]
fn sampled_repeats_differ_and_follow_the_seed() {
    let reasons = |seed: u32| {
        let desk = Desk::with_suite(1);
        desk.run(&format!("--repeats 3 --temperature 0.7 --seed {seed}")).exits(0);
        let mut records = desk.verdicts();
        records.sort_by_key(|record| record["repeat"].as_u64());
        assert_eq!(records.iter().filter(|record| record["tokens"]["prefilled"] != 0).count(), 1);
        records
            .iter()
            .map(|record| format!("{}{}", record["priority"], record["reason"]))
            .collect::<Vec<_>>()
    };
    let first = reasons(1);
    assert!(first[0] != first[1] || first[1] != first[2]);
    assert_eq!(first, reasons(1));
    assert_ne!(first, reasons(2));
}

#[test]
fn a_finding_that_is_too_long_is_an_error_until_there_is_room_or_leave_to_cut() {
    let desk = Desk::new();
    let findings = [
        json!({"id": "long", "evidence": "word ".repeat(90)}),
        json!({"id": "short", "evidence": "x"}),
    ];
    desk.write_lines("suite.jsonl", findings);
    let page = desk.run("--mode verdict --context 80").exits(1).page();
    assert!(
        page.contains("INCOMPLETE, 1 of 2") && page.contains("too long for the context"),
        "{page}"
    );
    let error = &desk.verdicts()[0];
    assert_eq!((&error["error_kind"], error.get("verdict")), (&json!("too_long"), None));

    desk.run("--mode verdict").exits(0);
    let retried = &desk.verdicts()[2];
    assert_eq!(
        (&retried["id"], &retried["priority"], &retried["reason"]),
        (&json!("long"), &Value::Null, &Value::Null)
    );

    fs::remove_dir_all(desk.path("out")).unwrap();
    assert!(
        desk.run("--mode verdict --context 80 --truncate")
            .exits(0)
            .page()
            .contains("saw only the start")
    );
    let cut = &desk.verdicts()[0];
    assert_eq!(
        (&cut["truncated"]["of_characters"], &cut["tokens"]["prompt"]),
        (&json!(452), &json!(80))
    );
}

#[test]
fn a_thor_report_gives_a_review_queue() {
    let desk = Desk::new();
    let record = |level| json!({"level": level, "module": "Filescan", "message": "m", "log_version": "v2.0.0"});
    desk.write_lines("suite.jsonl", ["Info", "Alert", "Error", "Notice"].map(record));
    let finished = desk.run("--mode verdict").exits(0);
    assert!(
        finished.stderr.contains("4 records, 2 findings")
            && finished.stderr.contains("the scan had 1 error")
    );
    assert!(finished.page().contains("review queue, most urgent first"));
    assert_eq!(desk.call("score out --json").json()["review_queue"].as_array().unwrap().len(), 2);
}

#[test]
fn a_run_resumes_with_the_defaults_that_it_began_with() {
    let desk = Desk::with_suite(2);
    desk.run("--mode verdict --seed 7 --cache-type f32").exits(0);
    desk.run("--mode verdict").refuses(&["seed (was 7, now 0)"]);
    // As if an earlier release had chosen these.
    desk.edit("out/run.json", |run| {
        (run["defaults"]["seed"], run["defaults"]["cache_type"]) = (7.into(), "f32".into())
    });
    let first = desk.verdicts().remove(0);
    desk.write_lines("out/verdicts.jsonl", [first]);
    let resumed = desk.run("--mode verdict").exits(0);
    assert!(resumed.stderr.contains("It keeps what it began with: seed 7"), "{}", resumed.stderr);
    assert_eq!(desk.verdicts().len(), 2);
    desk.run("--mode verdict --seed 0").refuses(&["seed (was 7, now 0)"]);
}
