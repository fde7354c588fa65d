//! Walks JSON of any size, holding one value at a time. It finds where values end; serde reads them.

use std::io::Read;

use serde_json::Value;

use super::{Duplicates, Error, Fault, Input, MAX_DEPTH, MAX_RECORD_MIB, object::parse_value};

const CHUNK: u64 = 1 << 18;

/// A record's first line and its bytes.
pub type Record = Result<(usize, Vec<u8>), Fault>;

pub struct Cursor<'a> {
    reader: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    at: usize,
    /// How many bytes came before the buffer.
    discarded: usize,
    /// The offset in the file at which the current line starts.
    line_start: usize,
    line: usize,
    max_bytes: usize,
    max_depth: usize,
}

/// What a scan knows of the value so far.
#[derive(Default)]
struct Scan {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The last byte outside a string that was not white space.
    previous: u8,
}

impl<'a> Cursor<'a> {
    pub fn new(input: &'a Input) -> Result<Self, Error> {
        let max_bytes = input.stored_record_mib.unwrap_or(MAX_RECORD_MIB) << 20;
        let max_depth = if input.stored_record_mib.is_some() { MAX_DEPTH + 20 } else { MAX_DEPTH };
        Ok(Self {
            reader: input.text()?,
            buffer: Vec::new(),
            at: 0,
            discarded: 0,
            line_start: 0,
            line: 1,
            max_bytes,
            max_depth,
        })
    }

    /// Visits the objects of JSON Lines, of an array, or of indented objects back to back.
    /// If `visit` accepts a fault, reading goes on at the next line that starts a record.
    pub fn records(
        &mut self,
        mut visit: impl FnMut(Record) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.each_record(|cursor| {
            let column = cursor.column();
            let is_prose =
                column == 0 && cursor.peek()?.is_some_and(|byte| byte.is_ascii_alphabetic());
            let record = if is_prose {
                Err(Fault::new(cursor.line, "not valid JSON: expected an object"))
            } else {
                cursor.value()
            };
            match record {
                Ok(record) => visit(Ok(record)),
                Err(fault) => {
                    let from = cursor.offset();
                    visit(Err(fault))?;
                    cursor.resume_at_indent(column)?;
                    let lost = cursor.offset() - from;
                    if lost <= cursor.max_bytes {
                        return Ok(());
                    }
                    visit(Err(cursor.fault(format!(
                        "{lost} bytes before this line hold no record that can be read"
                    ))))
                }
            }
        })
        .or_else(|(fault, is_cut)| if is_cut { visit(Err(fault)) } else { Err(fault) })
    }

    /// Calls `read` at the start of each top-level record. The flag beside a fault says whether the
    /// fault is an array that never ends.
    pub fn each_record(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), (Fault, bool)> {
        // Pages that were gathered into one list are lists themselves.
        let mut depth = 0;
        while let Some(byte) = self.peek().map_err(|fault| (fault, false))? {
            match (byte, depth) {
                (b'[', 0..=1) => depth += 1,
                (b']', 1..) => depth -= 1,
                (b',', _) => {}
                _ => {
                    read(self).map_err(|fault| (fault, false))?;
                    continue;
                }
            }
            self.advance(1);
        }
        if depth > 0 {
            Err((self.fault("the file ends in the middle of an array"), true))
        } else {
            Ok(())
        }
    }

    /// Calls `read` with each key of an object. It must read or skip the key's value.
    pub fn members(
        &mut self,
        mut read: impl FnMut(&mut Self, &str) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.sequence(b'{', b'}', |cursor| {
            let (line, key) = cursor.value()?;
            let key: String = serde_json::from_slice(&key)
                .map_err(|_| Fault::new(line, "not valid JSON: expected a key"))?;
            cursor.expect(b':')?;
            read(cursor, &key)
        })
    }

