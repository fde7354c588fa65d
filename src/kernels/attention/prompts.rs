//! Attention for a span of many tokens, with one query in each lane.
//!
//! Keys and values are widened a block of cells at a time, once for all tokens of the span and all
//! heads that share them. The softmax is brought up to date after each block, as in FlashAttention
//! (Dao and others, 2022), and works down the lanes, so it needs no sum across a vector.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::{
    Attention,
    visibility::{Cell, Span},
};
use crate::kernels::{
    Rows,
    isa::{Isa, MOST_LANES, Pair},
    rows::SharedOutput,
};

const BLOCK_CELLS: usize = 48;

/// Which query a lane holds.
#[derive(Clone, Copy)]
struct Query {
    token: usize,
    head: usize,
}

/// As many queries as a pair of vectors has lanes, and what they have gathered so far.
struct Tile<I: Isa> {
    /// A pair for each dimension of a key.
    queries: Vec<Pair<I::Floats>>,
    /// The bit of each lane's token in [`Cell::seen_by`].
    token_bits: Pair<I::Ints>,
    highest_score: Pair<I::Floats>,
    /// The sum of the cells' weights, each relative to the highest score.
    total_weight: Pair<I::Floats>,
    /// A pair for each dimension of a value.
    weighted_values: Vec<Pair<I::Floats>>,
}

/// # Safety
///
/// Nobody else may use the output of these tokens for the heads of this key head.
pub unsafe fn attend<I: Isa>(
    isa: I,
    attention: &Attention,
    span: &Span,
    key_head: usize,
    output: &SharedOutput,
) {
    let heads = key_head * attention.group()..(key_head + 1) * attention.group();
    let of_token = |token| heads.clone().map(move |head| Query { token, head });
    let queries: Vec<Query> = span.tokens.clone().flat_map(of_token).collect();
    let new_tile = |queries| Tile::new(isa, attention, span, queries);
    let mut tiles: Vec<Tile<I>> = queries.chunks(2 * I::LANES).map(new_tile).collect();

    let mut keys = Widened::new(&attention.keys, key_head, span.stream);
    let mut values = Widened::new(&attention.values, key_head, span.stream);
    let mut all_scores = [Pair::<I::Floats>::zeroed(); BLOCK_CELLS];
    let all_tokens = u32::MAX >> (u32::BITS as usize - span.tokens.len());
    let mut blocks = span.cells.chunks(BLOCK_CELLS).peekable();
    while let Some(cells) = blocks.next() {
        let next_cells = blocks.peek().copied().unwrap_or_default();
        let keys = keys.widen(isa, cells, next_cells);
        let values = values.widen(isa, cells, next_cells);
        let has_hidden = cells.iter().any(|cell| cell.seen_by != all_tokens);
        let scores = &mut all_scores[..cells.len()];
        for tile in &mut tiles {
            tile.score(isa, keys, scores);
            if has_hidden {
                tile.hide(isa, cells, scores);
            }
            let decay = tile.weigh(isa, scores);
            tile.add_values(isa, values, scores, decay);
        }
    }

    for (tile, queries) in tiles.iter().zip(queries.chunks(2 * I::LANES)) {
        let row_of = |query: &Query| {
            let offset = attention.output_offset(span.stream, query.token, query.head);
            // SAFETY: the caller gives this task these rows, and each query has another one.
            unsafe { output.part(offset, attention.values.width) }
        };
        tile.finish(isa, &mut queries.iter().map(row_of).collect::<Vec<_>>());
    }
}

/// The keys or the values of one block of cells, in single precision.
struct Widened<'a, I: Isa> {
    cache: &'a Rows<'a, u16>,
    key_head: usize,
    stream: usize,
    vectors: Vec<I::Floats>,
}

impl<'a, I: Isa> Widened<'a, I> {
    fn new(cache: &'a Rows<'a, u16>, key_head: usize, stream: usize) -> Self {
        let vectors = vec![I::Floats::zeroed(); BLOCK_CELLS * cache.width / I::LANES];
        Self { cache, key_head, stream, vectors }
    }

    /// Gives one row after the other, and has `next_cells` fetched while those are used.
    fn widen(&mut self, isa: I, cells: &[Cell], next_cells: &[Cell]) -> &[f32] {
        let (head, width) = (self.cache.plane(self.key_head, self.stream), self.cache.width);
        let rows = self.vectors.chunks_exact_mut(width / I::LANES);
        vectorized!(isa, {
            for (cell, row) in cells.iter().zip(rows) {
                let halves: &[I::Halves] = cast_slice(head.row(cell.index as usize));
                for (vector, halves) in row.iter_mut().zip(halves) {
                    *vector = isa.widen(*halves);
                }
            }
            for cell in next_cells {
                isa.prefetch(head.row(cell.index as usize));
            }
        });
        &cast_slice(&self.vectors)[..cells.len() * width]
    }
}

