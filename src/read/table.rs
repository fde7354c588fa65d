//! Reads CSV as scanners and spreadsheets write it: with any usual delimiter, and titles above the
//! header.

use std::{
    cell::Cell,
    cmp::Reverse,
    io::{self, Read},
};

use super::{Error, Fault, Input, LastValues, MAX_RECORD_MIB, Object, insert_numbered};
use crate::text::excerpt;

const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_TITLE_ROWS: usize = 20;
pub(super) const MAX_COLUMNS: usize = 10_000;

pub struct Table {
    delimiter: u8,
    /// How many rows come before the first that holds data.
    skipped: usize,
    pub columns: Vec<String>,
    pub first_rows: Vec<Vec<String>>,
    /// Whether a row may have fewer cells than the header. People leave out a row's last, empty
    /// cells, but a program's short row was cut.
    pub takes_short_rows: bool,
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
}

impl Table {
    /// Finds the header and the delimiter. The header is the first row that `is_header` accepts and
    /// that is more than a title. A delimiter is preferred if it makes the rows below the header as
    /// wide as the header.
    pub fn find(head: &str, is_header: impl Fn(&[String]) -> bool) -> Option<Self> {
        let filled = |row: &[String]| row.iter().filter(|cell| !cell.is_empty()).count();
        let split_by = |delimiter| {
            let cells = |row: csv::Result<csv::StringRecord>| {
                Vec::from_iter(row.iter().flatten().map(|cell| cell.trim().to_owned()))
            };
            let rows = Vec::from_iter(
                reader(head.as_bytes(), delimiter)
                    .into_records()
                    .take(2 * MAX_TITLE_ROWS)
                    .map(cells),
            );
            let below = |index: usize| rows[index + 1..].iter().filter(|row| filled(row) > 0);
            let are_most = |index, holds: &dyn Fn(&&Vec<String>) -> bool| {
                2 * below(index).filter(holds).count() > below(index).count()
            };
            let is_title = |index: usize| {
                filled(&rows[index]) <= 2 && are_most(index, &|row| filled(row) >= 4)
            };
            let mut accepted =
                (0..rows.len().min(MAX_TITLE_ROWS)).filter(|index| is_header(&rows[*index]));
            let index =
                accepted.clone().find(|index| !is_title(*index)).or_else(|| accepted.next())?;

            let is_as_wide = |row: &&Vec<String>| row.len() == rows[index].len();
            let fits = below(index).next().is_some_and(|next| is_as_wide(&next))
                && are_most(index, &is_as_wide);
            let rank = (fits.then_some(Reverse(index)), filled(&rows[index]));
            let table = Self {
                delimiter,
                skipped: index + 1,
                columns: rows[index].clone(),
                first_rows: below(index).cloned().collect(),
                takes_short_rows: false,
            };
            Some((rank, table))
        };
        let splits = DELIMITERS.into_iter().rev().filter_map(split_by);
        splits.max_by_key(|(rank, _)| *rank).map(|(_, table)| table)
    }

    /// Whether the row that was taken for the header is a record: a quarter of its cells look like those below them,
    /// or one is a part of a log's line.
    pub fn lacks_a_header(&self) -> bool {
        let has_digit = |text: &str| text.contains(|any: char| any.is_ascii_digit());
        let is_repeated_header =
            |row: &&Vec<String>| **row == self.columns && !has_digit(&row.concat());
        let is_a_value = |(column, name): &&(usize, &String)| {
            let mut below = self
                .first_rows
                .iter()
                .filter(|row| !is_repeated_header(row))
                .filter_map(|row| row.get(*column));
            name.starts_with(|first: char| first.is_ascii_digit())
                || below.any(|cell| {
                    cell == *name
                        || (has_digit(name)
                            && name.contains(['-', '.', ':'])
                            && shape_of(cell) == shape_of(name))
                })
        };
        let names =
            Vec::from_iter(self.columns.iter().enumerate().filter(|(_, name)| !name.is_empty()));
        let is_of_a_log =
            |(_, name): &(usize, &String)| name.contains(['=', '"']) && has_digit(name);
        names.iter().any(is_of_a_log) || 4 * names.iter().filter(is_a_value).count() >= names.len()
    }