    /// Calls `read` at each item of an array. Says whether there was an array, and not null.
    pub fn items(
        &mut self,
        read: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        if self.peek()? == Some(b'n') {
            self.skip()?;
            return Ok(false);
        }
        self.sequence(b'[', b']', read)?;
        Ok(true)
    }

    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut read: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.expect(open)?;
        while self.peek()? != Some(close) {
            read(self)?;
            if self.peek()? != Some(close) {
                self.expect(b',')?;
            }
        }
        self.expect(close)
    }

    fn expect(&mut self, wanted: u8) -> Result<(), Fault> {
        match self.peek()? {
            Some(byte) if byte == wanted => {
                self.advance(1);
                Ok(())
            }
            Some(_) => {
                Err(self.fault(format!("not valid JSON: expected `{}`", char::from(wanted))))
            }
            None => Err(self.fault("the file ends in the middle of a record")),
        }
    }

    /// Moves to the next byte that is not white space, and returns it.
    pub fn peek(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let rest = &self.buffer[self.at..];
            self.advance(rest.len() - rest.trim_ascii_start().len());
            if self.at < self.buffer.len() || !self.fill()? {
                return Ok(self.buffer.get(self.at).copied());
            }
        }
    }

    /// Reads the next value's bytes. After a fault, the cursor is still at the value's start.
    pub fn value(&mut self) -> Record {
        self.peek()?;
        let line = self.line;
        let length = self.scan(true)?;
        let bytes = self.buffer[self.at..][..length].to_vec();
        self.advance(length);
        Ok((line, bytes))
    }

    /// Reads and parses the next value.
    pub fn parsed(&mut self) -> Result<Value, Fault> {
        let (line, bytes) = self.value()?;
        parse_value(&bytes, line, Duplicates::Number)
    }

    /// Passes over a value of any size.
    pub fn skip(&mut self) -> Result<(), Fault> {
        self.peek()?;
        let length = self.scan(false)?;
        self.advance(length);
        Ok(())
    }

    /// Returns how many bytes of the value lie ahead of the cursor. Unless `keep` is set, the
    /// cursor moves along with the scan.
    fn scan(&mut self, keep: bool) -> Result<usize, Fault> {
        let mut scan = Scan::default();
        let mut length = 0;
        loop {
            let rest = &self.buffer[self.at + length..];
            let end = scan.run(rest, self.max_depth).map_err(|cause| self.fault(cause))?;
            length += end.unwrap_or(rest.len());
            if keep && length > self.max_bytes {
                return Err(Fault::over(self.line, self.max_bytes >> 20));
            }
            if end.is_some() {
                return Ok(length);
            }
            if !keep {
                self.advance(std::mem::take(&mut length));
            }
            if !self.fill()? {
                let is_scalar = scan.depth == 0 && !scan.in_string && scan.previous != 0;
                return if is_scalar {
                    Ok(length)
                } else {
                    Err(self.fault("the file ends in the middle of this record"))
                };
            }
        }
    }

    fn resume_at_indent(&mut self, indent: usize) -> Result<(), Fault> {
        loop {
            let rest = &self.buffer[self.at..];
            let end = rest.iter().position(|byte| *byte == b'\n');
            self.advance(end.unwrap_or(rest.len()));
            let is_there = match end {
                Some(_) => self.peek()?.is_none_or(|byte| {
                    (byte == b'{' && self.column() <= indent)
                        || (byte == b']' && self.column() < indent)
                }),
                None => !self.fill()?,
            };
            if is_there {
                return Ok(());
            }
        }
    }

    fn advance(&mut self, length: usize) {
        let passed = &self.buffer[self.at..][..length];
        if let Some(last) = memchr::memrchr(b'\n', passed) {
            self.line += memchr::memchr_iter(b'\n', passed).count();
            self.line_start = self.offset() + last + 1;
        }
        self.at += length;
    }

    fn fill(&mut self) -> Result<bool, Fault> {
        self.buffer.drain(..self.at);
        self.discarded += std::mem::take(&mut self.at);
        let read = (&mut self.reader).take(CHUNK).read_to_end(&mut self.buffer);
        read.map(|count| count > 0).map_err(|error| self.fault(error))
    }

    pub fn line(&self) -> usize {
        self.line
    }

    fn offset(&self) -> usize {
        self.discarded + self.at
    }

    fn column(&self) -> usize {
        self.offset() - self.line_start
    }

    /// Makes a fault at the cursor. Far into a line it also gives the column, since a file may be
    /// all one line.
    pub fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        match self.column() {
            0..200 => Fault::new(self.line, cause),
            column => Fault::new(self.line, format!("{cause} (from column {})", column + 1)),
        }
    }
}

impl Scan {
    /// How many of these bytes complete the value, if they do.
    fn run(&mut self, bytes: &[u8], max_depth: usize) -> Result<Option<usize>, String> {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            at += 1;
            if self.in_string {
                match byte {
                    b'\n' => {
                        return Err("not valid JSON: a line ends in the middle of a string".into());
                    }
                    _ if self.escaped => self.escaped = false,
                    b'\\' => self.escaped = true,
                    b'"' if self.depth == 0 => return Ok(Some(at)),
                    b'"' => self.in_string = false,
                    _ => {
                        at += memchr::memchr3(b'"', b'\\', b'\n', &bytes[at..])
                            .unwrap_or(bytes.len() - at)
                    }
                }
                continue;
            }
            match byte {
                b',' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n' if self.depth == 0 => {
                    return if self.previous == 0 {
                        Err("not valid JSON: expected a value".into())
                    } else {
                        Ok(Some(at - 1))
                    };
                }
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => self.in_string = true,
                // Stopping here keeps a record that was cut from swallowing those after it.
                b'{' if !matches!(self.previous, 0 | b'[' | b',' | b':') => {
                    return Err(
                        "not valid JSON: the record is cut, and another starts inside it".into()
                    );
                }
                b'{' | b'[' if self.depth == max_depth => {
                    return Err(format!("the record nests deeper than {max_depth} levels"));
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth == 1 => return Ok(Some(at)),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            self.previous = byte;
        }
        Ok(None)
    }
}
