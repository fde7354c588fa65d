//! Tells by a file's content which description it fits and where its records lie, and reads them.

use std::sync::Arc;

use serde_json::Value;

use super::{
    ImportOptions,
    description::{Description, Files},
    draft::{Emit, Piece},
    envelope::{self, List},
    fields::Role,
    list,
    outline::Outline,
    paths::{self, Lookup},
    sources::{self, GENERIC, SOURCES},
    wrapper::{self, SPLUNK_ROW},
};
use crate::{
    read::{Cursor, Error, Input, Object, Table},
    suite::RECIPE,
    text::excerpt,
};

pub const SUITE: &str = "suite";

/// How deep in a record a known alert is looked for.
const MAX_WRAPPERS: usize = 3;

#[derive(Default)]
pub struct Format {
    /// The description of the file's source, or `None` for a suite.
    pub description: Option<Arc<Description>>,
    /// The header, if the file is CSV.
    table: Option<Table>,
    /// The lists that hold the records. With none, the file's importer objects are the records.
    pub lists: Vec<String>,
    /// The keys that lead from a record to the alert in it.
    pub wrapper: Vec<String>,
    /// What a server said in place of an export.
    failure: Option<String>,
}

/// A file's format, or the reason why it is not taken for any.
type Detected = Result<Format, String>;

impl Format {
    pub fn detect(input: &Input, options: &ImportOptions) -> Result<Detected, Error> {
        let head = input.head()?;
        let start = head.trim_start();
        let is_json = start.starts_with('{')
            || start.strip_prefix('[').is_some_and(|rest| {
                rest.trim_start().chars().next().is_none_or(|next| "{[]".contains(next))
            });
        let is_object =
            |line: &str| line.starts_with('{') && serde_json::from_str::<Object>(line).is_ok();
        let is_log = |source: &&Arc<Description>| {
            source.hook.and_then(|hook| hook.log_sign()).is_some_and(|sign| sign(&head))
        };
        if start.is_empty() {
            return Ok(Err("is empty".to_owned()));
        }
        if is_json {
            return Self::detect_json(input, options);
        }
        if !options.generic {
            let logs = options.sources().iter().filter(is_log);
            if let Some(log) = logs.min_by_key(|log| log.paths(Role::Time).is_empty()) {
                return Ok(Ok(Self::of(log.clone())));
            }
        }
        // A log may start with a banner, and its tail in the middle of a line.
        if head.lines().take(200).any(is_object) {
            if options.skip_bad {
                return Self::detect_json(input, options);
            }
            let cause = "line 1 is no JSON, as later lines are; --skip-bad passes over such lines";
            return Ok(Err(cause.to_owned()));
        }
        let table = Self::detect_table(&head, options);
        Ok(table.ok_or_else(|| refusal(options, start.lines().take(1))))
    }

    pub fn is_generic(&self) -> bool {
        self.description.as_ref().is_some_and(|description| description.key == GENERIC.key)
    }

    fn of(description: Arc<Description>) -> Self {
        Self { description: Some(description), ..Self::default() }
    }

    fn detect_table(head: &str, options: &ImportOptions) -> Option<Self> {
        let known = |row: &[String]| {
            let header: Object = row.iter().map(|name| (name.clone(), Value::Null)).collect();
            best_fit(&header, Files::Csv, options, |_| true)
        };
        if let Some(mut table) = Table::find(head, |row| known(row).is_some()) {
            let description = known(&table.columns)?;
            for column in &mut table.columns {
                description.respell(column);
            }
            return Some(Self { table: Some(table), ..Self::of(description) });
        }
        let is_header = |row: &[String]| {
            let has = |name: &&String| row.iter().any(|column| column.eq_ignore_ascii_case(name));
            row.iter().filter(|name| !name.is_empty()).count() > 1
                && options.named().iter().all(has)
        };
        // A server's error page has commas too.
        let is_text = !head.contains('\0') && !head.trim_start().starts_with('<');
        if !is_text {
            return None;
        }
        let table = Table::find(head, is_header)?;
        let cells = table
            .columns
            .iter()
            .cloned()
            .zip(table.first_row.iter().map(|cell| cell.trim().into()));
        let wrapping =
            recognise(&cells.collect(), options).filter(|format| !format.wrapper.is_empty());
        let format = wrapping.or_else(|| options.fallback().map(Self::of))?;
        Some(Self { table: Some(table), ..format })
    }

    fn detect_json(input: &Input, options: &ImportOptions) -> Result<Detected, Error> {
        let Some(outline) = Outline::read(input)? else { return Ok(Ok(Self::default())) };
        let format = Self::of_outline(&outline, options);
        // A document that is cut is still told by its start, and its reader names the place.
        if outline.fault.is_none() || format.as_ref().is_ok_and(Self::is_document) {
            return Ok(format);
        }
        let sound = Outline::of_first_sound_record(input, options.skip_bad)?;
        Ok(sound.map_or(Ok(Self::default()), |outline| Self::of_outline(&outline, options)))
    }

