//! An engine for tests. Its logits are a hash of a sequence's whole history, so one wrong, missing
//! or foreign token changes every answer. It panics on what llama.cpp would abort on.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use anyhow::Result;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Engine, Feed, Limits, Piece, Sequence, Token, Tokenizer, Vocabulary};

pub const MARKER: Token = 256;

/// A tokenizer that has a token for each byte, and one marker.
pub struct Bytes(Vocabulary);

impl Default for Bytes {
    fn default() -> Self {
        let bytes = (0..=255).map(|byte| Piece { bytes: vec![byte], is_marker: false });
        let pieces = bytes.chain([Piece { bytes: b"<end>".to_vec(), is_marker: true }]).collect();
        Self(Vocabulary { pieces, bos: None, eos: Some(MARKER), adds_bos: false })
    }
}

impl Bytes {
    pub fn with_marker(text: &str) -> Self {
        Self::default().with(MARKER, text)
    }

    /// Gives a token another text. `tokenize` chooses only the marker by its text.
    pub fn with(mut self, token: Token, text: &str) -> Self {
        self.0.pieces[token as usize].bytes = text.into();
        self
    }
}

impl Tokenizer for Bytes {
    fn tokenize(&self, text: &str) -> Vec<Token> {
        let marker = str::from_utf8(&self.0.pieces[MARKER as usize].bytes).unwrap();
        let parts: Vec<Vec<Token>> =
            text.split(marker).map(|part| part.bytes().map(Token::from).collect()).collect();
        parts.join(&MARKER)
    }

    fn vocabulary(&self) -> &Vocabulary {
        &self.0
    }
}

pub struct Hashing {
    limits: Limits,
    histories: Vec<Vec<Token>>,
    rows: Vec<Vec<f32>>,
}

impl Hashing {
    pub fn new(limits: Limits) -> Self {
        Self { limits, histories: vec![Vec::new(); limits.sequences], rows: Vec::new() }
    }
}

impl Engine for Hashing {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn step(&mut self, feeds: &[Feed]) -> Result<Vec<&[f32]>> {
        let tokens: usize = feeds.iter().map(|feed| feed.tokens.len()).sum();
        let sequences = HashSet::<_>::from_iter(feeds.iter().map(|feed| feed.sequence)).len();
        assert!(
            (1..=self.limits.step_tokens).contains(&tokens) && sequences <= self.limits.parallel
        );
        let is_plain = sequences == feeds.len() && feeds.iter().all(|feed| feed.copies.is_empty());
        assert!(is_plain || self.limits.copies_within_step);
        self.rows.clear();
        for feed in feeds {
            for copy in feed.copies {
                assert_eq!(self.histories[*copy], self.histories[feed.sequence]);
                self.histories[*copy].extend(feed.tokens);
            }
            let history = &mut self.histories[feed.sequence];
            assert_eq!(history.len(), feed.position);
            history.extend(feed.tokens);
            let mut hasher = DefaultHasher::new();
            history.hash(&mut hasher);
            let mut random = ChaCha8Rng::seed_from_u64(hasher.finish());
            if feed.wants_logits {
                self.rows.push((0..=MARKER).map(|_| random.random_range(0.0..4.0)).collect());
            }
        }
        Ok(self.rows.iter().map(Vec::as_slice).collect())
    }

    fn copy_sequence(&mut self, from: Sequence, to: Sequence) {
        assert!(self.histories[to].is_empty());
        self.histories[to] = self.histories[from].clone();
    }

    fn drop_sequence(&mut self, sequence: Sequence) -> Result<()> {
        self.histories[sequence].clear();
        Ok(())
    }
}
