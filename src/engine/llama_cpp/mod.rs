//! The llama.cpp engine, on its C interface.

mod context;
mod gpu;
mod log;
mod model;
mod sizing;
mod tokenizer;

use std::{
    ffi::{CStr, CString, c_char},
    path::Path,
    sync::OnceLock,
};

use anyhow::{Result, anyhow, ensure};
use llama_cpp_sys_2 as sys;

pub use self::model::load;
pub use self::tokenizer::load_vocabulary;
use crate::{machine, model::Quantization};

/// The version of the bindings that `Cargo.toml` pins, which fixes llama.cpp's source.
const BINDINGS: &str = "0.1.161";

/// The engine's source, the same on every machine. Its kernels are part of the placement.
pub fn build() -> Result<String> {
    // SAFETY: returns a static string.
    let version = unsafe { text(sys::llama_version()) };
    Ok(format!("{version} (llama-cpp-sys-2 {BINDINGS})"))
}

pub fn quantize(from: &Path, to: &Path, quantization: Quantization) -> Result<()> {
    initialise()?;
    log::take();
    let (from, to) = (c_path(from)?, c_path(to)?);
    // SAFETY: the paths and the parameters outlive the call.
    let status = unsafe {
        let mut parameters = sys::llama_model_quantize_default_params();
        parameters.ftype = quantization.file_type as _;
        parameters.nthread = machine::default_threads() as i32;
        parameters.max_buf_size = 256 << 20;
        sys::llama_model_quantize(from.as_ptr(), to.as_ptr(), &parameters)
    };
    ensure!(status == 0, "{}", log::take().cause());
    Ok(())
}

fn initialise() -> Result<()> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let outcome = OUTCOME.get_or_init(|| {
        machine::check_processor().map_err(|error| error.to_string())?;
        log::capture();
        // SAFETY: called once, before any other use of the library.
        unsafe { sys::llama_backend_init() };
        gpu::load_plugin().map_err(|error| error.to_string())
    });
    outcome.clone().map_err(|cause| anyhow!(cause))
}

fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}

/// # Safety
///
/// `pointer` must be a valid C string.
unsafe fn text(pointer: *const c_char) -> String {
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_recorded_bindings_are_the_pinned_ones() {
        let manifest: toml::Table = include_str!("../../../Cargo.toml").parse().unwrap();
        let pinned = manifest["dependencies"]["llama-cpp-sys-2"]["version"].as_str().unwrap();
        assert_eq!(pinned, format!("={}", super::BINDINGS));
    }
}
