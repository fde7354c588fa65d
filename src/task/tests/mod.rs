mod families;
mod prompts;
mod real_weights;

use serde_json::Value;

use super::Question;

fn question(id: &str, evidence: &Value, repeats: u32) -> Question {
    Question { id: id.to_owned(), evidence: evidence.to_string(), repeats: (1..=repeats).collect() }
}
