//! Converts one record to one finding, by the steps that are the same for every source.

use serde_json::{Value, json};

use super::{
    ImportOptions,
    code::{Unseen, line_number},
    description::{Description, Files, RECORD},
    draft::{Body, Context, Draft, Piece, Raw, Reading},
    evidence,
    fields::{Found, Role},
    format::Format,
    identity,
    labels::{Labelled, Remark},
    list, paths,
    source_tree::{Place, SourceTree},
    sources::WRAPPER,
    updates::Version,
    withhold::Withholding,
    wrapper::{self, Wrapped},
};
use crate::{
    digest,
    read::{Duplicates, Fault, Object, insert_numbered, parse_object, scalar_text},
    suite::{Finding, Label, LabelMap, RECIPE, Recipe, UNSEEN},
};

pub enum Converted<'a> {
    Finding(Box<Imported<'a>>),
    Other(Reading),
    Notice(Piece),
    /// A flag does not fit the record. The record is sound, so `--skip-bad` must not lose it.
    Refused(Fault),
}

pub struct Imported<'a> {
    pub finding: Finding,
    pub line: usize,
    /// The digest of the content that the id was made from, or `None` if the record gave the id.
    /// Equal digests are numbered, whereas a given id must be unique.
    pub content: Option<u64>,
    pub version: Option<Version>,
    pub lacks_code: bool,
    pub has_label_field: bool,
    pub remark: Option<Remark>,
    pub withheld: Vec<String>,
    /// The indexes of the `--drop-field`s that the record had.
    pub dropped: Vec<usize>,
    /// The path that gave each role's value, in the order of `Role::ALL`.
    pub paths: [Option<&'a str>; 4],
}

#[derive(Clone, Copy)]
pub struct Converter<'a> {
    pub options: &'a ImportOptions,
    pub recipe: &'a Value,
    /// The team's words for labels. It is empty if the records cannot hold them.
    pub team_words: &'a LabelMap,
    pub source: Option<&'a SourceTree>,
    pub format: &'a Format,
    pub file: &'a str,
}

