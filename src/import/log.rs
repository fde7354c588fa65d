//! Reads text logs, in which only a line end shows that a record is whole.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use super::draft::{Body, Emit, Piece, Raw};
use crate::{
    read::{Error, Fault, Input, LastValues, Object, for_each_line, scalar_text},
    text::excerpt,
};

/// The words with which THOR and LOKI end a log.
const LAST_WORDS: [&str; 3] = ["scan finished", "finished loki", "finished thor"];

const MOST_ENDINGS: usize = 100;

/// Parses a line into its fields. It returns `None` for a line of another kind of log.
type Parse<'a> = dyn Fn(&str) -> Option<Result<Object, String>> + 'a;

/// Reads a log in which each line is a record.
pub fn read_log(input: &Input, emit: &mut Emit, scanner: &str, parse: &Parse) -> Result<(), Error> {
    let mut log = Log::new(emit);
    let ended = for_each_line(input.text()?, |line| {
        let is_closed = line.as_ref().is_ok_and(|(_, line)| line.ends_with('"'));
        let record = line.and_then(|(number, line)| match parse(line) {
            Some(Ok(fields)) => Ok((number, fields)),
            Some(Err(cause)) => Err(Fault::new(number, cause)),
            None => Err(Fault::new(
                number,
                format!("not a line of a {scanner} log: {:?}", excerpt(line)),
            )),
        });
        log.add(Piece::fields(record), is_closed)
    });
    ended.and_then(|ended| log.finish(ended)).map_err(|fault| fault.in_file(input))
}

/// Holds each record back until it is known whether it is the last.
pub struct Log<'a, 'b> {
    emit: &'a mut Emit<'b>,
    held: Option<HeldPiece>,
    /// A hash of each list of keys that a whole record had.
    shapes: HashSet<u64>,
    /// The values that ended records, by their keys.
    endings: HashMap<String, LastValues>,
}

struct HeldPiece {
    piece: Piece,
    is_closed: bool,
}

impl<'a, 'b> Log<'a, 'b> {
    pub fn new(emit: &'a mut Emit<'b>) -> Self {
        Self { emit, held: None, shapes: HashSet::new(), endings: HashMap::new() }
    }

    /// Adds a piece. `is_closed` says that its text ends in a quote, as a whole value does.
    pub fn add(&mut self, piece: Piece, is_closed: bool) -> Result<(), Fault> {
        if let Piece::Record(Raw { body: Body::Fields(fields), .. }) = &piece
            && let Some((key, value)) = fields.iter().next_back()
            && (self.endings.len() < MOST_ENDINGS || self.endings.contains_key(key))
        {
            self.endings
                .entry(key.clone())
                .or_default()
                .add(scalar_text(value).unwrap_or_default().as_bytes());
        }
        let Some(HeldPiece { piece: earlier, .. }) =
            self.held.replace(HeldPiece { piece, is_closed })
        else {
            return Ok(());
        };
        if let Piece::Record(Raw { body: Body::Fields(fields), .. }) = &earlier {
            self.shapes.insert(shape(fields));
        }
        (self.emit)(earlier)
    }

    pub fn finish(self, has_line_end: bool) -> Result<(), Fault> {
        let Some(HeldPiece { piece: mut last, is_closed }) = self.held else { return Ok(()) };
        let mut notice = None;
        if let Piece::Record(Raw { body: Body::Fields(fields), line, may_be_cut, .. }) = &mut last {
            let message = fields
                .get("message")
                .and_then(|text| text.as_str())
                .unwrap_or_default()
                .to_lowercase();
            *may_be_cut = !has_line_end && !LAST_WORDS.iter().any(|words| message.contains(words));
            let (key, value) = fields.iter().next_back().unzip();
            let is_cut_short =
                key.and_then(|key| self.endings.get(key)).is_some_and(LastValues::looks_cut);
            // A score that is reported has two digits or more.
            let ends_as_others = match value.and_then(|value| value.as_i64()) {
                Some(score) => !(0..10).contains(&score),
                None => self.shapes.contains(&shape(fields)),
            };
            let looks_whole = !is_cut_short && (is_closed || ends_as_others);
            if *may_be_cut && looks_whole {
                let warning = "its last line has no line end, and is taken to be whole";
                notice = Some(Piece::Warning(warning.to_owned()));
            } else if *may_be_cut {
                notice = Some(Piece::Unread(format!(
                    "its last record, in line {line}, is cut: it has no line end, and does not end as the others do"
                )));
            }
        }
        (self.emit)(last)?;
        notice.map_or(Ok(()), self.emit)
    }
}

fn shape(fields: &Object) -> u64 {
    let mut hasher = DefaultHasher::new();
    for key in fields.keys() {
        key.hash(&mut hasher);
    }
    hasher.finish()
}
