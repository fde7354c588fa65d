//! Attention for one token at a time, which waits for memory more than for arithmetic.
//!
//! A task takes a part of a token's cells for all heads, since a cell's heads lie side by side.
//! The parts are then merged, so that one answer can keep many threads busy.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::{Attention, visibility::Span};
use crate::kernels::{
    Rows, Team,
    isa::{Isa, MOST_LANES},
};

/// A part with fewer cells would spend too much of its time on being merged.
const LEAST_PART_CELLS: usize = 128;

/// The tokens of a step are cut into about so many parts at most. This does not follow the number of
/// threads, so that the results do not either.
const ENOUGH_PARTS: usize = 64;

/// How many keys are scored side by side.
const KEYS_AT_ONCE: usize = 4;

struct Token {
    stream: usize,
    index: usize,
    cells: Vec<usize>,
}

/// What one head gathered from a part of a token's cells.
#[derive(Clone, Copy, Default)]
struct Softmax {
    highest_score: f32,
    /// The sum of the cells' weights, each relative to the highest score.
    total_weight: f32,
}

struct Part<'a, I: Isa> {
    token: &'a Token,
    cells: &'a [usize],
    by_head: Vec<Softmax>,
    /// Each head's weighted sum of the values, one head after the other.
    weighted_values: Vec<I::Floats>,
}

/// The keys or the values of `LANES` cells, each for all heads. Spare lanes repeat the last cell.
type Block<'a, I> = [&'a [<I as Isa>::Halves]; MOST_LANES];

fn block<'a, I: Isa>(cache: &Rows<'a, u16>, stream: usize, cells: &[usize]) -> Block<'a, I> {
    let mut all_heads = cache.plane(0, stream);
    all_heads.width *= cache.counts[1];
    let mut block: Block<I> = [&[]; MOST_LANES];
    for (lane, row) in block[..I::LANES].iter_mut().enumerate() {
        *row = cast_slice(all_heads.row(cells[lane.min(cells.len() - 1)]));
    }
    block
}

pub fn attend<I: Isa>(
    isa: I,
    attention: &Attention,
    spans: &[&Span],
    output: &mut [f32],
    team: &Team,
) {
    let mut tokens = Vec::new();
    for span in spans {
        for (bit, index) in span.tokens.clone().enumerate() {
            let seen = span.cells.iter().filter(|cell| cell.seen_by & (1 << bit) != 0);
            let mut cells = Vec::with_capacity(span.cells.len());
            cells.extend(seen.map(|cell| cell.index as usize));
            tokens.push(Token { stream: span.stream, index, cells });
        }
    }
    let row_width = attention.heads() * attention.values.width;
    let mut parts = Vec::new();
    for token in &tokens {
        output[attention.output_offset(token.stream, token.index, 0)..][..row_width].fill(0.0);
        let most_parts = ENOUGH_PARTS.div_ceil(tokens.len());
        let count = (token.cells.len() / LEAST_PART_CELLS).clamp(1, most_parts);
        let size = token.cells.len().div_ceil(count).max(1).next_multiple_of(MOST_LANES);
        for cells in token.cells.chunks(size) {
            parts.push(Part::<I> {
                token,
                cells,
                by_head: Vec::new(),
                weighted_values: Vec::new(),
            });
        }
    }
    team.for_each(parts.iter_mut(), |part| part.gather(isa, attention));

    for parts in parts.chunk_by(|one, other| std::ptr::eq(one.token, other.token)) {
        let offset = attention.output_offset(parts[0].token.stream, parts[0].token.index, 0);
        merge(isa, parts, &mut output[offset..][..row_width], attention.values.width);
    }
}

