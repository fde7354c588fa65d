//! Audits and scans of Git repositories, across commits.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Desk, MODEL, shared_data};

const SAFE: &str = "function list(req) {\n  const page = Number(req.query.page);\n  return db.all('SELECT * FROM books LIMIT ?', [page]);\n}\n";
const FLAWED: &str = "\nfunction find(req) {\n  const title = req.query.title;\n  audit(title);\n  return db.all('SELECT * FROM books WHERE title = ' + title);\n}\n";

fn repository() -> Desk {
    let desk = Desk::new();
    desk.write("repo/app.js", SAFE);
    desk.shell("cd repo; git init -qb main; git add .; git commit -qm one").exits(0);
    desk
}

fn commit(desk: &Desk) {
    desk.shell("cd repo; git add -A; git commit -qm next").exits(0);
}

/// The smoke model finds nothing, so its answer is replaced by a report of each joined query.
fn audit(desk: &Desk, out: &str, flags: &str) {
    let run = format!(
        "run repo --strategy pack --model {MODEL} --prompt prompt.txt --max-answer-tokens 8 --threads 1 --out {out} {flags}"
    );
    desk.call_with_store(&run).audited();
    answer(desk, out);
}

fn answer(desk: &Desk, out: &str) {
    let mut findings = Vec::new();
    for part in desk.lines(&format!("{out}/suite.jsonl")) {
        for file in part["evidence"]["files"].as_array().unwrap() {
            let lines = (file["first_line"].as_u64().unwrap()..)
                .zip(file["text"].as_str().unwrap().lines());
            let joined = lines.filter(|(_, line)| line.contains("' + "));
            findings.extend(joined.map(|(line, _)| json!({"type": "sql-injection", "file": file["path"], "line": line, "severity": "high"})));
        }
    }
    let mut records = desk.lines(&format!("{out}/reports.jsonl"));
    for record in &mut records {
        (record["findings"], record["cut_off"]) = (json!(findings), Value::Null);
    }
    desk.write_lines(&format!("{out}/reports.jsonl"), records);
}

fn sarif(results: impl IntoIterator<Item = (&'static str, u32, &'static str)>) -> Value {
    let result = |(file, line, fingerprint)| {
        let place = json!({"physicalLocation": {"artifactLocation": {"uri": file}, "region": {"startLine": line}}});
        json!({"ruleId": "joined", "message": {"text": "m"}, "locations": [place], "fingerprints": {"v1": fingerprint}, "properties": {"cwe": 89}})
    };
    json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "Scanner"}}, "results": Value::from_iter(results.into_iter().map(result))}]})
}

#[test]
fn each_shared_case_gives_what_it_expects() {
    let Some(folder) = shared_data("code") else { return };
    let cases = fs::read_dir(folder).unwrap().map(|case| case.unwrap().path());
    let cases = Vec::from_iter(cases.filter(|case| case.is_dir()));
    assert!(cases.len() >= 24);
    for case in cases {
        let expect: Value =
            serde_json::from_slice(&fs::read(case.join("expect.json")).unwrap()).unwrap();
        let script = format!(
            "cp -r '{}'/. .; chmod -R u+w .; BAR_MODEL=$MODEL; {}",
            case.display(),
            expect["command"].as_str().unwrap()
        );
        let finished = Desk::new().shell(&script).exits(expect["exit"].as_i64().unwrap() as i32);
        let said = finished.stdout + &finished.stderr;
        for (key, is_there) in [("must_show", true), ("must_hide", false)] {
            for text in expect[key].as_array().unwrap() {
                assert_eq!(
                    said.contains(text.as_str().unwrap()),
                    is_there,
                    "{}: {text} in {said}",
                    case.display()
                );
            }
        }
    }
}

