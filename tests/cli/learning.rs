//! Learning from labels, cascades, and telling a model about the site.

use std::{fs, os::unix::fs::PermissionsExt, sync::LazyLock, time::SystemTime};

use serde_json::{Value, json};

use crate::{
    made::said,
    support::{
        Desk, Finished, MODEL, Snapshot, assert_contains, assert_lacks, derived_model, shared_data,
    },
};

/// Makes alerts that are separate cases. The tool in an alert's command gives its label.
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

/// A desk on which words were learned from 400 alerts into `all`, and what `learn` printed.
static WORDS: LazyLock<(Snapshot, Finished)> = LazyLock::new(|| {
    let desk = desk_of(400);
    let finished = desk.call("learn suite.jsonl --out all").exits(0);
    (desk.snapshot(), finished)
});

fn with_words() -> Desk {
    let (files, _) = &*WORDS;
    files.desk()
}

#[test]
fn learning_words_explains_its_result() {
    let (_, finished) = &*WORDS;
    for part in ["history", "later labels teach", "mimikatz", "more labels"] {
        assert_contains(&finished.page(), part);
    }
}

#[test]
fn holding_out_by_rule_says_how_words_do_on_a_new_rule() {
    let page = desk_of(40).call("learn suite.jsonl --hold-out rule --out rules").exits(0).page();
    assert_contains(&page, "On rules that it never saw");
}

#[test]
fn each_labelled_finding_is_answered_out_of_fold() {
    assert_eq!(exposed(&with_words().lines("all/verdicts.jsonl"), "out_of_fold"), 400);
}

#[test]
fn a_reason_names_the_word_that_decided() {
    let records = with_words().lines("all/verdicts.jsonl");
    assert_contains(records[0]["reason"].as_str().unwrap(), "\"mimikatz\"");
}

#[test]
fn only_its_owner_can_read_what_was_learned() {
    let desk = desk_of(40);
    desk.call("learn suite.jsonl --out words").exits(0);
    assert_eq!(
        fs::metadata(desk.path("words/learned.json")).unwrap().permissions().mode() & 0o077,
        0
    );
}

#[test]
fn learning_can_be_repeated_into_the_same_folder() {
    with_words().call("learn suite.jsonl --out all").exits(0);
}

/// Adds new alerts to the words in `all`, and changes one of those words.
fn with_edited_words() -> Desk {
    let desk = with_words();
    desk.write_lines("tonight.jsonl", alerts(400..404, false));
    desk.write("all/learned.json", desk.read("all/learned.json").replace("mimikatz", "notepad"));
    desk
}

#[test]
fn words_that_were_edited_are_refused() {
    with_edited_words()
        .call("run tonight.jsonl --learned all --out night")
        .refuses(&["all/learned.json", "has changed since"]);
}

#[test]
fn learning_again_restores_words_that_were_edited() {
    let desk = with_edited_words();
    desk.call("learn suite.jsonl --out all").exits(0);
    assert_eq!(desk.read("all/learned.json"), with_words().read("all/learned.json"));
    desk.call("run tonight.jsonl --learned all --out night").exits(0);
}

#[test]
fn words_that_give_the_label_away_score_well() {
    with_words().call("score all --require balanced_ots>=90 --on-estimate").exits(0);
}

#[test]
fn words_with_no_reserve_get_no_certificate() {
    with_words().call("calibrate all --close-unfamiliar").refuses(&["--reserve"]);
}

#[test]
fn a_publication_holds_no_learned_word() {
    let desk = with_words();
    desk.call("publish all --out sent.json").exits(0);
    assert_lacks(&desk.read("sent.json"), "mimikatz");
}

/// Adds to the words in `all` others in `out`, learned with half of the alerts in reserve. A policy
/// finds them by the absolute path at which they were learned, so no snapshot can hold them.
fn with_reserve() -> Desk {
    let desk = with_words();
    // Threats with no host and time certify only if their cases are stated.
    desk.edit_lines("suite.jsonl", |finding| finding["case"] = finding["id"].clone());
    desk.call("learn suite.jsonl --reserve 50% --out out").exits(0);
    desk
}

const CALIBRATE: &str = "calibrate out --close-unfamiliar --check-share 0 --out policy.json --json";

