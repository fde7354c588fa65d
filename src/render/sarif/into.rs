//! Adds a run's verdicts to the results in a scanner's SARIF file.

use std::{collections::HashMap, io::Write, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{CLOSED, most_urgent, verdict_in};
use crate::{
    analysis::Study,
    import::{self, ANNOTATION},
    policy::Policy,
    read::read_json_text,
    record::Record,
};

const MAX_MIB: u64 = 1024;

/// Writes the scanner's file with the verdicts added. All else stays as it was, so whatever takes
/// the scanner's file takes this one.
pub fn write_into(
    file: &Path,
    study: &Study,
    policy: Option<&Policy>,
    with_evidence: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let entries = Vec::from_iter(study.entries());
    let ([entry], []) = (&entries[..], &study.audits[..]) else {
        bail!("--into takes one triage run");
    };
    let read = || anyhow::Ok(serde_json::from_str(&read_json_text(file, MAX_MIB)?)?);
    let mut log: Value = read().with_context(|| format!("cannot read {}", file.display()))?;
    let runs = log.get_mut("runs").and_then(Value::as_array_mut);
    let runs = runs.with_context(|| format!("{} is not SARIF", file.display()))?;
    let mut results = Vec::from_iter(
        runs.iter_mut().filter_map(|run| run.get_mut("results")?.as_array_mut()).flatten(),
    );
    let place = |finding: crate::suite::Finding| {
        Some((finding.label.id, finding.other.get("source")?["index"].as_u64()?))
    };
    let places: HashMap<_, _> = import::read(file)?.into_iter().filter_map(place).collect();

    let closed = entry.closed_by(policy)?;
    let mut written = 0;
    entry.for_each_original(|id, _, _, records| {
        let Some(result) = places.get(id).and_then(|place| results.get_mut(*place as usize)) else {
            return Ok(());
        };
        let record = most_urgent(records);
        let mut verdict = verdict_in(record);
        let reason = if with_evidence { record.and_then(Record::words) } else { None };
        verdict["reason"] = json!(reason);
        verdict["model"] = json!(entry.name);
        if !result["properties"].is_object() {
            result["properties"] = json!({});
        }
        result["properties"][ANNOTATION] = verdict;
        if closed.contains(id) {
            let suppression = json!({"kind": "external", "justification": CLOSED});
            let mut suppressions = result["suppressions"].as_array().cloned().unwrap_or_default();
            suppressions.retain(|earlier| *earlier != suppression);
            suppressions.push(suppression);
            result["suppressions"] = suppressions.into();
        }
        written += 1;
        Ok(())
    })?;
    ensure!(written > 0 || places.is_empty(), "{} has none of the run's findings", file.display());
    eprintln!(
        "{written} of the {} results in {} have a verdict added",
        places.len(),
        file.display()
    );
    serde_json::to_writer(&mut *out, &log)?;
    Ok(writeln!(out)?)
}
