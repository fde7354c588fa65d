//! The Llama architecture: its settings, and where each tensor goes in a GGUF file.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::safetensors::Stored;
use crate::model::gguf::Metadata;

#[derive(Deserialize)]
pub struct Config {
    pub vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u16,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    /// Where newer versions of `transformers` put the RoPE settings.
    rope_parameters: Option<Rope>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f32>,
}

pub struct Placed {
    pub stored: Stored,
    pub name: String,
    /// For Q and K, the rows of one head: llama.cpp rotates adjacent pairs, `transformers` halves.
    pub interleave_rows: Option<usize>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let json: Value = super::read_json(path)?;
        Self::check(json).with_context(|| format!("cannot convert {}", path.display()))
    }

    fn check(json: Value) -> Result<Self> {
        let kind = &json["model_type"];
        ensure!(
            kind == "llama",
            "its model_type is {kind}; only \"llama\" converts, so use a GGUF file"
        );
        let plain = [
            ("/hidden_act", Value::from("silu")),
            ("/attention_bias", false.into()),
            ("/mlp_bias", false.into()),
            ("/rope_interleaved", false.into()),
            ("/rope_scaling", Value::Null),
            ("/rope_parameters/rope_type", "default".into()),
            ("/quantization_config", Value::Null),
        ];
        for (key, usual) in plain {
            if let Some(value) =
                json.pointer(key).filter(|value| !value.is_null() && **value != usual)
            {
                bail!(
                    "{} is {value}, which the converter does not carry over; use a GGUF file",
                    &key[1..]
                );
            }
        }
        let config: Self = serde_json::from_value(json)?;
        ensure!(
            config.num_attention_heads > 0
                && config.head_size() > 0
                && config.head_size().is_multiple_of(2),
            "its attention heads have no even size"
        );
        Ok(config)
    }

    fn head_size(&self) -> u32 {
        self.head_dim.unwrap_or_else(|| self.hidden_size / self.num_attention_heads)
    }

    fn key_heads(&self) -> u32 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn metadata(&self) -> Vec<(&'static str, Metadata)> {
        use Metadata::{Float, Number, Text};
        let theta =
            self.rope_parameters.as_ref().and_then(|rope| rope.rope_theta).or(self.rope_theta);
        vec![
            ("general.architecture", Text("llama".into())),
            ("llama.vocab_size", Number(self.vocab_size)),
            ("llama.context_length", Number(self.max_position_embeddings)),
            ("llama.embedding_length", Number(self.hidden_size)),
            ("llama.feed_forward_length", Number(self.intermediate_size)),
            ("llama.block_count", Number(self.num_hidden_layers.into())),
            ("llama.attention.head_count", Number(self.num_attention_heads)),
            ("llama.attention.head_count_kv", Number(self.key_heads())),
            ("llama.attention.key_length", Number(self.head_size())),
            ("llama.attention.value_length", Number(self.head_size())),
            ("llama.attention.layer_norm_rms_epsilon", Float(self.rms_norm_eps)),
            ("llama.rope.dimension_count", Number(self.head_size())),
            ("llama.rope.freq_base", Float(theta.unwrap_or(10_000.0))),
        ]
    }

    /// Gives every tensor its GGUF name. One that is missing, misshapen or unknown is an error.
    pub fn place(&self, stored: Vec<Stored>) -> Result<Vec<Placed>> {
        let mut stored: BTreeMap<_, _> =
            stored.into_iter().map(|tensor| (tensor.name.clone(), tensor)).collect();
        let mut placed = Vec::new();
        for (from, to, shape) in self.layout() {
            let name = format!("{from}.weight");
            let tensor =
                stored.remove(&name).with_context(|| format!("the tensor {name:?} is missing"))?;
            ensure!(
                tensor.shape == shape,
                "the tensor {name:?} is {:?}, and config.json implies {shape:?}",
                tensor.shape
            );
            ensure!(!shape.contains(&0), "the tensor {name:?} is empty");
            let is_rotated = to.ends_with("attn_q") || to.ends_with("attn_k");
            let interleave_rows = is_rotated.then_some(self.head_size() as usize);
            placed.push(Placed { stored: tensor, name: format!("{to}.weight"), interleave_rows });
        }
        // Both are copies: of the embeddings where they are tied, and of what RoPE computes.
        stored.retain(|name, _| name != "lm_head.weight" && !name.ends_with("rotary_emb.inv_freq"));
        if let Some(name) = stored.keys().next() {
            bail!("the tensor {name:?} has no place in a Llama model");
        }
        Ok(placed)
    }

    fn layout(&self) -> Vec<(String, String, Vec<u64>)> {
        let [tokens, hidden, inner, head] =
            [self.vocab_size, self.hidden_size, self.intermediate_size, self.head_size()]
                .map(u64::from);
        let (queries, keys) =
            (head * u64::from(self.num_attention_heads), head * u64::from(self.key_heads()));
        let mut layout = vec![
            ("model.embed_tokens".into(), "token_embd".into(), vec![tokens, hidden]),
            ("model.norm".into(), "output_norm".into(), vec![hidden]),
        ];
        if !self.tie_word_embeddings {
            layout.push(("lm_head".into(), "output".into(), vec![tokens, hidden]));
        }
        let block = [
            ("input_layernorm", "attn_norm", vec![hidden]),
            ("self_attn.q_proj", "attn_q", vec![queries, hidden]),
            ("self_attn.k_proj", "attn_k", vec![keys, hidden]),
            ("self_attn.v_proj", "attn_v", vec![keys, hidden]),
            ("self_attn.o_proj", "attn_output", vec![hidden, queries]),
            ("post_attention_layernorm", "ffn_norm", vec![hidden]),
            ("mlp.gate_proj", "ffn_gate", vec![inner, hidden]),
            ("mlp.up_proj", "ffn_up", vec![inner, hidden]),
            ("mlp.down_proj", "ffn_down", vec![hidden, inner]),
        ];
        for layer in 0..self.num_hidden_layers {
            layout.extend(block.iter().map(|(from, to, shape)| {
                (format!("model.layers.{layer}.{from}"), format!("blk.{layer}.{to}"), shape.clone())
            }));
        }
        layout
    }
}