impl<I: Isa> Part<'_, I> {
    fn gather(&mut self, isa: I, attention: &Attention) {
        let (heads, stream) = (attention.heads(), self.token.stream);
        let queries = scaled_queries(isa, attention, self.token);
        // Each block is fetched from memory while the one before it is used.
        let mut blocks = [&attention.keys, &attention.values].into_iter().flat_map(|cache| {
            self.cells.chunks(I::LANES).map(move |cells| block::<I>(cache, stream, cells))
        });
        let mut next = blocks.next().expect("a part has cells");
        let mut advance = || {
            let current = next;
            next = blocks.next().unwrap_or(current);
            [current, next]
        };

        // Each block of cells has a vector of scores for each head.
        let block_count = self.cells.len().div_ceil(I::LANES);
        let mut scores = vec![I::Floats::zeroed(); block_count * heads];
        for scores in scores.chunks_exact_mut(heads) {
            score(isa, attention, &advance(), &queries, scores);
        }
        let used_lanes = self.cells.len() - (block_count - 1) * I::LANES;
        for scores in &mut scores[(block_count - 1) * heads..] {
            cast_slice_mut(std::slice::from_mut(scores))[used_lanes..].fill(f32::NEG_INFINITY);
        }
        self.by_head = (0..heads).map(|head| weigh(isa, &mut scores[head..], heads)).collect();

        let mut sums = vec![I::Floats::zeroed(); heads * attention.values.width / I::LANES];
        for weights in scores.chunks_exact(heads) {
            add_values(isa, attention, &advance(), weights, &mut sums);
        }
        self.weighted_values = sums;
    }
}

fn scaled_queries<I: Isa>(isa: I, attention: &Attention, token: &Token) -> Vec<I::Floats> {
    vectorized!(isa, {
        let scale = isa.splat(attention.query_scale());
        let mut queries = Vec::with_capacity(attention.heads() * attention.keys.width / I::LANES);
        for head in 0..attention.heads() {
            let query = attention.queries.at([token.index, head, token.stream]);
            for values in query.chunks_exact(I::LANES) {
                queries.push(isa.mul(isa.load(values), scale));
            }
        }
        queries
    })
}

/// Gives each head a vector with the scores of a block's cells.
fn score<I: Isa>(
    isa: I,
    attention: &Attention,
    [keys, next]: &[Block<I>; 2],
    queries: &[I::Floats],
    scores: &mut [I::Floats],
) {
    let (group, vectors) = (attention.group(), attention.keys.width / I::LANES);
    vectorized!(isa, {
        for (key_head, scores) in scores.chunks_exact_mut(group).enumerate() {
            let start = key_head * vectors;
            in_tiles!(group, [4, 3, 2, 1], I::FLOAT_TILE / 2, |first_head, N| {
                let mut head_queries = [queries; N];
                for (head, query) in head_queries.iter_mut().enumerate() {
                    *query =
                        &queries[(key_head * group + first_head + head) * vectors..][..vectors];
                }
                let mut folded = [[I::Floats::zeroed(); MOST_LANES / KEYS_AT_ONCE]; N];
                for set in 0..I::LANES / KEYS_AT_ONCE {
                    let mut rows = [keys[0]; KEYS_AT_ONCE];
                    for (key, row) in rows.iter_mut().enumerate() {
                        *row = &keys[set * KEYS_AT_ONCE + key][start..][..vectors];
                        if first_head == 0 {
                            isa.prefetch(
                                next[set * KEYS_AT_ONCE + key]
                                    .get(start..start + vectors)
                                    .unwrap_or_default(),
                            );
                        }
                    }
                    let mut sums = [[I::Floats::zeroed(); KEYS_AT_ONCE]; N];
                    for part in 0..vectors {
                        for key in 0..KEYS_AT_ONCE {
                            let values = isa.widen(rows[key][part]);
                            for head in 0..N {
                                sums[head][key] =
                                    isa.mul_add(values, head_queries[head][part], sums[head][key]);
                            }
                        }
                    }
                    for head in 0..N {
                        folded[head][set] = fold(isa, sums[head], KEYS_AT_ONCE);
                    }
                }
                for head in 0..N {
                    scores[first_head + head] = fold(isa, folded[head], I::LANES / KEYS_AT_ONCE);
                }
            });
        }
    });
}

