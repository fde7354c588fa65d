//! How to lay out the cache and the batches. `docs/performance.md` has the measurements.

use crate::engine::{Demand, Limits};

pub struct Shape {
    pub limits: Limits,
    pub on_gpu: bool,
    pub unified: bool,
    /// Cache cells for all sequences together.
    pub cells: usize,
}

impl Shape {
    /// `room` is how many cells the free memory would hold.
    pub fn choose(demand: &Demand, on_gpu: bool, room: Option<u64>) -> Self {
        if let Some(parallel) = demand.parallel {
            return Self::new(demand, on_gpu, parallel.min(demand.streams));
        }
        let best = match (on_gpu, demand.decodes) {
            (true, true) => 64,
            (true, false) => 16,
            (false, true) => 8,
            (false, false) => 4,
        };
        // Half is left for the compute buffers and for other programs.
        let fits = |shape: &Self| room.is_none_or(|room| shape.cells as u64 <= room / 2);
        let mut shapes = (1..=best.min(demand.streams)).rev().map(|n| Self::new(demand, on_gpu, n));
        shapes.find(fits).unwrap_or_else(|| Self::new(demand, on_gpu, 1))
    }

    pub fn new(demand: &Demand, on_gpu: bool, parallel: usize) -> Self {
        let parallel = parallel.max(1);
        let sequences = 1 + parallel + usize::from(demand.forks);
        // In a unified cache a copy is free, but attention spans every sequence's cells.
        let unified = !on_gpu;
        let cells = match unified {
            true => demand.shared_tokens + (sequences - 1) * demand.own_tokens,
            false => sequences * (demand.shared_tokens + demand.own_tokens).next_multiple_of(256),
        };
        let step_tokens = if on_gpu { 2048 } else { 512 };
        // Mixed steps gain nothing measurable, and would leave no prefill or decode rate.
        let limits = Limits { sequences, parallel, step_tokens, mixes: false };
        Self { limits, on_gpu, unified, cells }
    }
}
