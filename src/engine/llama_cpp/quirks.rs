//! Handles the files that llama.cpp would run unsteadily, or refuse with no remedy.

use std::path::Path;

use anyhow::{Result, ensure};
use llama_cpp_sys_2 as sys;

use crate::model::gguf::{self, Header};

/// The metadata to load a file with in place of the file's own. An empty override ends the list.
pub fn overrides(path: &Path) -> Result<Vec<sys::llama_model_kv_override>> {
    let headers: Vec<_> =
        gguf::shards(path).iter().map(|shard| Header::read(shard)).collect::<Result<_>>()?;
    let architecture = headers[0].text("general.architecture").unwrap_or_default();
    ensure!(
        headers[0].numbers(&format!("{architecture}.rope.dimension_sections")).len() != 3,
        "it has 3 RoPE sections, as Ollama's own {architecture} files do, and llama.cpp needs 4. Pull a \
         standard file of this model instead, such as with `airgauge models pull qwen3.5-9b`"
    );

    // SAFETY: all zeroes is a valid override, of an integer and with no key.
    let mut list = vec![unsafe { std::mem::zeroed::<sys::llama_model_kv_override>() }; 2];
    // llama.cpp takes Phi's long RoPE factors once the cache is larger than the original context
    // length, and the cache's size follows --parallel and the longest finding. An original length
    // of 1 selects the long factors, which hold for every length.
    let mut tensors = headers.iter().flat_map(|header| &header.tensors);
    if tensors.any(|tensor| tensor.name.contains("rope_factors_long")) {
        let key = format!("{architecture}.rope.scaling.original_context_length");
        for (to, byte) in list[0].key[..127].iter_mut().zip(key.bytes()) {
            *to = byte as _;
        }
        list[0].tag = sys::LLAMA_KV_OVERRIDE_TYPE_INT;
        list[0].__bindgen_anon_1.val_i64 = 1;
    }
    Ok(list)
}
