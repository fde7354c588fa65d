//! Opens a GGUF model on its devices, and starts an engine in the best shape that fits.

use std::{
    cell::OnceCell,
    ffi::CStr,
    path::{Path, PathBuf},
    ptr,
    sync::Arc,
};

use anyhow::{Result, anyhow, bail, ensure};
use llama_cpp_sys_2 as sys;

use super::{
    context::Context,
    device::{self, Device},
    gpu,
    handle::Handle,
    log::{self, Log},
    quirks,
};
use crate::{
    engine::{
        Demand, Engine, Gpu, Hardware, KernelChoice, Model, OutOfMemory, fewer_than,
        fit::{Fit, Footprint, Room},
    },
    record::Placement,
};

const EXPERTS: &CStr = c"\\.ffn_(up|down|gate|gate_up)_(ch|)exps";
const EMBEDDINGS: &CStr = c"^token_embd\\.weight$";

struct LlamaModel {
    path: PathBuf,
    options: Hardware,
    footprint: Footprint,
    /// Metadata that replaces the file's own at loading. An empty override ends the list.
    overrides: Vec<sys::llama_model_kv_override>,
    gpu_handles: Vec<gpu::Handle>,
    gpus: Vec<Gpu>,
    /// The device that has our kernels, in a run on the CPU that uses any.
    kernel_device: Option<&'static Device>,
    /// The memory that was free before the weights were loaded.
    room: Room,
    loaded: OnceCell<LoadedWeights>,
}

struct LoadedWeights {
    handle: Arc<Handle>,
    /// What llama.cpp logged while it loaded the weights.
    log: Log,
}

pub fn open(path: &Path, options: &Hardware) -> Result<Box<dyn Model>> {
    open_with(path, options, device::checked_device)
}

/// Opens a model. `kernel_device` is called only for a run that could use our kernels.
pub(super) fn open_with(
    path: &Path,
    options: &Hardware,
    kernel_device: impl FnOnce() -> Option<&'static Device>,
) -> Result<Box<dyn Model>> {
    super::initialise()?;
    let gpu_handles = gpu::choose(&options.device)?;
    let footprint = Footprint::read(path)?;
    let gpus: Vec<Gpu> = gpu_handles.iter().copied().map(gpu::describe).collect();
    if let Some(flag) = options.dividing_flag() {
        ensure!(!gpus.is_empty(), "{flag} needs a GPU, and this run is on the CPU");
    }
    let shares = options.gpu_split.len();
    ensure!(
        shares == 0 || shares == gpus.len(),
        "--gpu-split has {shares} shares, and --device names {} GPUs",
        gpus.len()
    );
    ensure!(
        !options.cpu_experts || footprint.has_experts(),
        "--cpu-experts is given, and the model has no experts"
    );
    let wants_our_kernels = gpus.is_empty() && options.kernels == KernelChoice::Auto;
    let kernel_device = if wants_our_kernels { kernel_device() } else { None };
    let room = Room::here(&gpus, options.memory);
    Ok(Box::new(LlamaModel {
        path: path.to_owned(),
        options: options.clone(),
        footprint,
        overrides: quirks::overrides(path)?,
        gpu_handles,
        gpus,
        kernel_device,
        room,
        loaded: OnceCell::new(),
    }))
}

