use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Quantization, spec::is_plain_name};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub struct Stored {
    pub name: String,
    pub file: PathBuf,
    pub offset: u64,
    pub shape: Vec<u64>,
    pub float: Quantization,
}

pub fn width(float: Quantization) -> u64 {
    if float == Quantization::F32 { 4 } else { 2 }
}

pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let (single, index) =
        (folder.join("model.safetensors"), folder.join("model.safetensors.index.json"));
    if single.exists() || !index.exists() {
        return Ok(vec![single]);
    }
    let names: BTreeSet<String> =
        super::read_json::<Index>(&index)?.weight_map.into_values().collect();
    let inside = |name: &String| {
        ensure!(is_plain_name(name), "{}: {name:?} is not a file name", index.display());
        Ok(folder.join(name))
    };
    names.iter().map(inside).collect()
}

pub fn tensors(path: &Path) -> Result<Vec<Stored>> {
    read_header(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_header(path: &Path) -> Result<Vec<Stored>> {
    #[derive(Deserialize)]
    struct Entry {
        dtype: String,
        shape: Vec<u64>,
        data_offsets: (u64, u64),
    }
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut prefix = [0; 8];
    file.read_exact(&mut prefix).context("it is too short for a safetensors file")?;
    let header_bytes = u64::from_le_bytes(prefix);
    ensure!(header_bytes <= MAX_HEADER_BYTES, "it does not start as a safetensors file does");
    let start = 8 + header_bytes;
    ensure!(start <= length, "it is cut short at byte {length}, in its header");
    let mut header = vec![0; header_bytes as usize];
    file.read_exact(&mut header)?;
    let mut entries: BTreeMap<String, Value> =
        serde_json::from_slice(&header).context("its header is corrupt")?;
    entries.remove("__metadata__");

    let stored = |(name, entry): (String, Value)| {
        let Entry { dtype, shape, data_offsets: (from, to) } =
            serde_json::from_value(entry).with_context(|| format!("the tensor {name:?}"))?;
        let float = match dtype.as_str() {
            "F32" => Quantization::F32,
            "F16" => Quantization::F16,
            "BF16" => Quantization::BF16,
            _ => bail!("the tensor {name:?} is {dtype}; only F32, F16 and BF16 convert"),
        };
        let bytes = shape.iter().try_fold(width(float), |bytes, size| bytes.checked_mul(*size));
        ensure!(
            bytes.is_some() && bytes == to.checked_sub(from),
            "the tensor {name:?} does not fill its shape"
        );
        let end = start.saturating_add(to);
        ensure!(
            end <= length,
            "it is cut short at byte {length}; the tensor {name:?} ends at {end}"
        );
        Ok(Stored { name, file: path.to_owned(), offset: start + from, shape, float })
    };
    entries.into_iter().map(stored).collect()
}
