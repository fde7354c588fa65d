//! Collects the prompt tokens of the coming step. A sequence is copied before the step runs, so the
//! copy must get those tokens too.

use crate::engine::{Feed, Sequence, Token};

#[derive(Default)]
pub struct Prefill(Vec<Stretch>);

/// A `Feed` that owns its tokens and copies.
struct Stretch {
    sequence: Sequence,
    copies: Vec<Sequence>,
    position: usize,
    tokens: Vec<Token>,
    wants_logits: bool,
}

impl Prefill {
    pub fn add(&mut self, Feed { sequence, position, tokens, wants_logits, copies }: Feed) {
        let tokens = tokens.to_vec();
        let copies = copies.to_vec();
        self.0.push(Stretch { sequence, copies, position, tokens, wants_logits });
    }

    pub fn tokens(&self) -> usize {
        self.0.iter().map(|stretch| stretch.tokens.len()).sum()
    }

    pub fn note_copy(&mut self, from: Sequence, to: Sequence) {
        for stretch in &mut self.0 {
            if stretch.sequence == from || stretch.copies.contains(&from) {
                stretch.copies.push(to);
            }
        }
    }

    pub fn note_drop(&mut self, sequence: Sequence) {
        for stretch in &mut self.0 {
            stretch.copies.retain(|copy| *copy != sequence);
        }
    }

    pub fn feeds(&self) -> impl Iterator<Item = Feed<'_>> {
        self.0.iter().map(|stretch| Feed {
            sequence: stretch.sequence,
            position: stretch.position,
            tokens: &stretch.tokens,
            wants_logits: stretch.wants_logits,
            copies: &stretch.copies,
        })
    }
}
