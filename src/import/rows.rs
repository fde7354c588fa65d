//! Reads the answers of query APIs, which name their columns once and give each record as a list of bare values.

use serde_json::Value;

use super::paths::Lookup;
use crate::read::{Object, insert_numbered};

/// The keys under which Log Analytics, Splunk and Elasticsearch name the columns.
pub const OF_COLUMNS: [&str; 2] = ["columns", "fields"];
const OF_ROWS: [&str; 4] = ["rows", "values", "datarows", "data"];

/// Returns the path of the rows, if an outline has any beside a list of columns.
pub fn path_in(outline: &Object) -> Result<Option<String>, String> {
    let list = |key: &str| Lookup::PRESENT.find(outline, key)?.as_array();
    if list("columns").and_then(|columns| columns.first()).is_some_and(Value::is_array)
        && list("fields").is_some()
    {
        return Err(
            "it has its values column by column; export it with the output mode json or json_rows"
                .to_owned(),
        );
    }
    if OF_COLUMNS.into_iter().any(|key| list(key).is_some())
        && let Some(key) = OF_ROWS
            .into_iter()
            .find(|key| list(key).is_some_and(|rows| rows.first().is_none_or(Value::is_array)))
    {
        return Ok(Some(key.to_owned()));
    }
    match list("tables").and_then(|tables| tables.first()?.as_object()) {
        Some(table) => Ok(path_in(table)?.map(|path| format!("tables.{path}"))),
        None => Ok(None),
    }
}

/// Returns the names of the columns, from the keys that lie beside the rows.
pub fn columns_in(beside: &Object) -> Vec<String> {
    let columns =
        OF_COLUMNS.into_iter().find_map(|key| Lookup::PRESENT.find(beside, key)?.as_array());
    let name_of = |column: &Value| {
        let name = column.as_str().or(column["name"].as_str()).or(column["ColumnName"].as_str());
        name.unwrap_or("column").to_owned()
    };
    columns.into_iter().flatten().map(name_of).collect()
}

pub fn record(columns: &[String], row: Value) -> Result<Object, String> {
    let Value::Array(values) = row else { return Err("a row must be a list of values".to_owned()) };
    if values.len() != columns.len() {
        return Err(format!(
            "the row has {} values and there are {} columns",
            values.len(),
            columns.len()
        ));
    }
    let mut record = Object::with_capacity(columns.len());
    for (name, value) in columns.iter().zip(values) {
        insert_numbered(&mut record, name.clone(), value);
    }
    Ok(record)
}
