//! One record to one finding: all that is the same for every source.

use serde_json::{Value, json};

use super::{
    ImportOptions,
    code::{Place, Unseen, line_number},
    description::{Description, Files, RECORD},
    draft::{Body, Context, Draft, Piece, Raw, Reading},
    evidence,
    fields::{Found, Role},
    format::Format,
    identity,
    labels::{Labelled, Remark},
    list, paths,
    source_tree::SourceTree,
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
    /// What its id was made from. Such an id is numbered, where one that was given must be unique.
    pub content: Option<u64>,
    pub version: Option<Version>,
    pub lacks_code: bool,
    pub has_label_field: bool,
    pub remark: Option<Remark>,
    pub withheld: Vec<String>,
    pub dropped: Vec<usize>,
    /// For each role, the path that gave its value.
    pub paths: [Option<&'a str>; 4],
}

#[derive(Clone, Copy)]
pub struct Converter<'a> {
    pub options: &'a ImportOptions,
    pub recipe: &'a Value,
    /// The team's words, if the records may hold them.
    pub own_words: &'a LabelMap,
    pub source: Option<&'a SourceTree>,
    pub format: &'a Format,
    pub file: &'a str,
}

impl<'a> Converter<'a> {
    pub fn convert(&self, raw: Raw, index: usize) -> Result<Converted<'a>, Fault> {
        let Raw { line, body, shared, may_be_cut } = raw;
        let (description, options) = (self.format.description.as_deref(), self.options);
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
            let shared = context.shared_keys().into_iter().flatten();
            shared
                .for_each(|(key, value)| insert_numbered(&mut record, key.clone(), value.clone()));
        }
        // First, since a field that is kept from the model may still be named.
        let is_there = |field: &String| {
            description.is_some() && paths::find_anywhere(&record, field).is_some()
        };
        let mut dropped = Vec::from_iter(options.drop_fields.iter().map(is_there));
        let (named, converted) = match description {
            Some(description) => {
                let wrapped = Wrapped::new(record, &self.format.wrapper);
                let source = json!({"file": self.file, "line": line, "index": index});
                (
                    self.named(|| wrapped.layers()),
                    self.import(description, wrapped, source, &context),
                )
            }
            None => {
                let shown = record.get("evidence").and_then(Value::as_object);
                let named = self.named(|| [&record].into_iter().chain(shown));
                (
                    named,
                    Finding::from_object(record).map(|mut finding| {
                        self.extend_recipe(&mut finding);
                        Converted::Finding(Imported::given(finding))
                    }),
                )
            }
        };
        let mut converted = converted.map_err(|cause| Fault::new(line, cause))?;
        let Converted::Finding(imported) = &mut converted else { return Ok(converted) };
        (imported.line, imported.finding.record) = (line, whole);
        imported
            .finding
            .other
            .extend(may_be_cut.then(|| (UNSEEN.to_owned(), json!(Unseen::CutRecord))));
        if let Err(cause) = self.give_named(named, imported) {
            return Ok(Converted::Refused(Fault::new(line, cause)));
        }
        if let Value::Object(shown) = &mut imported.finding.evidence {
            for (field, is_met) in options.drop_fields.iter().zip(&mut dropped) {
                *is_met |= paths::remove_everywhere(shown, field);
            }
        }
        imported.dropped = (0..dropped.len()).filter(|index| dropped[*index]).collect();
        let finding = &mut imported.finding;
        super::leaks::withhold(finding, &options.leaks)
            .and_then(|()| finding.check_size())
            .map_err(|cause| Fault::new(line, cause))?;
        Ok(converted)
    }

    /// Of all the flags, only these apply to a suite's own findings.
    fn extend_recipe(&self, finding: &mut Finding) {
        // One with a source was imported, and with no recipe that was in some way that nobody knows.
        let is_written =
            !finding.other.get("source").is_some_and(|source| source["index"].is_u64());
        let Some(mut recipe) = finding.recipe().or(is_written.then(Recipe::default)) else {
            return;
        };
        let ImportOptions { drop_fields, keep_fields, fields, .. } = self.options;
        Recipe::add(&mut recipe.drop_fields, drop_fields);
        Recipe::add(&mut recipe.keep_fields, if is_written { keep_fields } else { &[] });
        let named = |role, own: Option<String>| fields.paths(role).first().cloned().or(own);
        recipe.rule_field = named(Role::Rule, recipe.rule_field);
        recipe.time_field = named(Role::Time, recipe.time_field);
        recipe.host_field = named(Role::Host, recipe.host_field);
        if let Some(field) = fields.level.first() {
            (recipe.level_field, recipe.level_map) =
                (Some(field.clone()), fields.levels.text.clone());
        }
        finding.other.insert(RECIPE.to_owned(), json!(recipe));
    }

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
        let named = &self.options.fields.levels;
        for (role, found) in Role::ALL.into_iter().zip(found) {
            let Some(found) = found else { continue };
            // A scanner's scale holds for its own field only.
            let own = self
                .format
                .description
                .as_ref()
                .filter(|own| named.is_empty() && own.rates(found.path));
            imported.paths[role as usize] = Some(found.path);
            let given =
                found.give_to(&mut imported.finding, role, own.map_or(named, |own| &own.levels));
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
        let (record, alert) = (&wrapped.record, wrapped.alert());
        if wrapper::is_splunk_row(record) && (alert.is_none() || record["preview"] == true) {
            let failure = list::troubles(record, false).pop().map(Converted::Notice);
            return Ok(failure.or(Some(Converted::Other(Reading::NotAFinding))));
        }
        let alert = alert.ok_or_else(|| {
            format!("the record has no {:?}, as the first has", self.format.wrapper.join("."))
        })?;
        let other = description.other_than_finding(alert);
        other
            .map(|other| skipped(other, self.is_understood(description, alert), description))
            .transpose()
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
        let ImportOptions { label_field, label_map, ignores_label, .. } = self.options;
        let label = match (label_field, named) {
            (Some(field), Some(value)) if !ignores_label => {
                description.named_label(field, value, label_map)?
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
            (!is_overruled)
                .then(|| description.first_usable(role, record, context.shared_keys()))?
        };
        let none = Object::new();
        let alert = wrapped.alert().unwrap_or(&none);
        let [time, host] = [Role::Time, Role::Host].map(|role| described(role, alert));
        let updated = description.updated.first_text(alert).map(|(_, time)| time);
        let own_id = description.id.first_text(alert).filter(|_| !is_generic || id_field.is_none());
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
                Some(required_id(&description.id[0], own_id.clone().map(|(_, id)| id))?)
            }
            _ => None,
        };
        // So that a ticket keeps its id when somebody comments on it.
        let is_ignored = |key: &str| {
            !description.is_of_logs()
                && identity::ignores(key, prefix == RECORD)
                && !keep_fields.iter().any(|kept| kept.eq_ignore_ascii_case(key))
        };
        let content = identity::without(&wrapped.record, &is_ignored, prefix == RECORD);
        for field in drop_fields.iter().filter(|field| field.contains('.')) {
            wrapped.take(field);
        }

        // Only now, so that a label is never taken for the scanner's own rating.
        let mut alert = wrapped.into_alert();
        let [rule, level] = [Role::Rule, Role::Level].map(|role| described(role, &alert));
        let mut withholding = Withholding {
            description,
            keep: keep_fields,
            label_field: label_field.as_deref(),
            own_words: self.own_words,
            withheld: Vec::new(),
        };
        let draft = match description.hook {
            None => self.draft(description, alert, own_id.as_ref().map(|(field, _)| *field)),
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
        let Draft { evidence: mut shown, severity, group, identity, unseen, sign, base, .. } =
            draft;
        if !description.is_of_logs() {
            withholding.apply(&mut shown);
        }
        evidence::compact(&mut shown, &description.noise);
        let mut hashes = Object::new();
        if !description.is_plain {
            evidence::keep_one_hash(&mut shown, &mut hashes);
        }

        let content =
            identity.filter(|_| !is_wrapped).as_ref().map_or(content, identity::of_record);
        let id = given_id.clone().unwrap_or_else(|| format!("{prefix}-{content:016x}"));
        let mut other = Object::with_capacity(6);
        other.extend(draft.rule.map(|rule| ("rule".to_owned(), rule.into())));
        other.extend(unseen.map(|unseen| (UNSEEN.to_owned(), json!(unseen))));
        let label = Label { id, class, group, severity, ..Label::default() };
        let mut imported =
            Imported::given(Finding { label, evidence: shown.into(), other, record: None });
        for (role, found) in Role::ALL.into_iter().zip([rule, level, time, host]) {
            let Some(found) = found else { continue };
            imported.paths[role as usize] = Some(found.path);
            found.give_to(&mut imported.finding, role, &description.levels)?;
        }

        imported.finding.label.fingerprint = sign.map(|sign| sign.fingerprint(&imported.finding));
        if let Some(base) = base {
            source["base"] = base.into();
        }

        let is_log_of_updates = !description.updated.is_empty() && !self.options.generic;
        let key = match (&given_id, own_id.as_ref().or(outer_id.as_ref())) {
            (Some(id), _) => Some(digest::lot(0, id)),
            (None, Some((_, id))) if is_log_of_updates => {
                Some(digest::lot(0, &format!("{} {id}", description.name)))
            }
            _ => None,
        };
        imported.version =
            key.map(|key| Version::new(key, &imported.finding, description, updated));
        source["importer"] = description.key.as_str().into();
        if let Some((field, id)) = outer_id.or(own_id) {
            (source["id"], source["id_field"]) = (id.trim().into(), field.into());
        }
        let other = &mut imported.finding.other;
        other.extend((!hashes.is_empty()).then(|| ("hashes".to_owned(), hashes.into())));
        other.extend([("source".to_owned(), source), (RECIPE.to_owned(), self.recipe.clone())]);
        imported.content = given_id.is_none().then_some(content);
        (imported.lacks_code, imported.has_label_field) =
            (unseen == Some(Unseen::MissingCode), named_label.is_some());
        (imported.withheld, imported.remark) = (withholding.withheld, remark);
        Ok(Converted::Finding(imported))
    }

    /// Where there is no hook, the evidence is the record itself.
    fn draft(&self, description: &Description, mut alert: Object, id: Option<&str>) -> Draft {
        id.filter(|_| !description.is_plain).and_then(|id| paths::remove(&mut alert, id));
        let place = || Place {
            file: description.file.first_text(&alert).map(|(_, file)| file),
            first_line: description
                .line
                .first_text(&alert)
                .and_then(|(_, line)| line_number(&line.into())),
            ..Place::default()
        };
        let place = self.source.filter(|_| !description.file.is_empty()).map(|_| place());
        let mut code = Draft::default();
        place.into_iter().for_each(|place| place.describe(self.source, &mut code));
        alert.extend(code.evidence.shift_remove_entry("code").filter(|(_, code)| !code.is_null()));
        Draft { evidence: alert, ..code }
    }
}

/// A record of some other product would be skipped too, and the file would pass for a quiet night.
fn skipped<'a>(
    reading: Reading,
    is_understood: bool,
    description: &Description,
) -> Result<Converted<'a>, String> {
    match is_understood {
        true => Ok(Converted::Other(reading)),
        false => Err(format!("it is no record of {}, as the first one is", description.name)),
    }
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
