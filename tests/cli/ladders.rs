//! A researcher's job: a matrix from findings, a ladder in one command, and its figures.

use std::fs;

use serde_json::Value;

use crate::{
    documented::assert_documented_in,
    support::{Desk, skip},
};

#[test]
fn a_ladder_leaves_out_the_findings_that_made_its_matrix() {
    let desk = Desk::with_suite(6);
    let own = "--prompt prompt.txt --threads 1";
    let made = desk.call_with_store(&format!(
        "models imatrix smollm2-135m:F16 suite.jsonl --limit 2 --out m.gguf {own} --json"
    ));
    assert_eq!(made.exits(0).json()["findings"], 2);
    let sweep = |flags: &str| {
        desk.call_with_store(&format!("sweep suite.jsonl --model smollm2-135m --quantizations F16,Q4_0 --out ladder --mode verdict --keep-going {own} {flags}"))
    };
    sweep("--imatrix absent.gguf --dry-run").refuses(&["absent.gguf"]);
    sweep("--cold-repeats 1").refuses(&["--cold-repeats"]);
    let swept = sweep("--imatrix m.gguf --json").exits(0).json()["comparison"].take();
    let compared = desk.call("compare ladder --json").exits(0);
    assert_eq!((&compared.json()["damage"], compared.stderr.as_str()), (&swept["damage"], ""));
    let rung = &swept["damage"][0]["runs"][0];
    assert!(
        rung["pairs"] == 4
            && rung["imatrix_sha256"].is_string()
            && rung["kl"]["mean"].as_f64() > Some(0.0),
        "{rung}"
    );

    // The weights know their findings outside the store too.
    desk.call_with_store("models quantize smollm2-135m:Q4_0 --imatrix m.gguf --out own.gguf")
        .exits(0);
    let by_path =
        format!("run suite.jsonl -m own.gguf -o own --mode verdict --keep-going {own} --json");
    assert_eq!(desk.call(&by_path).exits(0).json()["counts"]["findings"], 4);

    let page = include_str!("../../docs/json.md");
    assert_documented_in(page, &swept);
    let python = ["python3", "/usr/bin/python3"].into_iter().find(|python| {
        desk.shell(&format!("{python} -c 'import pandas' && echo yes")).stdout.contains("yes")
    });
    let Some(python) = python else { return skip("pandas is not installed") };
    let block = |language: &str| {
        page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
    };
    desk.write("example.py", block("python"));
    let printed = desk.shell(&format!("{}\n{python} example.py", block("sh"))).exits(0).stdout;
    assert!(
        printed.contains("Q4_0") && printed.contains("kl_mean") && !printed.contains("Empty"),
        "{printed}"
    );
}

/// The figures are those of `llama-imatrix` on this prompt, by `scripts/reference/make_imatrix.py`.
#[test]
fn the_matrix_is_that_of_llama_cpp() {
    let desk = Desk::new();
    desk.call_with_store("models imatrix smollm2-135m:F16 demo --limit 1 --threads 1 --out m.gguf")
        .exits(0);
    let reference: Value =
        serde_json::from_str(include_str!("../../fixtures/reference/imatrix.json")).unwrap();
    let file = fs::read(desk.path("m.gguf")).unwrap();
    for (name, sums) in reference.as_object().unwrap() {
        let find = |text: &str| {
            file.windows(text.len()).rposition(|bytes| bytes == text.as_bytes()).unwrap()
                + text.len()
        };
        // After a tensor's name come its two sizes, its type and its offset.
        let offset = u64::from_le_bytes(file[find(name) + 24..][..8].try_into().unwrap()) as usize;
        let ours = file[(find(".counts") + 32).next_multiple_of(32) + offset..]
            .as_chunks()
            .0
            .iter()
            .map(|bytes| f32::from_le_bytes(*bytes));
        for (ours, theirs) in ours.zip(sums.as_array().unwrap()) {
            assert!(
                (f64::from(ours) / theirs.as_f64().unwrap() - 1.0).abs() < 0.03,
                "{name}: {ours} and {theirs}"
            );
        }
    }
}