    /// Visits each row that is not blank, by column name, with its line.
    pub fn rows(
        &self,
        input: &Input,
        mut visit: impl FnMut(Result<(usize, Object), Fault>) -> Result<(), Fault>,
    ) -> Result<(), Error> {
        let watch = Watch::default();
        let mut rows = reader(Watched { text: input.text()?, watch: &watch }, self.delimiter);
        let mut row = csv::ByteRecord::new();
        let mut held: Option<HeldRow> = None;
        let mut last_column = LastValues::default();
        let mut read = || {
            for index in 0.. {
                let first = rows.position().line() as usize;
                watch.row_bytes.set(0);
                match rows.read_byte_record(&mut row) {
                    Err(_) if watch.is_over() => return Err(Fault::too_large(first)),
                    Err(error) => return Err(Fault::new(first, error)),
                    Ok(false) => break,
                    Ok(true) if index < self.skipped || row.as_slice().trim_ascii().is_empty() => {
                        continue;
                    }
                    Ok(true) => {}
                }
                // The reader counts blank lines before a row, and a CRLF's second byte, towards the row.
                let inside = memchr::memchr_iter(b'\n', row.as_slice()).count();
                let ends_line =
                    rows.position().line() as usize > first + inside && !watch.has_cr.get();
                let line =
                    (rows.position().line() as usize - inside - usize::from(ends_line)).max(first);
                let may_be_open = row.iter().next_back().is_some_and(|cell| cell.contains(&b'\n'));
                last_column.add(row.iter().next_back().unwrap_or_default());
                let next = HeldRow { cells: self.cells(&row, line), line, may_be_open };
                if let Some(earlier) = held.replace(next) {
                    visit(earlier.into_record())?;
                }
            }
            let Some(last) = held.take() else { return Ok(()) };
            // The reader ends an open quote at the end of the file, as if nothing were missing.
            if watch.odd_quotes.get() && (last.may_be_open || !watch.ended.get()) {
                visit(Err(Fault::new(
                    last.line,
                    "the file ends inside a quoted cell that starts in this row",
                )))
            } else if !watch.ended.get() && last_column.looks_cut() {
                let cause =
                    "the last value looks cut, and no line end follows it; if it is whole, add one";
                visit(Err(Fault::new(last.line, cause)))
            } else {
                visit(last.into_record())
            }
        };
        read().map_err(|fault| fault.in_file(input))
    }

    fn cells(&self, row: &csv::ByteRecord, line: usize) -> Result<Object, Fault> {
        let found = row.len();
        let expected = self.columns.len();
        let has_surplus = found > MAX_COLUMNS
            || row.iter().skip(expected).any(|cell| !cell.trim_ascii().is_empty());
        if has_surplus || (found < expected && !self.takes_short_rows) {
            return Err(Fault::new(
                line,
                format!("the row has {found} cells and the header has {expected}"),
            ));
        }
        let mut cells = Object::with_capacity(expected);
        for (index, (name, cell)) in self.columns.iter().zip(row).enumerate() {
            // A spreadsheet's trailing separators must not change a record's id.
            if name.is_empty() && cell.trim_ascii().is_empty() {
                continue;
            }
            let not_text = || {
                Fault::new(
                    line,
                    format!("{:?} is not UTF-8; save the file as \"CSV UTF-8\"", excerpt(name)),
                )
            };
            let name = if name.is_empty() { format!("column {}", index + 1) } else { name.clone() };
            let text = str::from_utf8(cell).map_err(|_| not_text())?;
            insert_numbered(&mut cells, name, text.trim().into());
        }
        Ok(cells)
    }
}

/// Gives `web-1` and `db-27` the same shape.
fn shape_of(text: &str) -> Vec<char> {
    let kind = |character: char| match character {
        '0'..='9' => '0',
        letter if letter.is_alphabetic() => 'a',
        other => other,
    };
    let mut shape = Vec::from_iter(text.chars().map(kind));
    shape.dedup();
    shape
}

/// A row that is visited only once the next is read, since the file's last row may be cut.
struct HeldRow {
    cells: Result<Object, Fault>,
    line: usize,
    /// Whether the last cell holds a line end, as it does if its quote was never closed.
    may_be_open: bool,
}

impl HeldRow {
    fn into_record(self) -> Result<(usize, Object), Fault> {
        Ok((self.line, self.cells?))
    }
}

/// What `Watched` has seen of the bytes, which the CSV reader does not tell.
#[derive(Default)]
struct Watch {
    row_bytes: Cell<usize>,
    odd_quotes: Cell<bool>,
    ended: Cell<bool>,
    has_cr: Cell<bool>,
}

impl Watch {
    fn is_over(&self) -> bool {
        self.row_bytes.get() > MAX_RECORD_MIB << 20
    }
}

struct Watched<'a, R> {
    text: R,
    watch: &'a Watch,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.watch.is_over() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let length = self.text.read(buffer)?;
        let bytes = &buffer[..length];
        self.watch.row_bytes.update(|count| count + length);
        self.watch
            .odd_quotes
            .update(|odd| odd ^ (memchr::memchr_iter(b'"', bytes).count() % 2 == 1));
        self.watch
            .ended
            .update(|ended| bytes.last().map_or(ended, |last| *last == b'\n' || *last == b'\r'));
        self.watch.has_cr.update(|seen| seen || bytes.contains(&b'\r'));
        Ok(length)
    }
}
