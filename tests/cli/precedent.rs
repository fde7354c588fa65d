//! Closing what people have closed before, from `learn` to tonight's decisions.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::support::{Desk, Finished, MODEL, assert_contains, assert_lacks};

const BACKUP: &str = "rsync -a /srv/ledger /mnt/vault";
const LOGIN: &str = "accepted key for deploy";
const THEFT: &str = "rsync -a /etc/shadow /mnt/vault";

/// Makes an unlabelled alert of March 2024 on the host `web`. Its process id varies freely.
pub fn alert(rule: &str, command: &str, day: usize, hour: usize) -> Value {
    json!({
        "id": format!("{rule}-{day}-{hour}"),
        "time": format!("2024-03-{day:02}T{hour:02}:10:00Z"),
        "host": "web",
        "rule": rule,
        "evidence": {"command": command, "pid": 1000 + 7 * (24 * day + hour)},
    })
}

pub fn with(mut alert: Value, key: &str, value: &str) -> Value {
    alert[key] = json!(value);
    alert
}

/// Each day has 24 alerts: a backup and a login in each even hour.
pub fn routine(days: RangeInclusive<usize>) -> Vec<Value> {
    let mut alerts = Vec::new();
    for day in days {
        for hour in (0..24).step_by(2) {
            alerts.extend([alert("backup", BACKUP, day, hour), alert("login", LOGIN, day, hour)]);
        }
    }
    alerts
}

/// The routine of these days, labelled harmless.
pub fn harmless(days: RangeInclusive<usize>) -> Vec<Value> {
    routine(days).into_iter().map(|alert| with(alert, "label", "FP")).collect()
}

/// The routine of the fifth day, a backup of another file, and an alert of a new rule.
pub fn night() -> Vec<Value> {
    let new = [alert("backup", THEFT, 5, 1), alert("update", "apt-get upgrade", 5, 3)];
    routine(5..=5).into_iter().chain(new).collect()
}

/// Sixty usual logins in one hour.
pub fn spray() -> Vec<Value> {
    let login = |minute| {
        let login = with(alert("login", LOGIN, 5, 1), "id", &format!("spray-{minute}"));
        with(login, "time", &format!("2024-03-05T01:{minute:02}:00Z"))
    };
    (0..60).map(login).collect()
}

fn with_evidence(mut alerts: Vec<Value>, field: &str, text: &str) -> Vec<Value> {
    for alert in &mut alerts {
        alert["evidence"][field] = json!(text);
    }
    alerts
}

/// Writes alerts as a SIEM's table, with a column `outcome` if they have labels.
fn write_csv(desk: &Desk, name: &str, alerts: &[Value]) {
    let columns = |alert: &Value| {
        let mut columns = alert["evidence"].as_object().unwrap().clone();
        columns.extend(["time", "host", "rule"].map(|key| (key.to_owned(), alert[key].clone())));
        columns.extend(alert.get("label").map(|label| ("outcome".to_owned(), label.clone())));
        columns
    };
    let mut table = csv::Writer::from_path(desk.path(name)).unwrap();
    table.write_record(columns(&alerts[0]).keys()).unwrap();
    for alert in alerts {
        let cell = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
        table.write_record(columns(alert).values().map(cell)).unwrap();
    }
}

/// Makes a desk with the run `learned`, of `history.jsonl`.
pub fn learned_from(history: impl IntoIterator<Item = Value>) -> Desk {
    let desk = Desk::new();
    desk.write_lines("history.jsonl", history);
    desk.call("learn history.jsonl --out learned").exits(0);
    desk
}

/// Makes `policy.json` from the run `learned`. It draws no spot check, so that counts are exact.
fn calibrate(desk: &Desk, flags: &str) -> Finished {
    desk.call(&format!("calibrate learned --check-share 0 --out policy.json {flags}"))
}

/// Makes a desk with a policy of four harmless days.
pub fn with_policy() -> Desk {
    let desk = learned_from(harmless(1..=4));
    calibrate(&desk, "").exits(0);
    desk
}

/// Applies `policy.json` to these alerts, in the run `night`.
fn decide(desk: &Desk, alerts: impl IntoIterator<Item = Value>, flags: &str) -> Finished {
    desk.write_lines("night.jsonl", alerts);
    decide_file(desk, &format!("night.jsonl {flags}"))
}

fn decide_file(desk: &Desk, arguments: &str) -> Finished {
    std::fs::remove_dir_all(desk.path("night")).ok();
    desk.call(&format!("run {arguments} --policy policy.json --out night"))
}

