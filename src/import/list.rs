//! Reads the records that lie in lists inside a larger object, which may be of any size, and what
//! that object says of errors and further pages.

use std::sync::Arc;

use serde_json::Value;

use super::{
    draft::{Emit, Piece, Shared},
    envelope,
    paths::{after, find},
};
use crate::read::{Cursor, Error, Fault, Input, Object};

/// As a shared key, this name stands for every text and number of the groups that the records lie
/// in.
pub const OF_GROUPS: &str = "*";

#[rustfmt::skip]
const ABOUT_THE_PAGE: [&str; 17] = [
    "error", "errors", "golang errors", "messages", "timed_out", "_shards", "total", "totalcount",
    "total_count", "count", "@odata.nextlink", "nextlink", "nexttoken", "next", "meta",
    "pagination", "paging",
];
#[rustfmt::skip]
const TOTALS: [&str; 8] = [
    "total", "total.value", "totalCount", "total_count", "count", "meta.pagination.total",
    "pagination.totalItems", "paging.total",
];
const NEXT_PAGE: [&str; 5] =
    ["@odata.nextLink", "nextLink", "NextToken", "next", "pagination.nextCursor"];

pub fn read(
    input: &Input,
    paths: &[String],
    shared: &[String],
    emit: &mut Emit,
) -> Result<(), Error> {
    let paths = Vec::from_iter(paths.iter().map(String::as_str));
    let no_keys = Object::new();
    let mut walk = Walk { shared, ..Walk::default() };
    // A first pass gathers the keys that records share, since those may come after the records.
    if !shared.is_empty() {
        // The second pass meets the same fault, after the records that come before it.
        let mut cursor = Cursor::new(input)?;
        cursor.each_record(|cursor| walk.object(cursor, &paths, &no_keys, false, &mut None)).ok();
        walk = Walk { shared, holders: walk.holders, ..Walk::default() };
    }
    let mut total = 0;
    let mut has_next = false;
    let read = Cursor::new(input)?.each_record(|cursor| {
        let before = walk.records;
        let no_list = cursor.fault(format!("there is no list {:?}", paths[0]));
        walk.object(cursor, &paths, &no_keys, false, &mut Some(&mut *emit))?;
        let page = std::mem::take(&mut walk.page);
        total = TOTALS.iter().filter_map(|path| find(&page, path)?.as_u64()).fold(total, u64::max);
        has_next = NEXT_PAGE.iter().any(|path| find(&page, path).is_some());
        let errors = reported_errors(&page, walk.records > before);
        // Where several lists are named, a report has only those that are not empty.
        if !std::mem::take(&mut walk.has_list) && paths.len() == 1 && errors.is_empty() {
            emit(Piece::Bad(no_list))?;
        }
        for error in errors {
            emit(error)?;
        }
        Ok(())
    });
    let warning = |more: &str| Piece::Warning(format!("{more}; export the other pages too"));
    let held = walk.records;
    let last = match read {
        Err((fault, _)) => Some(Piece::broken_off(fault)),
        Ok(()) if total > held => {
            Some(warning(&format!("it holds {held} of the {total} records that it speaks of")))
        }
        Ok(()) if has_next => Some(warning("it links to a further page")),
        Ok(()) => None,
    };
    last.map_or(Ok(()), emit).map_err(|fault| fault.in_file(input))
}

/// The errors that a page reports. An error on a page without records is a failed scan, and never a
/// quiet night.
pub fn reported_errors(page: &Object, has_records: bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    if find(page, "timed_out") == Some(&true.into()) {
        pieces.push(Piece::ScanFailed("the search timed out".to_owned()));
    }
    let failed_shards = find(page, "_shards.failed").and_then(Value::as_u64).unwrap_or(0);
    if failed_shards > 0 {
        let cause = format!("{failed_shards} of the index's shards did not answer");
        pieces.push(Piece::ScanFailed(cause));
    }
    let mut messages = find(page, "messages").and_then(Value::as_array).into_iter().flatten();
    let is_grave = |message: &&Value| message["type"] == "FATAL" || message["type"] == "ERROR";
    if let Some(message) = messages.find(is_grave) {
        pieces.push(Piece::ScanFailed(envelope::cause(message)));
    }
    let errors = ["error", "errors", "Golang errors"].into_iter().filter_map(|key| find(page, key));
    for error in errors.filter(|error| **error != false && **error != 0) {
        let cause = envelope::cause(error);
        pieces.push(if has_records { Piece::ScanError(cause) } else { Piece::ScanFailed(cause) });
    }
    pieces
}

#[derive(Default)]
struct Walk<'a> {
    shared: &'a [String],
    /// The shared keys of each object on the way to the lists, in the order in which the objects
    /// begin.
    holders: Vec<Object>,
    entered: usize,
    records: u64,
    page: Object,
    has_list: bool,
}

impl Walk<'_> {
    /// Walks one object and emits the records in it. If `emit` is `None`, it only gathers the
    /// shared keys.
    fn object(
        &mut self,
        cursor: &mut Cursor,
        paths: &[&str],
        inherited: &Object,
        is_group: bool,
        emit: &mut Option<&mut Emit>,
    ) -> Result<(), Fault> {
        let number = self.entered;
        self.entered += 1;
        if emit.is_none() {
            self.holders.push(Object::new());
        }
        let mut keys = inherited.clone();
        keys.extend(self.holders.get_mut(number).map(std::mem::take).unwrap_or_default());
        let bytes = keys.values().map(|value| value.to_string().len()).sum();
        let holder = Shared { value: Arc::new(keys.clone()), bytes };

        cursor.members(|cursor, key| {
            let rests = Vec::from_iter(paths.iter().filter_map(|path| after(path, key)));
            let is_scalar = !matches!(cursor.peek()?, Some(b'[' | b'{'));
            let shares = |name: &String| {
                name.eq_ignore_ascii_case(key) || (name == OF_GROUPS && is_group && is_scalar)
            };
            match (cursor.peek()?, &mut *emit) {
                (start, Some(emit)) if rests.contains(&"") => {
                    self.has_list = true;
                    let mut read = |cursor: &mut Cursor| {
                        self.records += 1;
                        emit(Piece::json(Ok(cursor.value()?), Some(holder.clone())))
                    };
                    match start {
                        // Some tools key their records by name.
                        Some(b'{') => cursor.members(|cursor, _| read(cursor)),
                        _ => cursor.items(read).map(drop),
                    }
                }
                _ if rests.contains(&"") => cursor.skip(),
                (Some(b'{'), _) if !rests.is_empty() => {
                    self.object(cursor, &rests, &keys, is_group, emit)
                }
                (Some(b'['), _) if !rests.is_empty() => {
                    let before = self.entered;
                    cursor.items(|cursor| self.object(cursor, &rests, &keys, true, emit))?;
                    self.has_list |= self.entered == before;
                    Ok(())
                }
                (_, None) if self.shared.iter().any(shares) => {
                    self.holders[number].insert(key.to_owned(), cursor.parsed()?);
                    Ok(())
                }
                (_, Some(_)) if !is_group && ABOUT_THE_PAGE.contains(&&*key.to_lowercase()) => {
                    self.page.insert(key.to_owned(), cursor.parsed()?);
                    Ok(())
                }
                _ => cursor.skip(),
            }
        })
    }
}
