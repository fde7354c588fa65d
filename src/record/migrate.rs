//! The one place that knows older formats. Each function makes a stored value today's.
//!
//! They go by what a value lacks, and not by a version: a run that was begun in format 1 and
//! resumed since has lines of both kinds.

use serde_json::{Value, json};

use crate::machine::Tier;

/// What the catalog chose in format 1, where `--model` named no quantization.
const QUANTIZATIONS: [&str; 8] = [
    "smollm2-135m:Q8_0",
    "smollm2-360m:Q8_0",
    "smollm2-1.7b:Q8_0",
    "qwen3.5-4b:Q4_K_M",
    "qwen3.5-9b:Q4_K_M",
    "gemma-4-26b-a4b:Q4_0",
    "qwen3.6-27b:Q4_K_M",
    "gemma-4-31b:Q4_0",
];

/// `run.json`, a policy, a benchmark or a publication.
pub(super) fn document(document: &mut Value) {
    if document["format"] != 1 {
        return;
    }
    if document["kind"].is_null() && document["identity"].is_object() {
        let defaults = defaults(document);
        fill(document, json!({"defaults": defaults, "input_warnings": []}));
    }
    made_by(document);
    if document["kind"] == "policy" {
        policy(document);
    }
    if let Some(stored) = document.get_mut("placement") {
        placement(stored);
    }
    for key in ["runs", "audits"] {
        for run in document.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
            made_by(run);
            fill(run, json!({"input_warnings": 0, "reasons_cut": 0, "thoughts_cut": 0}));
        }
    }
}

/// It counted bursts as many threats, left Inc out, and bound neither evidence nor device.
fn policy(policy: &mut Value) {
    let withdrawn = "It was made by an earlier release, whose certificates could be false. Its run is \
        still good: make the policy again with `airgauge calibrate RUN --out FILE`";
    policy["format"] = 2.into();
    let expires = policy["created"].clone();
    let evidence = json!({"fields": [], "always": {}});
    fill(policy, json!({"withdrawn": withdrawn, "expires": expires, "check_percent": 0}));
    fill(policy, json!({"evidence": evidence, "places": [], "probes": []}));
    if let Some(point) = policy.pointer_mut("/certificate/in_sample") {
        fill(point, json!({"harmless_closed": 0, "missed_with_inc": 0}));
    }
}

/// `audit.json`. Format 1 had one scan at most, and no list of a project's files.
pub(super) fn audit_facts(facts: &mut Value) {
    fill(facts, json!({"trees": {}, "bases": {}}));
    if let Some(scan) = facts.get_mut("sast").filter(|scan| !scan.is_array()) {
        *scan = Value::from_iter(Some(scan.take()).filter(Value::is_object));
    }
}

/// A line of `segments.jsonl`.
pub(super) fn segment(segment: &mut Value) {
    let [gpu, processor] =
        ["/placement/gpu", "/hardware/processor"].map(|path| segment.pointer(path)?.as_str());
    let tier = Tier::of(gpu, processor);
    fill(segment, json!({"prices": {}, "tier": tier, "probes": []}));
    match segment.get_mut("placement") {
        Some(stored) if stored["device"] == "vendor" => *stored = Value::Null,
        Some(stored) => placement(stored),
        None => {}
    }
}

/// A line of `verdicts.jsonl` or `reports.jsonl`.
pub(super) fn record(record: &mut Value) {
    if record["error"].is_string() {
        fill(record, json!({"error_kind": "invalid_answer"}));
    }
    for (key, absent) in [("tokens", json!({"thinking": 0})), ("timing", json!({"thinking_s": 0}))]
    {
        if let Some(part) = record.get_mut(key) {
            fill(part, absent);
        }
    }
}

/// Adds each key that an object lacks.
fn fill(object: &mut Value, absent: Value) {
    if let (Value::Object(object), Value::Object(absent)) = (object, absent) {
        for (key, value) in absent {
            object.entry(key).or_insert(value);
        }
    }
}

fn placement(placement: &mut Value) {
    fill(
        placement,
        json!({"gpu_addresses": [], "layers": {}, "cpu_experts": false, "step_tokens": 0}),
    );
}

/// The identity and the model beside it. In format 1, a vendor posed as an engine.
fn made_by(holder: &mut Value) {
    let Some(identity) = holder.get_mut("identity").filter(|old| old["settings"].is_object())
    else {
        return;
    };
    if identity["engine"] == "vendor" {
        *identity = json!({
            "suite_sha256": identity["suite_sha256"],
            "answerer": "vendor",
            "model": identity["engine_build"],
            "prompt_sha256": identity["prompt_sha256"],
            "task_version": 1,
            "repeats": identity["settings"]["repeats"],
            // A request that set none was stored as 1.
            "temperature": identity["settings"]["temperature"].as_f64().filter(|set| *set != 1.0),
        });
        if let Some(model) = holder.get_mut("model").filter(|model| model.is_object()) {
            *model = json!({"name": model["name"]});
        }
        return;
    }
    fill(identity, json!({"answerer": "local", "task_version": 1}));
    let settings = &mut identity["settings"];
    let task = if settings["audit"].is_null() { "triage" } else { "audit" };
    fill(settings, json!({"task": task, "cold_repeats": false, "cache_type": "f16"}));
    if let Some(settings) = settings.as_object_mut().filter(|_| task == "audit") {
        settings.retain(|key, _| key != "mode" && key != "truncate_to");
    }
}

/// Format 1 did not say what the user gave, so a value that was the default counts as one.
fn defaults(run: &Value) -> Value {
    let (identity, prompt) = (&run["identity"], &run["prompt"]["name"]);
    let (settings, audit) = (&identity["settings"], &identity["settings"]["audit"]);
    let strategy = audit["strategy"].as_str().unwrap_or_default();
    let context = if strategy == "agent" { 32768 } else { 8192 };
    let cache_type = settings.get("cache_type").cloned().unwrap_or("f16".into());
    let candidates = [
        ("prompt", prompt, json!("triage-v1")),
        ("audit_prompt", prompt, json!(format!("audit-{strategy}-v1"))),
        ("engine", &identity["engine"], json!("llama-cpp")),
        ("mode", &settings["mode"], json!("full")),
        ("repeats", &settings["repeats"], json!(1)),
        ("cold_repeats", &settings["repeats"], json!(3)),
        ("temperature", &settings["temperature"], json!(0.0)),
        ("seed", &settings["seed"], json!(0)),
        ("thinking", &settings["thinking"], json!(4096)),
        ("cache_type", &cache_type, json!("f16")),
        ("template_date", &settings["template_date"], json!("2026-01-01")),
        ("reason_tokens", &settings["max_answer_tokens"], json!(128)),
        ("max_answer_tokens", &settings["max_answer_tokens"], json!(1536)),
        ("strategy", &audit["strategy"], json!("pack")),
        ("context", &audit["context"], json!(context)),
        ("max_turns", &audit["max_turns"], json!(20)),
    ];
    let kept = candidates.into_iter().filter(|(_, stored, default)| *stored == default);
    let model = run["model"]["name"].as_str().filter(|name| QUANTIZATIONS.contains(name));
    let quantization = model
        .and_then(|name| name.split_once(':'))
        .map(|(name, quantization)| (format!("quantization of {name}"), json!(quantization)));
    kept.map(|(name, _, default)| (name.to_owned(), default)).chain(quantization).collect()
}