    pub fn is_document(&self) -> bool {
        !self.lists.is_empty()
            || self.description.as_ref().is_some_and(|source| source.is_of_documents())
    }

    fn of_outline(Outline { first, is_alone, .. }: &Outline, options: &ImportOptions) -> Detected {
        let asks_otherwise = options.generic
            || options.importer.is_some()
            || options.records.is_some()
            || !options.named().is_empty();
        let evidence = first.get("evidence");
        if evidence.is_some_and(|shown| !shown.is_array())
            && (!asks_otherwise || (options.follows_policy && first.contains_key(RECIPE)))
        {
            return Ok(Self::default());
        }
        let unknown = |record: &Object| refusal(options, record.keys().map(String::as_str));
        let of_record = |record: &Object| {
            recognise(record, options)
                .or_else(|| options.fallback().map(Self::of))
                .ok_or_else(|| unknown(record))
        };
        // With no record, nothing can be misread.
        let of_list = |list: List| {
            let empty = || Ok(Self::of(options.importer.clone().unwrap_or(GENERIC.clone())));
            Ok(Self { lists: vec![list.path], ..list.first.map_or_else(empty, of_record)? })
        };

        let document = best_fit(first, Files::Json, options, Description::is_of_documents);
        let lists = match (&options.records, &options.importer) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(importer)) => importer.records.to_vec(),
            (None, None) => Vec::new(),
        };
        match (document, &lists[..]) {
            (_, [top]) if top == "." => return of_record(first),
            (Some(source), []) => {
                return Ok(Self { lists: source.records.to_vec(), ..Self::of(source) });
            }
            (Some(source), _) if source.hook.is_none() => {
                return Ok(Self { lists, ..Self::of(source) });
            }
            (_, []) => {}
            _ => {
                let found = lists.iter().find_map(|path| Lookup::PRESENT.find(first, path));
                let item = |list| Value::get(list, 0).or_else(|| list.as_object()?.values().next());
                let first = found.and_then(item).and_then(Value::as_object);
                return Ok(Self { lists, ..of_list(List { path: String::new(), first })? });
            }
        }

        if let Some(format) = recognise(first, options) {
            return Ok(format);
        }
        let named = options.named();
        let has_named =
            |object| named.iter().any(|path| Lookup::PRESENT.find(object, path).is_some());
        let mut known = envelope::lists(first);
        known.retain(|list| {
            list.first.is_some_and(|item| {
                recognise(item, options).is_some() && (has_named(item) || !has_named(first))
            })
        });
        if known.len() > 1 {
            return Err(envelope::ambiguity(&known));
        }
        let list = match known.pop() {
            Some(list) => Some(list),
            None => envelope::choose(first, *is_alone, &named)?,
        };
        let failure = if *is_alone { envelope::refusal_in(first) } else { None };
        match (list, failure) {
            (Some(list), _) => of_list(list),
            (None, failure @ Some(_)) => Ok(Self { failure, ..Self::of(GENERIC.clone()) }),
            // The suite's reader says what is wrong with it.
            (None, None) if evidence.is_some() && options.fallback().is_none() => {
                Ok(Self::default())
            }
            (None, None) => of_record(first),
        }
    }

    pub fn read(&self, input: &Input, emit: &mut Emit) -> Result<(), Error> {
        let description = self.description.as_deref();
        if let Some(cause) = &self.failure {
            emit(Piece::ScanFailed(cause.clone())).map_err(|fault| fault.in_file(input))
        } else if let Some(table) = &self.table {
            table.rows(input, |row| emit(Piece::fields(row)))
        } else if let Some(read) = description.and_then(|source| source.hook?.reader()) {
            read(input, emit)
        } else if let Some(source) = description
            && !self.lists.is_empty()
        {
            let of_groups = [list::OF_GROUPS.to_owned()];
            let may_be_grouped = source.shared.is_empty()
                && self
                    .lists
                    .iter()
                    .any(|path| path.contains('.') && !paths::is_named("hits.hits", path));
            let shared: &[String] = if may_be_grouped { &of_groups } else { &source.shared };
            list::read(input, &self.lists, shared, emit)
        } else {
            let read = Cursor::new(input)?.records(|record| emit(Piece::json(record, None)));
            read.map_err(|fault| fault.in_file(input))
        }
    }
}

/// Finds the description whose sign fits the object with the most conditions.
fn best_fit(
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
fn recognise(record: &Object, options: &ImportOptions) -> Option<Format> {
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
    fn sources(&self) -> &[Arc<Description>] {
        self.importer.as_ref().map_or(&SOURCES, std::slice::from_ref)
    }

    fn named(&self) -> Vec<&String> {
        // New findings lack the labels' column that a policy was made with.
        let label_field = if self.ignores_label { None } else { self.label_field.as_ref() };
        self.id_field.iter().chain(label_field).collect()
    }

    /// The description for records that fit no sign. Unknown records may hold their own answer, so
    /// they are read only once a flag shows that the user has looked at them.
    fn fallback(&self) -> Option<Arc<Description>> {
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

fn refusal<'a>(options: &ImportOptions, start: impl Iterator<Item = &'a str>) -> String {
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
