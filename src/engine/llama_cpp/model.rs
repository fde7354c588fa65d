use std::{path::Path, ptr::NonNull, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use llama_cpp_sys_2 as sys;

use super::{
    context::Context,
    gpu::{self, Gpu},
    log,
    sizing::Shape,
    tokenizer::LlamaTokenizer,
};
use crate::{
    engine::{Demand, Device, Engine, Model, Tokenizer},
    machine,
    record::{Buffer, Placement},
};

/// Owns a `llama_model`.
pub struct Handle(NonNull<sys::llama_model>);

// SAFETY: a loaded model is only read, which llama.cpp allows from any thread.
unsafe impl Send for Handle {}
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    ///
    /// Every pointer in `parameters` must be valid.
    pub unsafe fn load(path: &Path, parameters: sys::llama_model_params) -> Result<Arc<Self>> {
        let file = super::c_path(path)?;
        let model =
            NonNull::new(unsafe { sys::llama_model_load_from_file(file.as_ptr(), parameters) });
        Ok(Arc::new(Self(model.with_context(|| log::take().cause())?)))
    }

    pub fn pointer(&self) -> *mut sys::llama_model {
        self.0.as_ptr()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: contexts and tokenizers hold an `Arc` of this, so none is left.
        unsafe { sys::llama_model_free(self.pointer()) };
    }
}

struct LlamaModel {
    handle: Arc<Handle>,
    tokenizer: Arc<LlamaTokenizer>,
    gpu: Option<Gpu>,
    gpu_layers: usize,
    threads: usize,
    weights: Vec<Buffer>,
}

pub fn load(path: &Path, device: Device, threads: usize) -> Result<Box<dyn Model>> {
    super::initialise()?;
    let gpu = gpu::choose(device)?;
    log::take();
    let mut devices =
        [gpu.as_ref().map_or(std::ptr::null_mut(), |gpu| gpu.handle), std::ptr::null_mut()];
    // SAFETY: `devices` ends in null and outlives the call.
    let handle = unsafe {
        let mut parameters = sys::llama_model_default_params();
        parameters.devices = devices.as_mut_ptr();
        parameters.n_gpu_layers = if gpu.is_some() { -1 } else { 0 };
        // Mapped weights would be read during the timed work, and held twice where they are repacked.
        parameters.load_mode = sys::LLAMA_LOAD_MODE_NONE;
        parameters.check_tensors = true;
        Handle::load(path, parameters)?
    };
    let log = log::take();
    let (gpu_layers, layers) = log.offloaded.unwrap_or((0, 1));
    if let Some(gpu) = &gpu {
        ensure!(gpu_layers == layers, "only {gpu_layers} layers went to {}", gpu.name);
    }
    let tokenizer = Arc::new(LlamaTokenizer::new(handle.clone())?);
    Ok(Box::new(LlamaModel { handle, tokenizer, gpu, gpu_layers, threads, weights: log.buffers }))
}

impl LlamaModel {
    /// An upper bound: sliding-window and recurrent layers need less.
    fn cache_bytes_per_token(&self) -> u64 {
        let model = self.handle.pointer();
        // SAFETY: the model is loaded.
        let [layers, width, heads, key_heads] = unsafe {
            [
                sys::llama_model_n_layer(model),
                sys::llama_model_n_embd(model),
                sys::llama_model_n_head(model),
                sys::llama_model_n_head_kv(model),
            ]
        }
        .map(|number| number.max(1) as u64);
        let keys_and_values_in_f16 = 2 * 2;
        layers * key_heads * width / heads * keys_and_values_in_f16
    }
}

impl Model for LlamaModel {
    fn tokenizer(&self) -> Arc<dyn Tokenizer> {
        self.tokenizer.clone()
    }

    fn start(&self, demand: &Demand) -> Result<(Box<dyn Engine>, Placement)> {
        let gpu_memory = self.gpu.as_ref().map(Gpu::memory);
        let free = gpu_memory.map(|(free, _)| free).or_else(machine::available_memory);
        let room = free.map(|free| free / self.cache_bytes_per_token().max(1));
        let mut shape = Shape::choose(demand, self.gpu.is_some(), room);
        let context = loop {
            log::take();
            match Context::new(self.handle.clone(), &shape, self.threads) {
                Some(context) => break context,
                None if demand.parallel.is_none() && shape.limits.parallel > 1 => {
                    shape = Shape::new(demand, shape.on_gpu, shape.limits.parallel / 2);
                }
                None => anyhow::bail!(
                    "no room for {} answers of {} tokens at once ({}); lower --parallel or --context",
                    shape.limits.parallel,
                    demand.shared_tokens + demand.own_tokens,
                    log::take().cause()
                ),
            }
        };
        let placement = Placement {
            device: self.gpu.as_ref().map_or("cpu", |gpu| &gpu.name).to_owned(),
            gpu: self.gpu.as_ref().map(|gpu| gpu.description.clone()),
            gpu_memory_bytes: gpu_memory.map(|(_, total)| total),
            gpu_layers: self.gpu_layers,
            threads: self.threads,
            kernels: kernels(),
            parallel: shape.limits.parallel,
            context: demand.shared_tokens + demand.own_tokens,
            unified_cache: shape.unified,
            buffers: [self.weights.clone(), log::take().buffers].concat(),
        };
        Ok((Box::new(context), placement))
    }
}

fn kernels() -> String {
    // The call rewrites one static string.
    static CALLER: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = CALLER.lock();
    // SAFETY: returns a C string, which is copied before the next call.
    unsafe { super::text(sys::llama_print_system_info()) }.trim_end_matches([' ', '|']).to_owned()
}
