//! The GGUF file format, version 3.

mod header;
mod write;

use std::path::{Path, PathBuf};

pub use header::Header;
pub use write::{Metadata, TensorInfo, pad, write_header};

const MAGIC: &[u8; 4] = b"GGUF";
const DEFAULT_ALIGNMENT: u64 = 32;

/// The numbers of the metadata's value types.
mod value_type {
    pub const U32: u32 = 4;
    pub const I32: u32 = 5;
    pub const F32: u32 = 6;
    pub const BOOL: u32 = 7;
    pub const STRING: u32 = 8;
    pub const ARRAY: u32 = 9;
}

/// The name and the number of shards in a stem like `NAME-00002-of-00003`.
pub fn split_shard_name(stem: &str) -> Option<(&str, usize)> {
    let parts: Vec<&str> = stem.rsplitn(4, '-').collect();
    let [count, of, index, name] = parts[..] else { return None };
    let number = |text: &str| text.parse::<usize>().ok().filter(|n| *n > 0 && text.len() == 5);
    number(index).filter(|_| of.eq_ignore_ascii_case("of"))?;
    Some((name, number(count)?))
}

/// Every file of the model that this file is a part of, first to last.
pub fn shards(path: &Path) -> Vec<PathBuf> {
    let stem = path.file_stem().and_then(|stem| stem.to_str());
    let Some((name, count)) = stem.and_then(split_shard_name) else { return vec![path.to_owned()] };
    let shard = |index| path.with_file_name(format!("{name}-{index:05}-of-{count:05}.gguf"));
    (1..=count).map(shard).collect()
}
