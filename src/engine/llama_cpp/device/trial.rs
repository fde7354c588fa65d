//! One operation on made-up numbers, which either set of kernels can compute.

use std::{ptr, time::Instant};

use half::f16;
use llama_cpp_sys_2 as sys;
use rand::{Rng, RngCore};

use super::{Device, backend::set_threads_of, cpu, weights};
use crate::kernels::WeightType;

pub enum Problem {
    Product(ProductProblem),
    Attention(AttentionProblem),
}

pub struct ProductProblem {
    pub weight_type: WeightType,
    pub columns: usize,
    pub rows: usize,
    pub tokens: usize,
    /// The weights, as a file stores them.
    pub weights: Vec<u8>,
    pub inputs: Vec<f32>,
    /// The experts that each token uses, one token after the other. A plain product has none.
    pub experts: Vec<i32>,
}

#[derive(Clone, Copy, Debug)]
pub struct AttentionShape {
    pub key_width: usize,
    pub value_width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub tokens: usize,
    pub cells: usize,
    pub streams: usize,
}

pub struct AttentionProblem {
    pub shape: AttentionShape,
    pub queries: Vec<f32>,
    pub keys: Vec<u16>,
    pub values: Vec<u16>,
    pub mask: Vec<u16>,
}

impl ProductProblem {
    pub fn random(
        weight_type: WeightType,
        [columns, rows, tokens]: [usize; 3],
        random: &mut impl RngCore,
    ) -> Self {
        let scale = |random: &mut dyn RngCore| random.random_range(-1.0..1.0);
        let weights = random_weights(weight_type, columns * rows, random, scale);
        let inputs = random_inputs(columns * tokens, random);
        Self { weight_type, columns, rows, tokens, weights, inputs, experts: Vec::new() }
    }
}

/// Any bytes are valid weights, so long as their half-precision numbers are finite.
pub fn random_weights(
    weight_type: WeightType,
    count: usize,
    random: &mut impl RngCore,
    scale: impl Fn(&mut dyn RngCore) -> f32,
) -> Vec<u8> {
    let block = weight_type.block();
    let mut weights = vec![0; count / block.columns * block.bytes()];
    random.fill_bytes(&mut weights);
    for bytes in weights.chunks_exact_mut(block.bytes()) {
        for half in bytes[block.halves.clone()].as_chunks_mut().0 {
            *half = f16::from_f32(scale(random)).to_le_bytes();
        }
    }
    weights
}

/// No value lies near the middle between two quantized ones. llama.cpp's own kernels round such a
/// value either way, depending on whether the compiler fused a multiplication with an addition.
pub fn random_inputs(count: usize, random: &mut impl RngCore) -> Vec<f32> {
    let unit = random.random_range(0.001..0.1);
    let mut value = |place: usize| {
        if place.is_multiple_of(32) {
            return 127.0 * unit;
        }
        (random.random_range(-126..=126) as f32 + random.random_range(-0.45..0.45)) * unit
    };
    (0..count).map(&mut value).collect()
}

impl AttentionProblem {
    /// `sees` is asked with a stream, a token and a cell.
    pub fn random(
        shape: AttentionShape,
        random: &mut impl RngCore,
        sees: impl Fn(usize, usize, usize) -> bool,
    ) -> Self {
        let AttentionShape { key_width, value_width, heads, key_heads, tokens, cells, streams } =
            shape;
        // The queries fit half precision too, since some of llama.cpp's kernels round them to it.
        let mut halves = |count: usize| -> Vec<u16> {
            (0..count).map(|_| f16::from_f32(random.random_range(-2.0..2.0)).to_bits()).collect()
        };
        let queries = halves(key_width * heads * tokens * streams);
        let mask_value = |place: usize| {
            let is_seen = sees(place / cells / tokens, place / cells % tokens, place % cells);
            if is_seen { f16::ZERO } else { f16::NEG_INFINITY }.to_bits()
        };
        Self {
            shape,
            queries: queries.into_iter().map(|bits| f16::from_bits(bits).to_f32()).collect(),
            keys: halves(key_width * key_heads * cells * streams),
            values: halves(value_width * key_heads * cells * streams),
            mask: (0..cells * tokens * streams).map(mask_value).collect(),
        }
    }
}

