//! Turns bytes into records, whatever they mean: JSON, tables and lines of text.
//!
//! An `Input` is a file, a pipe or an archive's member that can be read more than once. A `Cursor`
//! walks an input's JSON and a `Table` reads its CSV, and a record of either becomes an `Object`. A
//! `Fault` says what is wrong at a line, and becomes an `Error` when it gets the file's name.

pub mod cell;
mod cursor;
mod error;
mod growing;
mod in_order;
mod input;
mod last_values;
mod lines;
mod names;
mod object;
mod packed;
mod table;
mod workbook;

#[cfg(test)]
mod tests;

use regex::Regex;

pub use cursor::Cursor;
pub use error::Error;
pub use in_order::{InOrder, RECORDS_OF_A_TASK, records_of_a_batch};
pub use input::{Input, exists, is_within, read_bytes, read_json_text, read_text};
pub use last_values::LastValues;
pub use lines::for_each_line;
pub use names::{is_same_name, is_separator, strip_name};
pub use object::{
    Duplicates, MAX_VALUES, Object, insert_numbered, limit_values, parse_object, scalar_text,
};
pub use table::Table;

/// The limit on a record's size. A record is held in memory many times over while it is converted.
pub const MAX_RECORD_MIB: usize = 16;
pub const MAX_DEPTH: usize = 100;

/// What is wrong at one place of a file.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub cause: String,
}

impl Fault {
    pub fn new(line: usize, cause: impl ToString) -> Self {
        Self { line, cause: cause.to_string() }
    }

    pub fn too_large(line: usize) -> Self {
        Self::over(line, MAX_RECORD_MIB)
    }

    fn over(line: usize, mib: usize) -> Self {
        Self::new(line, format!("the record is over {mib} MiB"))
    }

    pub fn in_file(self, input: &Input) -> Error {
        Error::at_line(&input.name, self.line, self.cause)
    }
}

/// Calls `visit` with each object of a JSON file and its line, and stops at the first fault.
pub fn for_each_object(
    input: &Input,
    mut visit: impl FnMut(usize, Object) -> Result<(), String>,
) -> Result<(), Error> {
    let read = Cursor::new(input)?.records(|record| {
        let (line, bytes) = record?;
        let object = parse_object(&bytes, line, Duplicates::Refuse)?;
        visit(line, object).map_err(|cause| Fault::new(line, cause))
    });
    read.map_err(|fault| fault.in_file(input))
}

/// Does what `for_each_object` does, but parses each object and gives it to `map` on any core.
pub fn map_objects<T: Send>(
    input: &Input,
    map: impl Fn(Object) -> Result<T, String> + Sync,
    mut visit: impl FnMut(usize, T) -> Result<(), String>,
) -> Result<(), Error> {
    let parse = |(line, bytes): (usize, Vec<u8>)| {
        let object = parse_object(&bytes, line, Duplicates::Refuse)?;
        Ok((line, map(object).map_err(|cause| Fault::new(line, cause))?))
    };
    let mut records = InOrder::new(parse, |parsed: Result<_, Fault>| {
        let (line, mapped) = parsed?;
        visit(line, mapped).map_err(|cause| Fault::new(line, cause))
    });
    let read = Cursor::new(input)?.records(|record| {
        let (line, bytes) = record?;
        let length = bytes.len();
        records.push((line, bytes), length)
    });
    // A fault among the records that still wait lies before the one that ended the reading.
    records.flush().and(read).map_err(|fault| fault.in_file(input))
}

/// Opens a JSON file whose layout only the caller knows, and calls `visit` with each object and its
/// line. It stops at the first fault.
pub(crate) fn for_each_record(
    path: &std::path::Path,
    visit: impl FnMut(usize, Object) -> Result<(), String>,
) -> Result<(), Error> {
    for_each_object(&Input::open(path)?, visit)
}

pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is fixed")
}
