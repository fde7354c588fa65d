//! Copies one tensor from float type to float type.

use std::{
    fs::File,
    io::{BufReader, Read, Seek, SeekFrom, Write},
};

use anyhow::{Result, ensure};
use half::{bf16, f16};

use super::{config::Placed, safetensors::width};
use crate::model::{Quantization, gguf::TensorInfo};

/// llama.cpp wants its norms in F32.
fn written_type(tensor: &Placed, float: Quantization) -> Quantization {
    if tensor.stored.shape.len() == 1 { Quantization::F32 } else { float }
}

pub fn info(tensor: &Placed, float: Quantization) -> TensorInfo {
    let float = written_type(tensor, float);
    TensorInfo {
        name: tensor.name.clone(),
        shape: tensor.stored.shape.clone(),
        ggml_type: if float == Quantization::BF16 { 30 } else { float.file_type },
        bytes: tensor.stored.shape.iter().product::<u64>() * width(float),
    }
}

pub fn copy(tensor: &Placed, float: Quantization, out: &mut impl Write) -> Result<()> {
    let stored = &tensor.stored;
    let float = written_type(tensor, float);
    let (columns, rows) = stored.shape.split_last().expect("placed tensors have a shape");
    let row_bytes = (columns * width(stored.float)) as usize;
    let group = tensor.interleave_rows.unwrap_or(1);

    let mut file = BufReader::with_capacity(1 << 20, File::open(&stored.file)?);
    file.seek(SeekFrom::Start(stored.offset))?;
    let mut read = vec![0; group * row_bytes];
    let mut written = Vec::new();
    for _ in 0..rows.iter().product::<u64>() / group as u64 {
        file.read_exact(&mut read)?;
        written.clear();
        for row in (0..group).map(|row| row / 2 + row % 2 * group / 2) {
            let row = &read[row * row_bytes..][..row_bytes];
            for bytes in row.chunks_exact(width(stored.float) as usize) {
                let value = decode(bytes, stored.float);
                ensure!(
                    encode(value, float, &mut written),
                    "the tensor {:?} in {} holds {value}, which is no finite {}",
                    stored.name,
                    stored.file.display(),
                    float.name
                );
            }
        }
        out.write_all(&written)?;
    }
    Ok(())
}

fn decode(bytes: &[u8], float: Quantization) -> f32 {
    match *bytes {
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]),
        [a, b] if float.file_type == Quantization::BF16.file_type => {
            bf16::from_le_bytes([a, b]).to_f32()
        }
        [a, b] => f16::from_le_bytes([a, b]).to_f32(),
        _ => unreachable!("floats have two or four bytes"),
    }
}

/// Appends the value in the given float type, and returns whether it is finite in that type.
fn encode(value: f32, float: Quantization, out: &mut Vec<u8>) -> bool {
    if float.file_type == Quantization::F16.file_type {
        let narrowed = f16::from_f32(value);
        out.extend(narrowed.to_le_bytes());
        narrowed.is_finite()
    } else if float.file_type == Quantization::BF16.file_type {
        let narrowed = bf16::from_f32(value);
        out.extend(narrowed.to_le_bytes());
        narrowed.is_finite()
    } else {
        out.extend(value.to_le_bytes());
        value.is_finite()
    }
}
