//! Learning from labels, cascades, and telling a model about the site.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{Desk, MODEL, shared_data};

/// Each is its own case, and the tool in its command gives its label.
fn alerts(places: std::ops::Range<usize>, are_labelled: bool) -> impl Iterator<Item = Value> {
    places.map(move |place| {
        let (label, tool) = [("TP", "mimikatz dump"), ("FP", "backup agent")][place % 2];
        let evidence = json!({"rule": format!("rule {}", ["a", "b", "c"][place % 3]), "command": format!("{tool} job{place}")});
        json!({"id": format!("f{place}"), "label": are_labelled.then_some(label), "evidence": evidence})
    })
}

fn desk_of(findings: usize) -> Desk {
    let desk = Desk::new();
    desk.write_lines("suite.jsonl", alerts(0..findings, true));
    desk
}

fn exposed(records: &[Value], exposure: &str) -> usize {
    records.iter().filter(|record| record["exposure"] == exposure).count()
}

#[test]
fn words_go_from_labels_to_a_nightly_policy_and_only_the_reserve_certifies() {
    let desk = desk_of(400);
    let page = desk.call("learn suite.jsonl --out all").exits(0).page();
    for part in ["history", "On rules that it never saw", "mimikatz", "more labels"] {
        assert!(page.contains(part), "{part}: {page}");
    }
    assert_eq!(exposed(&desk.lines("all/verdicts.jsonl"), "out_of_fold"), 400);
    assert!(
        desk.lines("all/verdicts.jsonl")[0]["reason"].as_str().unwrap().contains("\"mimikatz\"")
    );
    assert_eq!(
        fs::metadata(desk.path("all/learned.json")).unwrap().permissions().mode() & 0o077,
        0
    );
    desk.call("learn suite.jsonl --out all").exits(0);
    desk.call("score all --require balanced_ots>=90 --on-estimate").exits(0);
    desk.call("calibrate all").refuses(&["--reserve"]);
    desk.call("publish all --out sent.json").exits(0);
    assert!(!fs::read_to_string(desk.path("sent.json")).unwrap().contains("mimikatz"));

    desk.call("learn suite.jsonl --reserve 50% --out out").exits(0);
    let is_reserved_threat =
        |record: &&Value| record["exposure"] == "reserved" && record["verdict"] == "TP";
    let certificate =
        desk.call("calibrate out --check-share 0 --out policy.json --json").exits(0).json();
    assert_eq!(certificate["threats"], desk.verdicts().iter().filter(is_reserved_threat).count());

    desk.write_lines("tonight.jsonl", alerts(400..440, false));
    let night = "run tonight.jsonl --policy policy.json --seen seen --json --out";
    let actions = desk.call(&format!("{night} night")).exits(0).json()["policy"]["actions"].take();
    assert!(actions["escalate"] == 20 && actions["close"].as_u64() > Some(10), "{actions}");
    desk.call("run tonight.jsonl --policy policy.json --learned all --out other")
        .refuses(&["what was learned"]);
}

#[test]
fn a_finding_that_taught_is_known_by_id_text_and_burst_and_enters_no_score() {
    let desk = Desk::new();
    let timed = |finding: Value, minute: usize| {
        let mut finding = finding;
        (finding["host"], finding["time"]) = (json!("h"), json!(1_750_000_000 + 60 * minute));
        finding
    };
    desk.write_lines(
        "suite.jsonl",
        alerts(0..40, true).zip(1..).map(|(finding, hour)| timed(finding, 60 * hour)),
    );
    desk.call("learn suite.jsonl --out words").exits(0);
    let mut new = Vec::from_iter(alerts(60..70, true));
    new[0]["id"] = json!("f0");
    new[1]["evidence"] = desk.lines("suite.jsonl")[1]["evidence"].take();
    new[3] = timed(new[3].take(), 65);
    new[4]["evidence"]["rule"] = json!("a new rule");
    desk.write_lines("new.jsonl", new);
    let summary = desk.call("run new.jsonl --learned words --out out --json").exits(0).json();
    assert_eq!(json!([summary["counts"]["labelled"], summary["run"]["sealed"]]), json!([7, true]));
    assert_eq!(
        (exposed(&desk.verdicts(), "taught"), &desk.verdicts()[4]["unseen_rule"]),
        (3, &json!(true))
    );

    desk.call("run suite.jsonl --learned words --out again").exits(0);
    desk.call("score again --require balanced_ots>=0 --on-estimate").exits(1);
    assert_eq!(
        desk.call("compare words again --json").exits(0).json()["boards"].as_array().unwrap().len(),
        2
    );
    desk.call("report words again out --out report.html").exits(0);
    desk.call("calibrate again").refuses(&["none can certify"]);

    let by_time = desk.call("learn suite.jsonl --hold-out time --out time --json").exits(0).json();
    assert_eq!(by_time["counts"]["labelled"], 32);
    desk.call("learn new.jsonl --hold-out time --out untimed").refuses(&["has no time"]);
    desk.call("learn suite.jsonl --limit 3 --out few").refuses(&["at least two cases"]);
    desk.call("run new.jsonl --learned words --mode full --out x").refuses(&["--mode"]);
    desk.call("run new.jsonl --learned out --out x").refuses(&["out/learned.json"]);
}

