//! What a newcomer reads first: the three answers, help, and the commands that find things.

use std::fs;

use serde_json::json;

use crate::{made::said, support::Desk};

fn assert_says(page: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(page.contains(part), "{part:?} is not in: {page}"));
}

#[test]
fn a_clear_win_a_tie_and_an_unfinished_run_read_differently() {
    let desk = Desk::with_labels([90, 10, 60]);
    for (bits, missed) in [(8, 0), (6, 2), (2, 80)] {
        desk.make_rung(bits, missed);
    }
    let read = |runs: &str| desk.call(&format!("report {runs} --format md")).exits(0).stdout;
    assert_says(
        &read("q8 q2"),
        &[
            "the best choice is q8",
            "wrongly dismissed 0 of 90 real threats",
            "Yes. q8 leads the next run, q2, by",
            "Yes, those that it is surest of",
            "q2, the next one down, loses more than that",
        ],
    );
    let tie = read("q8 q6");
    assert_says(
        &tie,
        &[
            "too close to call between q8 and q6",
            "It may be chance",
            "changes 2 verdicts, which does not show whether",
        ],
    );
    assert!(!tie.contains("best choice") && !tie.contains("Joules"), "{tie}");
    desk.make_run("lax", |_, _| said("FP", 0.9));
    assert_says(&read("lax"), &["wrongly dismissed 90 of 90 real threats", "Not yet."]);

    desk.write_lines("q6/verdicts.jsonl", desk.lines("q6/verdicts.jsonl").into_iter().take(150));
    let cut = desk.call("score q6").exits(1).page();
    assert!(
        cut.contains("compared with nothing yet")
            && !cut.contains("beat the")
            && !cut.contains("beats"),
        "{cut}"
    );
    assert_says(&read("q8 q6"), &["Left out of the choice as incomplete: q6."]);
}

#[test]
fn a_withheld_leak_is_said_at_the_top_and_boards_have_titles_of_their_own() {
    let desk = Desk::with_labels([40, 0, 40]);
    desk.edit_lines("suite.jsonl", |finding| {
        finding["evidence"]["queue"] = json!(if finding["label"] == "TP" { "hot" } else { "cold" })
    });
    desk.make_run("a", |_, label| said(label, 0.5));
    desk.write_lines("suite.jsonl", desk.lines("suite.jsonl").into_iter().skip(1));
    desk.make_run("b", |_, label| said(label, 0.5));
    let page = desk.call("report a b --format md").exits(0).stdout;
    let (top, rest) = page.split_once("## Leaderboard").unwrap();
    assert_says(top, &["\"queue\" nearly gives the label, and is withheld"]);
    assert_says(rest, &[": suite.jsonl as in a", "Leaderboard: suite.jsonl as in b"]);

    let runs = desk.call("runs . --json").exits(0).json()["runs"].take();
    assert_eq!(
        [&runs[0]["path"], &runs[1]["model"], &runs[2]],
        [&json!("./a"), &json!("b"), &json!(null)]
    );
}

#[test]
fn a_mistyped_name_is_told_the_right_one() {
    let desk = Desk::new();
    desk.call("pull granite-3.3-8b").refuses(&["airgauge models pull"]);
    desk.call("comapre").refuses(&["airgauge compare"]);
    desk.call("models pull granit-3.3-2b").refuses(&["Did you mean granite-3.3-2b?"]);
    desk.call("import startr").refuses(&["Did you mean starter?"]);
    desk.call("").refuses(&["airgauge demo", "Prepare findings:"]);
    assert_says(&desk.call("completions bash").exits(0).stdout, &["--quantizations"]);
}

#[test]
fn a_model_is_shown_and_removed_and_nothing_else_is() {
    let desk = Desk::new();
    let folder = desk.path("home/models/owner--own");
    fs::create_dir_all(&folder).unwrap();
    let store = |names: &[&str]| {
        let files = serde_json::Map::from_iter(names.iter().map(|name| {
            fs::write(folder.join(name), "1234").unwrap();
            let derived = name
                .starts_with("derived")
                .then(|| json!({"source_sha256": "", "imatrix_sha256": "", "by": ""}));
            ((*name).to_owned(), json!({"sha256": "ab".repeat(32), "bytes": 4, "derived": derived}))
        }));
        let manifest = json!({"format": 1, "repository": "owner/own", "files": files});
        fs::write(folder.join("manifest.json"), manifest.to_string()).unwrap();
    };
    store(&["own-Q4_0.gguf", "own-Q8_0.gguf", "derived-imatrix-abc-Q8_0.gguf", "config.json"]);
    fs::write(folder.join("notes.txt"), "mine").unwrap();
    desk.call("models rm owner/own:Q5_0").refuses(&["no Q5_0 file"]);
    assert_eq!(
        desk.call("models rm owner/own:q8_0 --json").exits(0).json()["removed"],
        json!(["derived-imatrix-abc-Q8_0.gguf", "own-Q8_0.gguf"])
    );
    let shown = desk.call("models show owner/own").exits(0).page();
    assert!(shown.contains("own-Q4_0.gguf") && !shown.contains("Q8_0"), "{shown}");
    desk.call("models rm owner/own").exits(0);
    desk.call("models rm owner/own").refuses(&["not in the store"]);
    assert!(folder.join("notes.txt").exists() && !folder.join("config.json").exists());

    store(&["../outside"]);
    desk.call("models rm owner/own").refuses(&["outside it"]);
    assert!(folder.join("../outside").exists());
    assert_says(&desk.call("models list").exits(0).page(), &["smollm2-135m:Q8_0 no"]);
    assert_says(&desk.call_with_store("models list").exits(0).page(), &["smollm2-135m:Q8_0 yes"]);
}