#[track_caller]
fn decision(desk: &Desk, id: &str) -> Value {
    desk.lines("night/decisions.jsonl").into_iter().find(|each| each["id"] == id).unwrap()
}

/// Counts the night's decisions by their causes.
fn causes(desk: &Desk) -> Value {
    let mut counts = json!({});
    for decision in desk.lines("night/decisions.jsonl") {
        let why = decision["why"].as_str().unwrap();
        assert_eq!(decision["action"] == "close", why == "precedent", "{decision}");
        counts[why] = json!(counts[why].as_u64().unwrap_or(0) + 1);
    }
    counts
}

/// Finds a rule's pattern in `patterns.txt`, as a reader would.
fn pattern_of(desk: &Desk, rule: &str) -> String {
    let list = desk.read("learned/patterns.txt");
    let entry = list.split("\n\n").find(|entry| entry.contains(&format!("(rule): {rule}")));
    entry.unwrap().split([' ', ':']).nth(1).unwrap().to_owned()
}

#[test]
fn a_history_with_no_threat_gives_a_policy_with_no_other_flag() {
    let desk = learned_from(harmless(1..=4));
    let page = desk.call("calibrate learned --out policy.json").exits(0).page();
    assert_contains(&page, "It has 2 patterns.");
    assert_contains(&page, "held no labelled threat, so they show nothing of its misses");
    decide(&desk, night(), "").exits(0);
    let causes = causes(&desk);
    let count = |why: &str| causes[why].as_u64().unwrap_or(0);
    assert_eq!(count("precedent") + count("spot_check"), 24);
    assert!(count("precedent") >= 20, "{causes}");
    assert_eq!([count("no_precedent"), count("unseen_rule")], [1, 1]);
}

#[test]
fn the_default_method_is_precedent_only_where_findings_have_times() {
    let threats = ["curl evil", "wget worse", "nc listen"].into_iter().zip(1..);
    let threats =
        threats.map(|(command, day)| with(alert("shell", command, day, 5), "label", "TP"));
    let desk = learned_from(harmless(1..=4).into_iter().chain(threats));
    assert_eq!(desk.read_json("learned/run.json")["model"]["name"], "precedent");

    desk.edit_lines("history.jsonl", |alert| alert["time"] = Value::Null);
    desk.call("learn history.jsonl --out timeless").exits(0);
    assert_eq!(desk.read_json("timeless/run.json")["model"]["name"], "words");
    assert!(!desk.path("timeless/patterns.txt").exists());
}

#[test]
fn each_pattern_is_listed_with_its_slots_and_its_latest_alert() {
    let desk = learned_from(harmless(1..=4));
    let entry = format!(
        "Pattern {}: closed 48 times in 48 hours or scans, at most 1 in one, the latest in the \
         alert backup-4-22 of 2024-03-04T22:10:00Z\n  (rule): backup\n  (host): web\n  \
         command: {BACKUP}\n  pid: {{4 digits}}\n",
        pattern_of(&desk, "backup")
    );
    let list = desk.read("learned/patterns.txt");
    assert_contains(&list, &entry);
    assert_eq!(list.matches("Pattern ").count(), 2);
}

#[test]
fn what_was_learned_answers_new_findings_as_learn_advises() {
    let desk = Desk::new();
    desk.write_lines("history.jsonl", harmless(1..=4));
    let advice = desk.call("learn history.jsonl --out learned").exits(0).stderr;
    assert_contains(&advice, "airgauge run FINDINGS --learned learned");
    desk.write_lines("night.jsonl", night());
    let page = desk.call("run night.jsonl --learned learned --out out").exits(0).page();
    assert_contains(&page, "0 TP, 2 Inc and 24 FP");
}

#[test]
fn a_closed_finding_names_its_pattern_and_the_latest_precedent() {
    let desk = with_policy();
    decide(&desk, night(), "").exits(0);
    let pattern = pattern_of(&desk, "backup");
    let closed = decision(&desk, "backup-5-0");
    assert_eq!(closed["action"], "close");
    assert_eq!(closed["pattern"], pattern);
    assert_eq!(closed["new"], json!([]));
    let reason = closed["reason"].as_str().unwrap();
    assert_contains(reason, &format!("{pattern}, 48 times, the latest in the alert backup-4-22"));
}

#[test]
fn an_open_finding_names_the_nearest_pattern_and_what_is_new() {
    let desk = with_policy();
    decide(&desk, night(), "").exits(0);
    let open = decision(&desk, "backup-5-1");
    assert_eq!(open["action"], "review");
    assert_eq!(open["pattern"], Value::Null);
    assert_eq!(open["new"], json!(["command"]));
    let nearest = format!("{}, in command (\"etc/shadow\")", pattern_of(&desk, "backup"));
    assert_contains(open["reason"].as_str().unwrap(), &nearest);
}

