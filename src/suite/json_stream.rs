//! Streams the objects of a JSON file: JSON Lines, an array, or indented objects back to back.

use std::{
    cell::Cell,
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::error::{Error, excerpt};

pub(super) type Object = Map<String, Value>;

const MAX_RECORD_MIB: usize = 16;

/// UTF-8 from a file saved as UTF-8 or, with a byte-order mark, as UTF-16.
fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?))
}

pub(super) fn open(path: &Path) -> Result<File, Error> {
    File::open(path).map_err(|error| Error::in_file(path, error))
}

/// Calls `visit` with each object and the line on which it starts.
pub(super) fn for_each_object(
    name: &Path,
    bytes: impl Read,
    mut visit: impl FnMut(usize, Object) -> Result<(), String>,
) -> Result<(), Error> {
    let position = Position::default();
    let reader = Tracked { inner: BufReader::new(decoded(bytes)), position: &position };
    let mut parser = serde_json::Deserializer::from_reader(reader);
    let mut records = Records { position: &position, visit: &mut visit, refusal: None };
    while parser.end().is_err() {
        let parsed = records.deserialize(&mut parser);
        if let Err(error) = parsed {
            let line = position.record_line.get().unwrap_or(position.line());
            let cause = records.refusal.unwrap_or_else(|| describe(&error));
            return Err(Error::at_line(name, line, cause));
        }
    }
    Ok(())
}

fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    if error.is_eof() {
        "the file ends in the middle of this record".to_owned()
    } else if text.starts_with("recursion limit") {
        "the record nests deeper than 127 levels".to_owned()
    } else if text.starts_with("invalid unicode") {
        format!("not UTF-8 ({text}); save the file as UTF-8")
    } else if error.is_syntax() {
        format!("not valid JSON: {text}")
    } else {
        text
    }
}

#[derive(Default)]
struct Position {
    line_ends: Cell<usize>,
    record_line: Cell<Option<usize>>,
    record_bytes: Cell<usize>,
}

impl Position {
    fn line(&self) -> usize {
        self.line_ends.get() + 1
    }
}

/// Hands over one byte at a time, so that `position` is where the parser is.
struct Tracked<'a, R> {
    inner: R,
    position: &'a Position,
}

impl<R: BufRead> Read for Tracked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some(&byte)) = (buffer.first_mut(), self.inner.fill_buf()?.first()) else {
            return Ok(0);
        };
        if self.position.record_bytes.get() > MAX_RECORD_MIB << 20 {
            return Err(io::Error::other(format!("the record is over {MAX_RECORD_MIB} MiB")));
        }
        self.inner.consume(1);
        *slot = byte;
        self.position.record_bytes.update(|bytes| bytes + 1);
        self.position.line_ends.update(|ends| ends + usize::from(byte == b'\n'));
        Ok(1)
    }
}

struct Records<'a> {
    position: &'a Position,
    visit: &'a mut dyn FnMut(usize, Object) -> Result<(), String>,
    refusal: Option<String>,
}

impl<'de> DeserializeSeed<'de> for &mut Records<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Records<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        Err(E::invalid_type(de::Unexpected::Str(&excerpt(text)), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<(), A::Error> {
        let line = self.position.line();
        self.position.record_line.set(Some(line));
        if let Err(cause) = (self.visit)(line, distinct_entries(entries)?) {
            self.refusal = Some(cause);
            return Err(de::Error::custom("refused"));
        }
        self.position.record_line.set(None);
        self.position.record_bytes.set(0);
        Ok(())
    }
}

/// `Value` keeps the last of two equal keys, which would drop evidence or pick one of two labels.
fn distinct_entries<'de, A: MapAccess<'de>>(mut entries: A) -> Result<Object, A::Error> {
    let mut object = Object::new();
    while let Some((key, Distinct(value))) = entries.next_entry::<String, Distinct>()? {
        if object.get(&key).is_some_and(|earlier| *earlier != value) {
            return Err(de::Error::custom(format!("the key {:?} has two values", excerpt(&key))));
        }
        object.insert(key, value);
    }
    Ok(object)
}

struct Distinct(Value);

impl<'de> Deserialize<'de> for Distinct {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(DistinctVisitor).map(Distinct)
    }
}

struct DistinctVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, value: $scalar) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for DistinctVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(Distinct(value)) = items.next_element()? {
            values.push(value);
        }
        Ok(Value::Array(values))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Value, A::Error> {
        distinct_entries(entries).map(Value::Object)
    }
}