/// Folds the first two or four vectors into one, in which each of them keeps a share of the lanes
/// that has the same sum. Folding `LANES` vectors so leaves the sum of each in one lane.
#[inline(always)]
fn fold<I: Isa>(isa: I, vectors: [I::Floats; 4], count: usize) -> I::Floats {
    let first_two = isa.add_neighbours(vectors[0], vectors[1]);
    if count == 2 {
        return first_two;
    }
    isa.add_neighbours(first_two, isa.add_neighbours(vectors[2], vectors[3]))
}

/// Turns every `stride`th vector of scores into weights.
fn weigh<I: Isa>(isa: I, scores: &mut [I::Floats], stride: usize) -> Softmax {
    vectorized!(isa, {
        let mut highest = isa.splat(f32::MIN);
        for scores in scores.iter().step_by(stride) {
            highest = isa.max(*scores, highest);
        }
        for _ in 0..I::LANES.ilog2() {
            let [even, odd] = isa.deinterleave(highest, highest);
            highest = isa.max(even, odd);
        }
        let mut total = isa.splat(0.0);
        for scores in scores.iter_mut().step_by(stride) {
            *scores = isa.exp2(isa.sub(*scores, highest));
            total = isa.add(total, *scores);
        }
        Softmax { highest_score: isa.first_lane(highest), total_weight: isa.sum_of_lanes(total) }
    })
}

/// Adds a block's values to the sums of each head, by that head's vector of weights.
fn add_values<I: Isa>(
    isa: I,
    attention: &Attention,
    [values, next]: &[Block<I>; 2],
    weights: &[I::Floats],
    all_sums: &mut [I::Floats],
) {
    let (group, vectors) = (attention.group(), attention.values.width / I::LANES);
    vectorized!(isa, {
        for (key_head, group_sums) in all_sums.chunks_exact_mut(group * vectors).enumerate() {
            in_tiles!(group, [4, 3, 2, 1], I::FLOAT_TILE / 2, |first_head, N| {
                let weights: &[f32] = cast_slice(&weights[key_head * group + first_head..][..N]);
                in_tiles!(vectors, [4, 1], 4, |first_part, PARTS| {
                    let place = |head: usize| (first_head + head) * vectors + first_part;
                    let start = key_head * vectors + first_part;
                    let mut sums = [[I::Floats::zeroed(); PARTS]; N];
                    for (head, sums) in sums.iter_mut().enumerate() {
                        sums.copy_from_slice(&group_sums[place(head)..][..PARTS]);
                    }
                    for lane in 0..I::LANES {
                        isa.prefetch(&next[lane][start..start + PARTS]);
                        let row = &values[lane][start..start + PARTS];
                        for part in 0..PARTS {
                            let value = isa.widen(row[part]);
                            for head in 0..N {
                                let weight = isa.splat(weights[head * I::LANES + lane]);
                                sums[head][part] = isa.mul_add(value, weight, sums[head][part]);
                            }
                        }
                    }
                    for (head, sums) in sums.iter().enumerate() {
                        group_sums[place(head)..][..PARTS].copy_from_slice(sums);
                    }
                });
            });
        }
    });
}

/// Adds the parts of one token into its row of the output, each by its share of the weight.
fn merge<I: Isa>(isa: I, parts: &[Part<I>], output: &mut [f32], width: usize) {
    let mut factors = Vec::with_capacity(parts.len());
    for (head, output) in output.chunks_exact_mut(width).enumerate() {
        let softmaxes = || parts.iter().map(|part| part.by_head[head]);
        let highest = softmaxes().map(|softmax| softmax.highest_score).fold(f32::MIN, f32::max);
        factors.clear();
        factors.extend(softmaxes().map(|softmax| (softmax.highest_score - highest).exp2()));
        let total: f32 =
            softmaxes().zip(&factors).map(|(softmax, factor)| softmax.total_weight * factor).sum();
        let factors = &factors;
        vectorized!(isa, {
            for (part, factor) in parts.iter().zip(factors) {
                let share = isa.splat(factor / total);
                let sums = &part.weighted_values[head * width / I::LANES..];
                for (output, sum) in output.chunks_exact_mut(I::LANES).zip(sums) {
                    isa.store(isa.mul_add(*sum, share, isa.load(output)), output);
                }
            }
        });
    }
}