impl<I: Isa> Tile<I> {
    fn new(isa: I, attention: &Attention, span: &Span, lanes: &[Query]) -> Self {
        let mut token_bits = Pair::<I::Ints>::zeroed();
        for (bit, query) in cast_slice_mut::<_, u32>(&mut token_bits).iter_mut().zip(lanes) {
            *bit = 1 << (query.token - span.tokens.start);
        }
        let row_of = |query: &Query| attention.queries.at([query.token, query.head, span.stream]);
        let rows: Vec<&[f32]> = lanes.iter().map(row_of).collect();
        vectorized!(isa, {
            let scale = isa.splat(attention.query_scale());
            let mut queries = vec![Pair::<I::Floats>::zeroed(); attention.keys.width];
            for (side, rows) in rows.chunks(I::LANES).enumerate() {
                for (part, pairs) in queries.chunks_exact_mut(I::LANES).enumerate() {
                    let mut square = [I::Floats::zeroed(); MOST_LANES];
                    for (vector, row) in square.iter_mut().zip(rows) {
                        *vector = isa.mul(isa.load(&row[part * I::LANES..]), scale);
                    }
                    isa.transpose(&mut square);
                    for (pair, vector) in pairs.iter_mut().zip(square) {
                        pair[side] = vector;
                    }
                }
            }
            Self {
                queries,
                token_bits,
                // This start is finite, so that subtracting it from a hidden cell's score gives a number.
                highest_score: [isa.splat(f32::MIN); 2],
                total_weight: Zeroable::zeroed(),
                weighted_values: vec![Zeroable::zeroed(); attention.values.width],
            }
        })
    }

    fn score(&self, isa: I, keys: &[f32], scores: &mut [Pair<I::Floats>]) {
        let queries = &self.queries[..];
        vectorized!(isa, {
            in_tiles!(scores.len(), [8, 6, 4, 2, 1], I::FLOAT_TILE, |start, N| {
                let mut rows = [keys; N];
                for (cell, row) in rows.iter_mut().enumerate() {
                    *row = &keys[(start + cell) * queries.len()..];
                }
                let mut sums = [Pair::<I::Floats>::zeroed(); N];
                isa.add_rows_times(&mut sums, rows, queries);
                scores[start..start + N].copy_from_slice(&sums);
            });
        });
    }

    fn hide(&self, isa: I, cells: &[Cell], scores: &mut [Pair<I::Floats>]) {
        vectorized!(isa, {
            for (cell, scores) in cells.iter().zip(scores) {
                for (score, token_bits) in scores.iter_mut().zip(self.token_bits) {
                    let is_seen = isa.and(token_bits, isa.splat_int(cell.seen_by as i32));
                    *score = isa.select(is_seen, *score, isa.splat(f32::NEG_INFINITY));
                }
            }
        });
    }

    /// Turns scores into weights. Returns the factor by which the weights of earlier blocks shrink.
    fn weigh(&mut self, isa: I, scores: &mut [Pair<I::Floats>]) -> Pair<I::Floats> {
        vectorized!(isa, {
            let (mut highest, mut total) = (self.highest_score, self.total_weight);
            for scores in &*scores {
                highest = [isa.max(scores[0], highest[0]), isa.max(scores[1], highest[1])];
            }
            let mut decay = highest;
            for side in 0..2 {
                decay[side] = isa.exp2(isa.sub(self.highest_score[side], highest[side]));
                total[side] = isa.mul(total[side], decay[side]);
            }
            for scores in scores {
                for side in 0..2 {
                    scores[side] = isa.exp2(isa.sub(scores[side], highest[side]));
                    total[side] = isa.add(total[side], scores[side]);
                }
            }
            (self.highest_score, self.total_weight) = (highest, total);
            decay
        })
    }

    fn add_values(
        &mut self,
        isa: I,
        values: &[f32],
        weights: &[Pair<I::Floats>],
        decay: Pair<I::Floats>,
    ) {
        let all_sums = &mut self.weighted_values[..];
        let width = all_sums.len();
        vectorized!(isa, {
            in_tiles!(width, [8, 6, 4, 2], I::FLOAT_TILE, |start, N| {
                let mut sums = [Pair::<I::Floats>::zeroed(); N];
                for (sum, earlier) in sums.iter_mut().zip(&all_sums[start..start + N]) {
                    *sum = [isa.mul(earlier[0], decay[0]), isa.mul(earlier[1], decay[1])];
                }
                for (value, weight) in values.chunks_exact(width).zip(weights) {
                    let scalars = value[start..].first_chunk().expect("the tile fits");
                    isa.add_multiples(&mut sums, *weight, *scalars);
                }
                all_sums[start..start + N].copy_from_slice(&sums);
            });
        });
    }

    /// Writes each lane's weighted mean of the values. A query that saw no cell gives zeros.
    fn finish(&self, isa: I, rows: &mut [&mut [f32]]) {
        vectorized!(isa, {
            for (side, rows) in rows.chunks_mut(I::LANES).enumerate() {
                // The highest score has a weight of one, so only an empty total is raised by this.
                let total = isa.max(isa.splat(1.0), self.total_weight[side]);
                let factor = isa.div(isa.splat(1.0), total);
                for (part, pairs) in self.weighted_values.chunks_exact(I::LANES).enumerate() {
                    let mut square = [I::Floats::zeroed(); MOST_LANES];
                    for (vector, pair) in square.iter_mut().zip(pairs) {
                        *vector = isa.mul(pair[side], factor);
                    }
                    isa.transpose(&mut square);
                    for (row, vector) in rows.iter_mut().zip(square) {
                        isa.store(vector, &mut row[part * I::LANES..]);
                    }
                }
            }
        });
    }
}