#[test]
fn a_spray_of_usual_logins_stays_open_and_the_rest_of_the_night_closes() {
    let desk = with_policy();
    decide(&desk, routine(5..=5).into_iter().chain(spray()), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 24, "surge": 60}));
}

#[test]
fn a_spray_stays_open_when_it_is_merged_into_one_finding() {
    let desk = with_policy();
    decide(&desk, spray(), "--dedupe").exits(0);
    assert_eq!(causes(&desk), json!({"surge": 60}));
}

#[test]
fn a_sample_of_the_history_does_not_make_a_spray_usual() {
    let desk = Desk::new();
    desk.write_lines("history.jsonl", harmless(1..=20));
    desk.call("learn history.jsonl --sample 20 --out learned").exits(0);
    calibrate(&desk, "").exits(0);
    decide(&desk, spray(), "").exits(0);
    assert_eq!(causes(&desk), json!({"surge": 60}));
}

#[test]
fn duplicates_of_a_whole_day_do_not_make_a_spray_usual() {
    let mut history = Vec::new();
    for day in 1..=4 {
        for hour in 0..24 {
            let mut login = with(alert("login", LOGIN, day, hour), "label", "FP");
            login["evidence"]["pid"] = json!(1111 * day);
            history.push(login);
        }
    }
    let desk = Desk::new();
    desk.write_lines("history.jsonl", history);
    desk.call("learn history.jsonl --dedupe --out learned").exits(0);
    calibrate(&desk, "").exits(0);
    decide(&desk, spray(), "").exits(0);
    assert_eq!(causes(&desk)["precedent"], Value::Null);
}

#[test]
fn a_policy_from_a_table_takes_tonights_table_without_the_label_column() {
    let desk = Desk::new();
    write_csv(&desk, "history.csv", &harmless(1..=4));
    desk.call("learn history.csv --label-field outcome --out learned").exits(0);
    calibrate(&desk, "").exits(0);
    write_csv(&desk, "night.csv", &night());
    decide_file(&desk, "night.csv").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 24, "no_precedent": 1, "unseen_rule": 1}));
}

/// Makes a desk with two tables whose alerts have text in the column `comment`.
fn with_comments() -> Desk {
    let desk = Desk::new();
    write_csv(&desk, "history.csv", &with_evidence(harmless(1..=4), "comment", "asked its owner"));
    write_csv(&desk, "night.csv", &with_evidence(routine(5..=5), "comment", "then ran a shell"));
    desk
}

#[test]
fn text_in_a_withheld_field_keeps_a_finding_open() {
    let desk = with_comments();
    desk.call("learn history.csv --label-field outcome --out learned").exits(0);
    assert_contains(&calibrate(&desk, "").exits(0).page(), "again with --drop-field comment.");
    decide_file(&desk, "night.csv").exits(0);
    assert_eq!(causes(&desk), json!({"withheld_text": 24}));
}

#[test]
fn a_withheld_field_that_is_empty_tonight_keeps_nothing_open() {
    let desk = with_comments();
    desk.call("learn history.csv --label-field outcome --out learned").exits(0);
    calibrate(&desk, "").exits(0);
    write_csv(&desk, "night.csv", &with_evidence(routine(5..=5), "comment", ""));
    decide_file(&desk, "night.csv").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 24}));
}

#[test]
fn a_field_that_is_dropped_by_name_keeps_nothing_open() {
    let desk = with_comments();
    desk.call("learn history.csv --label-field outcome --drop-field comment --out learned")
        .exits(0);
    assert_lacks(&calibrate(&desk, "").exits(0).page(), "--drop-field");
    decide_file(&desk, "night.csv").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 24}));
}

#[test]
fn a_withheld_field_can_be_dropped_from_a_suite_that_is_already_imported() {
    let desk = with_comments();
    desk.call("import history.csv --label-field outcome --out suite.jsonl").exits(0);
    let page = desk.call("learn suite.jsonl --out first").exits(0).page();
    assert_contains(&page, "again with --drop-field comment.");
    desk.call("learn suite.jsonl --drop-field comment --out learned").exits(0);
    calibrate(&desk, "").exits(0);
    decide_file(&desk, "night.csv").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 24}));
}

