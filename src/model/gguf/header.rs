//! Reads a header, to name what is wrong with a file before an engine aborts on it.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufReader, Read},
    ops::Range,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};

use super::{DEFAULT_ALIGNMENT, MAGIC, bytes_of, value_type};

const MAX_TEXT_BYTES: u64 = 64 << 20;
/// The most tensors, and the most metadata entries. The largest models have a few thousand.
const MAX_ENTRIES: u64 = 1 << 16;
/// The most memory that a header may take, here or in an engine. A large vocabulary takes about 40
/// MiB.
const MAX_MEMORY_MIB: u64 = 128;

/// Lists with more items, such as a vocabulary's, are skipped. The lists that matter have an item
/// for each layer.
const MAX_KEPT_ITEMS: u64 = 4096;

pub struct Header {
    texts: HashMap<String, String>,
    numbers: HashMap<String, Vec<u64>>,
    /// Each key of the metadata, with the bytes of the file that hold the key and its value.
    pub entries: Vec<(String, Range<u64>)>,
    pub tensors: Vec<Tensor>,
    pub parameters: u64,
    pub file_bytes: u64,
    pub tensor_bytes: u64,
    /// The byte at which the metadata ends.
    pub metadata_end: u64,
    /// The byte at which the tensors' data starts.
    pub data_start: u64,
}

pub struct Tensor {
    pub name: String,
    /// The sizes of the dimensions, the innermost first.
    pub shape: Vec<u64>,
    pub ggml_type: u32,
    pub offset: u64,
    pub bytes: u64,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        let header = Self::read_alone(path)?;
        match header.first_missing() {
            None => Ok(header),
            Some((tensor, end)) => bail!(
                "{}, byte {}: the file is cut short: it ends here, and the tensor {:?} at byte {end}",
                path.display(),
                header.file_bytes,
                tensor.name
            ),
        }
    }

    /// Makes up the header of a file that is not on this machine. The keys of `numbers` lack the
    /// architecture's prefix.
    pub fn supposed(
        numbers: HashMap<&str, Vec<u64>>,
        tensors: Vec<Tensor>,
        metadata_end: u64,
    ) -> Self {
        let tensor_bytes = tensors.iter().map(|tensor| tensor.bytes).sum();
        Self {
            texts: [("general.architecture".to_owned(), "supposed".to_owned())].into(),
            numbers: numbers
                .into_iter()
                .map(|(key, list)| (format!("supposed.{key}"), list))
                .collect(),
            entries: Vec::new(),
            parameters: tensors.iter().map(|tensor| tensor.shape.iter().product::<u64>()).sum(),
            file_bytes: metadata_end + tensor_bytes,
            data_start: metadata_end,
            tensors,
            tensor_bytes,
            metadata_end,
        }
    }

    /// Reads a header without checking that the file holds the tensors' data.
    pub fn read_alone(path: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read {}", path.display());
        let file = File::open(path).with_context(cannot_read)?;
        let length = file.metadata().with_context(cannot_read)?.len();
        let mut cursor = Cursor { reader: BufReader::new(file), position: 0, length, held: 0 };
        Self::parse(&mut cursor)
            .with_context(|| format!("{}, byte {}", path.display(), cursor.position))
    }

    /// The first tensor that the file does not hold whole, and where it would end.
    pub fn first_missing(&self) -> Option<(&Tensor, u64)> {
        let end = |tensor: &Tensor| {
            self.data_start.saturating_add(tensor.offset).saturating_add(tensor.bytes)
        };
        self.tensors
            .iter()
            .map(|tensor| (tensor, end(tensor)))
            .find(|(_, end)| *end > self.file_bytes)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(String::as_str)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.numbers(key).first().copied()
    }

    /// The list of numbers under a key. A single number is a list of one.
    pub fn numbers(&self, key: &str) -> &[u64] {
        self.numbers.get(key).map_or(&[], Vec::as_slice)
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        if cursor.length < 4 || cursor.bytes(4)? != MAGIC {
            cursor.position = 0;
            bail!("not a GGUF file: it does not start with \"GGUF\"");
        }
        let version = cursor.number(4)?;
        ensure!(matches!(version, 2 | 3), "GGUF version {version} is not 2 or 3");
        let tensor_count = cursor.count("tensors", MAX_ENTRIES)?;
        let entry_count = cursor.count("metadata entries", MAX_ENTRIES)?;

        let mut texts = HashMap::new();
        let mut numbers = HashMap::new();
        let mut entries = Vec::new();
        for _ in 0..entry_count {
            let start = cursor.position;
            let key = cursor.text()?;
            match cursor.number(4)? as u32 {
                value_type::STRING => {
                    texts.insert(key.clone(), cursor.text()?);
                }
                value_type::ARRAY => {
                    numbers.insert(key.clone(), cursor.short_list()?);
                }
                scalar => {
                    numbers.insert(key.clone(), vec![cursor.number(scalar_bytes(scalar)?)?]);
                }
            }
            entries.push((key, start..cursor.position));
        }

        let metadata_end = cursor.position;
        let tensors: Vec<Tensor> =
            (0..tensor_count).map(|_| cursor.tensor()).collect::<Result<_>>()?;
        let alignment = numbers
            .get("general.alignment")
            .and_then(|list| list.first())
            .unwrap_or(&DEFAULT_ALIGNMENT);
        let data_start =
            cursor.position.checked_next_multiple_of(*alignment).context("bad alignment")?;
        let parameters =
            tensors.iter().map(|tensor| elements(&tensor.shape)).fold(0, u64::saturating_add);
        Ok(Self {
            texts,
            numbers,
            entries,
            tensors,
            parameters,
            file_bytes: cursor.length,
            tensor_bytes: cursor.length.saturating_sub(data_start),
            metadata_end,
            data_start,
        })
    }
}

