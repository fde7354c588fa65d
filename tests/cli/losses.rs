//! No command destroys work, and no input goes unread unnoticed.

use std::{collections::BTreeSet, fs, os::unix::process::CommandExt, process::Stdio};

use serde_json::json;

use crate::{
    made::said,
    stalls::signal,
    support::{Desk, Finished, MODEL, STORE, derived_model, sha256, wait_until},
};

/// Each way to write a file, up to its name. `bench` and the conversions take long.
pub const WRITERS: [&str; 11] = [
    "import suite.jsonl --out",
    "report run --format html --out",
    "calibrate run --out",
    "publish run --out",
    "bundle create --no-program --suite suite.jsonl --out",
    "label suite.jsonl --export",
    "sign --new-key",
    "bench suite.jsonl --model smollm2-135m:Q4_0 --prompt prompt.txt --mode verdict --threads 1 --time 0.1 --out",
    "models imatrix smollm2-135m:Q4_0 suite.jsonl --limit 1 --prompt prompt.txt --threads 1 --out",
    "models convert smollm2-135m --out",
    "models quantize smollm2-135m:Q4_0 --out",
];

pub fn with_run() -> Desk {
    let desk = Desk::with_labels([60, 0, 70]);
    desk.make_run("run", |_, label| said(label, if label == "FP" { 0.9 } else { 0.1 }));
    desk
}

pub fn files_in(desk: &Desk) -> BTreeSet<String> {
    let all = walkdir::WalkDir::new(desk.path("")).min_depth(1).into_iter().flatten();
    all.map(|entry| entry.path().strip_prefix(desk.path("")).unwrap().display().to_string())
        .collect()
}

#[test]
fn the_list_of_writers_has_every_command_that_writes_a_file() {
    let (desk, mut waiting, mut found) = (Desk::new(), vec![String::new()], 0);
    while let Some(command) = waiting.pop() {
        let help = desk.call(&format!("{command} --help")).exits(0).stdout;
        let listed =
            help.lines().skip_while(|line| !["Commands:", "Set up:"].contains(line)).skip(1);
        let names = listed
            .take_while(|line| !line.is_empty())
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        waiting.extend(
            names
                .filter(|name| !["", "help"].contains(name))
                .map(|name| format!("{command} {name}")),
        );
        if ["--out <FILE>", "--export <", "--new-key <", "--force"]
            .iter()
            .any(|flag| help.contains(flag))
        {
            assert!(WRITERS.iter().any(|writer| writer.starts_with(command.trim())), "{command}");
            found += 1;
        }
    }
    assert_eq!(found, WRITERS.len());
}

#[test]
fn no_writer_replaces_labels_sheets_keys_inputs_or_a_runs_files_unless_forced() {
    let desk = with_run();
    desk.call("sign --new-key site.key").exits(0);
    desk.write("labels.jsonl", "{\"id\":\"f1\",\"label\":\"TP\"}\n");
    desk.write("other.jsonl", "{\"id\":\"x\",\"label\":\"TP\",\"evidence\":\"x\"}\n");
    desk.write(
        "sheet.csv",
        "\u{feff}\"id\",\"label\",\"priority\",\"evidence\"\n\"f1\",\"TP\",\"\",\"x\"\n",
    );
    desk.write("notes.html", "<!doctype html><title>Mine</title>");
    let before = files_in(&desk);
    let own = ["run/verdicts.jsonl", "run/suite.jsonl", "run/run.json"];
    for file in
        ["labels.jsonl", "other.jsonl", "sheet.csv", "site.key", "suite.jsonl", "notes.html"]
            .into_iter()
            .chain(own)
    {
        let digest = sha256(&desk.path(file));
        for writer in WRITERS {
            desk.call_with_store(&format!("{writer} {file}")).refuses(&[file, "--force"]);
            assert_eq!(sha256(&desk.path(file)), digest, "{writer}");
        }
    }
    assert_eq!(files_in(&desk), before);
    for writer in &WRITERS[..7] {
        desk.write("mine", "mine");
        desk.call(&format!("{writer} mine --force")).exits(0);
        assert_ne!(fs::read(desk.path("mine")).unwrap(), b"mine");
        desk.call(&format!("{writer} run --force")).refuses(&["not a regular file"]);
    }
    // The same command may run again, as it does each night.
    let reports =
        ["md", "csv", "sarif"].map(|format| format!("report run --format {format} --out"));
    for (number, writer) in
        WRITERS[..5].iter().copied().chain(reports.iter().map(String::as_str)).enumerate()
    {
        (0..2).for_each(|_| drop(desk.call(&format!("{writer} again{number}")).exits(0)));
    }
    let sheet = fs::read_to_string(desk.path("again6")).unwrap();
    desk.write("again6", sheet.replacen("\"TP\"", "\"Inc\"", 1));
    desk.call("report run --format csv --out again6").refuses(&["1 label that would be lost"]);
    desk.call("report run --out r.pdf").refuses(&[".pdf", "--format"]);
    assert!(!desk.path("r.pdf").exists());
}

