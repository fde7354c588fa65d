//! Tokenizes with the `tokenizers` library, which shares no code with llama.cpp's tokenizer.

use std::path::Path;

use anyhow::{Context, Error, Result, bail};
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use tokenizers::pre_tokenizers::{byte_level::ByteLevel, digits::Digits, sequence::Sequence};

use super::source::{Source, read_gguf};
use crate::{
    engine::{Piece, Token, Tokenizer, Vocabulary},
    model::{convert::Checkpoint, gguf::Header},
    read::read_json_text,
};

pub struct LibraryTokenizer {
    inner: tokenizers::Tokenizer,
    vocabulary: Vocabulary,
}

pub fn of(source: &Source) -> Result<LibraryTokenizer> {
    match source {
        Source::Safetensors(checkpoint) => {
            let path = checkpoint.folder.join("tokenizer.json");
            of_checkpoint(checkpoint, &path)
                .with_context(|| format!("cannot use {}", path.display()))
        }
        Source::Gguf(path, header) => of_gguf(path, header),
    }
}

fn of_checkpoint(checkpoint: &Checkpoint, path: &Path) -> Result<LibraryTokenizer> {
    let mut inner: tokenizers::Tokenizer =
        read_json_text(path, 128)?.parse().map_err(Error::msg)?;
    inner.with_padding(None).with_truncation(None).map_err(Error::msg)?;
    let bos = checkpoint.chat.bos.as_ref().and_then(|text| inner.token_to_id(text));
    let vocabulary = Vocabulary {
        pieces: pieces(&inner, checkpoint.config.sizes.vocab_size as usize)?,
        bos,
        eos: inner.token_to_id(&checkpoint.chat.eos),
        adds_bos: bos.is_some()
            && inner.encode("", true).map_err(Error::msg)?.get_ids().first() == bos.as_ref(),
    };
    Ok(LibraryTokenizer { inner, vocabulary })
}

fn of_gguf(path: &Path, header: &Header) -> Result<LibraryTokenizer> {
    // For a name that it does not know, Candle would silently split text in another way.
    let bytes = ByteLevel::new(false, false, true).into();
    let text = |key: &str| header.text(&format!("tokenizer.ggml.{key}")).unwrap_or_default();
    let steps = match [text("model"), text("pre")] {
        ["gpt2", "smollm"] => Some(vec![Digits::new(true).into(), bytes]),
        ["gpt2", "gpt-2"] => Some(vec![bytes]),
        ["gpt2", "qwen2"] => None,
        [model, pre] => bail!(
            "Candle cannot read its tokenizer ({model}, {pre}); use its safetensors, or --engine llama-cpp"
        ),
    };
    let mut inner = tokenizers::Tokenizer::from_gguf(&read_gguf(path)?.0)?;
    if let Some(steps) = steps {
        inner.with_pre_tokenizer(Some(Sequence::new(steps)));
    }
    let number = |key| header.number(&format!("tokenizer.ggml.{key}"));
    let size = inner.get_vocab_size(true);
    let token = |key| number(key).filter(|token| *token < size as u64).map(|token| token as Token);
    let vocabulary = Vocabulary {
        pieces: pieces(&inner, size)?,
        bos: token("bos_token_id"),
        eos: token("eos_token_id"),
        adds_bos: number("add_bos_token") == Some(1),
    };
    Ok(LibraryTokenizer { inner, vocabulary })
}

/// Makes a piece for each of the model's logits, which may be more than the tokenizer's tokens.
fn pieces(tokenizer: &tokenizers::Tokenizer, logits: usize) -> Result<Vec<Piece>> {
    let mut spellings =
        llguidance::token_bytes_from_tokenizer_json(&serde_json::to_value(tokenizer)?)?;
    anyhow::ensure!(
        spellings.len() <= logits,
        "it has {} tokens, and the model {logits}",
        spellings.len()
    );
    spellings.resize(logits, Vec::new());
    let mut pieces: Vec<_> =
        spellings.into_iter().map(|bytes| Piece { bytes, is_marker: false }).collect();
    for (token, added) in tokenizer.get_added_tokens_decoder() {
        pieces[token as usize] =
            Piece { is_marker: !added.content.trim().is_empty(), bytes: added.content.into() };
    }
    Ok(pieces)
}

impl Tokenizer for LibraryTokenizer {
    fn tokenize(&self, text: &str) -> Vec<Token> {
        // A failure here ends the worker, which costs only this finding.
        self.inner
            .encode_fast(text, false)
            .expect("the tokenizer takes any text")
            .get_ids()
            .to_vec()
    }

    fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }
}
