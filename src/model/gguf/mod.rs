//! The GGUF file format, version 3.
//!
//! `Header` reads a file's metadata and its list of `Tensor`s. `write_header` writes them from
//! `Metadata` and `TensorInfo`. A large model may be split into several files, its `shards`.

mod header;
mod write;

use std::path::{Path, PathBuf};

pub use header::{Header, Tensor};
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

/// The numbers of the common types of tensors.
pub mod tensor_type {
    pub const F32: u32 = 0;
    pub const F16: u32 = 1;
    pub const Q4_0: u32 = 2;
    pub const Q5_0: u32 = 6;
    pub const Q8_0: u32 = 8;
    pub const Q4_K: u32 = 12;
    pub const Q5_K: u32 = 13;
    pub const Q6_K: u32 = 14;
}

/// Each of ggml's tensor types, with the elements and the bytes in one block.
#[rustfmt::skip]
const BLOCKS: [(u32, u64, u64); 35] = [
    (0, 1, 4), (1, 1, 2), (2, 32, 18), (3, 32, 20), (6, 32, 22), (7, 32, 24), (8, 32, 34),
    (9, 32, 36), (10, 256, 84), (11, 256, 110), (12, 256, 144), (13, 256, 176), (14, 256, 210),
    (15, 256, 292), (16, 256, 66), (17, 256, 74), (18, 256, 98), (19, 256, 50), (20, 32, 18),
    (21, 256, 110), (22, 256, 82), (23, 256, 136), (24, 1, 1), (25, 1, 2), (26, 1, 4), (27, 1, 8),
    (28, 1, 8), (29, 256, 56), (30, 1, 2), (34, 256, 54), (35, 256, 66), (39, 32, 17), (40, 64, 36),
    (41, 128, 18), (42, 64, 18),
];

pub fn bytes_of(ggml_type: u32, elements: u64) -> Option<u64> {
    let (_, block, bytes) = BLOCKS.iter().find(|(known, ..)| *known == ggml_type)?;
    Some((elements / block).saturating_mul(*bytes))
}

/// The name and the number of shards in a stem like `NAME-00002-of-00003`.
pub fn split_shard_name(stem: &str) -> Option<(&str, usize)> {
    let parts: Vec<&str> = stem.rsplitn(4, '-').collect();
    let [count, of, index, name] = parts[..] else { return None };
    let number = |text: &str| text.parse::<usize>().ok().filter(|n| *n > 0 && text.len() == 5);
    if number(index).is_none() || !of.eq_ignore_ascii_case("of") {
        return None;
    }
    Some((name, number(count)?))
}

/// Every file of the model that this file is a part of, first to last.
pub fn shards(path: &Path) -> Vec<PathBuf> {
    let stem = path.file_stem().and_then(|stem| stem.to_str());
    let Some((name, count)) = stem.and_then(split_shard_name) else { return vec![path.to_owned()] };
    let shard = |index| path.with_file_name(format!("{name}-{index:05}-of-{count:05}.gguf"));
    (1..=count).map(shard).collect()
}

#[cfg(all(test, feature = "llama-cpp"))]
mod tests {
    #[test]
    fn the_sizes_of_the_types_are_those_of_ggml() {
        for ggml_type in 0..llama_cpp_sys_2::GGML_TYPE_COUNT {
            // SAFETY: the type is below the count. A type that was removed has no block.
            let theirs = unsafe {
                let exists = llama_cpp_sys_2::ggml_blck_size(ggml_type) > 0;
                exists.then(|| llama_cpp_sys_2::ggml_row_size(ggml_type, 512) as u64)
            };
            assert_eq!(super::bytes_of(ggml_type, 512), theirs, "{ggml_type}");
        }
    }
}
