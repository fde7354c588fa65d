//! Reads a header, to name what is wrong with a file before an engine aborts on it.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};

use super::{DEFAULT_ALIGNMENT, MAGIC, value_type};

const MAX_TEXT_BYTES: u64 = 64 << 20;

pub struct Header {
    texts: HashMap<String, String>,
    numbers: HashMap<String, u64>,
    pub parameters: u64,
    pub file_bytes: u64,
    pub tensor_bytes: u64,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read {}", path.display());
        let file = File::open(path).with_context(cannot_read)?;
        let length = file.metadata().with_context(cannot_read)?.len();
        let mut cursor = Cursor { reader: BufReader::new(file), position: 0, length };
        Self::parse(&mut cursor)
            .with_context(|| format!("{}, byte {}", path.display(), cursor.position))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(String::as_str)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.numbers.get(key).copied()
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        if cursor.length < 4 || cursor.bytes(4)? != MAGIC {
            cursor.position = 0;
            bail!("not a GGUF file: it does not start with \"GGUF\"");
        }
        let version = cursor.number(4)?;
        ensure!(matches!(version, 2 | 3), "GGUF version {version} is not 2 or 3");
        let (tensors, entries) = (cursor.count("tensors")?, cursor.count("metadata entries")?);

        let (mut texts, mut numbers) = (HashMap::new(), HashMap::new());
        for _ in 0..entries {
            let key = cursor.text()?;
            match cursor.number(4)? as u32 {
                value_type::STRING => drop(texts.insert(key, cursor.text()?)),
                value_type::ARRAY => cursor.skip_array()?,
                scalar => drop(numbers.insert(key, cursor.number(scalar_bytes(scalar)?)?)),
            }
        }

        let (mut parameters, mut tensor_bytes, mut last) = (0u64, 0, String::new());
        for _ in 0..tensors {
            let name = cursor.text()?;
            let dimensions = cursor.number(4)?;
            ensure!(dimensions <= 4, "the header is corrupt: a tensor has {dimensions} dimensions");
            let mut elements = 1u64;
            for _ in 0..dimensions {
                elements = elements.saturating_mul(cursor.number(8)?);
            }
            let size = least_bytes(cursor.number(4)?, elements);
            let end = cursor.number(8)?.saturating_add(size);
            parameters = parameters.saturating_add(elements);
            if end > tensor_bytes {
                (tensor_bytes, last) = (end, name);
            }
        }

        let alignment = numbers.get("general.alignment").copied().unwrap_or(DEFAULT_ALIGNMENT);
        let start = cursor.position.checked_next_multiple_of(alignment).context("bad alignment")?;
        let end = start.saturating_add(tensor_bytes);
        if tensors > 0 && end > cursor.length {
            cursor.position = cursor.length;
            bail!("the file is cut short: it ends here, and the tensor {last:?} at byte {end}");
        }
        let tensor_bytes = cursor.length.saturating_sub(start);
        Ok(Self { texts, numbers, parameters, file_bytes: cursor.length, tensor_bytes })
    }
}

fn scalar_bytes(value_type: u32) -> Result<u64> {
    match value_type {
        0 | 1 | 7 => Ok(1),
        2 | 3 => Ok(2),
        4..=6 => Ok(4),
        10..=12 => Ok(8),
        _ => bail!("the header is corrupt: {value_type} is no type of value"),
    }
}

/// The size of a tensor of a common type. The engine checks the others.
fn least_bytes(ggml_type: u64, elements: u64) -> u64 {
    let (block, bytes) = match ggml_type {
        0 => (1, 4),
        1 | 30 => (1, 2),
        2 => (32, 18),
        3 => (32, 20),
        6 => (32, 22),
        7 => (32, 24),
        8 => (32, 34),
        10 => (256, 84),
        11 => (256, 110),
        12 => (256, 144),
        13 => (256, 176),
        14 => (256, 210),
        _ => return 1,
    };
    (elements / block).saturating_mul(bytes)
}

struct Cursor {
    reader: BufReader<File>,
    position: u64,
    length: u64,
}

impl Cursor {
    fn advance(&mut self, count: u64) -> Result<()> {
        ensure!(
            count <= self.length - self.position,
            "the file is cut short or corrupt: its header goes on past its end, at byte {}",
            self.length
        );
        self.position += count;
        Ok(())
    }

    fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        self.advance(count)?;
        let mut bytes = vec![0; count as usize];
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn skip(&mut self, count: u64) -> Result<()> {
        self.advance(count)?;
        Ok(self.reader.seek_relative(count as i64)?)
    }

    fn number(&mut self, width: u64) -> Result<u64> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn count(&mut self, of: &str) -> Result<u64> {
        let count = self.number(8)?;
        ensure!(count <= 1 << 24, "the header is corrupt: it claims {count} {of}");
        Ok(count)
    }

    fn text(&mut self) -> Result<String> {
        let length = self.number(8)?;
        ensure!(
            length <= MAX_TEXT_BYTES,
            "the header is corrupt: it claims a text of {length} bytes"
        );
        Ok(String::from_utf8_lossy(&self.bytes(length)?).into_owned())
    }

    fn skip_array(&mut self) -> Result<()> {
        let (item, count) = (self.number(4)? as u32, self.count("items in a list")?);
        if item != value_type::STRING {
            return self.skip(count * scalar_bytes(item)?);
        }
        for _ in 0..count {
            let length = self.number(8)?;
            self.skip(length)?;
        }
        Ok(())
    }
}
