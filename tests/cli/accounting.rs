//! Each record of a file is a finding or is counted under a reason, and rows are merged only when they are one alert.

use std::collections::BTreeSet;

use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::{
    exports::each,
    support::{Desk, assert_contains, assert_lacks},
};

/// A row of a check in Security Hub's format, as it stood on a day.
fn check(account: usize, number: usize, day: usize, status: &str) -> Value {
    json!({
        "ProductArn": "arn:product", "AwsAccountId": account.to_string(), "Id": format!("check-{number}"),
        "Title": format!("{account}/{number} on day {day}"), "Compliance.Status": status,
        "UpdatedAt": format!("2026-03-{day:02}T09:00:00Z"),
    })
}

const ENVELOPES: usize = 8;

fn in_envelope(envelope: usize, records: &[Value]) -> String {
    let lines =
        |values: Vec<Value>| String::from_iter(values.iter().map(|value| format!("{value}\n")));
    let names = Vec::from_iter(records[0].as_object().unwrap().keys().cloned());
    let cells = |record: &Value| {
        Vec::from_iter(
            record.as_object().unwrap().values().map(|cell| cell.as_str().unwrap().to_owned()),
        )
    };
    let rows = Vec::from_iter(records.iter().map(cells));
    let total = records.len();
    match envelope {
        0 => lines(records.to_vec()),
        1 => json!(records).to_string(),
        2 => lines(records.chunks(3).map(|page| json!({"Findings": page, "total": total})).collect()),
        3 => json!({"hits": {"total": total, "hits": Value::from_iter(records.iter().map(|each| json!({"_source": each})))}}).to_string(),
        4 => lines(records.iter().map(|each| json!({"preview": false, "result": each})).collect()),
        5 => json!({"tables": [{"rows": rows, "columns": Value::from_iter(names.iter().map(|name| json!({"name": name})))}]}).to_string(),
        6 => json!({"fields": names, "rows": rows}).to_string(),
        _ => String::from_iter([&names].into_iter().chain(&rows).map(|row| row.join(",") + "\n")),
    }
}

#[test]
fn findings_and_counted_reasons_add_up_in_any_envelope_order_and_repetition() {
    let desk = Desk::new();
    for seed in 0..6 * ENVELOPES {
        let mut random = ChaCha8Rng::seed_from_u64(seed as u64);
        let mut records = Vec::new();
        let mut latest = BTreeSet::new();
        let mut passed = 0;
        for (account, number) in (0..random.random_range(1..9)).map(|place| (place % 2, place / 2))
        {
            let days = random.random_range(1..4);
            let has_passed = random.random_bool(0.3);
            for day in 1..=days {
                let copies = random.random_range(1..3);
                records.extend(vec![
                    check(
                        account,
                        number,
                        day,
                        if has_passed { "PASSED" } else { "FAILED" }
                    );
                    copies
                ]);
                passed += if has_passed { copies } else { 0 };
            }
            if !has_passed {
                latest.insert(format!("{account}/{number} on day {days}"));
            }
        }
        records.shuffle(&mut random);
        desk.write("export", in_envelope(seed % ENVELOPES, &records));
        let summary = desk.call("import export --out suite.jsonl --force --json").exits(0).json();
        let count = |key: &str| summary["files"][0][key].as_u64().unwrap() as usize;
        assert_eq!(
            [count("records"), count("findings"), count("passed_checks")],
            [records.len(), latest.len(), passed],
            "{seed}"
        );
        assert_eq!(
            count("findings") + count("not_findings") + count("updates"),
            records.len(),
            "{seed}"
        );
        let titles = desk
            .lines("suite.jsonl")
            .into_iter()
            .map(|finding| finding["evidence"]["Title"].as_str().unwrap().to_owned());
        assert_eq!(BTreeSet::from_iter(titles), latest, "{seed}");
    }
}

fn flaw(name: &str) -> Value {
    json!({"title": name, "severity": "high"})
}

#[test]
fn a_list_like_findings_that_was_not_read_makes_the_import_incomplete() {
    let desk = Desk::new();
    let report = json!({"findings": [flaw("a")], "parts": [{"name": "x"}, {"extra": {"flaws": [flaw("b"), flaw("c")]}}]}).to_string();
    assert_contains(
        &desk.import(&report, "--generic").exits(1).stderr,
        "\"parts.extra.flaws\" has 2 items like a finding",
    );
    assert_contains(
        &desk.import(&report, "--records findings").exits(0).stderr,
        "--records leaves it out",
    );
    assert_eq!(
        desk.import(&report, "--records findings,parts.extra.flaws").exits(0).json_lines().len(),
        3
    );
}

