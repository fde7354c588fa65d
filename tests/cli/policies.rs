//! What a policy binds, and when it stops holding.

use serde_json::{Value, json};

use crate::{
    made::{hour, said},
    outside::{all_harmless, perfect},
    support::{Desk, MODEL, assert_contains, sha256},
};

const CERTIFY: &str =
    "calibrate out --close-unfamiliar --max-close 100 --check-share 0 --out policy.json";

fn causes(decisions: &[String]) -> Vec<&str> {
    decisions.iter().map(|line| line.rsplit(' ').next().unwrap()).collect()
}

/// A desk with a certified policy, and a night of 400 findings that it would all close.
fn certified() -> Desk {
    let desk = Desk::with_cases([59, 0, 20]);
    desk.answer("suite.jsonl", "out", perfect);
    desk.call("calibrate out --close-unfamiliar --max-close 100 --out policy.json").exits(0);
    desk.write_lines("night.jsonl", (0..400).map(|id| json!({"id": format!("n{id}"), "evidence": {"rule": "r", "file": format!("n{id}")}})));
    desk.answer("night.jsonl", "night", all_harmless);
    desk
}

/// Returns how many of the night's findings are closed. `code` is the exit status to expect.
fn closed(desk: &Desk, code: i32) -> usize {
    desk.decisions("night", code).iter().filter(|line| line.contains(" close ")).count()
}

/// A desk with `scan.sarif` and its `code`. The model can see all the code of the first of its
/// seven results, and not all of any other.
fn with_scan() -> Desk {
    let desk = Desk::new();
    let at = |file: &str, first: u32, last: u32| json!({"physicalLocation": {"artifactLocation": {"uri": file}, "region": {"startLine": first, "endLine": last}}});
    let flow = |steps: Vec<Value>| json!({"threadFlows": [{"locations": Vec::from_iter(steps.into_iter().map(|step| json!({"location": step})))}]});
    let result = |place: Value, flows: Vec<Value>| json!({"ruleId": "r", "message": {"text": "m"}, "locations": [place], "codeFlows": flows});
    let results = [
        result(at("a.js", 1, 1), vec![]),
        result(at("gone.js", 1, 1), vec![]),
        result(at("wide.js", 1, 1), vec![]),
        result(at("a.js", 2, 90), vec![]),
        result(
            at("a.js", 3, 3),
            vec![flow(Vec::from_iter((1..20).map(|line| at("a.js", line, line))))],
        ),
        result(at("a.js", 4, 4), vec![flow(vec![at("gone.js", 1, 1)])]),
        result(at("a.js", 5, 5), vec![flow(vec![at("a.js", 1, 1)]); 2]),
    ];
    desk.write_lines("scan.sarif", [json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "t"}}, "results": results}]})]);
    desk.write("code/a.js", "run();\n".repeat(100));
    desk.write("code/wide.js", "a".repeat(300) + "; evil()");
    desk
}

/// Certifies a policy on labelled variants of the first of these findings, in the run `out`.
fn certify_findings_like(desk: &Desk, findings: &str) {
    let first = desk.call(&format!("import {findings}")).exits(0).json_lines().remove(0);
    let variant = |number: usize| {
        let (label, message) = if number < 59 { ("TP", "attack") } else { ("FP", "test") };
        let mut finding = first.clone();
        finding["id"] = json!(format!("f{number}"));
        finding["case"] = finding["id"].clone();
        finding["label"] = json!(label);
        finding["evidence"]["message"] = json!(format!("{message} {number}"));
        finding
    };
    desk.write_lines("labelled.jsonl", (0..79).map(variant));
    desk.answer("labelled.jsonl", "out", perfect);
    desk.call(CERTIFY).exits(0);
}

#[test]
fn a_finding_with_code_that_the_model_never_saw_is_not_closed() {
    let desk = with_scan();
    certify_findings_like(&desk, "scan.sarif --source code");
    desk.answer("scan.sarif --source code", "night", all_harmless);
    assert_eq!(
        causes(&desk.decisions("night", 0)),
        [vec!["at_threshold"], vec!["unseen_evidence"; 6]].concat()
    );
}

