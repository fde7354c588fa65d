//! A `Finding` is one line of a suite: a label, and the evidence that a model is shown.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{DistinctIds, Fields, Label, RECIPE, Recipe, time};
use crate::read::{
    Error, Input, MAX_DEPTH, MAX_RECORD_MIB, MAX_VALUES, Object, map_objects, scalar_text,
};

/// The key that lists the findings which were merged into one.
pub(crate) const DUPLICATES: &str = "duplicates";

/// The key that says what the scanner had, and the evidence lacks.
pub(crate) const UNSEEN: &str = "unseen";

/// The key that lists the withheld fields which had text, and which nobody named as the analyst's.
pub(crate) const WITHHELD_TEXT: &str = "withheld_text";

/// Room for what labelling and sampling add to a line.
const LABEL_VALUES: usize = 16;
/// Where a suite that names no host or time may have them in its evidence.
const HOSTS: [&str; 7] =
    ["host", "hostname", "computer", "computer_name", "computername", "host.name", "agent.name"];
const TIMES: [&str; 7] =
    ["time", "timestamp", "@timestamp", "datetime", "systemtime", "event_time", "_time"];

/// One of the scanner's findings that a line of a suite stands for.
pub(crate) struct Original<'a> {
    pub id: &'a str,
    pub source: Option<&'a Value>,
    /// Whether this finding would be shown to a model exactly as that line is.
    pub has_same_text: bool,
    /// This finding's entry among the line's duplicates, if it was merged.
    merged: Option<&'a Value>,
}

impl<'a> Original<'a> {
    /// What the SIEM or the scanner calls this finding.
    pub fn alert_id(&self) -> &'a str {
        self.source.and_then(|source| source["id"].as_str()).unwrap_or(self.id)
    }
}

/// How large a JSON value is, by each measure that reading limits.
struct Size {
    values: usize,
    levels: usize,
    /// The bytes of keys and strings, and 8 for any other scalar.
    bytes: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        let mut size = Self { values: 1, levels: 1, bytes: 0 };
        match value {
            Value::Object(object) => {
                for (key, item) in object {
                    size.bytes += key.len();
                    size.add(item);
                }
            }
            Value::Array(items) => {
                for item in items {
                    size.add(item);
                }
            }
            scalar => {
                return Self { values: 1, levels: 0, bytes: scalar.as_str().map_or(8, str::len) };
            }
        }
        size
    }

    /// Counts a value that lies directly inside this one.
    fn add(&mut self, item: &Value) {
        let item = Self::of(item);
        self.values += item.values;
        self.levels = self.levels.max(item.levels + 1);
        self.bytes += item.bytes;
    }
}

/// One line of a suite.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The id, and what is known to be true. None of it reaches the model.
    #[serde(flatten)]
    pub label: Label,
    /// What the model is shown: an object or a string.
    pub evidence: Value,
    /// Every other key, such as `source`, as it was read.
    #[serde(flatten)]
    pub other: serde_json::Map<String, Value>,
    /// The whole record as it was read, for as long as that is needed.
    #[serde(skip)]
    pub(crate) record: Option<Object>,
}

impl Finding {
    /// The evidence is an object or a string.
    pub fn new(label: Label, evidence: Value) -> Self {
        Self { label, evidence, other: Object::new(), record: None }
    }

    pub(crate) fn from_object(object: Object) -> Result<Self, String> {
        let mut fields = Fields(object);
        let label = Label::take_from(&mut fields)?;
        let evidence = match fields.take("evidence")? {
            Some(Value::Object(object)) if !object.is_empty() => Value::Object(object),
            Some(text @ Value::String(_)) => text,
            Some(Value::Object(_)) | None => return Err("\"evidence\" is missing or empty".into()),
            Some(_) => return Err("\"evidence\" must be an object or a string".into()),
        };
        Ok(Self { label, evidence, other: fields.0, record: None })
    }

    /// Refuses a finding whose line could not be read again. Importing adds keys, a level and escapes.
    /// Returns about how many bytes the line has.
    pub(crate) fn check_size(&self) -> Result<usize, String> {
        let mut size = Size { values: LABEL_VALUES, levels: 1, bytes: self.label.id.len() };
        for value in self.other.values().chain([&self.evidence]) {
            size.add(value);
        }
        let most = MAX_RECORD_MIB << 20;
        let excess = if size.values > MAX_VALUES {
            format!("{MAX_VALUES} values")
        } else if size.levels > MAX_DEPTH {
            format!("{MAX_DEPTH} levels")
        } else if size.bytes > most / 16
            && serde_json::to_vec(self).is_ok_and(|line| line.len() > most - 1000)
        {
            format!("{MAX_RECORD_MIB} MiB")
        } else {
            return Ok(size.bytes);
        };
        Err(format!("as a line of a suite, the record would have over {excess}"))
    }

    pub(crate) fn bytes_of_evidence(&self) -> usize {
        Size::of(&self.evidence).bytes
    }

    pub(crate) fn duplicate_key(&self) -> String {
        super::duplicate::key(&self.evidence)
    }

    /// Where the suite names no case, the evidence decides it. One finding shows no burst, so
    /// [`read_labels`](super::read_labels) may merge further.
    pub fn label_with_case(&self) -> Label {
        let case =
            self.label.case.clone().unwrap_or_else(|| super::case::of_evidence(&self.evidence));
        Label { case: Some(case), rule: self.rule_key(), ..self.label.clone() }
    }

