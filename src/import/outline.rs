//! Reads the start of a JSON file, which tells its format. A whole export may be one object of any
//! size.

use serde_json::Value;

use crate::read::{Cursor, Duplicates, Error, Fault, Input, Object, parse_object};

const MAX_DEPTH: usize = 10;
const MAX_TOP_KEYS: usize = 10_000;
const MAX_INNER_KEYS: usize = 1_000;
const MAX_KEYS: usize = 50_000;

pub struct Outline {
    /// The first object that can be read, with only the first item of each list.
    pub first: Object,
    /// Whether the first object is all that the file holds, and lies in no list.
    pub is_alone: bool,
    /// The fault that ended the reading within the first object.
    pub fault: Option<Fault>,
}

impl Outline {
    pub fn read(input: &Input) -> Result<Option<Self>, Error> {
        let mut cursor = Cursor::new(input)?;
        let mut first = Object::new();
        let mut keys_left = MAX_KEYS;
        let mut is_alone = cursor.peek().is_ok_and(|byte| byte == Some(b'{'));
        let walked = cursor.each_record(|cursor| {
            members(cursor, &mut first, 0, &mut keys_left)?;
            is_alone &= cursor.peek()?.is_none();
            Err(done())
        });
        Ok(walked.err().map(|(fault, _)| Self {
            first,
            is_alone,
            fault: (fault.line > 0).then_some(fault),
        }))
    }

    /// Outlines a file whose first record is broken, by the first record that can be parsed.
    pub fn of_first_sound_record(input: &Input, skip_bad: bool) -> Result<Option<Self>, Error> {
        let mut first = None;
        let read = Cursor::new(input)?.records(|record| {
            match record.and_then(|(line, bytes)| parse_object(&bytes, line, Duplicates::Number)) {
                Ok(object) => first = Some(object),
                Err(fault) => return if skip_bad { Ok(()) } else { Err(fault) },
            }
            Err(done())
        });
        match (first, read) {
            (Some(first), _) => Ok(Some(Self { first, is_alone: false, fault: None })),
            (None, Ok(())) => Ok(None),
            (None, Err(fault)) => Err(fault.in_file(input)),
        }
    }
}

/// A fault that only stops the reading. Its line is 0, which no real fault has.
fn done() -> Fault {
    Fault::new(0, "")
}

/// Reads an object's members into `object` as they come, so that a document that is cut is still
/// recognised by its start.
fn members(
    cursor: &mut Cursor,
    object: &mut Object,
    depth: usize,
    keys_left: &mut usize,
) -> Result<(), Fault> {
    cursor.members(|cursor, key| {
        match depth {
            0 if object.len() >= MAX_TOP_KEYS => return Err(done()),
            0 => {}
            _ if object.len() >= MAX_INNER_KEYS || *keys_left == 0 => return cursor.skip(),
            _ => *keys_left -= 1,
        }
        value(cursor, object.entry(key).or_insert(Value::Null), depth + 1, keys_left)
    })
}

fn value(
    cursor: &mut Cursor,
    place: &mut Value,
    depth: usize,
    keys_left: &mut usize,
) -> Result<(), Fault> {
    match cursor.peek()? {
        Some(b'{' | b'[') if depth >= MAX_DEPTH => cursor.skip(),
        Some(b'{') => {
            let mut object = Object::new();
            let read = members(cursor, &mut object, depth, keys_left);
            *place = object.into();
            read
        }
        Some(b'[') => {
            let mut first = None;
            let read = cursor.items(|cursor| match first {
                Some(_) => cursor.skip(),
                None => value(cursor, first.insert(Value::Null), depth + 1, keys_left),
            });
            *place = first.into_iter().collect();
            read.map(drop)
        }
        _ => {
            *place = cursor.parsed()?;
            // A text that starts with a brace may be a whole alert, so it is not shortened.
            if let Value::String(text) = place
                && !text.starts_with('{')
            {
                *text = text[..text.floor_char_boundary(200)].to_owned();
            }
            Ok(())
        }
    }
}