#[test]
fn a_head_keeps_its_states_and_is_applied_with_the_weights_that_it_was_learned_on() {
    let desk = desk_of(16);
    let model = crate::support::derived_model();
    let learn = |out: &str| {
        desk.call(&format!("learn suite.jsonl --method head --model {} --layer 6 --threads 1 --reserve 0.3 --out {out} --json", model.display())).exits(0)
    };
    let summary = learn("head").json();
    assert!(summary["metrics"]["balanced_ots"]["value"].as_f64() > Some(60.0), "{summary}");
    let stamp = || {
        fs::read_dir(desk.path("home/states"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
            .join("segment.json")
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = stamp();
    assert_eq!((&learn("again").json()["metrics"], stamp()), (&summary["metrics"], before));

    desk.call("run suite.jsonl --learned head --threads 1 --out out").exits(0);
    let (learned, applied) = (desk.lines("head/verdicts.jsonl"), desk.verdicts());
    assert!(exposed(&learned, "reserved") > 0);
    for reserved in learned.iter().filter(|record| record["exposure"] == "reserved") {
        let again = applied.iter().find(|record| record["id"] == reserved["id"]).unwrap();
        let chance = |record: &Value| record["probabilities"]["FP"].as_f64().unwrap();
        assert!(
            (chance(reserved) - chance(again)).abs() < 0.05 && again["exposure"].is_null(),
            "{reserved} {again}"
        );
        assert!(
            again["reason"].as_str().unwrap().contains("nearest labelled")
                && again["state"].is_null()
        );
    }
    assert_eq!(desk.lines("out/segments.jsonl")[0]["probes"].as_array().unwrap().len(), 4);
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/head-format-2");
    desk.call_with_store(&format!(
        "run suite.jsonl --learned {stored} --model {MODEL} --out other"
    ))
    .refuses(&["the weights"]);
}

#[test]
fn a_cascade_asks_the_model_only_where_the_first_stage_is_unsure_and_adds_up_their_times() {
    let desk = desk_of(6);
    let chances = [0.01, 0.99, 0.5, 0.95, 0.2, 0.99];
    desk.make_run("first", |place, label| {
        let mut answer = crate::made::said(label, chances[place]);
        answer["unseen_rule"] = json!(place == 5);
        answer
    });
    let flags = "--mode verdict --after first --unsure 0.1,0.9 --json";
    let summary = desk.run(flags).exits(0).json();
    let mut asked =
        Vec::from_iter(desk.verdicts().into_iter().filter(|record| !record["tokens"].is_null()));
    asked.sort_by_key(|record| record["id"].to_string());
    assert_eq!(Vec::from_iter(asked.iter().map(|record| &record["id"])), ["f2", "f4", "f5"]);
    let seconds = |records: &[Value], key: &str| {
        records.iter().map(|record| record["timing"][key].as_f64().unwrap()).sum::<f64>()
    };
    let both =
        seconds(&desk.lines("first/verdicts.jsonl"), "active_s") + seconds(&asked, "prefill_s");
    assert!(
        (summary["speed"][0]["active_s"].as_f64().unwrap() / both - 1.0).abs() < 0.05,
        "{summary}"
    );
    assert_eq!(summary["run"]["model"]["name"], format!("first, then {MODEL}"));

    desk.run(flags).exits(0);
    desk.run("--mode verdict --after first --unsure 0.2,0.9").refuses(&["unsure (was 0.1,0.9"]);
    desk.call("calibrate out").refuses(&["thresholds"]);
    desk.write_lines("suite.jsonl", alerts(0..7, true));
    desk.run(flags).refuses(&["has not tried \"f6\""]);
}

#[test]
fn site_facts_and_class_words_change_the_instructions_and_the_identity_and_not_the_suite() {
    let desk = desk_of(1);
    desk.write("facts.txt", "PsExec is our admin tool.\r\n");
    let told = "--site-facts facts.txt --class-words malicious,unclear,benign";
    let printed = desk.call(&format!("prompts --instructions {told}")).exits(0).stdout;
    assert!(
        printed.contains("- benign: harmless")
            && printed.ends_with("admin tool.\n")
            && !printed.contains("TP"),
        "{printed}"
    );
    assert_eq!(
        desk.call("prompts --instructions").exits(0).stdout,
        include_str!("../../prompts/triage-v1.txt")
    );
    desk.call("prompts suite.jsonl --class-words bad,good").refuses(&["three different words"]);

    let summary = desk.run(&format!("{told} --json")).exits(0).json();
    assert!(["TP", "Inc", "FP"].contains(&desk.verdicts()[0]["verdict"].as_str().unwrap()));
    assert_eq!(
        summary["run"]["identity"]["settings"]["class_words"],
        json!(["malicious", "unclear", "benign"])
    );
    let refusal = desk.run("").exits(2).stderr;
    assert!(
        refusal.contains("the prompt")
            && refusal.contains("class_words")
            && !refusal.contains("findings ("),
        "{refusal}"
    );
}

#[test]
fn on_real_alerts_words_beat_history_and_a_certificate_is_refused() {
    let Some(folder) = shared_data("labelled/wazuh178") else { return };
    let desk = Desk::new();
    std::os::unix::fs::symlink(folder, desk.path("data")).unwrap();
    let summary = desk.call("learn data/alerts.jsonl --out words --json").exits(0).json();
    assert_eq!(summary["against_baseline"]["baseline"], "history");
    assert!(summary["against_baseline"]["lead"]["value"].as_f64() > Some(0.0));
    let study =
        desk.call("compare words data/verdicts-gpt-45-preview.jsonl --json").exits(0).json();
    let steps = study["boards"][0]["cascade"]["steps"].as_array().unwrap();
    assert_eq!(
        json!([steps.last().unwrap()["passed_percent"], steps.last().unwrap()["lead"]["value"]]),
        json!([100.0, 0.0])
    );
    let page = desk.call("compare words data/verdicts-gpt-4o-mini.jsonl").exits(0).page();
    assert!(page.contains("the best choice is words"), "{page}");
    desk.call("learn data/alerts.jsonl --reserve 0.3 --out kept").exits(0);
    assert!(desk.call("calibrate kept").exits(1).page().contains("That takes 59 separate threats"));
}
