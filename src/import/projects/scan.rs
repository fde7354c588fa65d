//! Sorts the results in a code scanner's report into projects.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    import::Selection,
    project::{Place, Reference, Report, Scan, Targets, Unfound, flaw_type},
    read::{Error, Input},
    suite::Severity,
};

/// Reads reports into one scan for each tool, however many files hold its results.
pub fn read_scans(paths: &[PathBuf], targets: &Targets) -> Result<Vec<Scan>, Error> {
    let mut scans: Vec<Scan> = Vec::new();
    for (place, path) in paths.iter().enumerate() {
        if paths[..place].contains(path) {
            continue;
        }
        let scan = read_scan(path, targets)?;
        let Some(same) = scans.iter_mut().find(|other| other.tool == scan.tool) else {
            scans.push(scan);
            continue;
        };
        for (task, more) in scan.reports {
            same.reports.entry(task).or_default().extend(more);
        }
        same.notes.extend(scan.notes);
    }
    Ok(scans)
}

/// Reads SARIF, or any other report that `import` knows.
fn read_scan(path: &Path, targets: &Targets) -> Result<Scan, Error> {
    let mut scan = Scan::default();
    let mut tools = BTreeSet::new();
    let mut untyped = BTreeSet::new();
    let mut missing = Vec::new();
    let mut ambiguous = Vec::new();
    let selected = Selection::of(path).for_each(|finding| {
        let evidence = &finding.evidence;
        let rule = finding.rule().unwrap_or_default();
        let text = |key: &str| evidence[key].as_str().unwrap_or_default().to_owned();
        if let Some(tool) = evidence["tool"].as_str() {
            tools.insert(tool.to_owned());
        }
        let base = finding.other.get("source").and_then(|source| source["base"].as_str());
        let (task, file) = match targets.locate(base, &text("file")) {
            Ok(found) => found,
            Err(unfound) => {
                if unfound == Unfound::Missing {
                    missing.push(text("file"));
                } else {
                    ambiguous.push(text("file"));
                }
                return Ok(());
            }
        };
        let cwes: Vec<u64> =
            evidence["cwe"].as_array().into_iter().flatten().filter_map(Value::as_u64).collect();
        let chosen = targets.rule_types.iter().find(|(part, _)| rule.contains(part.as_str()));
        let kind = chosen.map(|(_, kind)| *kind).or_else(|| flaw_type::of_rule(&rule, &cwes));
        if kind.is_none() && cwes.is_empty() {
            untyped.insert(rule.clone());
        }
        scan.reports.entry(task.to_owned()).or_default().push(Report {
            kind: kind.unwrap_or(flaw_type::OTHER).to_owned(),
            place: Place { file, line: evidence["line"].as_i64() },
            description: text("message"),
            severity: severity(text("security_severity").parse().ok(), finding.label.severity)
                .to_owned(),
            cwe: if chosen.is_some() { Vec::new() } else { cwes },
            ..Report::default()
        });
        Ok(())
    })?;
    if let Err(error) = selected.ensure_whole() {
        // SpotBugs reports a failure beside valid results, so only a scan without any is refused.
        if selected.kept == 0 {
            return Err(error);
        }
        scan.notes.push(format!("{error}."));
    }
    scan.tool =
        if tools.is_empty() { "SAST".to_owned() } else { Vec::from_iter(tools).join(" and ") };
    if let Some(example) = missing.first() {
        scan.notes.push(format!(
                "{} of the {} results of {} are in no audited file, and are left out, such as {example:?}. \
                 With several projects, a path must hold its project's name.", missing.len(), selected.kept, scan.tool));
    }
    if let Some(example) = ambiguous.first() {
        scan.notes.push(format!(
            "{} of the {} results of {} have a path that fits several files, and are left out, such as {example:?}.",
            ambiguous.len(), selected.kept, scan.tool));
    }
    if !untyped.is_empty() {
        let rules = Vec::from_iter(untyped).join(", ");
        scan.notes.push(format!(
            "These rules count as the type \"other\" unless --rule-type names one: {rules}."
        ));
    }
    Ok(scan)
}

/// Names a severity by the bands of CVSS if the rule has such a score, and else by its level.
fn severity(score: Option<f64>, level: Option<Severity>) -> &'static str {
    match (score, level) {
        (Some(9.0..), _) | (None, Some(Severity::Critical)) => "critical",
        (Some(7.0..), _) | (None, Some(Severity::High)) => "high",
        (Some(4.0..), _) | (None, Some(Severity::Medium) | None) => "medium",
        _ => "low",
    }
}

/// Reads a list of flaws, or a scanner's report that stands for one.
pub fn read_reference(path: &Path, targets: &Targets) -> Result<Reference, Error> {
    let input = Input::open(path)?;
    if Reference::is_scan(&input)? {
        return Ok(Reference::of_scan(read_scan(path, targets)?, targets));
    }
    Reference::of_input(&input, targets)
}
