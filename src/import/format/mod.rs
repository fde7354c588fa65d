//! Tells by a file's content which description it fits and where its records lie, and reads them.

mod json;
mod recognise;
mod text;

use std::sync::Arc;

use super::{
    ImportOptions,
    description::Description,
    draft::{Body, Emit, Piece, Raw, Reader, Skipped},
    list::Lists,
    sources::GENERIC,
};
use crate::read::{Cursor, Error, Fault, Input, Object, Table};

pub const SUITE: &str = "suite";

#[derive(Default)]
pub struct Format {
    /// The description of the file's source, or `None` for a suite.
    pub description: Option<Arc<Description>>,
    layout: Layout,
    /// The keys that lead from a record to the alert in it.
    pub wrapper: Vec<String>,
    /// Whether each record is a label beside an alert of no known source.
    pub wraps_unknown_alerts: bool,
}

/// Where a file has its records.
#[derive(Default)]
enum Layout {
    /// They are its JSON objects.
    #[default]
    Objects,
    Lists(Lists),
    Table(Table),
    /// It takes this code to find them.
    Own(Reader),
    /// It has none, as a tool says by `null`.
    Nothing,
    /// A server said this in place of an export.
    Failure(String),
}

/// A file's format, or the reason why it is not taken for any.
type Detected = Result<Format, String>;

impl Format {
    pub fn detect(input: &Input, options: &ImportOptions) -> Result<Detected, Error> {
        let head = input.head()?;
        let start = head.trim_start();
        let is_json = start.starts_with('{')
            || start.strip_prefix('[').is_some_and(|rest| {
                rest.trim_start().chars().next().is_none_or(|next| "{[]".contains(next))
            });
        match head.trim() {
            "" => Ok(Err("is empty".to_owned())),
            "null" | "{}" => Ok(Ok(Self::without_records(options).laid_out(Layout::Nothing))),
            _ if is_json => json::detect(input, options),
            _ => text::detect(input, &head, options),
        }
    }

    fn of(description: Arc<Description>) -> Self {
        let reader = description.hook.and_then(|hook| hook.reader());
        Self {
            description: Some(description),
            layout: reader.map_or(Layout::Objects, Layout::Own),
            ..Self::default()
        }
    }

    /// A file that has no records cannot be misread, so it needs no detected importer.
    fn without_records(options: &ImportOptions) -> Self {
        Self::of(options.importer.clone().unwrap_or(GENERIC.clone()))
    }

    /// Tells the source by the first record that a layout gives.
    fn by_first_record(layout: Layout, input: &Input, options: &ImportOptions) -> Detected {
        let mut first = None;
        // The fault only stops the reading. Any other is met again when the file is imported.
        let _ = layout.read(input, &mut |piece| match piece {
            Piece::Record(Raw { body: Body::Fields(record), .. }) => {
                first = Some(record);
                Err(Fault::new(0, "stopped"))
            }
            _ => Ok(()),
        });
        let format = match first {
            Some(record) => recognise::source_of(&record, options)?,
            None => Self::without_records(options),
        };
        Ok(format.laid_out(layout))
    }

    fn laid_out(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    pub fn is_generic(&self) -> bool {
        self.description.as_ref().is_some_and(|description| description.key == GENERIC.key)
    }

    pub fn is_document(&self) -> bool {
        !self.lists().is_empty()
            || self.description.as_ref().is_some_and(|source| source.is_of_documents())
    }

    /// The paths of the lists that hold the records.
    pub fn lists(&self) -> &[String] {
        match &self.layout {
            Layout::Lists(lists) => &lists.paths,
            _ => &[],
        }
    }

    pub fn read(&self, input: &Input, emit: &mut Emit) -> Result<(), Error> {
        self.layout.read(input, emit)
    }
}

impl Layout {
    fn read(&self, input: &Input, emit: &mut Emit) -> Result<(), Error> {
        match self {
            Self::Objects => {
                let read = Cursor::new(input)?.records(|record| emit(Piece::json(record, None)));
                read.map_err(|fault| fault.in_file(input))
            }
            Self::Lists(lists) => lists.read(input, emit),
            Self::Table(table) => table.rows(input, |row| match row {
                Ok((_, cells)) if is_header_again(&cells) => {
                    emit(Piece::Skipped(Skipped::NoAlert, 1))
                }
                row => emit(Piece::fields(row)),
            }),
            Self::Own(read) => read(input, emit),
            Self::Nothing => Ok(()),
            Self::Failure(cause) => {
                emit(Piece::ScanFailed(cause.clone())).map_err(|fault| fault.in_file(input))
            }
        }
    }
}

/// Tables that were joined have their header in the middle too.
fn is_header_again(cells: &Object) -> bool {
    cells.iter().all(|(name, cell)| {
        cell.as_str().is_some_and(|cell| cell.trim_start_matches('\u{feff}') == name)
    })
}