fn elements(shape: &[u64]) -> u64 {
    shape.iter().copied().fold(1, u64::saturating_mul)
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

struct Cursor {
    reader: BufReader<File>,
    position: u64,
    length: u64,
    held: u64,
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

    fn hold(&mut self, bytes: u64) -> Result<()> {
        self.held = self.held.saturating_add(bytes);
        ensure!(
            self.held <= MAX_MEMORY_MIB << 20,
            "the header is corrupt: it would take over {MAX_MEMORY_MIB} MiB"
        );
        Ok(())
    }

    fn count(&mut self, of: &str, most: u64) -> Result<u64> {
        let count = self.number(8)?;
        ensure!(
            count <= most,
            "the header is corrupt: it claims {count} {of}, and may have {most}"
        );
        Ok(count)
    }

    fn text(&mut self) -> Result<String> {
        let length = self.number(8)?;
        ensure!(
            length <= MAX_TEXT_BYTES,
            "the header is corrupt: it claims a text of {length} bytes"
        );
        let text = String::from_utf8_lossy(&self.bytes(length)?).into_owned();
        self.hold(text.len() as u64)?;
        Ok(text)
    }

    fn tensor(&mut self) -> Result<Tensor> {
        let name = self.text()?;
        let dimensions = self.number(4)?;
        ensure!(dimensions <= 4, "the header is corrupt: a tensor has {dimensions} dimensions");
        let shape: Vec<u64> = (0..dimensions).map(|_| self.number(8)).collect::<Result<_>>()?;
        let ggml_type = self.number(4)? as u32;
        let offset = self.number(8)?;
        let bytes = bytes_of(ggml_type, elements(&shape)).with_context(|| {
            format!("the tensor {name:?} has the type {ggml_type}, which llama.cpp does not know")
        })?;
        Ok(Tensor { name, shape, ggml_type, offset, bytes })
    }

    /// Reads a short list of numbers. A long list, or a list of texts, is skipped and comes back
    /// empty.
    fn short_list(&mut self) -> Result<Vec<u64>> {
        let item = self.number(4)? as u32;
        let count = self.count("items in a list", 1 << 24)?;
        self.hold(count * if item == value_type::STRING { 32 } else { 8 })?;
        if item == value_type::STRING {
            for _ in 0..count {
                let length = self.number(8)?;
                self.skip(length)?;
            }
            return Ok(Vec::new());
        }
        let width = scalar_bytes(item)?;
        if count > MAX_KEPT_ITEMS {
            self.skip(count * width)?;
            return Ok(Vec::new());
        }
        (0..count).map(|_| self.number(width)).collect()
    }
}
