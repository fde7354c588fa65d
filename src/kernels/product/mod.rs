//! The product of a matrix of weights with rows of activations, for one matrix or for many experts.
//!
//! The loop takes a panel of rows ([`Layout`]) and unpacks a *strip* of its columns into a buffer
//! that stays in the fastest cache. It uses that strip for many tokens, a tile of them at a time.
//! A [`Format`] says how one type of weights is unpacked and summed.

mod blocks;
mod halves;
mod integers;
mod layout;
mod superblocks;

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::{
    Rows, Team,
    isa::{Isa, Pair},
    rows::SharedOutput,
};
use layout::Block;
pub use layout::Layout;

/// A strip is unpacked once for at most so many tokens. The sums of more would leave the fastest cache.
const MOST_TOKENS: usize = 132;

/// Weights are fetched so far ahead of their use, which covers the wait for main memory.
const PREFETCH_BYTES: usize = 10_240;

/// For up to four tokens, a thread takes at least so many weights at a time, since it waits for
/// memory at each start. For more tokens it takes fewer.
const LEAST_RANGE_BYTES: usize = 256 << 10;

/// How many activations one task quantizes, so that a few tokens need no second thread.
const QUANTIZED_AT_ONCE: usize = 16_384;

/// The types of weights that have a kernel, by their names in GGUF.
#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WeightType {
    Q4_0,
    Q5_0,
    Q8_0,
    Q4_K,
    Q5_K,
    Q6_K,
    F16,
}

/// Evaluates an expression in which `$format` is the [`Format`] of a type of weights.
macro_rules! with_format {
    ($weight_type:expr, $format:ident => $body:expr) => {
        with_format!($weight_type, $format => $body;
            Q4_0: blocks::Blocks<blocks::Q4>,
            Q5_0: blocks::Blocks<blocks::Q5>,
            Q8_0: blocks::Blocks<blocks::Q8>,
            Q4_K: superblocks::WithMinimums<4>,
            Q5_K: superblocks::WithMinimums<5>,
            Q6_K: superblocks::Q6,
            F16: halves::Halves
        )
    };
    ($weight_type:expr, $format:ident => $body:expr; $($name:ident: $type:ty),+) => {
        match $weight_type {
            $(WeightType::$name => {
                type $format = $type;
                $body
            })+
        }
    };
}

impl WeightType {
    pub const ALL: [Self; 7] =
        [Self::Q4_0, Self::Q5_0, Self::Q8_0, Self::Q4_K, Self::Q5_K, Self::Q6_K, Self::F16];

    pub fn block(self) -> Block {
        with_format!(self, F => F::BLOCK)
    }
}

/// What the loop needs to know of one type of weights.
trait Format: Sized {
    const BLOCK: Block;
    const STRIP_BLOCKS: usize;
    /// Integer sums need more registers, so their tiles have fewer tokens.
    const SUMS_INTEGERS: bool = true;
    /// One token's activations for one block.
    type Input: Pod + Send + Sync;
    /// Up to `STRIP_BLOCKS` blocks of a panel, ready to be multiplied.
    type Strip<I: Isa>: Zeroable;

    /// Rounds one token's activations exactly as llama.cpp does for this type.
    fn quantize<I: Isa>(isa: I, values: &[f32], inputs: &mut [Self::Input]);
    fn unpack<I: Isa>(isa: I, packed: &[I::Ints], strip: &mut Self::Strip<I>);
    /// Adds the strip's products with each of `N` tokens to that token's sums.
    fn accumulate<I: Isa, const N: usize>(
        isa: I,
        work: Work<I, Self>,
        inputs: [&[Self::Input]; N],
        sums: &mut [Pair<I::Floats>; N],
    );
}

/// The weights that a tile of tokens is multiplied with.
struct Work<'a, I: Isa, F: Format> {
    packed: &'a [I::Ints],
    strip: &'a F::Strip<I>,
    /// The weights to fetch from memory meanwhile. Only a strip's first tile has any.
    upcoming: &'a [I::Ints],
}

impl<I: Isa, F: Format> Work<'_, I, F> {
    /// A tile calls this for each part of its work, because fetches that come all at once stall it.
    #[inline(always)]
    fn prefetch_part(&self, isa: I, part: usize, parts: usize) {
        let size = (F::STRIP_BLOCKS * F::BLOCK.vectors()).div_ceil(parts);
        if let Some(weights) = self.upcoming.get(part * size..(part + 1) * size) {
            isa.prefetch(weights);
        }
    }
}

/// Quantized rows of activations. The memory is used again for the next rows.
#[derive(Default)]
pub struct Inputs {
    weight_type: Option<WeightType>,
    words: Vec<u32>,
}

/// Which rows of the input each matrix is multiplied with, and where each result goes.
pub struct Routes {
    /// No two routes have the same row of the output.
    by_matrix: Vec<Vec<Route>>,
}

#[derive(Clone, Copy)]
struct Route {
    input: usize,
    output: usize,
}

impl Routes {
    /// `choices` gives the matrix and the row of the input, for each row of the output in turn.
    pub fn new(matrices: usize, choices: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut by_matrix = vec![Vec::new(); matrices];
        for (output, (matrix, input)) in choices.enumerate() {
            by_matrix[matrix].push(Route { input, output });
        }
        Self { by_matrix }
    }
}

pub struct Product<'a> {
    pub layout: &'a Layout,
    /// The matrices one after the other, each in that layout, aligned to 64 bytes.
    pub weights: &'a [u8],
    pub inputs: &'a Inputs,
    pub routes: &'a Routes,
}

