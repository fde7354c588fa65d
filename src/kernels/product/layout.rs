//! How a matrix of weights lies in memory.
//!
//! A file stores one row after the other. We store *panels* of as many rows as a pair of vectors
//! has lanes, with each row's bytes in its own lane. Only the order of the bytes changes.

use std::ops::Range;

use super::WeightType;
use crate::kernels::isa::Isa;

/// A run of weights in one row that share their scales, as a file stores it.
#[derive(Clone)]
pub struct Block {
    pub columns: usize,
    /// The bytes that hold half-precision numbers. Each takes one vector in a panel, and they come first.
    pub halves: Range<usize>,
    /// All other bytes. Each four take a pair of vectors in a panel.
    pub words: Range<usize>,
}

impl Block {
    pub const fn bytes(&self) -> usize {
        (self.halves.end - self.halves.start) + (self.words.end - self.words.start)
    }

    /// How many vectors hold this block for all rows of a panel.
    pub const fn vectors(&self) -> usize {
        self.bytes() / 2
    }
}

#[derive(Clone)]
pub struct Layout {
    pub weight_type: WeightType,
    pub rows: usize,
    pub columns: usize,
    pub(super) panel_rows: usize,
    block: Block,
}

impl Layout {
    pub(in crate::kernels) fn new<I: Isa>(
        weight_type: WeightType,
        rows: usize,
        columns: usize,
    ) -> Self {
        let block = weight_type.block();
        assert!(columns.is_multiple_of(block.columns));
        Self { weight_type, rows, columns, panel_rows: 2 * I::LANES, block }
    }

    /// The size of one row in a file.
    pub fn row_bytes(&self) -> usize {
        self.columns / self.block.columns * self.block.bytes()
    }

    /// The size of the whole matrix, whose last panel is filled up with zeros.
    pub fn bytes(&self) -> usize {
        self.panels() * self.panel_bytes()
    }

    pub(super) fn panels(&self) -> usize {
        self.rows.div_ceil(self.panel_rows)
    }

    pub fn panel_bytes(&self) -> usize {
        self.panel_rows * self.row_bytes()
    }

    /// Rearranges the rows of one panel, given as the file stores them.
    pub fn pack_panel(&self, rows: &[u8], panel: &mut [u8]) {
        let row_bytes = self.row_bytes();
        let runs = panel.chunks_exact_mut(self.panel_rows * self.block.bytes());
        for (index, run) in runs.enumerate() {
            let rows = rows.chunks_exact(row_bytes).map(|row| &row[index * self.block.bytes()..]);
            let (halves, words) = run.split_at_mut(self.panel_rows * self.block.halves.len());
            self.interleave::<2>(rows.clone(), self.block.halves.start, halves);
            self.interleave::<4>(rows, self.block.words.start, words);
        }
    }

    /// Takes pieces of `SIZE` bytes from each row in turn, beginning at byte `start`.
    fn interleave<'a, const SIZE: usize>(
        &self,
        rows: impl Iterator<Item = &'a [u8]> + Clone,
        start: usize,
        packed: &mut [u8],
    ) {
        let pieces = packed.as_chunks_mut::<SIZE>().0;
        for (index, lanes) in pieces.chunks_exact_mut(self.panel_rows).enumerate() {
            let offset = start + index * SIZE;
            lanes.fill([0; SIZE]);
            for (lane, row) in lanes.iter_mut().zip(rows.clone()) {
                lane.copy_from_slice(&row[offset..offset + SIZE]);
            }
        }
    }

    /// Gives one row back as the file stored it.
    pub fn read_row(&self, packed: &[u8], index: usize, row: &mut [u8]) {
        assert!(index < self.rows, "there is no row {index} among {}", self.rows);
        let lane = index % self.panel_rows;
        let mut rest = &packed[index / self.panel_rows * self.panel_bytes()..];
        for block in row.chunks_exact_mut(self.block.bytes()) {
            for (bytes, size) in [(&self.block.halves, 2), (&self.block.words, 4)] {
                for piece in block[bytes.clone()].chunks_exact_mut(size) {
                    piece.copy_from_slice(&rest[lane * size..][..size]);
                    rest = &rest[self.panel_rows * size..];
                }
            }
        }
    }
}