#[test]
fn every_writer_waits_for_another_and_an_interruption_leaves_nothing() {
    let desk = with_run();
    let (before, whole) = (files_in(&desk), sha256(&derived_model()));
    let start = |command: String| {
        let mut command = desk.command(&command);
        command.env("AIRGAUGE_HOME", &*STORE).stdout(Stdio::piped()).process_group(0);
        command.stderr(fs::File::create(desk.path("prompt.log")).unwrap()).spawn().unwrap()
    };
    let log = || fs::read_to_string(desk.path("prompt.log")).unwrap();
    let quantize = || start(format!("models quantize {MODEL} --out q.gguf"));
    let mut first = quantize();
    wait_until(|| files_in(&desk).iter().any(|name| name.ends_with(".unquantized")));
    let group = -(first.id() as i32);
    signal(group, libc::SIGSTOP);
    for writer in WRITERS {
        let mut second = start(format!("{writer} q.gguf"));
        wait_until(|| log().contains("Waiting for another"));
        second.kill().and_then(|()| second.wait()).unwrap();
    }
    signal(group, libc::SIGINT);
    signal(group, libc::SIGCONT);
    assert!(!first.wait().unwrap().success());
    assert_eq!(Vec::from_iter(files_in(&desk).difference(&before)), ["prompt.log"]);

    let mut codes = [quantize(), quantize()].map(|mut each| each.wait().unwrap().code());
    codes.sort();
    assert_eq!((codes, sha256(&desk.path("q.gguf"))), ([Some(0), Some(2)], whole));
}