/// Makes a policy of the words in `out`, and 40 new alerts.
fn with_policy_of_words() -> Desk {
    let desk = with_reserve();
    desk.call(CALIBRATE).exits(0);
    desk.write_lines("tonight.jsonl", alerts(400..440, false));
    desk
}

#[test]
fn only_the_reserve_certifies() {
    let desk = with_reserve();
    let certificate = desk.call(CALIBRATE).exits(0).json();
    let is_reserved_threat =
        |record: &&Value| record["exposure"] == "reserved" && record["verdict"] == "TP";
    assert_eq!(certificate["threats"], desk.verdicts().iter().filter(is_reserved_threat).count());
}

#[test]
fn a_policy_of_words_decides_a_night() {
    let night = "run tonight.jsonl --policy policy.json --seen seen --json --out night";
    let actions = &with_policy_of_words().call(night).exits(0).json()["policy"]["actions"];
    assert_eq!(actions["escalate"], 20);
    assert!(actions["close"].as_u64() > Some(10), "{actions}");
}

#[test]
fn a_ledger_keeps_a_disproved_certificate_withdrawn_when_it_is_made_again() {
    let desk = with_policy_of_words();
    let night = "run tonight.jsonl --policy policy.json --seen ledger";
    desk.call(night).exits(0);
    let threats = (400..440).map(|place| json!({"id": format!("f{place}"), "label": "TP"}));
    desk.write_lines("later.jsonl", threats);
    desk.call("score ledger --labels later.jsonl").exits(1);

    // Another expiry makes it another file, whose digest the ledger has not seen.
    desk.call(&format!("{CALIBRATE} --expires-in 80")).exits(0);
    desk.write_lines("tonight.jsonl", alerts(440..480, false));
    let page = desk.call(night).exits(1).page();
    assert_contains(&page, "It closes NOTHING");
    assert_contains(&page, "a certificate of the same answers and labels");
}

#[test]
fn a_policy_of_words_refuses_other_words() {
    with_policy_of_words()
        .call("run tonight.jsonl --policy policy.json --learned all --out other")
        .refuses(&["what was learned"]);
}

fn at_minute(mut finding: Value, minute: usize) -> Value {
    finding["host"] = json!("h");
    finding["time"] = json!(1_750_000_000 + 60 * minute);
    finding
}

/// Makes a suite of 40 alerts of one host, an hour apart.
fn with_hourly_alerts() -> Desk {
    let desk = Desk::new();
    let hourly = alerts(0..40, true).zip(1..).map(|(finding, hour)| at_minute(finding, 60 * hour));
    desk.write_lines("suite.jsonl", hourly);
    desk
}

/// Learns `words` from the hourly alerts, and writes ten others to `new.jsonl`. Three of those
/// share an id, a text or a burst with a training alert, and the fifth has a new rule.
fn with_new_alerts() -> Desk {
    let desk = with_hourly_alerts();
    desk.call("learn suite.jsonl --method words --out words").exits(0);
    let mut new = Vec::from_iter(alerts(60..70, true));
    new[0]["id"] = json!("f0");
    new[1]["evidence"] = desk.lines("suite.jsonl")[1]["evidence"].take();
    new[3] = at_minute(new[3].take(), 65);
    new[4]["evidence"]["rule"] = json!("a new rule");
    desk.write_lines("new.jsonl", new);
    desk
}

const APPLY_WORDS: &str = "run new.jsonl --learned words --out out --json";

#[test]
fn a_training_finding_is_known_by_its_id_text_or_burst() {
    let desk = with_new_alerts();
    assert_eq!(desk.call(APPLY_WORDS).exits(0).json()["counts"]["labelled"], 7);
    assert_eq!(exposed(&desk.verdicts(), "taught"), 3);
}

#[test]
fn a_run_of_words_is_sealed() {
    assert_eq!(with_new_alerts().call(APPLY_WORDS).exits(0).json()["run"]["sealed"], true);
}

#[test]
fn a_finding_of_an_unseen_rule_is_marked() {
    let desk = with_new_alerts();
    desk.call(APPLY_WORDS).exits(0);
    assert_eq!(desk.verdicts()[4]["unseen_rule"], true);
}

