//! What multiplications cost on a processor, in llama.cpp's kernels and in ours.

use std::collections::BTreeMap;

use crate::model::gguf::tensor_type::*;

/// For each of ggml's types that we have a kernel for: the time of a multiplication in llama.cpp's
/// kernel and in ours, as multiples of ours for Q4_0. These were measured with AVX-512 and VNNI.
const TIMES_BY_TYPE: [(u32, f64, f64); 7] = [
    (F16, 4.3, 2.9),
    (Q4_0, 2.35, 1.0),
    (Q5_0, 5.0, 1.0),
    (Q8_0, 4.4, 1.0),
    (Q4_K, 2.7, 1.0),
    (Q5_K, 2.0, 1.0),
    (Q6_K, 2.5, 1.1),
];

/// Other types stay with llama.cpp, and are taken to cost about what its Q4_K does.
const OTHER_TIME: f64 = 3.0;

/// The time of a multiplication in our attention, as a multiple of one in our Q4_0 product.
const OWN_ATTENTION_TIME: f64 = 3.2;

/// The time of one multiplication, as a multiple of llama.cpp's in the same model's weights.
pub struct KernelCosts {
    pub weights: f64,
    pub attention: f64,
}

impl KernelCosts {
    pub const LLAMA_CPP: Self = Self { weights: 1.0, attention: 1.5 };

    /// For a model that does so many multiplications in each type of weights.
    pub fn own(products_by_type: &BTreeMap<u32, u64>) -> Self {
        let (mut all, mut theirs, mut ours) = (0.0, 0.0, 0.0);
        for (ggml_type, products) in products_by_type {
            let known = TIMES_BY_TYPE.iter().find(|(own, ..)| own == ggml_type);
            let (_, their_time, our_time) = known.unwrap_or(&(F32, OTHER_TIME, OTHER_TIME));
            all += *products as f64;
            theirs += *products as f64 * their_time;
            ours += *products as f64 * our_time;
        }
        if all == 0.0 {
            return Self::LLAMA_CPP;
        }
        Self { weights: ours / theirs, attention: OWN_ATTENTION_TIME * all / theirs }
    }
}