#[test]
fn text_in_a_field_that_leaks_the_label_keeps_a_finding_open_until_it_is_dropped() {
    let mut threats = Vec::new();
    for day in 1..=4 {
        for hour in (1..24).step_by(2) {
            let rule = if hour % 4 == 1 { "login" } else { "backup" };
            threats.push(with(alert(rule, &format!("evil {hour}"), day, hour), "label", "TP"));
        }
    }
    let history = [
        with_evidence(harmless(1..=4), "queue", "handled by tier one"),
        with_evidence(threats, "queue", "sent to the response team"),
    ];
    for (flags, why) in [("", "withheld_text"), ("--drop-field queue", "precedent")] {
        let desk = Desk::new();
        write_csv(&desk, "history.csv", &history.concat());
        write_csv(&desk, "night.csv", &with_evidence(routine(5..=5), "queue", "then ran a shell"));
        let learn = format!("learn history.csv --label-field outcome --out learned {flags}");
        let page = desk.call(&learn).exits(0).page();
        assert_eq!(page.contains("again with --drop-field queue."), flags.is_empty(), "{page}");
        calibrate(&desk, "").exits(0);
        decide_file(&desk, "night.csv").exits(0);
        assert_eq!(causes(&desk), json!({why: 24}));
    }
}

#[test]
fn a_pattern_that_is_struck_out_stays_open() {
    let desk = learned_from(harmless(1..=4));
    let strike = format!("--never-close pattern={}", pattern_of(&desk, "login"));
    let page = calibrate(&desk, &strike).exits(0).page();
    assert_contains(&page, "it closed 36 of 72 harmless alerts");
    decide(&desk, routine(5..=5), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 12, "never_close": 12}));
    assert_eq!(decision(&desk, "login-5-0")["why"], "never_close");
}

#[test]
fn a_protected_host_is_found_second_in_a_list() {
    let with_targets = |mut alerts: Vec<Value>| {
        for alert in alerts.iter_mut().filter(|alert| alert["rule"] == "login") {
            alert["evidence"]["targets"] = json!("web, dc.corp.example");
        }
        alerts
    };
    let desk = learned_from(with_targets(harmless(1..=4)));
    calibrate(&desk, "--never-close host=dc").exits(0);
    decide(&desk, with_targets(routine(5..=5)), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 12, "never_close": 12}));
    assert_eq!(decision(&desk, "login-5-0")["why"], "never_close");
}

#[test]
fn a_limit_that_matches_nothing_is_refused() {
    let desk = learned_from(harmless(1..=4));
    for (limit, cause) in [
        ("rule=logins", "rule=logins matches no finding"),
        ("host=we", "host=we matches no finding"),
        ("pattern=0123456789-abcdef", "matches no pattern"),
        ("level=high", "no finding of learned has one"),
    ] {
        calibrate(&desk, &format!("--never-close {limit}")).refuses(&[cause]);
    }
    assert!(!desk.path("policy.json").exists());
}

#[test]
fn a_renewed_policy_keeps_its_limits() {
    let desk = learned_from(harmless(1..=3));
    let pattern = pattern_of(&desk, "login");
    calibrate(&desk, &format!("--never-close pattern={pattern} --expires-in 10")).exits(0);
    desk.write_lines("longer.jsonl", harmless(1..=4));
    desk.call("learn longer.jsonl --out longer").exits(0);
    let renewal = desk.call("calibrate longer --out policy.json").exits(0);
    assert_contains(&renewal.stderr, "The limits of the policy in policy.json are kept");
    assert_eq!(desk.read_json("policy.json")["expires"], "2024-03-14T22:10:00Z");
    decide(&desk, routine(5..=5), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 12, "never_close": 12}));
}

/// Makes two backups with one text, of which `late` comes a second after the policy has expired.
fn in_time_and_late() -> [Value; 2] {
    [("in-time", "2024-06-02T22:09:59Z"), ("late", "2024-06-02T22:10:01Z")]
        .map(|(id, time)| with(with(alert("backup", BACKUP, 5, 0), "id", id), "time", time))
}

#[test]
fn a_policy_expires_by_the_time_of_the_finding_and_not_by_the_clock() {
    let desk = with_policy();
    let page = decide(&desk, in_time_and_late(), "").exits(0).page();
    assert_contains(&page, "1 finding came too late for it");
    assert_eq!(decision(&desk, "in-time")["action"], "close");
    assert_eq!(decision(&desk, "late")["why"], "policy_void");
}

