//! Tests audits with a scripted engine: packed answers, agents, their tools, and a project's parts.

use std::cell::RefCell;

use proptest::prelude::*;

use super::{tools::Call, *};
use crate::{
    engine::{
        Engine, Feed, Limits, Sequence,
        stand_in::{Bytes, MARKER},
    },
    project::{Excerpt, Place, Report},
    record::{CutOff, Mode, Strategy, TaskSettings},
    testing::{seeded, shared_data},
};

/// Like Qwen's template, this one ends a prompt with text that no earlier turn has.
const TEMPLATE: &str = "{% for message in messages %}{{ message.role }}: {{ message.content }}<end>{% endfor %}assistant: (now) ";
const FINDING: &str =
    r#"{"type": "xss", "file": "a.js", "line": 2, "severity": "low", "description": "x"}"#;
const READ: &str = r#"{"tool": "read", "path": "a.js", "line": 1}"#;

fn project(files: &[(&str, &str)]) -> View {
    let file = |(path, text): &(&str, &str)| Excerpt::whole((*path).to_owned(), (*text).to_owned());
    View { files: files.iter().map(file).collect(), sast: Vec::new() }
}

/// An engine that says, a byte at a time, what its script gives for the turn.
struct Scripted {
    script: fn(usize) -> String,
    texts: Vec<Vec<u8>>,
    row: Vec<f32>,
}

impl Engine for Scripted {
    fn limits(&self) -> Limits {
        Limits::new(3, 1, 999)
    }

    fn step(&mut self, feeds: &[Feed]) -> Result<Vec<&[f32]>> {
        let text = &mut self.texts[feeds[0].sequence];
        text.extend(feeds[0].tokens.iter().map(|token| *token as u8));
        let text = String::from_utf8_lossy(text);
        let wanted = (self.script)(text.matches("assistant: ").count());
        let said = text.rsplit("(now) ").next().unwrap();
        self.row = vec![0.0; MARKER as usize + 1];
        // If the model was made to leave its script, it ends the list of findings.
        let next_byte = wanted.strip_prefix(said).and_then(|rest| rest.bytes().next());
        self.row[next_byte.unwrap_or(b']') as usize] = 9.0;
        Ok(Vec::from_iter(feeds[0].wants_logits.then_some(&self.row[..])))
    }

    fn copy_sequence(&mut self, from: Sequence, to: Sequence) {
        self.texts[to] = self.texts[from].clone();
    }

    fn drop_sequence(&mut self, sequence: Sequence) -> Result<()> {
        self.texts[sequence].clear();
        Ok(())
    }
}

fn auditor(tokenizer: Bytes, template: &str, strategy: Strategy, context: usize) -> Auditor {
    let audit = AuditSettings { strategy, context, max_turns: 6, shows_sast: false };
    let task = TaskSettings::Audit { audit };
    let settings = Settings { task, max_answer_tokens: 400, ..crate::task::settings(Mode::Full) };
    let prompt = Prompt::named(Prompt::name_for(strategy)).unwrap();
    Auditor::new(Arc::new(tokenizer), template, &prompt, &settings).unwrap()
}

fn audit(strategy: Strategy, context: usize, script: fn(usize) -> String) -> Record {
    let auditor = auditor(Bytes::default(), TEMPLATE, strategy, context);
    let engine = Scripted { script, texts: vec![Vec::new(); 3], row: Vec::new() };
    let code = project(&[("a.js", &"let a = '<end>';\n".repeat(40))]);
    let question = Question::new("p", serde_json::to_string(&code).unwrap(), vec![1]);
    let mut scheduler = Scheduler::new(Box::new(engine), auditor.prefix.clone()).unwrap();
    let records = RefCell::new(Vec::new());
    auditor
        .answer(&mut scheduler, &mut [question].into_iter(), &|record| {
            records.borrow_mut().push(record)
        })
        .unwrap();
    let [record] = records.into_inner().try_into().unwrap();
    record
}

