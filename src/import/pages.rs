//! What an API's answer says of itself: its errors, and how many records there are on all pages.

use serde_json::Value;

use super::{
    Intake,
    draft::{Paging, Piece},
    envelope,
    paths::find,
};
use crate::read::{Object, is_same_name};

#[rustfmt::skip]
const ABOUT_THE_PAGE: [&str; 24] = [
    "error", "errors", "Golang errors", "messages", "timed_out", "is_partial", "_shards", "total", "totalCount",
    "total_affected_items", "totalResults", "totalItems", "count", "@odata.count", "@odata.nextLink", "nextLink",
    "nextToken", "nextPageToken", "next", "has_more", "meta", "pagination", "paging", "terminated_early",
];
#[rustfmt::skip]
const TOTALS: [&str; 12] = [
    "total", "total.value", "totalCount", "total_affected_items", "totalResults", "totalItems", "count", "@odata.count",
    "meta.pagination.total", "pagination.total", "pagination.totalItems", "paging.total",
];
#[rustfmt::skip]
const NEXT_PAGE: [&str; 7] =
    ["@odata.nextLink", "nextLink", "nextToken", "nextPageToken", "next", "has_more", "pagination.nextCursor"];

pub fn is_about_the_page(key: &str) -> bool {
    ABOUT_THE_PAGE.iter().any(|name| is_same_name(name, key))
}

impl Paging {
    pub fn note(&mut self, page: &Object) {
        self.total =
            TOTALS.iter().filter_map(|path| find(page, path)?.as_u64()).fold(self.total, u64::max);
        self.has_next =
            NEXT_PAGE.iter().any(|path| find(page, path).is_some_and(|link| *link != false));
    }
}

/// Marks the files that speak of more records than came. An export's pages may be several of these files.
pub fn check(files: &mut [Intake]) {
    let all = Vec::from_iter(
        files.iter().filter_map(|file| file.paging.map(|paging| (file.lists.clone(), paging))),
    );
    for file in files {
        let Some(Paging { total, has_next, .. }) = file.paging else { continue };
        let pages = all.iter().filter(|(lists, page)| *lists == file.lists && page.total == total);
        let held: u64 = pages.clone().map(|(_, page)| page.held).sum();
        let lack = if total > held {
            format!("it speaks of {total} records, and only {held} came")
        } else if has_next && total == 0 && pages.clone().all(|(_, page)| page.has_next) {
            "it links to a further page".to_owned()
        } else {
            continue;
        };
        file.unread.push(format!("{lack}; export the other pages too, and give them together"));
    }
}

/// The errors that a page reports. An error on a page without records is a failed scan, and never a
/// quiet night.
pub fn reported_errors(page: &Object, has_records: bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let says = |key| find(page, key) == Some(&true.into());
    if says("timed_out") {
        pieces.push(Piece::ScanFailed("the search timed out".to_owned()));
    }
    if says("is_partial")
        || says("terminated_early")
        || find(page, "error.code").is_some_and(|code| code == "PartialError")
    {
        pieces.push(Piece::ScanFailed("the search gave only a part of its results".to_owned()));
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
    for error in errors.filter(|error| envelope::is_an_error(error)) {
        let cause = envelope::cause(error);
        pieces.push(if has_records { Piece::ScanError(cause) } else { Piece::ScanFailed(cause) });
    }
    pieces
}
