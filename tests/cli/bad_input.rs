//! A model, a suite, a prompt or a setting that cannot work is refused by its cause.

use std::fs;

use crate::support::{Desk, Finished, derived_model};

#[test]
fn a_missing_model_is_named_and_never_downloaded() {
    let desk = Desk::new();
    let run = |model| desk.call(&format!("run demo --out out --model {model}"));
    run("smollm2-360m").refuses(&["airgauge models pull smollm2-360m"]);
    run("absent.gguf").refuses(&["absent.gguf: no such file"]);
    run("smolm2").refuses(&["smolm2", "models list"]);
    run("prompt.txt").refuses(&["prompt.txt, byte 0", "not a GGUF file"]);
    run(".").refuses(&["config.json"]);
    assert!(!desk.path("out").exists());
    assert!(!desk.path("home").exists());
}

#[test]
fn a_cut_or_corrupt_model_is_refused_with_file_place_and_cause() {
    let desk = Desk::with_suite(1);
    let whole = fs::read(derived_model()).unwrap();
    let find = |text: &[u8]| whole.windows(text.len()).position(|window| window == text).unwrap();
    let with = |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
    let cases: [(Vec<u8>, &[&str]); 7] = [
        (Vec::new(), &["byte 0", "not a GGUF file"]),
        (whole[..5000].to_vec(), &["cut short", "byte 5000"]),
        (whole[..50_000_000].to_vec(), &["byte 50000000", "cut short", "the tensor \"blk."]),
        (with(8, &[0xff; 8]), &["byte 16", "corrupt"]),
        (with(find(b"blk.7.attn_q."), b"xxx"), &["blk.7.attn_q.weight"]),
        (with(40_000_000, &[0xff; 4096]), &["invalid data"]),
        // Two equal tokens make llama.cpp abort.
        (with(find(b"<issue_closed>"), b"<jupyter_text>"), &["the engine died"]),
    ];
    for (bytes, parts) in cases {
        desk.write("bad.gguf", bytes);
        desk.run("--model bad.gguf").refuses(&[parts, &["bad.gguf"]].concat());
    }
    desk.write("bad.gguf", &whole);
    desk.run("--model bad.gguf --mode verdict").exits(0);
}

/// Calls `run`, and checks that it made no run directory.
#[track_caller]
fn run_without_output(desk: &Desk, arguments: &str) -> Finished {
    let finished = desk.call(&format!("run --model smollm2-135m --out out {arguments}"));
    assert!(!desk.path("out").exists());
    finished
}

#[test]
fn a_malformed_empty_or_absent_suite_is_refused_before_any_work() {
    let desk = Desk::new();
    desk.write("suite.jsonl", "{\"id\": 1, \"evidence\": \"x\"}\n{\"id\": 2, \"evidence\": \"x\", \"label\": \"\u{9b}2J\"}");
    run_without_output(&desk, "suite.jsonl --limit 1").refuses(&[
        "suite.jsonl, line 2",
        "\"label\" must be",
        "\\u{9b}2J",
    ]);
    desk.write("empty", "\n");
    run_without_output(&desk, "empty").refuses(&["empty: is empty"]);
    run_without_output(&desk, "absent.jsonl").refuses(&["absent.jsonl", "No such file"]);
}

#[test]
fn an_empty_prompt_is_refused_before_any_work() {
    let desk = Desk::new();
    desk.write("empty", "\n");
    run_without_output(&desk, "demo --prompt empty").refuses(&["prompt empty", "it is empty"]);
}

#[test]
fn a_flag_out_of_its_range_is_refused_before_any_work() {
    let desk = Desk::new();
    for flag in
        ["--repeats 0", "--temperature nan", "--temperature -1", "--parallel 255", "--device tpu"]
    {
        let name = flag.split(' ').next().unwrap();
        run_without_output(&desk, &format!("demo {flag}")).refuses(&[name]);
    }
}

#[test]
fn settings_that_the_model_or_the_build_cannot_meet_are_refused() {
    let desk = Desk::with_suite(1);
    desk.run("--context 9000").refuses(&["trained for 8192"]);
    desk.run("--context 50").refuses(&["no room for a finding"]);
    desk.run("--device vulkan:9").refuses(&["vulkan:9"]);
    desk.run("--model smollm2-135m:Q9").refuses(&["\"Q9\"", "Q4_K_M"]);
}
