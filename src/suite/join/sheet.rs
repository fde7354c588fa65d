//! A team's own labels, as CSV or JSON Lines, joined on the id or on other fields.

use std::collections::HashMap;

use super::{JoinOptions, Layout, Row, lookup};
use crate::suite::{
    Error, Finding,
    error::excerpt,
    fields::{Fields, scalar_text},
    read::{Fault, Input, Object, Table, for_each_object},
};

/// Visits each row of CSV or JSON Lines, with its keys in lower case. A table must have `columns`.
pub fn for_each_row(
    input: &Input,
    columns: &[&str],
    mut visit: impl FnMut(usize, Fields) -> Result<(), String>,
) -> Result<(), Error> {
    let mut visit = |line, row: Object| {
        let mut lowered = Object::new();
        for (key, value) in row {
            let key = key.trim().to_lowercase();
            let is_twice = lowered.contains_key(&key)
                || key.strip_suffix("_2").is_some_and(|first| columns.contains(&first));
            if is_twice && columns.contains(&key.trim_end_matches("_2")) {
                return Err(format!("two columns are named {:?}", key.trim_end_matches("_2")));
            }
            lowered.insert(key, value);
        }
        visit(line, Fields(lowered))
    };
    let head = input.head()?;
    if head.trim_start().starts_with(['{', '[']) || head.trim().is_empty() {
        return for_each_object(input, visit);
    }
    let is_header = |cells: &[String]| {
        columns.iter().all(|name| cells.iter().any(|cell| cell.to_lowercase() == *name))
    };
    let Some(mut table) = Table::find(&head, is_header) else {
        let (names, first) =
            (columns.join(" and "), excerpt(head.trim_start().lines().next().unwrap_or_default()));
        let cause = format!(
            "no header with the columns {names} in its first 20 rows, which start {first:?}; see --join-on and --label-column"
        );
        return Err(Error::at_line(&input.name, 1, cause));
    };
    table.takes_short_rows = true;
    table.rows(input, |row| {
        row.and_then(|(line, cells)| visit(line, cells).map_err(|cause| Fault::new(line, cause)))
    })
}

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

    let (mut rows, mut index) = (Vec::new(), HashMap::<Vec<String>, Vec<usize>>::new());
    let needed: Vec<&str> = columns.iter().chain([&label_column]).map(String::as_str).collect();
    let (mut records, mut absent) = (0, needed.clone());
    for_each_row(input, &needed, |line, mut row| {
        records += 1;
        absent.retain(|name| !row.0.contains_key(*name));
        let cells: Vec<String> = columns
            .iter()
            .map(|column| row.0.get(column).and_then(scalar_text).unwrap_or_default())
            .collect();
        let Some(class) = options.label_map.class(&row.take(&label_column)?.unwrap_or_default())?
        else {
            return Ok(());
        };
        if cells.iter().any(|cell| !cell.trim().is_empty()) {
            let key = cells.iter().map(|cell| {
                if is_by_id { unguarded(cell.trim()).to_owned() } else { lookup::normalised(cell) }
            });
            index.entry(key.collect()).or_default().push(rows.len());
        }
        // A ticket's priority is often a word or a rank, which is not ours.
        let priority = if is_by_id { row.percent("priority")? } else { None };
        rows.push(Row {
            place: format!("line {line}"),
            key: excerpt(&cells.join(", ")),
            class: Some(class),
            priority,
            case: None,
            labelled_by: row.name("labelled_by")?,
            drawn_at_random: row.flag("drawn_at_random")?,
        });
        Ok(())
    })?;
    if let Some(name) = absent.first().filter(|_| records > 0) {
        return Err(Error::in_file(
            &input.name,
            format!("no record has {name:?}; see --join-on and --label-column"),
        ));
    }

    let matcher = move |finding: &Finding| {
        let keys: Vec<Vec<String>> = match is_by_id {
            true => finding.originals().map(|(id, _)| vec![unguarded(id).to_owned()]).collect(),
            false => vec![fields.iter().map(|field| lookup::value(finding, field)).collect()],
        };
        keys.iter().filter_map(|key| index.get(key)).flatten().copied().collect()
    };
    Ok(Layout { name: "a table", rows, matcher: Box::new(matcher), needs_cwe: false })
}

/// An exported sheet puts `'` before an id that a spreadsheet would compute with.
fn unguarded(id: &str) -> &str {
    id.trim_start_matches('\'')
}