#[test]
fn a_finding_with_events_that_the_model_never_saw_is_not_closed() {
    let desk = Desk::new();
    let aggregate = |events: usize| json!({"kind": "aggregate", "name": "r", "documents": vec![json!({"data": {"n": events}}); events]});
    desk.write_lines("chainsaw.json", [aggregate(5), aggregate(6)]);
    certify_findings_like(&desk, "chainsaw.json");
    desk.answer("chainsaw.json", "night", all_harmless);
    assert_eq!(causes(&desk.decisions("night", 0)), ["at_threshold", "unseen_evidence"]);
}

#[test]
fn a_forced_answer_closes_nothing() {
    let desk = Desk::with_history([0, 0, 3]);
    desk.make_run("out", |place, _| {
        let mut answer = said("FP", 0.99);
        answer["outside_mass"] = json!([0.4, 0.6, 0.0][place]);
        answer
    });
    desk.call("calibrate out --check-share 0 --out policy.json").exits(0);
    assert_eq!(causes(&desk.decisions("out", 0)), ["precedent", "outside_classes", "precedent"]);
}

#[test]
fn a_finding_with_no_rule_and_no_precedent_is_not_closed() {
    let desk = certified();
    desk.write_lines("night.jsonl", [json!({"id": "n", "evidence": {"file": "n"}})]);
    desk.answer("night.jsonl", "night", all_harmless);
    assert_eq!(desk.decisions("night", 0), ["n review no_rule"]);
}

/// A desk with a policy for findings that were read with `--source code --drop-field tool`.
fn with_policy_for_scan() -> Desk {
    let desk = with_scan();
    certify_findings_like(&desk, "scan.sarif --source code --drop-field tool");
    desk
}

/// Makes the run `night` in two steps: `--source` goes to `import`, and `--drop-field` to the run.
fn answer_night_through_a_suite(desk: &Desk) {
    desk.call("import scan.sarif --source code --out suite.jsonl").exits(0);
    desk.answer("suite.jsonl --drop-field tool", "night", all_harmless);
}

#[test]
fn a_policy_refuses_findings_that_were_read_otherwise() {
    let desk = with_policy_for_scan();
    for (flags, cause) in [
        ("--drop-field tool", "with --source"),
        ("--source code", "with --drop-field tool"),
        ("--source code --drop-field tool,message", "without --drop-field message"),
    ] {
        desk.call(&format!("import scan.sarif {flags} --out suite.jsonl")).exits(0);
        desk.answer("suite.jsonl", "night", all_harmless);
        desk.call("score night --policy policy.json").refuses(&[cause]);
    }
}

#[test]
fn a_suite_remembers_how_it_was_read() {
    let desk = with_policy_for_scan();
    answer_night_through_a_suite(&desk);
    assert_eq!(causes(&desk.decisions("night", 0))[0], "at_threshold");
}

#[test]
fn a_policy_from_a_run_without_recipes_closes_only_findings_that_were_read_alike() {
    let desk = with_policy_for_scan();
    // Earlier releases stored no recipe.
    desk.edit_lines("out/suite.jsonl", |finding| {
        finding.as_object_mut().unwrap().remove("recipe");
    });
    desk.call(CERTIFY).exits(0);
    answer_night_through_a_suite(&desk);
    assert_eq!(causes(&desk.decisions("night", 0))[0], "at_threshold");
    for flags in ["--source code", "--drop-field tool"] {
        desk.answer(&format!("scan.sarif {flags}"), "night", all_harmless);
        assert!(!causes(&desk.decisions("night", 0)).contains(&"at_threshold"), "{flags}");
    }
}

