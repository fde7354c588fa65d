//! Finds the fingerprints and snippets of a run that stand for one place only, and so can identify
//! a result in a later scan.

use std::collections::HashMap;

use memchr::memmem;
use serde_json::Value;

use crate::{digest::seeded_hash, import::code::Fingerprint, read::scalar_text};

/// Maps the hash of each fingerprint or snippet to the hash of its place, or to `None` if several
/// places have it.
#[derive(Default)]
pub struct Fingerprints(HashMap<u64, Option<u64>>);

/// The fingerprints that a result has, the strongest first.
fn fingerprints(result: &Value) -> impl Iterator<Item = String> {
    let sets = ["fingerprints", "partialFingerprints"].map(|key| result[key].as_object());
    sets.into_iter().flatten().filter_map(|set| {
        // The line's hash is used alone if it is there. Other keys name the commit or the author,
        // which the next scan may not repeat.
        let all = || Vec::from_iter(set.values().filter_map(scalar_text));
        let mut texts = set
            .get("primaryLocationLineHash")
            .and_then(scalar_text)
            .map_or_else(all, |line_hash| vec![line_hash]);
        texts.sort();
        texts.iter().any(|text| Fingerprint::of_scanner(text).is_some()).then(|| texts.join(" "))
    })
}

fn snippet(result: &Value) -> Option<String> {
    let place = &result["locations"][0]["physicalLocation"];
    let text =
        scalar_text(&place["region"]["snippet"]["text"]).filter(|text| text != "requires login")?;
    Some(format!("{} {}", place["artifactLocation"]["uri"], text.trim()))
}

impl Fingerprints {
    /// Notes a result's fingerprints and snippet. A result that does not parse gets its error
    /// later, when it is imported.
    pub fn add(&mut self, json: &[u8]) {
        let has_any = ["ingerprints\"", "\"snippet\""]
            .iter()
            .any(|key| memmem::find(json, key.as_bytes()).is_some());
        if !has_any {
            return;
        }
        let Ok(result) = serde_json::from_slice::<Value>(json) else { return };
        let place = &result["locations"][0]["physicalLocation"];
        let place = seeded_hash(
            0,
            &format!("{} {}", place["artifactLocation"], place["region"]["startLine"]),
        );
        for text in fingerprints(&result).chain(snippet(&result)) {
            let known = self.0.entry(seeded_hash(0, &text)).or_insert(Some(place));
            if *known != Some(place) {
                *known = None;
            }
        }
    }

    fn is_of_one_place(&self, text: &str) -> bool {
        self.0.get(&seeded_hash(0, text)).is_some_and(Option::is_some)
    }

    pub fn of_scanner(&self, result: &Value) -> Option<Fingerprint> {
        fingerprints(result).find(|text| self.is_of_one_place(text)).map(Fingerprint::Scanner)
    }

    pub fn of_snippet(&self, result: &Value) -> Option<Fingerprint> {
        snippet(result).filter(|text| self.is_of_one_place(text)).map(Fingerprint::Snippet)
    }
}
