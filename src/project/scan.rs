//! A SAST tool's results, by project.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Audit, Files, Report, Scope, Unfound, place::cleaned};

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
    /// The project's files, if they are known.
    pub files: Option<Files>,
}

impl Targets {
    pub fn names(&self) -> impl Iterator<Item = String> + '_ {
        self.projects.iter().map(|project| project.name.clone())
    }

    /// The files of a task's project, if that project was read.
    pub fn files_of(&self, task: &str) -> Option<&Files> {
        let project = self.projects.iter().find(|project| project.name == task)?;
        project.files.as_ref().filter(|files| !files.is_empty())
    }

    /// The project and the audited file of a scanner's path, which starts in `base` if that is known.
    pub fn locate(&self, base: Option<&str>, path: &str) -> Result<(&str, String), Unfound> {
        let whole = cleaned(&base.map_or(path.to_owned(), |base| format!("{base}/{path}")));
        let parts = Vec::from_iter(whole.split('/'));
        let mut outcome = Err(Unfound::Missing);
        for Target { name, files } in &self.projects {
            let after_name =
                parts.iter().position(|part| part == name).map(|at| parts[at + 1..].join("/"));
            // Among folders that share no repository, only a project's name tells its files from
            // another's.
            let is_alone = self.projects.len() == 1;
            let found = match (files, after_name) {
                (Some(files), _) if is_alone || !files.folder.is_empty() => {
                    files.find_from(base, path).map(String::from)
                }
                (Some(files), Some(rest)) => files.find(&rest).map(String::from),
                (None, Some(rest)) if !is_alone => Ok(rest),
                (None, _) if is_alone => Ok(cleaned(path)),
                _ => continue,
            };
            let is_audited = |file: &str| {
                files.as_ref().is_none_or(|files| files.scope(file) == Some(Scope::Audited))
            };
            outcome = match found {
                Ok(file) if !is_audited(&file) => outcome,
                Ok(_) if outcome.is_ok() => return Err(Unfound::Ambiguous),
                Ok(file) => Ok((name.as_str(), file)),
                Err(Unfound::Ambiguous) => outcome.or(Err(Unfound::Ambiguous)),
                Err(Unfound::Missing) => outcome,
            };
        }
        outcome
    }
}

impl Scan {
    /// Turns the scan into one audit of each task.
    pub fn audits(&self, tasks: &[String]) -> Vec<Audit> {
        let audit = |task: &String| Audit {
            task: task.clone(),
            repetition: 1,
            findings: self.reports.get(task).cloned().unwrap_or_default(),
            ..Audit::default()
        };
        tasks.iter().map(audit).collect()
    }
}
