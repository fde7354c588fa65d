//! What the model is shown of each finding, sorted so that texts which begin alike are neighbours.
//!
//! The texts lie on the disk. The order depends on no model, so every shard of a run finds the same.

use std::{collections::HashSet, io::Write, ops::Range};

use anyhow::{Context, Result};

use crate::{
    record::Shard,
    suite::stash::{Span, Stash},
    task::Question,
};

/// The most of all texts together that is in memory while they are sorted.
const SORTED_AT_ONCE: usize = 8 << 20;
/// What an answer costs beside its prompt, in bytes of prompt.
const ANSWER_BYTES: usize = 200;

/// Gives, for a finding's id, the repeats that still need an answer.
pub type Pending<'a> = &'a dyn Fn(&str) -> Vec<u32>;

pub struct Texts {
    stash: Stash,
    entries: Vec<Entry>,
}

struct Entry {
    id: String,
    span: Span,
    /// How many bytes at its start the text shares with the one before it.
    shared_bytes: usize,
    /// The place of the first entry that has this very text.
    first_equal: usize,
}

impl Entry {
    fn bytes(&self) -> usize {
        self.span.length
    }
}

/// Places in the order whose texts agree in their first `depth` bytes.
struct Tie {
    places: Range<usize>,
    depth: usize,
}

impl Texts {
    pub fn of(questions: impl Iterator<Item = Result<Question>>) -> Result<Self> {
        let mut stash = Stash::new()?;
        let mut entries = Vec::new();
        for question in questions {
            let Question { id, evidence, .. } = question?;
            let span = stash.add_with(|buffer| buffer.write_all(evidence.as_bytes()));
            let span = span.context("cannot copy the findings to the temporary folder")?;
            entries.push(Entry { id, span, shared_bytes: 0, first_equal: entries.len() });
        }
        Ok(Self { stash, entries })
    }

    /// Sorts by one stretch of bytes at a time. Texts that agree in a stretch are sorted by the next.
    pub fn sorted(self) -> Result<Self> {
        let Self { stash, mut entries } = self;
        entries.sort_unstable_by(|one, other| one.id.cmp(&other.id));
        let mut order = Vec::from_iter(0..entries.len());
        let mut shared = vec![0; order.len()];
        let mut ties = vec![Tie { places: 0..order.len(), depth: 0 }];
        while let Some(Tie { places, depth }) = ties.pop() {
            let width = (SORTED_AT_ONCE / places.len().max(1)).clamp(64, 1 << 16);
            let mut stretches = Vec::with_capacity(places.len());
            for entry in &order[places.clone()] {
                stretches.push((stash.bytes(entries[*entry].span.part(depth, width))?, *entry));
            }
            stretches.sort_unstable();
            for ([(one, _), (next, _)], place) in stretches.array_windows().zip(places.start + 1..)
            {
                shared[place] = depth + common_bytes(one, next);
            }
            let mut start = places.start;
            for alike in stretches.chunk_by(|one, next| one.0 == next.0) {
                for ((_, entry), place) in alike.iter().zip(start..) {
                    order[place] = *entry;
                }
                if alike.len() > 1 && alike[0].0.len() == width {
                    ties.push(Tie { places: start..start + alike.len(), depth: depth + width });
                }
                start += alike.len();
            }
        }
        let mut sorted: Vec<Entry> = Vec::with_capacity(order.len());
        for (entry, shared_bytes) in order.into_iter().zip(shared) {
            let entry = &mut entries[entry];
            let first_equal = match sorted.last() {
                Some(last) if last.bytes() == shared_bytes && entry.bytes() == shared_bytes => {
                    last.first_equal
                }
                _ => sorted.len(),
            };
            let id = std::mem::take(&mut entry.id);
            sorted.push(Entry { id, span: entry.span, shared_bytes, first_equal });
        }
        Ok(Self { stash, entries: sorted })
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn id(&self, place: usize) -> &str {
        &self.entries[place].id
    }

    /// Only sorting finds equal texts.
    pub fn are_equal(&self, one: usize, other: usize) -> bool {
        self.entries[one].first_equal == self.entries[other].first_equal
    }

    /// The bytes of each sorted text, and how many of them it shares with the one before it.
    pub fn byte_lengths(&self) -> impl Iterator<Item = (usize, usize)> {
        self.entries.iter().map(|entry| (entry.bytes(), entry.shared_bytes))
    }

    /// The ids of a shard: a stretch of the order, with about its share of the bytes that are not shared.
    pub fn share(&self, shard: Shard) -> HashSet<&str> {
        let cost = |entry: &Entry| (entry.bytes() - entry.shared_bytes + ANSWER_BYTES) as u128;
        let total: u128 = self.entries.iter().map(cost).sum();
        let mut before = 0;
        let mut ids = HashSet::new();
        for entry in &self.entries {
            let middle = before + cost(entry) / 2;
            before += cost(entry);
            if middle * u128::from(shard.of) / total + 1 == u128::from(shard.index) {
                ids.insert(entry.id.as_str());
            }
        }
        ids
    }

    pub fn question(&self, place: usize, repeats: Vec<u32>) -> Result<Question> {
        let Entry { id, span, .. } = &self.entries[place];
        Ok(Question::new(id, String::from_utf8(self.stash.bytes(*span)?)?, repeats))
    }
}

fn common_bytes(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(20))]

        #[test]
        fn texts_are_sorted_and_shards_are_stretches_that_make_up_the_whole(
            texts in prop::collection::vec((0..3usize, "[ab]{0,4}"), 1..30),
            of in 1..6u32,
        ) {
            let texts = Vec::from_iter(texts.iter().map(|(stretches, end)| "a".repeat(stretches << 16) + end));
            let questions = texts.iter().enumerate().map(|(id, text)| Ok(Question::new(id.to_string(), text, Vec::new())));
            let sorted = Texts::of(questions).unwrap().sorted().unwrap();
            let read = Vec::from_iter((0..texts.len()).map(|place| sorted.question(place, Vec::new()).unwrap()));
            prop_assert!(read.iter().all(|question| question.evidence == texts[question.id.parse::<usize>().unwrap()]));
            for (questions, entries) in read.windows(2).zip(sorted.entries.windows(2)) {
                prop_assert!((&questions[0].evidence, &questions[0].id) < (&questions[1].evidence, &questions[1].id));
                prop_assert_eq!(questions[0].evidence == questions[1].evidence, entries[0].first_equal == entries[1].first_equal);
            }
            let shares = Vec::from_iter((1..=of).map(|index| sorted.share(Shard { index, of })));
            let owners = |id: &str| Vec::from_iter((0..shares.len()).filter(|index| shares[*index].contains(id)));
            let owners = Vec::from_iter(read.iter().map(|question| owners(&question.id)));
            prop_assert!(owners.iter().all(|shards| shards.len() == 1) && owners.is_sorted());
        }
    }
}
