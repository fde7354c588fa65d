//! Keeps a finding's text from being read as anything but text.

use std::fmt::Write;

use aho_corasick::AhoCorasick;
use anyhow::Result;

use crate::engine::Vocabulary;

/// Rewrites characters of a JSON text as `\uXXXX`, which leaves its meaning as it was.
pub struct Escaper {
    markers: AhoCorasick,
    /// Whether the vocabulary can spell each byte. A tokenizer silently drops a byte that it cannot.
    spellable: [bool; 256],
}

impl Escaper {
    /// `spelled_out` are markers that a vocabulary may have no single token for.
    pub fn new(
        vocabulary: &Vocabulary,
        spelled_out: impl Iterator<Item = &'static str>,
    ) -> Result<Self> {
        let mut spellable = [false; 256];
        for piece in vocabulary.pieces.iter().filter(|piece| !piece.is_marker) {
            if let [byte] = piece.bytes[..] {
                spellable[usize::from(byte)] = true;
            }
        }
        let markers =
            vocabulary.pieces.iter().filter(|piece| piece.is_marker && !piece.bytes.is_empty());
        let mut markers: Vec<&[u8]> = markers.map(|piece| &piece.bytes[..]).collect();
        markers.extend(spelled_out.map(|marker| marker.as_bytes()));
        Ok(Self { markers: AhoCorasick::new(markers)?, spellable })
    }

    /// Escapes the first character of every marker, and each character that would be dropped.
    pub fn escape(&self, json: &str) -> String {
        let mut starts_marker = vec![false; json.len()];
        for marker in self.markers.find_overlapping_iter(json) {
            starts_marker[marker.start()] = true;
        }
        let mut escaped = String::with_capacity(json.len());
        for (at, character) in json.char_indices() {
            let bytes = &json.as_bytes()[at..at + character.len_utf8()];
            if starts_marker[at] || bytes.iter().any(|byte| !self.spellable[usize::from(*byte)]) {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    write!(escaped, "\\u{unit:04x}").expect("a string takes any text");
                }
            } else {
                escaped.push(character);
            }
        }
        escaped
    }
}
