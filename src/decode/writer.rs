//! Writes the text of one answer, a token at a time.

use anyhow::{Context, Result, bail};
use llguidance::{Matcher, toktrie::SimpleVob};
use rand::Rng;

use super::{AtLimit, Grammar, sampling};
use crate::engine::Token;

/// A text is checked for being stuck once in this many sampled tokens, since that reads all of it.
const LOOK_EVERY: usize = 16;

pub struct Writer<'a> {
    grammar: &'a Grammar,
    matcher: Matcher,
    mask: Option<Result<SimpleVob>>,
    written: Vec<Token>,
    pub sampled: usize,
    pub closed_early: bool,
}

impl<'a> Writer<'a> {
    pub fn new(grammar: &'a Grammar) -> Self {
        Self {
            grammar,
            matcher: grammar.matcher(),
            mask: None,
            written: Vec::new(),
            sampled: 0,
            closed_early: false,
        }
    }

    pub fn prepare(&mut self) {
        self.mask = Some(self.matcher.compute_mask());
    }

    /// Samples a token, and returns it with the tokens that the grammar then forces.
    pub fn write(
        &mut self,
        logits: &[f32],
        temperature: f64,
        random: &mut impl Rng,
    ) -> Result<&[Token]> {
        let before = self.written.len();
        let mut mask = self.mask.take().context("no mask was prepared")??;
        if before >= self.grammar.max_tokens {
            mask.and(&self.grammar.single_bytes);
        }
        let token =
            sampling::sample(logits, &mask, temperature, random).map_err(anyhow::Error::msg)?;
        self.matcher.consume_token(token)?;
        self.written.push(token);
        self.sampled += 1;
        self.force()?;
        let is_long = self.written.len() >= self.grammar.max_tokens;
        match self.grammar.at_limit {
            _ if self.is_done() => {}
            AtLimit::Close(closer) if is_long => self.close(&self.grammar.tokens(closer))?,
            AtLimit::Close(_) => {}
            AtLimit::Stop(is_stuck) => {
                self.closed_early =
                    is_long || (self.sampled.is_multiple_of(LOOK_EVERY) && is_stuck(&self.text()))
            }
        }
        Ok(&self.written[before..])
    }

    /// Writes `lead` and the tokens that the grammar then forces, and returns them all.
    pub fn begin(&mut self, lead: &[Token]) -> Result<&[Token]> {
        for token in lead {
            self.matcher.consume_token(*token)?;
        }
        self.written.extend(lead);
        self.force()?;
        Ok(&self.written)
    }

    /// Writes what the grammar leaves no choice about.
    fn force(&mut self) -> Result<()> {
        if !self.is_done() {
            self.written.extend(self.matcher.consume_ff_tokens());
        }
        // The matcher keeps an error inside, and would go on to allow anything.
        if let Some(error) = self.matcher.get_error() {
            bail!("the grammar failed: {error}");
        }
        Ok(())
    }

    /// Ends the text with `closer`. In the middle of a character or an escape the closer would not
    /// end it, so closing then waits for a later token.
    fn close(&mut self, closer: &[Token]) -> Result<()> {
        let mut trial = self.matcher.deep_clone();
        if trial.consume_tokens(closer).is_ok() && trial.is_stopped() {
            self.matcher = trial;
            self.written.extend(closer);
            self.closed_early = true;
        } else if self.written.len() >= self.grammar.max_tokens + Grammar::GRACE_TOKENS {
            bail!("the answer was cut off at {} tokens", self.written.len());
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.closed_early || self.matcher.is_stopped()
    }

    pub fn forced(&self) -> usize {
        self.written.len() - self.sampled
    }

    pub fn text(&self) -> Vec<u8> {
        self.grammar.bytes(&self.written)
    }
}
