//! The report's page, as people use it.

use serde_json::{Value, json};

use crate::{
    browser::Browser,
    ledger::job,
    made::said,
    precedent::{night, routine, with_policy},
    support::{Desk, assert_contains, skip, wait_until},
};

const COMMAND: &str = r#""C:\Program Files\x.exe" /run "a b""#;
const LONG_NAME: &str =
    "an-organisation/A-Model-With-A-Very-Long-Name-Instruct-2507-Abliterated:Q4_K_M";

/// Opens the report of a run that dismisses the first threat, which has two duplicates.
fn page() -> Option<(Desk, Browser)> {
    let desk = Desk::with_labels([70, 10, 40]);
    let mut findings = desk.lines("suite.jsonl");
    findings[0]["duplicates"] = json!([{"id": "copy1", "host": "own-host"}, {"id": "copy2"}]);
    findings[0]["weight"] = json!(3);
    findings[1]["evidence"] = json!({"process": {"command": COMMAND}, "trace": "x".repeat(5000) + " nc -l 8000 &gt; out\nnext line " + &"y".repeat(100_000) + " needle"});
    desk.write_lines("suite.jsonl", findings);
    desk.make_run("run", |place, label| said(if place == 0 { "FP" } else { label }, 0.3));
    desk.edit("run/run.json", |run| run["model"]["name"] = json!(LONG_NAME));
    desk.call("report run -o report.html").exits(0);
    let browser = Browser::open(&desk.path("report.html"));
    if browser.is_none() {
        skip("Chromium is not installed");
    }
    Some((desk, browser?))
}

/// Sets one filter of the findings, and returns the status line that results.
fn choose(browser: &mut Browser, name: &str, value: &str) -> String {
    let status = browser.evaluate(&format!(
        "{{ const control = document.querySelector('[name={name}]'); control.value = {};
        control.dispatchEvent(new Event('input', {{bubbles: true}})); }}
        document.querySelector('[role=status]').innerText",
        json!(value)
    ));
    status.as_str().unwrap().to_owned()
}

fn text_of(browser: &mut Browser, selector: &str) -> String {
    let text = browser.evaluate(&format!("document.querySelector('{selector}').textContent"));
    text.as_str().unwrap().to_owned()
}

/// Runs a script that leaves the page, and waits for a page with this URL scheme.
fn navigate(browser: &mut Browser, script: &str, scheme: &str) {
    browser.evaluate(script);
    wait_until(|| {
        browser.try_evaluate("location.protocol + document.readyState")
            == Some(format!("{scheme}:complete").into())
    });
}

/// These checks share one test because Chromium is slow to start.
#[test]
fn findings_are_all_there_and_keep_their_place() {
    let Some((_desk, mut browser)) = page() else { return };
    assert_eq!(text_of(&mut browser, ".findings th.run"), format!("1. {LONG_NAME}"));
    assert_duplicates_are_counted(&mut browser);
    assert_search_sees_the_evidence_up_to_its_cut(&mut browser);
    assert_paging_keeps_the_readers_place(&mut browser);
}

fn assert_duplicates_are_counted(browser: &mut Browser) {
    assert_contains(&text_of(browser, ".answer"), "about 3 of 72 threats");
    assert!(choose(browser, "only", "missed").starts_with("3 of 122"));
    choose(browser, "only", "");
}

fn assert_search_sees_the_evidence_up_to_its_cut(browser: &mut Browser) {
    assert!(choose(browser, "search", COMMAND).starts_with("1 of"));
    browser.evaluate("document.querySelector('.findings td button').click()");
    assert_contains(&text_of(browser, ".details"), &format!("process.command: {COMMAND}\n"));
    assert_contains(&text_of(browser, ".details"), "out\n    next line");
    assert!(choose(browser, "search", "nc -l 8000 > out").starts_with("1 of"));
    assert!(choose(browser, "search", "own-host").starts_with("1 of"));
    assert_contains(&text_of(browser, ".findings tbody tr"), "copy1rown-host");
    let status = choose(browser, "search", "needle");
    assert!(status.starts_with("0 of"), "{status}");
    assert_contains(&status, "cannot see past the cut");
    choose(browser, "search", "");
}

