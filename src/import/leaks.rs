//! Chooses the fields of a finding that the test for leaks may withhold, and withholds them.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};

use super::{
    Role,
    description::Description,
    paths::{self, covers, find_anywhere, is_named},
    sources::{self, GENERIC},
    withhold::has_free_text,
};
use crate::{
    migrate,
    read::scalar_text,
    score::{Leak, LeakTest},
    suite::{Finding, RECIPE, Recipe, case::is_derived, time},
};

#[derive(Default)]
pub struct Screening {
    test: LeakTest,
    /// The importers' descriptions, keyed by the names that findings give them.
    sources: HashMap<String, Option<Arc<Description>>>,
    /// The fields that were kept when the findings were first imported.
    kept: Vec<String>,
}

impl Screening {
    pub fn add(&mut self, finding: &Finding) {
        let Some(shown) = finding.evidence.as_object() else {
            return;
        };
        let recipe = finding.recipe().unwrap_or_default();
        Recipe::add(&mut self.kept, &recipe.keep_fields);
        let stated = finding.other.get("source").and_then(|source| source["importer"].as_str());
        let key = stated.or_else(|| {
            let source = sources::bundled(migrate::importer_in_id(&finding.label.id)?)?;
            Some(&*source.key)
        });
        let open = |key: &String| {
            if let Some(source) = sources::bundled(key) {
                return Some(source.clone());
            }
            let is_custom = recipe.importer.as_ref().is_some_and(|(name, _)| name == key);
            if is_custom { sources::open(key.as_ref()).ok() } else { None }
        };
        let source =
            self.sources.entry(key.unwrap_or_default().to_owned()).or_insert_with_key(open);
        let source = source.as_ref().filter(|source| source.key != GENERIC.key);

        let names = ["rule.description", "rule.name", "rule_name", "rule.id"];
        let rule = finding
            .rule()
            .or_else(|| names.iter().find_map(|name| scalar_text(find_anywhere(shown, name)?)));
        let hour = finding.time().and_then(time::seconds).map(|second| second / 3600);
        let burst = finding.label.case.clone().filter(|case| !is_derived(case));
        let burst = burst.or_else(|| Some(format!("{} {}", finding.host()?, hour?)));

        let is_expected = |path: &str| {
            let path = path.strip_prefix("_source.").unwrap_or(path);
            let belongs_to = |source: &Arc<Description>| {
                let mut roles = Role::ALL.into_iter().flat_map(|role| source.paths(role));
                source.is_written_by_detector(path) || roles.any(|field| covers(field, path))
            };
            let mut named =
                [&recipe.rule_field, &recipe.level_field, &recipe.time_field, &recipe.host_field]
                    .into_iter()
                    .flatten();
            let is_rule =
                || rule.is_some() && shown.get(path).and_then(Value::as_str) == rule.as_deref();
            source.is_some_and(belongs_to)
                || named.any(|field| is_named(path, field) || is_named(field, path))
                || names_rule_or_level(path)
                || is_rule()
        };
        self.test.add(finding.label.class, [rule.clone(), burst], &finding.evidence, &is_expected);
    }

    /// Returns the leaks, or `None` where there are too few labels to tell.
    pub fn finish(mut self, keep: &[String]) -> Option<Vec<Leak>> {
        Recipe::add(&mut self.kept, keep);
        let is_kept = |field: &str| {
            self.kept
                .iter()
                .any(|kept| is_named(kept, field) || paths::after(field, kept).is_some())
        };
        let leaks = self.test.leaks()?.into_iter();
        Some(leaks.map(|leak| Leak { kept: is_kept(&leak.field), ..leak }).collect())
    }
}

/// Whether a field of any source belongs to the rule or the level, by its name.
fn names_rule_or_level(path: &str) -> bool {
    let names =
        ["rule", "rule_*", "rulename*", "signature", "signature_id", "module", "level", "severity"];
    let mut levels = GENERIC.paths(Role::Level).iter();
    path.split('.').any(|key| names.iter().any(|name| covers(name, key)))
        || levels.any(|field| covers(field, path))
}

/// Takes these fields out of the evidence, and says so in the recipe.
pub fn withhold(
    finding: &mut Finding,
    leaks: &[String],
    decision_fields: &[String],
) -> Result<(), String> {
    if !leaks.is_empty() || !decision_fields.is_empty() {
        // Bursts are told by the host and the time, which a suite may have in its evidence alone.
        let host = finding.host();
        let time = finding.time().cloned();
        let mut withheld_text = finding.withheld_text();
        if let Some(shown) = finding.evidence.as_object_mut() {
            for field in leaks.iter().chain(decision_fields) {
                // A dashboard's table has this before each name.
                let removed = paths::remove(shown, field)
                    .or_else(|| shown.shift_remove(&format!("_source.{field}")));
                if removed.is_some_and(|value| has_free_text(&value)) {
                    withheld_text.push(field.clone());
                }
            }
        }
        finding.set_withheld_text(withheld_text);
        if finding.host().is_none()
            && let Some(host) = host
        {
            finding.other.insert("host".to_owned(), host.into());
        }
        if finding.time().is_none()
            && let Some(time) = time
        {
            finding.other.insert("time".to_owned(), time);
        }
        amend_recipe(finding, |recipe| {
            Recipe::add(&mut recipe.leaks, leaks);
            Recipe::add(&mut recipe.decision_fields, decision_fields);
        });
    }
    if finding.evidence.as_object().is_some_and(|shown| shown.is_empty()) {
        return Err("nothing is left of the record to show as evidence".to_owned());
    }
    Ok(())
}

pub fn amend_recipe(finding: &mut Finding, amend: impl FnOnce(&mut Recipe)) {
    if let Some(mut recipe) = finding.recipe() {
        amend(&mut recipe);
        finding.other.insert(RECIPE.to_owned(), json!(recipe));
    }
}
