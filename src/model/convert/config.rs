//! The Llama, Qwen2 and Qwen3 architectures: their settings, and where each tensor goes in a GGUF file.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::safetensors::Stored;
use crate::model::gguf::Metadata;

#[derive(Deserialize)]
pub struct Config {
    pub model_type: String,
    pub vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    pub num_hidden_layers: u16,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    pub max_position_embeddings: u32,
    rms_norm_eps: f64,
    rope_theta: Option<f64>,
    /// Llama 3's. Any other kind is refused.
    rope_scaling: Option<Value>,
    /// Where newer versions of `transformers` put the RoPE settings.
    rope_parameters: Option<Value>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

pub struct Placed {
    pub stored: Stored,
    pub name: String,
    /// For Llama's Q and K, the rows of one head: llama.cpp rotates adjacent pairs, `transformers` halves.
    pub interleave_rows: Option<usize>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let json: Value = super::read_json(path)?;
        Self::check(json).with_context(|| format!("cannot use {}", path.display()))
    }

    fn check(json: Value) -> Result<Self> {
        let kind = &json["model_type"];
        ensure!(
            ["llama", "qwen2", "qwen3"].iter().any(|known| kind == known),
            "its model_type is {kind}, and only llama, qwen2 and qwen3 safetensors are read; use a GGUF file with --engine llama-cpp"
        );
        let plain = [
            ("/hidden_act", Value::from("silu")),
            ("/attention_bias", false.into()),
            ("/mlp_bias", false.into()),
            ("/rope_interleaved", false.into()),
            ("/use_sliding_window", false.into()),
            ("/partial_rotary_factor", 1.0.into()),
            ("/quantization_config", Value::Null),
        ];
        for (key, usual) in plain {
            if let Some(value) =
                json.pointer(key).filter(|value| !value.is_null() && **value != usual)
            {
                bail!(
                    "{} is {value}, which airgauge does not carry over; use a GGUF file with --engine llama-cpp",
                    &key[1..]
                );
            }
        }
        let mut config: Self = serde_json::from_value(json)?;
        let rope = config.rope_scaling.take().or(config.rope_parameters.clone());
        config.rope_scaling = rope.filter(|rope| rope["rope_type"] != "default");
        if let Some(scaling) = &config.rope_scaling {
            ensure!(
                config.model_type == "llama" && scaling["rope_type"] == "llama3",
                "rope_scaling is {scaling}, which airgauge does not carry over; use a GGUF file with --engine llama-cpp"
            );
        }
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

    fn rope_theta(&self) -> f64 {
        let newer = self.rope_parameters.as_ref().and_then(|rope| rope["rope_theta"].as_f64());
        newer.or(self.rope_theta).unwrap_or(10_000.0)
    }

    pub fn metadata(&self) -> Result<Vec<(String, Metadata)>> {
        use Metadata::{Float, Number, Text};
        ensure!(
            self.rope_scaling.is_none(),
            "its rope_scaling does not convert; use a GGUF file, or --engine candle"
        );
        let settings = [
            ("vocab_size", Number(self.vocab_size)),
            ("context_length", Number(self.max_position_embeddings)),
            ("embedding_length", Number(self.hidden_size)),
            ("feed_forward_length", Number(self.intermediate_size)),
            ("block_count", Number(self.num_hidden_layers.into())),
            ("attention.head_count", Number(self.num_attention_heads)),
            ("attention.head_count_kv", Number(self.key_heads())),
            ("attention.key_length", Number(self.head_size())),
            ("attention.value_length", Number(self.head_size())),
            ("attention.layer_norm_rms_epsilon", Float(self.rms_norm_eps as f32)),
            ("rope.dimension_count", Number(self.head_size())),
            ("rope.freq_base", Float(self.rope_theta() as f32)),
        ];
        let settings = settings.map(|(key, value)| (format!("{}.{key}", self.model_type), value));
        Ok([("general.architecture".to_owned(), Text(self.model_type.clone()))]
            .into_iter()
            .chain(settings)
            .collect())
    }

    /// The settings with every default spelled out, as Candle's models read them.
    pub fn spelled_out(&self, positions: usize) -> Result<Value> {
        ensure!(
            self.model_type == "qwen3"
                || self.head_size() == self.hidden_size / self.num_attention_heads,
            "Candle ignores this model's head_dim; use --engine llama-cpp"
        );
        Ok(json!({
            "vocab_size": self.vocab_size,
            "hidden_size": self.hidden_size,
            "intermediate_size": self.intermediate_size,
            "num_hidden_layers": self.num_hidden_layers,
            "num_attention_heads": self.num_attention_heads,
            "num_key_value_heads": self.key_heads(),
            "head_dim": self.head_size(),
            "max_position_embeddings": positions,
            "rms_norm_eps": self.rms_norm_eps,
            "rope_theta": self.rope_theta(),
            "rope_scaling": self.rope_scaling,
            "tie_word_embeddings": self.tie_word_embeddings,
            "hidden_act": "silu",
            "attention_bias": false,
            // Candle's Qwen2 applies its window even when that is switched off.
            "use_sliding_window": false,
            "sliding_window": positions,
            "max_window_layers": self.num_hidden_layers,
        }))
    }

    /// The elements of keys and values that one token leaves in the cache.
    pub fn cached_per_token(&self) -> u64 {
        2 * u64::from(self.num_hidden_layers)
            * u64::from(self.key_heads())
            * u64::from(self.head_size())
    }

    /// Gives every tensor its GGUF name. One that is missing, misshapen or unknown is an error.
    pub fn place(&self, stored: Vec<Stored>) -> Result<Vec<Placed>> {
        let mut stored: BTreeMap<_, _> =
            stored.into_iter().map(|tensor| (tensor.name.clone(), tensor)).collect();
        let mut placed = Vec::new();
        for (name, to, shape) in self.layout() {
            let tensor =
                stored.remove(&name).with_context(|| format!("the tensor {name:?} is missing"))?;
            ensure!(
                tensor.shape == shape,
                "the tensor {name:?} is {:?}, and config.json implies {shape:?}",
                tensor.shape
            );
            ensure!(!shape.contains(&0), "the tensor {name:?} is empty");
            let is_rotated =
                self.model_type == "llama" && (to.contains("attn_q") || to.contains("attn_k"));
            let interleave_rows = is_rotated.then_some(self.head_size() as usize);
            placed.push(Placed { stored: tensor, name: to, interleave_rows });
        }
        // Both are copies: of the embeddings where they are tied, and of what RoPE computes.
        stored.retain(|name, _| name != "lm_head.weight" && !name.ends_with("rotary_emb.inv_freq"));
        if let Some(name) = stored.keys().next() {
            bail!("the tensor {name:?} has no place in a {} model", self.model_type);
        }
        Ok(placed)
    }

    /// Each tensor's name in safetensors and in GGUF, and its shape.
    pub fn layout(&self) -> Vec<(String, String, Vec<u64>)> {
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
        let mut block = vec![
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
        match self.model_type.as_str() {
            "qwen2" => block.extend([
                ("self_attn.q_proj.bias", "attn_q.bias", vec![queries]),
                ("self_attn.k_proj.bias", "attn_k.bias", vec![keys]),
                ("self_attn.v_proj.bias", "attn_v.bias", vec![keys]),
            ]),
            "qwen3" => block.extend([
                ("self_attn.q_norm", "attn_q_norm", vec![head]),
                ("self_attn.k_norm", "attn_k_norm", vec![head]),
            ]),
            _ => {}
        }
        for layer in 0..self.num_hidden_layers {
            layout.extend(block.iter().map(|(from, to, shape)| {
                (format!("model.layers.{layer}.{from}"), format!("blk.{layer}.{to}"), shape.clone())
            }));
        }
        let in_full = |name: String| if name.ends_with(".bias") { name } else { name + ".weight" };
        layout.into_iter().map(|(from, to, shape)| (in_full(from), in_full(to), shape)).collect()
    }
}
