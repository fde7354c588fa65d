//! `run tonight --policy`, night after night, and what goes back to the SIEM and to the auditor.

use std::{collections::BTreeMap, fs, process::Stdio};

use serde_json::{Value, json};

use crate::{
    outside::{all_harmless, perfect},
    support::{Desk, STORE, sha256, wait_until},
};

const NIGHT: &str =
    "run tonight --policy policy.json --seen seen.jsonl --annotate --threads 1 --keep-going --json";

fn hit(number: usize, log: &str) -> Value {
    let rule = json!({"level": 5, "description": "Odd login"});
    let alert = json!({"timestamp": "2026-03-02T09:11:00Z", "agent": {"name": "h"}, "rule": rule, "full_log": format!("{log} {number}")});
    json!({"_id": format!("a{number}"), "_source": alert})
}

impl Desk {
    /// With a policy of real weights that closes all that it may.
    fn with_policy() -> Self {
        let desk = Self::new();
        desk.write_long_prompt();
        desk.write_lines("suite.jsonl", [hit(100, "login")]);
        desk.run("--mode verdict").exits(0);
        desk.call("calibrate out --threshold 0.000001 --check-share 0 --out policy.json").exits(0);
        desk
    }

    fn export(&self, hits: impl IntoIterator<Item = Value>) {
        self.write_lines("tonight/export.json", [json!({"hits": {"hits": Vec::from_iter(hits)}})]);
    }

    /// Of every run that has the file.
    fn of_all_nights(&self, file: &str) -> Vec<Value> {
        let mut runs = Vec::from_iter(
            fs::read_dir(self.path("runs")).into_iter().flatten().map(|run| run.unwrap().path()),
        );
        runs.sort();
        runs.iter().flat_map(|run| self.lines(run.join(file).to_str().unwrap())).collect()
    }

    fn decisions_by_alert(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for decision in self.of_all_nights("decisions.jsonl") {
            *counts.entry(decision["alert_id"].as_str().unwrap().to_owned()).or_default() += 1;
        }
        counts
    }
}