#[test]
fn a_night_that_is_all_too_late_fails() {
    let desk = with_policy();
    let [_, late] = in_time_and_late();
    let page = decide(&desk, [late], "").exits(1).page();
    assert_contains(&page, "It expired at 2024-06-02T22:10:00Z, 90 days after its newest label");
    assert_eq!(causes(&desk), json!({"policy_void": 1}));
}

#[test]
fn a_duplicate_that_is_too_late_does_not_close_with_one_that_is_in_time() {
    let desk = with_policy();
    decide(&desk, in_time_and_late(), "--dedupe").exits(0);
    assert_eq!(decision(&desk, "late")["action"], "review");
}

#[test]
fn a_precedent_lapses_although_the_policy_has_newer_labels() {
    let backups = harmless(5..=20).into_iter().filter(|alert| alert["rule"] == "backup");
    let desk = learned_from(harmless(1..=4).into_iter().chain(backups));
    calibrate(&desk, "--expires-in 10").exits(0);
    decide(&desk, routine(21..=21), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 12, "lapsed": 12}));
    assert_eq!(decision(&desk, "login-21-0")["why"], "lapsed");
}

#[test]
fn the_same_text_on_another_host_does_not_close_as_a_duplicate() {
    let desk = with_policy();
    let usual = alert("backup", BACKUP, 5, 0);
    let elsewhere = with(with(usual.clone(), "host", "dc"), "id", "elsewhere");
    for alerts in [[usual.clone(), elsewhere.clone()], [elsewhere, usual]] {
        decide(&desk, alerts, "--dedupe").exits(0);
        let decision = decision(&desk, "elsewhere");
        assert_eq!([&decision["host"], &decision["action"]], ["dc", "review"]);
    }
}

#[test]
fn a_night_that_closes_far_less_than_the_replay_names_the_fields() {
    let desk = with_policy();
    assert_lacks(&decide(&desk, night(), "").exits(0).page(), "Warning");
    let page = decide(&desk, with_evidence(routine(5..=5), "agent", "newer"), "").exits(0).page();
    assert_contains(&page, "Only 0% of these findings can close, where its replay had 100%.");
    assert_contains(&page, "do so in agent (24).");
}

#[test]
fn a_vendors_verdicts_close_only_what_has_both_a_precedent_and_the_verdict_fp() {
    let desk = Desk::new();
    for (run, alerts) in [("learned", harmless(1..=4)), ("night", night())] {
        let verdicts = alerts.iter().map(|alert| {
            let verdict = match alert["id"].as_str().unwrap() {
                "login-5-0" => "TP",
                "login-5-2" => "Inc",
                _ => "FP",
            };
            json!({"id": alert["id"], "verdict": verdict})
        });
        desk.write_lines("verdicts.jsonl", verdicts);
        desk.write_lines("alerts.jsonl", alerts);
        desk.call(&format!(
            "replies alerts.jsonl --verdicts verdicts.jsonl --model any --out {run}"
        ))
        .exits(0);
    }
    calibrate(&desk, "").exits(0);
    let decisions = desk.call("score night --policy policy.json --per-finding").exits(0);
    let mut open = decisions.json_lines();
    open.retain(|each| each["action"] != "close");
    let open = Vec::from_iter(open.iter().map(|each| [&each["id"], &each["action"], &each["why"]]));
    let expected = [
        ["login-5-0", "escalate", "verdict"],
        ["login-5-2", "review", "verdict"],
        ["backup-5-1", "review", "no_precedent"],
        ["update-5-3", "review", "unseen_rule"],
    ];
    assert_eq!(open, expected);
}

/// Makes a desk whose history has a threat that reads like each other backup.
fn with_a_familiar_threat() -> Desk {
    let threat = with(alert("backup", BACKUP, 3, 5), "label", "TP");
    learned_from(harmless(1..=4).into_iter().chain([threat]))
}

#[test]
fn a_replay_that_closed_a_threat_is_refused_and_names_it() {
    let desk = with_a_familiar_threat();
    let page = calibrate(&desk, "").exits(1).page();
    assert_contains(&page, "would have closed - backup-3-5 (2024-03-03)");
    assert_contains(&page, "with --never-close, or accept that with --accept-misses 1.");
    assert!(!desk.path("policy.json").exists());
}

#[test]
fn a_spot_check_does_not_hide_a_threat_from_the_replay() {
    let page = with_a_familiar_threat().call("calibrate learned --check-share 99").exits(1).page();
    assert_contains(&page, "backup-3-5");
}

