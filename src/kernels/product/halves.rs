//! F16: half-precision weights, which are multiplied and summed in single precision.

use super::{Block, Format, Work};
use crate::kernels::isa::{Isa, Pair};

const STRIP_COLUMNS: usize = 128;

/// How many columns are multiplied between two prefetches.
const PART_COLUMNS: usize = 32;

pub struct Halves;

impl Format for Halves {
    const BLOCK: Block = Block { columns: 1, halves: 0..2, words: 2..2 };
    const STRIP_BLOCKS: usize = STRIP_COLUMNS;
    const SUMS_INTEGERS: bool = false;
    type Input = f32;
    /// Widening a weight each time costs less than storing it.
    type Strip<I: Isa> = ();

    #[inline(always)]
    fn quantize<I: Isa>(isa: I, values: &[f32], inputs: &mut [f32]) {
        let whole_vectors = values.len() - values.len() % I::LANES;
        for place in (0..whole_vectors).step_by(I::LANES) {
            isa.store(isa.round_to_halves(isa.load(&values[place..])), &mut inputs[place..]);
        }
        for place in whole_vectors..values.len() {
            inputs[place] = half::f16::from_f32(values[place]).to_f32();
        }
    }

    #[inline(always)]
    fn unpack<I: Isa>(_: I, _: &[I::Ints], _: &mut ()) {}

    #[inline(always)]
    fn accumulate<I: Isa, const N: usize>(
        isa: I,
        work: Work<I, Self>,
        inputs: [&[f32]; N],
        all_sums: &mut [Pair<I::Floats>; N],
    ) {
        let mut sums = *all_sums;
        for (part, columns) in work.packed.chunks(PART_COLUMNS).enumerate() {
            work.prefetch_part(isa, part, STRIP_COLUMNS / PART_COLUMNS);
            let mut rows = inputs;
            for row in &mut rows {
                *row = &row[part * PART_COLUMNS..][..columns.len()];
            }
            for column in 0..columns.len() {
                let mut scalars = [0.0; N];
                for token in 0..N {
                    scalars[token] = rows[token][column];
                }
                isa.add_multiples(&mut sums, isa.widen_pair(&columns[column]), scalars);
            }
        }
        *all_sums = sums;
    }
}
