//! Divides the tokens that a sequence still needs among the engine's steps.

use crate::engine::{Feed, Sequence, Token};

/// A sequence, and the tokens that it has yet to be fed.
pub struct PendingFeed {
    pub sequence: Sequence,
    pub position: usize,
    pub unfed: Vec<Token>,
    /// How many of the unfed tokens the current step takes.
    pub taken: usize,
    /// Whether the last token leads to no answer, and so needs no logits.
    pub is_silent: bool,
}

impl PendingFeed {
    pub fn new(sequence: Sequence, position: usize, unfed: Vec<Token>) -> Self {
        Self { sequence, position, unfed, taken: 0, is_silent: false }
    }

    /// Takes at most `most` tokens for the step, out of the step's `room`. Returns how many.
    pub fn take(&mut self, most: usize, room: &mut usize) -> usize {
        self.taken = self.unfed.len().min(most).min(*room);
        *room -= self.taken;
        self.taken
    }

    pub fn wants_logits(&self) -> bool {
        self.taken == self.unfed.len() && !self.is_silent
    }

    pub fn feed(&self) -> Option<Feed<'_>> {
        if self.taken == 0 {
            return None;
        }
        let tokens = &self.unfed[..self.taken];
        Some(Feed::new(self.sequence, self.position, tokens, self.wants_logits()))
    }

    pub fn advance(&mut self) {
        self.position += self.taken;
        self.unfed.drain(..self.taken);
    }
}
