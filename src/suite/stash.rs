//! Keeps findings and other values in a file with no name, so that only their places take memory.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use serde::{Serialize, de::DeserializeOwned};

use super::Finding;

pub(crate) struct Stash {
    file: File,
    written: u64,
    /// The bytes that follow the file's end, and are not written yet.
    buffer: Vec<u8>,
}

/// Where a value lies in a `Stash`, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    start: u64,
    pub length: usize,
}

impl Span {
    /// Returns the part of the span that starts at its byte `from` and has at most `most` bytes.
    pub fn part(self, from: usize, most: usize) -> Self {
        let from = from.min(self.length);
        Self { start: self.start + from as u64, length: most.min(self.length - from) }
    }
}

impl Stash {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, written: 0, buffer: Vec::new() })
    }

    pub fn add(&mut self, value: &impl Serialize) -> io::Result<Span> {
        self.add_with(|buffer| Ok(serde_json::to_writer(buffer, value)?))
    }

    pub fn add_with(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<Span> {
        if self.buffer.len() > 1 << 16 {
            self.file.seek(SeekFrom::End(0))?;
            self.file.write_all(&self.buffer)?;
            self.written += self.buffer.len() as u64;
            self.buffer.clear();
        }
        let start = self.buffer.len();
        write(&mut self.buffer)?;
        Ok(Span { start: self.written + start as u64, length: self.buffer.len() - start })
    }

    pub fn get<T: DeserializeOwned>(&self, span: Span) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.bytes(span)?)?)
    }

    pub fn bytes(&self, Span { start, length }: Span) -> io::Result<Vec<u8>> {
        if let Some(start) = start.checked_sub(self.written) {
            return Ok(self.buffer[start as usize..][..length].to_vec());
        }
        let mut bytes = vec![0; length];
        (&self.file).seek(SeekFrom::Start(start))?;
        (&self.file).read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn finding(&self, span: Span) -> io::Result<Finding> {
        Finding::from_object(self.get(span)?).map_err(io::Error::other)
    }
}
