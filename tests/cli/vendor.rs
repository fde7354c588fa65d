use serde_json::json;

use crate::{made::reply, support::Desk};

const HARMLESS: &str = r#"{"verdict": "FP", "confidence": 90, "priority": 5, "reason": "Signed."}"#;

#[test]
fn replies_become_a_vendor_run_with_its_cost_and_no_speed() {
    let desk = Desk::with_suite(6);
    let requests = desk.requests("");
    assert_eq!(
        (&requests[0]["url"], &requests[0]["body"]["model"]),
        (&json!("/v1/chat/completions"), &json!("large"))
    );
    assert_eq!(
        requests[0]["body"]["messages"],
        desk.call("prompts suite.jsonl").json_lines()[0]["messages"]
    );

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
    let first =
        desk.call("replies suite.jsonl --from first.jsonl --out out --json").exits(1).json();
    assert_eq!(
        (&first["counts"]["answered"], &first["run"]["errors"]),
        (&json!(2), &json!({"invalid_answer": 2, "vendor": 1}))
    );
    assert_eq!(
        (&first["run"]["sealed"], &first["speed"][0]["cost"]),
        (&json!(false), &json!(null))
    );

    desk.write_lines("rest.jsonl", requests[2..].iter().map(|request| reply(request, HARMLESS)));
    let all = "replies suite.jsonl --from first.jsonl --from rest.jsonl --out out --input-price 2 --cached-price 1 --output-price 10";
    assert!(desk.call(all).exits(0).page().contains("Cost 1.00 for 1,000 findings"));
    let run = desk.call("compare out --json").exits(0).json()["boards"][0]["runs"][0].take();
    assert_eq!(
        (&run["name"], &run["tier"], &run["speed"][0]["findings_per_hour"]),
        (&json!("large-1"), &json!("vendor"), &json!(null))
    );
    desk.call("calibrate out").refuses(&["no class probabilities"]);
}

#[test]
fn replies_to_something_else_are_refused_and_nothing_is_written() {
    let desk = Desk::with_suite(2);
    let requests = desk.requests("--prompt prompt.txt --repeats 2");
    let take = |flags: &str| {
        desk.call(&format!("replies suite.jsonl --from replies.jsonl --out out {flags}"))
    };
    let same = "--prompt prompt.txt --repeats 2";
    desk.write_lines("replies.jsonl", requests.clone());
    take(same).refuses(&["replies.jsonl, line 1", "response"]);
    let mut replies: Vec<_> = requests.iter().map(|request| reply(request, HARMLESS)).collect();
    desk.write_lines("replies.jsonl", replies.clone());
    take("--repeats 2").refuses(&["line 1", "custom_id"]);
    take("--prompt prompt.txt").refuses(&["line 2", "custom_id"]);
    desk.write_lines(
        "replies.jsonl",
        [replies[0].clone(), reply(&requests[0], &HARMLESS.replace("FP", "TP"))],
    );
    take(same).refuses(&["line 2", "another answer"]);
    replies[1]["response"]["body"]["model"] = json!("small-1");
    desk.write_lines("replies.jsonl", replies);
    take(same).refuses(&["large-1, small-1"]);
    assert!(!desk.path("out").exists());
    desk.call("prompts suite.jsonl --format openai-batch").refuses(&["--model"]);
}