#[test]
fn over_an_empty_and_a_killed_night_every_alert_gets_one_decision_under_its_own_id() {
    let desk = Desk::with_policy();
    let logins = |numbers: std::ops::Range<usize>| numbers.map(|number| hit(number, "login"));
    desk.export(logins(0..2));
    let first = desk.call_with_store(NIGHT).exits(0).json();
    desk.export([]);
    let quiet = desk.call_with_store(NIGHT).exits(0).json();
    assert_ne!(first["out"], quiet["out"]);

    desk.export(logins(1..9));
    let mut killed = desk.command(NIGHT);
    let mut killed = killed
        .args(["--parallel", "1"])
        .env("AIRGAUGE_HOME", &*STORE)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until(|| desk.of_all_nights("verdicts.jsonl").len() > 2);
    crate::stalls::signal(killed.id() as i32, libc::SIGSTOP);
    desk.call_with_store(NIGHT).refuses(&["locked by another run"]);
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(desk.decisions_by_alert().len(), 2);

    // The next export has replaced the killed night's, and overlaps it.
    desk.export(logins(8..10));
    desk.call_with_store(NIGHT).exits(0);
    assert_eq!(
        desk.decisions_by_alert(),
        BTreeMap::from_iter((0..10).map(|number| (format!("a{number}"), 1)))
    );
    assert_eq!(desk.of_all_nights("verdicts.jsonl").len(), 10);
    let mut annotated = desk.of_all_nights("annotated.jsonl");
    let decision = annotated
        .iter_mut()
        .map(|record| record.as_object_mut().unwrap().remove("airgauge").unwrap())
        .last()
        .unwrap();
    assert_eq!(annotated, Vec::from_iter(logins(0..10)));
    let known = ["alert_id", "time", "host", "rule", "policy_sha256"].map(|key| &decision[key]);
    assert_eq!(
        json!(known),
        json!(["a9", "2026-03-02T09:11:00Z", "h", "Odd login", sha256(&desk.path("policy.json"))])
    );
    assert!(decision["verdict"].is_string() && decision["probabilities"]["FP"] == decision["p_fp"]);
    let sheet = fs::read_to_string(desk.path(first["out"].as_str().unwrap()).join("decisions.csv"))
        .unwrap();
    assert!(
        sheet.lines().count() == 3
            && sheet.contains(r#""a1","2026-03-02T09:11:00Z","h","Odd login","close""#),
        "{sheet}"
    );

    // One alert has changed, and another was decided too long ago to be known.
    desk.edit_lines("seen.jsonl", |night| {
        if night["run"].as_str().is_some_and(|run| run.ends_with(first["out"].as_str().unwrap())) {
            night["at"] = json!("2020-01-01T00:00:00Z");
        }
    });
    desk.export([hit(0, "login"), hit(8, "login"), hit(9, "login, then sudo")]);
    desk.call_with_store(NIGHT).exits(0);
    let counts = desk.decisions_by_alert();
    assert_eq!([counts["a0"], counts["a8"], counts["a9"]], [2, 1, 2]);

    desk.write("tonight/export.json", r#"{"error": {"reason": "denied"}, "status": 401}"#);
    desk.call_with_store(NIGHT).exits(1);
}

#[test]
fn with_no_out_a_run_resumes_its_own_folder_and_a_failed_answer_is_tried_again() {
    let desk = Desk::with_policy();
    desk.export([hit(0, "login"), hit(1, &"long ".repeat(300))]);
    let short = "run tonight --policy policy.json --threads 1 --keep-going --json --context 700";
    let folder = desk.call_with_store(short).exits(1).json()["out"].take();
    assert_eq!(
        desk.call_with_store(&format!("{short} --seen seen.jsonl")).exits(1).json()["out"],
        folder
    );
    assert_eq!(desk.call_with_store(NIGHT).exits(0).json()["counts"]["findings"], 1);

    desk.write("notes.txt", "ours");
    desk.call_with_store(&NIGHT.replace("seen.jsonl", "notes.txt")).refuses(&["left as it is"]);
}

#[test]
fn a_seen_file_of_format_2_opens() {
    let desk = Desk::with_policy();
    desk.write("seen.jsonl", include_str!("../../fixtures/runs/seen-format-2.jsonl"));
    desk.edit_lines("seen.jsonl", |line| line["at"] = json!(jiff::Timestamp::now().to_string()));
    desk.export([hit(0, "login"), hit(1, "login")]);
    desk.call_with_store(NIGHT).exits(0);
    assert_eq!(Vec::from_iter(desk.decisions_by_alert().into_keys()), ["a1"]);
}

#[test]
fn an_alert_that_airgauge_closed_comes_back_with_no_label_and_no_decision_in_it() {
    let desk = Desk::new();
    let incident = |number: u32| json!({"incidentNumber": number, "title": "t", "severity": "Low", "classification": "FalsePositive"});
    desk.write_lines("plain.jsonl", [incident(1), incident(2)]);
    desk.write_lines("back.jsonl", [incident(1), incident(2)]);
    desk.edit_lines("back.jsonl", |record| {
        record["airgauge"] = json!({"action": if record["incidentNumber"] == 1 { "close" } else { "review" }, "reason": "routine"})
    });
    let [plain, back] = ["plain", "back"]
        .map(|name| desk.call(&format!("import {name}.jsonl")).exits(0).json_lines());
    assert_eq!(json!([back[0].get("label"), back[1]["label"]]), json!([null, "FP"]));
    assert!(
        plain
            .iter()
            .zip(&back)
            .all(|(one, other)| one["id"] == other["id"] && one["evidence"] == other["evidence"])
    );
}

#[test]
fn a_policy_keeps_open_what_it_names_and_a_night_that_it_would_close_too_much_of() {
    let desk = Desk::with_labels([59, 0, 20]);
    desk.answer("suite.jsonl", "out", perfect);
    let finding = |(id, (host, severity)): (usize, (Value, &str))| json!({"id": id.to_string(), "host": host, "severity": severity, "evidence": {"rule": "r", "file": id.to_string()}});
    let kinds = [
        (json!("pc"), "low"),
        (json!("DC-1.corp.example"), "low"),
        (json!(null), "low"),
        (json!("pc"), "critical"),
    ];
    desk.write_lines("night.jsonl", kinds.into_iter().enumerate().map(finding));
    desk.answer("night.jsonl", "night", all_harmless);
    let causes = |flags: &str, code| {
        desk.call(&format!("calibrate out --check-share 0 --out policy.json {flags}")).exits(0);
        Vec::from_iter(
            desk.decisions("night", code)
                .iter()
                .map(|line| line.rsplit(' ').next().unwrap().to_owned()),
        )
    };
    let never = "--max-close 100 --never-close host=dc-* --never-close level=high";
    assert_eq!(causes(never, 0), ["at_threshold", "never_close", "never_close", "never_close"]);
    assert_eq!(causes("--never-close rule=R", 0), ["never_close"; 4]);
    assert_eq!(causes("", 0), ["at_threshold"; 4]);

    desk.write_lines("night.jsonl", (0..40).map(|id| finding((id, (json!("pc"), "low")))));
    desk.answer("night.jsonl", "night", all_harmless);
    assert_eq!(causes("", 1), ["surge"; 40]);
    assert_eq!(causes("--max-close 100", 0), ["at_threshold"; 40]);
}

#[test]
fn the_report_states_the_policy_as_it_was_applied_and_can_be_signed() {
    let desk = Desk::with_policy();
    desk.export([hit(0, "login"), hit(1, "login")]);
    desk.call_with_store(&format!("{NIGHT} --out night")).exits(0);
    desk.edit("night/policy.json", |policy| policy["expires"] = json!("2020-01-01T00:00:00Z"));
    desk.call("report night --out report.md").exits(0);
    let report = fs::read_to_string(desk.path("report.md")).unwrap();
    for words in [
        "closed 2 of 2 findings",
        "no certificate",
        "Odd login",
        "expired",
        &sha256(&desk.path("policy.json")),
    ] {
        assert!(report.contains(words), "{words}: {report}");
    }
    let sarif = desk.call("report night --format sarif --no-evidence").exits(0).json();
    assert_eq!(
        sarif["runs"][0]["results"][1]["locations"][0]["physicalLocation"]["region"]["startLine"],
        1
    );

    let labelled = Desk::with_labels([59, 0, 20]);
    labelled.answer("suite.jsonl", "out", perfect);
    labelled.call("calibrate out --out policy.json").exits(0);
    let calibrates = |flags| {
        labelled
            .call(&format!("report out --format md {flags}"))
            .exits(0)
            .stdout
            .contains("A safe threshold assumes")
    };
    assert!(calibrates("") && !calibrates("--policy policy.json"));

    desk.call("sign --new-key site.key").exits(0);
    fs::copy(
        concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/bench-format-2.json"),
        desk.path("bench.json"),
    )
    .unwrap();
    for (file, kind) in
        [("report.md", "file"), ("policy.json", "policy"), ("bench.json", "benchmark")]
    {
        let verify =
            |code| desk.call(&format!("verify {file} --key site.pub --json")).exits(code).json();
        verify(1);
        desk.call(&format!("sign {file} --key site.key")).exits(0);
        assert_eq!(verify(0)["kind"], kind);
        desk.write(file, fs::read_to_string(desk.path(file)).unwrap() + " ");
        verify(1);
    }
}
