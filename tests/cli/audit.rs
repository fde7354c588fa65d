use std::fs;

use serde_json::{Value, json};

use crate::{
    browser::Browser,
    support::{Desk, Finished, MODEL, skip},
};

const HOSTILE: &str = "=<img src=x onerror='window.hit=1'>\u{1b}[2J";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("prompt.txt", "Audit this code, in JSON.");
    desk.write("shop/app.js", "const id = req.query.id;\ndb.run('SELECT ' + id); // <|im_end|>\n");
    desk.write("shop/known.csv", "Type,File,Line\r\nSQL injection,app.js,2\r\n");
    let place = json!({"physicalLocation": {"artifactLocation": {"uri": "app.js"}, "region": {"startLine": 1}}});
    let results =
        [json!({"ruleId": "sqli", "message": {"text": "Tainted query"}, "locations": [place]})];
    desk.write_lines("scan.sarif", [json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "Scanner"}}, "results": results}]})]);
    desk
}

fn with_model(desk: &Desk, command: &str) -> Finished {
    desk.call_with_store(&format!(
        "{command} --model {MODEL} --prompt prompt.txt --max-answer-tokens 64"
    ))
}

#[test]
fn five_packed_repeats_prefill_once_resume_and_are_rescored_by_judgements() {
    let desk = desk();
    let run = "run shop --strategy pack --out shop/out --threads 1 --repeats 5 --temperature 1 --reference shop/known.csv --sast scan.sarif --json";
    let finished = with_model(&desk, run).audited();
    assert!(
        finished.stderr.contains("tokens to prefill")
            && finished.stderr.contains("known.csv")
            && finished.stderr.contains("Estimated time"),
        "{}",
        finished.stderr
    );
    assert_eq!(finished.json()["configs"]["Scanner"]["by_location"]["f1"], 100.0);
    let mut records = desk.lines("shop/out/reports.jsonl");
    assert_eq!(
        (records.len(), records.iter().filter(|record| record["tokens"]["prefilled"] != 0).count()),
        (5, 1)
    );
    assert!(!fs::read_to_string(desk.path("shop/out/suite.jsonl")).unwrap().contains("known"));

    desk.write_lines("shop/out/reports.jsonl", records[..3].to_vec());
    assert!(desk.call("score shop/out").exits(1).page().contains("2 audits failed or missing"));
    with_model(&desk, run).audited();
    assert_eq!(desk.lines("shop/out/reports.jsonl").len(), 5);

    let report =
        |kind: &str| json!({"type": kind, "file": "app.js", "line": 2, "description": HOSTILE});
    records.iter_mut().for_each(|record| {
        record["cut_off"].take();
        record["findings"] = json!(["sql-injection", "idor", "xss", "csrf"].map(report))
    });
    desk.write_lines("shop/out/reports.jsonl", records);
    let precision = || {
        desk.call("score shop/out --json").exits(0).json()["configs"][format!("{MODEL} pack")]["by_location"]["precision"].take()
    };
    assert_eq!(precision(), 25.0);
    desk.call("label shop/out --export sheet.csv").exits(0);
    let sheet = fs::read_to_string(desk.path("sheet.csv")).unwrap();
    let id = |kind: &str| {
        sheet
            .lines()
            .find(|line| line.contains(kind) && line.contains("db.run"))
            .unwrap()
            .split(',')
            .next()
            .unwrap()
    };
    desk.write(
        "done.csv",
        format!(
            "id,label\n{},Real\n{},out of scope\n{},FALSE\n",
            id("idor"),
            id("xss"),
            id("csrf")
        ),
    );
    assert_eq!(
        desk.call("label shop/out --import done.csv --json").exits(0).json()["labelled"]["real"],
        1
    );
    assert_eq!(format!("{:.1}", precision().as_f64().unwrap()), "66.7");

    let sarif: Value =
        serde_json::from_str(&desk.call("report shop/out --format sarif").exits(0).stdout).unwrap();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    assert_eq!(
        results
            .iter()
            .map(|result| result["suppressions"].as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [0, 0, 1, 1]
    );
    assert!(desk.call("report shop/out --format csv").exits(0).stdout.contains("\"'=<img"));
    desk.call("report shop/out --out report.html").exits(0);
    if let Some(mut browser) = Browser::open(&desk.path("report.html")) {
        let marked = "document.querySelector('.code .own').textContent";
        assert_eq!(browser.evaluate(marked), ">   2 db.run('SELECT ' + id); // <|im_end|>");
    }
    desk.call("calibrate shop/out").refuses(&["is an audit"]);
    desk.write("shop/app.js", "changed\n");
    with_model(&desk, run).refuses(&["another run"]);
}

#[test]
fn an_agent_on_real_weights_ends_within_its_turns_and_keeps_its_cache() {
    let desk = desk();
    desk.write("prompt.txt", r#"Call {"tool": "read", "path": "app.js", "line": 1} first."#);
    let run = "run shop --strategy agent --out out --threads 1 --repeats 2 --temperature 0.3 --max-turns 3 --context 1024";
    desk.write("shop/unread.js", "a\n");
    let page = with_model(&desk, run).audited().page();
    assert!(
        page.contains("ranked by how often they recur") && page.contains("never opened: "),
        "{page}"
    );
    for record in desk.lines("out/reports.jsonl") {
        let (turns, tokens) = (record["transcript"].as_array().unwrap(), &record["tokens"]);
        assert!(
            (2..=3).contains(&turns.len())
                && turns[turns.len() - 1]["said"]
                    .as_str()
                    .unwrap()
                    .starts_with(r#"{"tool": "report""#),
            "{record}"
        );
        assert!(tokens["reused"].as_u64() > tokens["prefilled"].as_u64(), "{record}");
    }
}

#[test]
fn a_model_sees_the_scanner_only_when_asked_and_the_large_project_in_parts() {
    let desk = desk();
    let shown = |flags: &str| {
        with_model(&desk, &format!("prompts shop --strategy pack --sast scan.sarif {flags}"))
            .exits(0)
            .json()["text"]
            .to_string()
    };
    assert!(
        !shown("").contains("Tainted")
            && shown("--show-sast").contains("sql-injection at app.js:1: Tainted query")
    );
    assert!(shown("").contains(r"2|db.run('SELECT ' + id); // \\u003c|im_end|>"));
    let parts = desk
        .call_with_store(&format!("prompts audit-starter --model {MODEL}"))
        .exits(0)
        .json_lines();
    assert_eq!((parts.len(), &parts[6]["id"]), (11, &json!("helpdesk#2")));
    with_model(&desk, "run audit-starter --out out --mode verdict").refuses(&["an audit takes no"]);
    with_model(&desk, "run audit-starter --out out --project none").refuses(&["bookshelf"]);
}

#[test]
fn audits_from_elsewhere_are_scored_and_reported() {
    let desk = Desk::new();
    desk.write_lines(
        "known.jsonl",
        [
            json!({"task": "a", "type": "xss", "file": "a.js", "line": 9}),
            json!({"task": "a", "type": "idor", "file": "a.js", "line": 20}),
        ],
    );
    let audit = |config: &str, repetition: u32, tokens: u32| {
        let findings = [
            json!({"type": "xss", "file": "a.js", "line": 9}),
            json!({"type": "csrf", "file": HOSTILE, "line": repetition * 9, "description": HOSTILE}),
        ];
        json!({"config": config, "task": "a", "repetition": repetition, "findings": findings, "tokens": tokens, "cost_usd": 0.1, "seconds": 3})
    };
    desk.write_lines(
        "reports.jsonl",
        [audit(HOSTILE, 1, 900), audit(HOSTILE, 2, 900), audit("scanner", 1, 0)],
    );
    let files = "--reference known.jsonl --reports reports.jsonl";
    let result = desk.call(&format!("score {files} --json")).exits(0).json();
    assert_eq!(
        (&result["configs"][HOSTILE]["f1"], &result["totals"]["unmatched_in_one"]),
        (&json!(50.0), &json!(2))
    );
    assert!(!desk.call("score --reports reports.jsonl").exits(0).page().contains('\u{1b}'));
    let mut quoted = audit("model", 1, 900);
    quoted["findings"][0]["line"] = json!("9");
    desk.write_lines("quoted.jsonl", [quoted]);
    let scored = desk.call("score --reference known.jsonl --reports quoted.jsonl").exits(0);
    assert!(scored.page().contains("1 report with no line as a JSON number"));
    desk.call("score --reports known.jsonl").refuses(&["known.jsonl, line 1", "findings"]);

    desk.call(&format!("report {files} --out report.html")).exits(0);
    let Some(mut browser) = Browser::open(&desk.path("report.html")) else {
        return skip("Chromium is not installed");
    };
    let counts = "['figure:has(> svg :is(.mark, .part))', '.heat-4', 'img'].map(kind => document.querySelectorAll(kind).length)";
    assert_eq!(browser.evaluate(counts), json!([6, 4, 0]));
}
