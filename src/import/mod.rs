//! Turns scanners' reports and SIEMs' exports into findings.
//!
//! A `Selection` names the files, and its `ImportOptions` say how to read them. For each file,
//! `Format` detects which `Description` of a source fits and where the records lie. The `Importer`
//! then reads the records, has a `Converter` make a finding of each, and counts what the file held
//! in an `Intake`. A `Joiner` adds labels from another file.
//!
//! The descriptions are the TOML files in `importers/`. A file here that is named after a source
//! holds its `Hook`: the code for what the description cannot say.

mod cef;
mod chainsaw;
mod code;
mod condition;
mod convert;
mod dates;
mod described;
mod description;
mod draft;
mod envelope;
mod evidence;
mod fields;
mod files;
mod flagged;
mod format;
mod gathering;
mod hayabusa;
mod held;
mod hooks;
mod identity;
mod intake;
mod join;
mod key_values;
mod labels;
mod leaks;
mod levels;
mod list;
mod log;
mod loki;
mod noise;
mod other_lists;
mod outline;
mod pages;
mod paths;
mod pipeline;
#[cfg(feature = "cli")]
mod projects;
mod rows;
mod sarif;
mod selection;
mod semgrep;
mod silencing;
mod source_tree;
mod sources;
mod stored;
mod suricata;
mod thor;
mod updates;
mod wazuh;
mod withhold;
mod wrapper;
mod zeek;
mod zircolite;

#[cfg(test)]
mod tests;

use std::{path::PathBuf, sync::Arc};

use crate::{
    digest,
    read::Error,
    suite::{DateOrder, LabelMap, Recipe},
};

pub use description::Description;
pub use fields::{Coverage, Fields, Role};
pub use files::holds_findings;
pub use flagged::Flagged;
pub use intake::{Intake, Used};
pub use join::{JoinOptions, JoinReport, Joiner};
pub use levels::Levels;
#[cfg(feature = "cli")]
pub use projects::{ProjectSelection, is_scan, read_reference, read_scans};
pub use selection::{Selected, Selection, read};
pub use sources::{open as open_importer, parse_levels};

/// The key of the object that a record gains when it is exported with airgauge's decision.
pub const ANNOTATION: &str = "airgauge";

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Read any JSON or CSV as one finding for each record, whatever it looks like.
    pub generic: bool,
    /// The only description to read with, in place of the bundled ones.
    pub importer: Option<Arc<Description>>,
    /// The paths of the lists that hold the records, with commas between them, or `.` if they lie in no list.
    pub records: Option<String>,
    pub id_field: Option<String>,
    pub label_field: Option<String>,
    /// The rule, level, time and host as the user names them. They change no id, and are never withheld.
    pub fields: Fields,
    /// The order of day and month, where a file's own dates do not settle it.
    pub date_order: Option<DateOrder>,
    pub drop_fields: Vec<String>,
    /// Fields to show although their names suggest that they give the answer away.
    pub keep_fields: Vec<String>,
    /// The fields that nearly gave the label when a policy was made.
    pub leaks: Vec<String>,
    /// The fields that held a decision in some record when a policy was made.
    pub decision_fields: Vec<String>,
    pub label_map: LabelMap,
    /// The source tree that a code scanner's paths lie in.
    pub source: Option<PathBuf>,
    pub skip_bad: bool,
    /// Whether a finding carries the whole record that it was made from.
    pub keep_records: bool,
    /// Whether the options come from a policy. Then a suite is still read as a suite, and a named
    /// field may be absent.
    pub follows_policy: bool,
    /// Whether the label's field is only kept from the model, and its words are not read.
    pub ignores_label: bool,
    /// Whether a ledger takes the findings. A log may then be empty or still be written, and a label is read where
    /// its word is known.
    pub is_for_ledger: bool,
}

impl ImportOptions {
    fn recipe(&self, team_words: &LabelMap) -> Recipe {
        let named = |role| self.fields.paths(role).first().cloned();
        Recipe {
            generic: self.generic,
            id_field: self.id_field.clone(),
            label_field: self.label_field.clone(),
            drop_fields: self.drop_fields.clone(),
            keep_fields: self.keep_fields.clone(),
            source: self.source.as_ref().and_then(|source| std::path::absolute(source).ok()),
            records: self.records.clone(),
            importer: self
                .importer
                .as_ref()
                .map(|importer| (importer.key.clone(), digest::of_bytes(&importer.text))),
            label_map: team_words.0.clone(),
            leaks: self.leaks.clone(),
            decision_fields: self.decision_fields.clone(),
            date_order: self.date_order,
            rule_field: named(Role::Rule),
            level_field: named(Role::Level),
            level_map: self.fields.levels.text.clone(),
            time_field: named(Role::Time),
            host_field: named(Role::Host),
        }
    }

    /// Takes from the recipe whatever the user did not give.
    pub fn follow(&mut self, recipe: Recipe) -> Result<(), Error> {
        fn fill(given: &mut Vec<String>, stored: impl IntoIterator<Item = String>) {
            if given.is_empty() {
                given.extend(stored);
            }
        }
        self.follows_policy = true;
        self.ignores_label = self.label_field.is_none();
        self.generic |= recipe.generic;
        self.id_field = self.id_field.take().or(recipe.id_field);
        self.label_field = self.label_field.take().or(recipe.label_field);
        self.source = self.source.take().or(recipe.source);
        fill(&mut self.drop_fields, recipe.drop_fields);
        fill(&mut self.keep_fields, recipe.keep_fields);
        fill(&mut self.fields.rule, recipe.rule_field);
        fill(&mut self.fields.time, recipe.time_field);
        fill(&mut self.fields.host, recipe.host_field);
        if self.fields.level.is_empty() {
            self.fields.level.extend(recipe.level_field);
            self.fields.levels = recipe.level_map.parse().unwrap_or_default();
        }
        self.records = self.records.take().or(recipe.records);
        self.label_map.0.extend(recipe.label_map);
        self.leaks = recipe.leaks;
        self.decision_fields = recipe.decision_fields;
        self.date_order = self.date_order.or(recipe.date_order);
        if self.importer.is_none()
            && let Some((name, _)) = recipe.importer
        {
            self.importer = Some(open_importer(name.as_ref())?);
        }
        Ok(())
    }
}
