//! A code scanner's report, sorted into projects.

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

/// One for each tool, however many files hold its results.
pub fn read_scans(paths: &[PathBuf], targets: &Targets) -> Result<Vec<Scan>, Error> {
    let mut scans: Vec<Scan> = Vec::new();
    for (_, path) in
        paths.iter().enumerate().filter(|(place, path)| !paths[..*place].contains(path))
    {
        let scan = read_scan(path, targets)?;
        let Some(same) = scans.iter_mut().find(|other| other.tool == scan.tool) else {
            scans.push(scan);
            continue;
        };
        scan.reports
            .into_iter()
            .for_each(|(task, more)| same.reports.entry(task).or_default().extend(more));
        same.notes.extend(scan.notes);
    }
    Ok(scans)
}

/// SARIF, or any other report that `import` knows.
fn read_scan(path: &Path, targets: &Targets) -> Result<Scan, Error> {
    let mut ambiguous = Vec::new();
    let (mut scan, mut tools, mut untyped, mut strays) =
        (Scan::default(), BTreeSet::new(), BTreeSet::new(), Vec::new());
    let selected = Selection::of(path).for_each(|finding| {
        let (evidence, rule) = (&finding.evidence, finding.rule().unwrap_or_default());
        let text = |key: &str| evidence[key].as_str().unwrap_or_default().to_owned();
        tools.extend(evidence["tool"].as_str().map(String::from));
        let base = finding.other.get("source").and_then(|source| source["base"].as_str());
        let (task, file) = match targets.locate(base, &text("file")) {
            Ok(found) => found,
            Err(unfound) => {
                if unfound == Unfound::Missing { &mut strays } else { &mut ambiguous }
                    .push(text("file"));
                return Ok(());
            }
        };
        let cwes: Vec<u64> =
            evidence["cwe"].as_array().into_iter().flatten().filter_map(Value::as_u64).collect();
        let chosen = targets.rule_types.iter().find(|(part, _)| rule.contains(part.as_str()));
        let kind = chosen.map(|(_, kind)| *kind).or_else(|| flaw_type::of_rule(&rule, &cwes));
        untyped.extend((kind.is_none() && cwes.is_empty()).then(|| rule.clone()));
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
    // SpotBugs reports a failure beside valid results.
    if selected.kept == 0 {
        selected.ensure_whole()?;
    }
    scan.notes.extend(selected.ensure_whole().err().map(|error| format!("{error}.")));
    scan.tool =
        if tools.is_empty() { "SAST".to_owned() } else { Vec::from_iter(tools).join(" and ") };
    if let Some(example) = strays.first() {
        scan.notes.push(format!(
                "{} of the {} results of {} are in no audited file, and are left out, such as {example:?}. \
                 With several projects, a path must hold its project's name.", strays.len(), selected.kept, scan.tool));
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

/// By the bands of CVSS, where a rule has such a score.
fn severity(score: Option<f64>, level: Option<Severity>) -> &'static str {
    match (score, level) {
        (Some(9.0..), _) | (None, Some(Severity::Critical)) => "critical",
        (Some(7.0..), _) | (None, Some(Severity::High)) => "high",
        (Some(4.0..), _) | (None, Some(Severity::Medium) | None) => "medium",
        _ => "low",
    }
}

/// A list of flaws, or a scanner's report that stands for one.
pub fn read_reference(path: &Path, targets: &Targets) -> Result<Reference, Error> {
    let input = Input::open(path)?;
    if Reference::is_scan(&input)? {
        return Ok(Reference::of_scan(read_scan(path, targets)?, targets));
    }
    Reference::of_input(&input, targets)
}