/// These steps share one test because the policy takes a run of the real model to make.
#[test]
fn a_real_run_needs_nothing_but_the_policy_and_answers_its_test_findings() {
    let desk = Desk::new();
    desk.write_long_prompt();
    let ticket = |host: &str, more: Value| {
        let mut ticket =
            json!({"signature": "Odd file", "host": host, "time": hour(0), "file": "a.exe"});
        ticket.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        ticket
    };
    let closed =
        |host, hours| ticket(host, json!({"time": hour(hours), "state": "FP", "owner": "x"}));
    desk.write_lines(
        "suite.jsonl",
        (0..3).flat_map(|hours| [closed("a", hours), closed("b", hours)]),
    );
    desk.run("--mode verdict --label-field state --drop-field owner").exits(0);
    desk.call("calibrate out --check-share 0 --out policy.json").exits(0);
    std::fs::remove_file(desk.path("prompt.txt")).unwrap();

    desk.write_lines(
        "night.jsonl",
        [ticket("a", json!({"state": "new"})), ticket("a", json!({})), ticket("b", json!({}))],
    );
    let tonight = |code| {
        desk.call_with_store(
            "run night.jsonl --dedupe --policy policy.json --out night --threads 1",
        )
        .exits(code)
    };
    assert_contains(&tonight(0).page(), "3 close");
    assert_eq!(desk.lines("night/verdicts.jsonl").len(), 2);
    assert_eq!(
        desk.lines("night/suite.jsonl")[0]["evidence"],
        desk.lines("out/suite.jsonl")[0]["evidence"]
    );

    desk.edit("policy.json", |policy| policy["places"] = json!(["another card"]));
    assert_contains(&tonight(0).page(), "3 close");
    desk.edit("policy.json", |policy| {
        policy["probes"][2]["FP"] = json!(policy["probes"][2]["FP"].as_f64().unwrap() + 0.03)
    });
    assert_contains(&tonight(1).page(), "moved by 0.03");
    assert!(desk.lines("night/decisions.jsonl").iter().all(|line| line["why"] == "policy_void"));
    desk.edit("policy.json", |policy| policy["probes"] = json!([]));
    assert_contains(&tonight(1).page(), "no answers to test findings");
}

#[test]
fn a_run_whose_first_answers_all_fall_outside_the_classes_stops_unless_told_to_go_on() {
    let desk = Desk::with_suite(30);
    let run = |flags: &str| {
        desk.call_with_store(&format!(
            "run suite.jsonl --model {MODEL} --prompt prompt.txt --mode verdict --out out {flags}"
        ))
    };
    let stopped = run("--threads 1").exits(1);
    assert_contains(&stopped.stderr, "--keep-going");
    assert!(desk.verdicts().len() < 30, "{}", stopped.stderr);
    run("--threads 1 --keep-going").exits(0);
}

#[test]
fn a_policy_holds_back_a_seeded_share() {
    let desk = certified();
    assert!((368..=392).contains(&closed(&desk, 0)));
    assert_eq!(desk.decisions("night", 0), desk.decisions("night", 0));
}

#[test]
fn a_policy_refuses_the_verdicts_of_another_model() {
    let desk = certified();
    desk.call("replies night.jsonl --verdicts answers.jsonl --model other --out other").exits(0);
    desk.call("score other --policy policy.json").refuses(&["the model (was m, now other)"]);
}

