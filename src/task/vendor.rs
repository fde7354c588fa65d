//! Writes and reads the triage task as files of OpenAI's Batch API, which other vendors take too.

use serde_json::{Value, json};

use super::{Prompt, Question};
use crate::{
    digest,
    record::{AnswererId, Failure, FailureKind, Outcome, Record, Tokens},
    suite::{Answer, Class},
};

/// All that is asked of the model, apart from the findings.
#[derive(Debug)]
pub struct VendorBatch {
    pub prompt: Prompt,
    pub repeats: u32,
    /// The temperature is optional, since some models refuse a request that sets one.
    pub temperature: Option<f64>,
}

impl VendorBatch {
    pub fn answerer(&self, model: &str) -> AnswererId {
        AnswererId::Vendor {
            model: model.to_owned(),
            prompt_sha256: self.prompt.sha256(),
            task_version: super::triage::VERSION,
            repeats: self.repeats,
            temperature: self.temperature,
        }
    }

    /// A digest of what was asked, so that no reply can pass for one to another finding or prompt.
    pub fn custom_id(&self, question: &Question, repeat: u32) -> String {
        let asked = json!([self.prompt.sha256(), self.temperature, question.id, question.evidence]);
        format!("{}-{repeat}", &digest::of_json(asked)[..32])
    }

    pub fn request(&self, model: &str, question: &Question, repeat: u32) -> Value {
        let percent = json!({"type": "integer", "minimum": 0, "maximum": 100});
        let schema = json!({
         "type": "object",
         "properties": {
          "verdict": {"type": "string", "enum": Class::ALL},
          "confidence": percent,
          "priority": percent,
          "reason": {"type": "string"},
         },
         "required": ["verdict", "confidence", "priority", "reason"],
         "additionalProperties": false,
        });
        let format = json!({"type": "json_schema", "json_schema": {"name": "triage", "strict": true, "schema": schema}});
        let mut body = json!({"model": model, "messages": self.prompt.messages(&question.evidence), "response_format": format});
        if let Some(temperature) = self.temperature {
            body["temperature"] = temperature.into();
        }
        json!({"custom_id": self.custom_id(question, repeat), "method": "POST", "url": "/v1/chat/completions", "body": body})
    }
}

/// The record of one line of a batch's output or error file.
pub fn record(id: &str, repeat: u32, reply: &Value) -> Record {
    let tokens = tokens(&reply["response"]["body"]["usage"]);
    let outcome = answer(reply).map_or_else(Outcome::Failure, Outcome::from);
    Record { tokens, ..Record::new(id, repeat, outcome) }
}

fn answer(reply: &Value) -> Result<Answer, Failure> {
    let status = &reply["response"]["status_code"];
    let body = &reply["response"]["body"];
    let message = &body["choices"][0]["message"];
    let ending = &body["choices"][0]["finish_reason"];
    let refusal = [&reply["error"], &body["error"], &message["refusal"]]
        .into_iter()
        .find(|cause| !cause.is_null() && **cause != "");
    if let Some(cause) = refusal {
        let text = cause["message"]
            .as_str()
            .or(cause.as_str())
            .map_or_else(|| cause.to_string(), String::from);
        return Err(Failure::new(FailureKind::Vendor, text));
    }
    let code = status.as_f64().or_else(|| status.as_str()?.parse().ok());
    if !status.is_null() && code != Some(200.0) {
        return Err(Failure::new(FailureKind::Vendor, format!("the status is {status}")));
    }
    let invalid = |cause: String| {
        Failure::new(FailureKind::InvalidAnswer, format!("the answer is not valid: {cause}"))
    };
    if *ending == "length" || *ending == "content_filter" {
        return Err(invalid(format!("it was cut off, for the reason {ending}")));
    }
    let text =
        message["content"].as_str().ok_or_else(|| invalid("it has no text".to_owned()))?.trim();
    // Vendors that ignore the schema send a Markdown block.
    let fenced = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    let json = fenced.map_or(text, |text| text.trim_start_matches("json").trim());
    Answer::of_reply(json).map_err(invalid)
}

fn tokens(usage: &Value) -> Option<Tokens> {
    let count = |count: &Value| {
        count.as_u64().filter(|count| *count <= u32::MAX.into()).map(|count| count as usize)
    };
    let prompt = count(&usage["prompt_tokens"])?;
    let written = count(&usage["completion_tokens"])?;
    let reused = count(&usage["prompt_tokens_details"]["cached_tokens"]).unwrap_or(0).min(prompt);
    let thinking =
        count(&usage["completion_tokens_details"]["reasoning_tokens"]).unwrap_or(0).min(written);
    Some(Tokens {
        prompt,
        prefilled: prompt - reused,
        reused,
        sampled: written - thinking,
        forced: 0,
        thinking,
    })
}
