//! Writes text as a cell that a spreadsheet neither runs nor changes, and reads a name back from
//! such a cell.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;
use crate::text::printable;

/// Excel cuts a cell at 32,767 characters.
const MAX_CELL_BYTES: usize = 32_000;

/// Where the list separator is a semicolon, a spreadsheet starts a new cell there, quotes or not.
static FORMULA: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(^|;)([\s"]*[=+\-@])"#));

/// Matches a name that a spreadsheet would change: it turns 007 into 7, 1-2 and Mar-1 into dates,
/// and true into TRUE.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:[\d.,($€£#']|(?:true|false)$|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ]?\d)",
    )
});

pub fn as_text(cell: &str) -> String {
    let cell = printable(cell);
    let end = cell.floor_char_boundary(MAX_CELL_BYTES);
    let mark = if end < cell.len() { " [cut; `airgauge label` shows all]" } else { "" };
    format!("{}{mark}", FORMULA.replace_all(&cell[..end], "$1'$2"))
}

pub fn as_name(cell: &str) -> String {
    format!("{}{}", if VALUE.is_match(cell) { "'" } else { "" }, as_text(cell))
}

/// Removes the `'` that `as_name` put before a name.
pub fn unguarded(cell: &str) -> &str {
    let needed_it =
        |rest: &&str| VALUE.is_match(rest) || FORMULA.find(rest).is_some_and(|at| at.start() == 0);
    cell.strip_prefix('\'').filter(needed_it).unwrap_or(cell)
}
