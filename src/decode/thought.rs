//! A thought is free text before the choice. No grammar binds it, and a budget closes it.

use llguidance::toktrie::SimpleVob;

use crate::engine::{Token, Vocabulary};

pub struct Thought {
    pub(super) budget: usize,
    /// A thought may have text, and the tokens that end it. Any other marker would forge a turn.
    pub(super) allowed: SimpleVob,
    pub(super) ends: Vec<Token>,
    /// The tokens from the marker that closes a thought up to the choice.
    pub bridge: Vec<Token>,
}

impl Thought {
    pub fn new(vocabulary: &Vocabulary, budget: usize, bridge: Vec<Token>) -> Self {
        let ends: Vec<Token> = bridge.first().copied().into_iter().chain(vocabulary.eos).collect();
        let is_text =
            vocabulary.pieces.iter().map(|piece| !piece.is_marker && !piece.bytes.is_empty());
        let mut allowed = SimpleVob::from_slice(&is_text.collect::<Vec<_>>());
        for end in &ends {
            allowed.allow_token(*end);
        }
        Self { budget, allowed, ends, bridge }
    }
}
