//! A conversation in the model's own format, with a gap for one finding.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;

use super::{Prompt, plain_text::Escaper};
use crate::{
    engine::{Token, Tokenizer},
    model::template,
};

/// Stands in for the finding while the template runs, so that no template ever reads a finding.
const GAP: &str = "airgauge0finding0gap";

/// How some families' templates end, and what must follow for an answer without thinking.
const OPENERS: [(&str, &str); 3] = [
    ("<|start|>assistant", "<|channel|>final<|message|>"),
    ("<think>\n", "\n</think>\n\n"),
    ("<think>", "</think>"),
];

pub struct Chat {
    tokenizer: Arc<dyn Tokenizer>,
    escaper: Escaper,
    before: String,
    after: String,
    markers: Vec<Token>,
}

impl Chat {
    pub fn new(tokenizer: Arc<dyn Tokenizer>, template: &str, prompt: &Prompt) -> Result<Self> {
        let vocabulary = tokenizer.vocabulary();
        let text = |token: Option<Token>| {
            String::from_utf8_lossy(&vocabulary.bytes(token.as_slice())).into_owned()
        };
        let context = json!({
            "messages": prompt.messages(GAP),
            "add_generation_prompt": true,
            "bos_token": text(vocabulary.bos),
            "eos_token": text(vocabulary.eos),
            "enable_thinking": false,
        });
        let rendered = template::render(template, &context)?;
        let [before, after] = rendered.split(GAP).collect::<Vec<_>>()[..] else {
            bail!("the model's chat template does not show the user's message exactly once");
        };
        let opener =
            OPENERS.iter().find(|(end, _)| after.ends_with(end)).map_or("", |known| known.1);
        let mut chat = Self {
            escaper: Escaper::new(vocabulary)?,
            before: before.to_owned(),
            after: format!("{after}{opener}"),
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
