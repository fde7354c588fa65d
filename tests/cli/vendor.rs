//! Batches of requests for a vendor's API, and the runs that its replies become.

use serde_json::{Value, json};

use crate::{
    made::reply,
    support::{Desk, assert_contains},
};

const HARMLESS: &str = r#"{"verdict": "FP", "confidence": 90, "priority": 5, "reason": "Signed."}"#;

#[test]
fn a_request_holds_the_messages_that_a_local_model_gets() {
    let desk = Desk::with_suite(6);
    let request = &desk.requests("")[0];
    assert_eq!(request["url"], "/v1/chat/completions");
    assert_eq!(request["body"]["model"], "large");
    assert_eq!(
        request["body"]["messages"],
        desk.call("prompts suite.jsonl").json_lines()[0]["messages"]
    );
}

/// Writes replies to six requests. `first.jsonl` has two sound answers, two invalid ones and an
/// error, out of order. `rest.jsonl` has sound answers to all but the first two requests.
fn with_two_batches() -> Desk {
    let desk = Desk::with_suite(6);
    let requests = desk.requests("");
    let mut cut = reply(&requests[2], HARMLESS);
    cut["response"]["body"]["choices"][0]["finish_reason"] = json!("length");
    let expired = json!({"custom_id": requests[3]["custom_id"], "response": null, "error": {"message": "expired"}});
    desk.write_lines(
        "first.jsonl",
        [
            expired,
            cut,
            reply(&requests[4], "It is FP."),
            reply(&requests[1], &format!("```json\n{HARMLESS}\n```")),
            reply(&requests[0], HARMLESS),
        ],
    );
    desk.write_lines("rest.jsonl", requests[2..].iter().map(|request| reply(request, HARMLESS)));
    desk
}

const FIRST_BATCH: &str = "replies suite.jsonl --from first.jsonl --out out --json";
const BOTH_BATCHES: &str = "replies suite.jsonl --from first.jsonl --from rest.jsonl --out out \
    --input-price 2 --cached-price 1 --output-price 10";

#[test]
fn a_reply_with_no_sound_answer_is_an_error() {
    let summary = with_two_batches().call(FIRST_BATCH).exits(1).json();
    assert_eq!(summary["counts"]["answered"], 2);
    assert_eq!(summary["run"]["errors"], json!({"invalid_answer": 2, "vendor": 1}));
}

#[test]
fn a_vendor_run_is_not_sealed() {
    assert_eq!(with_two_batches().call(FIRST_BATCH).exits(1).json()["run"]["sealed"], false);
}

#[test]
fn a_vendor_run_has_a_cost_once_it_is_given_prices() {
    let desk = with_two_batches();
    assert_eq!(desk.call(FIRST_BATCH).exits(1).json()["speed"][0]["cost"], Value::Null);
    assert_contains(&desk.call(BOTH_BATCHES).exits(0).page(), "Cost 1.00 for 1,000 findings");
}

#[test]
fn a_vendor_run_is_compared_with_no_speed() {
    let desk = with_two_batches();
    desk.call(BOTH_BATCHES).exits(0);
    let run = &desk.call("compare out --json").exits(0).json()["boards"][0]["runs"][0];
    assert_eq!(run["name"], "large-1");
    assert_eq!(run["tier"], "vendor");
    assert_eq!(run["speed"][0]["findings_per_hour"], Value::Null);
}

#[test]
fn a_vendor_run_gets_no_certificate() {
    let desk = with_two_batches();
    desk.call(BOTH_BATCHES).exits(0);
    desk.call("calibrate out --close-unfamiliar").refuses(&["no class probabilities"]);
}

const REQUEST_FLAGS: &str = "--prompt prompt.txt --repeats 2";

fn sound_replies(desk: &Desk) -> Vec<Value> {
    desk.requests(REQUEST_FLAGS).iter().map(|request| reply(request, HARMLESS)).collect()
}

/// Checks that `replies` refuses these lines, and writes nothing.
#[track_caller]
fn assert_refused(desk: &Desk, lines: Vec<Value>, flags: &str, parts: &[&str]) {
    desk.write_lines("replies.jsonl", lines);
    desk.call(&format!("replies suite.jsonl --from replies.jsonl --out out {flags}"))
        .refuses(parts);
    assert!(!desk.path("out").exists());
}

#[test]
fn requests_are_refused_in_place_of_replies() {
    let desk = Desk::with_suite(2);
    let requests = desk.requests(REQUEST_FLAGS);
    assert_refused(&desk, requests, REQUEST_FLAGS, &["replies.jsonl, line 1", "response"]);
}

#[test]
fn replies_to_another_prompt_are_refused() {
    let desk = Desk::with_suite(2);
    assert_refused(&desk, sound_replies(&desk), "--repeats 2", &["line 1", "custom_id"]);
}

#[test]
fn replies_to_more_repeats_are_refused() {
    let desk = Desk::with_suite(2);
    assert_refused(&desk, sound_replies(&desk), "--prompt prompt.txt", &["line 2", "custom_id"]);
}

#[test]
fn two_different_replies_to_one_request_are_refused() {
    let desk = Desk::with_suite(2);
    let request = &desk.requests(REQUEST_FLAGS)[0];
    let replies = vec![reply(request, HARMLESS), reply(request, &HARMLESS.replace("FP", "TP"))];
    assert_refused(&desk, replies, REQUEST_FLAGS, &["line 2", "another answer"]);
}

#[test]
fn replies_of_two_models_are_refused() {
    let desk = Desk::with_suite(2);
    let mut replies = sound_replies(&desk);
    replies[1]["response"]["body"]["model"] = json!("small-1");
    assert_refused(&desk, replies, REQUEST_FLAGS, &["large-1, small-1"]);
}

#[test]
fn a_batch_of_requests_needs_a_model() {
    Desk::with_suite(2).call("prompts suite.jsonl --format openai-batch").refuses(&["--model"]);
}