pub fn quantize<I: Isa>(
    isa: I,
    weight_type: WeightType,
    rows: &Rows<f32>,
    into: &mut Inputs,
    team: &Team,
) {
    into.weight_type = Some(weight_type);
    with_format!(weight_type, F => quantize_as::<I, F>(isa, rows, &mut into.words, team));
}

fn quantize_as<I: Isa, F: Format>(isa: I, rows: &Rows<f32>, words: &mut Vec<u32>, team: &Team) {
    let row_blocks = rows.width / F::BLOCK.columns;
    let length = rows.count() * row_blocks * size_of::<F::Input>() / size_of::<u32>();
    if words.len() < length {
        // Growing the old buffer would copy it, and hold both for a moment.
        *words = Vec::new();
        *words = vec![0; length];
    }
    let inputs: &mut [F::Input] = cast_slice_mut(&mut words[..length]);
    let task_rows = QUANTIZED_AT_ONCE.div_ceil(rows.width);
    team.for_each(inputs.chunks_mut(task_rows * row_blocks).enumerate(), |(task, inputs)| {
        for (index, inputs) in inputs.chunks_mut(row_blocks).enumerate() {
            let values = rows.nth(task * task_rows + index);
            vectorized!(isa, { F::quantize(isa, values, inputs) });
        }
    });
}

pub fn multiply<I: Isa>(isa: I, product: &Product, output: &mut [f32], team: &Team) {
    let layout = product.layout;
    assert_eq!(product.inputs.weight_type, Some(layout.weight_type));
    assert_eq!(layout.panel_rows, 2 * I::LANES);
    let mut batches = Vec::new();
    for (matrix, routes) in product.routes.by_matrix.iter().enumerate() {
        if !routes.is_empty() {
            // The batches are about equal, and twelve tokens make whole tiles of four or six.
            let size = routes.len().div_ceil(routes.len().div_ceil(MOST_TOKENS));
            batches.extend(routes.chunks(size.next_multiple_of(12)).map(|routes| (matrix, routes)));
        }
    }
    let output = SharedOutput::new(output);
    let most_routes = batches.iter().map(|(_, routes)| routes.len()).max().unwrap_or(1);
    let least_tasks = LEAST_RANGE_BYTES.div_ceil(layout.panel_bytes() * most_routes.div_ceil(4));
    team.for_each_range(batches.len() * layout.panels(), least_tasks, |tasks| {
        with_format!(layout.weight_type, F => {
            multiply_panels::<I, F>(isa, product, &batches, tasks, &output);
        });
    });
}

/// A task is one panel for one batch of routes, numbered by batch and then by panel.
fn multiply_panels<I: Isa, F: Format>(
    isa: I,
    product: &Product,
    batches: &[(usize, &[Route])],
    tasks: Range<usize>,
    output: &SharedOutput,
) {
    let layout = product.layout;
    let (weights, words): (&[I::Ints], _) = (cast_slice(product.weights), &product.inputs.words);
    let whole_inputs = words.len() - words.len() % (size_of::<F::Input>() / size_of::<u32>());
    let inputs: &[F::Input] = cast_slice(&words[..whole_inputs]);
    let (row_blocks, panels) = (layout.columns / F::BLOCK.columns, layout.panels());
    let mut strip = F::Strip::<I>::zeroed();
    let mut sums = Vec::new();

    for task in tasks {
        let ((matrix, routes), panel) = (batches[task / panels], task % panels);
        let panel_start = (matrix * panels + panel) * row_blocks;
        let first_row = panel * layout.panel_rows;
        let rows = layout.panel_rows.min(layout.rows - first_row);
        // SAFETY: only one route has that row of the output, and only this task has its panel.
        let output_of =
            |route: &Route| unsafe { output.part(route.output * layout.rows + first_row, rows) };
        sums.resize(routes.len(), Pair::<I::Floats>::zeroed());
        let (strip, sums) = (&mut strip, &mut sums[..]);
        vectorized!(isa, {
            sums.fill(Zeroable::zeroed());
            for first_block in (0..row_blocks).step_by(F::STRIP_BLOCKS) {
                let blocks = F::STRIP_BLOCKS.min(row_blocks - first_block);
                let rest = &weights[(panel_start + first_block) * F::BLOCK.vectors()..];
                let packed = &rest[..blocks * F::BLOCK.vectors()];
                let upcoming =
                    rest.get(PREFETCH_BYTES / size_of::<I::Ints>()..).unwrap_or_default();
                F::unpack(isa, packed, strip);
                in_tiles!(routes.len(), [8, 6, 4, 2, 1], largest_tile::<I, F>(), |start, N| {
                    let routes = &routes[start..start + N];
                    let mut rows = [&inputs[..0]; N];
                    for (row, route) in rows.iter_mut().zip(routes) {
                        *row = &inputs[route.input * row_blocks + first_block..][..blocks];
                    }
                    if first_block + blocks == row_blocks {
                        routes.iter().for_each(|route| isa.prefetch(output_of(route)));
                    }
                    let upcoming = if start == 0 { upcoming } else { &[] };
                    let work = Work { packed, strip, upcoming };
                    let sums = sums[start..].first_chunk_mut().expect("the tile fits");
                    F::accumulate::<I, N>(isa, work, rows, sums);
                });
            }
            for (route, sums) in routes.iter().zip(sums) {
                let sums: &[f32] = cast_slice(sums);
                // A copy of a known length needs no call.
                if rows == sums.len() {
                    output_of(route)[..sums.len()].copy_from_slice(sums);
                } else {
                    output_of(route).copy_from_slice(&sums[..rows]);
                }
            }
        });
    }
}

const fn largest_tile<I: Isa, F: Format>() -> usize {
    if F::SUMS_INTEGERS { I::INTEGER_TILE } else { I::FLOAT_TILE }
}
