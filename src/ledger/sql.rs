//! How values go into the ledger's columns and come back.

use anyhow::Result;
use rusqlite::{
    Connection, Params, Row, ToSql,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use serde::{Deserialize, Serialize, de::IntoDeserializer};

use crate::{
    decision::{Action, Why},
    suite::Class,
};

/// Stores each variant of these enums under its name in JSON.
macro_rules! stored_by_name {
    ($($name:ty),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
                name_of(self).to_sql(column)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                let name = value.as_str()?.into_deserializer();
                Self::deserialize(name).map_err(|error: serde::de::value::Error| FromSqlError::other(error))
            }
        }
    )*};
}
stored_by_name!(Action, Why);

/// `Class` is public, and must not have the traits of a private dependency.
pub struct Stored(pub Class);

impl FromSql for Stored {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        Class::ALL
            .into_iter()
            .find(|class| class.name() == name)
            .map(Self)
            .ok_or(FromSqlError::InvalidType)
    }
}

pub fn class_in(row: &Row, column: &str) -> Result<Option<Class>> {
    Ok(row.get::<_, Option<Stored>>(column)?.map(|stored| stored.0))
}

pub fn count_in(row: &Row, column: &str) -> Result<usize> {
    Ok(row.get::<_, i64>(column)?.try_into()?)
}

fn name_of(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => unreachable!("a variant with no fields is written as its name"),
    }
}

pub fn for_each_row(
    database: &Connection,
    query: &str,
    parameters: impl Params,
    mut visit: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    let mut statement = database.prepare_cached(query)?;
    let mut rows = statement.query(parameters)?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

pub fn all<T>(
    database: &Connection,
    query: &str,
    parameters: impl Params,
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for_each_row(database, query, parameters, |row| {
        items.push(read(row)?);
        Ok(())
    })?;
    Ok(items)
}

/// Runs a statement that is prepared only once, however often it is run.
pub fn execute(database: &Connection, statement: &str, parameters: impl Params) -> Result<usize> {
    Ok(database.prepare_cached(statement)?.execute(parameters)?)
}
