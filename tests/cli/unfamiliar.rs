//! `calibrate --close-unfamiliar`: what its certificate takes, and what its policy keeps open.

use serde_json::{Value, json};

use crate::{
    made::{hour, routine, said},
    outside::{all_harmless, perfect, right},
    support::{Desk, assert_contains},
};

const CERTIFY: &str = "calibrate out --close-unfamiliar --check-share 0 --out policy.json";

/// A desk with a run that is right about 59 threats, whose evidence also has these fields.
fn with_threats_that_have(fields: impl Fn(usize) -> Value) -> Desk {
    let desk = Desk::with_labels([59, 0, 20]);
    let mut places = 0..;
    desk.edit_lines("suite.jsonl", |finding| {
        for (key, value) in fields(places.next().unwrap()).as_object().unwrap() {
            finding["evidence"][key] = value.clone();
        }
        // A policy closes no finding that has a threat's pattern.
        if finding["label"] == "FP" {
            finding["evidence"]["file"] = finding["id"].clone();
        }
    });
    desk.answer("suite.jsonl", "out", perfect);
    desk
}

#[test]
fn threats_with_no_host_or_no_time_certify_nothing() {
    for desk in [
        with_threats_that_have(|_| json!({})),
        with_threats_that_have(|place| json!({"host": format!("pc{place}")})),
        with_threats_that_have(|place| json!({"time": hour(place)})),
    ] {
        let page = desk.call(CERTIFY).exits(1).page();
        assert_contains(&page, "No host or no time is known for 59 threats");
        assert!(!desk.path("policy.json").exists());
    }
}

#[test]
fn threats_with_a_host_and_a_time_certify() {
    let desk = with_threats_that_have(|place| json!({"host": "web", "time": hour(place)}));
    assert_eq!(desk.call(&format!("{CERTIFY} --json")).exits(0).json()["threats"], 59);
}

#[test]
fn threats_with_no_host_or_time_certify_once_their_cases_are_named() {
    let desk = with_threats_that_have(|place| json!({"ticket": place}));
    assert_contains(&desk.call(CERTIFY).exits(1).page(), "--case-by");
    desk.answer("suite.jsonl --case-by ticket", "out", perfect);
    assert_eq!(desk.call(&format!("{CERTIFY} --json")).exits(0).json()["threats"], 59);
}

/// A word that no other number gives.
fn word(number: usize) -> String {
    number
        .to_string()
        .bytes()
        .map(|digit| char::from(digit - b'0' + b'k'))
        .chain(['a', 'z'])
        .collect()
}

/// Teaches words on the findings 0 to 119, and lets them answer 120 to 239 in the run `out`. Half are
/// threats, and each is a stated case. `evidence` gets the number, and whether it is a threat.
fn with_run_of_words(evidence: impl Fn(usize, bool) -> Value) -> Desk {
    let desk = Desk::new();
    let finding = |number: usize| {
        let is_threat = number.is_multiple_of(2);
        let mut evidence = evidence(number, is_threat);
        evidence["time"] = json!(hour(number));
        let label = if is_threat { "TP" } else { "FP" };
        json!({"id": word(number), "case": word(number), "label": label, "evidence": evidence})
    };
    desk.write_lines("past.jsonl", (0..120).map(finding));
    desk.write_lines("suite.jsonl", (120..240).map(finding));
    desk.call("learn past.jsonl --method words --out words").exits(0);
    desk.call("run suite.jsonl --learned words --out out").exits(0);
    desk
}

/// Certifies the answers of the run `out` as those of an answerer of which airgauge knows nothing.
fn certify_bare_answers(desk: &Desk) -> Value {
    desk.call("replies suite.jsonl --verdicts out/verdicts.jsonl --model m --out bare").exits(0);
    desk.call("calibrate bare --close-unfamiliar --json").exits(0).json()
}

#[test]
fn one_beacon_is_one_threat_for_words() {
    let desk = with_run_of_words(|number, is_threat| {
        // A beacon that had taught would be left out, so the later one has another path.
        let beacon = if number < 120 { "POST beacon old" } else { "POST beacon new" };
        let request =
            if is_threat { beacon.to_owned() } else { format!("GET page {}", word(number)) };
        json!({"rule": "r", "host": "web", "request": request})
    });
    assert_eq!(certify_bare_answers(&desk)["threats"], 60);
    assert_eq!(desk.call(&format!("{CERTIFY} --json")).exits(1).json()["threats"], 1);
}

#[test]
fn padded_twins_stop_a_certificate_that_would_pass_without_them() {
    let desk = with_run_of_words(|number, is_threat| {
        let ending = if is_threat { "" } else { " backup" };
        json!({"rule": "r", "host": "web", "command": format!("run {}{ending}", word(number))})
    });
    assert_eq!(certify_bare_answers(&desk)["certified"]["closed"], 60);
    assert_contains(&desk.call(CERTIFY).exits(1).page(), "harmless words added (120 tried)");
    assert!(!desk.path("policy.json").exists());
}

