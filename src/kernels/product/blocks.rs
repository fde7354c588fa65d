//! Q4_0, Q5_0 and Q8_0: blocks of 32 whole numbers around zero, with one scale.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::{Block, Format, Work, integers::*};
use crate::kernels::isa::{Isa, Pair};

const COLUMNS: usize = 32;
const QUADS: usize = COLUMNS / 4;
const STRIP_BLOCKS: usize = 8;

/// How one type stores the numbers of a block.
pub trait Packing {
    const BITS: usize;

    /// One quad of the block, with half of its range added to make it unsigned.
    fn quad<I: Isa>(isa: I, words: &[Pair<I::Ints>], side: usize, quad: usize) -> I::Ints;
}

/// The low nibbles hold the first 16 numbers, and the high nibbles the rest.
pub struct Q4;

impl Packing for Q4 {
    const BITS: usize = 4;

    #[inline(always)]
    fn quad<I: Isa>(isa: I, words: &[Pair<I::Ints>], side: usize, quad: usize) -> I::Ints {
        bits_of_bytes(isa, words[quad % 4][side], quad / 4 * 4, 4)
    }
}

/// One word holds the fifth bit of every number, and the nibbles follow as in [`Q4`].
pub struct Q5;

impl Packing for Q5 {
    const BITS: usize = 5;

    #[inline(always)]
    fn quad<I: Isa>(isa: I, words: &[Pair<I::Ints>], side: usize, quad: usize) -> I::Ints {
        let fifth_bits = isa.and(isa.shift_right(words[0][side], 4 * quad), isa.splat_int(0xf));
        // The product has four copies of those bits, which put each at bit 4 of its own byte.
        let copies = isa.mul_ints(fifth_bits, isa.splat_int(0x0204_0810));
        let high = isa.and(copies, isa.splat_int(0x1010_1010));
        isa.or(Q4::quad(isa, &words[1..], side, quad), high)
    }
}

/// Signed bytes.
pub struct Q8;

impl Packing for Q8 {
    const BITS: usize = 8;

    #[inline(always)]
    fn quad<I: Isa>(isa: I, words: &[Pair<I::Ints>], side: usize, quad: usize) -> I::Ints {
        isa.xor(words[quad][side], isa.splat_int(i32::from_ne_bytes([0x80; 4])))
    }
}

pub struct Blocks<P>(PhantomData<P>);

impl<P: Packing> Blocks<P> {
    /// Without VNNI, whole bytes would overflow a short, so their two nibbles are summed apart.
    const fn splits_nibbles<I: Isa>() -> bool {
        P::BITS == 8 && !I::HAS_VNNI
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Input {
    quads: [i32; QUADS],
    /// A sum starts from this, which takes back what making the weights unsigned adds to it.
    correction: i32,
    scale: f32,
}

#[derive(Zeroable)]
#[zeroable(bound = "")]
pub struct Unpacked<I: Isa> {
    quads: [Pair<I::Ints>; QUADS],
    scale: Pair<I::Floats>,
}

#[derive(Zeroable)]
#[zeroable(bound = "")]
pub struct Strip<I: Isa> {
    blocks: [Unpacked<I>; STRIP_BLOCKS],
    /// Used only where nibbles are summed apart. `blocks` then has the low ones.
    high_nibbles: [[Pair<I::Ints>; QUADS]; STRIP_BLOCKS],
}

impl<P: Packing> Format for Blocks<P> {
    const BLOCK: Block =
        Block { columns: COLUMNS, halves: 0..2, words: 2..2 + COLUMNS * P::BITS / 8 };
    const STRIP_BLOCKS: usize = STRIP_BLOCKS;
    type Input = Input;
    type Strip<I: Isa> = Strip<I>;

    #[inline(always)]
    fn quantize<I: Isa>(isa: I, values: &[f32], inputs: &mut [Input]) {
        for (values, input) in values.as_chunks::<COLUMNS>().0.iter().zip(inputs) {
            let largest = largest_magnitude(values);
            let factor = if largest == 0.0 { 0.0 } else { 127.0 / largest };
            let sum = round_to_bytes(isa, values, factor, cast_slice_mut(&mut input.quads));
            input.correction = sum.wrapping_mul(-(1 << (P::BITS - 1)));
            input.scale = isa.first_lane(isa.round_to_halves(isa.splat(largest / 127.0)));
        }
    }

    #[inline(always)]
    fn unpack<I: Isa>(isa: I, packed: &[I::Ints], strip: &mut Strip<I>) {
        for (index, packed) in packed.chunks_exact(Self::BLOCK.vectors()).enumerate() {
            let (block, words) = (&mut strip.blocks[index], cast_slice(&packed[1..]));
            block.scale = isa.widen_pair(&packed[0]);
            for quad in 0..QUADS {
                for side in 0..2 {
                    let numbers = P::quad(isa, words, side, quad);
                    if Self::splits_nibbles::<I>() {
                        block.quads[quad][side] = bits_of_bytes(isa, numbers, 0, 4);
                        strip.high_nibbles[index][quad][side] = bits_of_bytes(isa, numbers, 4, 4);
                    } else {
                        block.quads[quad][side] = numbers;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn accumulate<I: Isa, const N: usize>(
        isa: I,
        work: Work<I, Self>,
        mut inputs: [&[Input]; N],
        all_sums: &mut [Pair<I::Floats>; N],
    ) {
        let (strip, mut sums) = (work.strip, *all_sums);
        let blocks = &strip.blocks[..inputs[0].len()];
        // Equal lengths let the compiler drop the checks of bounds from the loop.
        for row in &mut inputs {
            *row = &row[..blocks.len()];
        }
        for (index, block) in blocks.iter().enumerate() {
            work.prefetch_part(isa, index, STRIP_BLOCKS);
            let mut totals = [Pair::<I::Ints>::zeroed(); N];
            let (mut quads, mut scales) = ([&[][..]; N], [0.0; N]);
            for token in 0..N {
                let input = &inputs[token][index];
                totals[token] = [isa.splat_int(input.correction); 2];
                (quads[token], scales[token]) = (&input.quads, input.scale);
            }
            if Self::splits_nibbles::<I>() {
                let sixteen = [as_scale(isa, isa.splat_int(16)); 2];
                add_products(isa, &mut totals, &block.quads, 4, quads, None);
                add_products(
                    isa,
                    &mut totals,
                    &strip.high_nibbles[index],
                    4,
                    quads,
                    Some(&sixteen),
                );
            } else {
                add_products(isa, &mut totals, &block.quads, P::BITS, quads, None);
            }
            add_scaled(isa, &mut sums, &totals, &block.scale, scales);
        }
        *all_sums = sums;
    }
}
