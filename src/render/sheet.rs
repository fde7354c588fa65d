//! Writes CSV for a spreadsheet. `as_text` and `as_name` keep it from running a cell as a formula.

use std::io::{self, Write};

use serde::Serialize;

pub use crate::read::cell::{as_name, as_text};

/// Starts a sheet. The caller writes the header, so that a sheet with no rows has one too.
pub fn writer(file: &mut dyn Write) -> io::Result<csv::Writer<&mut dyn Write>> {
    // Without this mark, Excel does not take the file for UTF-8.
    file.write_all("\u{feff}".as_bytes())?;
    let mut builder = csv::WriterBuilder::new();
    Ok(builder.quote_style(csv::QuoteStyle::Always).has_headers(false).from_writer(file))
}

/// Returns the names of a struct's columns.
///
/// The `csv` crate writes these names only together with a row, so they are read back from a
/// scratch sheet of that one row.
pub fn header_of(row: impl Serialize) -> csv::Result<csv::StringRecord> {
    let mut text = Vec::new();
    csv::Writer::from_writer(&mut text).serialize(row)?;
    csv::Reader::from_reader(&text[..]).headers().cloned()
}
