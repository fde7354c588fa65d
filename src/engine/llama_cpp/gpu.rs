//! Finds the GPUs that were asked for.

use std::{path::Path, sync::LazyLock};

use anyhow::{Result, bail, ensure};
use llama_cpp_sys_2 as sys;

use super::{c_path, device_name::flag_name, log, text};
use crate::engine::{
    Device, Gpu, IS_APPLE_SILICON, Kind, PLUGIN_VARIABLE, is_built_for_gpu, plugin,
};

pub type Handle = sys::ggml_backend_dev_t;

pub fn describe(handle: Handle) -> Gpu {
    // SAFETY: devices live as long as the process, and zeros are valid properties.
    unsafe {
        let mut properties: sys::ggml_backend_dev_props = std::mem::zeroed();
        sys::ggml_backend_dev_get_props(handle, &mut properties);
        Gpu {
            name: name(handle),
            description: text(properties.description),
            free_bytes: properties.memory_free as u64,
            total_bytes: properties.memory_total as u64,
            // ggml calls Apple's a card.
            is_unified: properties.type_ == sys::GGML_BACKEND_DEVICE_TYPE_IGPU || IS_APPLE_SILICON,
            address: (!properties.device_id.is_null()).then(|| text(properties.device_id)),
        }
    }
}

fn name(handle: Handle) -> String {
    // SAFETY: devices live as long as the process, and so do their names.
    flag_name(&unsafe { text(sys::ggml_backend_dev_name(handle)) })
}

/// Loads the back end that the environment names, if any. ggml's own search is not used, because it
/// also loads libraries from the current folder.
pub fn load_plugin() -> Result<()> {
    let Some(path) = plugin() else { return Ok(()) };
    ensure!(
        load(path.as_ref())?,
        "{PLUGIN_VARIABLE} names {}, which does not load: {}",
        path.display(),
        log::take().cause()
    );
    Ok(())
}

fn load(backend: &Path) -> Result<bool> {
    let file = c_path(&std::path::absolute(backend)?)?;
    // SAFETY: the path outlives the call.
    Ok(!unsafe { sys::ggml_backend_load(file.as_ptr()) }.is_null())
}

/// Why a GPU build finds no GPU. The first call must follow the library's start, which logs that.
pub fn absence() -> Option<&'static str> {
    static CAUSE: LazyLock<Option<String>> = LazyLock::new(|| {
        if !is_built_for_gpu() || !list().is_empty() {
            return None;
        }
        // The search of a folder passes over a back end that does not load, and does not say why.
        if cfg!(all(feature = "portable", feature = "cuda"))
            && let Ok(folder) = crate::machine::library_folder()
        {
            load(&folder.join("libggml-cuda.so")).ok();
        }
        Some(format!("this is a GPU build and finds no GPU ({})", log::take().cause()))
    });
    CAUSE.as_deref()
}

/// The GPUs that `device` asks for. An empty list means the CPU. No other GPU is touched, since
/// that would take memory on it.
pub fn choose(device: &Device) -> Result<Vec<Handle>> {
    // Every build for a Mac has Metal, which on an Intel Mac is used only where it is asked for.
    if *device == Device::Cpu
        || (*device == Device::Auto && cfg!(target_os = "macos") && !is_built_for_gpu())
    {
        return Ok(Vec::new());
    }
    if let Some(absence) = absence() {
        bail!("{absence}; --device cpu runs without");
    }
    let gpus = list();
    let Device::Gpus(wanted) = device else { return Ok(gpus.into_iter().take(1).collect()) };
    let names: Vec<_> = gpus.iter().map(|gpu| name(*gpu)).collect();
    let find = |wanted: &String| match names.iter().position(|name| name == wanted) {
        Some(index) => Ok(gpus[index]),
        None if is_built_for_gpu() => {
            bail!("there is no device {wanted}; this build sees cpu, {}", names.join(", "))
        }
        None => {
            let backend = wanted.split(':').next().unwrap_or_default();
            bail!("this build cannot use {wanted}; {}", Kind::LlamaCpp.way_to(backend))
        }
    };
    wanted.iter().map(find).collect()
}

/// Lists all GPUs: cards first, then GPUs that are part of the processor.
pub fn list() -> Vec<Handle> {
    // SAFETY: every index is below the count, and devices live as long as the process.
    let of_kind = |kind| unsafe {
        let handles =
            (0..sys::ggml_backend_dev_count()).map(|index| sys::ggml_backend_dev_get(index));
        handles.filter(move |handle| sys::ggml_backend_dev_type(*handle) == kind)
    };
    [sys::GGML_BACKEND_DEVICE_TYPE_GPU, sys::GGML_BACKEND_DEVICE_TYPE_IGPU]
        .into_iter()
        .flat_map(of_kind)
        .collect()
}