    /// The rule that fired or, in a suite that names none, the module.
    pub(crate) fn rule(&self) -> Option<String> {
        let nested = ["/rule/description", "/rule/name", "/rule/id", "/alert/signature"];
        [self.other.get("rule"), self.evidence.get("rule"), self.evidence.get("module")]
            .into_iter()
            .chain(nested.into_iter().map(|path| self.evidence.pointer(path)))
            .flatten()
            .find_map(scalar_text)
            .filter(|rule| !rule.trim().is_empty())
    }

    pub(crate) fn rule_key(&self) -> Option<u64> {
        Self::key_of_rule(&self.rule()?)
    }

    pub(crate) fn key_of_rule(rule: &str) -> Option<u64> {
        (!rule.is_empty()).then(|| crate::digest::seeded_hash(0, rule))
    }

    pub(crate) fn host(&self) -> Option<String> {
        scalar_text(self.circumstance("host", &HOSTS)?)
    }

    pub(crate) fn time(&self) -> Option<&Value> {
        self.circumstance("time", &TIMES)
    }

    pub(crate) fn time_and_host_of(&self, original: &Original) -> (Option<Value>, Option<String>) {
        match original.merged {
            Some(duplicate) => {
                let time = Some(&duplicate["time"]).filter(|time| !time.is_null());
                (time.cloned(), scalar_text(&duplicate["host"]))
            }
            None => (self.time().cloned(), self.host()),
        }
    }

    /// Whether an original has this finding's very text, host and hour, so that what holds for one holds for both.
    pub(crate) fn is_just_like(&self, original: &Original) -> bool {
        if original.merged.is_none() {
            return true;
        }
        let (time, host) = self.time_and_host_of(original);
        original.has_same_text
            && host == self.host()
            && time.as_ref().and_then(time::hour) == self.time().and_then(time::hour)
    }

    fn circumstance(&self, key: &str, paths: &[&str]) -> Option<&Value> {
        fn member<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
            value
                .as_object()?
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
        }
        // Many detectors wrap the event that they fired on.
        let holders = std::iter::once(&self.evidence).chain(member(&self.evidence, "event"));
        let shown = holders.flat_map(|holder| {
            paths.iter().filter_map(move |path| path.split('.').try_fold(holder, member))
        });
        let mut all = self.other.get(key).into_iter().chain(shown);
        all.find(|value| scalar_text(value).is_some_and(|text| !text.trim().is_empty()))
    }

    /// Returns `None` for a finding that was imported before recipes were recorded.
    pub(crate) fn recipe(&self) -> Option<Recipe> {
        Recipe::deserialize(self.other.get(RECIPE)?).ok()
    }

    /// Whether the importer says that a part of what the scanner reported is not in the evidence.
    pub(crate) fn is_marked_unseen(&self) -> bool {
        self.other.contains_key(UNSEEN)
    }

    /// The paths of the withheld fields in which an attack could hide.
    pub(crate) fn withheld_text(&self) -> Vec<String> {
        let paths = self.other.get(WITHHELD_TEXT).and_then(Value::as_array);
        paths.into_iter().flatten().filter_map(scalar_text).collect()
    }

    pub(crate) fn set_withheld_text(&mut self, mut paths: Vec<String>) {
        paths.sort_unstable();
        paths.dedup();
        if paths.is_empty() {
            self.other.shift_remove(WITHHELD_TEXT);
        } else {
            self.other.insert(WITHHELD_TEXT.to_owned(), paths.into());
        }
    }

    /// The name of the report that the finding came from.
    pub(crate) fn scan(&self) -> Option<&str> {
        let file = self.other.get("source").and_then(|source| source["file"].as_str());
        file.or(self.label.group.as_deref())
    }

    /// Each finding that this one stands for, itself first.
    pub(crate) fn originals(&self) -> impl Iterator<Item = Original<'_>> {
        let duplicates = self.other.get(DUPLICATES).and_then(Value::as_array).into_iter().flatten();
        let duplicates = duplicates.filter_map(|duplicate| {
            Some(Original {
                id: duplicate["id"].as_str()?,
                source: duplicate.get("source"),
                has_same_text: duplicate["same_text"] == true,
                merged: Some(duplicate),
            })
        });
        let itself = Original {
            id: &self.label.id,
            source: self.other.get("source"),
            has_same_text: true,
            merged: None,
        };
        std::iter::once(itself).chain(duplicates)
    }
}

/// Streams a suite that airgauge wrote itself. `map` sees each finding on any core, and `visit` sees what
/// it made of each in the suite's order.
pub(crate) fn map_stored<T: Send>(
    path: &Path,
    record_mib: usize,
    map: impl Fn(Finding) -> T + Sync,
    mut visit: impl FnMut(T),
) -> Result<(), Error> {
    let mut ids = DistinctIds::default();
    let parse = |object| {
        let finding = Finding::from_object(object)?;
        Ok((finding.label.id.clone(), map(finding)))
    };
    map_objects(&Input::stored(path, record_mib)?, parse, |line, (id, mapped)| {
        ids.insert(&id, line)?;
        visit(mapped);
        Ok(())
    })
}
