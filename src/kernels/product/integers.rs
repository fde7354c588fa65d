//! The exact integer arithmetic that all quantized types share.
//!
//! A *quad* is four neighbouring columns in one lane, a byte each. Weights are unsigned, because
//! the instructions need one unsigned side, and activations lie between -127 and 127.

use bytemuck::Zeroable;

use crate::kernels::isa::{Isa, Pair};

/// A tile of integer sums: a pair of vectors for each of `N` tokens.
pub type Totals<I, const N: usize> = [Pair<<I as Isa>::Ints>; N];

/// The largest magnitude among the values. It is not a number if any of them is not.
#[inline(always)]
pub fn largest_magnitude(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())))
}

/// Rounds each value times `factor` to the nearest whole number, and a tie to the even one.
/// Returns the sum of those numbers.
#[inline(always)]
pub fn round_to_bytes<I: Isa>(isa: I, values: &[f32], factor: f32, bytes: &mut [i8]) -> i32 {
    let mut sums = isa.splat(0.0);
    for (values, bytes) in values.chunks_exact(I::LANES).zip(bytes.chunks_exact_mut(I::LANES)) {
        let numbers = isa.to_ints(isa.mul(isa.load(values), isa.splat(factor)));
        bytes.copy_from_slice(bytemuck::cast_slice(&[isa.to_bytes(numbers)]));
        sums = isa.add(sums, isa.to_floats(numbers));
    }
    isa.sum_of_lanes(sums) as i32
}

/// Takes `count` bits from each byte, beginning at bit `first`.
#[inline(always)]
pub fn bits_of_bytes<I: Isa>(isa: I, word: I::Ints, first: usize, count: usize) -> I::Ints {
    let mask = i32::from_ne_bytes([(1 << count) - 1; 4]);
    isa.and(isa.shift_right(word, first), isa.splat_int(mask))
}

/// Puts two small numbers into the two shorts of each lane.
#[inline(always)]
pub fn as_shorts<I: Isa>(isa: I, first: I::Ints, second: I::Ints) -> I::Ints {
    isa.or(isa.and(first, isa.splat_int(0xffff)), isa.shift_left(second, 16))
}

/// A whole-number scale in the form that [`add_products`] takes.
#[inline(always)]
pub fn as_scale<I: Isa>(isa: I, scale: I::Ints) -> I::Ints {
    if I::HAS_VNNI { scale } else { as_shorts(isa, scale, scale) }
}

/// Adds each token's dot product with `weights` to its totals, times `scale` if there is one.
///
/// The weights have `bits` bits. Without VNNI that must be 7 at most, or a short would overflow.
#[inline(always)]
pub fn add_products<I: Isa, const N: usize>(
    isa: I,
    totals: &mut Totals<I, N>,
    weights: &[Pair<I::Ints>],
    bits: usize,
    quads: [&[i32]; N],
    scale: Option<&Pair<I::Ints>>,
) {
    if I::HAS_VNNI && scale.is_none() {
        return add_quads(isa, totals, weights, quads, 0);
    }
    // A quad adds up to 2 * 127 * (2^bits - 1) to each short.
    let quads_per_sum = if I::HAS_VNNI { weights.len() } else { weights.len().min(128 >> bits) };
    for part in 0..weights.len() / quads_per_sum {
        let first = part * quads_per_sum;
        let mut sums = [Pair::<I::Ints>::zeroed(); N];
        add_quads(isa, &mut sums, &weights[first..first + quads_per_sum], quads, first);
        for token in 0..N {
            for side in 0..2 {
                let scaled = match scale {
                    Some(scale) if I::HAS_VNNI => isa.mul_ints(sums[token][side], scale[side]),
                    Some(scale) => isa.mul_short_pairs(sums[token][side], scale[side]),
                    None => isa.mul_short_pairs(sums[token][side], isa.splat_int(0x0001_0001)),
                };
                totals[token][side] = isa.add_ints(totals[token][side], scaled);
            }
        }
    }
}

/// This is the innermost loop. It sums in whole lanes with VNNI, and in shorts without.
#[inline(always)]
fn add_quads<I: Isa, const N: usize>(
    isa: I,
    sums: &mut Totals<I, N>,
    weights: &[Pair<I::Ints>],
    quads: [&[i32]; N],
    first_quad: usize,
) {
    for (place, pair) in weights.iter().enumerate() {
        for token in 0..N {
            let quad = isa.splat_int(quads[token][first_quad + place]);
            for side in 0..2 {
                sums[token][side] = if I::HAS_VNNI {
                    isa.dot_bytes(sums[token][side], pair[side], quad)
                } else {
                    isa.add_shorts(sums[token][side], isa.mul_byte_pairs(pair[side], quad))
                };
            }
        }
    }
}

/// Adds each token's totals to its sums, times the weights' scale and the token's own.
#[inline(always)]
pub fn add_scaled<I: Isa, const N: usize>(
    isa: I,
    sums: &mut [Pair<I::Floats>; N],
    totals: &Totals<I, N>,
    weight_scale: &Pair<I::Floats>,
    token_scales: [f32; N],
) {
    for token in 0..N {
        for side in 0..2 {
            let scale = isa.mul(weight_scale[side], isa.splat(token_scales[token]));
            let total = isa.to_floats(totals[token][side]);
            sums[token][side] = isa.mul_add(total, scale, sums[token][side]);
        }
    }
}
