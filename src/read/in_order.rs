//! Works on records on all cores, and keeps their order.

use rayon::prelude::*;

const BATCH_BYTES: usize = 1 << 20;

/// The fewest records that are worth handing to another core.
pub const RECORDS_OF_A_TASK: usize = 8;

/// How many records to work on at a time. More would not stay in the cores' caches once they are parsed.
pub fn records_of_a_batch() -> usize {
    4 * RECORDS_OF_A_TASK * rayon::current_num_threads()
}

/// Gathers items, and maps a batch of them at a time.
pub struct InOrder<Item, Map, Visit> {
    batch: Vec<Item>,
    bytes: usize,
    map: Map,
    visit: Visit,
}

impl<Item, Mapped, Fault, Map, Visit> InOrder<Item, Map, Visit>
where
    Item: Send,
    Mapped: Send,
    Map: Fn(Item) -> Mapped + Sync,
    Visit: FnMut(Mapped) -> Result<(), Fault>,
{
    pub fn new(map: Map, visit: Visit) -> Self {
        Self { batch: Vec::new(), bytes: 0, map, visit }
    }

    pub fn push(&mut self, item: Item, bytes: usize) -> Result<(), Fault> {
        self.batch.push(item);
        self.bytes += bytes;
        if self.bytes >= BATCH_BYTES || self.batch.len() >= records_of_a_batch() {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Visits the items that still wait. It must be called after the last.
    pub fn flush(&mut self) -> Result<(), Fault> {
        self.bytes = 0;
        let mapped: Vec<_> =
            self.batch.par_drain(..).with_min_len(RECORDS_OF_A_TASK).map(&self.map).collect();
        mapped.into_iter().try_for_each(&mut self.visit)
    }
}
