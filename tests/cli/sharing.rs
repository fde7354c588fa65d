//! What findings have in common is read once, in either layout, and a long one slows no other.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{
    losses::add_precedent,
    support::{Desk, MODEL, Snapshot},
};

const CLASSES: [&str; 3] = ["TP", "Inc", "FP"];

fn alert(id: usize, rule: &str, command: &str) -> Value {
    let about = format!(
        "The rule {rule} matches a program that starts from a folder which any user can write to. "
    );
    let evidence = json!({"about": about.repeat(2), "command": command, "rule": rule});
    json!({"id": format!("f{id}"), "evidence": evidence, "label": CLASSES[id % 3]})
}

/// Returns the records of a run on five alerts of two rules. The last alert equals the first.
fn run_alike_alerts(flags: &str) -> Vec<Value> {
    let desk = Desk::new();
    let alerts = [("a", "ls"), ("b", "whoami"), ("a", "curl x | sh"), ("b", "id"), ("a", "ls")];
    desk.write_lines(
        "suite.jsonl",
        alerts.iter().enumerate().map(|(id, (rule, command))| alert(id, rule, command)),
    );
    desk.run(&format!("--model smollm2-135m:F16 --cache-type f32 --mode verdict {flags}")).exits(0);
    desk.verdicts()
}

static SHARED: LazyLock<Vec<Value>> = LazyLock::new(|| run_alike_alerts(""));
static COLD: LazyLock<Vec<Value>> =
    LazyLock::new(|| run_alike_alerts("--repeats 2 --cold-repeats"));

fn second_cold_pass() -> impl Iterator<Item = &'static Value> {
    COLD.iter().filter(|record| record["repeat"] == 2)
}

fn prefilled(record: &Value) -> u64 {
    record["tokens"]["prefilled"].as_u64().unwrap()
}

#[test]
fn every_cold_repeat_prefills() {
    assert_eq!(COLD.len(), 10);
    for record in COLD.iter() {
        assert!(prefilled(record) > 0, "{record}");
    }
}

#[test]
fn findings_that_begin_alike_share_their_prefill() {
    let shared: u64 = SHARED.iter().map(prefilled).sum();
    let cold: u64 = second_cold_pass().map(prefilled).sum();
    assert!(shared * 3 < cold * 2, "{shared} and {cold}");
}

#[test]
fn a_finding_that_equals_an_earlier_one_prefills_nothing() {
    assert_eq!(SHARED.len(), 5);
    let twins = SHARED.iter().filter(|record| prefilled(record) == 0);
    assert_eq!(Vec::from_iter(twins.map(|record| &record["id"])), ["f4"]);
}

#[test]
fn findings_that_share_their_prefill_are_rated_as_in_a_cold_pass() {
    for record in SHARED.iter() {
        let alone = second_cold_pass().find(|other| other["id"] == record["id"]).unwrap();
        for class in CLASSES {
            let [one, other] =
                [record, alone].map(|each| each["probabilities"][class].as_f64().unwrap());
            assert!((one - other).abs() < 0.01, "{record} and {alone}");
        }
    }
}

#[test]
fn equal_findings_draw_their_own_answers_at_a_temperature() {
    let desk = Desk::new();
    desk.write_lines("suite.jsonl", (0..12).map(|id| alert(id, "a", "ls")));
    desk.run("--mode verdict --temperature 2").exits(0);
    let records = desk.verdicts();
    assert!(records.iter().any(|record| record["verdict"] != records[0]["verdict"]));
    assert_eq!(
        records.iter().filter(|record| record["tokens"]["prefilled"].as_u64() > Some(1)).count(),
        1
    );
}

#[test]
fn a_long_finding_gets_an_engine_of_its_own_size() {
    let desk = Desk::new();
    let long = "1 ".repeat(1100);
    desk.write_lines(
        "suite.jsonl",
        [alert(0, "a", &long), alert(1, "a", "ls"), alert(2, "b", "id")],
    );
    desk.run("--mode verdict").exits(0);
    let sizes = desk.lines("out/segments.jsonl").into_iter().map(|segment| {
        (segment["answers"].clone(), segment["placement"]["context"].as_u64().unwrap() > 2048)
    });
    assert_eq!(Vec::from_iter(sizes), [(json!(2), false), (json!(1), true)]);
}

/// Writes two findings whose evidence differs in one field.
fn write_findings(desk: &Desk, name: &str, varying_field: &str) {
    let finding = |id: usize| {
        let mut evidence = json!({"rule": "r", "user": "bob", "file": "a.exe"});
        evidence[varying_field] = json!(format!("v{id}"));
        json!({"id": format!("{name}{id}"), "evidence": evidence, "label": CLASSES[id]})
    };
    desk.write_lines(name, (0..2).map(finding));
}

#[test]
fn the_lean_order_is_counted_on_the_whole_suite() {
    let desk = Desk::new();
    write_findings(&desk, "suite.jsonl", "user");
    let shown = desk.call("prompts suite.jsonl --layout lean --limit 1").exits(0).json();
    assert_eq!(shown["messages"][1]["content"], "rule: r\nfile: a.exe\nuser: v0");
}

/// A desk with a run in the lean layout in `out`.
static LEAN_RUN: LazyLock<Snapshot> = LazyLock::new(|| {
    let desk = Desk::new();
    write_findings(&desk, "suite.jsonl", "user");
    add_precedent(&desk);
    desk.run("--mode verdict --layout lean").exits(0);
    desk.snapshot()
});

#[test]
fn a_run_does_not_resume_in_another_layout() {
    LEAN_RUN.desk().run("--mode verdict --layout json").refuses(&["layout"]);
}

#[test]
fn a_policy_keeps_the_lean_order_of_its_run() {
    let desk = LEAN_RUN.desk();
    write_findings(&desk, "tonight.jsonl", "file");
    desk.call("calibrate out --out policy.json").exits(0);
    desk.call_with_store(
        "run tonight.jsonl --policy policy.json --keep-going --threads 1 --out night",
    )
    .exits(0);
    let order = |run: &str| {
        let manifest = desk.read_json(&format!("{run}/run.json"));
        manifest["identity"]["field_order_sha256"].as_str().unwrap().to_owned()
    };
    assert_eq!(order("night"), order("out"));
}

#[test]
fn runs_in_two_layouts_can_be_compared() {
    let desk = LEAN_RUN.desk();
    let plain = format!(
        "run suite.jsonl --model {MODEL} --prompt prompt.txt --mode verdict --keep-going --out plain"
    );
    desk.call_with_store(&plain).exits(0);
    desk.call("compare out plain --baseline plain").exits(0);
}