#[test]
fn words_that_no_padding_fools_are_certified() {
    let desk = with_run_of_words(|number, is_threat| {
        let command =
            if is_threat { "run mimikatz dump logon passwords from memory" } else { "run" };
        json!({"rule": "r", "host": "web", "command": format!("{command} {}", word(number))})
    });
    assert_contains(&desk.call(CERTIFY).exits(0).page(), "also holds on 120 copies of the threats");
}

#[test]
fn a_smoke_test_model_is_refused() {
    let desk = Desk::with_cases([59, 0, 20]);
    desk.make_run("out", right);
    desk.edit("out/run.json", |run| run["model"]["smoke_test"] = json!(true));
    desk.call(CERTIFY).refuses(&["smoke test"]);
}

/// A desk with a certified policy for the rule `r`, which has no ceiling.
fn certified() -> Desk {
    let desk = Desk::with_cases([59, 0, 20]);
    desk.answer("suite.jsonl", "out", perfect);
    desk.call(&format!("{CERTIFY} --max-close 100")).exits(0);
    desk
}

/// Makes the run `night` of findings with this evidence.
fn answer_night(desk: &Desk, evidence: impl IntoIterator<Item = Value>, answer: Value) {
    let finding = |(id, evidence)| json!({"id": format!("n{id}"), "evidence": evidence});
    desk.write_lines("night.jsonl", evidence.into_iter().enumerate().map(finding));
    desk.answer("night.jsonl", "night", |_| answer.clone());
}

#[test]
fn the_verdict_tp_never_closes_however_harmless_its_probabilities_are() {
    let desk = certified();
    for (verdict, decision) in [
        ("FP", "n0 close at_threshold"),
        ("Inc", "n0 review verdict"),
        ("TP", "n0 escalate verdict"),
    ] {
        answer_night(&desk, [json!({"rule": "r", "file": "new"})], said(verdict, 0.99));
        assert_eq!(desk.decisions("night", 0), [decision]);
    }
}

#[test]
fn one_odd_label_does_not_sink_the_threshold() {
    let desk = Desk::with_cases([200, 0, 20]);
    desk.answer("suite.jsonl", "out", |finding| match finding["label"].as_str() {
        // The last finding is labelled harmless, and looks like a threat.
        _ if finding["id"] == "f219" => said("TP", 0.02),
        Some("TP") => said("TP", 0.01),
        _ => said("FP", 0.9),
    });
    let certified = &desk.call(&format!("{CERTIFY} --json")).exits(0).json()["certified"];
    assert_eq!(certified["threshold"], 0.9);
    assert_eq!(certified["closed"], 19);
}

#[test]
fn text_that_the_labels_call_a_threat_stays_open() {
    let desk = certified();
    let threat = desk.lines("suite.jsonl")[0]["evidence"].take();
    answer_night(&desk, [threat, json!({"rule": "r", "file": "new"})], said("FP", 0.99));
    assert_eq!(desk.decisions("night", 0), ["n0 escalate known_threat", "n1 close at_threshold"]);
}

#[test]
fn a_certificate_counts_as_closed_only_what_its_policy_closes() {
    // The last two findings are labelled harmless, and have the text of a threat.
    let desk = Desk::with_cases([200, 0, 20]);
    let mut findings = desk.lines("suite.jsonl");
    findings[218]["evidence"] = findings[0]["evidence"].clone();
    findings[219]["evidence"] = findings[0]["evidence"].clone();
    desk.write_lines("suite.jsonl", findings);
    desk.answer("suite.jsonl", "out", perfect);
    let made = desk.call(&format!("{CERTIFY} --json")).exits(0).json();
    let closed = desk.decisions("out", 0).iter().filter(|line| line.contains(" close ")).count();
    assert_eq!(made["certified"]["closed"], closed);
}

#[test]
fn a_new_rule_stays_open() {
    let desk = certified();
    answer_night(&desk, [json!({"rule": "new", "file": "new"})], said("FP", 0.99));
    assert_eq!(desk.decisions("night", 0), ["n0 review unseen_rule"]);
}

#[test]
fn a_level_that_no_label_had_stays_open() {
    let desk = Desk::with_cases([59, 0, 20]);
    desk.edit_lines("suite.jsonl", |finding| finding["severity"] = json!("low"));
    desk.answer("suite.jsonl", "out", perfect);
    desk.call(CERTIFY).exits(0);
    let finding =
        |level| json!({"id": level, "severity": level, "evidence": {"rule": "r", "file": level}});
    desk.write_lines("night.jsonl", ["low", "critical"].map(finding));
    desk.answer("night.jsonl", "night", all_harmless);
    assert_eq!(
        desk.decisions("night", 0),
        ["low close at_threshold", "critical review unseen_level"]
    );
}