/// Applies `words` to their own training alerts, in the run `again`.
fn with_run_on_training_alerts() -> Desk {
    let desk = with_new_alerts();
    desk.call("run suite.jsonl --learned words --out again").exits(0);
    desk
}

#[test]
fn a_run_on_training_findings_passes_no_gate() {
    with_run_on_training_alerts()
        .call("score again --require balanced_ots>=0 --on-estimate")
        .exits(1);
}

#[test]
fn a_run_on_training_findings_certifies_nothing() {
    with_run_on_training_alerts()
        .call("calibrate again --close-unfamiliar")
        .refuses(&["none can certify"]);
}

#[test]
fn a_run_on_training_findings_is_ranked_apart() {
    let desk = with_run_on_training_alerts();
    let comparison = desk.call("compare words again --json").exits(0).json();
    assert_eq!(comparison["boards"].as_array().unwrap().len(), 2);
}

#[test]
fn runs_on_training_findings_and_on_new_ones_share_a_report() {
    let desk = with_run_on_training_alerts();
    desk.call(APPLY_WORDS).exits(0);
    desk.call("report words again out --out report.html").exits(0);
}

#[test]
fn holding_out_by_time_scores_all_but_the_first_hour() {
    let learn = "learn suite.jsonl --method words --hold-out time --out time --json";
    assert_eq!(with_hourly_alerts().call(learn).exits(0).json()["counts"]["labelled"], 39);
}

#[test]
fn holding_out_by_time_needs_times_for_most_findings() {
    with_new_alerts()
        .call("learn new.jsonl --hold-out time --out untimed")
        .refuses(&["most findings have no time", "--time-field"]);
}

#[test]
fn learning_from_too_few_cases_is_refused() {
    with_hourly_alerts()
        .call("learn suite.jsonl --method words --limit 3 --out few")
        .refuses(&["at least two cases"]);
}

#[test]
fn words_take_no_mode() {
    with_new_alerts()
        .call("run new.jsonl --learned words --mode full --out x")
        .refuses(&["--mode"]);
}

#[test]
fn a_run_that_learned_nothing_cannot_be_applied() {
    let desk = with_new_alerts();
    desk.call(APPLY_WORDS).exits(0);
    desk.call("run new.jsonl --learned out --out x").refuses(&["out/learned.json"]);
}

fn learn_head(desk: &Desk, out: &str) -> Value {
    let model = derived_model();
    let flags = "--method head --layer 6 --threads 1 --reserve 0.3 --json";
    desk.call(&format!("learn suite.jsonl {flags} --model {} --out {out}", model.display()))
        .exits(0)
        .json()
}

/// A desk on which a head was learned into `head` and applied in `out`, and the summary of `learn`.
static HEAD: LazyLock<(Snapshot, Value)> = LazyLock::new(|| {
    let desk = desk_of(16);
    let summary = learn_head(&desk, "head");
    desk.call("run suite.jsonl --learned head --threads 1 --out out").exits(0);
    (desk.snapshot(), summary)
});

#[test]
fn a_head_learns_labels_from_real_weights() {
    let (_, summary) = &*HEAD;
    assert!(summary["metrics"]["balanced_ots"]["value"].as_f64() > Some(60.0), "{summary}");
}

fn when_states_were_written(desk: &Desk) -> SystemTime {
    let states = fs::read_dir(desk.path("home/states")).unwrap().next().unwrap().unwrap().path();
    states.join("segment.json").metadata().unwrap().modified().unwrap()
}

#[test]
fn learning_a_head_again_uses_the_stored_states() {
    let (files, summary) = &*HEAD;
    let desk = files.desk();
    let before = when_states_were_written(&desk);
    assert_eq!(learn_head(&desk, "again")["metrics"], summary["metrics"]);
    assert_eq!(when_states_were_written(&desk), before);
}

#[test]
fn an_applied_head_answers_the_reserve_as_it_did_when_it_was_learned() {
    let (files, _) = &*HEAD;
    let desk = files.desk();
    let learned = desk.lines("head/verdicts.jsonl");
    let applied = desk.verdicts();
    let chance = |record: &Value| record["probabilities"]["FP"].as_f64().unwrap();
    assert!(exposed(&learned, "reserved") > 0);
    for reserved in learned.iter().filter(|record| record["exposure"] == "reserved") {
        let again = applied.iter().find(|record| record["id"] == reserved["id"]).unwrap();
        assert!((chance(reserved) - chance(again)).abs() < 0.05, "{reserved} {again}");
        assert_eq!(again["exposure"], Value::Null);
        assert_eq!(again["state"], Value::Null);
        assert_contains(again["reason"].as_str().unwrap(), "nearest labelled");
    }
}