/// A problem as a graph of one node, ready to be computed.
pub struct Trial {
    /// The first context holds the weights, and the second all other tensors.
    contexts: [*mut sys::ggml_context; 2],
    buffers: Vec<sys::ggml_backend_buffer_t>,
    backend: sys::ggml_backend_t,
    graph: *mut sys::ggml_cgraph,
    result: *mut sys::ggml_tensor,
}

/// A tensor, and the bytes that it is to hold.
type Filling<'a> = (*mut sys::ggml_tensor, &'a [u8]);

impl Trial {
    /// Without a device, the kernels are llama.cpp's.
    pub fn new(problem: &Problem, device: Option<&Device>, threads: usize) -> Self {
        // SAFETY: each tensor gets as many bytes as it has, which ggml checks. `Drop` frees all.
        unsafe {
            let contexts @ [for_weights, context] = [(); 2].map(|()| context_for_a_few_tensors());
            let mut buffers = Vec::new();
            let (result, fillings) = match problem {
                Problem::Product(product) => {
                    let (result, fillings) = product.node(for_weights, context);
                    let device_buffer_type = device.map(|device| device.buffer_types[0]);
                    let buffer_type =
                        device_buffer_type.unwrap_or_else(|| llama_cpp_buffer_type(result));
                    buffers.push(allocate(for_weights, buffer_type));
                    (result, fillings)
                }
                Problem::Attention(attention) => attention.node(context),
            };
            buffers.push(allocate(context, sys::ggml_backend_cpu_buffer_type()));
            for (tensor, bytes) in fillings {
                sys::ggml_backend_tensor_set(tensor, bytes.as_ptr().cast(), 0, bytes.len());
            }
            let graph = sys::ggml_new_graph(context);
            sys::ggml_build_forward_expand(graph, result);
            let handle = device.map_or_else(cpu, Device::handle);
            assert!(sys::ggml_backend_dev_supports_op(handle, result));
            let backend = sys::ggml_backend_dev_init(handle, ptr::null());
            set_threads_of(backend, threads as i32);
            Self { contexts, buffers, backend, graph, result }
        }
    }

    /// Returns the seconds that it took.
    pub fn compute(&mut self) -> f64 {
        let began = Instant::now();
        // SAFETY: the graph is allocated and has its inputs.
        let status = unsafe { sys::ggml_backend_graph_compute(self.backend, self.graph) };
        assert_eq!(status, sys::GGML_STATUS_SUCCESS);
        began.elapsed().as_secs_f64()
    }

    pub fn result(&mut self) -> Vec<f32> {
        self.compute();
        // SAFETY: the result is computed, and lies in ordinary memory.
        unsafe { super::tensor::Tensor::new(self.result).rows() }.items.to_vec()
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        // SAFETY: nothing else owns these.
        unsafe {
            sys::ggml_backend_free(self.backend);
            self.buffers.iter().for_each(|buffer| sys::ggml_backend_buffer_free(*buffer));
            self.contexts.iter().for_each(|context| sys::ggml_free(*context));
        }
    }
}

impl ProductProblem {
    unsafe fn node(
        &self,
        for_weights: *mut sys::ggml_context,
        context: *mut sys::ggml_context,
    ) -> (*mut sys::ggml_tensor, Vec<Filling<'_>>) {
        let Self { columns, rows, tokens, .. } = *self;
        let block = self.weight_type.block();
        let matrices = self.weights.len() / (columns * rows / block.columns * block.bytes());
        let ggml_type = weights::ggml_type(self.weight_type);
        let inputs = bytemuck::cast_slice(&self.inputs);
        unsafe {
            let weights = tensor(for_weights, ggml_type, &[columns, rows, matrices]);
            if self.experts.is_empty() {
                let input = tensor(context, sys::GGML_TYPE_F32, &[columns, tokens]);
                let fillings = vec![(weights, &self.weights[..]), (input, inputs)];
                return (sys::ggml_mul_mat(context, weights, input), fillings);
            }
            let rows_of_token = self.inputs.len() / (columns * tokens);
            let input = tensor(context, sys::GGML_TYPE_F32, &[columns, rows_of_token, tokens]);
            let chosen =
                tensor(context, sys::GGML_TYPE_I32, &[self.experts.len() / tokens, tokens]);
            let experts = bytemuck::cast_slice(&self.experts);
            let fillings = vec![(weights, &self.weights[..]), (input, inputs), (chosen, experts)];
            (sys::ggml_mul_mat_id(context, weights, input, chosen), fillings)
        }
    }
}

