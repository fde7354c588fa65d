//! Tells whether an object is a record or an export that holds a list of them, and which list that
//! is.

use serde_json::Value;

use super::{
    draft::Skipped,
    fields::Role,
    paths::{Lookup, find},
    sources::GENERIC,
};
use crate::{
    read::{Object, is_same_name, strip_name},
    suite::Severity,
    text::{excerpt, listed},
};

/// The usual names of an export's list of records.
#[rustfmt::skip]
const OF_EXPORTS: [&str; 15] = [
    "alerts", "findings", "results", "issues", "incidents", "detections", "vulnerabilities",
    "hotspots", "offenses", "threats", "cases", "records", "value", "hits", "runs",
];
/// The names that an export's list of records may have, but also a list within a record.
#[rustfmt::skip]
const OF_EITHER: [&str; 11] = [
    "data", "items", "events", "resources", "matches", "rows", "entries", "objects", "logs",
    "content", "result",
];
/// Lists that APIs put beside the records.
#[rustfmt::skip]
const BESIDE_RECORDS: [&str; 13] = [
    "errors", "warnings", "messages", "fields", "facets", "components", "rules", "users", "links",
    "failures", "buckets", "columns", "aggregations",
];

/// A list of objects, or an empty one.
pub struct List<'a> {
    pub path: String,
    pub first: Option<&'a Object>,
}

impl List<'_> {
    fn is_one_of(&self, names: &[&str]) -> bool {
        names.iter().any(|name| is_same_name(name, last_key(&self.path)))
    }

    fn is_usual(&self) -> bool {
        self.is_one_of(&OF_EXPORTS) || self.is_one_of(&OF_EITHER) || self.path.ends_with("_items")
    }

    fn holds_findings(&self) -> bool {
        self.first.is_some_and(is_like_a_finding)
    }
}

pub fn last_key(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or_default()
}

pub fn is_beside_records(key: &str) -> bool {
    BESIDE_RECORDS.iter().any(|name| is_same_name(name, key))
}

/// Tells by a list's name that it holds what passed, or what the scanner was told to ignore.
pub fn why_not_findings(key: &str) -> Option<Skipped> {
    let starts_with = |words: &[&str]| words.iter().any(|word| strip_name(key, word).is_some());
    if starts_with(&["passed", "passes", "successes"]) {
        Some(Skipped::Passed)
    } else {
        starts_with(&["ignore", "skipped", "suppressed", "filtered"]).then_some(Skipped::Ignored)
    }
}

pub fn may_rate(key: &str) -> bool {
    ["severity", "level", "risk", "risk_level", "severity_name", "issue_severity"]
        .iter()
        .any(|name| is_same_name(name, key))
}

/// Whether an object is rated as findings are. Other things have a `level` too, so there it must be a word such as `high`.
pub fn is_like_a_finding(object: &Object) -> bool {
    object.iter().any(|(key, value)| {
        let is_a_level = || value.as_str().is_some_and(|word| word.parse::<Severity>().is_ok());
        (is_same_name(key, "severity") && !value.is_null()) || (may_rate(key) && is_a_level())
    })
}

/// Finds the lists that may hold records and lie in no other list.
pub fn lists(object: &Object) -> Vec<List<'_>> {
    let mut all = all_lists(object);
    all.retain(|list| {
        let is_aside = list.is_one_of(&BESIDE_RECORDS) || list.path.starts_with("aggregations.");
        !is_aside
            && why_not_findings(last_key(&list.path)).is_none()
            && (list.first.is_some() || list.is_usual())
    });
    all
}

fn all_lists(object: &Object) -> Vec<List<'_>> {
    let mut all = Vec::new();
    for (key, value) in object {
        let list = |first| List { path: key.clone(), first };
        let is_record = |value: &Value| value.as_object().is_some_and(has_rule_or_level);
        match value {
            // Some tools key their records by name, and Go writes an empty list as null.
            Value::Object(named)
                if list(None).is_one_of(&OF_EXPORTS) && named.values().all(is_record) =>
            {
                all.push(list(named.values().next().and_then(Value::as_object)))
            }
            Value::Null if key.ends_with('s') => all.push(list(None)),
            Value::Object(inner) => all.extend(
                all_lists(inner)
                    .into_iter()
                    .map(|list| List { path: format!("{key}.{}", list.path), ..list }),
            ),
            Value::Array(items) if items.first().is_none_or(Value::is_object) => {
                all.push(list(items.first().and_then(Value::as_object)))
            }
            _ => {}
        }
    }
    all
}

/// Returns a list's path, and those of the lists of its name in the report's other parts, such as each application.
pub fn with_namesakes(report: &Object, path: String) -> Vec<String> {
    let mut paths = vec![path];
    for parts in lists(report) {
        let holds_the_first =
            paths[0] == parts.path || paths[0].starts_with(&format!("{}.", parts.path));
        if holds_the_first {
            continue;
        }
        for inner in parts.first.map(lists).unwrap_or_default() {
            if inner.is_one_of(&OF_EXPORTS) && inner.is_one_of(&[last_key(&paths[0])]) {
                paths.push(format!("{}.{}", parts.path, inner.path));
            }
        }
    }
    paths
}

fn has(object: &Object, roles: &[Role]) -> bool {
    let mut paths = roles.iter().flat_map(|role| GENERIC.paths(*role));
    paths.any(|path| Lookup::PRESENT.find(object, path).is_some())
}