#[test]
fn a_policy_expires_after_90_days() {
    let desk = certified();
    desk.edit("policy.json", |policy| {
        let [created, expires] = ["created", "expires"]
            .map(|key| policy[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
        assert_eq!(expires.duration_since(created).as_hours(), 90 * 24);
        policy["expires"] = policy["created"].clone();
    });
    assert_eq!(closed(&desk, 1), 0);
}

/// Labels these findings of a run as threats, which must fail the policy. Returns the page.
fn relabel_as_threats(desk: &Desk, run: &str, ids: &[&str]) -> String {
    desk.write_lines("later.jsonl", ids.iter().map(|id| json!({"id": id, "label": "TP"})));
    desk.call(&format!("score {run} --labels later.jsonl --policy policy.json")).exits(1).page()
}

#[test]
fn later_labels_withdraw_a_policy_for_good() {
    let desk = certified();
    desk.answer("night.jsonl", "checked", all_harmless);
    assert_contains(&relabel_as_threats(&desk, "checked", &["n1", "n2"]), "disprove it");
    assert_eq!(closed(&desk, 1), 0);
}

#[test]
fn calibrating_the_same_run_again_does_not_revive_a_disproved_certificate() {
    let desk = certified();
    desk.answer("night.jsonl", "checked", all_harmless);
    relabel_as_threats(&desk, "checked", &["n1", "n2"]);
    desk.call(CERTIFY).refuses(&["policy.json is withdrawn", "the later labels too"]);
    assert_eq!(closed(&desk, 1), 0);
}

#[test]
fn corrected_labels_withdraw_a_policy_for_good() {
    let desk = certified();
    assert_contains(&relabel_as_threats(&desk, "out", &["f70"]), "no longer certify it");
    assert_eq!(closed(&desk, 1), 0);
}

#[test]
fn a_spot_check_withdraws_a_policy_for_good() {
    let desk = certified();
    let label = |id: usize| ["TP", "FP", "FP", "FP"][id % 4];
    desk.write_lines(
        "done.jsonl",
        (0..400).map(|id| json!({"id": format!("n{id}"), "label": label(id)})),
    );
    let checked =
        desk.call("label --spot-check night --policy policy.json --import done.jsonl").exits(1);
    assert_contains(&checked.page(), "A spot check of night disproves it");
    assert_eq!(closed(&desk, 1), 0);
}

/// A desk on which a policy was signed, copied to `signed.json`, and then disproved.
fn with_withdrawn_signed_policy() -> Desk {
    let desk = certified();
    desk.call("sign --new-key site.key").exits(0);
    desk.call("sign policy.json --key site.key").exits(0);
    desk.write("signed.json", desk.read("policy.json"));
    relabel_as_threats(&desk, "out", &["f70"]);
    desk
}

#[test]
fn a_signed_policy_still_verifies_once_it_is_withdrawn() {
    with_withdrawn_signed_policy().call("verify policy.json --key site.pub").exits(0);
}

#[test]
fn a_signed_policy_is_withdrawn_in_a_file_beside_it() {
    let desk = with_withdrawn_signed_policy();
    let withdrawal = desk.read_json("policy.json.withdrawn");
    assert_eq!(withdrawal["policy_sha256"], sha256(&desk.path("signed.json")));
    assert_contains(withdrawal["cause"].as_str().unwrap(), "no longer certify it");
}

#[test]
fn a_signed_policy_closes_nothing_once_it_is_withdrawn() {
    assert_eq!(closed(&with_withdrawn_signed_policy(), 1), 0);
}

#[test]
fn putting_its_signed_copy_back_does_not_revive_a_policy() {
    let desk = with_withdrawn_signed_policy();
    std::fs::rename(desk.path("signed.json"), desk.path("policy.json")).unwrap();
    assert_eq!(closed(&desk, 1), 0);
}

#[test]
fn a_withdrawal_of_format_2_opens() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs");
    let desk = Desk::new();
    desk.write("policy.json", include_str!("../../fixtures/runs/policy-format-2.json"));
    desk.write(
        "policy.json.withdrawn",
        include_str!("../../fixtures/runs/withdrawal-format-2.json"),
    );
    let score = format!("score {stored}/format-2 --policy policy.json --json");
    let summary = desk.call(&score).exits(1).json();
    let withdrawal = desk.read_json("policy.json.withdrawn");
    assert_contains(
        summary["policy"]["void"].as_str().unwrap(),
        withdrawal["cause"].as_str().unwrap(),
    );
}

#[test]
fn misses_within_the_promise_leave_a_policy_standing_and_a_known_threat_open() {
    let desk = certified();
    let label = |id: usize| if id < 100 { "TP" } else { "FP" };
    desk.write_lines(
        "night.jsonl",
        (0..200)
            .map(|id| json!({"id": id, "label": label(id), "evidence": {"rule": "r", "file": id}})),
    );
    desk.answer("night.jsonl", "night", |finding| {
        if finding["evidence"]["file"].as_u64() < Some(3) {
            all_harmless(finding)
        } else {
            perfect(finding)
        }
    });
    assert_eq!(desk.decisions("night", 0)[0], "0 review labelled");
}

/// Returns how many of the night's findings its SARIF report leaves out.
fn left_out(desk: &Desk, flags: &str) -> usize {
    let log = desk.call(&format!("report night --format sarif {flags}")).exits(0).json();
    let results = log["runs"][0]["results"].as_array().unwrap();
    desk.lines("night/suite.jsonl").len() - results.len()
}

#[test]
fn only_what_a_policy_closes_is_left_out_of_sarif() {
    let desk = certified();
    assert_eq!(left_out(&desk, ""), 0);
    assert_eq!(left_out(&desk, "--policy policy.json"), closed(&desk, 0));
}

#[test]
fn a_policy_in_the_runs_folder_leaves_results_out_until_it_is_withdrawn() {
    let desk = certified();
    std::fs::copy(desk.path("policy.json"), desk.path("night/policy.json")).unwrap();
    assert_eq!(left_out(&desk, ""), closed(&desk, 0));
    desk.edit("night/policy.json", |policy| policy["withdrawn"] = json!("Disproved"));
    assert_eq!(left_out(&desk, ""), 0);
}
