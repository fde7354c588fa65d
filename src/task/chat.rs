//! Renders a conversation in the model's own format with a gap for each message, and fills the gaps.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;

use super::{
    Prompt,
    plain_text::Escaper,
    thinking::{self, Family},
};
use crate::{
    engine::{Piece, Token, Tokenizer},
    model::template,
    record::Settings,
};

/// Stands in for the finding while the template runs, so that no template ever reads a finding.
const GAP: &str = "airgauge0finding0gap";

/// Stands in for the instructions, to check that the template shows them.
const INSTRUCTIONS: &str = "airgauge0instructions0gap";

pub struct Chat {
    tokenizer: Arc<dyn Tokenizer>,
    escaper: Escaper,
    template: String,
    date: jiff::civil::Date,
    prompt: Prompt,
    /// The model's family, if the model is asked to think.
    thinking_family: Option<Family>,
    /// The frame of a conversation that has one message.
    first_frame: Frame,
    preamble: Option<Preamble>,
    /// If the model thinks, the conversation holds an empty thought, which this token closes.
    thought_closer: Option<Token>,
}

/// The text around the messages, and the markers in it.
#[derive(Default)]
struct Frame {
    pieces: Vec<String>,
    markers: Vec<Token>,
}

/// The start that all conversations share, up to its last marker. A tokenizer cuts a text at each
/// marker first, so no message can change these tokens, and they are made only once.
struct Preamble {
    /// The text, with the marker.
    text: String,
    bytes_before_marker: usize,
    tokens_before_marker: Vec<Token>,
}

impl Chat {
    pub fn new(
        tokenizer: Arc<dyn Tokenizer>,
        template: &str,
        prompt: &Prompt,
        settings: &Settings,
    ) -> Result<Self> {
        let vocabulary = tokenizer.vocabulary();
        let family = Family::of(template);
        let thinks = settings.thinking.is_some();
        if thinks && family.is_none() {
            bail!("the model's chat template has no place for a thought; use --thinking off");
        }
        let thinking_family = if thinks { family } else { None };
        let closer = |family: Family| {
            let is_closer =
                |piece: &Piece| piece.is_marker && piece.bytes == family.closer.as_bytes();
            let closer = vocabulary.pieces.iter().position(is_closer).map(|token| token as Token);
            closer.with_context(|| {
                format!(
                    "the model has no token {} to end a thought with; use --thinking off",
                    family.closer
                )
            })
        };
        let mut chat = Self {
            escaper: Escaper::new(vocabulary, family.into_iter().flat_map(Family::markers))?,
            thought_closer: thinking_family.map(closer).transpose()?,
            template: template.to_owned(),
            date: settings.template_date.parse().context("the template's date is no date")?,
            prompt: prompt.clone(),
            first_frame: Frame::default(),
            preamble: None,
            thinking_family,
            tokenizer,
        };
        chat.first_frame = chat.frame(1)?;
        chat.preamble = chat.preamble_of(&chat.first_frame.pieces[0]);
        Ok(chat)
    }

    /// Gives `None` if the text has no marker, or if the tokenizer does not cut at the last marker.
    fn preamble_of(&self, before_message: &str) -> Option<Preamble> {
        let tokens = self.tokenize(before_message);
        let pieces = &self.tokenizer.vocabulary().pieces;
        let place = tokens.iter().rposition(|token| pieces[*token as usize].is_marker)?;
        let marker = self.text(&tokens[place..=place]);
        let start = before_message.rfind(&marker)?;
        if self.tokenizer.tokenize(&before_message[start..]) != tokens[place..] {
            return None;
        }
        Some(Preamble {
            text: before_message[..start + marker.len()].to_owned(),
            bytes_before_marker: start,
            tokens_before_marker: tokens[..place].to_vec(),
        })
    }