#[test]
fn over_five_commits_a_flaw_is_new_once_known_once_and_fixed_once() {
    let desk = repository();
    let fixed = FLAWED.replace("' + title)", "?', [title])");
    let commits = [
        [SAFE.to_owned() + FLAWED, "exports.a = 1;\n".to_owned()],
        [SAFE.to_owned(), format!("exports.a = 1;\n{FLAWED}")],
        [SAFE.to_owned(), format!("exports.a = 1;\n{fixed}")],
        [format!("// Books\n{SAFE}"), format!("exports.a = 1;\n{fixed}")],
    ];
    audit(&desk, "run1", "");
    let mut seen = Vec::new();
    for (number, [app, search]) in (2..).zip(commits) {
        desk.write("repo/app.js", app);
        desk.write("repo/lib/search.js", search);
        commit(&desk);
        audit(&desk, &format!("run{number}"), "");
        let score = format!(
            "score run{number} --baseline run{} --require new_reports<=0 --json",
            number - 1
        );
        let config = desk.call(&score).exits(i32::from(number == 2)).json()["configs"]
            [format!("{MODEL} pack")]
        .take();
        let since = &config["since"];
        seen.push(json!([since["new"], since["known"], since["fixed"].as_array().unwrap().len()]));
        if number == 2 {
            desk.call("label run2 --export sheet.csv").exits(0);
            let sheet = fs::read_to_string(desk.path("sheet.csv")).unwrap();
            desk.write(
                "done.csv",
                format!(
                    "id,label\n{},false\n",
                    sheet.lines().nth(1).unwrap().split(',').next().unwrap()
                ),
            );
            desk.call("label run2 --import done.csv").exits(0);
        }
    }
    assert_eq!(json!(seen), json!([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]));

    // The judgement went with the flaw into its new file, and stays there with no baseline.
    desk.call("score run3 --require new_reports<=0").exits(0);
    let run =
        desk.call("report run3 --baseline run2 --format sarif").exits(0).json()["runs"][0].take();
    let (result, rule) = (&run["results"][0], &run["tool"]["driver"]["rules"][0]["properties"]);
    assert_eq!(
        [&result["baselineState"], &result["suppressions"][0]["justification"]],
        ["unchanged", "Judged false."]
    );
    assert_eq!([&rule["tags"][1], &rule["security-severity"]], ["external/cwe/cwe-089", "8.0"]);
    assert!(result["partialFingerprints"]["airgaugeFlaw/v1"].is_string());
    assert!(
        desk.call("compare run4 --baseline run3")
            .exits(0)
            .page()
            .contains("Fixed: sql-injection at lib/search.js:6.")
    );

    // What a change does not touch is not fixed by being left out.
    desk.write("repo/other.js", "exports.b = 2;\n");
    desk.shell("cd repo; git checkout -q HEAD~2").exits(0);
    audit(&desk, "change", "--diff HEAD");
    assert!(
        desk.call("score change --baseline run3")
            .exits(0)
            .page()
            .contains("0 new, 0 known and 0 fixed")
    );
}

#[test]
fn a_change_is_shown_inside_its_functions() {
    let desk = repository();
    desk.write("repo/app.js", SAFE.to_owned() + FLAWED);
    desk.write("repo/old.py", "def a():\n    return 'as it was'\n");
    desk.write("repo/crlf.py", "b = 'as it was'\n");
    desk.write("repo/c.go", "package c\n");
    commit(&desk);
    desk.shell("cd repo; git checkout -qb work; git mv old.py new.py; git commit -qm moved; git checkout -q main; \
        echo 'onlyOnMain()' >> app.js; git commit -qam later; git checkout -q work; git gc -q").exits(0);
    desk.write("repo/app.js", SAFE.to_owned() + &FLAWED.replace("  audit(title);\n", ""));
    desk.write("repo/crlf.py", "b = 'as it was'\r\n");
    desk.write("repo/c.go", "// Code generated by me. DO NOT EDIT.\npackage c\n");
    let prompts =
        |base: &str| desk.call_with_store(&format!("prompts repo --diff {base} --model {MODEL}"));
    let text = prompts("main").exits(0).json()["text"].as_str().unwrap().to_owned();
    let hunk = "=== app.js (lines 6-9 of 9) ===\n6|function find(req) {\n7|  const title = req.query.title;\n-|  audit(title);\n8|  return";
    assert!(
        text.contains(hunk)
            && text.contains("1+|// Code generated")
            && text.contains("the change brings"),
        "{text}"
    );
    assert!(
        !["function list", "onlyOnMain", "as it was"].iter().any(|other| text.contains(other)),
        "{text}"
    );
    prompts("none").refuses(&["no commit \"none\"", "--unshallow"]);
}

#[test]
fn code_that_cannot_be_read_is_named_and_makes_the_audit_incomplete() {
    let desk = repository();
    desk.write("outside/stolen.js", "outside");
    desk.write("repo/lib/stolen.js", "a");
    desk.write("repo/sparse.js", "a");
    commit(&desk);
    desk.shell("cd repo; rm -r lib; ln -s ../outside lib; git update-index --skip-worktree sparse.js; rm sparse.js; \
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),guard; truncate -s 17M big.js").exits(0);
    audit(&desk, "out", "");
    let page = desk.call("score out").exits(1).page();
    let named = "Not audited: big.js (over 16 MiB), guard (a submodule that is not checked out) and sparse.js (not checked out).";
    assert!(page.contains("INCOMPLETE") && page.contains(named), "{page}");
    assert_eq!(desk.lines("out/suite.jsonl")[0]["evidence"]["files"].as_array().unwrap().len(), 1);
}