impl AttentionProblem {
    /// As in llama.cpp's graphs, the heads of one token or cell lie side by side.
    unsafe fn node(
        &self,
        context: *mut sys::ggml_context,
    ) -> (*mut sys::ggml_tensor, Vec<Filling<'_>>) {
        use bytemuck::cast_slice;
        use sys::{GGML_TYPE_F16 as F16, GGML_TYPE_F32 as F32};
        let AttentionShape { key_width, value_width, heads, key_heads, tokens, cells, streams } =
            self.shape;
        unsafe {
            let queries = tensor(context, F32, &[key_width, heads, tokens, streams]);
            let keys = tensor(context, F16, &[key_width, key_heads, cells, streams]);
            let values = tensor(context, F16, &[value_width, key_heads, cells, streams]);
            let mask = tensor(context, F16, &[cells, tokens, 1, streams]);
            let fillings = vec![
                (queries, cast_slice(&self.queries)),
                (keys, cast_slice(&self.keys)),
                (values, cast_slice(&self.values)),
                (mask, cast_slice(&self.mask)),
            ];
            let [queries, keys, values] =
                [queries, keys, values].map(|whole| sys::ggml_permute(context, whole, 0, 2, 1, 3));
            let scale = (key_width as f32).sqrt().recip();
            (
                sys::ggml_flash_attn_ext(context, queries, keys, values, mask, scale, 0.0, 0.0),
                fillings,
            )
        }
    }
}

/// The context has room for a graph too, and none for the tensors' data.
pub fn context_for_a_few_tensors() -> *mut sys::ggml_context {
    // SAFETY: ggml allocates the memory itself.
    unsafe {
        let mem_size = 16 * sys::ggml_tensor_overhead() + sys::ggml_graph_overhead();
        sys::ggml_init(sys::ggml_init_params {
            mem_size,
            mem_buffer: ptr::null_mut(),
            no_alloc: true,
        })
    }
}

/// # Safety
///
/// The context must be alive.
pub unsafe fn tensor(
    context: *mut sys::ggml_context,
    ggml_type: sys::ggml_type,
    shape: &[usize],
) -> *mut sys::ggml_tensor {
    let shape: Vec<i64> = shape.iter().map(|size| *size as i64).collect();
    unsafe { sys::ggml_new_tensor(context, ggml_type, shape.len() as i32, shape.as_ptr()) }
}

/// # Safety
///
/// The context must be alive, and its tensors not yet allocated.
pub unsafe fn allocate(
    context: *mut sys::ggml_context,
    buffer_type: sys::ggml_backend_buffer_type_t,
) -> sys::ggml_backend_buffer_t {
    let buffer = unsafe { sys::ggml_backend_alloc_ctx_tensors_from_buft(context, buffer_type) };
    assert!(!buffer.is_null(), "out of memory: cannot allocate a trial of the kernels");
    buffer
}

/// Where llama.cpp's loader would put the weights of this product: in the first buffer type that
/// rearranges them for its faster kernels, or else in ordinary memory.
unsafe fn llama_cpp_buffer_type(product: *mut sys::ggml_tensor) -> sys::ggml_backend_buffer_type_t {
    unsafe {
        let name = c"ggml_backend_dev_get_extra_bufts";
        let registry = sys::ggml_backend_dev_backend_reg(cpu());
        let list: sys::ggml_backend_dev_get_extra_bufts_t =
            std::mem::transmute(sys::ggml_backend_reg_get_proc_address(registry, name.as_ptr()));
        let mut candidate = list.expect("the CPU back end has it")(cpu());
        let weights = (*product).src[0];
        while !(*candidate).is_null() {
            (*weights).buffer = sys::ggml_backend_buft_alloc_buffer(*candidate, 0);
            let is_taken = sys::ggml_backend_dev_supports_op(cpu(), product);
            sys::ggml_backend_buffer_free((*weights).buffer);
            (*weights).buffer = ptr::null_mut();
            if is_taken {
                return *candidate;
            }
            candidate = candidate.add(1);
        }
        sys::ggml_backend_cpu_buffer_type()
    }
}
