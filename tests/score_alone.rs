//! CI also runs this without default features: scoring needs no engine.

use std::process::Command;

fn airgauge(arguments: &[&str]) -> serde_json::Value {
    let output = Command::new(env!("CARGO_BIN_EXE_airgauge")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_stored_run_is_scored() {
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/format-1");
    let summary = airgauge(&["score", run, "--json"]);
    assert_eq!(summary["counts"]["scored"], 3);
    assert_eq!(summary["metrics"]["critical_miss_rate"]["value"], 100.0);
    assert!(summary["speed"][0]["findings_per_hour"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_stored_benchmark_is_compared() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/bench-format-1.json");
    let result = airgauge(&["compare", file, "--need", "1/day", "--json"]);
    assert_eq!(result["choices"][0]["cheapest"]["file"], file);
}
