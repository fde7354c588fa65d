//! Where the tensors lie in a folder of safetensors. No weight is read here.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::Deserialize;

use crate::model::{Quantization, spec::is_plain_name};

/// This limit allows 50,000 tensors in one file. The format allows more, at thirty times the
/// memory.
const MAX_HEADER_MIB: u64 = 16;
const MAX_HEADER_VALUES: usize = 400_000;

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
    let single = folder.join("model.safetensors");
    let index = folder.join("model.safetensors.index.json");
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

/// `SafeTensors::read_metadata` wants the whole file in memory, so the crate gets only the header.
fn read_header(path: &Path) -> Result<Vec<Stored>> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut prefix = [0; 8];
    file.read_exact(&mut prefix).context("it is too short for a safetensors file")?;
    let header_bytes = u64::from_le_bytes(prefix);
    ensure!(
        header_bytes <= MAX_HEADER_MIB << 20,
        "it does not start as a safetensors file does, or its header is over {MAX_HEADER_MIB} MiB"
    );
    let start = 8 + header_bytes;
    ensure!(start <= length, "it is cut short at byte {length}, in its header");
    let mut header = vec![0; header_bytes as usize];
    file.read_exact(&mut header)?;
    crate::read::limit_values(&header, MAX_HEADER_VALUES).context("its header is corrupt")?;
    // This checks that the tensors fill their shapes, and lie end to end.
    let header: Metadata = serde_json::from_slice(&header).context("its header is corrupt")?;
    let end = start.saturating_add(header.data_len() as u64);
    ensure!(end <= length, "it is cut short at byte {length}; its tensors end at {end}");

    let stored = |(name, info): (String, &TensorInfo)| {
        let float = match info.dtype {
            Dtype::F32 => Quantization::F32,
            Dtype::F16 => Quantization::F16,
            Dtype::BF16 => Quantization::BF16,
            other => bail!("the tensor {name:?} is {other}; only F32, F16 and BF16 convert"),
        };
        let shape = info.shape.iter().map(|size| *size as u64).collect();
        let offset = start + info.data_offsets.0 as u64;
        Ok(Stored { name, file: path.to_owned(), offset, shape, float })
    };
    BTreeMap::from_iter(header.tensors()).into_iter().map(stored).collect()
}

#[cfg(test)]
#[test]
fn a_header_gives_offsets_and_one_that_lies_is_refused() {
    let read = |dtype: &str, offsets: [u64; 2]| {
        let header = serde_json::json!({
            "__metadata__": {"format": "pt"},
            "a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},
            "b": {"dtype": dtype, "shape": [1, 2], "data_offsets": offsets},
        });
        let padded = format!("{:256}", header.to_string());
        let file = [&256u64.to_le_bytes(), padded.as_bytes(), &[0; 8]].concat();
        tensors(crate::testing::file_with(file).path()).map_err(|error| format!("{error:#}"))
    };
    let last = read("BF16", [4, 8]).unwrap().remove(1);
    assert_eq!((last.offset, last.shape, last.float.name), (268, vec![1, 2], "BF16"));
    for (dtype, offsets, cause) in [
        ("I16", [4, 8], r#""b" is I16"#),
        ("F32", [4, 8], "invalid shape"),
        ("F16", [2, 6], "invalid offset for tensor `b`"),
        ("F32", [4, 12], "cut short at byte 272"),
    ] {
        let error = read(dtype, offsets).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}
