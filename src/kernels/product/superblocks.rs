//! Q4_K, Q5_K and Q6_K: blocks of 256 numbers, in groups that each have a whole-number scale.
//!
//! Every number of a group also has an offset. Its share of a product is the offset times the sum
//! of the group's activations, so those sums are made once, with the activations.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::{Block, Format, Work, integers::*};
use crate::kernels::isa::{Isa, Pair};

const COLUMNS: usize = 256;
const QUADS: usize = COLUMNS / 4;
const MOST_GROUPS: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Input {
    quads: [i32; QUADS],
    /// The sum of each group's activations, as shorts.
    group_sums: [i32; MOST_GROUPS / 2],
    scale: f32,
}

#[derive(Zeroable)]
#[zeroable(bound = "")]
pub struct Strip<I: Isa> {
    quads: [Pair<I::Ints>; QUADS],
    group_scales: [Pair<I::Ints>; MOST_GROUPS],
    /// Each group's offset, as shorts.
    offsets: [Pair<I::Ints>; MOST_GROUPS / 2],
    scale: Pair<I::Floats>,
    offset_scale: Pair<I::Floats>,
}

/// Q4_K and Q5_K, by their bits: eight groups, each with a minimum that is subtracted.
pub struct WithMinimums<const BITS: usize>;

impl<const BITS: usize> Format for WithMinimums<BITS> {
    const BLOCK: Block =
        Block { columns: COLUMNS, halves: 0..4, words: 4..16 + COLUMNS * BITS / 8 };
    const STRIP_BLOCKS: usize = 1;
    type Input = Input;
    type Strip<I: Isa> = Strip<I>;

    #[inline(always)]
    fn quantize<I: Isa>(isa: I, values: &[f32], inputs: &mut [Input]) {
        quantize::<I, 8>(isa, values, inputs);
    }

    #[inline(always)]
    fn unpack<I: Isa>(isa: I, packed: &[I::Ints], strip: &mut Strip<I>) {
        let words: &[Pair<I::Ints>] = cast_slice(&packed[2..Self::BLOCK.vectors()]);
        let (six_bit_words, rest) = words.split_at(3);
        let (fifth_bits, nibbles) = rest.split_at(8 * (BITS - 4));
        strip.scale = isa.widen_pair(&packed[0]);
        let minimum_scale = isa.widen_pair(&packed[1]);
        for side in 0..2 {
            strip.offset_scale[side] = isa.mul(minimum_scale[side], isa.splat(-1.0));
            let scales = six_bit_numbers(isa, six_bit_words[0][side], six_bit_words[2][side], 0);
            let minimums = six_bit_numbers(isa, six_bit_words[1][side], six_bit_words[2][side], 4);
            for group in 0..8 {
                strip.group_scales[group][side] = as_scale(isa, scales[group]);
            }
            for pair in 0..4 {
                strip.offsets[pair][side] =
                    as_shorts(isa, minimums[2 * pair], minimums[2 * pair + 1]);
            }
        }
        for group in 0..8 {
            for quad in 0..8 {
                for side in 0..2 {
                    let word = nibbles[group / 2 * 8 + quad][side];
                    let mut numbers = bits_of_bytes(isa, word, group % 2 * 4, 4);
                    if BITS == 5 {
                        let high = bits_of_bytes(isa, fifth_bits[quad][side], group, 1);
                        numbers = isa.or(numbers, isa.shift_left(high, 4));
                    }
                    strip.quads[8 * group + quad][side] = numbers;
                }
            }
        }
    }

    #[inline(always)]
    fn accumulate<I: Isa, const N: usize>(
        isa: I,
        work: Work<I, Self>,
        inputs: [&[Input]; N],
        sums: &mut [Pair<I::Floats>; N],
    ) {
        let strip = work.strip;
        let offsets = strip.offset_totals::<8, N>(isa, inputs);
        add_scaled(isa, sums, &offsets, &strip.offset_scale, token_scales(inputs));
        let mut totals = [Pair::<I::Ints>::zeroed(); N];
        strip.add_groups::<8, N>(isa, &work, &mut totals, BITS, inputs);
        add_scaled(isa, sums, &totals, &strip.scale, token_scales(inputs));
    }
}

/// Q6_K: sixteen groups of numbers from which 32 is subtracted.
pub struct Q6;

impl Format for Q6 {
    const BLOCK: Block = Block { columns: COLUMNS, words: 0..208, halves: 208..210 };
    const STRIP_BLOCKS: usize = 1;
    type Input = Input;
    type Strip<I: Isa> = Strip<I>;

    #[inline(always)]
    fn quantize<I: Isa>(isa: I, values: &[f32], inputs: &mut [Input]) {
        quantize::<I, 16>(isa, values, inputs);
    }

