//! Decides which rows count, in exports that have a row for each change of an alert.
//!
//! One row replaces another only where they are provably one alert. Where there is doubt, both are findings.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Role,
    dates::Dates,
    description::Description,
    identity,
    paths::{find, first_item},
    wrapper::Wrapped,
};
use crate::{
    digest,
    read::{Object, is_same_name, scalar_text},
    suite::{Class, Finding, time},
};

/// One row of an alert.
#[derive(Clone, Copy)]
pub struct Version {
    /// What all rows of the alert share.
    key: u64,
    /// The time of the row's change, in microseconds.
    changed: Option<i64>,
    class: Option<Class>,
    content: u64,
    /// Whether the key is the finding's id, which two findings cannot share.
    is_id: bool,
    /// Whether the source is known to write a row for each change.
    is_of_updates: bool,
}

/// Returns what tells an alert from others that have its id: its tenant, its creation and the part of it that the row is about.
pub fn scope_of(source: &Description, wrapped: &Wrapped) -> String {
    let in_layers =
        |path: &String| wrapped.layers().find_map(|layer| find(layer, path)).map(first_item);
    let tenants = source.tenant.iter().filter_map(in_layers).filter_map(scalar_text);
    let created = source.created.iter().find_map(in_layers).and_then(|created| {
        time::instant(created).map(|instant| instant.to_string()).or_else(|| scalar_text(created))
    });
    let part = source.part.iter().filter_map(|path| outside_lists(wrapped.alert()?, path));
    Vec::from_iter(tenants.chain(created).chain(part)).join("\n")
}

/// A row that lists all of an incident's alerts is no part of it.
fn outside_lists(record: &Object, path: &str) -> Option<String> {
    let holder = path.split_once('.').and_then(|(holder, _)| find(record, holder));
    if holder.is_some_and(Value::is_array) {
        None
    } else {
        Some(digest::of_json(find(record, path)?.clone()))
    }
}

/// Returns the key of an alert that has this id of its source's.
pub fn key_of(source: &Description, id: &str, scope: &str, file: &str) -> u64 {
    // Each tenant counts from one, so a bare number means one alert only within its file.
    let is_bare_number = scope.is_empty() && id.trim().parse::<u64>().is_ok();
    let scope = if is_bare_number { file } else { scope };
    digest::seeded_hash(0, &format!("{}\n{id}\n{scope}", source.name))
}

impl Version {
    /// `updated` is the value of the description's field for that.
    pub fn new(
        key: u64,
        is_id: bool,
        finding: &Finding,
        source: &Description,
        updated: Option<&Value>,
        dates: Dates,
    ) -> Self {
        let empty = Object::new();
        let shown = finding.evidence.as_object().unwrap_or(&empty);
        let is_of_updates = !source.updated.is_empty();
        let mut changed = updated.and_then(time::instant);
        let content = if is_of_updates {
            identity::of_record(shown)
        } else {
            // Equal ids may come from the wrong field, so the rows must agree in all but their times and levels.
            let times = Vec::from_iter(
                shown.iter().filter_map(|(key, value)| Some((key, time_in(key, value, dates)?))),
            );
            changed = times.iter().map(|(_, time)| *time).max();
            let changes = |key: &str| {
                times.iter().any(|(of_time, _)| *of_time == key)
                    || source.paths(Role::Level).iter().any(|field| is_same_name(field, key))
            };
            identity::without(shown, &changes, false)
        };
        let changed = changed.map(Timestamp::as_microsecond);
        Self { key, changed, class: finding.label.class, content, is_id, is_of_updates }
    }

    /// Returns a hash that groups the rows of one alert. At most one row of a group becomes a finding.
    pub fn name(&self) -> u64 {
        if self.is_id { self.key } else { self.key ^ self.content }
    }
}

fn time_in(key: &str, value: &Value, dates: Dates) -> Option<Timestamp> {
    let has = |word: &&str| {
        key.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    if ["time", "date", "updated", "modified"].iter().any(has) {
        time::instant(&dates.settle(value.clone()).ok()?)
    } else {
        None
    }
}

/// What becomes of a row that is no finding of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// A row with a later time replaces it.
    Outdated,
    /// Another row says the same, and no time puts either first.
    Repeated,
    /// It has an earlier finding's id. The text ends the message about that.
    Clashes(&'static str),
}

/// A row with its place among all findings.
pub type Placed = (usize, Version);

/// Returns the places of the rows that do not count, in their order. Which rows count does not depend on their order,
/// unless they differ in nothing that is shown.
pub fn resolve(mut rows: Vec<Placed>) -> Vec<(usize, Fate)> {
    rows.sort_by_key(|(_, row)| row.key);
    let mut fates = Vec::new();
    for alert in rows.chunk_by_mut(|(_, one), (_, other)| one.key == other.key) {
        if alert.len() == 1 {
            continue;
        }
        if is_one_alert(alert) {
            keep_the_latest(alert, &mut fates);
            continue;
        }
        let first = alert[0].1;
        alert.sort_by_key(|(_, row)| row.content);
        for alike in alert.chunk_by(|(_, one), (_, other)| one.content == other.content) {
            if first.is_id && alike[0].1.content != first.content {
                let cause =
                    if first.is_of_updates { ", and no time says which is the later" } else { "" };
                fates.extend(alike.iter().map(|(place, _)| (*place, Fate::Clashes(cause))));
            } else {
                keep_the_latest(alike, &mut fates);
            }
        }
    }
    fates.sort_by_key(|(place, _)| *place);
    fates
}

/// An alert has one content at a time. Rows that differ, and that no time puts in order, are different findings.
fn is_one_alert(rows: &[Placed]) -> bool {
    let are_all_timed = rows.iter().all(|(_, row)| row.is_of_updates && row.changed.is_some());
    let mut contents = HashMap::new();
    rows.iter().all(|(_, row)| {
        let moment = if are_all_timed { row.changed } else { None };
        *contents.entry(moment).or_insert(row.content) == row.content
    })
}

fn keep_the_latest(rows: &[Placed], fates: &mut Vec<(usize, Fate)>) {
    let are_all_timed = rows.iter().all(|(_, row)| row.changed.is_some());
    let latest = rows.iter().map(|(_, row)| row.changed).max().flatten();
    let mut kept: Option<Placed> = None;
    for &(place, row) in rows {
        if are_all_timed && row.changed != latest {
            fates.push((place, Fate::Outdated));
            continue;
        }
        match kept.map(|(earlier, known)| (earlier, known.class, row.class)) {
            None => kept = Some((place, row)),
            Some((_, Some(was), Some(now))) if was != now => {
                fates.push((
                    place,
                    Fate::Clashes(", which has another label, and no time says which is the later"),
                ));
            }
            Some((_, Some(_), None)) => fates.push((place, Fate::Repeated)),
            Some((earlier, ..)) => {
                fates.push((earlier, Fate::Repeated));
                kept = Some((place, row));
            }
        }
    }
}