#[test]
fn a_packed_answer_that_loops_or_runs_on_keeps_its_whole_findings() {
    let outcome = |script| {
        let record = audit(Strategy::Pack, 9000, script);
        (record.reports().unwrap().len(), record.cut_off())
    };
    assert_eq!(outcome(|_| r#"{"findings": []}"#.to_owned()), (0, None));
    assert_eq!(outcome(|_| format!(r#"{{"findings": [{FINDING}, {FINDING}]}}"#)), (2, None));
    assert_eq!(
        outcome(|_| format!(r#"{{"findings": [{}"#, [FINDING; 99].join(", "))).1,
        Some(CutOff::Loop)
    );
    let endless = |_| {
        format!(
            r#"{{"findings": [{}"#,
            Vec::from_iter((1..99).map(|line| FINDING.replace('2', &line.to_string()))).join(", ")
        )
    };
    assert_eq!(outcome(endless), (4, Some(CutOff::AnswerTokens)));
    assert_eq!(
        audit(Strategy::Pack, 2400, |_| String::new()).failure().map(|failure| failure.kind),
        Some(FailureKind::TooLong)
    );
}

#[test]
fn an_agent_reads_reports_and_prefills_no_turn_twice() {
    let script = |turn| {
        if turn == 1 {
            READ.to_owned()
        } else {
            format!(r#"{{"tool": "report", "findings": [{FINDING}]}}"#)
        }
    };
    let record = audit(Strategy::Agent, 9000, script);
    let turns = record.transcript.clone().unwrap();
    let tokens = record.tokens.unwrap();
    assert_eq!(
        (record.reports().unwrap()[0].place.to_string(), record.cut_off()),
        ("a.js:2".to_owned(), None)
    );
    assert!(
        turns[0].told.contains("a.js (40 lines)")
            && turns[0].said == READ
            && turns[1].told.contains("40|let a")
    );
    // Each marker in the code takes five more bytes when it is escaped.
    let told = turns.iter().map(|turn| turn.told.len()).sum::<usize>() + READ.len() + 40 * 5;
    assert!((told..told + 80).contains(&tokens.prefilled), "{tokens:?}, {told}");
}

#[test]
fn an_agent_that_loops_or_spends_a_budget_is_made_to_report() {
    let outcome = |context, script| {
        let record = audit(Strategy::Agent, context, script);
        let turns = record.transcript.clone().unwrap();
        assert!(
            turns.last().unwrap().told.ends_with("findings now.") && record.reports() == Some(&[])
        );
        (turns.len(), record.cut_off().unwrap())
    };
    let onward = |turn: usize| READ.replace('1', &turn.to_string());
    assert_eq!(outcome(20_000, |_| READ.to_owned()), (4, CutOff::Loop));
    assert_eq!(outcome(20_000, onward), (6, CutOff::Turns));
    assert_eq!(outcome(4000, onward), (3, CutOff::Context));
    assert_eq!(
        outcome(20_000, |_| READ.replace("a.js", &"\\\"".repeat(200))),
        (2, CutOff::AnswerTokens)
    );
}

#[test]
fn real_templates_leave_an_agent_its_cache() {
    let Some(folder) = shared_data("templates") else { return };
    for name in ["qwen3.5", "gemma-4", "gpt-oss", "ministral-3", "llama-3.1"] {
        let template = std::fs::read_to_string(folder.join(format!("{name}.jinja"))).unwrap();
        let auditor = auditor(Bytes::default(), &template, Strategy::Agent, 20_000);
        let code = Arc::new(project(&[("a.js", "1\n")]));
        let first = auditor.turn(Conversation::new("p", 1, code.clone())).ok().unwrap();
        let second = auditor.prompt(&[&agent::first_message(&code), READ, "1|1"]).unwrap();
        let kept = first.kept.unwrap();
        assert!(
            second.starts_with(&first.prompt[..kept]) && first.prompt.len() - kept < 60,
            "{name}"
        );
    }
}

#[test]
fn tools_stay_in_the_project_and_within_their_bounds() {
    let long = "a".repeat(900) + "\n";
    let mut code = project(&[("lib/a.js", "one\ntwo\n"), ("long.js", &long.repeat(200))]);
    let call = |code: &View, json: serde_json::Value| {
        serde_json::from_value::<Call>(json).unwrap().turn(code).told
    };
    let read = |path: &str, line: usize| {
        call(&code, serde_json::json!({"tool": "read", "path": path, "line": line}))
    };
    assert_eq!(read("./lib/a.js", 2), "=== lib/a.js (lines 2-2 of 2) ===\n2|two\n");
    for path in
        ["../Cargo.toml", "Cargo.toml", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), "lib"]
    {
        assert!(read(path, 1).starts_with("Error: the project has no file"));
    }
    assert!(
        read("lib/a.js", 3).contains("has 2 lines")
            && read("long.js", 1).contains("lines 1-4 of 200")
    );
    let search =
        |pattern: &str| call(&code, serde_json::json!({"tool": "search", "pattern": pattern}));
    assert_eq!(search(r"(?i)\bTW"), "lib/a.js:2|two\n");
    assert_eq!(search("(a+)+b"), "No line matches.\n");
    assert!(search("a").len() < 4100 && search("a").ends_with("more are not shown]\n"));
    assert!(
        ["(", "((a{99}){99}){99}", "a[ab]{40}c"]
            .map(search)
            .iter()
            .all(|result| result.contains("too costly"))
    );

    code.files.extend(
        (0..5000).flat_map(|number| project(&[(&format!("many/{number}.js"), "1\n")]).files),
    );
    let list = |path: &str| call(&code, serde_json::json!({"tool": "list", "path": path}));
    assert_eq!(list("."), "lib/ (1 files)\nlong.js (200 lines)\nmany/ (5000 files)\n");
    assert!(list("many/").len() < 4100 && list("..").starts_with("Error"));
}

#[test]
fn the_released_prompts_change_only_under_a_new_version() {
    let digests = [Strategy::Pack, Strategy::Agent].map(|strategy| {
        Prompt::named(Prompt::name_for(strategy)).unwrap().sha256()[..12].to_owned()
    });
    assert_eq!(digests, ["dd395ec51e1a", "22b739f50e3b"]);
}

#[test]
fn a_line_that_is_longer_than_a_part_is_shown_whole_and_can_be_searched() {
    let line = String::from_iter((0..3000).map(|number| format!("é{number};"))) + "eval(q)";
    let code = project(&[("a.js", &format!("one\n{line}\nthree\n"))]);
    let auditor = auditor(Bytes::default(), TEMPLATE, Strategy::Pack, 6000);
    let parts = auditor.parts(code.clone()).views;
    assert!(parts.len() > 3 && parts.iter().all(|(part, _)| auditor.first_prompt(part).is_ok()));
    let shown = String::from_iter(parts.iter().map(|(part, _)| listing::whole(part)));
    assert!(
        line.split_inclusive(';').all(|piece| shown.contains(piece)) && shown.contains("3|three")
    );
    assert!(Call::Search { pattern: "eval".to_owned() }.turn(&code).told.ends_with("eval(q)\n"));
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn parts_fit_overlap_and_leave_out_no_line_or_scanner_result(
        files in prop::collection::vec(prop::collection::vec(0..30usize, 1..150), 1..5),
    ) {
        let auditor = auditor(Bytes::default(), TEMPLATE, Strategy::Pack, 3200);
        let texts: Vec<String> = files.iter().map(|lines| lines.iter().map(|length| "x".repeat(*length) + "\n").collect()).collect();
        let mut code = project(&["a", "b", "c", "d"].into_iter().zip(texts.iter().map(String::as_str)).collect::<Vec<_>>());
        code.sast.push(Report { place: Place { file: "a".to_owned(), line: Some(70) }, ..Report::default() });
        let lines = |view: &View| -> Vec<_> {
            view.files.iter().flat_map(|file| file.numbered().map(|(number, line)| (file.path.clone(), number, line.len()))).collect()
        };
        let parts: Vec<View> = auditor.parts(code.clone()).views.into_iter().map(|(part, _)| part).collect();
        prop_assert!(parts.iter().all(|part| auditor.first_prompt(part).is_ok()));
        prop_assert!(parts.windows(2).all(|pair| lines(&pair[0]).contains(&lines(&pair[1])[0])));
        prop_assert!(parts.iter().any(|part| part.sast == code.sast));
        let shown: std::collections::BTreeSet<_> = parts.iter().flat_map(lines).collect();
        prop_assert_eq!(Vec::from_iter(shown), lines(&code));
    }
}
