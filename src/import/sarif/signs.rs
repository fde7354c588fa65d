//! Which fingerprints and snippets of a run stand for one place, and so can tell a result again.

use std::collections::HashMap;

use memchr::memmem;
use serde_json::Value;

use crate::{digest::lot, import::code::Sign, read::scalar_text};

/// For each, a digest of the one place that has it.
#[derive(Default)]
pub struct Signs(HashMap<u64, Option<u64>>);

/// Those that a result has, the strongest first.
fn fingerprints(result: &Value) -> impl Iterator<Item = String> {
    let sets = ["fingerprints", "partialFingerprints"].map(|key| result[key].as_object());
    sets.into_iter().flatten().filter_map(|set| {
        // Others name the commit or the author, which the next scan may not repeat.
        let all = || Vec::from_iter(set.values().filter_map(scalar_text));
        let mut texts = set
            .get("primaryLocationLineHash")
            .and_then(scalar_text)
            .map_or_else(all, |own| vec![own]);
        texts.sort();
        texts.iter().any(|text| Sign::of_scanner(text).is_some()).then(|| texts.join(" "))
    })
}

fn snippet(result: &Value) -> Option<String> {
    let place = &result["locations"][0]["physicalLocation"];
    let text =
        scalar_text(&place["region"]["snippet"]["text"]).filter(|text| text != "requires login")?;
    Some(format!("{} {}", place["artifactLocation"]["uri"], text.trim()))
}

impl Signs {
    /// A result that does not parse gets its error when it is imported.
    pub fn add(&mut self, json: &[u8]) {
        let has_any = ["ingerprints\"", "\"snippet\""]
            .iter()
            .any(|key| memmem::find(json, key.as_bytes()).is_some());
        let Some(result) = has_any.then(|| serde_json::from_slice::<Value>(json).ok()).flatten()
        else {
            return;
        };
        let place = &result["locations"][0]["physicalLocation"];
        let place =
            lot(0, &format!("{} {}", place["artifactLocation"], place["region"]["startLine"]));
        for text in fingerprints(&result).chain(snippet(&result)) {
            let known = self.0.entry(lot(0, &text)).or_insert(Some(place));
            *known = known.filter(|known| *known == place);
        }
    }

    fn is_of_one_place(&self, text: &str) -> bool {
        self.0.get(&lot(0, text)).is_some_and(Option::is_some)
    }

    pub fn of_scanner(&self, result: &Value) -> Option<Sign> {
        fingerprints(result).find(|text| self.is_of_one_place(text)).map(Sign::Scanner)
    }

    pub fn of_snippet(&self, result: &Value) -> Option<Sign> {
        snippet(result).filter(|text| self.is_of_one_place(text)).map(Sign::Snippet)
    }
}