#[test]
fn an_accepted_miss_gives_a_policy_that_escalates_the_threats_pattern() {
    let desk = with_a_familiar_threat();
    calibrate(&desk, "--accept-misses 1").exits(0);
    let page = decide(&desk, routine(5..=5), "").exits(0).page();
    assert_contains(&page, "It CLOSED 1 of 1 threat alert");
    assert_eq!(causes(&desk), json!({"precedent": 12, "known_threat": 12}));
    assert_eq!(decision(&desk, "backup-5-0")["action"], "escalate");
}

#[test]
fn a_limit_that_keeps_the_threat_open_gives_a_policy() {
    let page = calibrate(&with_a_familiar_threat(), "--never-close rule=backup").exits(0).page();
    assert_contains(&page, "It closed none of 1 threat alert");
}

/// Makes a desk whose policy closed `backup-5-2`, and was withdrawn when that was labelled TP.
fn with_withdrawn_policy() -> Desk {
    let desk = with_policy();
    decide(&desk, routine(5..=5), "").exits(0);
    desk.write("labels.csv", "id,label\nbackup-5-2,TP\n");
    let page = desk.call("score night --labels labels.csv --policy policy.json").exits(1).page();
    assert_contains(&page, "that needed a person (backup-5-2)");
    desk
}

#[test]
fn a_later_label_of_a_closed_threat_withdraws_the_policy() {
    let desk = with_withdrawn_policy();
    decide(&desk, routine(6..=6), "").exits(1);
    assert_eq!(causes(&desk), json!({"never_close": 12, "policy_void": 12}));
}

#[test]
fn a_later_label_of_a_threat_that_stayed_open_leaves_the_policy_in_force() {
    let desk = with_policy();
    decide(&desk, night(), "").exits(0);
    desk.write("labels.csv", "id,label\nbackup-5-1,TP\n");
    desk.call("score night --labels labels.csv --policy policy.json").exits(0);
    decide(&desk, routine(6..=6), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 24}));
}

#[test]
fn a_withdrawn_policy_is_renewed_from_all_the_labels() {
    let desk = with_withdrawn_policy();
    desk.call("learn history.jsonl night.jsonl --labels labels.csv --out all").exits(0);
    desk.call("calibrate all --accept-misses 1 --out policy.json").exits(0);
    decide(&desk, routine(6..=6), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 12, "known_threat": 12}));
}

#[test]
fn a_runs_suite_teaches_the_labels_that_were_saved_in_the_run_later() {
    let desk = with_withdrawn_policy();
    desk.call("learn history.jsonl night/suite.jsonl --out all").exits(0);
    desk.call("calibrate all --accept-misses 1 --out fresh.json").exits(0);
    std::fs::rename(desk.path("fresh.json"), desk.path("policy.json")).unwrap();
    decide(&desk, routine(6..=6), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 12, "known_threat": 12}));
}

#[test]
fn the_old_labels_do_not_bring_back_a_pattern_that_withdrew_the_policy() {
    let desk = with_withdrawn_policy();
    // It may refuse, or keep that pattern open.
    calibrate(&desk, "");
    decide(&desk, routine(6..=6), "");
    assert_ne!(decision(&desk, "backup-6-0")["action"], "close");
}

/// Makes a desk whose night closed 24 usual alerts, and one of a pattern with three precedents.
fn with_a_rare_pattern() -> Desk {
    let renewal = |day| alert("renewal", "certbot renew", day, 1);
    let rare = (1..=3).map(|day| with(renewal(day), "label", "FP"));
    let desk = learned_from(harmless(1..=4).into_iter().chain(rare));
    calibrate(&desk, "").exits(0);
    decide(&desk, night().into_iter().chain([renewal(5)]), "").exits(0);
    desk
}

#[test]
fn a_spot_check_draws_each_pattern_once_and_the_rarest_first() {
    let desk = with_a_rare_pattern();
    let rules_drawn = |size: usize, seed: usize| {
        let sheet = format!("sheet-{size}-{seed}.csv");
        let flags = format!("--sample {size} --seed {seed} --export {sheet}");
        desk.call(&format!("label night --spot-check {flags}")).exits(0);
        let rows = csv::Reader::from_path(desk.path(&sheet)).unwrap().into_records();
        let rule = |row: csv::StringRecord| row[0].split('-').next().unwrap().to_owned();
        let mut rules = Vec::from_iter(rows.map(Result::unwrap).map(rule));
        rules.sort();
        rules
    };
    for seed in 0..3 {
        assert_eq!(rules_drawn(1, seed), ["renewal"]);
        assert_eq!(rules_drawn(3, seed), ["backup", "login", "renewal"]);
    }
}

