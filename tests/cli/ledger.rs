//! The ledger: each alert is decided once, and later labels are checked against what was closed.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{
    precedent::{alert, night, routine, spray, with, with_policy},
    support::{Desk, Finished, assert_contains, assert_lacks, sha256},
};

/// It names what was learned, since a copy of a desk has that in another place than its policy says.
pub const JOB: &str =
    "run log.jsonl --policy policy.json --learned learned --seen ledger --append-to all.jsonl";

pub fn job(desk: &Desk, alerts: impl IntoIterator<Item = Value>) -> Finished {
    desk.write_lines("log.jsonl", alerts);
    desk.call(JOB)
}

/// Makes a desk whose ledger has closed the routine of the fifth day, and left two alerts open.
pub fn after_one_night() -> Desk {
    let desk = with_policy();
    job(&desk, night()).exits(0);
    desk
}

fn summary(desk: &Desk) -> Value {
    desk.call("score ledger --json").exits(0).json()
}

fn runs(desk: &Desk) -> usize {
    fs::read_dir(desk.path("runs")).map_or(0, Iterator::count)
}

/// The collector's file, the runs' files and the ledger must each have one decision for each of so many alerts.
#[track_caller]
fn assert_each_is_decided_once(desk: &Desk, alerts: usize) {
    let actions = |decisions: Vec<Value>| {
        assert_eq!(decisions.len(), alerts);
        BTreeMap::from_iter(
            decisions.iter().map(|each| (each["id"].to_string(), each["action"].clone())),
        )
    };
    let collected = actions(desk.lines("all.jsonl"));
    assert_eq!(collected.len(), alerts);
    assert_eq!(collected, actions(desk.of_all_nights("decisions.jsonl")));
    let counts = summary(desk)["actions"].take();
    assert_eq!(
        counts.as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(),
        alerts as u64
    );
}

#[test]
fn exports_that_overlap_from_night_to_night_give_one_decision_each() {
    let desk = after_one_night();
    job(&desk, routine(5..=6)).exits(0);
    assert_each_is_decided_once(&desk, 50);
}

#[test]
fn a_report_of_many_nights_lists_no_findings_and_says_so() {
    let desk = with_policy();
    for day in [5, 6] {
        job(
            &desk,
            (0..2600).map(|number| {
                with(alert("backup", "job", day, 1), "id", &format!("{day}-{number}"))
            }),
        )
        .exits(0);
    }
    desk.shell("airgauge report runs/* --out nights.html").exits(0);
    let page = desk.read("nights.html");
    assert_contains(&page, "too many findings for one page");
    assert!(page.len() < 200_000, "{}", page.len());
}

#[test]
fn files_that_overlap_in_one_night_give_one_decision_each() {
    for has_ids in [true, false] {
        let desk = with_policy();
        let event = |number: usize| {
            let mut event = json!({"timestamp": "2024-03-05T09:11:00Z", "agent": {"name": "web"}, "full_log": number.to_string()});
            event["rule"] = json!({"level": 5, "description": "Odd login"});
            if has_ids {
                event["id"] = json!(format!("17.{number}"));
            }
            event
        };
        // The first event really happened twice, which only a source with no ids can show.
        desk.write_lines("tonight/1.jsonl", [0, 0, 1, 2].map(event));
        desk.write_lines("tonight/2.jsonl", [0, 0, 2, 3].map(event));
        desk.call(&JOB.replace("log.jsonl", "tonight")).exits(0);
        assert_each_is_decided_once(&desk, if has_ids { 4 } else { 5 });
    }
}

#[test]
fn alerts_with_one_id_get_the_gravest_action() {
    let desk = with_policy();
    let [usual, other] = [0, 1].map(|place| routine(5..=5).remove(place));
    let named = |mut alert: Value| {
        alert["source"] = json!({"id": "ticket-7"});
        alert
    };
    job(&desk, [named(usual), named(alert("update", "apt-get upgrade", 5, 3))]).exits(0);
    job(&desk, [named(other)]).exits(0);
    let causes =
        Vec::from_iter(desk.lines("all.jsonl").into_iter().map(|mut each| each["why"].take()));
    assert_eq!(causes, ["same_id", "unseen_rule", "same_id"]);
    assert_eq!(summary(&desk)["actions"], json!({"review": 3}));
}

