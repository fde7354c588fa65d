//! A byte-level BPE `tokenizer.json` and its chat template, as GGUF metadata.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::{model::gguf::Metadata, read::read_text};

const MAX_TOKENS: usize = 1 << 24;
pub const QWEN_SPLITTING: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub const LLAMA3_SPLITTING: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// llama.cpp's `llama_token_type`.
const NORMAL: i32 = 1;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

#[derive(Deserialize)]
struct Tokenizer {
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    model: Bpe,
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
    special: bool,
}

#[derive(Deserialize)]
struct Bpe {
    vocab: HashMap<String, usize>,
    merges: Vec<Merge>,
    #[serde(default)]
    ignore_merges: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair(String, String),
}

/// What `tokenizer_config.json` says about conversations.
pub struct ChatSettings {
    pub bos: Option<String>,
    pub eos: String,
    pub template: Option<String>,
}

impl ChatSettings {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("tokenizer_config.json");
        let template_path = folder.join("chat_template.jinja");
        let settings: Value = super::read_json(&path)?;
        let text = |key: &str| {
            settings[key].as_str().or(settings[key]["content"].as_str()).map(String::from)
        };
        let eos =
            text("eos_token").with_context(|| format!("{} names no eos_token", path.display()))?;
        let template = if template_path.exists() {
            Some(
                read_text(&template_path, 1)
                    .with_context(|| template_path.display().to_string())?,
            )
        } else {
            text("chat_template")
        };
        Ok(Self { bos: text("bos_token"), eos, template })
    }
}

pub fn metadata(
    folder: &Path,
    chat: &ChatSettings,
    size: usize,
) -> Result<Vec<(&'static str, Metadata)>> {
    let path = folder.join("tokenizer.json");
    let cannot_convert = || format!("cannot convert {}", path.display());
    let tokenizer: Tokenizer = super::read_json(&path)?;
    let splitting = tokenizer.splitting().with_context(cannot_convert)?;
    let adds_bos =
        adds_bos(&tokenizer.post_processor, chat.bos.as_deref()).with_context(cannot_convert)?;
    let (tokens, types) = tokenizer.tokens(size).with_context(cannot_convert)?;

    let id = |text: &String| {
        tokens.iter().position(|token| token == text).map(|id| Metadata::Number(id as u32))
    };
    let end = id(&chat.eos).with_context(|| format!("{} lacks the eos_token", path.display()))?;
    let mut metadata = vec![
        ("tokenizer.ggml.model", Metadata::Text("gpt2".into())),
        ("tokenizer.ggml.pre", Metadata::Text(splitting.into())),
        ("tokenizer.ggml.add_bos_token", Metadata::Flag(adds_bos)),
        ("tokenizer.ggml.eos_token_id", end),
    ];
    if let Some(start) = chat.bos.as_ref().and_then(id) {
        metadata.push(("tokenizer.ggml.bos_token_id", start));
    }
    if let Some(template) = &chat.template {
        metadata.push(("tokenizer.chat_template", Metadata::Text(template.clone())));
    }

    let merges = tokenizer.model.merges.into_iter().map(|merge| match merge {
        Merge::Joined(joined) => joined,
        Merge::Pair(left, right) => format!("{left} {right}"),
    });
    metadata.extend([
        ("tokenizer.ggml.tokens", Metadata::Texts(tokens)),
        ("tokenizer.ggml.token_type", Metadata::Integers(types)),
        ("tokenizer.ggml.merges", Metadata::Texts(merges.collect())),
    ]);
    Ok(metadata)
}

/// Whether the tokenizer puts the `bos` token before a text. Adding any other token is an error.
fn adds_bos(processor: &Value, bos: Option<&str>) -> Result<bool> {
    let parts = |key: &str| processor[key].as_array().map_or(&[][..], Vec::as_slice);
    match (processor["type"].as_str(), parts("single")) {
        (None | Some("ByteLevel"), _) | (Some("TemplateProcessing"), [_]) => Ok(false),
        (Some("TemplateProcessing"), [first, _])
            if bos.is_some_and(|bos| first["SpecialToken"]["id"] == bos) =>
        {
            Ok(true)
        }
        (Some("Sequence"), _) => {
            parts("processors").iter().try_fold(false, |any, each| Ok(any | adds_bos(each, bos)?))
        }
        _ => bail!("it adds other tokens to a text than one at its start; use a GGUF file"),
    }
}

impl Tokenizer {
    /// llama.cpp's name for the way that text is split. A guess would give other tokens silently.
    fn splitting(&self) -> Result<&'static str> {
        let only_merges = !self.model.ignore_merges;
        let is_plain = only_merges && self.normalizer.is_null();
        let splits_by = |pattern: &str, split: &Value, bytes: &Value| {
            split["pattern"]["Regex"] == pattern
                && bytes["type"] == "ByteLevel"
                && bytes["use_regex"] == false
        };
        let is_byte_level = |step: &Value| {
            step["type"] == "ByteLevel"
                && step["add_prefix_space"] == false
                && step["use_regex"] != false
        };
        let is_digits =
            |step: &Value| step["type"] == "Digits" && step["individual_digits"] == true;
        let steps = self.pre_tokenizer["pretokenizers"].as_array().map(Vec::as_slice);
        match steps {
            Some([first, second]) if is_plain && is_digits(first) && is_byte_level(second) => {
                Ok("smollm")
            }
            Some([split, bytes]) if only_merges && splits_by(QWEN_SPLITTING, split, bytes) => {
                Ok("qwen2")
            }
            // `smaug-bpe` and `llama-bpe` split alike, but only `llama-bpe` takes a word whole if
            // it is a token.
            Some([split, bytes])
                if self.normalizer.is_null() && splits_by(LLAMA3_SPLITTING, split, bytes) =>
            {
                Ok(if only_merges { "smaug-bpe" } else { "llama-bpe" })
            }
            None if is_plain && is_byte_level(&self.pre_tokenizer) => Ok("gpt-2"),
            _ => bail!(
                "it splits text as none of Llama 3, SmolLM, Qwen2 and GPT-2 does; use a GGUF file, or --engine candle"
            ),
        }
    }

    fn tokens(&self, size: usize) -> Result<(Vec<String>, Vec<i32>)> {
        ensure!(size <= MAX_TOKENS, "config.json has a vocab_size over {MAX_TOKENS}");
        let mut tokens: Vec<_> = (0..size).map(|id| (format!("[PAD{id}]"), UNUSED)).collect();
        let ordinary = self.model.vocab.iter().map(|(text, id)| (*id, text, NORMAL));
        let added = self.added_tokens.iter().map(|token| {
            (token.id, &token.content, if token.special { CONTROL } else { USER_DEFINED })
        });
        for (id, text, kind) in ordinary.chain(added) {
            let beyond =
                || format!("the token {text:?} has id {id}, beyond config.json's vocab_size");
            *tokens.get_mut(id).with_context(beyond)? = (text.clone(), kind);
        }
        Ok(tokens.into_iter().unzip())
    }
}