pub fn has_rule_or_level(object: &Object) -> bool {
    has(object, &[Role::Rule, Role::Level])
}

/// Chooses the list that holds an export's records, or returns `None` if the object is a record
/// itself. `named` are the fields that the user expects in a record.
pub fn choose<'a>(
    object: &'a Object,
    is_alone: bool,
    named: &[&String],
) -> Result<Option<List<'a>>, String> {
    let has_named = |object| named.iter().any(|path| Lookup::PRESENT.find(object, path).is_some());
    let mut lists = lists(object);
    if lists.iter().all(|list| list.first.is_none()) {
        // Some tools call their findings by a name that APIs give to asides.
        let holds_warnings = |list: &List| {
            list.path == "warnings"
                && is_alone
                && !has_rule_or_level(object)
                && (list.first.is_some() || lists.is_empty())
        };
        let holds_messages = |list: &List| list.path == "messages" && list.holds_findings();
        if let Some(list) =
            all_lists(object).into_iter().find(|list| holds_warnings(list) || holds_messages(list))
        {
            lists = vec![list];
        }
    }
    let holds_named = |list: &List<'a>| list.first.is_some_and(has_named);
    if lists.iter().any(holds_named)
        && !(has_named(object) && (!is_alone || has_rule_or_level(object)))
    {
        lists.retain(holds_named);
    } else if has_named(object) {
        return Ok(None);
    } else if !is_alone {
        // The object is one of several pages, or else a record.
        if has(object, &Role::ALL) || GENERIC.id.first_text(object).is_some() {
            return Ok(None);
        }
        lists.retain(|list| list.is_usual() || list.holds_findings());
    } else if has_rule_or_level(object)
        && !lists.iter().any(|list| {
            list.is_one_of(&OF_EXPORTS) && (list.first.is_some() || !has(object, &[Role::Level]))
        })
    {
        lists.retain(|list| list.first.is_some_and(has_rule_or_level));
        return if lists.is_empty() { Ok(None) } else { Err(ambiguity(&lists)) };
    }

    // A clean scan has its usual list empty, and may have others that describe what was scanned.
    let is_clean = |list: &List| {
        list.first.is_none() && (list.is_one_of(&OF_EXPORTS) || list.is_one_of(&["matches"]))
    };
    let may_hold_records = |list: &List<'a>| {
        list.first
            .is_some_and(|first| list.is_usual() || has_rule_or_level(first) || has_named(first))
    };
    if lists.iter().any(is_clean) && !lists.iter().any(may_hold_records) {
        lists.retain(is_clean);
    }

    let is_filled = |list: &&List| list.first.is_some();
    let filled = Vec::from_iter(lists.iter().filter(is_filled));
    let usual = Vec::from_iter(filled.iter().filter(|list| list.is_usual()));
    let chosen = match (&lists[..], &filled[..], &usual[..]) {
        ([], ..) => {
            // Some APIs answer a query with ids alone.
            let holds_names =
                |name: &&str| is_alone && find(object, name).is_some_and(Value::is_array);
            let name = OF_EXPORTS.into_iter().chain(["resources"]).find(holds_names);
            return Ok(name.map(|name| List { path: name.to_owned(), first: None }));
        }
        ([only], ..) | ([only, ..], [], _) | (_, _, &[&only]) => only,
        _ => return Err(ambiguity(&lists)),
    };
    // Some tools group their records, by site or by file.
    let groups = chosen.first.filter(|first| !has_rule_or_level(first) && !has_named(first));
    let within =
        groups.into_iter().flat_map(self::lists).filter(|list| list.is_one_of(&OF_EXPORTS));
    Ok(Some(match &Vec::from_iter(within)[..] {
        [inner] => List { path: format!("{}.{}", chosen.path, inner.path), first: inner.first },
        _ => List { path: chosen.path.clone(), first: chosen.first },
    }))
}

/// The message for an object in which several lists might hold the records.
pub fn ambiguity(lists: &[List]) -> String {
    let names =
        Vec::from_iter(lists.iter().take(12).map(|list| format!("{:?}", excerpt(&list.path))));
    format!(
        "it is not clear which list holds its records. It has {}. Choose one with --records PATH, \
         or give `--records .` if the object itself is a record",
        listed(&names)
    )
}

/// What a server said in place of an export.
pub fn refusal_in(object: &Object) -> Option<String> {
    let is_record = object.len() > 6 || has(object, &[Role::Level, Role::Host]);
    if is_record {
        return None;
    }
    let error_keys = [
        "error",
        "errors",
        "error_description",
        "detail",
        "documentation_url",
        "messages",
        "__type",
    ];
    let mut errors = error_keys.into_iter().filter_map(|key| find(object, key));
    let error = errors.find(|error| is_an_error(error))?;
    Some(cause(find(object, "message").unwrap_or(error)))
}

/// APIs say that there is none by `false` or 0.
pub fn is_an_error(error: &Value) -> bool {
    *error != false && *error != 0
}

pub fn cause(error: &Value) -> String {
    let error = error.get(0).unwrap_or(error);
    let mut texts = ["message", "reason", "text", "msg", "detail"]
        .into_iter()
        .filter_map(|key| error[key].as_str());
    excerpt(&texts.next().or(error.as_str()).map_or_else(|| error.to_string(), String::from))
}
