//! Reads the rows of labels and references as people keep them: in a table, or in JSON Lines.

use super::Fields;
use crate::{
    read::{Error, Fault, Input, Object, Table, for_each_object, is_same_name},
    text::excerpt,
};

/// Visits each row of CSV or JSON Lines, with its keys in lower case. A table must have `columns`.
pub(crate) fn for_each_row(
    input: &Input,
    columns: &[&str],
    mut visit: impl FnMut(usize, Fields) -> Result<(), String>,
) -> Result<(), Error> {
    let mut visit = |line, row: Object| {
        let mut lowered = Object::new();
        for (key, value) in row {
            let wanted = columns.iter().find(|name| is_same_name(name, key.trim()));
            let key = wanted.map_or_else(|| key.trim().to_lowercase(), |name| (*name).to_owned());
            let is_twice = lowered.contains_key(&key)
                || key.strip_suffix("_2").is_some_and(|first| columns.contains(&first));
            if is_twice && columns.contains(&key.trim_end_matches("_2")) {
                return Err(format!("two columns are named {:?}", key.trim_end_matches("_2")));
            }
            lowered.insert(key, value);
        }
        visit(line, Fields(lowered))
    };
    input.ensure_single()?;
    let head = input.head()?;
    if head.trim_start().starts_with(['{', '[']) || head.trim().is_empty() {
        return for_each_object(input, visit);
    }
    let is_header = |cells: &[String]| {
        columns.iter().all(|name| cells.iter().any(|cell| is_same_name(&cell.to_lowercase(), name)))
    };
    let Some(mut table) = Table::find(&head, is_header) else {
        let names = columns.join(" and ");
        let first = excerpt(head.trim_start().lines().next().unwrap_or_default());
        let cause = format!(
            "no header with the columns {names} in its first 20 rows, which start {first:?}; see --join-on and --label-column"
        );
        return Err(Error::at_line(&input.name, 1, cause));
    };
    table.takes_short_rows = true;
    table.rows(input, |row| {
        let (line, cells) = row?;
        visit(line, cells).map_err(|cause| Fault::new(line, cause))
    })
}
