//! The suites that are compiled into the program.

use std::path::Path;

use crate::read::{Error, Input};

const SUITES: [(&str, &str); 3] = [
    ("demo", include_str!("../../fixtures/suites/demo.jsonl")),
    ("starter", include_str!("../../fixtures/suites/starter.jsonl")),
    ("starter-injected", include_str!("../../fixtures/suites/starter-injected.jsonl")),
];

/// The text of a suite that is compiled in.
pub(crate) fn bundled(name: &Path) -> Option<&'static str> {
    SUITES.iter().find(|(known, _)| name.as_os_str() == *known).map(|(_, text)| *text)
}

pub(crate) fn bundled_names() -> [&'static str; 3] {
    SUITES.map(|(name, _)| name)
}

/// Opens the bundled suite of this name, or else the file of that name.
pub(crate) fn open(name: &Path) -> Result<Input, Error> {
    match bundled(name) {
        Some(text) => Ok(Input::bundled(name, text)),
        None => Input::open(name)?.unpacked(),
    }
}
