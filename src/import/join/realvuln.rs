//! Reads RealVuln's ground truth. An entry matches a finding that has an equal file, an acceptable
//! CWE, and a line at most ten away.

use serde::Deserialize;

use super::{Layout, Row, lookup};
use crate::{
    read::{Error, Input, for_each_object},
    suite::{Class, Finding},
};

const LINE_TOLERANCE: u64 = 10;

#[derive(Deserialize)]
struct Truth {
    findings: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    id: String,
    is_vulnerable: bool,
    file: String,
    acceptable_cwes: Vec<String>,
    location: Location,
}

#[derive(Deserialize)]
struct Location {
    start_line: Option<u64>,
    end_line: Option<u64>,
}

pub(super) fn read(input: &Input) -> Result<Option<Layout>, Error> {
    let head = input.head()?;
    if !["\"findings\"", "\"is_vulnerable\"", "\"acceptable_cwes\""]
        .iter()
        .all(|key| head.contains(key))
    {
        return Ok(None);
    }
    let mut entries = Vec::new();
    for_each_object(input, |_, truth| {
        let truth: Truth = serde_json::from_value(truth.into())
            .map_err(|error| format!("not RealVuln's ground truth: {error}"))?;
        entries.extend(truth.findings);
        Ok(())
    })?;
    let row = |entry: &Entry| Row {
        place: format!("entry {}", entry.id),
        key: entry.file.clone(),
        class: Some(if entry.is_vulnerable { Class::Tp } else { Class::Fp }),
        case: Some(entry.id.clone()),
        ..Row::default()
    };
    let rows = entries.iter().map(row).collect();

    // Where a flaw and a decoy are both in reach, the nearer one is meant.
    let matcher = move |finding: &Finding| {
        let distances: Vec<_> = entries.iter().map(|entry| entry.distance(finding)).collect();
        let nearest = distances.iter().flatten().min().filter(|lines| **lines <= LINE_TOLERANCE);
        (0..entries.len())
            .filter(|index| nearest.is_some() && distances[*index].as_ref() == nearest)
            .collect()
    };
    Ok(Some(Layout::new("RealVuln", rows, matcher, true)))
}

impl Entry {
    /// How many lines the finding lies from the entry, or `None` if the entry cannot be meant.
    fn distance(&self, finding: &Finding) -> Option<u64> {
        let path = |text: &str| text.replace('\\', "/").trim_start_matches("./").to_owned();
        let is_acceptable = |cwe: &u64| self.acceptable_cwes.contains(&format!("CWE-{cwe}"));
        if path(finding.evidence["file"].as_str()?) != path(&self.file)
            || !lookup::cwes(finding).iter().any(is_acceptable)
        {
            return None;
        }
        let line = finding.evidence["line"].as_u64()?;
        let start = self.location.start_line?;
        let end = self.location.end_line.unwrap_or(start);
        Some(start.saturating_sub(line).max(line.saturating_sub(end)))
    }
}