#[test]
fn a_rule_that_outgrows_its_share_stays_open() {
    let desk = Desk::with_cases([59, 0, 20]);
    desk.edit_lines("suite.jsonl", |finding| {
        if finding["id"] == "f78" {
            finding["evidence"]["rule"] = json!("rare");
        }
    });
    desk.answer("suite.jsonl", "out", perfect);
    desk.call(&format!("{CERTIFY} --max-close 100")).exits(0);
    // The findings of the rule `r` come first.
    let night = |of_r: usize| {
        let evidence =
            |place| json!({"rule": if place < of_r { "r" } else { "rare" }, "file": word(place)});
        answer_night(&desk, (0..40).map(evidence), said("FP", 0.99));
        desk.call("score night --policy policy.json --json").exits(0).json()["policy"].take()
    };
    assert_eq!(night(38)["causes"], json!({"at_threshold": 40}));
    let grown = night(10);
    assert_eq!(grown["causes"], json!({"at_threshold": 10, "surge": 30}));
    assert_contains(grown["warnings"][0].as_str().unwrap(), r#""rare" has grown from 5% to 75%"#);
}

#[test]
fn a_usual_day_still_closes_after_one_scan_in_the_history() {
    let desk = Desk::new();
    let alert = |hours: usize, file: &str| {
        let mut evidence = routine(hours);
        evidence["file"] = json!(file);
        evidence
    };
    // A usual day has 48 harmless alerts. The second day also has a scan, and the third 59 attacks.
    let usual = |number: usize| alert(number / 2, &word(number));
    let mut history = Vec::from_iter((0..3 * 48).map(|number| (usual(number), "FP")));
    history.extend(vec![(alert(30, "probe"), "TP"); 400]);
    for number in 1000..1059 {
        let mut attack = alert(60, &word(number));
        attack["host"] = json!(word(number));
        history.push((attack, "TP"));
    }
    let finding = |(id, (evidence, label))| json!({"id": format!("f{id}"), "label": label, "evidence": evidence});
    desk.write_lines("suite.jsonl", history.into_iter().enumerate().map(finding));
    desk.answer("suite.jsonl", "out", perfect);
    desk.call(CERTIFY).exits(0);
    answer_night(&desk, (3 * 48..4 * 48).map(usual), said("FP", 0.99));
    let summary = desk.call("score night --policy policy.json --json").exits(0).json();
    assert_eq!(summary["policy"]["causes"], json!({"at_threshold": 48}));
}

/// A desk with a run that gives its harmless findings a P(FP) of 0.9, and one of 59 threats 0.7.
fn with_one_doubtful_threat() -> Desk {
    let desk = Desk::with_cases([59, 0, 20]);
    desk.answer("suite.jsonl", "out", |finding| {
        if finding["id"] == "f0" { said("FP", 0.7) } else { perfect(finding) }
    });
    desk
}

#[test]
fn a_given_threshold_is_certified_where_the_bound_holds() {
    let desk = with_one_doubtful_threat();
    desk.call(&format!("{CERTIFY} --threshold 0.8")).exits(0);
    let policy = desk.read_json("policy.json");
    assert_eq!(policy["threshold"], 0.8);
    assert_eq!(policy["certificate"]["threats"], 59);
}

#[test]
fn a_given_threshold_is_refused_where_the_bound_fails() {
    let desk = with_one_doubtful_threat();
    let page = desk.call(&format!("{CERTIFY} --threshold 0.6")).exits(1).page();
    assert_contains(&page, "does not hold at that --threshold");
    assert!(!desk.path("policy.json").exists());
    desk.call(CERTIFY).exits(0);
}

/// A desk with a stored policy of format 2, and a run of its model whose findings all have a
/// precedent and reach its threshold.
fn with_policy_of_format_2() -> Desk {
    let desk = Desk::with_history([0, 0, 5]);
    desk.write("policy.json", include_str!("../../fixtures/runs/policy-format-2.json"));
    desk.make_run("out", |_, _| said("FP", 1.0));
    let weights = desk.read_json("policy.json")["identity"]["weights_sha256"].take();
    desk.edit("out/run.json", |run| run["identity"]["weights_sha256"] = weights);
    desk
}

#[test]
fn a_policy_of_format_2_opens_and_closes_nothing() {
    let desk = with_policy_of_format_2();
    let summary = desk.call("score out --policy policy.json --json").exits(1).json();
    assert_eq!(summary["policy"]["actions"], json!({"close": 0, "review": 5, "escalate": 0}));
    assert_contains(summary["policy"]["void"].as_str().unwrap(), "earlier release");
}

#[test]
fn the_step_that_a_policy_of_format_2_gives_makes_one_that_closes() {
    let desk = with_policy_of_format_2();
    let page = desk.call("score out --policy policy.json").exits(1).page();
    let (_, step) = page.split_once("make the policy again with `airgauge ").unwrap();
    let (step, _) = step.split_once('`').unwrap();
    desk.call(&step.replace("RUN", "out").replace("FILE", "policy.json")).exits(0);
    assert!(desk.decisions("out", 0).iter().any(|line| line.ends_with("close precedent")));
}

/// The step that a policy of format 2 gives ends here where its run has no times and one scan.
#[test]
fn a_run_that_could_certify_and_has_no_precedent_is_told_of_the_flag() {
    let desk = Desk::with_cases([59, 0, 20]);
    desk.answer("suite.jsonl", "out", perfect);
    desk.call(CERTIFY).exits(0);
    assert_contains(&desk.call("calibrate out").exits(1).page(), "--close-unfamiliar");
}
