use crate::engine::{Feed, Sequence, Token};

/// A sequence, and the tokens that it has yet to be fed.
pub struct PendingFeed {
    pub sequence: Sequence,
    pub position: usize,
    pub unfed: Vec<Token>,
    /// How many of them the current step takes.
    pub taken: usize,
    /// Its last token leads to no answer.
    pub is_silent: bool,
}

impl PendingFeed {
    pub fn new(sequence: Sequence, position: usize, unfed: Vec<Token>) -> Self {
        Self { sequence, position, unfed, taken: 0, is_silent: false }
    }

    pub fn take(&mut self, most: usize, room: &mut usize) -> usize {
        self.taken = self.unfed.len().min(most).min(*room);
        *room -= self.taken;
        self.taken
    }

    pub fn wants_logits(&self) -> bool {
        self.taken == self.unfed.len() && !self.is_silent
    }

    pub fn feed(&self) -> Option<Feed<'_>> {
        let tokens = &self.unfed[..self.taken];
        (self.taken > 0).then_some(Feed::new(
            self.sequence,
            self.position,
            tokens,
            self.wants_logits(),
        ))
    }

    pub fn advance(&mut self) {
        self.position += self.taken;
        self.unfed.drain(..self.taken);
    }
}
