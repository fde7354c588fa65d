//! The vector operations that an instruction set gives, and what is built from them alone.

use bytemuck::{Pod, Zeroable};

/// Compiles a block with the instructions of an [`Isa`]. Whatever it calls must be
/// `#[inline(always)]`, or a portable build turns each vector operation into a function call.
macro_rules! vectorized {
    ($isa:expr, $block:block) => {
        $isa.run(
            #[inline(always)]
            move || $block,
        )
    };
}

/// Covers `0..count` with tiles, each of the largest listed size that fits and is at most `most`.
/// The block gets a tile's size as a constant, so that its sums can stay in registers.
macro_rules! in_tiles {
    ($count:expr, [$($size:literal),+], $most:expr, |$start:ident, $tile:ident| $block:block) => {
        let mut $start = 0;
        while $start < $count {
            $({
                const $tile: usize = $size;
                if const { $tile <= $most } && $start + $tile <= $count {
                    $block
                    $start += $tile;
                    continue;
                }
            })+
        }
    };
}

/// Two vectors side by side. A tile of a product is one pair wide.
pub type Pair<T> = [T; 2];

/// The most lanes that any instruction set has.
pub const MOST_LANES: usize = 16;

const CACHE_LINE: usize = 64;

/// An instruction set. Holding a value proves that the processor has it.
///
/// A lane has 32 bits. The integer operations also read it as two shorts or as four bytes.
pub trait Isa: Copy + Send + Sync + 'static {
    const NAME: &'static str;
    const LANES: usize;
    /// Whether `dot_bytes` and `dot_shorts` exist.
    const HAS_VNNI: bool;
    /// How many pairs of integer sums fit in the registers at once.
    const INTEGER_TILE: usize;
    /// How many pairs of floating-point sums fit in the registers at once.
    const FLOAT_TILE: usize;
    type Ints: Pod + Send + Sync;
    type Floats: Pod + Send + Sync;
    /// A half-precision number for each lane.
    type Halves: Pod;
    /// A byte for each lane.
    type Bytes: Pod;

    /// Use `vectorized!` to call this.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;
    /// Asks for the cache line at the start of this item to be fetched.
    fn prefetch_line<T>(self, item: &T);

    fn splat_int(self, value: i32) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn or(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn xor(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn shift_left(self, a: Self::Ints, bits: usize) -> Self::Ints;
    /// Fills with the sign.
    fn shift_right(self, a: Self::Ints, bits: usize) -> Self::Ints;
    fn add_ints(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn mul_ints(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn add_shorts(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Multiplies bytes, and adds each two neighbours into a short, which saturates.
    fn mul_byte_pairs(self, unsigned: Self::Ints, signed: Self::Ints) -> Self::Ints;
    /// Multiplies shorts, and adds the two of each lane.
    fn mul_short_pairs(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Multiplies bytes, and adds the four of each lane to `sum`.
    fn dot_bytes(self, sum: Self::Ints, unsigned: Self::Ints, signed: Self::Ints) -> Self::Ints;
    /// Multiplies shorts, and adds the two of each lane to `sum`.
    fn dot_shorts(self, sum: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn to_floats(self, a: Self::Ints) -> Self::Floats;
    /// Rounds to the nearest whole numbers, and ties to the even ones.
    fn to_ints(self, a: Self::Floats) -> Self::Ints;
    /// Narrows with saturation.
    fn to_bytes(self, a: Self::Ints) -> Self::Bytes;

    fn splat(self, value: f32) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// Gives `b` where either is not a number.
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats;
    /// Takes `set` in the lanes where `bits` is not zero, and `clear` in the others.
    fn select(self, bits: Self::Ints, set: Self::Floats, clear: Self::Floats) -> Self::Floats;
    /// The even lanes of `a` and then `b`, and their odd lanes.
    fn deinterleave(self, a: Self::Floats, b: Self::Floats) -> Pair<Self::Floats>;
    fn widen(self, halves: Self::Halves) -> Self::Floats;
    /// Rounds to the nearest half-precision numbers.
    fn round_to_halves(self, a: Self::Floats) -> Self::Floats;

    /// Reads the first `LANES` values.
    #[inline(always)]
    fn load(self, values: &[f32]) -> Self::Floats {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..Self::LANES]))
    }

    /// Writes the first `LANES` values.
    #[inline(always)]
    fn store(self, vector: Self::Floats, values: &mut [f32]) {
        values[..Self::LANES].copy_from_slice(bytemuck::cast_slice(&[vector]));
    }

    #[inline(always)]
    fn first_lane(self, vector: Self::Floats) -> f32 {
        bytemuck::cast_slice(&[vector])[0]
    }

    /// Widens a whole vector of half-precision numbers.
    #[inline(always)]
    fn widen_pair(self, halves: &Self::Ints) -> Pair<Self::Floats> {
        let [first, second] = *bytemuck::cast_ref(halves);
        [self.widen(first), self.widen(second)]
    }

    #[inline(always)]
    fn prefetch<T>(self, items: &[T]) {
        for item in items.iter().step_by((CACHE_LINE / size_of::<T>()).max(1)) {
            self.prefetch_line(item);
        }
    }

    /// Adds `pair` times each scalar to that scalar's sums. All floating-point products run on this.
    #[inline(always)]
    fn add_multiples<const N: usize>(
        self,
        sums: &mut [Pair<Self::Floats>; N],
        pair: Pair<Self::Floats>,
        scalars: [f32; N],
    ) {
        for index in 0..N {
            let scalar = self.splat(scalars[index]);
            for side in 0..2 {
                sums[index][side] = self.mul_add(pair[side], scalar, sums[index][side]);
            }
        }
    }

    /// Adds each of `pairs`, times the value at its place in a row, to that row's sums.
    #[inline(always)]
    fn add_rows_times<const N: usize>(
        self,
        sums: &mut [Pair<Self::Floats>; N],
        mut rows: [&[f32]; N],
        pairs: &[Pair<Self::Floats>],
    ) {
        for row in &mut rows {
            *row = &row[..pairs.len()];
        }
        for place in 0..pairs.len() {
            let mut scalars = [0.0; N];
            for index in 0..N {
                scalars[index] = rows[index][place];
            }
            self.add_multiples(sums, pairs[place], scalars);
        }
    }

    /// Two to the power of `x`, for `x` up to 127. It is exactly zero from -127 down.
    #[inline(always)]
    fn exp2(self, x: Self::Floats) -> Self::Floats {
        // Adding this rounds to a whole number, and leaves that number's biased exponent in the lowest bits.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        // The Taylor series, ln(2)^n / n! from n = 6 down. Its error is 1.2e-7 within a half of zero.
        const TERMS: [f32; 7] = [
            1.540_353e-4,
            1.333_355_8e-3,
            9.618_129e-3,
            5.550_411e-2,
            0.240_226_5,
            std::f32::consts::LN_2,
            1.0,
        ];
        let x = self.max(self.splat(-127.0), x);
        let rounded = self.add(x, self.splat(ROUNDER));
        let fraction = self.sub(x, self.sub(rounded, self.splat(ROUNDER)));
        let mut power = self.splat(TERMS[0]);
        for term in &TERMS[1..] {
            power = self.mul_add(power, fraction, self.splat(*term));
        }
        self.mul(power, bytemuck::cast(self.shift_left(bytemuck::cast(rounded), 23)))
    }

    /// The sums of each two neighbouring lanes of `a`, and then those of `b`.
    #[inline(always)]
    fn add_neighbours(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        let [even, odd] = self.deinterleave(a, b);
        self.add(even, odd)
    }

    #[inline(always)]
    fn sum_of_lanes(self, mut vector: Self::Floats) -> f32 {
        for _ in 0..Self::LANES.ilog2() {
            vector = self.add_neighbours(vector, vector);
        }
        self.first_lane(vector)
    }

    /// Transposes the square of the first `LANES` vectors.
    #[inline(always)]
    fn transpose(self, square: &mut [Self::Floats; MOST_LANES]) {
        let half = Self::LANES / 2;
        for _ in 0..Self::LANES.ilog2() {
            let mut next = [Zeroable::zeroed(); MOST_LANES];
            for index in 0..half {
                [next[index], next[half + index]] =
                    self.deinterleave(square[2 * index], square[2 * index + 1]);
            }
            *square = next;
        }
    }
}
