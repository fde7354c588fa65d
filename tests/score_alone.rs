//! CI also runs this without default features: scoring needs no engine.

use std::process::Command;

#[test]
fn a_stored_run_is_scored() {
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/format-1");
    let output = Command::new(env!("CARGO_BIN_EXE_airgauge"))
        .args(["score", run, "--json"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(summary["counts"]["scored"], 3);
    assert_eq!(summary["metrics"]["critical_miss_rate"]["value"], 100.0);
    assert!(summary["speed"][0]["findings_per_hour"].as_f64().unwrap() > 0.0);
}
