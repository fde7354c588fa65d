//! How llama.cpp's cache and batches are laid out. `docs/performance.md` has the measurements.

use crate::{
    engine::{Demand, Limits, StateLayers},
    record::CacheType,
};

/// llama.cpp rounds a cache up to this many cells.
const PADDING: usize = 256;

/// Where memory is short, only one branch is kept for so many answers that are written at once.
const ANSWERS_FOR_A_BRANCH: usize = 4;

#[derive(Clone, Copy)]
pub struct Shape {
    pub limits: Limits,
    pub on_gpu: bool,
    /// Whether all sequences share one pool of cells. A copy is then free, but attention spans
    /// every sequence's cells.
    pub unified: bool,
    /// Cache cells for all sequences together.
    pub cells: usize,
    pub cache_type: CacheType,
    pub decodes: bool,
    pub shared_tokens: usize,
    pub state_layers: StateLayers,
    pub sums_columns: bool,
}

impl Shape {
    /// The shapes that could serve a demand, from the fastest to the smallest.
    pub fn candidates(demand: &Demand, on_gpu: bool) -> Vec<Self> {
        let (best, steps): (usize, &[usize]) = match (on_gpu, demand.decodes) {
            (true, true) => (64, &[2048, 512]),
            (true, false) => (16, &[2048, 512]),
            // More would decode faster, but each takes room in the cache for the longest finding.
            (false, true) => (if demand.forks { 8 } else { 4 }, &[512]),
            (false, false) => (16, &[512]),
        };
        let most = demand.parallel.unwrap_or(best).min(demand.streams).max(1);
        let least = if demand.parallel.is_some() { most } else { 1 };
        let mut shapes = Vec::new();
        for parallel in (least..=most).rev() {
            let mut with_branches = |branches| {
                let demand = Demand { branches, ..*demand };
                shapes.extend(steps.iter().map(|step| Self::new(&demand, on_gpu, parallel, *step)));
            };
            with_branches(demand.branches);
            // On a GPU a branch takes as much memory as an answer, and writing speeds up with each answer at once.
            let few = parallel / ANSWERS_FOR_A_BRANCH;
            if on_gpu && demand.decodes && few < demand.branches {
                with_branches(few);
            }
        }
        if demand.branches > 0 {
            shapes.push(Self::new(&Demand { branches: 0, ..*demand }, on_gpu, least, 512));
        }
        shapes
    }

    pub fn new(demand: &Demand, on_gpu: bool, parallel: usize, step_tokens: usize) -> Self {
        let mut limits = demand.limits(parallel, step_tokens);
        let unified = !on_gpu;
        if unified {
            // Short steps waste the kernels' tiles. In long ones, llama.cpp's attention passes over
            // the cells of other sequences.
            limits.enough_tokens = limits.step_tokens.div_ceil(2);
        }
        // A conversation shares its cells with its answer, and a branch with the latest prompt.
        let unshared_cells = (limits.parallel + usize::from(demand.forks)) * demand.own_tokens;
        let cells = if !unified {
            limits.sequences * demand.context().next_multiple_of(PADDING)
        } else if demand.decodes {
            demand.shared_tokens + unshared_cells
        } else {
            // Only the latest prompt outlasts a step.
            demand.shared_tokens + unshared_cells.min(demand.own_tokens + limits.step_tokens)
        };
        let pools = if unified { 1 } else { limits.sequences };
        // llama.cpp shrinks a batch to the cache, and then aborts on one of the size asked for.
        let cells = cells.max(limits.step_tokens).next_multiple_of(PADDING * pools);
        Self {
            limits,
            on_gpu,
            unified,
            cells,
            cache_type: demand.cache_type,
            decodes: demand.decodes,
            shared_tokens: demand.shared_tokens,
            state_layers: demand.state_layers,
            sums_columns: demand.sums_columns,
        }
    }

    /// The cells that one token can attend to.
    pub fn span(&self) -> usize {
        if self.unified { self.cells } else { self.cells / self.limits.sequences }
    }

    /// Whether cells that fall out of a sliding window are reused. Cells that sequences share never
    /// are, so a unified cache keeps all of them.
    pub fn recycles_window(&self) -> bool {
        !self.unified
    }

    /// The cells of a layer that attends to a sliding window only.
    pub fn window_cells(&self, window: usize) -> usize {
        let each = self.span().min(window + self.limits.step_tokens).next_multiple_of(PADDING);
        if self.recycles_window() { each * self.limits.sequences } else { self.cells }
    }
}
