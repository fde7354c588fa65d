//! Where a record has its rule, level, time and host. A description says so, or the user's flags do.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{
    levels::Levels,
    paths::{find, first_item},
};
use crate::{
    read::{Object, scalar_text},
    suite::Finding,
    text::excerpt,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Rule,
    Level,
    Time,
    Host,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Rule, Self::Level, Self::Time, Self::Host];

    pub fn name(self) -> &'static str {
        ["rule", "level", "time", "host"][self as usize]
    }

    pub fn flag(self) -> String {
        format!("--{}-field", self.name())
    }

    pub fn is_in(self, finding: &Finding) -> bool {
        match self {
            Self::Rule => finding.rule().is_some(),
            Self::Level => finding.label.severity.is_some(),
            Self::Time => finding.time().is_some(),
            Self::Host => finding.host().is_some(),
        }
    }
}

/// The fields that the user names. Each role has a list of paths, of which the first that gives a
/// value counts.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    pub rule: Vec<String>,
    pub level: Vec<String>,
    pub time: Vec<String>,
    pub host: Vec<String>,
    pub levels: Levels,
}

/// How the findings of one file came by their values for a role.
#[derive(Debug, Default, Serialize)]
pub struct Coverage {
    /// The field that a flag names.
    pub named: Option<String>,
    /// How many findings have their value from each field.
    pub from: BTreeMap<String, usize>,
    /// How many findings have no value for the role.
    pub missing: usize,
    /// How many have a time that cannot be read.
    pub unreadable: usize,
    /// The fields in which the user's own description looks for it.
    #[serde(skip)]
    pub described: Vec<String>,
}

impl Coverage {
    pub fn with_named(&self) -> usize {
        self.named.as_ref().and_then(|field| self.from.get(field)).copied().unwrap_or(0)
    }
}

/// A record's value for a role, and the path that gave it.
pub struct Found<'a> {
    pub path: &'a str,
    pub value: Value,
}

impl Fields {
    pub fn paths(&self, role: Role) -> &[String] {
        [&self.rule, &self.level, &self.time, &self.host][role as usize]
    }

    pub fn is_empty(&self) -> bool {
        Role::ALL.into_iter().all(|role| self.paths(role).is_empty())
    }

    /// The record's first value for a role, usable or not: the user who named a field is told if
    /// its value cannot serve.
    pub fn first(&self, role: Role, record: &Object) -> Option<Found<'_>> {
        let found = |path| Some(Found { path, value: alone(find(record, path)?).clone() });
        self.paths(role).iter().map(String::as_str).find_map(found)
    }
}

/// A list of one item stands for that item. Which of several is meant, the user must say.
fn alone(value: &Value) -> &Value {
    if value.get(1).is_none() { first_item(value) } else { value }
}

impl Found<'_> {
    pub fn give_to(self, finding: &mut Finding, role: Role, levels: &Levels) -> Result<(), String> {
        let path = self.path;
        let value = match (role, self.value) {
            (_, Value::Object(object)) => {
                let keys = excerpt(&object.keys().cloned().collect::<Vec<_>>().join(", "));
                return Err(format!(
                    "{path:?} holds an object; add a dot and one of its keys ({keys})"
                ));
            }
            (_, Value::Array(_)) => {
                return Err(format!("{path:?} holds a list; add .0 for its first item"));
            }
            (Role::Level, level) => {
                let level = scalar_text(&level).unwrap_or_default();
                finding.label.severity =
                    levels.meaning(&level).ok_or_else(|| levels.refusal(&level))?;
                return Ok(());
            }
            // A time stays as it was written, be that a number.
            (Role::Time, value) | (_, value @ Value::String(_)) => value,
            (_, number) => number.to_string().into(),
        };
        finding.other.insert(role.name().to_owned(), value);
        Ok(())
    }
}
