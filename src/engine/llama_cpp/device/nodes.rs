//! Which nodes of a graph our kernels take, and how a node becomes a call of one.

use std::slice;

use llama_cpp_sys_2 as sys;

use super::{
    Device,
    tensor::Tensor,
    weights::{self, Weights},
};
use crate::kernels::{
    Attention, HEAD_WIDTH_MULTIPLE, Inputs, Operation, Product, Routes, Rows, Team, Visibility,
    WeightType,
};

/// The kinds of node that we compute.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A product with one matrix, or with the experts that the third source chooses.
    Product(WeightType),
    /// Rows of embeddings that are the output layer too, and so lie in our buffer.
    Lookup,
    Attention,
}

/// What one node of a step leaves for the next.
#[derive(Default)]
pub struct Scratch {
    inputs: Inputs,
    /// Which tensor `inputs` holds, and for which type. Several products often share their input.
    pub quantized: Option<(*const sys::ggml_tensor, WeightType)>,
}

impl Kind {
    /// `None` for a node that we leave to ggml.
    pub fn of(node: Tensor, device: &Device) -> Option<Self> {
        let kind = match node.op {
            sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID => Self::of_product(node, device)?,
            sys::GGML_OP_GET_ROWS => Self::of_lookup(node, device)?,
            sys::GGML_OP_FLASH_ATTN_EXT => Self::of_attention(node)?,
            _ => return None,
        };
        let is_allowed =
            kind.operation().is_none_or(|operation| device.allowed.contains(&operation));
        (is_allowed && node.is_contiguous_f32()).then_some(kind)
    }

    fn of_product(node: Tensor, device: &Device) -> Option<Self> {
        let (weights, input) = (node.source(0)?, node.source(1)?);
        let [_, _, matrices, stacks] = weights.shape();
        let fits = weights.is_held_by(device)
            && weights.view_src.is_null()
            && (matrices == 1 || node.op == sys::GGML_OP_MUL_MAT_ID)
            && stacks == 1
            && input.has_rows_of(sys::GGML_TYPE_F32)
            && node.source(2).is_none_or(|experts| experts.has_rows_of(sys::GGML_TYPE_I32));
        fits.then_some(Self::Product(weights::weight_type(weights.type_)?))
    }

    fn of_lookup(node: Tensor, device: &Device) -> Option<Self> {
        let (embeddings, tokens) = (node.source(0)?, node.source(1)?);
        let fits = embeddings.is_held_by(device)
            && embeddings.view_src.is_null()
            && tokens.has_rows_of(sys::GGML_TYPE_I32)
            && tokens.shape()[1..] == [1, 1, 1];
        fits.then_some(Self::Lookup)
    }

    fn of_attention(node: Tensor) -> Option<Self> {
        let [queries, keys, values, mask] = [0, 1, 2, 3].map(|index| node.source(index));
        let (queries, keys, values, mask) = (queries?, keys?, values?, mask?);
        let is_cache = |cache: Tensor| {
            cache.has_rows_of(sys::GGML_TYPE_F16)
                && cache.shape()[0].is_multiple_of(HEAD_WIDTH_MULTIPLE)
                && cache.nb[2] == cache.shape()[0] * cache.nb[0]
        };
        let streams = queries.shape()[3];
        let (alibi, soft_cap, sinks) =
            (node.float_parameter(1), node.float_parameter(2), node.source(4));
        let fits = queries.has_rows_of(sys::GGML_TYPE_F32)
            && is_cache(keys)
            && is_cache(values)
            && keys.shape()[1..] == values.shape()[1..]
            && keys.shape()[3] == streams
            // The mask is read before the step begins, so it must be one of the step's inputs.
            && mask.op == sys::GGML_OP_NONE
            && mask.has_rows_of(sys::GGML_TYPE_F16)
            && mask.shape() == [keys.shape()[1], queries.shape()[1], 1, streams]
            && alibi == 0.0
            && soft_cap == 0.0
            && sinks.is_none();
        fits.then_some(Self::Attention)
    }

    pub fn operation(self) -> Option<Operation> {
        match self {
            Self::Product(weight_type) => Some(Operation::Product(weight_type)),
            Self::Lookup => None,
            Self::Attention => Some(Operation::Attention),
        }
    }

    /// # Safety
    ///
    /// The node must be of this kind and allocated, and its sources must be computed.
    pub unsafe fn compute(
        self,
        node: Tensor,
        visibility: Option<&Visibility>,
        device: &Device,
        scratch: &mut Scratch,
        team: &Team,
    ) {
        let source = |index| node.source(index).expect("its kind has that source");
        // SAFETY: ggml computes none of these kinds in place, so the output overlaps no source.
        unsafe {
            let length = sys::ggml_nelements(node.raw()) as usize;
            let output = slice::from_raw_parts_mut(node.data.cast::<f32>(), length);
            match self {
                Self::Product(weight_type) => {
                    let (weights, input) = (Weights::of(source(0), device), source(1));
                    let rows = input.rows();
                    let quantized = Some((input.raw(), weight_type));
                    if scratch.quantized != quantized {
                        device.kernels.quantize(weight_type, &rows, &mut scratch.inputs, team);
                        scratch.quantized = quantized;
                    }
                    let routes = match node.source(2) {
                        Some(experts) => expert_routes(weights.matrices, &experts.rows(), &rows),
                        None => Routes::new(1, (0..rows.count()).map(|row| (0, row))),
                    };
                    let product = Product {
                        layout: &weights.layout,
                        weights: weights.bytes(),
                        inputs: &scratch.inputs,
                        routes: &routes,
                    };
                    device.kernels.multiply(&product, output, team);
                }
                Self::Lookup => {
                    look_up(&Weights::of(source(0), device), source(1).rows().items, output);
                }
                Self::Attention => {
                    let attention = Attention {
                        queries: source(0).rows(),
                        keys: source(1).rows(),
                        values: source(2).rows(),
                        visibility: visibility.expect("attention has a mask"),
                        scale: node.float_parameter(0),
                    };
                    device.kernels.attend(&attention, output, team);
                }
            }
        }
    }
}

/// `chosen` has a row of experts for each token. The input has one row for all experts of a token,
/// or one for each.
fn expert_routes(experts: usize, chosen: &Rows<i32>, input: &Rows<f32>) -> Routes {
    let rows_of_token = input.counts[0];
    let of_token = |token: usize| {
        chosen.nth(token).iter().enumerate().map(move |(place, expert)| {
            (*expert as usize, token * rows_of_token + place % rows_of_token)
        })
    };
    Routes::new(experts, (0..chosen.count()).flat_map(of_token))
}

/// # Safety
///
/// The embeddings must be loaded.
unsafe fn look_up(embeddings: &Weights, tokens: &[i32], output: &mut [f32]) {
    let layout = &embeddings.layout;
    let traits = unsafe { &*sys::ggml_get_type_traits(weights::ggml_type(layout.weight_type)) };
    let to_float = traits.to_float.expect("ggml reads all of our types");
    let mut row = vec![0; layout.row_bytes()];
    for (token, values) in tokens.iter().zip(output.chunks_exact_mut(layout.columns)) {
        layout.read_row(unsafe { embeddings.bytes() }, *token as usize, &mut row);
        // SAFETY: both hold one whole row.
        unsafe { to_float(row.as_ptr().cast(), values.as_mut_ptr(), layout.columns as i64) };
    }
}
