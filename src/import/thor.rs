//! Reads THOR's reports: text, key-value, JSON v1 to v3, and Thunderstorm's answers.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{
    draft::{Context, Draft, Emit, Reading},
    evidence::{object, take_object, text},
    key_values, log,
};
use crate::{
    read::{Error, Input, Object, pattern},
    text::excerpt,
};

const STATUS_MODULES: [&str; 4] = ["startup", "init", "report", "rescontrol"];

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:<\d+>\d? ?)?([A-Z][a-z]{2} +\d+ [\d:]{8}|\d\S+) (\S+) THOR(?:[ _-]?(?i:lite))?(?:\[\d+\])? ?: (\w+):? ",
    )
});

static STOPPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:stopping|aborting|terminating|cancell?ing) (?:the )?(?:thor|scan)|^(?:thor )?scan (?:was )?(?:aborted|interrupted|cancell?ed|stopped)|^maximum runtime .*(?:exceeded|reached)",
    )
});

pub fn is_log(head: &str) -> bool {
    head.lines().take(20).any(|line| LINE.is_match(line.trim()))
}

pub fn read_log(input: &Input, emit: &mut Emit) -> Result<(), Error> {
    log::read_log(input, emit, "THOR", &parse_line)
}

fn parse_line(line: &str) -> Option<Result<Object, String>> {
    let (start, [time, host, level]) = LINE.captures(line)?.extract();
    let (host, address) = host.split_once('/').unwrap_or((host, ""));
    let fields =
        object(json!({"time": time, "hostname": host, "host_ip": address, "level": level}));
    Some(key_values::parse(&line[start.len()..], fields))
}

pub fn import(mut record: Object, _: &Context) -> Result<Reading, String> {
    let is_message = record.get("type").is_some_and(|kind| kind == "THOR message");
    if !record.contains_key("level") {
        let mut flat = take_object(&mut record, "meta");
        record.shift_remove("type");
        flat.append(&mut record);
        record = flat;
    }
    let required = |key| {
        text(&record, key)
            .map(|text| text.trim().to_lowercase())
            .ok_or_else(|| format!("a THOR record needs {key:?}"))
    };
    let level = required("level")?;
    let is_status = required("module").is_ok_and(|module| STATUS_MODULES.contains(&&*module));
    if let Some(message) = text(&record, "message")
        && (is_status || is_message)
        && STOPPING.is_match(&message)
    {
        return Ok(Reading::ScanStopped(excerpt(&message)));
    }
    // A level that THOR is not known to write stays a finding, so that nothing is lost.
    match level.as_str() {
        "error" | "fatal" => return Ok(Reading::ScanError),
        "info" | "debug" | "trace" | "result" => return Ok(Reading::NotAFinding),
        _ => {}
    }
    let is_context = record.get("is_seed") == Some(&Value::Bool(false));
    if is_message || is_context || is_status {
        return Ok(Reading::NotAFinding);
    }
    required("module")?;
    let group = ["scanid", "scan_id"].into_iter().find_map(|key| text(&record, key));
    if group.as_ref().is_some_and(|id| id.starts_with("S-") && !id.contains(' ')) {
        record.shift_remove("scanid");
    }
    Draft { group, ..Draft::of(record) }.into()
}