    /// Renders the frame of `count` messages, of which the first and the last are the user's.
    fn frame(&self, count: usize) -> Result<Frame> {
        let vocabulary = self.tokenizer.vocabulary();
        let text = |token: Option<Token>| self.text(token.as_slice());
        let mut messages = self.prompt.messages(GAP);
        let later = ["assistant", "user"]
            .into_iter()
            .cycle()
            .take(count - 1)
            .map(|role| json!({"role": role, "content": GAP}));
        messages.as_array_mut().expect("they are a list").extend(later);
        let context = json!({
         "messages": messages,
         "add_generation_prompt": true,
         "bos_token": text(vocabulary.bos),
         "eos_token": text(vocabulary.eos),
         "enable_thinking": self.thinking_family.is_some(),
        });
        if count == 1 && context["messages"][0]["role"] == "system" {
            // A stand-in is looked for, since some templates take their switches out of the text.
            let mut marked = context.clone();
            marked["messages"][0]["content"] = INSTRUCTIONS.into();
            let remedy =
                "if it has no system role, give --prompt with a file that ends in {{finding}}";
            let rendered = template::render(&self.template, &marked, self.date)
                .map_err(|error| anyhow!("{error:#}; {remedy}"))?;
            ensure!(
                rendered.contains(INSTRUCTIONS),
                "the chat template drops the instructions; {remedy}"
            );
        }
        let mut pieces: Vec<String> = template::render(&self.template, &context, self.date)?
            .split(GAP)
            .map(String::from)
            .collect();
        if pieces.len() != count + 1 {
            bail!("the model's chat template does not show the user's message exactly once");
        }
        pieces[count] = match self.thinking_family {
            Some(family) => family.with_empty_thought(&pieces[count]),
            None => thinking::without_thought(&self.template, &pieces[count])?,
        };
        Ok(Frame { markers: self.markers_in(&self.tokenize(&pieces.join("{}"))), pieces })
    }

    /// The conversation about a finding, up to and with the start of an answer.
    pub fn tokens(&self, finding_json: &str, answer: &str) -> Result<Vec<Token>> {
        self.conversation(&[finding_json], answer)
    }

    /// The tokens of messages by the user and the model in turn, and of the start of an answer.
    pub fn conversation(&self, messages: &[&str], answer: &str) -> Result<Vec<Token>> {
        let frame =
            if messages.len() > 1 { &self.frame(messages.len())? } else { &self.first_frame };
        let fillings =
            messages.iter().map(|message| self.escaper.escape(message)).chain([answer.to_owned()]);
        let mut text = String::new();
        for (piece, filling) in frame.pieces.iter().zip(fillings) {
            text.push_str(piece);
            text.push_str(&filling);
        }
        let tokens = self.tokenize(&text);
        if self.markers_in(&tokens) != frame.markers {
            bail!("the finding's text would become one of the model's control tokens");
        }
        Ok(tokens)
    }

    /// How many tokens each line of a text takes in a message.
    pub fn line_lengths(&self, text: &str) -> Vec<usize> {
        let pieces = &self.tokenizer.vocabulary().pieces;
        let mut lengths = vec![0];
        for token in self.tokenizer.tokenize(&self.escaper.escape(text)) {
            *lengths.last_mut().expect("it starts with one") += 1;
            for byte in &pieces[token as usize].bytes {
                if *byte == b'\n' {
                    lengths.push(0);
                }
            }
        }
        lengths
    }

    /// The end of `tokens`, from the token that closes the thought. It is empty with no thought.
    pub fn bridge<'a>(&self, tokens: &'a [Token]) -> &'a [Token] {
        let closer = tokens.iter().rposition(|token| Some(*token) == self.thought_closer);
        &tokens[closer.unwrap_or(tokens.len())..]
    }

    pub fn text(&self, tokens: &[Token]) -> String {
        String::from_utf8_lossy(&self.tokenizer.vocabulary().bytes(tokens)).into_owned()
    }

    /// The text is cut nowhere but at a marker: other pieces can differ at their seams.
    fn tokenize(&self, text: &str) -> Vec<Token> {
        if let Some(preamble) = &self.preamble
            && text.starts_with(&preamble.text)
        {
            let rest = self.tokenizer.tokenize(&text[preamble.bytes_before_marker..]);
            return [&preamble.tokens_before_marker[..], &rest].concat();
        }
        let mut tokens = self.tokenizer.tokenize(text);
        let vocabulary = self.tokenizer.vocabulary();
        if vocabulary.adds_bos
            && let Some(bos) = vocabulary.bos
            && tokens.first() != Some(&bos)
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

/// The longest start that all lists share. There must be at least one list.
pub fn common_start(lists: &[Vec<Token>]) -> &[Token] {
    let first = &lists[0];
    let all_agree = |at: &usize| lists.iter().all(|list| list.get(*at) == Some(&first[*at]));
    let length = (0..first.len()).take_while(all_agree).count();
    &first[..length]
}
