//! A SAST tool's results, by project.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Place, Report, flaw_type, place::cleaned};
use crate::suite::{Error, Selection};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub tool: String,
    pub reports: BTreeMap<String, Vec<Report>>,
    pub notes: Vec<String>,
}

/// What a scanner's results are sorted into.
#[derive(Default)]
pub struct Targets {
    pub projects: Vec<Target>,
    /// A part of a rule's name, and the type of its results.
    pub rule_types: Vec<(String, &'static str)>,
}

pub struct Target {
    pub name: String,
    /// Where they are known.
    pub files: Option<HashSet<String>>,
}

impl Targets {
    pub fn names(&self) -> impl Iterator<Item = String> + '_ {
        self.projects.iter().map(|project| project.name.clone())
    }

    /// The project of a scanner's path, and the path within it.
    fn locate(&self, path: &str) -> Option<(&str, String)> {
        let path = cleaned(path);
        let parts: Vec<&str> = path.split('/').collect();
        // A path goes on from its project's folder, or from VulnBench's `project` in that.
        let within = |project: &Target, rest: &[&str]| {
            let mut ways = [rest.strip_prefix(&["project"]), Some(rest)]
                .into_iter()
                .flatten()
                .map(|rest| rest.join("/"));
            ways.find(|file| project.files.as_ref().is_none_or(|files| files.contains(file)))
        };
        let by_name = (0..parts.len()).find_map(|at| {
            let project = self.projects.iter().find(|project| project.name == parts[at])?;
            Some((project.name.as_str(), within(project, &parts[at + 1..])?))
        });
        let [only] = &self.projects[..] else { return by_name };
        // A scan in a container or a pipeline may have had the project under another name.
        let is_absolute =
            (path.starts_with('/') || parts[0].ends_with(':')) && !parts.contains(&"node_modules");
        let mut starts = 0..if is_absolute { parts.len() } else { 1 };
        let anywhere = starts
            .find_map(|start| within(only, &parts[start..]))
            .map(|file| (only.name.as_str(), file));
        let is_own = only.files.as_ref().is_some_and(|files| files.contains(&path));
        if is_own { anywhere } else { by_name.or(anywhere) }
    }
}

impl Scan {
    /// SARIF, or any other report that `import` knows.
    pub fn read(path: &Path, targets: &Targets) -> Result<Self, Error> {
        let (mut scan, mut tools, mut untyped, mut strays) =
            (Self::default(), BTreeSet::new(), BTreeSet::new(), Vec::new());
        let selected = Selection::of(path).for_each(|finding| {
            let (evidence, rule) = (&finding.evidence, finding.rule().unwrap_or_default());
            let text = |key: &str| evidence[key].as_str().unwrap_or_default().to_owned();
            tools.extend(evidence["tool"].as_str().map(String::from));
            let Some((task, file)) = targets.locate(&text("file")) else {
                strays.push(text("file"));
                return Ok(());
            };
            let cwes: Vec<u64> = evidence["cwe"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_u64)
                .collect();
            let chosen = targets.rule_types.iter().find(|(part, _)| rule.contains(part.as_str()));
            let kind = chosen.map(|(_, kind)| *kind).or_else(|| flaw_type::of_rule(&rule, &cwes));
            untyped.extend(kind.is_none().then(|| rule.clone()));
            scan.reports.entry(task.to_owned()).or_default().push(Report {
                kind: kind.unwrap_or(flaw_type::OTHER).to_owned(),
                place: Place { file, line: evidence["line"].as_i64() },
                description: text("message"),
                ..Report::default()
            });
            Ok(())
        })?;
        if let Some(failed) = selected.files.iter().find(|file| file.scan_failed) {
            return Err(Error::in_file(path, failed.warnings.join("; ")));
        }
        scan.tool =
            if tools.is_empty() { "SAST".to_owned() } else { Vec::from_iter(tools).join(" and ") };
        if let Some(example) = strays.first() {
            scan.notes.push(format!(
                "{} of the {} results of {} are in no audited file, and are left out, such as {example:?}. \
                 With several projects, a path must hold its project's name.", strays.len(), selected.kept, scan.tool));
        }
        if !untyped.is_empty() {
            let rules = Vec::from_iter(untyped).join(", ");
            scan.notes.push(format!(
                "These rules count as the type \"other\" unless --rule-type names one: {rules}."
            ));
        }
        Ok(scan)
    }
}
