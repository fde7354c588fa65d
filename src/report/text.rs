//! Plain text for a terminal of 100 columns.

use textwrap::core::display_width;

pub const WIDTH: usize = 100;

/// Spells out the characters that would move the cursor, recolour or reorder a terminal's text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The start of a text, in at most this many columns.
pub fn clipped(text: &str, columns: usize) -> String {
    let mut text = printable(text);
    if display_width(&text) > columns {
        text.truncate(text.floor_char_boundary(4 * columns));
        while display_width(&text) + 3 > columns && text.pop().is_some() {}
        text.push_str("...");
    }
    text
}

pub fn decimal(number: Option<f64>) -> String {
    number.map_or_else(|| "-".to_owned(), |number| format!("{number:.1}").replace("-0.0", "0.0"))
}

/// Three significant digits, or the whole number.
pub fn figure(number: f64) -> String {
    let decimals = if number == 0.0 { 0.0 } else { 2.0 - number.abs().log10().floor() };
    format!("{number:.*}", decimals.clamp(0.0, 9.0) as usize)
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

pub fn bytes(count: u64) -> String {
    match count as f64 / 1e6 {
        megabytes if megabytes < 1000.0 => format!("{megabytes:.0} MB"),
        megabytes => format!("{:.1} GB", megabytes / 1000.0),
    }
}

/// In the units that memory is sold in.
pub fn binary_bytes(count: u64) -> String {
    match count as f64 / f64::from(1 << 20) {
        mebibytes if mebibytes < 1024.0 => format!("{mebibytes:.0} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    }
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Starts after an empty line.
    pub fn paragraph(&mut self, text: &str) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
        self.wrapped("", "", text);
    }

    pub fn bullet(&mut self, text: &str) {
        self.labelled("  - ", text);
    }

    /// Later lines start under the text, not under the label.
    pub fn labelled(&mut self, label: &str, text: &str) {
        self.wrapped(label, &" ".repeat(label.len()), text);
    }

    fn wrapped(&mut self, first: &str, later: &str, text: &str) {
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(first)
            .subsequent_indent(later)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.0 += &textwrap::fill(&printable(text), options);
        self.0.push('\n');
    }

    /// `alignment` has `<` or `>` for each column.
    pub fn table(&mut self, alignment: &str, rows: &[Vec<String>]) {
        let width = |column| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(|cell: &String| display_width(cell))
                .max()
        };
        let widths: Vec<usize> =
            (0..alignment.len()).map(|column| width(column).unwrap_or(0)).collect();
        for row in rows {
            let mut line = String::new();
            for ((cell, width), side) in row.iter().zip(&widths).zip(alignment.chars()) {
                let padding = " ".repeat(width - display_width(cell));
                line += &if side == '<' {
                    format!("  {cell}{padding}")
                } else {
                    format!("  {padding}{cell}")
                };
            }
            self.0 += line.trim_end();
            self.0.push('\n');
        }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// A table's row from cells of any type that prints.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;
