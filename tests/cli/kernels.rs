//! The choice between our kernels and llama.cpp's, and where it is told.

#![cfg(target_arch = "x86_64")]

use std::fs;

use serde_json::{Value, json};

use crate::{
    losses::add_precedent,
    support::{Desk, derived_model},
};

/// What `doctor` finds, or `None` on a processor that stays with llama.cpp.
fn checks(desk: &Desk) -> Option<Value> {
    Some(desk.call("doctor --json").json()["kernel_checks"].take()).filter(Value::is_object)
}

/// Runs with the desk's own store, and gives the placement and the name of the hardware.
fn run(desk: &Desk, flags: &str) -> (Value, String) {
    fs::remove_dir_all(desk.path("out")).ok();
    let model = derived_model().display().to_string();
    let flags =
        format!("--model {model} --device cpu --mode verdict --keep-going --out out {flags}");
    let hardware = desk.run_own(&flags).exits(0).json()["speed"][0]["hardware"].to_string();
    (desk.lines("out/segments.jsonl")[0]["placement"].clone(), hardware)
}

#[test]
fn a_run_says_which_kernels_ran_and_obeys_the_flag_and_the_stored_check() {
    let desk = Desk::with_suite(2);
    let Some(mut checks) = checks(&desk) else { return };
    let stored = fs::read_dir(desk.path("home/kernels")).unwrap().next().unwrap().unwrap().path();
    let mut allow = |operations: &[&str]| {
        for check in checks["kernels"].as_array_mut().unwrap() {
            assert_eq!(check["is_right"], true, "{check}");
            check["is_used"] = operations.contains(&check["operation"].as_str().unwrap()).into();
        }
        fs::write(&stored, checks.to_string()).unwrap();
    };

    allow(&["Q4_0", "Q8_0", "Q6_K", "attention"]);
    let (ours, hardware) = run(&desk, "");
    assert_eq!(ours["own_kernels"]["operations"], json!(["Q4_0", "Q8_0", "attention"]));
    assert!(hardware.contains("airgauge's kernels"));
    let (theirs, hardware) = run(&desk, "--kernels llama-cpp");
    assert!(theirs["own_kernels"].is_null() && !hardware.contains("kernels"));

    allow(&["Q4_0"]);
    assert_eq!(run(&desk, "").0["own_kernels"]["operations"], json!(["Q4_0"]));
    allow(&[]);
    assert_eq!(run(&desk, "").0, theirs);

    // A damaged file only means that the check is made again.
    fs::write(&stored, "{").unwrap();
    run(&desk, "");
    assert!(serde_json::from_slice::<Value>(&fs::read(&stored).unwrap()).is_ok());

    fs::remove_dir_all(desk.path("out")).unwrap();
    desk.run("--engine candle --kernels llama-cpp").refuses(&["--kernels", "--engine llama-cpp"]);
}

#[test]
fn a_policy_takes_other_kernels_for_another_build() {
    let desk = Desk::with_suite(1);
    add_precedent(&desk);
    if run(&desk, "").0["own_kernels"].is_null() {
        return;
    }
    desk.call("calibrate out --out policy.json").exits(0);
    // Without its answers to the test findings, a policy holds only where it was made.
    desk.edit("policy.json", |policy| policy["probes"] = json!([]));
    let night = |flags: &str| {
        let model = derived_model().display().to_string();
        desk.call(&format!(
            "run suite.jsonl --model {model} --policy policy.json --keep-going {flags}"
        ))
    };
    assert!(!night("--out same").page().contains("It was made with"));
    let page = night("--out other --kernels llama-cpp").exits(1).page();
    assert!(page.contains("It was made with") && page.contains("airgauge's kernels"), "{page}");
}

#[test]
fn a_store_that_cannot_keep_the_check_stops_no_run_and_doctor_says_so() {
    let desk = Desk::with_suite(1);
    desk.write("home/kernels", "a file in the folder's place");
    let Some(checks) = checks(&desk) else { return };
    assert!(checks["storing_fault"].is_string());
    assert!(desk.call("doctor").page().contains("Every run repeats this check"));
    run(&desk, "");
}
