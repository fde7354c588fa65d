//! Cuts a project into overlapping parts that each fit a prompt.

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::listing;
use crate::project::{Excerpt, Mark, Report, Row, View};

/// A part begins with up to one in this many of the tokens of the part before.
const OVERLAP: usize = 8;

/// Text that is tokenized in pieces can come out a little longer when joined.
const SEAM: usize = 2;

/// A line of more characters than this may be cut between two parts, at every `PIECE_BYTES` bytes.
const LONG_LINE: usize = 1000;
const PIECE_BYTES: usize = 250;

#[derive(Debug, Serialize, Deserialize)]
pub struct Parts {
    /// Each part, and about how many tokens it takes.
    pub views: Vec<(View, usize)>,
    pub tokens_by_file: BTreeMap<String, usize>,
}

/// A line, or a piece of a long line, with the scanner's reports on it.
struct Line<'a> {
    /// The index of the line's excerpt among the project's files.
    excerpt: usize,
    row: Row<'a>,
    sast: Vec<&'a Report>,
    tokens: usize,
}

fn pieces(row: Row) -> Vec<Row> {
    let is_long = row.mark != Mark::Removed && row.text.chars().nth(LONG_LINE).is_some();
    let mut pieces = Vec::new();
    let mut rest = row.text;
    while is_long && rest.len() > PIECE_BYTES {
        let (text, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        pieces.push(Row { text, ..row });
        rest = after;
    }
    pieces.push(Row { text: rest, ..row });
    pieces
}

/// Cuts a project into parts of about `room` tokens at most. `line_lengths` counts the tokens of
/// each line of a text.
pub fn split(
    project: &View,
    room: usize,
    line_lengths: impl Fn(&str) -> Vec<usize> + Sync,
) -> Parts {
    let mut scanned: HashMap<&str, Vec<&Report>> = HashMap::new();
    for report in &project.sast {
        scanned.entry(&report.place.file).or_default().push(report);
    }
    let length = |text: &str| line_lengths(text).iter().sum::<usize>() + SEAM;
    let (header_tokens, lines): (Vec<usize>, Vec<Vec<Line>>) = project
        .files
        .par_iter()
        .enumerate()
        .map(|(excerpt, code): (usize, &Excerpt)| {
            let rows = Vec::from_iter(code.rows().into_iter().flat_map(pieces));
            let lengths = line_lengths(&(listing::header(code) + &listing::rows(&rows)));
            let line = |(row, place)| Line {
                excerpt,
                row,
                sast: Vec::new(),
                tokens: *lengths.get(place).unwrap_or(&0),
            };
            let mut lines: Vec<Line> = rows.into_iter().zip(1usize..).map(line).collect();
            for report in scanned.get(code.path.as_str()).into_iter().flatten() {
                let number =
                    report.place.line.unwrap_or(1).clamp(1, code.lines_in_file as i64) as usize;
                let place = lines.partition_point(|line| line.row.number < number);
                if let Some(line) = lines.get_mut(place).filter(|line| line.row.number == number) {
                    line.tokens += length(&listing::sast_line(report));
                    line.sast.push(report);
                }
            }
            // A header may come to have a first line of as many digits as its last.
            (lengths[0] + code.lines_in_file.to_string().len() + SEAM, lines)
        })
        .unzip();
    let lines: Vec<Line> = lines.into_iter().flatten().collect();
    let introduction = if scanned.is_empty() { 0 } else { length(listing::SAST_INTRODUCTION) };
    let room = room.saturating_sub(introduction);
    let cost = |at: usize, start: usize| {
        let opens = at == start || lines[at - 1].excerpt != lines[at].excerpt;
        lines[at].tokens + if opens { header_tokens[lines[at].excerpt] } else { 0 }
    };

    let mut views = Vec::new();
    let mut start = 0;
    let mut covered = 0;
    while covered < lines.len() {
        let mut end = start;
        let mut tokens = 0;
        // A part takes at least one new line, even if it is then refused as too long.
        while end < lines.len() && (end <= covered || tokens + cost(end, start) <= room) {
            tokens += cost(end, start);
            end += 1;
        }
        let part = &lines[start..end];
        let files = part.chunk_by(|one, next| one.excerpt == next.excerpt).map(|run| {
            let rows: Vec<Row> = run.iter().map(|line| line.row).collect();
            project.files[run[0].excerpt].with_rows(&rows)
        });
        let sast = part.iter().flat_map(|line| &line.sast).copied().cloned();
        views.push((View { files: files.collect(), sast: sast.collect() }, tokens));

        // The next part begins with the last lines of this part.
        let mut next_start = end;
        let mut repeated = 0;
        for at in (start + 1..end).rev() {
            repeated += cost(at, start);
            if repeated > room / OVERLAP {
                break;
            }
            next_start = at;
        }
        start = next_start;
        covered = end;
    }
    let mut tokens_by_file = BTreeMap::new();
    for run in lines.chunk_by(|one, next| one.excerpt == next.excerpt) {
        let path = project.files[run[0].excerpt].path.clone();
        let tokens: usize = run.iter().map(|line| line.tokens).sum();
        *tokens_by_file.entry(path).or_default() += tokens;
    }
    Parts { views, tokens_by_file }
}