impl<'a> Converter<'a> {
    pub fn convert(&self, raw: Raw, index: usize) -> Result<Converted<'a>, Fault> {
        let Raw { line, body, shared, may_be_cut } = raw;
        let description = self.format.description.as_deref();
        let options = self.options;
        let duplicates =
            if description.is_some() { Duplicates::Number } else { Duplicates::Refuse };
        let mut record = match body {
            Body::Json(bytes) => parse_object(&bytes, line, duplicates)?,
            Body::Fields(fields) => fields,
        };
        let whole = (options.keep_records && description.is_some()).then(|| record.clone());
        let context =
            Context { shared: shared.as_ref().map(|shared| &*shared.value), source: self.source };
        if description.is_some_and(|source| source.hook.is_none()) {
            for (key, value) in context.shared_keys().into_iter().flatten() {
                insert_numbered(&mut record, key.clone(), value.clone());
            }
        }
        // Named fields are looked up before the conversion, which may withhold them from the model.
        let is_there = |field: &String| {
            description.is_some() && paths::find_anywhere(&record, field).is_some()
        };
        let mut dropped = Vec::from_iter(options.drop_fields.iter().map(is_there));
        let (named, converted) = match description {
            Some(description) => {
                let wrapped = Wrapped::new(record, &self.format.wrapper);
                let source = json!({"file": self.file, "line": line, "index": index});
                let named = self.named(|| wrapped.layers());
                (named, self.import(description, wrapped, source, &context))
            }
            None => {
                let shown = record.get("evidence").and_then(Value::as_object);
                let named = self.named(|| [&record].into_iter().chain(shown));
                let converted = Finding::from_object(record).map(|mut finding| {
                    self.extend_recipe(&mut finding);
                    Converted::Finding(Imported::given(finding))
                });
                (named, converted)
            }
        };
        let mut converted = converted.map_err(|cause| Fault::new(line, cause))?;
        let Converted::Finding(imported) = &mut converted else { return Ok(converted) };
        imported.line = line;
        imported.finding.record = whole;
        if may_be_cut {
            imported.finding.other.insert(UNSEEN.to_owned(), json!(Unseen::CutRecord));
        }
        if let Err(cause) = self.give_named(named, imported) {
            return Ok(Converted::Refused(Fault::new(line, cause)));
        }
        if let Value::Object(shown) = &mut imported.finding.evidence {
            for (field, is_met) in options.drop_fields.iter().zip(&mut dropped) {
                *is_met |= paths::remove_everywhere(shown, field);
            }
        }
        // A field that the user drops is thereby named as the analyst's.
        let mut withheld_text = imported.finding.withheld_text();
        if !withheld_text.is_empty() {
            for (field, is_met) in options.drop_fields.iter().zip(&mut dropped) {
                *is_met |=
                    withheld_text.extract_if(.., |path| paths::is_named(field, path)).count() > 0;
            }
            imported.finding.set_withheld_text(withheld_text);
        }
        imported.dropped = (0..dropped.len()).filter(|index| dropped[*index]).collect();
        let finding = &mut imported.finding;
        super::leaks::withhold(finding, &options.leaks)
            .and_then(|()| finding.check_size())
            .map_err(|cause| Fault::new(line, cause))?;
        Ok(converted)
    }

    /// Adds to the recipe of a suite's finding the few flags that apply to a suite.
    fn extend_recipe(&self, finding: &mut Finding) {
        // A finding with a source was imported. If it has no recipe, nobody knows how, so it gets
        // none.
        let is_handwritten =
            !finding.other.get("source").is_some_and(|source| source["index"].is_u64());
        let Some(mut recipe) = finding.recipe().or(is_handwritten.then(Recipe::default)) else {
            return;
        };
        let ImportOptions { drop_fields, keep_fields, fields, .. } = self.options;
        Recipe::add(&mut recipe.drop_fields, drop_fields);
        Recipe::add(&mut recipe.keep_fields, if is_handwritten { keep_fields } else { &[] });
        let named = |role, stored: Option<String>| fields.paths(role).first().cloned().or(stored);
        recipe.rule_field = named(Role::Rule, recipe.rule_field);
        recipe.time_field = named(Role::Time, recipe.time_field);
        recipe.host_field = named(Role::Host, recipe.host_field);
        if let Some(field) = fields.level.first() {
            recipe.level_field = Some(field.clone());
            recipe.level_map = fields.levels.text.clone();
        }
        finding.other.insert(RECIPE.to_owned(), json!(recipe));
    }

    /// Finds each role's value in the field that the user names for it.
    fn named<'r, Layers: Iterator<Item = &'r Object>>(
        &self,
        layers: impl Fn() -> Layers,
    ) -> [Option<Found<'a>>; 4] {
        Role::ALL.map(|role| layers().find_map(|layer| self.options.fields.first(role, layer)))
    }

    fn give_named(
        &self,
        found: [Option<Found<'a>>; 4],
        imported: &mut Imported<'a>,
    ) -> Result<(), String> {
        let level_map = &self.options.fields.levels;
        for (role, found) in Role::ALL.into_iter().zip(found) {
            let Some(found) = found else { continue };
            // A scanner's scale holds for its own field only.
            let levels = match &self.format.description {
                Some(source) if level_map.is_empty() && source.rates(found.path) => &source.levels,
                _ => level_map,
            };
            imported.paths[role as usize] = Some(found.path);
            let given = found.give_to(&mut imported.finding, role, levels);
            // A new word for a level must not stop a night's work.
            if !(role == Role::Level && self.options.follows_policy) {
                given.map_err(|cause| format!("{}: {cause}", role.flag()))?;
            }
        }
        Ok(())
    }

    /// What a record is, if it is no finding.
    fn other_than_finding(
        &self,
        description: &Description,
        wrapped: &Wrapped,
    ) -> Result<Option<Converted<'a>>, String> {
        let record = &wrapped.record;
        let alert = wrapped.alert();
        if wrapper::is_splunk_row(record) && (alert.is_none() || record["preview"] == true) {
            let failure = list::reported_errors(record, false).pop().map(Converted::Notice);
            return Ok(failure.or(Some(Converted::Other(Reading::NotAFinding))));
        }
        let alert = alert.ok_or_else(|| {
            format!("the record has no {:?}, as the first has", self.format.wrapper.join("."))
        })?;
        match description.other_than_finding(alert) {
            Some(other) => {
                skipped(other, self.is_understood(description, alert), description).map(Some)
            }
            None => Ok(None),
        }
    }

    fn is_understood(&self, description: &Description, alert: &Object) -> bool {
        description.is_of_documents()
            || description.signs.is_empty()
            || description.fit(alert, Files::Any).is_some()
    }

    fn label(
        &self,
        description: &Description,
        wrapped: &Wrapped,
        named: Option<&Value>,
    ) -> Result<Labelled, String> {
        let ImportOptions { label_field, label_map, ignores_label, is_for_ledger, .. } =
            self.options;
        let label = match (label_field, named) {
            (Some(field), Some(value)) if !ignores_label => {
                description.named_label(field, value, label_map)?
            }
            // An alert that is still open has a word such as "New" there.
            (Some(field), Some(value)) if *is_for_ledger => {
                description.named_label(field, value, label_map).unwrap_or_default()
            }
            (Some(_), _) => Labelled::default(),
            (None, _) => {
                let outer = wrapped.wrappers().map(|outer| WRAPPER.label_in(outer, label_map));
                let mut all = outer
                    .chain(wrapped.alert().map(|alert| description.label_in(alert, label_map)));
                all.find(|label| label.class.is_some() || label.remark.is_some())
                    .unwrap_or_default()
            }
        };
        Ok(label.unless_ours(wrapped.layers()))
    }

    fn import(
        &self,
        description: &'a Description,
        mut wrapped: Wrapped,
        mut source: Value,
        context: &Context,
    ) -> Result<Converted<'a>, String> {
        if let Some(other) = self.other_than_finding(description, &wrapped)? {
            return Ok(other);
        }
        let ImportOptions { id_field, label_field, keep_fields, drop_fields, .. } = self.options;
        let is_generic = self.format.is_generic();
        let described = |role, record: &Object| {
            let is_overruled = is_generic && !self.options.fields.paths(role).is_empty();
            if is_overruled {
                return None;
            }
            description.first_usable(role, record, context.shared_keys())
        };
        let empty = Object::new();
        let alert = wrapped.alert().unwrap_or(&empty);
        let [time, host] = [Role::Time, Role::Host].map(|role| described(role, alert));
        let updated = description.updated.first_text(alert).map(|(_, time)| time);
        let is_id_overruled = is_generic && id_field.is_some();
        let source_id = if is_id_overruled { None } else { description.id.first_text(alert) };
        let outer_id = wrapped.wrappers().find_map(|outer| WRAPPER.id.first_text(outer));

        let [named_id, named_label] =
            [id_field, label_field].map(|field| wrapped.take(field.as_ref()?));
        let Labelled { class, remark } = self.label(description, &wrapped, named_label.as_ref())?;
        let is_wrapped = !self.format.wrapper.is_empty();
        let prefix = if is_wrapped { RECORD } else { description.prefix() };
        let given_id = match (id_field, &description.id_prefix) {
            (Some(field), _) => Some(required_id(field, named_id.as_ref().and_then(scalar_text))?),
            _ if is_wrapped && description.prefix() != RECORD => {
                outer_id.clone().map(|(_, id)| id.trim().to_owned())
            }
            (_, None) if !description.id.is_empty() => {
                Some(required_id(&description.id[0], source_id.clone().map(|(_, id)| id))?)
            }
            _ => None,
        };
        // The id ignores what analysts write, so that a ticket keeps its id when somebody comments
        // on it.
        let is_ignored = |key: &str| {
            !description.is_of_logs()
                && identity::ignores(key, prefix == RECORD)
                && !keep_fields.iter().any(|kept| kept.eq_ignore_ascii_case(key))
        };
        let content = identity::without(&wrapped.record, &is_ignored, prefix == RECORD);
        for field in drop_fields.iter().filter(|field| field.contains('.')) {
            wrapped.take(field);
        }

        // The rule and the level are read after the label was taken out, so that a label is never
        // taken for the scanner's rating.
        let mut alert = wrapped.into_alert();
        let [rule, level] = [Role::Rule, Role::Level].map(|role| described(role, &alert));
        let mut withholding = Withholding {
            description,
            keep: keep_fields,
            label_field: label_field.as_deref(),
            team_words: self.team_words,
            withheld: Vec::new(),
            withheld_text: Vec::new(),
        };
        let draft = match description.hook {
            None => self.draft(description, alert, source_id.as_ref().map(|(field, _)| *field)),
            Some(hook) => {
                let is_understood = rule.is_some() || self.is_understood(description, &alert);
                if !description.is_of_logs() {
                    withholding.before_hook(&mut alert);
                }
                match hook.import(alert, context)? {
                    Reading::Finding(draft) => *draft,
                    other => return skipped(other, is_understood, description),
                }
            }
        };
        let Draft {
            evidence: mut shown, severity, group, identity, unseen, fingerprint, base, ..
        } = draft;
        if !description.is_of_logs() {
            withholding.apply(&mut shown);
        }
        evidence::compact(&mut shown, &description.noise);
        let mut hashes = Object::new();
        if !description.is_plain {
            evidence::keep_one_hash(&mut shown, &mut hashes);
        }

        let content = match &identity {
            Some(identity) if !is_wrapped => identity::of_record(identity),
            _ => content,
        };
        let id = given_id.clone().unwrap_or_else(|| format!("{prefix}-{content:016x}"));
        let mut other = Object::with_capacity(6);
        if let Some(rule) = draft.rule {
            other.insert("rule".to_owned(), rule.into());
        }
        if let Some(unseen) = unseen {
            other.insert(UNSEEN.to_owned(), json!(unseen));
        }
        let label = Label { id, class, group, severity, ..Label::default() };
        let mut imported =
            Imported::given(Finding { label, evidence: shown.into(), other, record: None });
        for (role, found) in Role::ALL.into_iter().zip([rule, level, time, host]) {
            let Some(found) = found else { continue };
            imported.paths[role as usize] = Some(found.path);
            found.give_to(&mut imported.finding, role, &description.levels)?;
        }

        imported.finding.label.fingerprint =
            fingerprint.map(|fingerprint| fingerprint.digest(&imported.finding));
        if let Some(base) = base {
            source["base"] = base.into();
        }

        let is_log_of_updates = !description.updated.is_empty() && !self.options.generic;
        let key = match (&given_id, source_id.as_ref().or(outer_id.as_ref())) {
            (Some(id), _) => Some(digest::seeded_hash(0, id)),
            (None, Some((_, id))) if is_log_of_updates => {
                Some(digest::seeded_hash(0, &format!("{} {id}", description.name)))
            }
            _ => None,
        };
        imported.version =
            key.map(|key| Version::new(key, &imported.finding, description, updated));
        source["importer"] = description.key.as_str().into();
        if let Some((field, id)) = outer_id.or(source_id) {
            source["id"] = id.trim().into();
            source["id_field"] = field.into();
        }
        let other = &mut imported.finding.other;
        if !hashes.is_empty() {
            other.insert("hashes".to_owned(), hashes.into());
        }
        other.insert("source".to_owned(), source);
        other.insert(RECIPE.to_owned(), self.recipe.clone());
        imported.content = given_id.is_none().then_some(content);
        imported.lacks_code = unseen == Some(Unseen::MissingCode);
        imported.has_label_field = named_label.is_some();
        imported.finding.set_withheld_text(withholding.withheld_text);
        imported.withheld = withholding.withheld;
        imported.remark = remark;
        Ok(Converted::Finding(imported))
    }

    /// Makes the draft for a source without a hook, whose evidence is the record itself.
    fn draft(&self, description: &Description, mut alert: Object, id: Option<&str>) -> Draft {
        if let Some(id) = id
            && !description.is_plain
        {
            paths::remove(&mut alert, id);
        }
        let mut draft = Draft::default();
        if self.source.is_some() && !description.file.is_empty() {
            let file = description.file.first_text(&alert).map(|(_, file)| file);
            let line = description.line.first_text(&alert);
            let first_line = line.and_then(|(_, line)| line_number(&line.into()));
            draft.add_place(Place { file, first_line, ..Place::default() }, self.source);
        }
        if let Some(code) = draft.evidence.shift_remove("code")
            && !code.is_null()
        {
            alert.insert("code".to_owned(), code);
        }
        Draft { evidence: alert, ..draft }
    }
}

/// Skips a record that is no finding, but only if it is understood. Otherwise another product's
/// records would be skipped too, and their file would pass for a quiet night.
fn skipped<'a>(
    reading: Reading,
    is_understood: bool,
    description: &Description,
) -> Result<Converted<'a>, String> {
    if !is_understood {
        return Err(format!("it is no record of {}, as the first one is", description.name));
    }
    Ok(Converted::Other(reading))
}

fn required_id(field: &str, id: Option<String>) -> Result<String, String> {
    let id = id.map(|id| id.trim().to_owned()).filter(|id| !id.is_empty());
    id.ok_or_else(|| {
        format!("the record has no {field:?}, which should hold its id (see --id-field)")
    })
}

impl Imported<'_> {
    fn given(finding: Finding) -> Box<Self> {
        Box::new(Self {
            finding,
            line: 0,
            content: None,
            version: None,
            lacks_code: false,
            has_label_field: false,
            remark: None,
            withheld: Vec::new(),
            dropped: Vec::new(),
            paths: [None; 4],
        })
    }
}
