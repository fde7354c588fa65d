//! A `Page` holds the content of a report, before it is laid out for a terminal, Markdown or HTML.
//!
//! All of its text is plain. Each layout escapes it.

use super::chart::Chart;

#[derive(Default)]
pub struct Page(pub Vec<Block>);

pub enum Block {
    Heading(String),
    /// A caption names the blocks that follow it.
    Caption(String),
    Paragraph(String),
    /// A question that the reader came with, and its answer.
    Answer(String, String),
    Bullet(String),
    Labelled(String, String),
    Table(Table),
    /// Cards are small pages, which stand side by side where there is room.
    Cards(Vec<Page>),
    /// A title and lines of code. Only HTML shows the code, folded away under the title.
    Code(String, Vec<String>),
    /// Only HTML draws charts.
    Charts(Vec<Chart>),
}

pub struct Table {
    /// Each column has one character: `<` aligns it left, and `>` aligns it right.
    pub alignment: String,
    pub rows: Vec<Vec<String>>,
    pub has_header: bool,
    /// How dark each cell is, from 0 to 1. The header and the first column have no entry.
    pub heat: Vec<Vec<f64>>,
}

impl Table {
    fn new(alignment: &str, rows: &[Vec<String>], has_header: bool, heat: Vec<Vec<f64>>) -> Self {
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let alignment = alignment
            .chars()
            .chain(alignment.chars().last().into_iter().cycle())
            .take(columns)
            .collect();
        let padded = |row: &Vec<String>| {
            (0..columns).map(|column| row.get(column).cloned().unwrap_or_default()).collect()
        };
        Self { alignment, rows: rows.iter().map(padded).collect(), has_header, heat }
    }
}

/// Returns the cells of the columns for which `is_kept` is true.
pub fn kept<T>(cells: impl IntoIterator<Item = T>, is_kept: &[bool]) -> impl Iterator<Item = T> {
    cells.into_iter().zip(is_kept).filter_map(|(cell, is_kept)| is_kept.then_some(cell))
}

impl Page {
    pub fn heading(&mut self, text: &str) {
        self.0.push(Block::Heading(text.to_owned()));
    }

    pub fn caption(&mut self, text: &str) {
        self.0.push(Block::Caption(text.to_owned()));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.0.push(Block::Paragraph(text.to_owned()));
    }

    pub fn answer(&mut self, question: &str, text: &str) {
        if !text.is_empty() {
            self.0.push(Block::Answer(question.to_owned(), text.to_owned()));
        }
    }

    pub fn bullet(&mut self, text: &str) {
        self.0.push(Block::Bullet(text.to_owned()));
    }

    /// Adds a caption and a bullet for each item, or nothing where there are no items.
    pub fn list(&mut self, caption: &str, items: &[String]) {
        if !items.is_empty() {
            self.caption(caption);
            for item in items {
                self.bullet(item);
            }
        }
    }

    /// In a terminal, later lines start under the text, not under the label.
    pub fn labelled(&mut self, label: &str, text: &str) {
        self.0.push(Block::Labelled(label.to_owned(), text.to_owned()));
    }

    /// The first row is the header. The last character of `alignment` holds for any further columns.
    /// A row or a column with nothing to say is left out.
    pub fn table(&mut self, alignment: &str, rows: &[Vec<String>]) {
        let has_content = |cell: &String| !["", "-"].contains(&cell.as_str());
        let is_void = |row: &[String]| {
            row.len() > 1
                && row[1..].iter().any(|cell| cell == "-")
                && !row[1..].iter().any(has_content)
        };
        let Table { alignment, rows, .. } = Table::new(alignment, rows, true, Vec::new());
        let is_kept =
            Vec::from_iter((0..alignment.len()).map(|column| {
                rows.len() < 2 || rows[1..].iter().any(|row| has_content(&row[column]))
            }));
        let alignment = String::from_iter(kept(alignment.chars(), &is_kept));
        let rows = rows
            .into_iter()
            .filter(|row| !is_void(row))
            .map(|row| kept(row, &is_kept).collect())
            .collect();
        self.0.push(Block::Table(Table { alignment, rows, has_header: true, heat: Vec::new() }));
    }

    /// Adds a table of names and their values, with no header.
    pub fn facts(&mut self, rows: &[Vec<String>]) {
        self.0.push(Block::Table(Table::new("<", rows, false, Vec::new())));
    }

    pub fn heatmap(&mut self, rows: &[Vec<String>], heat: Vec<Vec<f64>>) {
        self.0.push(Block::Table(Table::new("<>", rows, true, heat)));
    }

    pub fn code(&mut self, title: &str, lines: &[String]) {
        self.0.push(Block::Code(title.to_owned(), lines.to_vec()));
    }

    pub fn cards(&mut self, cards: impl IntoIterator<Item = Page>) {
        self.0.push(Block::Cards(cards.into_iter().collect()));
    }

    pub fn charts(&mut self, charts: impl IntoIterator<Item = Chart>) {
        self.0.push(Block::Charts(charts.into_iter().collect()));
    }
}

/// Makes a table's row from cells of any type that prints.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;