#[test]
fn a_spot_check_by_pattern_claims_no_rate() {
    let desk = with_a_rare_pattern();
    desk.write("sheet.csv", "id,label\nrenewal-5-1,FP\n");
    let page = desk.call("label night --spot-check --sample 1 --import sheet.csv").exits(0).page();
    assert_contains(&page, "The draw reaches 1 of the 3 patterns that closed");
    assert_contains(&page, "gives no rate of misses");
}

#[test]
fn a_threat_in_a_spot_check_withdraws_the_policy() {
    let desk = with_a_rare_pattern();
    desk.write("sheet.csv", "id,label\nrenewal-5-1,TP\n");
    desk.call("label night --spot-check --sample 1 --import sheet.csv").exits(1);
    decide(&desk, routine(6..=6), "").exits(1);
    assert_eq!(causes(&desk), json!({"policy_void": 24}));
}

/// Makes a desk with three scans that have no times, and the same two harmless findings.
fn with_scans() -> Desk {
    let desk = Desk::new();
    for scan in ["one.csv", "two.csv", "three.csv"] {
        desk.write(scan, "rule,file,outcome\nweak-hash,cache.py,FP\nweak-hash,etag.py,FP\n");
    }
    desk
}

#[test]
fn three_scans_with_no_times_make_a_precedent() {
    let desk = with_scans();
    let learn = "learn one.csv two.csv three.csv --label-field outcome --out learned";
    desk.call(learn).refuses(&["--method precedent needs no labelled threat"]);
    desk.call(&format!("{learn} --method precedent")).exits(0);
    calibrate(&desk, "").exits(0);
    desk.write(
        "four.csv",
        "rule,file\nweak-hash,cache.py\nweak-hash,etag.py\nweak-hash,login.py\n",
    );
    decide_file(&desk, "four.csv").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 2, "no_precedent": 1}));
}

#[test]
fn two_scans_make_no_policy() {
    let desk = with_scans();
    desk.call("learn one.csv two.csv --label-field outcome --method precedent --out learned")
        .exits(0);
    assert_contains(
        &calibrate(&desk, "").exits(1).page(),
        "in 3 scans where findings have no times",
    );
    assert!(!desk.path("policy.json").exists());
}

#[test]
fn one_closure_in_bulk_makes_no_policy() {
    let desk = learned_from(spray().into_iter().map(|login| with(login, "label", "FP")));
    assert_contains(&calibrate(&desk, "").exits(1).page(), "in 3 different hours");
    assert!(!desk.path("policy.json").exists());
}

#[test]
fn labels_that_a_model_gave_make_no_policy() {
    let by_model = harmless(1..=4).into_iter().map(|alert| with(alert, "labelled_by", "model"));
    assert_contains(&calibrate(&learned_from(by_model), "").exits(1).page(), "No pattern closes");
}

#[test]
fn a_run_that_gets_no_certificate_gives_a_policy_without_one_as_calibrate_advises() {
    let threats = ["curl evil", "wget worse", "nc listen"].into_iter().zip([1, 2, 4]);
    let threats =
        threats.map(|(command, day)| with(alert("shell", command, day, 5), "label", "TP"));
    let desk = Desk::new();
    desk.write_lines("history.jsonl", harmless(1..=4).into_iter().chain(threats));
    desk.call("learn history.jsonl --method words --reserve 0.25 --out learned").exits(0);
    let page = calibrate(&desk, "--close-unfamiliar").exits(1).page();
    assert_contains(&page, "needs no certificate: leave out --close-unfamiliar");
    calibrate(&desk, "").exits(0);
    decide(&desk, night(), "").exits(0);
    assert_eq!(causes(&desk), json!({"precedent": 24, "no_precedent": 1, "unseen_rule": 1}));
}

fn model_flags() -> String {
    format!("--model {MODEL} --mode verdict --prompt prompt.txt --threads 1")
}

/// Decides the usual night with real weights, and checks that they read only what is new.
fn assert_the_model_reads_only_what_is_new(desk: &Desk, flags: &str) {
    desk.write_lines("night.jsonl", night());
    let run = format!("run night.jsonl --policy policy.json --keep-going --out night {flags}");
    desk.call_with_store(&run).exits(0);
    let mut read = desk.lines("night/verdicts.jsonl");
    read.retain(|record| !record["tokens"].is_null());
    read.sort_by_key(|record| record["id"].to_string());
    assert_eq!(Vec::from_iter(read.iter().map(|each| &each["id"])), ["backup-5-1", "update-5-3"]);
    assert_eq!(causes(desk), json!({"precedent": 24, "no_precedent": 1, "unseen_rule": 1}));
    assert_eq!(decision(desk, "backup-5-1")["verdict"], read[0]["verdict"]);
}

