//! Run directories with answers of a test's choosing.

use serde_json::{Value, json};

use crate::support::Desk;

const TEMPLATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/runs/format-2");

/// The time, in seconds since 1970, so many hours after the midnight at which made histories begin.
pub fn hour(hours: usize) -> usize {
    1_749_945_600 + 3600 * hours
}

/// Reads the first JSON value in a file of the stored run that serves as a template.
fn template(file: &str) -> Value {
    let bytes = std::fs::read(format!("{TEMPLATE}/{file}")).unwrap();
    serde_json::Deserializer::from_slice(&bytes).into_iter().next().unwrap().unwrap()
}

/// Makes a vendor's successful reply to one request of a batch.
pub fn reply(request: &Value, content: &str) -> Value {
    let usage = json!({"prompt_tokens": 400, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 300}});
    let body = json!({"model": "large-1", "choices": [{"message": {"content": content, "refusal": null}, "finish_reason": "stop"}], "usage": usage});
    json!({"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}, "error": null})
}

/// Makes a verdict that gives the class FP the probability `fp`.
pub fn said(verdict: &str, fp: f64) -> Value {
    json!({"verdict": verdict, "confidence": 80.0, "probabilities": {"TP": 1.0 - fp, "Inc": 0.0, "FP": fp}})
}

/// The evidence of a harmless alert that recurs.
pub fn routine(hours: usize) -> Value {
    json!({"rule": "r", "host": "web", "time": hour(hours), "file": "backup.sh"})
}

impl Desk {
    /// Makes a suite with `counts` findings labelled TP, Inc and FP, in that order. Each finding is
    /// a separate case.
    pub fn with_labels(counts: [usize; 3]) -> Self {
        let labels = ["TP", "Inc", "FP"]
            .into_iter()
            .zip(counts)
            .flat_map(|(label, count)| vec![label; count]);
        let desk = Self::new();
        desk.write_lines("suite.jsonl", labels.enumerate().map(|(id, label)| json!({"id": format!("f{id}"), "evidence": {"rule": "r", "file": format!("{id}.exe")}, "label": label})));
        desk
    }

    /// Like `with_labels`, but each finding names its case, as a certificate needs. None has a
    /// precedent, and the harmless ones are named unlike the others.
    pub fn with_cases(counts: [usize; 3]) -> Self {
        let desk = Self::with_labels(counts);
        desk.edit_lines("suite.jsonl", |finding| {
            finding["case"] = finding["id"].clone();
            if finding["label"] == "FP" {
                finding["evidence"]["file"] = finding["id"].clone();
            }
        });
        desk
    }

    /// Like `with_cases`, but the findings come an hour apart, and the harmless ones are all
    /// `routine`. Three of those make a precedent.
    pub fn with_history(counts: [usize; 3]) -> Self {
        let desk = Self::with_cases(counts);
        let mut hours = 0..;
        desk.edit_lines("suite.jsonl", |finding| {
            let mut evidence = routine(hours.next().unwrap());
            if finding["label"] != "FP" {
                evidence["file"] = finding["evidence"]["file"].take();
            }
            finding["evidence"] = evidence;
        });
        desk
    }

    pub fn requests(&self, flags: &str) -> Vec<Value> {
        self.call(&format!("prompts suite.jsonl --format openai-batch --model large {flags}"))
            .exits(0)
            .json_lines()
    }

    pub fn edit(&self, file: &str, change: impl FnOnce(&mut Value)) {
        let mut value = self.read_json(file);
        change(&mut value);
        self.write_lines(file, [value]);
    }

    pub fn edit_lines(&self, file: &str, change: impl FnMut(&mut Value)) {
        let mut lines = self.lines(file);
        lines.iter_mut().for_each(change);
        self.write_lines(file, lines);
    }

    /// Writes a local run of the desk's suite. `answer` gets each finding's place and label.
    pub fn make_run(&self, name: &str, answer: impl Fn(usize, &str) -> Value) {
        // One verdict makes the folder, with the digests that only airgauge can compute.
        self.write_lines(
            "one.jsonl",
            [json!({"id": self.lines("suite.jsonl")[0]["id"], "verdict": null})],
        );
        self.call(&format!("replies suite.jsonl --verdicts one.jsonl --model any --out {name}"))
            .exits(1);
        let local = template("run.json");
        let timing = template("verdicts.jsonl")["timing"].take();
        self.edit(&format!("{name}/run.json"), |run| {
            let suite = run["identity"]["suite_sha256"].take();
            for key in ["identity", "model", "prompt"] {
                run[key] = local[key].clone();
            }
            run["identity"]["suite_sha256"] = suite;
            run["identity"]["weights_sha256"] = json!(name);
            run["model"]["name"] = json!(name);
            run["model"]["smoke_test"] = json!(false);
        });
        self.write_lines(&format!("{name}/segments.jsonl"), [template("segments.jsonl")]);
        let records = self.lines("suite.jsonl").into_iter().enumerate().map(|(place, finding)| {
            let mut record = answer(place, finding["label"].as_str().unwrap_or(""));
            record["id"] = finding["id"].clone();
            record["timing"] = timing.clone();
            record["repeat"] = json!(1);
            record["segment"] = json!(1);
            record
        });
        self.write_lines(&format!("{name}/verdicts.jsonl"), records);
    }

    /// Writes the run `q{bits}` of a model with `bits` bits a weight. It calls the first `missed`
    /// findings harmless, and is right about the rest.
    pub fn make_rung(&self, bits: u64, missed: usize) {
        self.make_run(&format!("q{bits}"), |place, label| match label {
            _ if place < missed => said("FP", 0.8),
            "FP" => said(label, 0.9 - 0.1 / bits as f64),
            _ => said(label, 0.1),
        });
        self.edit(&format!("q{bits}/run.json"), |run| {
            run["model"]["file_bytes"] = json!(bits << 27);
            run["model"]["bits_per_weight"] = json!(bits);
        });
    }
}
