//! Opens the model files that Candle computes correctly, and refuses all others.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use candle_core::quantized::gguf_file::Content;

use crate::model::{
    convert::{Architecture, Checkpoint},
    gguf::{self, Header},
};

/// The GGUF tensor types that Candle reads: the floats, `Q4_0` to `Q8_0` and the K types.
const TYPES: [u32; 13] = [0, 1, 30, 2, 3, 6, 7, 8, 10, 11, 12, 13, 14];
/// The tensors that Candle's quantized Llama reads. It would silently ignore any other.
const TENSORS: [&str; 12] = [
    "token_embd",
    "output_norm",
    "output",
    "attn_norm",
    "attn_q",
    "attn_k",
    "attn_v",
    "attn_output",
    "ffn_norm",
    "ffn_gate",
    "ffn_up",
    "ffn_down",
];

pub enum Family {
    Llama,
    Qwen2,
    Qwen3,
}

impl Family {
    pub fn of(architecture: Architecture) -> Result<Self> {
        let cause = match architecture {
            Architecture::Llama => return Ok(Self::Llama),
            Architecture::Qwen2 => return Ok(Self::Qwen2),
            Architecture::Qwen3 => return Ok(Self::Qwen3),
            Architecture::Granite => "its model leaves out the four scales",
            Architecture::SmolLm3 => "copies of its cache share one buffer",
        };
        bail!("Candle cannot run {}, because {cause}; use --engine llama-cpp", architecture.name())
    }
}

pub enum Source {
    Safetensors(Box<Checkpoint>),
    Gguf(PathBuf, Header),
}

pub struct Size {
    pub weight_bytes: u64,
    /// The elements of keys and values that the cache holds for one token.
    pub cached_per_token: u64,
    /// The number of layers, the output layer included.
    pub layers: usize,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            let checkpoint = Checkpoint::open(path)?;
            Family::of(checkpoint.config.architecture)?;
            return Ok(Self::Safetensors(Box::new(checkpoint)));
        }
        let header = Header::read(path)?;
        if let Err(cause) = check(path, &header) {
            bail!("Candle cannot run it, because {cause}; use --engine llama-cpp");
        }
        Ok(Self::Gguf(path.to_owned(), header))
    }

    pub fn size(&self) -> Size {
        match self {
            Self::Safetensors(checkpoint) => Size {
                weight_bytes: 4 * checkpoint.parameters(),
                cached_per_token: checkpoint.config.cached_per_token(),
                layers: usize::from(checkpoint.config.sizes.num_hidden_layers) + 1,
            },
            Self::Gguf(_, header) => {
                let keys: Vec<_> = header
                    .tensors
                    .iter()
                    .filter(|tensor| tensor.name.ends_with("attn_k.weight"))
                    .collect();
                let key_elements: u64 = keys.iter().flat_map(|keys| keys.shape.last()).sum();
                Size {
                    weight_bytes: header.tensors.iter().map(loaded_bytes).sum(),
                    cached_per_token: 2 * key_elements,
                    layers: keys.len() + 1,
                }
            }
        }
    }
}

/// The size of a tensor once Candle has loaded it. Floats and the embeddings are expanded to F32.
fn loaded_bytes(tensor: &gguf::Tensor) -> u64 {
    let is_float = TYPES[..3].contains(&tensor.ggml_type);
    if is_float || tensor.name == "token_embd.weight" {
        4 * tensor.shape.iter().product::<u64>()
    } else {
        tensor.bytes
    }
}

pub fn read_gguf(path: &Path) -> Result<(Content, BufReader<File>)> {
    let mut file = BufReader::new(File::open(path)?);
    Ok((Content::read(&mut file)?, file))
}

/// Fails unless a GGUF file holds a plain Llama. Candle's other quantized families cannot be
/// forked, or lose history when fed several tokens.
fn check(path: &Path, header: &Header) -> Result<()> {
    let architecture = header.text("general.architecture").unwrap_or_default();
    ensure!(
        architecture == "llama",
        "its architecture is {architecture:?}, and only Llama's GGUF files are sound there"
    );
    ensure!(gguf::shards(path).len() == 1, "it is split");
    for tensor in &header.tensors {
        let part = tensor.name.strip_suffix(".weight").and_then(|name| name.rsplit('.').next());
        ensure!(
            part.is_some_and(|part| TENSORS.contains(&part)),
            "it has the tensor {:?}",
            tensor.name
        );
        ensure!(
            TYPES.contains(&tensor.ggml_type),
            "the type of its tensor {:?} is unknown there",
            tensor.name
        );
    }
    let scaling = header.text("llama.rope.scaling.type").unwrap_or("none");
    ensure!(scaling == "none", "it has {scaling:?} RoPE scaling");
    let number = |key| header.number(&format!("llama.{key}"));
    let head_size = number("embedding_length")
        .zip(number("attention.head_count"))
        .and_then(|(width, heads)| width.checked_div(heads))
        .context("it has no attention heads")?;
    let sizes = ["attention.key_length", "rope.dimension_count"].map(number);
    ensure!(
        sizes.iter().flatten().all(|size| *size == head_size),
        "its attention heads have a size of their own"
    );
    Ok(())
}