#[test]
fn a_list_with_no_levels_is_known_by_its_keys() {
    let report = json!({"findings": [{"rule": "a", "file": "x"}], "more": {"broken": [{"rule": "b", "file": "y"}]}});
    assert_contains(
        &Desk::new().import(report.to_string(), "--generic").exits(1).stderr,
        "more.broken",
    );
}

#[test]
fn passed_and_ignored_lists_are_counted() {
    let report = json!({"results": {"passed_checks": [flaw("a"), flaw("b")], "failed_checks": [flaw("c")], "skipped_checks": [flaw("d")]}});
    let finished = Desk::new().import(report.to_string(), "--generic").exits(0);
    assert_contains(
        &finished.stderr,
        "4 records, 1 finding, 2 skipped as checks that passed, 1 skipped as what the scanner",
    );
}

#[test]
fn pages_that_come_together_are_whole_and_one_alone_is_not() {
    let desk = Desk::new();
    for (first, last) in
        [(json!({"total": 2}), json!({"total": 2})), (json!({"next": "2"}), json!({"next": null}))]
    {
        for (name, mut page) in [("1", first), ("2", last)] {
            page["alerts"] = json!([flaw(name)]);
            desk.write(&format!("pages/{name}.json"), page.to_string());
        }
        desk.call("import pages --generic").exits(0);
        assert_contains(
            &desk.call("import pages/1.json --generic").exits(1).stderr,
            "export the other pages too",
        );
    }
}

#[test]
fn a_clean_scan_exits_0_however_it_is_written() {
    let desk = Desk::new();
    for nothing in [
        "null",
        "{}",
        "[]",
        r#"{"results": null}"#,
        r#"{"scan_info": {"version": 7}, "warnings": [], "errors": []}"#,
        r#"{"matches": [], "source": {"layers": [{"digest": "a"}]}}"#,
        r#"{"columns": [{"name": "a"}], "values": []}"#,
    ] {
        assert_eq!(desk.import(nothing, "").exits(0).stdout, "", "{nothing}");
    }
}