#[test]
fn the_job_in_the_docs_fails_a_pull_request_that_brings_a_flaw() {
    let page = include_str!("../../docs/pull-requests.md");
    let script = page
        .split("run: |\n")
        .nth(1)
        .unwrap()
        .lines()
        .take_while(|line| line.starts_with("          "));
    let script = Vec::from_iter(script.map(str::trim)).join("\n");
    let desk = repository();
    // The first pass makes the run. The second finds it finished, with the answers put in.
    let job = |out: &str| {
        let short = r#"airgauge() { command airgauge "$@" $([ $1 != run ] || echo --max-answer-tokens 8 --threads 1); }"#;
        desk.shell(&format!(
            "{short}; BASE=main RUNNER_TEMP=$PWD/{out}; mkdir -p {out}; cd repo\n{script}"
        ))
    };
    desk.shell("cd repo; git checkout -qb work").exits(0);
    assert!(job("empty").exits(0).page().contains("touches no code"));
    desk.write("repo/app.js", SAFE.to_owned() + FLAWED);
    commit(&desk);
    job("flawed");
    answer(&desk, "flawed/audit");
    assert!(job("flawed").exits(1).page().contains("FAILED"));
    let log: Value =
        serde_json::from_slice(&fs::read(desk.path("flawed/audit.sarif")).unwrap()).unwrap();
    assert_eq!(
        log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"],
        9
    );
}

#[test]
fn a_label_follows_its_flaw_and_a_placeholder_carries_none() {
    let desk = Desk::new();
    let labels_after = |before: Value, after: Value, shift: &str, flags: &str| {
        desk.write("repo/app.js", SAFE.to_owned() + FLAWED);
        desk.write_lines("scan.sarif", [before]);
        let found = desk.call(&format!("import scan.sarif {flags}")).exits(0).json_lines();
        desk.write(
            "done.csv",
            format!(
                "id,label\n{},FP\n{},TP\n",
                found[0]["id"].as_str().unwrap(),
                found[1]["id"].as_str().unwrap()
            ),
        );
        fs::remove_file(desk.path("scan.labels.jsonl")).ok();
        desk.call(&format!("label scan.sarif --import done.csv {flags}")).exits(0);
        desk.write("repo/app.js", [shift, SAFE, FLAWED].concat());
        desk.write_lines("scan.sarif", [after]);
        let again = desk.call(&format!("import scan.sarif --labels scan.labels.jsonl {flags}"));
        Value::from_iter(again.json_lines().into_iter().map(|finding| finding["label"].clone()))
    };
    let scan = |lines: [u32; 2], [one, other]: [&'static str; 2]| {
        sarif([("app.js", lines[0], one), ("app.js", lines[1], other)])
    };
    // The harmless one moves to where the threat was.
    let (own, same, shift) = (["5d1e0c7a", "91b6f3a0"], ["0123abcd"; 2], "\n".repeat(6));
    assert_eq!(
        labels_after(scan([3, 9], own), scan([9, 15], own), &shift, ""),
        json!(["FP", "TP"])
    );
    assert_eq!(
        labels_after(scan([3, 9], same), scan([9, 15], same), &shift, "--source repo"),
        json!(["FP", "TP"])
    );
    assert_eq!(labels_after(scan([3, 9], same), scan([3, 15], same), "", ""), json!(["FP", null]));
}

#[test]
fn any_tool_is_scored_from_its_sarif_and_verdicts_go_back_into_it() {
    let desk = Desk::new();
    let mut other = sarif([("/src/lib/b.js", 20, "")]);
    other["runs"][0]["tool"]["driver"]["name"] = "Other".into();
    desk.write_lines("one.sarif", [sarif([("a.js", 3, "")])]);
    desk.write_lines("other.sarif", [other]);
    desk.write("known.csv", "type,file,line\nCWE-89,a.js,3\nsqli,lib/b.js,20\n");
    let scores = desk
        .call("score --reference known.csv --reports one.sarif --sast other.sarif --json")
        .exits(0)
        .json();
    let recall = |name: &str| scores["configs"][name]["by_location"]["recall"].clone();
    assert_eq!(["Scanner", "Other", "Scanner with Other"].map(recall), [50.0, 50.0, 100.0]);

    desk.call_with_store(&format!(
        "run one.sarif --model {MODEL} --mode verdict --prompt prompt.txt --threads 1 --out out"
    ))
    .exits(0);
    let mut log = desk.call("report out --into one.sarif").exits(0).json();
    let added = log["runs"][0]["results"][0]["properties"]
        .as_object_mut()
        .unwrap()
        .shift_remove("airgauge")
        .unwrap();
    assert_eq!(
        (&added["verdict"], log),
        (&desk.verdicts()[0]["verdict"], sarif([("a.js", 3, "")]))
    );
    desk.call("report out --into other.sarif").refuses(&["none of the run's findings"]);
    desk.call("report out --into one.sarif --out one.sarif").refuses(&["one of the inputs"]);
}