fn assert_paging_keeps_the_readers_place(browser: &mut Browser) {
    choose(browser, "label", "TP");
    let paged = browser.evaluate(
        "const next = document.querySelector('[name=next]'); next.focus(); scrollBy(0, 1e6); next.click(); next.click();
        const place = document.querySelector('.findings tbody tr').getBoundingClientRect().top;
        [document.activeElement === next, place > 0 && place < innerHeight]");
    assert_eq!(paged, json!([true, true]));
    assert_eq!(text_of(browser, ".pager span"), "51 to 72 of 72");

    navigate(browser, "onunload = () => {}; location = 'about:blank'", "about");
    navigate(browser, "history.back()", "file");
    assert_eq!(browser.evaluate("document.querySelector('[name=label]').value"), "TP");
    assert_eq!(text_of(browser, ".pager span"), "51 to 72 of 72");
}

/// Opens the report of a night with no labels, whose policy closed 72 alerts and left 2 open.
fn page_of_a_night() -> Option<(Desk, Browser)> {
    let desk = with_policy();
    job(&desk, night().into_iter().chain(routine(6..=7))).exits(0);
    desk.call("report runs -o report.html").exits(0);
    let browser = Browser::open(&desk.path("report.html"));
    if browser.is_none() {
        skip("Chromium is not installed");
    }
    Some((desk, browser?))
}

/// These checks share one test because Chromium is slow to start.
#[test]
fn the_page_of_a_night_is_a_tool_to_work_in() {
    let Some((_desk, mut browser)) = page_of_a_night() else { return };
    assert_contains(&text_of(&mut browser, "main"), "The queue has 2 alerts in 2 incidents");
    assert!(choose(&mut browser, "action", "review").starts_with("2 of 74"));
    choose(&mut browser, "action", "");
    assert_rows_sort_by_action(&mut browser);
    assert_a_printout_is_whole(&mut browser);
    assert_the_header_and_the_evidence_stay_on_a_phone(&mut browser);
}

fn assert_rows_sort_by_action(browser: &mut Browser) {
    for action in ["close", "review"] {
        browser.evaluate("document.querySelector('.findings th:last-child button').click()");
        assert_eq!(text_of(browser, ".findings tbody td:last-child"), action);
    }
}

fn assert_a_printout_is_whole(browser: &mut Browser) {
    let mut rows_on = |event| {
        browser.evaluate(&format!("dispatchEvent(new Event('{event}')); document.querySelectorAll('.findings tbody tr').length"))
    };
    assert_eq!([rows_on("beforeprint"), rows_on("afterprint")], [74, 50]);
}

fn assert_the_header_and_the_evidence_stay_on_a_phone(browser: &mut Browser) {
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": true}),
    );
    let seen = browser.evaluate(
        "const box = selector => document.querySelector(selector).getBoundingClientRect();
        document.querySelector('.findings td button').click();
        document.querySelector('.findings .wide').scrollTo(1000, 500);
        [Math.abs(box('.findings th').top - box('.findings .wide').top) < 2, box('.details pre').left >= 0, box('.details pre').right <= 390]",
    );
    assert_eq!(seen, json!([true, true, true]));
}

#[test]
fn a_phone_in_the_dark_can_read_it() {
    let Some((_desk, mut browser)) = page() else { return };
    let ground = "getComputedStyle(document.body).backgroundColor";
    assert_eq!(browser.evaluate(ground), "rgb(255, 255, 255)");
    browser.call(
        "Emulation.setEmulatedMedia",
        json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    assert_eq!(browser.evaluate(ground), "rgb(21, 24, 28)");

    assert_fits_a_phone(&mut browser);
}

#[test]
fn a_phone_can_read_an_audit() {
    let desk = Desk::new();
    let audit = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/audit-format-2");
    desk.shell(&format!("airgauge report '{audit}' -o report.html")).exits(0);
    let Some(mut browser) = Browser::open(&desk.path("report.html")) else {
        return skip("Chromium is not installed");
    };
    assert_fits_a_phone(&mut browser);
}

#[track_caller]
fn assert_fits_a_phone(browser: &mut Browser) {
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": true}),
    );
    let seen = browser.evaluate(
        "const all = selector => [...document.querySelectorAll(selector)];
        const box = each => each.getBoundingClientRect();
        const scrolling = all('.wide').filter(table => table.scrollWidth > table.clientWidth);
        scrolling.forEach(table => table.scrollLeft = 1000);
        ({
            fits: document.documentElement.scrollWidth <= 390,
            labels_are_legible: all('.bars > svg text').every(text => box(text).height >= 12 && box(text).right <= 390),
            quantization_stays: all('figure > svg text').filter(text => text.textContent.startsWith('1. ')).every(text => text.textContent.endsWith(':Q4_K_M')),
            some_scroll: scrolling.length > 0,
            keys_scroll: scrolling.every(table => table.tabIndex == 0 && getComputedStyle(table).backgroundImage != 'none'),
            names_stay: scrolling.every(table => box(table.querySelector('td.pinned')).left >= 0),
            numbers_are_plain: !/\\d\\.\\de-\\d|(^|\\s)1 (answers|findings|reports|runs)/.test(all('p, td, th, li, text').map(each => each.textContent).join(' | ')),
            rows_are_not_blank: all('tr').every(row => box(row).height < 200),
        })");
    assert!(seen.as_object().unwrap().values().all(|holds| *holds == Value::Bool(true)), "{seen}");
}