#[test]
fn what_was_left_out_or_cut_short_is_not_read_whole() {
    let desk = Desk::new();
    let line = "Aug  3 10:00:02 pc/10.0.0.1 THOR: Warning: MODULE: Rescontrol MESSAGE: Stopping THOR scan to avoid a memory outage\n";
    assert_contains(&desk.import(line, "").exits(1).stderr, "the scan did not finish");
    let file =
        |end: &str| format!("Aug  3 10:00:02 pc THOR: Alert: MODULE: Filescan MESSAGE: m {end}");
    for (whole, cut) in
        [("SCORE: 75", "SCORE: 7"), ("MD5: 0123456789abcdef0123456789abcdef", "MD5: 0123")]
    {
        let log = (file(whole) + "\n").repeat(3);
        desk.import(log.clone() + &file(whole), "").exits(0);
        assert_contains(&desk.import(log + &file(cut), "").exits(1).stderr, "is cut");
    }
    let table = format!("title,closed_as\n{}d,Har", "a,Harmless\nb,Threat\n".repeat(3));
    desk.import(&table, "--generic").refuses(&["line 8", "looks cut"]);
    desk.import(table + "mless", "--generic").exits(0);
    desk.import(r#"{"results": [{"a": 1}]}"#, "--importer trivy")
        .refuses(&["nothing that the importer for Trivy"]);

    for name in ["night/a.json", "night/.b.json"] {
        desk.write(name, check(1, 1, 1, "FAILED").to_string());
    }
    desk.write("night/.settings.json", "{\"theme\": 1}");
    let said = desk.call("import night").exits(1).stderr;
    assert_contains(&said, ".b.json: it was passed over: it is hidden");
    assert_lacks(&said, "settings");
}

const INCIDENTS: &str = "Incident number,Title,Severity,Classification,Last modified time\n";

#[test]
fn incidents_that_only_share_a_number_are_all_kept() {
    let desk = Desk::new();
    for (name, day) in [("eu", 1), ("us", 2)] {
        desk.write(
            &format!("night/{name}.csv"),
            format!("{INCIDENTS}42,In {name},High,,2026-03-0{day}T01:00:00Z\n"),
        );
    }
    assert_eq!(
        each(&desk.call("import night").exits(0).json_lines(), "/rule"),
        json!(["In eu", "In us"])
    );
}

#[test]
fn the_latest_row_is_claimed_only_when_the_times_were_read() {
    let finished = Desk::new()
        .import(format!("{INCIDENTS}7,Now,High,,today\n7,Before,Low,FalsePositive,yesterday\n"), "")
        .exits(0);
    assert_eq!(each(&finished.json_lines(), "/rule"), json!(["Now", "Before"]));
    assert_lacks(&finished.stderr, "latest");
}

#[test]
fn an_incidents_alerts_all_stay_when_one_of_them_changes() {
    let row = |alert: &str, day: usize| {
        json!({"incidentId": 4, "incidentName": "i", "classification": null, "determination": null, "severity": "High",
            "lastUpdateTime": format!("2026-03-0{day}T09:00:00Z"), "alerts": {"alertId": alert, "title": format!("{alert}{day}")}})
    };
    let findings = Desk::new()
        .import(json!([row("a", 1), row("b", 1), row("b", 2)]).to_string(), "")
        .exits(0)
        .json_lines();
    assert_eq!(each(&findings, "/evidence/alerts/title"), json!(["a1", "b2"]));
}

#[test]
fn a_files_dates_settle_their_order_or_it_must_be_stated() {
    let desk = Desk::new();
    let table =
        |last: &str| format!("title,time\n{}b,{last}\n", "a,3/4/2026 9:05 PM\n".repeat(900));
    let first_time = |text: String, flags| desk.first_imported(text, flags)["time"].take();
    assert_eq!(first_time(table("13/4/2026"), "--generic"), "2026-04-03T21:05:00Z");
    assert_eq!(first_time(table("4/13/2026"), "--generic"), "2026-03-04T21:05:00Z");
    assert_eq!(
        first_time(table("5/4/2026"), "--generic --date-order day-first"),
        "2026-04-03T21:05:00Z"
    );
    desk.import(table("5/4/2026"), "--generic --skip-bad").refuses(&[
        "line 2",
        "3/4/2026",
        "--date-order",
    ]);
    desk.import(table("4/13/2026"), "--generic --date-order day-first")
        .refuses(&["line 902", "month-first"]);
}

#[test]
fn a_field_that_holds_a_decision_in_one_record_is_withheld_in_all() {
    let desk = Desk::new();
    let tickets = ["handled by Kim", "Closed - False Positive"]
        .map(|end| json!({"title": "t", "ending": end}));
    let finished = desk.import(json!(tickets).to_string(), "--generic").exits(0);
    let findings = finished.json_lines();
    assert_eq!(each(&findings, "/evidence"), json!([{"title": "t"}, {"title": "t"}]));
    assert_eq!(findings[0]["withheld_text"], json!(["ending"]));
    assert_eq!(findings[0]["recipe"]["decision_fields"], json!(["ending"]));
    assert_contains(&finished.stderr, "(see --keep-field): ending");
}

#[test]
fn import_says_which_role_a_known_source_lacks_and_which_field_an_importer_misspells() {
    let desk = Desk::new();
    assert_contains(
        &desk.import(format!("{INCIDENTS}7,t,High,,\n"), "").exits(0).stderr,
        "No host was found for 1 of 1",
    );
    desk.write("mine.toml", "name = 'Mine'\nhost = 'sorce'\nlabel = 'reasn'");
    let said =
        desk.import(r#"{"source": "dc", "reason": 2}"#, "--importer mine.toml").exits(0).stderr;
    assert_contains(&said, "in \"sorce\", where the importer looks");
    assert_contains(&said, "no record has \"reasn\"");
}

#[test]
fn a_labelled_wrapper_around_an_unknown_alert_is_read_as_generic_records() {
    let alert = json!({"title": "t", "level": "information", "module": "m", "message": "x", "hostname": ["pc"]});
    let finding =
        Desk::new().first_imported(json!({"label": "TP", "alert": alert}).to_string(), "");
    assert_eq!(
        ["label", "rule", "severity", "host"].map(|key| &finding[key]),
        ["TP", "t", "info", "pc"]
    );
    assert_eq!(finding["evidence"], json!({"alert": alert}));
}
