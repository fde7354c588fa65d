//! Keeps findings on the disk until all are read: a later row may replace a finding, and only all
//! the findings together show which fields give the answer away.

use std::io;

use rayon::prelude::*;

use super::{
    intake::Tally,
    leaks::Screening,
    updates::{self, Fate, Version},
};
use crate::{
    digest,
    read::{Error, Object, RECORDS_OF_A_TASK, records_of_a_batch},
    suite::{
        Class, Finding,
        stash::{Span, Stash},
    },
};

/// The most findings of each class, and with no label, that are tested for leaks.
const MOST_TESTED: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

/// A finding, and the values that make it one case with the other findings that have them.
pub type Linked = (Finding, Vec<String>);

/// A finding with all that is kept of it beside its line.
pub struct Waiting {
    pub linked: Linked,
    pub version: Option<Version>,
    pub tally: Tally,
    /// Whether it took a label from a file.
    pub is_joined: bool,
}

/// A finding as it goes to the disk. Making it takes long, and any core can do it.
pub struct Packed<T> {
    line: Vec<u8>,
    /// Its links and its record as JSON, if it has any.
    extras: Vec<u8>,
    version: Option<Version>,
    facts: Facts,
    study: T,
}

#[derive(Clone, Copy)]
pub struct Facts {
    class: Option<Class>,
    id_hash: u64,
    pub tally: Tally,
    pub is_joined: bool,
}

impl Waiting {
    pub fn pack<T>(self, study: impl Fn(&Finding) -> T) -> io::Result<Packed<T>> {
        let Self { linked: (finding, links), version, tally, is_joined } = self;
        let has_extras = !links.is_empty() || finding.record.is_some();
        let id_hash = digest::seeded_hash(0, &finding.label.id);
        Ok(Packed {
            line: line_of(&finding)?,
            extras: if has_extras {
                serde_json::to_vec(&(links, &finding.record))?
            } else {
                Vec::new()
            },
            version,
            facts: Facts { class: finding.label.class, id_hash, tally, is_joined },
            study: study(&finding),
        })
    }
}

pub fn line_of(finding: &Finding) -> io::Result<Vec<u8>> {
    let mut line = Vec::with_capacity(2048);
    serde_json::to_writer(&mut line, finding)?;
    Ok(line)
}

/// `T` is what was worked out of each finding as it came.
pub struct Held<T> {
    stash: Stash,
    slots: Vec<Slot<T>>,
    versions: Vec<(usize, Version)>,
}

pub struct Slot<T> {
    /// It holds the finding's line, and then its extras.
    span: Span,
    line_length: usize,
    pub facts: Facts,
    study: T,
}

impl<T> Held<T> {
    pub fn new() -> io::Result<Self> {
        Ok(Self { stash: Stash::new()?, slots: Vec::new(), versions: Vec::new() })
    }

    pub fn add(
        &mut self,
        Packed { line, extras, version, facts, study }: Packed<T>,
    ) -> io::Result<()> {
        let span = self.stash.add_with(|buffer| {
            buffer.extend_from_slice(&line);
            buffer.extend_from_slice(&extras);
            Ok(())
        })?;
        self.versions.extend(version.map(|version| (self.slots.len(), version)));
        self.slots.push(Slot { span, line_length: line.len(), facts, study });
        Ok(())
    }

    /// Takes out the rows that are no finding of their own, and returns them.
    pub fn take_out_updates(&mut self) -> Vec<(Slot<T>, Fate)> {
        let (places, fates): (Vec<_>, Vec<_>) =
            updates::resolve(std::mem::take(&mut self.versions)).into_iter().unzip();
        let mut numbers = 0..;
        let is_taken = |_: &mut Slot<T>| {
            numbers.next().is_some_and(|place| places.binary_search(&place).is_ok())
        };
        self.slots.extract_if(.., is_taken).zip(fates).collect()
    }

    pub fn finding_in(&self, slot: &Slot<T>) -> io::Result<Finding> {
        Ok(parse(&self.stash.bytes(slot.span)?, slot.line_length)?.0)
    }

    /// Tests a sample of the findings for leaks. The sample does not depend on their order. Returns
    /// `None` if no finding is labelled.
    pub fn screen(&self) -> io::Result<Option<Screening>> {
        if self.slots.iter().all(|slot| slot.facts.class.is_none()) {
            return Ok(None);
        }
        let mut tested = Vec::new();
        for class in Class::ALL.map(Some).into_iter().chain([None]) {
            let mut places = Vec::from_iter(
                (0..self.slots.len()).filter(|place| self.slots[*place].facts.class == class),
            );
            places.sort_unstable_by_key(|place| self.slots[*place].facts.id_hash);
            tested.extend(places.into_iter().take(MOST_TESTED));
        }
        tested.sort_unstable();
        let mut screening = Screening::default();
        for place in tested {
            screening.add(&self.finding_in(&self.slots[place])?);
        }
        Ok(Some(screening))
    }

    /// Gives the findings back in their order. `finish` sees each on any core.
    pub fn release<U: Send>(
        &self,
        finish: impl Fn(Linked) -> U + Sync,
    ) -> impl Iterator<Item = io::Result<U>> {
        let mut slots = self.slots.iter();
        let next_batch = move || {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while bytes < BATCH_BYTES
                && batch.len() < records_of_a_batch()
                && let Some(slot) = slots.next()
            {
                batch.push((self.stash.bytes(slot.span), slot.line_length));
                bytes += slot.span.length;
            }
            let finished: Vec<_> = batch
                .into_par_iter()
                .with_min_len(RECORDS_OF_A_TASK)
                .map(|(bytes, line_length)| parse(&bytes?, line_length).map(&finish))
                .collect();
            (!finished.is_empty()).then_some(finished)
        };
        std::iter::from_fn(next_batch).flatten()
    }

    /// Gives back each finding's line as it was written, with its label's class and what was worked out of it.
    pub fn into_lines(self) -> impl Iterator<Item = io::Result<(Vec<u8>, Option<Class>, T)>> {
        let Self { stash, slots, .. } = self;
        slots.into_iter().map(move |slot| {
            Ok((stash.bytes(slot.span.part(0, slot.line_length))?, slot.facts.class, slot.study))
        })
    }
}

fn parse(bytes: &[u8], line_length: usize) -> io::Result<Linked> {
    let (line, extras) = bytes.split_at(line_length);
    let (links, record) =
        if extras.is_empty() { Default::default() } else { serde_json::from_slice(extras)? };
    let finding: Object = serde_json::from_slice(line)?;
    Ok((Finding { record, ..Finding::from_object(finding).map_err(io::Error::other)? }, links))
}

pub fn no_room(error: io::Error) -> Error {
    Error::in_file(&std::env::temp_dir(), error)
}
