//! Finds the GPU that was asked for.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use llama_cpp_sys_2 as sys;

use super::{c_path, log, text};
use crate::engine::Device;

const PLUGIN_VARIABLE: &str = "GGML_BACKEND_PATH";

pub struct Gpu {
    pub handle: sys::ggml_backend_dev_t,
    /// As `--device` names it.
    pub name: String,
    pub description: String,
}

impl Gpu {
    /// Free and total bytes.
    pub fn memory(&self) -> (u64, u64) {
        let (mut free, mut total) = (0, 0);
        // SAFETY: devices live as long as the process.
        unsafe { sys::ggml_backend_dev_memory(self.handle, &mut free, &mut total) };
        (free as u64, total as u64)
    }
}

/// Loads a back end that was compiled apart, as on a GPU host that has no Rust.
///
/// ggml's own search is not used, because it also loads libraries from the current folder.
pub fn load_plugin() -> Result<()> {
    let Some(path) = std::env::var_os(PLUGIN_VARIABLE).filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let file = c_path(&std::path::absolute(Path::new(&path))?)?;
    // SAFETY: the path outlives the call.
    let loaded = !unsafe { sys::ggml_backend_load(file.as_ptr()) }.is_null();
    ensure!(
        loaded,
        "{PLUGIN_VARIABLE} names {}, which does not load: {}",
        path.display(),
        log::take().cause()
    );
    Ok(())
}

/// `None` is the CPU.
pub fn choose(device: Device) -> Result<Option<Gpu>> {
    if device == Device::Cpu {
        return Ok(None);
    }
    let mut gpus = list();
    let built_for_gpu = cfg!(any(feature = "cuda", feature = "metal", feature = "vulkan"))
        || std::env::var_os(PLUGIN_VARIABLE).is_some_and(|path| !path.is_empty());
    let wanted = |gpu: &Gpu| device == Device::Auto || gpu.name == device.to_string();
    match gpus.iter().position(wanted) {
        Some(index) => Ok(Some(gpus.swap_remove(index))),
        None if !gpus.is_empty() => {
            let names: Vec<_> = gpus.iter().map(|gpu| gpu.name.as_str()).collect();
            bail!("there is no device {device}; this build sees cpu, {}", names.join(", "))
        }
        None if built_for_gpu => {
            bail!(
                "this is a GPU build and finds no GPU ({}); --device cpu runs without",
                log::take().cause()
            )
        }
        None if device == Device::Auto => Ok(None),
        None => {
            let name = device.to_string();
            let feature = name.split(':').next().unwrap_or_default();
            bail!("this build cannot use {device}; build airgauge with `--features {feature}`")
        }
    }
}

/// Cards first, then GPUs that are part of the processor.
fn list() -> Vec<Gpu> {
    let mut gpus = Vec::new();
    for kind in [sys::GGML_BACKEND_DEVICE_TYPE_GPU, sys::GGML_BACKEND_DEVICE_TYPE_IGPU] {
        // SAFETY: every index is below the count, and devices live as long as the process.
        unsafe {
            let handles =
                (0..sys::ggml_backend_dev_count()).map(|index| sys::ggml_backend_dev_get(index));
            for handle in handles.filter(|handle| sys::ggml_backend_dev_type(*handle) == kind) {
                let name = flag_name(&text(sys::ggml_backend_dev_name(handle)));
                gpus.push(Gpu {
                    handle,
                    name,
                    description: text(sys::ggml_backend_dev_description(handle)),
                });
            }
        }
    }
    gpus
}

/// ggml says `CUDA1` and `MTL0`.
fn flag_name(ggml_name: &str) -> String {
    let name = ggml_name.to_lowercase();
    let (kind, index) =
        name.split_at(name.trim_end_matches(|last: char| last.is_ascii_digit()).len());
    if kind == "mtl" { "metal".to_owned() } else { format!("{kind}:{index}") }
}