#[test]
fn input_that_was_not_read_whole_makes_an_incomplete_run_unless_it_is_accepted() {
    let desk = Desk::new();
    let sarif = |succeeded: bool, results: usize| {
        let results = vec![json!({"ruleId": "r", "message": {"text": "m"}}); results];
        json!({"version": "2.1.0", "runs": [{"invocations": [{"executionSuccessful": succeeded}], "results": results}]})
    };
    let line = "Aug 3 10:00:00 pc THOR: Alert: MODULE: Filescan MESSAGE: Found FILE: /tmp/evil OWNER: root";
    desk.write_lines("failed", [sarif(false, 0)]);
    desk.write_lines("partly", [sarif(false, 1)]);
    desk.write_lines("folder/a.sarif", [sarif(true, 1)]);
    desk.write("folder/b.sarif.gz", b"\x1f\x8b\x08");
    desk.write("cut", format!("{line}\n{}", &line[..line.len() - 14]));
    desk.write("old.jsonl", "{\"id\":\"x\",\"evidence\":\"x\"}\n");
    let run = |input: &str, flags: &str| {
        desk.call_with_store(&format!("run {input} --model {MODEL} --prompt prompt.txt --mode verdict --threads 1 --out {input}.run {flags}"))
    };
    for (input, cause) in [
        ("failed", "FAILED"),
        ("partly", "FAILED"),
        ("folder", "b.sarif.gz"),
        ("cut", "line 2, is cut"),
    ] {
        assert!(
            desk.call(&format!("import {input} --out old.jsonl")).exits(1).stderr.contains(cause)
        );
        assert_eq!(desk.lines("old.jsonl")[0]["id"], "x");
        desk.call(&format!("prompts {input}")).exits(1);
        let page = run(input, "").exits(1).page();
        assert!(
            ["INCOMPLETE", cause, "--skip-bad"].iter().all(|part| page.contains(part)),
            "{page}"
        );
        desk.call(&format!("publish {input}.run --out {input}.json")).exits(0);
        let published = desk.call(&format!("compare {input}.json --json")).json();
        assert_eq!(published["boards"][0]["runs"][0]["complete"], false);

        run(input, "--skip-bad").exits(0);
        desk.call(&format!("score {input}.run")).exits(0);
        assert!(
            desk.call(&format!("report {input}.run --format md"))
                .exits(0)
                .stdout
                .contains("accepts")
        );
    }
    assert_eq!(desk.lines("cut.run/suite.jsonl")[1]["unseen"], "cut_record");

    desk.write("whole", format!("{line}\n{}", line.replace("evil", "other")));
    run("whole", "").exits(0);
    desk.write_lines("clean", [sarif(true, 0)]);
    assert!(run("clean", "").exits(0).page().contains("complete, 0 of 0 answers, network sealed"));
    for command in
        ["score clean.run", "report clean.run --format sarif", "report clean.run", "prompts clean"]
    {
        desk.call(command).exits(0);
    }
}

#[test]
fn one_damaged_line_or_manifest_is_named_and_blocks_nothing_else() {
    let desk = Desk::with_suite(3);
    desk.run("--mode verdict").exits(0);
    let text = fs::read_to_string(desk.path("out/verdicts.jsonl")).unwrap();
    desk.write("out/verdicts.jsonl", text.replacen("\"repeat\"", "\0\0", 1));
    assert!(desk.call("score out").exits(1).page().contains("verdicts.jsonl, line 1 is damaged"));
    assert_eq!(desk.run("--mode verdict --json").exits(0).json()["counts"]["answered"], 3);

    desk.write("home/models/a--b/manifest.json", "{\"form");
    desk.write("home/models/c--d/c.gguf", "");
    let file = json!({"sha256": sha256(&desk.path("home/models/c--d/c.gguf")), "bytes": 0});
    desk.write_lines(
        "home/models/c--d/manifest.json",
        [json!({"format": 1, "repository": "c/d", "files": {"c.gguf": file}})],
    );
    for (command, code) in
        [("models list", 0), ("models verify", 1), ("models fit", 0), ("doctor --json", 0)]
    {
        let Finished { stdout, stderr, .. } = desk.call(command).exits(code);
        assert!((stderr + &stdout).contains("a--b/manifest.json"), "{command}");
        assert!(
            stdout.contains(if command.starts_with("doctor") { "1 model" } else { "c.gguf" }),
            "{stdout}"
        );
    }
}

#[test]
fn no_command_breaks_a_signature() {
    let desk = with_run();
    desk.call("calibrate run --out policy.json").exits(0);
    desk.call("sign --new-key site.key").exits(0);
    desk.call("sign run --key site.key").exits(0);
    desk.write("new.csv", "id,label\nf0,Inc\n");
    let scored = desk.call("score run --labels new.csv --json").exits(0);
    assert!(scored.stderr.contains("not saved") && scored.json()["run"]["labels_changed"] == 1);
    for command in [
        "report run --out run/r.html",
        "label run --spot-check --import new.csv",
        "import suite.jsonl --out run/x",
    ] {
        desk.call(command).refuses(&["is signed"]);
    }
    desk.call("verify run --key site.pub").exits(0);

    desk.run("--mode verdict --limit 2").exits(0);
    desk.call("sign out --key site.key").exits(0);
    desk.run("--mode verdict --limit 2").exits(0);
    desk.run("--mode verdict --limit 2 --labels new.csv").refuses(&["is signed"]);
    desk.call("verify out --key site.pub").exits(0);
}