#[test]
fn an_applied_head_records_its_probes() {
    let (files, _) = &*HEAD;
    assert_eq!(files.desk().lines("out/segments.jsonl")[0]["probes"].as_array().unwrap().len(), 4);
}

#[test]
fn a_head_is_refused_with_other_weights_than_it_was_learned_on() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/head-format-2");
    let run = format!("run suite.jsonl --learned {stored} --model {MODEL} --out other");
    desk_of(16).call_with_store(&run).refuses(&["the weights"]);
}

const CASCADE_FLAGS: &str = "--mode verdict --after first --unsure 0.1,0.9 --json";

/// A desk with a cascade in `out`, and the cascade's summary. Its first stage is unsure of `f2`
/// and `f4`, and never saw the rule of `f5`.
static CASCADE: LazyLock<(Snapshot, Value)> = LazyLock::new(|| {
    let desk = desk_of(6);
    let chances = [0.01, 0.99, 0.5, 0.95, 0.2, 0.99];
    desk.make_run("first", |place, label| {
        let mut answer = said(label, chances[place]);
        answer["unseen_rule"] = json!(place == 5);
        answer
    });
    let summary = desk.run(CASCADE_FLAGS).exits(0).json();
    (desk.snapshot(), summary)
});

fn with_cascade() -> Desk {
    let (files, _) = &*CASCADE;
    files.desk()
}

fn answers_of_second_stage(desk: &Desk) -> Vec<Value> {
    desk.verdicts().into_iter().filter(|record| !record["tokens"].is_null()).collect()
}

#[test]
fn a_cascade_asks_the_model_only_where_the_first_stage_is_unsure() {
    let asked = answers_of_second_stage(&with_cascade());
    let mut ids = Vec::from_iter(asked.iter().map(|record| record["id"].as_str().unwrap()));
    ids.sort();
    assert_eq!(ids, ["f2", "f4", "f5"]);
}

#[test]
fn a_cascade_adds_up_the_times_of_its_stages() {
    let (files, summary) = &*CASCADE;
    let desk = files.desk();
    let seconds = |records: &[Value], key: &str| {
        records.iter().map(|record| record["timing"][key].as_f64().unwrap()).sum::<f64>()
    };
    let first = seconds(&desk.lines("first/verdicts.jsonl"), "active_s");
    let second = seconds(&answers_of_second_stage(&desk), "prefill_s");
    let reported = summary["speed"][0]["active_s"].as_f64().unwrap();
    assert!((reported / (first + second) - 1.0).abs() < 0.05, "{summary}");
}

#[test]
fn a_cascade_is_named_after_both_stages() {
    let (_, summary) = &*CASCADE;
    assert_eq!(summary["run"]["model"]["name"], format!("first, then {MODEL}"));
}

#[test]
fn a_cascade_resumes_only_with_the_same_thresholds() {
    let desk = with_cascade();
    desk.run(CASCADE_FLAGS).exits(0);
    desk.run("--mode verdict --after first --unsure 0.2,0.9").refuses(&["unsure (was 0.1,0.9"]);
}

#[test]
fn a_cascade_gets_no_certificate_on_the_labels_that_chose_its_thresholds() {
    with_cascade().call("calibrate out --max-miss 5").refuses(&["thresholds"]);
}

#[test]
fn a_cascade_refuses_a_finding_that_its_first_stage_has_not_tried() {
    let desk = with_cascade();
    desk.write_lines("suite.jsonl", alerts(0..7, true));
    desk.run(CASCADE_FLAGS).refuses(&["has not tried \"f6\""]);
}

const SITE_FLAGS: &str = "--site-facts facts.txt --class-words malicious,unclear,benign";

fn with_site_facts() -> Desk {
    let desk = desk_of(1);
    desk.write("facts.txt", "PsExec is our admin tool.\r\n");
    desk
}

