//! Runs of triage on real weights: what they record, and how they resume.

use std::{fs, os::unix::fs::PermissionsExt, sync::LazyLock};

use serde_json::{Value, json};

use crate::support::{Desk, Finished, Snapshot, assert_contains};

#[test]
fn the_demo_prints_a_whole_summary() {
    let page = Desk::new().call_with_store("demo --limit 2 --out out").exits(0).page();
    for part in [
        "2 of 2 answers, network sealed",
        "too small to rely on",
        "best baseline",
        "findings/hour",
        "Words, learned from the other cases",
        "airgauge models pull ",
    ] {
        assert_contains(&page, part);
    }
}

/// A desk with a run of three findings in `out`, and the run's summary.
static RUN: LazyLock<(Snapshot, Value)> = LazyLock::new(|| {
    let desk = Desk::with_suite(3);
    let summary = desk.run("--json --require-seal").exits(0).json();
    (desk.snapshot(), summary)
});

fn with_run() -> Desk {
    let (files, _) = &*RUN;
    files.desk()
}

fn first_segment() -> Value {
    with_run().lines("out/segments.jsonl").remove(0)
}

#[test]
fn a_run_is_rescored_without_the_model() {
    let (files, summary) = &*RUN;
    assert_eq!(files.desk().call("score out --json").exits(0).json(), *summary);
}

#[test]
fn each_record_holds_a_full_answer() {
    for record in with_run().verdicts() {
        let shares = record["probabilities"].as_object().unwrap().values();
        let total: f64 = shares.map(|share| share.as_f64().unwrap()).sum();
        assert!((total - 1.0).abs() < 1e-9, "{record}");
        assert!(record["outside_mass"].as_f64().unwrap() > 0.0, "{record}");
        assert!(record["priority"].is_u64(), "{record}");
        assert_ne!(record["reason"].as_str().unwrap(), "");
        for kind in ["reused", "forced", "sampled"] {
            assert_ne!(record["tokens"][kind], 0, "{kind}");
        }
    }
}

