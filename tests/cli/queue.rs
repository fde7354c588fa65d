//! The queue of incidents, and the answers to it.

use std::io::Read;

use serde_json::{Value, json};

use crate::{
    labelling::Terminal,
    ledger::{after_one_night, job},
    precedent::{alert, with, with_policy},
    support::{Desk, assert_contains, assert_lacks, shared_data},
};

/// Makes a new alert so many minutes after three on the fifth day.
fn odd(rule: &str, host: &str, minutes: usize) -> Value {
    let id = format!("{rule}-{host}-{minutes}");
    let time = format!("2024-03-05T{:02}:{:02}:00Z", 3 + minutes / 60, minutes % 60);
    with(with(with(alert(rule, "ls", 5, 3), "id", &id), "time", &time), "host", host)
}

/// Forty alerts of a scan that lasts over three hours, and one `sudo` among them.
fn scan_with_sudo() -> Vec<Value> {
    (0..40).map(|step| odd("scan", "web", 5 * step)).chain([odd("sudo", "web", 62)]).collect()
}

fn with_scan() -> Desk {
    let desk = with_policy();
    job(&desk, scan_with_sudo()).exits(0);
    desk
}

fn queue(desk: &Desk, of: &str) -> Vec<Value> {
    desk.shell(&format!("airgauge score {of} --queue")).exits(0).json_lines()
}

/// Exports a queue's sheet, and fills in each row for which `answer` has a label.
fn fill_sheet(desk: &Desk, of: &str, answer: impl Fn(&csv::StringRecord) -> &'static str) {
    desk.shell(&format!("airgauge label {of} --export sheet.csv --force")).exits(0);
    let mut filled = csv::Writer::from_path(desk.path("filled.csv")).unwrap();
    let mut sheet = csv::Reader::from_path(desk.path("sheet.csv")).unwrap();
    filled.write_record(sheet.headers().unwrap()).unwrap();
    for row in sheet.records().map(Result::unwrap) {
        filled.write_record([&row[0], answer(&row)].into_iter().chain(row.iter().skip(2))).unwrap();
    }
}

fn labels_of(desk: &Desk, rule: &str) -> Vec<Value> {
    let findings = desk.call("import ledger").exits(0).json_lines();
    findings
        .into_iter()
        .filter(|finding| finding["rule"] == rule)
        .map(|mut finding| finding["label"].take())
        .collect()
}

#[test]
fn an_incident_lists_its_rarest_rule_first() {
    let desk = with_scan();
    let [incident] = &queue(&desk, "ledger")[..] else { panic!("the scan is one incident") };
    assert_eq!(
        incident["rules"],
        json!([{"rule": "sudo", "alerts": 1}, {"rule": "scan", "alerts": 40}])
    );
    assert_eq!(
        [&incident["first"], &incident["last"]],
        ["2024-03-05T03:00:00Z", "2024-03-05T06:15:00Z"]
    );
    assert_eq!(
        [&incident["hosts"], &incident["new"]],
        [&json!(["web"]), &json!(["the rule sudo", "the rule scan"])]
    );
    assert!(
        desk.lines("all.jsonl").iter().all(|decision| decision["incident"] == incident["incident"])
    );
    assert_eq!(queue(&desk, "runs/*"), std::slice::from_ref(incident));
}

#[test]
fn size_gives_no_urgency() {
    let desk = with_policy();
    let scan = (0..40).map(|minute| odd("scan", "web", minute));
    job(&desk, scan.chain([with(odd("sudo", "db", 500), "severity", "high")])).exits(0);
    assert_eq!(queue(&desk, "ledger")[0]["hosts"], json!(["db"]));
}

#[test]
fn an_incident_goes_on_from_run_to_run_until_it_is_answered() {
    let desk = with_scan();
    job(&desk, [odd("scan", "web", 200)]).exits(0);
    assert_eq!(Vec::from_iter(queue(&desk, "ledger").iter().map(|each| &each["alerts"])), [42]);
    fill_sheet(&desk, "ledger", |_| "TP");
    desk.call("label ledger --import filled.csv").exits(0);
    job(&desk, [odd("scan", "web", 201)]).exits(0);
    assert_eq!(Vec::from_iter(queue(&desk, "ledger").iter().map(|each| &each["alerts"])), [1]);
}

#[test]
fn a_run_with_no_policy_has_a_queue_too() {
    let desk = with_policy();
    desk.write_lines("log.jsonl", scan_with_sudo());
    let page = desk.call("run log.jsonl --learned learned --out night").exits(0).page();
    assert_contains(&page, "41 alerts on web, 2024-03-05 03:00:00 to 06:15:00 UTC");
    assert_contains(&page, "sudo (1, never labelled); scan (40, never labelled)");
    fill_sheet(&desk, "night", |row| if &row[2] == "incident" { "TP" } else { "" });
    desk.call("label night --import filled.csv").exits(0);
    assert_eq!(desk.call("score night --json").exits(0).json()["counts"]["labelled"], 41);
    assert_eq!(queue(&desk, "night")[0]["labelled"], 41);
}

#[test]
fn an_answer_to_one_rule_outranks_that_to_its_incident() {
    let desk = with_scan();
    fill_sheet(&desk, "ledger", |row| match &row[2] {
        "incident" => "FP",
        _ if row[4].starts_with("sudo") => "TP",
        _ => "",
    });
    assert_eq!(
        desk.call("label ledger --import filled.csv --json").exits(0).json()["labels_added"],
        41
    );
    assert_eq!(
        (labels_of(&desk, "sudo"), labels_of(&desk, "scan")),
        (vec![json!("TP")], vec![json!("FP"); 40])
    );
}