/// A file may not grow past so many kilobytes. The write that would is the job's last, or fails as on a full disk.
#[test]
fn a_kill_or_a_full_disk_at_any_size_loses_and_repeats_nothing() {
    let start = after_one_night().snapshot();
    for (trap, kilobytes) in [("", 4), ("trap '' XFSZ;", 5)]
        .into_iter()
        .flat_map(|(trap, first)| (first..330).step_by(23).map(move |size| (trap, size)))
    {
        let desk = start.desk();
        desk.write_lines("log.jsonl", routine(5..=9));
        desk.shell(&format!("{trap} ulimit -c 0 -f {kilobytes}; airgauge {JOB}"));
        job(&desk, routine(5..=10)).exits(0);
        assert_each_is_decided_once(&desk, 146);
    }
}

#[test]
fn decisions_that_were_written_stand_although_the_policy_has_changed_since() {
    let desk = with_policy();
    desk.write_lines("log.jsonl", night());
    desk.call(&JOB.replace("all.jsonl", "/dev/full")).refuses(&["cannot write /dev/full"]);
    desk.call("calibrate learned --never-close rule=backup --out policy.json").exits(0);
    job(&desk, []).exits(0);
    assert_each_is_decided_once(&desk, 26);
    assert_eq!(summary(&desk)["actions"]["close"], 24);
}

#[test]
fn repeating_a_night_with_another_policy_changes_no_decision() {
    let desk = with_policy();
    desk.write_lines("log.jsonl", night());
    desk.call(&format!("{JOB} --out runs/night")).exits(0);
    desk.call("calibrate learned --never-close rule=backup --out policy.json").exits(0);
    assert_eq!(
        desk.call(&format!("{JOB} --out runs/night --json")).exits(0).json()["policy"]["actions"]["close"],
        24
    );
    assert_each_is_decided_once(&desk, 26);
}

#[test]
fn a_run_with_no_ledger_keeps_the_decisions_that_it_replaces() {
    let desk = with_policy();
    desk.write_lines("log.jsonl", night());
    let run = "run log.jsonl --policy policy.json --out night";
    desk.call(run).exits(0);
    let first = desk.read("night/decisions.jsonl");
    desk.call("calibrate learned --never-close rule=backup --out policy.json").exits(0);
    desk.call(run).exits(0);
    assert_eq!(desk.read("night/decisions-1.jsonl"), first);
    assert_ne!(desk.read("night/decisions.jsonl"), first);
}

#[test]
fn a_night_with_no_policy_decides_nothing() {
    let desk = with_policy();
    desk.write_lines("log.jsonl", night());
    let answer = "run log.jsonl --learned learned --seen ledger --json";
    assert_eq!(desk.call(answer).exits(0).json()["counts"]["findings"], 26);
    assert_eq!(desk.call(answer).exits(0).json()["counts"]["findings"], 0);
    desk.call(JOB).exits(0);
    assert_each_is_decided_once(&desk, 26);
}

#[test]
fn a_quiet_minute_leaves_no_folder() {
    let desk = after_one_night();
    assert_contains(&desk.call(JOB).exits(0).stdout, "No alert is new");
    job(&desk, []).exits(0);
    assert_eq!(runs(&desk), 1);
}

#[test]
fn a_half_written_last_line_waits() {
    let desk = with_policy();
    desk.write_lines("log.jsonl", routine(5..=5));
    let log = desk.read("log.jsonl");
    for length in [10, log.len() / 2 + 10, log.len() - 10, log.len() - 1, log.len()] {
        desk.write("log.jsonl", &log[..length]);
        desk.call(JOB).exits(0);
    }
    assert_each_is_decided_once(&desk, 24);
}

#[test]
fn a_last_line_that_nobody_is_writing_is_refused() {
    let desk = with_policy();
    desk.write_lines("log.jsonl", routine(5..=5));
    desk.shell("truncate --size -10 log.jsonl; touch --date '1 hour ago' log.jsonl").exits(0);
    desk.call(JOB).refuses(&["log.jsonl", "line 24"]);
}

#[test]
fn a_spray_that_is_spread_over_many_runs_stays_open() {
    let desk = with_policy();
    for some in spray().chunks(5) {
        job(&desk, some.to_vec()).exits(0);
    }
    assert_eq!(summary(&desk)["causes"], json!({"precedent": 10, "surge": 50}));
}

