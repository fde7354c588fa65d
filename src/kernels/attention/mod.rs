//! Attention over a half-precision cache, which visits only the cells that a token may see.
//!
//! [`Visibility`] cuts a step's tokens into spans. The many tokens of a prompt fill the lanes of a
//! vector with their queries (`prompts`). An answer has too few, so there a vector holds part of
//! one key or value instead (`answers`).

mod answers;
mod prompts;
mod visibility;

use super::{
    Rows, Team,
    isa::{Isa, MOST_LANES},
    rows::SharedOutput,
};
pub use visibility::Visibility;

/// The widths of keys and values must be multiples of this.
pub const HEAD_WIDTH_MULTIPLE: usize = MOST_LANES;

/// A span with fewer tokens is computed token by token, however many heads it has.
const LEAST_PROMPT_TOKENS: usize = 3;

pub struct Attention<'a> {
    /// The queries are numbered by token, head and stream.
    pub queries: Rows<'a, f32>,
    /// The keys are in half precision, and numbered by cell, key head and stream. A cell's heads lie
    /// side by side.
    pub keys: Rows<'a, u16>,
    /// The values lie as the keys do.
    pub values: Rows<'a, u16>,
    pub visibility: &'a Visibility,
    /// What the product of a query and a key is multiplied with.
    pub scale: f32,
}

impl Attention<'_> {
    fn heads(&self) -> usize {
        self.queries.counts[1]
    }

    fn key_heads(&self) -> usize {
        self.keys.counts[1]
    }

    /// How many heads share one key head.
    fn group(&self) -> usize {
        self.heads() / self.key_heads()
    }

    /// The factor for each query. It includes log2(e), so that the softmax can use powers of two.
    fn query_scale(&self) -> f32 {
        self.scale * std::f32::consts::LOG2_E
    }

    fn output_offset(&self, stream: usize, token: usize, head: usize) -> usize {
        ((stream * self.queries.counts[0] + token) * self.heads() + head) * self.values.width
    }
}

pub fn attend<I: Isa>(isa: I, attention: &Attention, output: &mut [f32], team: &Team) {
    let Attention { queries, keys, values, .. } = attention;
    assert!(queries.width == keys.width && keys.counts == values.counts);
    assert!(keys.width.is_multiple_of(I::LANES) && values.width.is_multiple_of(I::LANES));
    assert!(keys.strides[1] == keys.width && values.strides[1] == values.width);
    assert!(attention.heads().is_multiple_of(attention.key_heads()));

    let (prompt_spans, answer_spans): (Vec<_>, Vec<_>) =
        attention.visibility.spans.iter().partition(|span| {
            let tokens = span.tokens.len();
            tokens >= LEAST_PROMPT_TOKENS && tokens * attention.group() > I::LANES
        });
    answers::attend(isa, attention, &answer_spans, output, team);

    let output = SharedOutput::new(output);
    let tasks = (0..attention.key_heads())
        .flat_map(|key_head| prompt_spans.iter().map(move |span| (*span, key_head)));
    // SAFETY: no two spans have the same token, and each task has its own span or key head.
    team.for_each(tasks, |(span, key_head)| unsafe {
        prompts::attend(isa, attention, span, key_head, &output);
    });
}