#[test]
fn a_sheet_labels_no_alert_that_came_after_it() {
    let desk = with_scan();
    fill_sheet(&desk, "ledger", |_| "FP");
    job(&desk, [odd("sudo", "web", 200)]).exits(0);
    desk.call("label ledger --import filled.csv").exits(0);
    assert_eq!(labels_of(&desk, "sudo"), [json!("FP"), Value::Null]);
}

#[test]
fn the_sheet_of_another_ledger_is_refused() {
    let other = with_scan();
    fill_sheet(&other, "ledger", |_| "FP");
    let desk = after_one_night();
    desk.write("filled.csv", other.read("filled.csv"));
    desk.call("label ledger --import filled.csv")
        .refuses(&["filled.csv is not for ledger", "no incident"]);
}

#[test]
fn one_answer_counts_once_towards_a_precedent() {
    let desk = with_scan();
    fill_sheet(&desk, "ledger", |_| "FP");
    desk.call("label ledger --import filled.csv").exits(0);
    let patterns = desk.call("learn ledger --out again --json").exits(0).json()["patterns"].take();
    assert_eq!(patterns, json!([]));
}

#[test]
fn the_terminal_takes_an_answer_to_each_rule() {
    let desk = with_scan();
    let mut terminal = Terminal::open_on(&desk, "ledger", "* sudo: 1 alert");
    terminal.press_and_await("rtf", "No case is left");
    terminal.press_and_await("q", "41 labels new or changed");
    assert_eq!(
        (labels_of(&desk, "sudo"), labels_of(&desk, "scan")),
        (vec![json!("TP")], vec![json!("FP"); 40])
    );
}

#[test]
fn keys_survive_a_terminal_that_is_killed() {
    let desk = with_scan();
    Terminal::open_on(&desk, "ledger", "* sudo").press_and_await("t", "No case is left");
    Terminal::open_on(&desk, "ledger", "No case is left")
        .press_and_await("q", "41 labels new or changed");
}

#[test]
fn a_report_with_no_evidence_names_no_rule_in_words_and_no_host() {
    let desk = with_policy();
    job(
        &desk,
        [with(odd("virus", "hr-pc", 1), "rule", r"VirusTotal: c:\users\alice\layoffs.xlsm")]
            .map(|alert| with(alert, "id", "a1")),
    )
    .exits(0);
    assert_contains(&desk.call("report ledger").exits(0).stdout, "layoffs");
    for report in [
        "ledger",
        "ledger --format md",
        "runs",
        "runs --format md",
        "runs --format csv",
        "runs --format sarif",
    ] {
        let text = desk.call(&format!("report {report} --no-evidence")).exits(0).stdout;
        assert_lacks(&text, "layoffs");
        assert_lacks(&text, "hr-pc");
    }
}

/// Writes each day of ait_wazuh to a file, and only the first with its labels. Returns the ids of the threats.
fn write_days(desk: &Desk, archive: &std::path::Path) -> Vec<Value> {
    let mut text = String::new();
    let mut archive = zip::ZipArchive::new(std::fs::File::open(archive).unwrap()).unwrap();
    archive.by_name("ait_wazuh.jsonl").unwrap().read_to_string(&mut text).unwrap();
    let mut days = [const { Vec::new() }; 4];
    let mut threats = Vec::new();
    for line in text.lines() {
        let mut alert: Value = serde_json::from_str(line).unwrap();
        let day =
            alert["features"]["timestamp"].as_str().unwrap()[8..10].parse::<usize>().unwrap() - 21;
        if day > 0 && alert["metadata"].as_object_mut().unwrap().remove("misuse").unwrap() == true {
            threats.push(alert["metadata"]["alert_id"].clone());
        }
        days[day].push(alert);
    }
    for (day, alerts) in (1..).zip(days) {
        desk.write_lines(&format!("day{day}.json"), alerts);
    }
    threats
}

#[test]
fn four_real_days_end_with_the_break_in_near_the_top_of_a_short_queue() {
    let Some(archive) = shared_data("labelled/cats/ait_wazuh.zip") else { return };
    let desk = Desk::new();
    let threats = write_days(&desk, &archive);
    let night = |day: usize| {
        desk.call(&format!(
            "run day{day}.json --policy policy.json --seen ledger --append-to all.jsonl"
        ))
        .exits(0)
    };
    desk.call("learn day1.json --out learned1").exits(0);
    desk.call("calibrate learned1 --out policy.json").exits(0);
    for day in [2, 3] {
        night(day);
        fill_sheet(&desk, "ledger", |_| "FP");
        desk.call("label ledger --import filled.csv").exits(0);
        desk.call(&format!("learn day1.json ledger --out learned{day}")).exits(0);
        desk.call(&format!("calibrate learned{day} --out policy.json")).exits(0);
    }
    night(4);

    let incidents = queue(&desk, "ledger");
    assert!(incidents.len() <= 60, "{}", incidents.len());
    assert!(
        incidents[..5]
            .iter()
            .any(|incident| incident["rules"].to_string().contains("sudo to ROOT"))
    );
    let threats = std::collections::HashSet::<_>::from_iter(&threats);
    let closed = Vec::from_iter(
        desk.lines("all.jsonl").into_iter().filter(|decision| decision["action"] == "close"),
    );
    assert!(
        closed.len() > 10_000
            && !closed.iter().any(|decision| threats.contains(&decision["alert_id"]))
    );
    let report = desk.call("report ledger --format md").exits(0).stdout;
    assert_contains(&report, &format!("19426 alerts: {} closed", closed.len()));
}
