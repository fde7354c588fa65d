//! Writes the sheets of an `.xlsx` workbook as CSV, so that they are read as any other table is.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read},
    path::Path,
};

use anyhow::{Result, ensure};
use calamine::{DataRef, Reader, SheetType, Xlsx};
use zip::ZipArchive;

use super::{Input, table::MAX_COLUMNS};

/// The limit on a workbook's unpacked size, and on the text of its cells. Its shared texts are held in memory.
const MAX_MIB: u64 = 512;
const MAX_CELLS: u64 = 50_000_000;

type Workbook<'a> = Xlsx<BufReader<&'a File>>;

/// Returns each sheet that has a cell, hidden or not, with its name.
pub fn sheets(name: &Path, file: &File) -> Result<Vec<(String, Input)>> {
    ensure_small(file)?;
    let mut workbook = Xlsx::new(BufReader::new(file))?;
    let mut room = MAX_MIB << 20;
    let mut sheets = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ == SheetType::WorkSheet
            && let Some(table) = as_csv(&mut workbook, &sheet.name, &mut room)?
        {
            sheets.push((sheet.name, Input::of_file(name, table)));
        }
    }
    Ok(sheets)
}

/// An archive may understate its sizes, so each part is measured too.
fn ensure_small(file: &File) -> Result<()> {
    let mut archive = ZipArchive::new(file)?;
    let mut room = MAX_MIB << 20;
    for index in 0..archive.len() {
        let part = archive.by_index(index)?;
        let size = if part.size() > room {
            part.size()
        } else {
            io::copy(&mut part.take(room + 1), &mut io::sink())?
        };
        ensure!(
            size <= room,
            "it unpacks to over {MAX_MIB} MiB; save it as \"CSV UTF-8\", which may be any size"
        );
        room -= size;
    }
    Ok(())
}

/// Visits the cells that are not empty, row by row.
fn for_each_cell(
    workbook: &mut Workbook,
    sheet: &str,
    mut visit: impl FnMut(u32, usize, String) -> Result<()>,
) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell()? {
        let (row, column) = cell.get_position();
        let text = text_of(cell.get_value());
        if !text.is_empty() {
            visit(row, column as usize, text)?;
        }
    }
    Ok(())
}

fn as_csv(workbook: &mut Workbook, sheet: &str, room: &mut u64) -> Result<Option<File>> {
    let mut width = 0;
    let mut last_row = 0;
    for_each_cell(workbook, sheet, |row, column, text| {
        ensure!(row >= last_row, "the rows of its sheet {sheet:?} are out of order");
        last_row = row;
        width = width.max(column + 1);
        ensure!(
            width <= MAX_COLUMNS && width as u64 * (u64::from(row) + 1) <= MAX_CELLS,
            "its sheet {sheet:?} spans over {MAX_COLUMNS} columns or {MAX_CELLS} cells"
        );
        ensure!(text.len() as u64 <= *room, "its cells hold over {MAX_MIB} MiB");
        *room -= text.len() as u64;
        Ok(())
    })?;
    if width == 0 {
        return Ok(None);
    }

    let mut table = csv::Writer::from_writer(BufWriter::new(tempfile::tempfile()?));
    let mut cells = vec![String::new(); width];
    let mut written = 0;
    for_each_cell(workbook, sheet, |row, column, text| {
        // Empty rows are written too, so that a line's number is that of its row.
        while written < row {
            table.write_record(cells.iter_mut().map(std::mem::take))?;
            written += 1;
        }
        cells[column] = text;
        Ok(())
    })?;
    table.write_record(&cells)?;
    let buffered = table.into_inner().map_err(|error| error.into_error())?;
    Ok(Some(buffered.into_inner()?))
}

fn text_of(cell: &DataRef) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::Error(error) => error.to_string(),
        // A spreadsheet's last day is 31 December 9999.
        DataRef::DateTime(time)
            if time.is_datetime() && (1.0..2_958_466.0).contains(&time.as_f64()) =>
        {
            let (year, month, day, hour, minute, second, thousandths) = time.to_ymd_hms_milli();
            let fraction =
                if thousandths > 0 { format!(".{thousandths:03}") } else { String::new() };
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}")
        }
        DataRef::DateTime(duration) => duration.as_f64().to_string(),
    }
}
