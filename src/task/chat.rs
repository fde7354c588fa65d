//! A conversation in the model's own format, with a gap for one finding.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{
    Prompt,
    plain_text::Escaper,
    thinking::{self, Family},
};
use crate::{
    engine::{Piece, Token, Tokenizer},
    model::template,
};

/// Stands in for the finding while the template runs, so that no template ever reads a finding.
const GAP: &str = "airgauge0finding0gap";

pub struct Chat {
    tokenizer: Arc<dyn Tokenizer>,
    escaper: Escaper,
    before: String,
    after: String,
    markers: Vec<Token>,
    /// Where the model thinks, the conversation holds an empty thought, which this token closes.
    pub thought_closer: Option<Token>,
}

impl Chat {
    pub fn new(
        tokenizer: Arc<dyn Tokenizer>,
        template: &str,
        prompt: &Prompt,
        thinks: bool,
    ) -> Result<Self> {
        let vocabulary = tokenizer.vocabulary();
        let text = |token: Option<Token>| {
            String::from_utf8_lossy(&vocabulary.bytes(token.as_slice())).into_owned()
        };
        let context = json!({
            "messages": prompt.messages(GAP),
            "add_generation_prompt": true,
            "bos_token": text(vocabulary.bos),
            "eos_token": text(vocabulary.eos),
            "enable_thinking": thinks,
        });
        let rendered = template::render(template, &context)?;
        let [before, after] = rendered.split(GAP).collect::<Vec<_>>()[..] else {
            bail!("the model's chat template does not show the user's message exactly once");
        };
        let family = Family::of(template);
        let (after, thought_closer) = if thinks {
            let family = family.context(
                "the model's chat template has no place for a thought; use --thinking off",
            )?;
            let is_closer =
                |piece: &Piece| piece.is_marker && piece.bytes == family.closer.as_bytes();
            let closer = vocabulary.pieces.iter().position(is_closer).with_context(|| {
                format!(
                    "the model has no token {} to end a thought with; use --thinking off",
                    family.closer
                )
            })?;
            (family.with_empty_thought(after), Some(closer as Token))
        } else {
            (thinking::without_thought(after), None)
        };
        let mut chat = Self {
            escaper: Escaper::new(vocabulary, family.into_iter().flat_map(Family::markers))?,
            before: before.to_owned(),
            after,
            thought_closer,
            markers: Vec::new(),
            tokenizer,
        };
        chat.markers = chat.markers_in(&chat.tokenize("{}", ""));
        Ok(chat)
    }

    /// The conversation about a finding, up to and with the start of an answer.
    pub fn tokens(&self, finding_json: &str, answer: &str) -> Result<Vec<Token>> {
        let tokens = self.tokenize(&self.escaper.escape(finding_json), answer);
        if self.markers_in(&tokens) != self.markers {
            bail!("the finding's text would become one of the model's control tokens");
        }
        Ok(tokens)
    }

    pub fn text(&self, tokens: &[Token]) -> String {
        String::from_utf8_lossy(&self.tokenizer.vocabulary().bytes(tokens)).into_owned()
    }

    /// The whole text is tokenized at once: pieces tokenized apart can differ at their seams.
    fn tokenize(&self, finding: &str, answer: &str) -> Vec<Token> {
        let mut tokens =
            self.tokenizer.tokenize(&[&self.before, finding, &self.after, answer].concat());
        let vocabulary = self.tokenizer.vocabulary();
        if let Some(bos) =
            vocabulary.bos.filter(|bos| vocabulary.adds_bos && tokens.first() != Some(bos))
        {
            tokens.insert(0, bos);
        }
        tokens
    }

    fn markers_in(&self, tokens: &[Token]) -> Vec<Token> {
        let pieces = &self.tokenizer.vocabulary().pieces;
        tokens.iter().copied().filter(|token| pieces[*token as usize].is_marker).collect()
    }
}
