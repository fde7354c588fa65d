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

/// A line of more characters than this may be cut between two parts, at every so many bytes.
const LONG_LINE: usize = 1000;
const PIECE_BYTES: usize = 250;

#[derive(Debug, Serialize, Deserialize)]
pub struct Parts {
    /// Each with about its tokens.
    pub views: Vec<(View, usize)>,
    pub tokens_by_file: BTreeMap<String, usize>,
}

struct Line<'a> {
    excerpt: usize,
    row: Row<'a>,
    sast: Vec<&'a Report>,
    tokens: usize,
}

fn pieces(row: Row) -> Vec<Row> {
    let is_long = row.mark != Mark::Removed && row.text.chars().nth(LONG_LINE).is_some();
    let (mut pieces, mut rest) = (Vec::new(), row.text);
    while is_long && rest.len() > PIECE_BYTES {
        let (text, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        pieces.push(Row { text, ..row });
        rest = after;
    }
    pieces.push(Row { text: rest, ..row });
    pieces
}

/// `line_lengths` counts the tokens of each line of a text.
pub fn split(
    project: &View,
    room: usize,
    line_lengths: impl Fn(&str) -> Vec<usize> + Sync,
) -> Parts {
    let mut scanned: HashMap<&str, Vec<&Report>> = HashMap::new();
    project
        .sast
        .iter()
        .for_each(|report| scanned.entry(&report.place.file).or_default().push(report));
    let length = |text: &str| line_lengths(text).iter().sum::<usize>() + SEAM;
    let (headers, lines): (Vec<usize>, Vec<Vec<Line>>) = project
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
        lines[at].tokens + if opens { headers[lines[at].excerpt] } else { 0 }
    };

    let (mut views, mut start, mut covered) = (Vec::new(), 0, 0);
    while covered < lines.len() {
        let (mut end, mut tokens) = (start, 0);
        // One new line at least, even if that makes a part which is refused as too long.
        while end < lines.len() && (end <= covered || tokens + cost(end, start) <= room) {
            tokens += cost(end, start);
            end += 1;
        }
        let own = &lines[start..end];
        let files = own.chunk_by(|one, next| one.excerpt == next.excerpt).map(|run| {
            project.files[run[0].excerpt]
                .with_rows(&Vec::from_iter(run.iter().map(|line| line.row)))
        });
        let sast = own.iter().flat_map(|line| &line.sast).copied().cloned();
        views.push((View { files: files.collect(), sast: sast.collect() }, tokens));

        let mut repeated = 0;
        let again = (start + 1..end).rev().take_while(|at| {
            repeated += cost(*at, start);
            repeated <= room / OVERLAP
        });
        (start, covered) = (again.last().unwrap_or(end), end);
    }
    let mut tokens_by_file = BTreeMap::new();
    for run in lines.chunk_by(|one, next| one.excerpt == next.excerpt) {
        *tokens_by_file.entry(project.files[run[0].excerpt].path.clone()).or_default() +=
            run.iter().map(|line| line.tokens).sum::<usize>();
    }
    Parts { views, tokens_by_file }
}