#[test]
fn a_model_behind_a_policy_of_precedent_reads_only_what_is_new() {
    assert_the_model_reads_only_what_is_new(&with_policy(), &model_flags());
}

#[test]
fn a_policy_of_precedent_and_then_a_model_runs_both() {
    let desk = learned_from(harmless(1..=2));
    let threat = with(alert("shell", "curl evil", 4, 5), "label", "TP");
    desk.write_lines("later.jsonl", harmless(3..=4).into_iter().chain([threat]));
    let run =
        format!("run later.jsonl --learned learned {} --keep-going --out both", model_flags());
    assert_contains(&desk.call_with_store(&run).exits(0).stderr, "passes on 1 of 49 findings");
    desk.call("calibrate both --check-share 0 --out policy.json").exits(0);
    assert_the_model_reads_only_what_is_new(&desk, "--threads 1");
}

#[test]
fn what_the_model_calls_harmless_stays_in_the_queue() {
    let desk = with_policy();
    desk.write_lines("night.jsonl", night());
    let run = format!("run night.jsonl --policy policy.json {} --out night", model_flags());
    desk.call_with_store(&format!("{run} --keep-going")).exits(0);
    desk.edit_lines("night/verdicts.jsonl", |record| record["verdict"] = json!("FP"));
    let page = desk.call("score night --policy policy.json").exits(0).page();
    for part in ["2 alerts in 2 incidents", "backup-5-1", "update-5-3"] {
        assert_contains(&page, part);
    }
}

#[test]
fn bench_measures_only_what_has_no_precedent() {
    let desk = learned_from(harmless(1..=4));
    desk.write_lines("night.jsonl", night());
    let bench = format!("bench night.jsonl --learned learned {} --time 1", model_flags());
    let page = desk.call_with_store(&format!("{bench} --need 13/day")).exits(0).page();
    assert_contains(&page, "Of these 26 findings, 2 have no precedent (7.7%).");
    let fit = format!("models fit {MODEL} --suite night.jsonl --learned learned --need 13/day");
    let page = desk.call_with_store(&fit).exits(0).page();
    assert_contains(&page, "keep up with the 7.7% of 13/day with no precedent");
}

#[test]
fn a_machine_is_sized_only_for_what_has_no_precedent() {
    let with_long_logins = |mut alerts: Vec<Value>| {
        for alert in alerts.iter_mut().filter(|alert| alert["rule"] == "login") {
            alert["evidence"]["banner"] = json!("for staff only ".repeat(300));
        }
        alerts
    };
    let desk = learned_from(with_long_logins(harmless(1..=4)));
    desk.write_lines("night.jsonl", with_long_logins(night()));
    desk.write_lines("new.jsonl", night().split_off(24));
    let fit = |flags: &str| desk.call(&format!("models fit --json {flags}")).exits(0).json();
    let behind = fit("--suite night.jsonl --learned learned");
    assert_eq!(behind["remainder"]["findings"], 26);
    assert_eq!(behind["remainder"]["without_precedent"], 2);
    let tokens = |fit: &Value| fit["models"][0]["context"].as_u64().unwrap();
    assert_eq!(tokens(&behind), tokens(&fit("--suite new.jsonl")));
    assert!(tokens(&behind) < tokens(&fit("--suite night.jsonl")));
}

#[test]
fn a_publication_and_a_report_without_evidence_quote_no_alert() {
    let desk = with_policy();
    let labelled = |alert: Value| {
        let label = if alert["evidence"]["command"] == THEFT { "TP" } else { "FP" };
        with(alert, "label", label)
    };
    decide(&desk, night().into_iter().map(labelled), "").exits(0);
    assert_contains(&desk.call("report night --format html").exits(0).stdout, "etc/shadow");
    for command in [
        "publish learned night",
        "report learned night --no-evidence --format html",
        "report learned night --no-evidence --format md",
        "report learned night --no-evidence --json",
    ] {
        let printed = desk.call(command).exits(0).stdout;
        for evidence in ["rsync", "srv/ledger", "etc/shadow", "deploy", "apt-get"] {
            assert_lacks(&printed, evidence);
        }
    }
}

#[test]
fn a_publication_names_no_rule_pattern_day_or_closed_threat() {
    let desk = with_a_familiar_threat();
    let published = desk.call("publish learned").exits(0).stdout;
    for private in ["backup", "login", &pattern_of(&desk, "login"), "2024-03"] {
        assert_lacks(&published, private);
    }
}