#[test]
fn only_its_owner_can_read_the_ledger() {
    let desk = after_one_night();
    for file in ["ledger", "all.jsonl"] {
        assert_eq!(desk.path(file).metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn a_damaged_ledger_closes_nothing_and_is_left_as_it_is() {
    let start = after_one_night().snapshot();
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[..100].fill(7),
        |bytes| bytes[8192..5 * 8192].fill(7),
    ];
    for damage in damages {
        let desk = start.desk();
        let mut bytes = fs::read(desk.path("ledger")).unwrap();
        damage(&mut bytes);
        desk.write("ledger", &bytes);
        job(&desk, routine(6..=6)).refuses(&["ledger", "left as it is"]);
        assert_eq!((fs::read(desk.path("ledger")).unwrap(), runs(&desk)), (bytes, 1));
    }
}

#[test]
fn a_night_that_an_older_file_left_pending_is_decided() {
    let desk = with_policy();
    let older = include_str!("../../fixtures/runs/seen-format-2.jsonl");
    desk.write("ledger", older);
    let note = json!({"read_at": "2026-03-04T02:00:00Z", "name": "old", "warnings": [], "unread": [], "order": null, "run": null});
    desk.write_lines("ledger.pending/0a1b/night.json", [note]);
    desk.write_lines("ledger.pending/0a1b/findings.jsonl", routine(5..=5));
    let alerts = routine(5..=5)
        .into_iter()
        .zip(0..)
        .map(|(alert, key)| json!({"id": alert["id"], "key": format!("{key:032}")}));
    desk.write_lines("ledger.pending/0a1b/alerts.jsonl", alerts);
    job(&desk, routine(6..=6)).exits(0);
    assert_each_is_decided_once(&desk, 48);
    assert_eq!(desk.read("ledger.format-2"), older);
    assert!(!desk.path("ledger.pending").exists());
}

/// Each way in which a label of TP can reach the closed alert `backup-5-2`.
const WAYS_TO_LABEL: [&str; 4] = [
    "score ledger --labels labels.csv",
    "label ledger --import labels.csv",
    "score runs/* --labels labels.csv",
    "run later.jsonl --policy policy.json --seen ledger",
];

fn label_a_closed_threat(way: &str) -> (Desk, String) {
    let desk = after_one_night();
    desk.write("labels.csv", "id,label\nbackup-5-2,TP\n");
    let closed = night().into_iter().find(|alert| alert["id"] == "backup-5-2").unwrap();
    desk.write_lines("later.jsonl", [with(closed, "label", "TP")]);
    let page = desk.shell(&format!("airgauge {way}")).exits(1).page();
    (desk, page)
}

#[test]
fn a_label_that_contradicts_a_closure_names_it_and_withdraws_the_policy() {
    for way in WAYS_TO_LABEL {
        let (desk, page) = label_a_closed_threat(way);
        for part in ["Reopen it", "backup-5-2", "closed 11 other alerts", "is withdrawn"] {
            assert_contains(&page, part);
        }
        assert_lacks(&page, "kept open");
        assert_contains(&job(&desk, routine(6..=6)).exits(1).page(), "It closes NOTHING");
    }
}

#[test]
fn a_withdrawal_leaves_the_policys_file_as_it_is() {
    let (desk, _) = label_a_closed_threat(WAYS_TO_LABEL[0]);
    assert_eq!(desk.lines("all.jsonl")[0]["policy_sha256"], sha256(&desk.path("policy.json")));
}

#[test]
fn a_pattern_that_closed_a_threat_is_struck_out_of_every_later_policy() {
    let (desk, _) = label_a_closed_threat(WAYS_TO_LABEL[0]);
    desk.call("calibrate learned --check-share 0 --expires-in 80 --out policy.json").exits(0);
    desk.write_lines("log.jsonl", routine(6..=6));
    let causes = desk.call(&format!("{JOB} --json")).exits(0).json()["policy"]["causes"].take();
    assert_eq!(causes, json!({"precedent": 12, "never_close": 12}));
}

#[test]
fn a_closure_that_proved_a_threat_is_named_in_the_summary_and_in_each_report() {
    let (desk, _) = label_a_closed_threat(WAYS_TO_LABEL[0]);
    assert_eq!(summary(&desk)["closed_threats"][0]["alert_id"], "backup-5-2");
    for command in
        ["score ledger", "report ledger", "report ledger --format md", "report runs --format md"]
    {
        let page = desk.call(command).exits(0).stdout;
        assert_contains(&page, "1 alert was closed, and is labelled TP or Inc");
        assert_contains(&page, "backup-5-2");
    }
}

#[test]
fn a_run_with_no_ledger_checks_its_own_policy_against_new_labels() {
    let desk = with_policy();
    desk.write_lines("log.jsonl", night());
    desk.call("run log.jsonl --policy policy.json --out night").exits(0);
    desk.write("labels.csv", "id,label\nbackup-5-2,TP\n");
    assert_contains(&desk.call("score night --labels labels.csv").exits(1).page(), "Reopen it");
    desk.call("run log.jsonl --policy policy.json --out next").exits(1);
}

#[test]
fn an_export_brings_the_analysts_labels_and_never_airgauges_own() {
    let desk = after_one_night();
    desk.write_lines("log.jsonl", night().into_iter().map(|alert| with(alert, "label", "FP")));
    let taken = desk.call(&format!("{JOB} --json")).exits(0).json();
    assert_eq!([&taken["labels_added"], &taken["own_closures"]], [2, 24]);
    let findings = desk.call("import ledger").exits(0).json_lines();
    assert_eq!(findings.iter().filter(|finding| finding["label"] == "FP").count(), 2);
}

#[test]
fn an_export_that_repeats_its_label_does_not_undo_a_correction() {
    let desk = after_one_night();
    let harmless = [with(night().pop().unwrap(), "label", "FP")];
    job(&desk, harmless.clone()).exits(0);
    desk.write("labels.csv", "id,label\nupdate-5-3,TP\n");
    desk.call("score ledger --labels labels.csv").exits(0);
    job(&desk, harmless).exits(0);
    assert_eq!(desk.call("import ledger").exits(0).json_lines()[25]["label"], "TP");
}

#[test]
fn a_new_policy_shows_what_only_it_closes_and_keeps_the_old_one() {
    let desk = with_policy();
    let old = desk.read("policy.json");
    desk.write_lines(
        "more.jsonl",
        [1, 5, 9].map(|hour| with(alert("update", "apt-get upgrade", 5, hour), "label", "FP")),
    );
    desk.call("learn history.jsonl more.jsonl --out again").exits(0);
    let renewal =
        desk.call("calibrate again --out policy.json --json").exits(0).json()["renewal"].take();
    assert_eq!(
        [&renewal["now_closed"], &renewal["no_longer_closed"]],
        [&json!({"update": 3}), &json!({})]
    );
    assert_eq!(desk.read("policy.json.previous"), old);
}

#[test]
fn the_auditors_report_counts_a_period_and_each_change_of_policy() {
    let desk = after_one_night();
    desk.call("calibrate learned --never-close rule=backup --out policy.json").exits(0);
    job(&desk, routine(6..=7)).exits(0);
    let account = |period: &str| {
        desk.call(&format!("report ledger --json --period {period}")).exits(0).json()
    };
    assert_eq!(account("2024-03")["actions"]["close"], 48);
    assert_eq!(account("2024-03")["changes"].as_array().unwrap().len(), 2);
    assert_eq!(account("2024-03-05..2024-03-06")["actions"]["close"], 36);
    assert_eq!(account("2025")["actions"], json!({}));
    desk.call("report ledger --period March").refuses(&["such as 2026-03"]);
}

#[test]
fn a_report_refuses_decisions_that_were_cut() {
    let desk = after_one_night();
    desk.shell("sed --in-place 3d runs/*/decisions.jsonl").exits(0);
    desk.call("report runs").refuses(&["decisions.jsonl was edited or cut"]);
}

#[test]
fn a_stored_ledger_opens_whole() {
    let desk = Desk::new();
    desk.write("ledger", include_bytes!("../../fixtures/runs/ledger-format-3.sqlite"));
    let summary = summary(&desk);
    assert_eq!([&summary["actions"]["close"], &summary["actions"]["review"]], [1, 1]);
    assert_eq!(desk.call("import ledger").exits(0).json_lines()[1]["label"], "TP");
}
