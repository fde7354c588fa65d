//! Reads a team's own labels, as CSV or JSON Lines, to be joined on the id or on other fields.

use std::collections::HashMap;

use super::{JoinOptions, Layout, Row, lookup};
use crate::{
    read::{
        Error, Input,
        cell::{as_name, unguarded},
        scalar_text,
    },
    suite::{Finding, Label, Original, for_each_row},
    text::excerpt,
};

pub(super) fn read(input: &Input, options: &JoinOptions) -> Result<Layout, Error> {
    let pair = |text: &String| {
        let text = text.to_lowercase();
        let (field, column) = text.split_once('=').unwrap_or((&text, &text));
        (field.trim().to_owned(), column.trim().to_owned())
    };
    let on = if options.on.is_empty() { &["id".to_owned()][..] } else { &options.on };
    let (fields, columns): (Vec<String>, Vec<String>) = on.iter().map(pair).unzip();
    let label_column = options.label_column.as_deref().unwrap_or("label").to_lowercase();
    let is_by_id = fields == ["id"];
    let is_table = !input.head()?.trim_start().starts_with(['{', '[']);
    let mut priorities_in_words = 0;

    let mut rows = Vec::new();
    let mut index = HashMap::<Vec<String>, Vec<usize>>::new();
    let mut fingerprints = HashMap::new();
    let mut by_fingerprint = HashMap::<String, Vec<usize>>::new();
    let needed: Vec<&str> = columns.iter().chain([&label_column]).map(String::as_str).collect();
    let mut absent = needed.clone();
    let mut records = 0;
    for_each_row(input, &needed, |line, mut row| {
        records += 1;
        absent.retain(|name| !row.0.contains_key(*name));
        let cells: Vec<String> = columns
            .iter()
            .map(|column| row.0.get(column).and_then(scalar_text).unwrap_or_default())
            .collect();
        let class = options.label_map.class(&row.take(&label_column)?.unwrap_or_default())?;
        let drawn_at_random = row.flag("drawn_at_random")?;
        if class.is_none() && !drawn_at_random {
            return Ok(());
        }
        // Where tickets are joined on other fields, even a number is their own rank.
        priorities_in_words += usize::from(is_by_id && row.forget_priority_in_words());
        let priority = if is_by_id { row.percent("priority")? } else { None };
        if let Some(fingerprint) = Label::take_fingerprint(&mut row)
            && is_by_id
        {
            by_fingerprint.entry(fingerprint.clone()).or_default().push(rows.len());
            fingerprints.insert(rows.len(), fingerprint);
        }
        let mut repeats = None;
        if cells.iter().any(|cell| !cell.trim().is_empty()) {
            let key = cells.iter().map(|cell| match (is_by_id, is_table) {
                (true, true) => unguarded(cell.trim()).to_owned(),
                (true, false) => cell.trim().to_owned(),
                (false, _) => lookup::normalised(cell),
            });
            // A thousand tickets on one host must not each be looked at for each of its findings.
            let listed = index.entry(key.collect()).or_default();
            let says_the_same = |earlier: &Row| {
                earlier.class == class && (priority.is_none() || earlier.priority.is_some())
            };
            repeats = listed.iter().copied().find(|earlier| says_the_same(&rows[*earlier]));
            if repeats.is_none() {
                listed.push(rows.len());
            }
        }
        rows.push(Row {
            repeats,
            place: format!("line {line}"),
            key: excerpt(&cells.join(", ")),
            class,
            was_skipped: class.is_none(),
            priority,
            case: None,
            labelled_by: row.name("labelled_by")?,
            drawn_at_random,
        });
        Ok(())
    })?;
    if records > 0
        && let Some(name) = absent.first()
    {
        return Err(Error::in_file(
            &input.name,
            format!("no record has {name:?}; see --join-on and --label-column"),
        ));
    }

    let matcher = move |finding: &Finding| {
        let rows_of = |key: Vec<String>| index.get(&key).into_iter().flatten().copied();
        if !is_by_id {
            return rows_of(fields.iter().map(|field| lookup::value(finding, field)).collect())
                .collect();
        }
        // A finding matches by its id, by that id as an exported sheet spells it, or by the SIEM's
        // id.
        let of_original = |each: Original| {
            let known = |id: &str| index.get(&[id.to_owned()][..]);
            let exported = || if is_table { known(unguarded(&as_name(each.id))) } else { None };
            known(each.id).or_else(exported).or_else(|| known(each.alert_id()))
        };
        let mut rows =
            Vec::from_iter(finding.originals().filter_map(of_original).flatten().copied());
        let Some(fingerprint) = &finding.label.fingerprint else { return rows };
        rows.retain(|row| !finding.label.is_another_flaw_than(fingerprints.get(row)));
        if rows.is_empty() {
            by_fingerprint.get(fingerprint).cloned().unwrap_or_default()
        } else {
            rows
        }
    };
    Ok(Layout { priorities_in_words, ..Layout::new("a table", rows, matcher, false) })
}
