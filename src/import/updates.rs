//! Picks the latest row of an alert, in exports that have a row for each change of an incident.

use std::collections::HashMap;

use super::{description::Description, identity};
use crate::suite::{Class, Finding, time};

/// One row of an alert.
#[derive(Clone, Copy)]
pub struct Version {
    /// The key that all rows of the alert share.
    pub key: u64,
    /// The time of the row's change, in seconds.
    second: Option<i64>,
    class: Option<Class>,
    /// A digest of the evidence without its times and levels, in which the alert's rows must agree.
    /// It is set only if the source is not known to repeat its alerts, since equal ids may then
    /// come from the wrong field.
    content: Option<u64>,
}

impl Version {
    pub fn new(key: u64, finding: &Finding, source: &Description, updated: Option<String>) -> Self {
        let shown = if source.updated.is_empty() { finding.evidence.as_object() } else { None };
        let is_time = |key: &str| time::seconds(&finding.evidence[key]).is_some();
        let is_level = |key: &str| {
            source.paths(super::Role::Level).iter().any(|field| field.eq_ignore_ascii_case(key))
        };
        let may_be_time = |key: &str| {
            ["time", "date", "updated", "modified"]
                .iter()
                .any(|word| key.to_lowercase().contains(word))
        };
        let changes = |key: &str| is_level(key) || (may_be_time(key) && is_time(key));
        let times = shown.into_iter().flatten().filter(|(key, _)| may_be_time(key));
        let second = match updated {
            Some(text) => time::seconds(&text.into()),
            None => times.filter_map(|(_, value)| time::seconds(value)).max(),
        };
        let content = shown.map(|shown| identity::without(shown, &changes, false));
        Self { key, second, class: finding.label.class, content }
    }
}

pub enum Row {
    First,
    Later,
    Earlier,
}

#[derive(Default)]
pub struct Updates(HashMap<u64, Version>);

impl Updates {
    /// Places a row among the earlier rows of its alert. If the row cannot be an update, `Err`
    /// holds the end of the message about its repeated id.
    pub fn place(&mut self, row: Version) -> Result<Row, &'static str> {
        let Some(known) = self.0.get_mut(&row.key) else {
            self.0.insert(row.key, row);
            return Ok(Row::First);
        };
        if known.content != row.content {
            return Err("");
        }
        let is_later = match (known.second.zip(row.second), known.class, row.class) {
            (Some((was, now)), ..) if was != now => now > was,
            (_, Some(was), Some(now)) if was != now => {
                return Err(", which has another label, and no time says which is the later");
            }
            (_, was, now) => now.is_some() || was.is_none(),
        };
        if is_later {
            *known = row;
        }
        Ok(if is_later { Row::Later } else { Row::Earlier })
    }
}
