//! A scanner's own SARIF, with a run's verdicts added to its results.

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

/// All else stays as it was, so whatever takes the scanner's file takes this one.
pub fn write_into(
    file: &Path,
    study: &Study,
    policy: Option<&Policy>,
    with_evidence: bool,
    out: &mut dyn Write,
) -> Result<()> {
    let ([entry], []) = (&Vec::from_iter(study.entries())[..], &study.audits[..]) else {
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

    let (closed, mut written) = (entry.closed_by(policy)?, 0);
    entry.for_each_original(|id, _, _, records| {
        let Some(result) = places.get(id).and_then(|place| results.get_mut(*place as usize)) else {
            return Ok(());
        };
        let record = most_urgent(records);
        let mut verdict = verdict_in(record);
        verdict["reason"] = json!(record.and_then(Record::words).filter(|_| with_evidence));
        verdict["model"] = json!(entry.name);
        if !result["properties"].is_object() {
            result["properties"] = json!({});
        }
        result["properties"][ANNOTATION] = verdict;
        if closed.contains(id) {
            let earlier = result["suppressions"].as_array().cloned().unwrap_or_default();
            let own = json!({"kind": "external", "justification": CLOSED});
            result["suppressions"] =
                earlier.into_iter().filter(|other| *other != own).chain([own.clone()]).collect();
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
