use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{
    browser::Browser,
    made::said,
    support::{Desk, skip},
};

const BENCH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/bench-format-1.json");

/// A ladder and a third run, with this text in a finding, an id, a rule, a reason and a model's name.
fn desk_with(hostile: &str) -> Desk {
    let desk = Desk::with_labels([70, 10, 40]);
    let mut findings = desk.lines("suite.jsonl");
    findings[0] = json!({"id": hostile, "label": "TP", "evidence": {"rule": hostile, "file": hostile, "line": 3, "note": "hunter2"}});
    desk.write_lines("suite.jsonl", findings);
    desk.make_rung(8, 0);
    desk.make_rung(4, 2);
    desk.make_run("other", |_, _| {
        let mut answer = said("Inc", 0.4);
        answer["reason"] = json!(format!("{hostile} hunter2"));
        answer
    });
    desk.edit("other/run.json", |run| {
        (run["model"]["name"], run["model"]["source_sha256"]) = (json!(hostile), Value::Null)
    });
    desk.edit("q8/segments.jsonl", |segment| {
        segment["prices"] = json!({"price": 900, "wall_watts": 60})
    });
    fs::copy(BENCH, desk.path("machine.json")).unwrap();
    desk
}

#[test]
fn a_ladder_is_of_runs_with_one_prompt_and_the_same_settings() {
    let desk = Desk::with_labels([7, 1, 4]);
    for bits in [8, 6, 5, 4] {
        desk.make_rung(bits, 0);
    }
    desk.edit("q6/run.json", |run| run["identity"]["prompt_sha256"] = json!("another"));
    desk.edit("q5/run.json", |run| run["identity"]["settings"]["temperature"] = json!(1));
    let damage = desk.call("report q8 q6 q5 q4 --json").exits(0).json()["damage"].take();
    let rungs = damage[0]["runs"].as_array().unwrap().iter().map(|run| &run["name"]);
    assert_eq!((json!(Vec::from_iter(rungs)), &damage[1]), (json!(["q4"]), &Value::Null));
}

#[test]
fn the_page_draws_filters_asks_for_nothing_and_runs_no_finding() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hostile = format!(
        "</script></title><!--\"'><img src='http://{}/' onerror='window.hit=1'><script>window.hit=1</script>",
        listener.local_addr().unwrap()
    );
    let desk = desk_with(&hostile);
    desk.call("report q8 q4 other machine.json --out report.html").exits(0);
    assert_eq!(fs::metadata(desk.path("report.html")).unwrap().permissions().mode() & 0o077, 0);
    let Some(mut browser) = Browser::open(&desk.path("report.html")) else {
        return skip("Chromium is not installed");
    };

    let opening = browser.evaluate("document.querySelector('main p').innerText");
    assert!(opening.as_str().unwrap().contains("it is too close to call between q8"), "{opening}");
    let charts = browser.evaluate(
        "[...document.querySelectorAll('figure')].map(figure => [figure.querySelector('b').innerText,
            [...figure.querySelectorAll(':scope > svg :is(.mark, .part, .curve)')].some(shape =>
                shape.getBoundingClientRect().width > 0 && getComputedStyle(shape).stroke != 'none')])");
    let charts = charts.as_array().unwrap();
    assert!(charts.len() == 18 && charts.iter().all(|chart| chart[1] == true), "{charts:?}");

    let mut rows = |settings: Value| {
        browser.evaluate(&format!(
        "for (const control of document.querySelectorAll('.findings :is(input, select)')) {{
            control.value = ({settings})[control.name] ?? '';
            control.dispatchEvent(new Event('input', {{bubbles: true}}));
        }}
        [parseInt(document.querySelector('[role=status]').innerText), document.querySelectorAll('.findings tbody tr').length]"))
    };
    assert_eq!(rows(json!({})), json!([120, 50]));
    assert_eq!(rows(json!({"label": "Inc"})), json!([10, 10]));
    assert_eq!(rows(json!({"only": "missed"})), json!([2, 2]));
    assert_eq!(rows(json!({"only": "missed", "run": 0})), json!([0, 0]));
    assert_eq!(rows(json!({"verdict": "FP", "run": 1})), json!([42, 42]));
    assert_eq!(rows(json!({"search": " 117.EXE "})), json!([1, 1]));
    rows(json!({}));
    let first = "document.querySelector('.findings td button')";
    let click =
        |name| format!("document.querySelector('[name={name}]').click(); {first}.textContent");
    assert_eq!(
        [browser.evaluate(&click("next")), browser.evaluate(&click("previous"))],
        ["f50", &hostile]
    );
    let details = browser
        .evaluate(&format!("{first}.click(); document.querySelector('.details').textContent"));
    assert!(
        details
            .as_str()
            .unwrap()
            .contains(&format!("3. {hostile}: Inc, P(FP) 40%, {hostile} hunter2")),
        "{details}"
    );

    assert_eq!(
        browser.evaluate("[window.hit ?? 0, document.images.length, document.scripts.length]"),
        json!([0, 0, 2])
    );
    let events = |method: &str| {
        browser.events.iter().filter(|event| event["method"] == method).collect::<Vec<_>>()
    };
    assert_eq!(events("Network.requestWillBeSent").len(), 1, "only the file itself");
    assert_eq!(
        [events("Log.entryAdded"), events("Runtime.exceptionThrown")].concat(),
        Vec::<&Value>::new()
    );
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn formulas_escape_codes_and_links_stay_text_in_the_other_formats() {
    let desk = desk_with("=cmd|\u{1b}[2J[a](b)<i>{0}");
    let report = |flags: &str| desk.call(&format!("report q8 q4 other {flags}")).exits(0).stdout;
    for (flags, rows) in [("--format csv", 360), ("--format csv --rows runs", 3)] {
        let text = report(flags);
        let records: Vec<_> =
            csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
        assert_eq!(records.len(), rows);
        assert!(
            text.contains("\"'=cmd") && records.iter().flatten().all(|cell| !cell.starts_with('='))
        );
    }
    let markdown = report("--format md");
    assert!(
        markdown.contains(r"\[a\](b)\<i\>")
            && !markdown.contains("<i>")
            && !markdown.contains("hunter2")
    );
    let terminal = desk.call("compare q4 other --baseline q8").exits(0).page();
    assert!(terminal.contains(r"\u{1b}") && !terminal.contains('\u{1b}'));

    let sarif: Value = serde_json::from_str(&report("--format sarif")).unwrap();
    let (missed, other) = (&sarif["runs"][1]["results"][0], &sarif["runs"][2]["results"][0]);
    assert_eq!(
        (&missed["level"], &missed["suppressions"], &other["suppressions"]),
        (&json!("note"), &json!([]), &json!([]))
    );
    assert!(other["message"]["text"].as_str().unwrap().ends_with(r"\[a\](b)<i>{{0}} hunter2"));
    assert_eq!(other["locations"][0]["physicalLocation"]["region"]["startLine"], 3);
    desk.call("report q8 --out back.sarif").exits(0);
    assert_eq!(desk.call("import back.sarif").exits(0).json_lines().len(), 120);

    for format in ["html", "csv", "sarif"] {
        assert!(report(&format!("--format {format}")).contains("hunter2"));
        assert!(!report(&format!("--format {format} --no-evidence")).contains("hunter2"));
    }
    assert!(
        report("").contains("This file holds evidence")
            && report("--no-evidence").contains("holds no evidence")
    );
    desk.call("report q8 --format md --out suite.jsonl").refuses(&["left as it is"]);
}