#[test]
fn a_segment_records_the_conditions_of_the_run() {
    let (_, summary) = &*RUN;
    let segment = first_segment();
    assert_eq!(segment["seal"]["sealed"], true);
    assert_eq!(segment["energy_joules"], Value::Null);
    assert_eq!(segment["active_s"], summary["speed"][0]["active_s"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_build_uses_the_widest_vector_instructions() {
    assert_eq!(
        first_segment()["placement"]["kernels"].as_str().unwrap().contains("AVX512 = 1"),
        std::is_x86_feature_detected!("avx512f")
    );
}

#[test]
fn only_its_owner_can_read_a_run() {
    let desk = Desk::with_suite(1);
    desk.run("--mode verdict").exits(0);
    for file in fs::read_dir(desk.path("out")).unwrap() {
        let file = file.unwrap();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[test]
fn a_run_does_not_resume_with_other_settings() {
    let desk = with_run();
    desk.run("--seed 1 --mode verdict").refuses(&["seed (was 0, now 1)", "mode"]);
    assert_eq!(desk.verdicts().len(), 3);
}

#[test]
fn a_run_does_not_resume_with_another_prompt() {
    let desk = with_run();
    desk.write("prompt.txt", "Other instructions.");
    desk.run("").refuses(&["the prompt (was"]);
    assert_eq!(desk.verdicts().len(), 3);
}

/// Samples three answers to one finding, and returns their records in the order of the repeats.
fn sample_repeats(seed: u32) -> Vec<Value> {
    let desk = Desk::with_suite(1);
    desk.run(&format!("--repeats 3 --temperature 0.7 --seed {seed}")).exits(0);
    let mut records = desk.verdicts();
    records.sort_by_key(|record| record["repeat"].as_u64());
    records
}

static REPEATS_OF_SEED_1: LazyLock<Vec<Value>> = LazyLock::new(|| sample_repeats(1));

fn texts(records: &[Value]) -> Vec<String> {
    records.iter().map(|record| format!("{}{}", record["priority"], record["reason"])).collect()
}

#[test]
fn sampled_repeats_prefill_once() {
    let prefilled = REPEATS_OF_SEED_1.iter().filter(|record| record["tokens"]["prefilled"] != 0);
    assert_eq!(prefilled.count(), 1);
}

#[test]
fn sampled_repeats_differ() {
    let texts = texts(&REPEATS_OF_SEED_1);
    assert!(texts.iter().any(|text| *text != texts[0]), "{texts:?}");
}

#[test]
fn sampled_repeats_follow_the_seed() {
    let first = texts(&REPEATS_OF_SEED_1);
    assert_eq!(first, texts(&sample_repeats(1)));
    assert_ne!(first, texts(&sample_repeats(2)));
}

/// Makes a suite of two findings, of which the first does not fit a context of 80 tokens.
fn with_long_finding() -> Desk {
    let desk = Desk::new();
    let findings = [
        json!({"id": "long", "evidence": "word ".repeat(90)}),
        json!({"id": "short", "evidence": "x"}),
    ];
    desk.write_lines("suite.jsonl", findings);
    desk
}

#[test]
fn a_finding_that_is_too_long_is_an_error_until_there_is_room() {
    let desk = with_long_finding();
    let page = desk.run("--mode verdict --context 80").exits(1).page();
    assert_contains(&page, "INCOMPLETE, 1 of 2");
    assert_contains(&page, "too long for the context");
    let error = &desk.verdicts()[0];
    assert_eq!(error["error_kind"], "too_long");
    assert_eq!(error.get("verdict"), None);

    desk.run("--mode verdict").exits(0);
    let retried = &desk.verdicts()[2];
    assert_eq!(retried["id"], "long");
    assert_eq!(retried["priority"], Value::Null);
    assert_eq!(retried["reason"], Value::Null);
}

#[test]
fn a_finding_that_is_too_long_is_cut_on_request() {
    let desk = with_long_finding();
    let page = desk.run("--mode verdict --context 80 --truncate").exits(0).page();
    assert_contains(&page, "saw only the start");
    let cut = &desk.verdicts()[0];
    assert_eq!(cut["truncated"]["of_characters"], 452);
    assert_eq!(cut["tokens"]["prompt"], 80);
}

/// A desk after a run on a THOR report with two findings and an error, and what the run printed.
static THOR_RUN: LazyLock<(Snapshot, Finished)> = LazyLock::new(|| {
    let desk = Desk::new();
    let record = |level| json!({"level": level, "module": "Filescan", "message": "m", "log_version": "v2.0.0"});
    desk.write_lines("suite.jsonl", ["Info", "Alert", "Error", "Notice"].map(record));
    let finished = desk.run("--mode verdict").exits(0);
    (desk.snapshot(), finished)
});

#[test]
fn a_run_says_what_it_read_of_a_thor_report() {
    let (_, finished) = &*THOR_RUN;
    assert_contains(&finished.stderr, "4 records, 2 findings");
    assert_contains(&finished.stderr, "the scan had 1 error");
}

#[test]
fn a_thor_report_gives_a_review_queue() {
    let (files, finished) = &*THOR_RUN;
    assert_contains(&finished.page(), "2 alerts in 2 incidents, the most urgent first");
    let scores = files.desk().call("score out --json").exits(0).json();
    assert_eq!(scores["review_queue"].as_array().unwrap().len(), 2);
}

#[test]
fn a_run_resumes_with_the_defaults_that_it_began_with() {
    let desk = Desk::with_suite(2);
    desk.run("--mode verdict --seed 7 --cache-type f32").exits(0);
    desk.run("--mode verdict").refuses(&["seed (was 7, now 0)"]);
    // As if an earlier release had chosen these.
    desk.edit("out/run.json", |run| {
        run["defaults"]["seed"] = json!(7);
        run["defaults"]["cache_type"] = json!("f32");
    });
    let first = desk.verdicts().remove(0);
    desk.write_lines("out/verdicts.jsonl", [first]);
    let resumed = desk.run("--mode verdict").exits(0);
    assert_contains(&resumed.stderr, "It keeps what it began with: seed 7");
    assert_eq!(desk.verdicts().len(), 2);
    desk.run("--mode verdict --seed 0").refuses(&["seed (was 7, now 0)"]);
}
