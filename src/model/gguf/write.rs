//! Writes the header of a GGUF file.

use std::io::{self, Write};

use super::{DEFAULT_ALIGNMENT, MAGIC, value_type};

pub enum Metadata {
    Number(u32),
    Float(f32),
    Flag(bool),
    Text(String),
    Texts(Vec<String>),
    Integers(Vec<i32>),
    /// A type that only other programs write, and its bytes.
    #[cfg(test)]
    Raw(u32, Vec<u8>),
}

pub struct TensorInfo {
    pub name: String,
    /// The sizes of the dimensions, the outermost first as in safetensors. GGUF stores the reverse.
    pub shape: Vec<u64>,
    pub ggml_type: u32,
    pub bytes: u64,
}

/// Writes all that comes before the tensors' data, which must follow in order, each padded.
pub fn write_header(
    file: &mut impl Write,
    metadata: &[(impl AsRef<str>, Metadata)],
    tensors: &[&TensorInfo],
) -> io::Result<()> {
    let mut header = Encoder(MAGIC.to_vec());
    header.u32(3).u64(tensors.len() as u64).u64(metadata.len() as u64);
    for (key, value) in metadata {
        header.text(key.as_ref()).value(value);
    }
    let mut offset = 0;
    for tensor in tensors {
        header.text(&tensor.name).u32(tensor.shape.len() as u32);
        for dimension in tensor.shape.iter().rev() {
            header.u64(*dimension);
        }
        header.u32(tensor.ggml_type).u64(offset);
        offset += tensor.bytes.next_multiple_of(DEFAULT_ALIGNMENT);
    }
    file.write_all(&header.0)?;
    pad(file, header.0.len() as u64)
}

/// Pads a part of this length to the alignment.
pub fn pad(file: &mut impl Write, length: u64) -> io::Result<()> {
    file.write_all(&vec![0; (length.next_multiple_of(DEFAULT_ALIGNMENT) - length) as usize])
}

struct Encoder(Vec<u8>);

impl Encoder {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn u32(&mut self, number: u32) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn u64(&mut self, number: u64) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.u64(text.len() as u64).raw(text.as_bytes())
    }

    fn array(&mut self, item: u32, count: usize) -> &mut Self {
        self.u32(value_type::ARRAY).u32(item).u64(count as u64)
    }

    fn value(&mut self, value: &Metadata) -> &mut Self {
        match value {
            Metadata::Number(number) => self.u32(value_type::U32).u32(*number),
            Metadata::Float(number) => self.u32(value_type::F32).u32(number.to_bits()),
            Metadata::Flag(flag) => self.u32(value_type::BOOL).raw(&[u8::from(*flag)]),
            Metadata::Text(text) => self.u32(value_type::STRING).text(text),
            #[cfg(test)]
            Metadata::Raw(value_type, bytes) => self.u32(*value_type).raw(bytes),
            Metadata::Texts(texts) => {
                self.array(value_type::STRING, texts.len());
                for text in texts {
                    self.text(text);
                }
                self
            }
            Metadata::Integers(numbers) => {
                self.array(value_type::I32, numbers.len());
                for number in numbers {
                    self.raw(&number.to_le_bytes());
                }
                self
            }
        }
    }
}
