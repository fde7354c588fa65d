//! Which cells of the cache each token may see, found once for all layers of a step.

use std::ops::Range;

use crate::kernels::Rows;

/// A mask's two values, in half precision: zero and minus infinity.
const VISIBLE: u16 = 0;
const HIDDEN: u16 = 0xfc00;

/// A span's tokens are the bits of one lane.
const MOST_TOKENS: usize = 32;

/// A token sees one cell more than the one before it in its sequence, and at the edge of a
/// sliding window one cell less.
const MOST_CHANGES: u32 = 2;

pub struct Visibility {
    pub(super) spans: Vec<Span>,
}

/// Neighbouring tokens that see almost the same cells, as those of one prompt do.
pub(super) struct Span {
    pub stream: usize,
    pub tokens: Range<usize>,
    /// The cells that any of the tokens sees, in rising order.
    pub cells: Vec<Cell>,
}

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub index: u32,
    /// A bit for each token of the span.
    pub seen_by: u32,
}

impl Visibility {
    /// The mask has a row for each token and stream, with a half-precision number for each cell.
    /// A mask that adds biases gives `None`.
    pub fn new(mask: &Rows<u16>) -> Option<Self> {
        let [tokens, _, streams] = mask.counts;
        let mut spans = Vec::new();
        for stream in 0..streams {
            let row = |token| mask.at([token, 0, stream]);
            if !(0..tokens).all(|token| only_hides(row(token))) {
                return None;
            }
            let mut start = 0;
            for end in 1..=tokens {
                let is_full = end == tokens || end - start == MOST_TOKENS;
                if is_full || changes(row(end - 1), row(end)) > MOST_CHANGES {
                    spans.push(Span::new(mask, stream, start..end));
                    start = end;
                }
            }
        }
        Some(Self { spans })
    }
}

impl Span {
    fn new(mask: &Rows<u16>, stream: usize, tokens: Range<usize>) -> Self {
        let mut seen_by = vec![0; mask.width];
        for (bit, token) in tokens.clone().enumerate() {
            let token_bit = 1 << bit;
            for (seen_by, value) in seen_by.iter_mut().zip(mask.at([token, 0, stream])) {
                *seen_by |= if *value == VISIBLE { token_bit } else { 0 };
            }
        }
        let cells = (0..).zip(seen_by).map(|(index, seen_by)| Cell { index, seen_by });
        Self { stream, tokens, cells: cells.filter(|cell| cell.seen_by != 0).collect() }
    }
}

// These two never stop early or check for overflow, so that they compile to vector instructions.

fn only_hides(row: &[u16]) -> bool {
    row.iter().fold(true, |so_far, value| so_far & (*value == VISIBLE || *value == HIDDEN))
}

fn changes(one: &[u16], other: &[u16]) -> u32 {
    one.iter().zip(other).fold(0, |count, (one, other)| count.wrapping_add(u32::from(one != other)))
}