impl LlamaModel {
    fn fit(&self) -> Fit<'_> {
        Fit { footprint: &self.footprint, options: &self.options, room: self.room }
    }

    /// A stop ends only one device's part of a pass, and each later part still computes its first step. Where that
    /// is a product of experts, it would go by numbers that were never computed.
    fn may_stop_early(&self) -> bool {
        let Hardware { cpu_experts, gpu_layers, .. } = self.options;
        let is_divided = cpu_experts
            || gpu_layers.is_some()
            || self.gpus.len() > 1
            || self.kernel_device.is_some();
        !(is_divided && self.footprint.has_experts())
    }

    /// The weights that do not go where their layer does, and an empty item that ends the list.
    fn placed_apart(&self) -> Vec<sys::llama_model_tensor_buft_override> {
        let mut places = Vec::new();
        if self.options.cpu_experts {
            // SAFETY: the call returns a static value.
            places.push((EXPERTS.as_ptr(), unsafe { sys::ggml_backend_cpu_buffer_type() }));
        }
        // Embeddings that are the output layer too would otherwise be held twice, once in each layout.
        if let (Some(device), Some(tied_type)) = (self.kernel_device, self.footprint.tied_type)
            && let Some(buffer_type) = device.buffer_type_for(tied_type)
        {
            places.push((EMBEDDINGS.as_ptr(), buffer_type));
        }
        places.push((ptr::null(), ptr::null_mut()));
        let place = |(pattern, buft)| sys::llama_model_tensor_buft_override { pattern, buft };
        places.into_iter().map(place).collect()
    }

    fn load(&self) -> Result<Arc<Handle>> {
        let mut devices = self.gpu_handles.clone();
        if let Some(device) = self.kernel_device {
            devices.push(device.handle());
        }
        devices.push(ptr::null_mut());
        let mut shares = self.options.gpu_split.clone();
        let placed_apart = self.placed_apart();
        // SAFETY: the lists have the ends and lengths that llama.h asks for, and outlive the call.
        unsafe {
            shares.resize(sys::llama_max_devices(), 0.0);
            let mut parameters = sys::llama_model_default_params();
            parameters.devices = devices.as_mut_ptr();
            parameters.tensor_split = shares.as_ptr();
            parameters.kv_overrides = self.overrides.as_ptr();
            parameters.n_gpu_layers = self.options.gpu_layers.map_or(-1, |layers| layers as i32);
            parameters.tensor_buft_overrides = placed_apart.as_ptr();
            // Mapped weights would be read during the timed work, and held twice where they are repacked.
            parameters.load_mode = sys::LLAMA_LOAD_MODE_NONE;
            parameters.lazy_mode = sys::LLAMA_LAZY_MODE_OFF;
            parameters.check_tensors = true;
            Handle::load(&self.path, parameters)
        }
    }
}

impl Model for LlamaModel {
    fn most_parallel(&self, demand: &Demand) -> usize {
        self.fit().most_parallel(demand).unwrap_or(1)
    }

    fn start(&self, demand: &Demand) -> Result<(Box<dyn Engine>, Placement)> {
        let gpus = &self.gpus;
        let fit = self.fit();
        let mut shapes = fit.shapes(demand)?;
        let explain = |cause: String| {
            if cause.contains("alloc") {
                anyhow!(OutOfMemory(format!("out of memory ({cause}). {}", fit.remedies(demand))))
            } else {
                anyhow!(cause)
            }
        };

        log::take();
        let loaded = match self.loaded.get() {
            Some(loaded) => loaded,
            None => {
                let handle = self.load().map_err(|error| explain(error.to_string()))?;
                self.loaded.get_or_init(|| LoadedWeights { handle, log: log::take() })
            }
        };
        let mut placement = Placement::on(gpus, self.options.threads(), demand.context());
        for device in loaded.log.layers.values().cloned() {
            placement.gpu_layers += usize::from(device != "cpu");
            *placement.layers.entry(device).or_default() += 1;
        }
        if let Some(idle) = gpus.iter().find(|gpu| !placement.layers.contains_key(&gpu.name)) {
            bail!(
                "{} was asked for and got no layer; leave it out, or raise its share or --gpu-layers",
                idle.name
            );
        }

        let (context, shape) = loop {
            let shape = shapes.remove(0);
            if let Some(context) = Context::new(
                loaded.handle.clone(),
                &shape,
                placement.threads,
                self.may_stop_early(),
            ) {
                break (context, shape);
            }
            let cause = log::take().cause();
            shapes.retain(|smaller| smaller.limits.parallel <= fewer_than(shape.limits.parallel));
            if shapes.is_empty() {
                return Err(explain(cause));
            }
        };
        let placement = Placement {
            cpu_experts: self.options.cpu_experts,
            kernels: super::kernels(),
            own_kernels: self.kernel_device.and_then(Device::kernels_in_use),
            parallel: shape.limits.parallel,
            step_tokens: context.limits().step_tokens,
            unified_cache: shape.unified,
            buffers: [loaded.log.buffers.clone(), log::take().buffers].concat(),
            ..placement
        };
        Ok((Box::new(context), placement))
    }
}
