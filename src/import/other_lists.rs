//! Looks through what a report has beside its records, for lists of things like findings.

use std::collections::BTreeMap;

use super::{draft::Piece, envelope};
use crate::{
    read::{Cursor, Fault, Object, is_same_name},
    text::{counted, excerpt},
};

const MAX_DEPTH: usize = 12;
const MOST_LISTS: usize = 100;

pub struct OtherLists<'a> {
    /// The last keys of the lists that are read.
    names: Vec<&'a str>,
    /// The keys of a record that is read.
    keys: &'a [String],
    /// The keys of what the description knows to hold no further findings.
    asides: &'a [String],
    /// How many things like findings each list has, by its path.
    counts: Counts,
}

type Counts = BTreeMap<String, usize>;

impl<'a> OtherLists<'a> {
    pub fn new(names: Vec<&'a str>, keys: &'a [String], asides: &'a [String]) -> Self {
        Self { names, keys, asides, counts: Counts::new() }
    }

    /// Passes over the value at `path`, and notes the lists in it.
    pub fn survey(&mut self, cursor: &mut Cursor, path: &str) -> Result<(), Fault> {
        let mut counts = std::mem::take(&mut self.counts);
        let read = self.value(cursor, path, 0, &mut counts);
        self.counts = counts;
        read
    }

    fn value(
        &self,
        cursor: &mut Cursor,
        path: &str,
        depth: usize,
        counts: &mut Counts,
    ) -> Result<(), Fault> {
        let key = envelope::last_key(path);
        let is_aside = envelope::is_beside_records(key)
            || self.asides.iter().any(|aside| is_same_name(aside, key));
        match cursor.peek()? {
            _ if is_aside || depth >= MAX_DEPTH => cursor.skip(),
            Some(b'{') => cursor.members(|cursor, key| {
                self.value(cursor, &format!("{path}.{key}"), depth + 1, counts)
            }),
            Some(b'[') => {
                cursor.items(|cursor| self.item(cursor, path, depth + 1, counts)).map(drop)
            }
            _ => cursor.skip(),
        }
    }

    /// An item that is like a finding counts as one, whatever lists it holds.
    fn item(
        &self,
        cursor: &mut Cursor,
        path: &str,
        depth: usize,
        counts: &mut Counts,
    ) -> Result<(), Fault> {
        if cursor.peek()? != Some(b'{') {
            return self.value(cursor, path, depth, counts);
        }
        let mut within = Counts::new();
        let mut rating = Object::new();
        let mut keys = 0;
        let mut shared_keys = 0;
        cursor.members(|cursor, key| {
            keys += 1;
            shared_keys += usize::from(self.keys.iter().any(|known| known == key));
            if envelope::may_rate(key) {
                rating.insert(key.to_owned(), cursor.parsed()?);
                return Ok(());
            }
            self.value(cursor, &format!("{path}.{key}"), depth + 1, &mut within)
        })?;
        let key = envelope::last_key(path);
        let is_named_so = self.names.iter().any(|name| is_same_name(name, key))
            || envelope::why_not_findings(key).is_some();
        let is_like_a_record = shared_keys >= 2 && 3 * shared_keys >= 2 * self.keys.len().max(keys);
        if is_like_a_record
            || envelope::is_like_a_finding(&rating)
            || (is_named_so && within.is_empty())
        {
            within = Counts::from([(path.to_owned(), 1)]);
        }
        for (path, count) in within {
            let path = if counts.len() < MOST_LISTS || counts.contains_key(&path) {
                path
            } else {
                "further lists".to_owned()
            };
            *counts.entry(path).or_default() += count;
        }
        Ok(())
    }

    /// Says what each list is. Where the user chose the records, the others are only warned of.
    pub fn into_pieces(self, are_records_chosen: bool) -> impl Iterator<Item = Piece> {
        self.counts.into_iter().map(move |(path, count)| {
            let things = format!(
                "the list {:?} has {} like a finding",
                excerpt(&path),
                counted(count, "item")
            );
            match path.split('.').find_map(envelope::why_not_findings) {
                Some(why) => Piece::Skipped(why, count),
                _ if are_records_chosen => {
                    Piece::Warning(format!("{things}, and --records leaves it out"))
                }
                _ => Piece::Unread(format!(
                    "{things}, and was not read. Name each list to read, as in --records A,B"
                )),
            }
        })
    }
}
