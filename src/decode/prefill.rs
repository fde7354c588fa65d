//! The prompt tokens of the coming step. A copy of a sequence is made before them, and so must get them too.

use crate::engine::{Feed, Sequence, Token};

#[derive(Default)]
pub struct Prefill(Vec<Stretch>);

struct Stretch {
    sequence: Sequence,
    copies: Vec<Sequence>,
    position: usize,
    tokens: Vec<Token>,
    wants_logits: bool,
}

impl Prefill {
    pub fn add(&mut self, Feed { sequence, position, tokens, wants_logits, copies }: Feed) {
        let (tokens, copies) = (tokens.to_vec(), copies.to_vec());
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
        self.0.iter_mut().for_each(|stretch| stretch.copies.retain(|copy| *copy != sequence));
    }

    pub fn feeds(&self) -> impl Iterator<Item = Feed<'_>> {
        self.0.iter().map(|own| Feed {
            copies: &own.copies,
            ..Feed::new(own.sequence, own.position, &own.tokens, own.wants_logits)
        })
    }
}
