//! Checks that a finding's evidence was made in the same way as that of the calibrated findings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    record::StoredRun,
    suite::{Finding, Recipe},
    text::excerpt,
};

/// This pseudo-field is listed among the fields of a finding whose code was read from the source tree.
const FROM_SOURCE: &str = "code from --source";

type Paths = BTreeSet<String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The recipe of all the run's findings. It is `None` where the run names no recipe, or several.
    pub recipe: Option<Recipe>,
    /// The fields that any finding had. Together with `always`, they stand in for a recipe.
    fields: Paths,
    /// The fields that all findings of a rule had, keyed by the rule.
    always: BTreeMap<String, Paths>,
}

impl Evidence {
    pub(super) fn of(run: &StoredRun) -> Result<Self> {
        let mut evidence = Self::default();
        let mut is_first = true;
        run.for_each_finding(|_, finding| {
            let recipe = finding.recipe();
            if is_first {
                evidence.recipe = recipe;
                is_first = false;
            } else if evidence.recipe != recipe {
                evidence.recipe = None;
            }
            let paths = paths(&finding);
            let always = evidence.always.entry(finding.rule().unwrap_or_default());
            let always = always.or_insert_with(|| paths.clone());
            // A file that was not found does not make the code optional.
            always.retain(|path| paths.contains(path) || path == FROM_SOURCE);
            always.extend(paths.get(FROM_SOURCE).cloned());
            evidence.fields.extend(paths);
        })?;
        Ok(evidence)
    }

    /// Whether the finding's evidence is like the calibrated evidence. Another recipe is an error.
    /// Where either recipe is not known, the fields are compared instead.
    pub fn admits(&self, finding: &Finding) -> Result<bool> {
        let Some((ours, theirs)) = self.recipe.as_ref().zip(finding.recipe()) else {
            let paths = paths(finding);
            let always = self.always.get(&finding.rule().unwrap_or_default());
            return Ok(paths.is_subset(&self.fields)
                && always.is_none_or(|always| always.is_subset(&paths)));
        };
        let with = only_in(ours, &theirs, || paths(finding)).map(|flag| ("with", flag));
        let without =
            || only_in(&theirs, ours, || self.fields.clone()).map(|flag| ("without", flag));
        match with.or_else(without) {
            None => Ok(true),
            Some((how, flag)) => bail!(
                "the policy was calibrated {how} {flag}, and the finding {:?} was read otherwise. Give \
                 `run --policy` the scanner's own report, and no flags that read it",
                excerpt(&finding.label.id)
            ),
        }
    }
}

/// Returns a flag of `one` that `other` lacks, and that would have changed evidence with these fields.
fn only_in(one: &Recipe, other: &Recipe, shown: impl Fn() -> Paths) -> Option<String> {
    let is_shown = |field: &str, flag| {
        let last = |path: &str| path.rsplit('.').next().map(String::from);
        // An importer may show a field that is dropped by its path under another name.
        (flag == "--drop-field" && field.contains('.'))
            || shown().iter().any(|path| last(path) == last(field))
    };
    let hidden = one.hidden().find(|(field, flag)| {
        other.hidden().all(|(other_field, _)| other_field != *field) && is_shown(field, *flag)
    });
    let kept = one
        .keep_fields
        .iter()
        .find(|field| !other.keep_fields.iter().any(|kept| kept.eq_ignore_ascii_case(field)));
    let flags = [
        (one.source.is_some() && other.source.is_none()).then(|| "--source".to_owned()),
        one.importer
            .as_ref()
            .filter(|(_, sha256)| {
                other.importer.as_ref().is_none_or(|(_, other_sha256)| other_sha256 != sha256)
            })
            .map(|(name, _)| format!("--importer {name} as it was then")),
        (one.generic && !other.generic).then(|| "--generic".to_owned()),
        hidden.map(|(field, flag)| format!("{flag} {field}")),
        kept.map(|field| format!("--keep-field {field}")),
    ];
    flags.into_iter().flatten().next()
}

/// The dotted path of every field, in lower case.
fn paths(finding: &Finding) -> Paths {
    fn walk(value: &Value, path: &str, paths: &mut Paths) {
        match value {
            Value::Object(object) => {
                for (key, value) in object {
                    let path = format!("{path}.{}", key.to_lowercase());
                    walk(value, &path, paths);
                    paths.insert(path);
                }
            }
            Value::Array(items) => {
                for item in items {
                    walk(item, path, paths);
                }
            }
            _ => {}
        }
    }
    let mut paths = Paths::new();
    walk(&finding.evidence, "", &mut paths);
    // A report's own snippet is `code` too, and only that from `--source` marks a numbered line.
    let is_marked =
        |line: &str| line.split_once("> ").is_some_and(|(number, _)| number.parse::<u64>().is_ok());
    let code = finding.evidence["code"].as_str().unwrap_or_default();
    if code.lines().any(is_marked) {
        paths.insert(FROM_SOURCE.to_owned());
    }
    paths
}