    #[inline(always)]
    fn unpack<I: Isa>(isa: I, packed: &[I::Ints], strip: &mut Strip<I>) {
        let words: &[Pair<I::Ints>] = cast_slice(&packed[1..Self::BLOCK.vectors()]);
        let (nibbles, high_bits, scales) = (&words[..32], &words[32..48], &words[48..]);
        strip.scale = isa.widen_pair(&packed[0]);
        for pair in 0..8 {
            for side in 0..2 {
                let word = scales[pair / 2][side];
                let first = signed_byte(isa, word, pair % 2 * 2);
                let second = signed_byte(isa, word, pair % 2 * 2 + 1);
                strip.group_scales[2 * pair][side] = as_scale(isa, first);
                strip.group_scales[2 * pair + 1][side] = as_scale(isa, second);
                let offset = isa.splat_int(-32);
                strip.offsets[pair][side] =
                    as_shorts(isa, isa.mul_ints(first, offset), isa.mul_ints(second, offset));
            }
        }
        // Each half of a block has four runs of 32 numbers, which share their bytes.
        for half in 0..2 {
            for quad in 0..8 {
                for run in 0..4 {
                    for side in 0..2 {
                        let word = nibbles[16 * half + run % 2 * 8 + quad][side];
                        let low = bits_of_bytes(isa, word, run / 2 * 4, 4);
                        let high = bits_of_bytes(isa, high_bits[8 * half + quad][side], 2 * run, 2);
                        strip.quads[32 * half + 8 * run + quad][side] =
                            isa.or(low, isa.shift_left(high, 4));
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn accumulate<I: Isa, const N: usize>(
        isa: I,
        work: Work<I, Self>,
        inputs: [&[Input]; N],
        sums: &mut [Pair<I::Floats>; N],
    ) {
        let strip = work.strip;
        let mut totals = strip.offset_totals::<16, N>(isa, inputs);
        strip.add_groups::<16, N>(isa, &work, &mut totals, 6, inputs);
        add_scaled(isa, sums, &totals, &strip.scale, token_scales(inputs));
    }
}

impl<I: Isa> Strip<I> {
    #[inline(always)]
    fn add_groups<const GROUPS: usize, const N: usize>(
        &self,
        isa: I,
        work: &Work<I, impl Format>,
        totals: &mut Totals<I, N>,
        bits: usize,
        inputs: [&[Input]; N],
    ) {
        let size = QUADS / GROUPS;
        for group in 0..GROUPS {
            work.prefetch_part(isa, group, GROUPS);
            let mut quads = [&[][..]; N];
            for token in 0..N {
                quads[token] = &inputs[token][0].quads[group * size..][..size];
            }
            let weights = &self.quads[group * size..][..size];
            add_products(isa, totals, weights, bits, quads, Some(&self.group_scales[group]));
        }
    }

    /// The sum of each group's offset times its activations.
    #[inline(always)]
    fn offset_totals<const GROUPS: usize, const N: usize>(
        &self,
        isa: I,
        inputs: [&[Input]; N],
    ) -> Totals<I, N> {
        let mut totals = [Pair::<I::Ints>::zeroed(); N];
        for (pair, offsets) in self.offsets[..GROUPS / 2].iter().enumerate() {
            for token in 0..N {
                let sums = isa.splat_int(inputs[token][0].group_sums[pair]);
                for side in 0..2 {
                    totals[token][side] = if I::HAS_VNNI {
                        isa.dot_shorts(totals[token][side], offsets[side], sums)
                    } else {
                        isa.add_ints(totals[token][side], isa.mul_short_pairs(offsets[side], sums))
                    };
                }
            }
        }
        totals
    }
}

/// llama.cpp gives the scale the opposite sign of the largest value, which changes no product.
#[inline(always)]
fn quantize<I: Isa, const GROUPS: usize>(isa: I, values: &[f32], inputs: &mut [Input]) {
    for (values, input) in values.as_chunks::<COLUMNS>().0.iter().zip(inputs) {
        let largest = largest_magnitude(values);
        let factor = if largest == 0.0 { 0.0 } else { 127.0 / largest };
        input.scale = if largest == 0.0 { 0.0 } else { 1.0 / factor };
        let (size, bytes) = (COLUMNS / GROUPS, cast_slice_mut(&mut input.quads));
        let group_sums: &mut [i16] = cast_slice_mut(&mut input.group_sums);
        let groups = values.chunks_exact(size).zip(bytes.chunks_exact_mut(size));
        for (sum, (values, bytes)) in group_sums.iter_mut().zip(groups) {
            *sum = round_to_bytes(isa, values, factor, bytes) as i16;
        }
    }
}

#[inline(always)]
fn token_scales<const N: usize>(inputs: [&[Input]; N]) -> [f32; N] {
    let mut scales = [0.0; N];
    for token in 0..N {
        scales[token] = inputs[token][0].scale;
    }
    scales
}

#[inline(always)]
fn signed_byte<I: Isa>(isa: I, word: I::Ints, index: usize) -> I::Ints {
    isa.shift_right(isa.shift_left(word, 24 - 8 * index), 24)
}

/// Eight numbers of six bits. The bytes of `packed` hold the first four, and the top two bits of
/// the others. The low bits of the others are a nibble of each byte of `shared`, from bit `nibble`.
#[inline(always)]
fn six_bit_numbers<I: Isa>(
    isa: I,
    packed: I::Ints,
    shared: I::Ints,
    nibble: usize,
) -> [I::Ints; 8] {
    let first_four = bits_of_bytes(isa, packed, 0, 6);
    let top_bits = isa.shift_left(bits_of_bytes(isa, packed, 6, 2), 4);
    let last_four = isa.or(bits_of_bytes(isa, shared, nibble, 4), top_bits);
    let mut numbers = [I::Ints::zeroed(); 8];
    for index in 0..4 {
        numbers[index] = signed_byte(isa, first_four, index);
        numbers[4 + index] = signed_byte(isa, last_four, index);
    }
    numbers
}
