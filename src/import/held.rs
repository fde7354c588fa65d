//! Keeps findings on the disk until all are read: a later row may replace a finding, and only all
//! the labels together show a leak.

use std::{collections::HashMap, io};

use rayon::prelude::*;

use super::leaks::Screening;
use crate::{
    digest,
    read::Object,
    suite::{
        Class, Finding,
        stash::{Span, Stash},
    },
};

/// The most findings of each class that are tested for leaks.
const MOST_TESTED: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

/// A finding, and the values that make it one case with the other findings that have them.
pub type Linked = (Finding, Vec<String>);

pub struct Held {
    stash: Stash,
    slots: Vec<Slot>,
    by_key: HashMap<u64, usize>,
    /// How many of the findings that a later row replaced had taken a label from a file.
    pub joins_replaced: usize,
}

struct Slot {
    span: Span,
    class: Option<Class>,
    id_hash: u64,
    is_joined: bool,
}

impl Held {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            stash: Stash::new()?,
            slots: Vec::new(),
            by_key: HashMap::new(),
            joins_replaced: 0,
        })
    }

    pub fn add(
        &mut self,
        (finding, links): Linked,
        key: Option<u64>,
        is_joined: bool,
    ) -> io::Result<()> {
        let span = self.stash.add(&(&finding, links, &finding.record))?;
        let slot = Slot {
            span,
            class: finding.label.class,
            id_hash: digest::seeded_hash(0, &finding.label.id),
            is_joined,
        };
        let end = self.slots.len();
        let place = match key {
            Some(key) => *self.by_key.entry(key).or_insert(end),
            None => end,
        };
        match self.slots.get_mut(place) {
            Some(earlier) => {
                self.joins_replaced += usize::from(earlier.is_joined);
                *earlier = slot;
            }
            None => self.slots.push(slot),
        }
        Ok(())
    }

    /// Tests a sample of the findings for leaks. The sample does not depend on their order. Returns
    /// `None` if no finding is labelled.
    pub fn screen(&self) -> io::Result<Option<Screening>> {
        let mut tested = Vec::new();
        for class in Class::ALL {
            let mut places = Vec::from_iter(
                (0..self.slots.len()).filter(|place| self.slots[*place].class == Some(class)),
            );
            places.sort_unstable_by_key(|place| self.slots[*place].id_hash);
            tested.extend(places.into_iter().take(MOST_TESTED));
        }
        tested.sort_unstable();
        let mut screening = Screening::default();
        for place in &tested {
            let (finding, _) = parse(&self.stash.bytes(self.slots[*place].span)?)?;
            screening.add(&finding);
        }
        Ok((!tested.is_empty()).then_some(screening))
    }

    pub fn release(&self) -> impl Iterator<Item = io::Result<Linked>> {
        let mut slots = self.slots.iter();
        let next_batch = move || {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while bytes < BATCH_BYTES
                && let Some(slot) = slots.next()
            {
                batch.push(self.stash.bytes(slot.span));
                bytes += slot.span.length;
            }
            let parsed: Vec<_> =
                batch.into_par_iter().with_min_len(16).map(|bytes| parse(&bytes?)).collect();
            (!parsed.is_empty()).then_some(parsed)
        };
        std::iter::from_fn(next_batch).flatten()
    }
}

fn parse(bytes: &[u8]) -> io::Result<Linked> {
    let (finding, links, record): (Object, _, _) = serde_json::from_slice(bytes)?;
    Ok((Finding { record, ..Finding::from_object(finding).map_err(io::Error::other)? }, links))
}
