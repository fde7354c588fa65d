//! Findings out to a spreadsheet, as text that it will not run.

use std::{path::Path, sync::LazyLock};

use anyhow::{Result, ensure};
use regex::Regex;

use super::book::shuffled;
use crate::{
    machine::files,
    report::printable,
    suite::{Class, Finding},
};

/// Excel cuts a cell at 32,767 characters.
const MAX_CELL_BYTES: usize = 32_000;

/// Where the list separator is a semicolon, a spreadsheet starts a new cell there, quotes or not.
static FORMULA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(^|;)([\s"]*[=+\-@])"#).expect("the pattern is fixed"));

fn as_text(cell: &str) -> String {
    let cell = printable(cell);
    let end = cell.floor_char_boundary(MAX_CELL_BYTES);
    let mark = if end < cell.len() { " [cut; `airgauge label` shows all]" } else { "" };
    format!("{}{mark}", FORMULA.replace_all(&cell[..end], "$1'$2"))
}

/// A row for each finding, in the order of the labelling program. Returns how many.
pub fn export(findings: Vec<Finding>, seed: u64, path: &Path) -> Result<usize> {
    ensure!(
        !path.exists(),
        "{} exists already, and may hold somebody's labels; it is left as it is",
        path.display()
    );
    let count = findings.len();
    files::replace(path, |file| {
        // Without this mark, Excel does not take the file for UTF-8.
        file.write_all("\u{feff}".as_bytes())?;
        let mut sheet =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(file);
        sheet.write_record(["id", "label", "priority", "evidence"])?;
        for Finding { label, evidence, .. } in
            shuffled(findings, seed).into_iter().flat_map(|case| case.findings)
        {
            // A spreadsheet would also turn 007 into 7, and 1-2 into a date.
            let guard =
                if label.id.starts_with(|first: char| first.is_ascii_digit()) { "'" } else { "" };
            let priority = label.priority.map(|priority| priority.to_string()).unwrap_or_default();
            let id = format!("{guard}{}", as_text(&label.id));
            sheet.write_record([
                id.as_str(),
                label.class.map_or("", Class::name),
                &priority,
                &as_text(&evidence.to_string()),
            ])?;
        }
        sheet.flush()
    })?;
    Ok(count)
}
