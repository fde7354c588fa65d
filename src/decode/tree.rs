//! Prompts that begin alike share that prefill.
//!
//! They come in sorted order, so all that is worth keeping is a start of the latest prompt. Each
//! such start is a whole sequence of its own, since recurrent and window caches cannot be cut.

use std::collections::VecDeque;

use crate::engine::{Sequence, Token};

/// How much of a prompt can be taken from the one before. Its last token is always read, for its logits.
pub fn shared_start(earlier: &[Token], prompt: &[Token]) -> usize {
    let own = &prompt[..prompt.len().saturating_sub(1)];
    earlier.iter().zip(own).take_while(|(one, other)| one == other).count()
}

/// In tokens: what it may cost to end a step early and copy a sequence.
pub fn branch_cost(on_gpu: bool) -> usize {
    if on_gpu { 64 } else { 12 }
}

/// For prompts of which each shares so many tokens with the one before: the lengths at which a copy
/// of each saves later ones more than `cost` tokens. All share the first `base` anyway.
pub fn branches(shared: &[usize], base: usize, cost: usize) -> Vec<Vec<usize>> {
    let mut all = vec![Vec::new(); shared.len()];
    // Where later prompts leave this one, the nearest last, and how many leave there.
    let mut forks: Vec<(usize, usize)> = Vec::new();
    for (place, own) in all.iter_mut().enumerate().rev() {
        let start = if place == 0 { base } else { shared[place].max(base) };
        let mut unserved = 0;
        while let Some((length, users)) = forks.pop_if(|(length, _)| *length > start) {
            let before = forks.last().map_or(start, |(shorter, _)| start.max(*shorter));
            unserved += users;
            if (length - before) * unserved > cost {
                own.insert(0, length);
                unserved = 0;
            }
        }
        match forks.last_mut().filter(|(length, _)| *length == start) {
            Some((_, users)) => *users += 1 + unserved,
            None => forks.push((start, 1 + unserved)),
        }
    }
    all
}

/// The most of those copies that are kept at one time.
pub fn most_kept(shared: &[usize], branches: &[Vec<usize>]) -> usize {
    let mut kept: Vec<usize> = Vec::new();
    let count = |(shared, own): (&usize, &Vec<usize>)| {
        kept.retain(|length| length <= shared);
        kept.extend(own);
        kept.len()
    };
    shared.iter().zip(branches).map(count).max().unwrap_or(0)
}

#[derive(Default)]
pub struct Tree {
    latest: Vec<Token>,
    /// The sequences that hold a start of it, and their lengths, the shortest first.
    kept: Vec<(Sequence, usize)>,
    /// The lengths at which it is yet to be copied.
    planned: VecDeque<usize>,
    /// The sequence that it is being read into.
    reader: Sequence,
}

impl Tree {
    /// Makes it the latest. Returns the sequences that are no start of it.
    pub fn turn_to(&mut self, prompt: &[Token]) -> Vec<Sequence> {
        let shared = shared_start(&self.latest, prompt);
        self.latest = prompt.to_vec();
        self.cut_to(shared)
    }

    pub fn cut_to(&mut self, length: usize) -> Vec<Sequence> {
        self.planned.clear();
        let stay = self.kept.partition_point(|(_, own)| *own <= length);
        self.kept.drain(stay..).map(|(sequence, _)| sequence).collect()
    }

    pub fn longest(&self) -> Option<(Sequence, usize)> {
        self.kept.last().copied()
    }

    /// `reader` has the first `held` tokens, and no more than `most` copies are kept in all.
    pub fn plan(&mut self, reader: Sequence, held: usize, branches: &[usize], most: usize) {
        let ahead = branches
            .iter()
            .copied()
            .filter(|length| (held + 1..self.latest.len()).contains(length));
        (self.planned, self.reader) = (ahead.take(most - self.kept.len()).collect(), reader);
    }

    /// How many tokens a sequence that has so many may be fed before it must be copied.
    pub fn room(&self, sequence: Sequence, held: usize) -> usize {
        self.planned
            .front()
            .filter(|_| sequence == self.reader)
            .map_or(usize::MAX, |length| length - held)
    }

    /// Notes the copy that was made when the room ran out.
    pub fn keep(&mut self, copy: Sequence) {
        self.kept.extend(self.planned.pop_front().map(|length| (copy, length)));
    }
}
