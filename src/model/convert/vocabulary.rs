//! A byte-level BPE `tokenizer.json` and its chat template, as GGUF metadata.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::model::gguf::Metadata;

const MAX_TOKENS: usize = 1 << 24;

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

pub fn metadata(folder: &Path, size: usize) -> Result<Vec<(&'static str, Metadata)>> {
    let path = folder.join("tokenizer.json");
    let cannot_convert = || format!("cannot convert {}", path.display());
    let tokenizer: Tokenizer = super::read_json(&path)?;
    let splitting = tokenizer.splitting().with_context(cannot_convert)?;
    let (tokens, types) = tokenizer.tokens(size).with_context(cannot_convert)?;

    let settings_path = folder.join("tokenizer_config.json");
    let settings: Value = super::read_json(&settings_path)?;
    let id = |key: &str| {
        let text = settings[key].as_str().or(settings[key]["content"].as_str());
        let id = tokens.iter().position(|token| Some(token.as_str()) == text);
        id.map(|id| Metadata::Number(id as u32))
    };
    let end = id("eos_token")
        .with_context(|| format!("{} names no eos_token", settings_path.display()))?;
    let mut metadata = vec![
        ("tokenizer.ggml.model", Metadata::Text("gpt2".into())),
        ("tokenizer.ggml.pre", Metadata::Text(splitting.into())),
        ("tokenizer.ggml.add_bos_token", Metadata::Flag(false)),
        ("tokenizer.ggml.eos_token_id", end),
    ];
    metadata.extend(id("bos_token").map(|id| ("tokenizer.ggml.bos_token_id", id)));

    let template_path = folder.join("chat_template.jinja");
    let template = match template_path.exists() {
        true => Some(
            crate::suite::read_text(&template_path)
                .with_context(|| template_path.display().to_string())?,
        ),
        false => settings["chat_template"].as_str().map(String::from),
    };
    metadata.extend(template.map(|text| ("tokenizer.chat_template", Metadata::Text(text))));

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

impl Tokenizer {
    /// llama.cpp's name for the way that text is split. A guess would give other tokens silently.
    fn splitting(&self) -> Result<&'static str> {
        let adds_tokens =
            !self.post_processor.is_null() && self.post_processor["type"] != "ByteLevel";
        let is_plain = self.normalizer.is_null() && !adds_tokens && !self.model.ignore_merges;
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
            None if is_plain && is_byte_level(&self.pre_tokenizer) => Ok("gpt-2"),
            _ => bail!("it splits text as neither SmolLM nor GPT-2 does; use a GGUF file"),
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
