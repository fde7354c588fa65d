//! Tells which source a record is of.

use std::sync::Arc;

use serde_json::Value;

use super::{Detected, Format};
use crate::{
    import::{
        ImportOptions,
        description::{Description, Files},
        envelope,
        paths::Lookup,
        sources::{self, GENERIC, SOURCES, WRAPPER},
        wrapper::{self, SPLUNK_ROW},
    },
    read::Object,
    text::excerpt,
};

/// How deep in a record a known alert is looked for.
const MAX_WRAPPERS: usize = 3;

pub(super) fn source_of(record: &Object, options: &ImportOptions) -> Detected {
    if let Some(format) = recognise(record, options) {
        return Ok(format);
    }
    if options.importer.is_none()
        && options.label_field.is_none()
        && wraps_an_alert(record, options)
    {
        return Ok(Format { wraps_unknown_alerts: true, ..Format::of(GENERIC.clone()) });
    }
    options
        .fallback()
        .map(Format::of)
        .ok_or_else(|| refusal(options, record.keys().map(String::as_str)))
}

/// Whether a record has a field for its label where data sets keep that, and an object beside it.
pub(super) fn wraps_an_alert(record: &Object, options: &ImportOptions) -> bool {
    let has_field = WRAPPER.label.iter().any(|path| Lookup::PRESENT.find(record, path).is_some());
    let label = WRAPPER.label_in(record, &options.label_map);
    // A field of that name may hold something else, such as a title.
    let holds_a_label = label.class.is_some() || label.remark.is_none();
    has_field
        && holds_a_label
        && record.values().any(|value| value.as_object().is_some_and(|inner| inner.len() > 1))
}

/// Finds the description whose sign fits the object with the most conditions.
pub(super) fn best_fit(
    object: &Object,
    files: Files,
    options: &ImportOptions,
    is_wanted: impl Fn(&Description) -> bool,
) -> Option<Arc<Description>> {
    let needs_hook = |source: &Description| source.is_of_documents() && source.hook.is_some();
    let sources = options.sources().iter().rev();
    let sources =
        sources.filter(|source| is_wanted(source) && !(options.generic && needs_hook(source)));
    let fitting = sources.filter_map(|source| Some((source.fit(object, files)?, source)));
    let (_, best) = fitting.max_by_key(|(conditions, _)| *conditions)?;
    Some(if options.generic { Arc::new(best.plain()) } else { best.clone() })
}

/// Recognises the source of a record, or of an alert that the record wraps.
pub(super) fn recognise(record: &Object, options: &ImportOptions) -> Option<Format> {
    let record = record.get("_source").and_then(Value::as_object).unwrap_or(record);
    if !wrapper::is_splunk_row(record) {
        return recognise_within(record, if options.generic { 0 } else { MAX_WRAPPERS }, options);
    }
    let mut format = match record.get(SPLUNK_ROW).and_then(Value::as_object) {
        Some(row) => recognise(row, options).or_else(|| options.fallback().map(Format::of))?,
        None => Format::of(options.importer.as_ref().or(sources::bundled("splunk-es"))?.clone()),
    };
    format.wrapper.insert(0, SPLUNK_ROW.to_owned());
    Some(format)
}

fn recognise_within(record: &Object, depth: usize, options: &ImportOptions) -> Option<Format> {
    let is_of_records =
        |source: &Description| options.importer.is_some() || !source.is_of_documents();
    let within = |(key, value): (&String, &Value)| {
        let depth = depth.checked_sub(1)?;
        let embedded = wrapper::embedded(value);
        let inner = value.as_object().or(embedded.as_ref())?;
        let mut format =
            recognise_within(inner, if embedded.is_some() { 0 } else { depth }, options)?;
        // An alert that quotes the event it fired on is no wrapper.
        let is_event = format.description.as_ref()?.other_than_finding(inner).is_some();
        let is_quoted =
            format.wrapper.is_empty() && is_event && envelope::has_rule_or_level(record);
        format.wrapper.insert(0, key.clone());
        (!is_quoted).then_some(format)
    };
    let unwrapped = best_fit(record, Files::Json, options, is_of_records).map(Format::of);
    unwrapped.or_else(|| record.iter().find_map(within))
}

impl ImportOptions {
    pub(super) fn sources(&self) -> &[Arc<Description>] {
        self.importer.as_ref().map_or(&SOURCES, std::slice::from_ref)
    }

    pub(super) fn named(&self) -> Vec<&String> {
        // New findings lack the labels' column that a policy was made with.
        let label_field = if self.ignores_label { None } else { self.label_field.as_ref() };
        self.id_field.iter().chain(label_field).collect()
    }

    /// The description for records that fit no sign. Unknown records may hold their own answer, so
    /// they are read only once a flag shows that the user has looked at them.
    pub(super) fn fallback(&self) -> Option<Arc<Description>> {
        let is_asked_for = self.generic
            || self.label_field.is_some()
            || self.records.is_some()
            || !(self.named().is_empty() && self.drop_fields.is_empty() && self.fields.is_empty());
        match &self.importer {
            Some(importer) => {
                (importer.signs.is_empty() && !importer.is_of_logs()).then(|| importer.clone())
            }
            None => is_asked_for.then(|| GENERIC.clone()),
        }
    }
}

pub(super) fn refusal<'a>(options: &ImportOptions, start: impl Iterator<Item = &'a str>) -> String {
    let start = excerpt(&start.collect::<Vec<_>>().join(", "));
    let remedy = match (&options.importer, options.fallback()) {
        (Some(importer), _) => {
            return format!(
                "line 1 ({start:?}) starts nothing that the importer for {} describes",
                importer.name
            );
        }
        (_, Some(_)) => "nor a table whose header has the fields that were named",
        _ => {
            "and no suite, whose records have \"evidence\". Other JSON or CSV is read with --generic \
              or --importer, or once a flag such as --id-field, --label-field or --rule-field names a field"
        }
    };
    format!("line 1 ({start:?}) starts no known scanner's report, {remedy}")
}
