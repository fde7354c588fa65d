//! Lists code as a model is shown it. Every line of a file comes after a number or a mark, so none
//! can pass for a header.

use crate::{
    project::{Excerpt, Mark, Report, Row, View},
    text::{clipped, printable},
};

pub const SAST_INTRODUCTION: &str = "\nA static analysis tool reported these. Report those that you confirm, and add what it missed.\n";

pub fn header(file: &Excerpt) -> String {
    let last = file.first_line + file.numbered().count().saturating_sub(1);
    format!(
        "=== {} (lines {}-{last} of {}) ===\n",
        printable(&file.path),
        file.first_line,
        file.lines_in_file
    )
}

pub fn rows(rows: &[Row]) -> String {
    let row = |Row { number, mark, text }: &Row| match mark {
        Mark::Kept => format!("{number}|{text}\n"),
        Mark::Added => format!("{number}+|{text}\n"),
        Mark::Removed => format!("-|{text}\n"),
    };
    rows.iter().map(row).collect()
}

pub fn lines(file: &Excerpt) -> String {
    rows(&file.rows())
}

pub fn sast_line(report: &Report) -> String {
    format!(
        "- {} at {}: {}\n",
        report.kind,
        printable(&report.place.to_string()),
        clipped(&report.description, 200)
    )
}

pub fn sast(reports: &[Report]) -> String {
    if reports.is_empty() {
        return String::new();
    }
    let mut text = SAST_INTRODUCTION.to_owned();
    text.extend(reports.iter().map(sast_line));
    text
}

pub fn whole(view: &View) -> String {
    let mut text = String::new();
    for file in &view.files {
        text.push_str(&header(file));
        text.push_str(&lines(file));
    }
    text.push_str(&sast(&view.sast));
    text
}
