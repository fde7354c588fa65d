//! Real weights with a template and a marker that make them a model which thinks.

use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Desk, Finished, assert_contains};

const TEMPLATE: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\r\n{{ m.content }}<|im_end|>\r\n\
    {% endfor %}<|im_start|>assistant\r\n<think>";

fn with_thinking_model() -> Desk {
    let desk = Desk::with_checkpoint("tokenizer.json", |json| {
        let renamed = json.to_string().replace("<issue_comment>", "</think>");
        *json = serde_json::from_str(&renamed).unwrap();
    });
    desk.write("template.jinja", TEMPLATE);
    desk
}

fn run(desk: &Desk, flags: &str) -> Finished {
    desk.run_own(&format!("--model own --template template.jinja {flags}"))
}

/// What each engine answered with a budget of 6 tokens for its thought.
struct Answers {
    llama_cpp: Value,
    candle: Value,
    /// The summary of llama.cpp's run.
    summary: Value,
}

static ANSWERS: LazyLock<Answers> = LazyLock::new(|| {
    let desk = with_thinking_model();
    let summary = run(&desk, "--thinking 6 --out out").exits(0).json();
    run(&desk, "--thinking 6 --out candle --engine candle --mode verdict").exits(0);
    Answers {
        llama_cpp: desk.verdicts().remove(0),
        candle: desk.lines("candle/verdicts.jsonl").remove(0),
        summary,
    }
});

#[test]
fn a_budget_closes_the_thought() {
    assert_eq!(ANSWERS.llama_cpp["thinking_cut"], true);
    assert_eq!(ANSWERS.llama_cpp["tokens"]["thinking"], 6);
    assert_contains(&ANSWERS.summary["notes"].to_string(), "1 thought reached the budget of 6");
}

#[test]
fn the_grammar_binds_after_the_thought() {
    assert!(ANSWERS.llama_cpp["reason"].is_string(), "{}", ANSWERS.llama_cpp);
}

#[test]
fn both_engines_think_alike() {
    assert_eq!(ANSWERS.llama_cpp["thinking"], ANSWERS.candle["thinking"]);
    assert_eq!(ANSWERS.llama_cpp["verdict"], ANSWERS.candle["verdict"]);
}

#[test]
fn a_thought_is_timed_as_a_part_of_its_answer() {
    let timing = &ANSWERS.llama_cpp["timing"];
    let seconds = |key: &str| timing[key].as_f64().unwrap();
    assert!(0.0 < seconds("thinking_s"), "{timing}");
    assert!(seconds("thinking_s") < seconds("active_s"), "{timing}");
    assert!(seconds("first_token_s") < seconds("verdict_s"), "{timing}");
    assert!(seconds("verdict_s") < seconds("latency_s"), "{timing}");
}

/// The cases share one desk, because each desk converts the weights anew.
#[test]
fn thinking_that_cannot_be_done_as_asked_is_refused() {
    let desk = with_thinking_model();
    run(&desk, "--thinking 6 --out out").exits(0);
    run(&desk, "--thinking off --out out").refuses(&["the setting thinking (was 6, now none)"]);
    run(&desk, "--thinking on --context 2000 --out other")
        .refuses(&["--thinking a smaller budget"]);
    desk.run_own("--model own --thinking on --out other").refuses(&["no place for a thought"]);
    desk.write("template.jinja", "{% if %}");
    run(&desk, "--out other").refuses(&["chat template failed"]);
}