#[test]
fn site_facts_and_class_words_change_the_instructions() {
    let printed =
        with_site_facts().call(&format!("prompts --instructions {SITE_FLAGS}")).exits(0).stdout;
    assert_contains(&printed, "- benign: harmless");
    assert_lacks(&printed, "TP");
    assert!(printed.ends_with("admin tool.\n"), "{printed}");
}

#[test]
fn the_default_instructions_are_the_published_prompt() {
    let printed = Desk::new().call("prompts --instructions").exits(0).stdout;
    assert_eq!(printed, include_str!("../../prompts/triage-v1.txt"));
}

#[test]
fn two_class_words_are_refused() {
    desk_of(1)
        .call("prompts suite.jsonl --class-words bad,good")
        .refuses(&["three different words"]);
}

/// A desk with a run in `out` that was given `SITE_FLAGS`, and the run's summary.
static SITE_RUN: LazyLock<(Snapshot, Value)> = LazyLock::new(|| {
    let desk = with_site_facts();
    let summary = desk.run(&format!("{SITE_FLAGS} --json")).exits(0).json();
    (desk.snapshot(), summary)
});

#[test]
fn a_verdict_in_class_words_is_recorded_as_its_class() {
    let (files, _) = &*SITE_RUN;
    let record = &files.desk().verdicts()[0];
    assert!(["TP", "Inc", "FP"].contains(&record["verdict"].as_str().unwrap()), "{record}");
}

#[test]
fn site_facts_and_class_words_change_the_identity_but_not_the_suite() {
    let (files, summary) = &*SITE_RUN;
    assert_eq!(
        summary["run"]["identity"]["settings"]["class_words"],
        json!(["malicious", "unclear", "benign"])
    );
    let refusal = files.desk().run("").exits(2).stderr;
    assert_contains(&refusal, "the prompt");
    assert_contains(&refusal, "class_words");
    assert_lacks(&refusal, "findings (");
}

/// Makes a desk whose folder `data` holds real labelled alerts, if this checkout has them.
fn with_real_alerts() -> Option<Desk> {
    let folder = shared_data("labelled/wazuh178")?;
    let desk = Desk::new();
    std::os::unix::fs::symlink(folder, desk.path("data")).unwrap();
    Some(desk)
}

const LEARN_REAL_ALERTS: &str =
    "learn data/alerts.jsonl --method words --hold-out case --out words --json";

#[test]
fn on_real_alerts_words_beat_history_and_the_best_baseline() {
    let Some(desk) = with_real_alerts() else { return };
    let summary = desk.call(LEARN_REAL_ALERTS).exits(0).json();
    let history = summary["baselines"]["history"]["balanced_ots"].as_f64().unwrap();
    assert!(summary["metrics"]["balanced_ots"]["value"].as_f64() > Some(history), "{summary}");
    assert_eq!(summary["against_baseline"]["standing"], "better");
}

#[test]
fn on_real_alerts_a_cascade_that_passes_on_everything_has_no_lead() {
    let Some(desk) = with_real_alerts() else { return };
    desk.call(LEARN_REAL_ALERTS).exits(0);
    let study =
        desk.call("compare words data/verdicts-gpt-45-preview.jsonl --json").exits(0).json();
    let last_step = study["boards"][0]["cascade"]["steps"].as_array().unwrap().last().unwrap();
    assert_eq!(last_step["passed_percent"], json!(100.0));
    assert_eq!(last_step["lead"]["value"], json!(0.0));
}

#[test]
fn on_real_alerts_words_tie_with_a_small_vendor_model() {
    let Some(desk) = with_real_alerts() else { return };
    desk.call(LEARN_REAL_ALERTS).exits(0);
    let page = desk.call("compare words data/verdicts-gpt-4o-mini.jsonl").exits(0).page();
    assert_contains(&page, "too close to call between words and verdicts-gpt-4o-mini");
}

#[test]
fn on_real_alerts_the_reserve_is_too_small_for_a_certificate() {
    let Some(desk) = with_real_alerts() else { return };
    desk.call("learn data/alerts.jsonl --method words --reserve 0.3 --out kept").exits(0);
    assert_contains(
        &desk.call("calibrate kept --close-unfamiliar").exits(1).page(),
        "That takes 59 separate threats",
    );
}
