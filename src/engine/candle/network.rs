//! Puts Candle's models behind one type. Each model appends to its cache, so a clone is a true fork.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::{llama, quantized_llama, qwen2, qwen3};
use serde_json::from_value;

use super::source::{Family, Source, read_gguf};
use crate::engine::Token;

#[derive(Clone)]
pub enum Network {
    Llama(llama::Llama, llama::Cache),
    Qwen2(qwen2::ModelForCausalLM),
    Qwen3(qwen3::ModelForCausalLM),
    QuantizedLlama(quantized_llama::ModelWeights),
}

impl Network {
    pub fn load(source: &Source, positions: usize, device: &Device) -> Result<Self> {
        let checkpoint = match source {
            Source::Safetensors(checkpoint) => checkpoint,
            Source::Gguf(path, _) => {
                let (content, mut file) = read_gguf(path)?;
                let model = quantized_llama::ModelWeights::from_gguf(content, &mut file, device)?;
                return Ok(Self::QuantizedLlama(model));
            }
        };
        let config = checkpoint.config.spelled_out(positions)?;
        // SAFETY: the files are mapped only while they are copied, and nothing here writes to them.
        let weights = unsafe {
            VarBuilder::from_mmaped_safetensors(&checkpoint.weight_files, DType::F32, device)?
        };
        Ok(match Family::of(checkpoint.config.architecture)? {
            Family::Qwen2 => {
                Self::Qwen2(qwen2::ModelForCausalLM::new(&from_value(config)?, weights)?)
            }
            Family::Qwen3 => {
                Self::Qwen3(qwen3::ModelForCausalLM::new(&from_value(config)?, weights)?)
            }
            Family::Llama => {
                let config = from_value::<llama::LlamaConfig>(config)?.into_config(false);
                Self::Llama(
                    llama::Llama::load(weights, &config)?,
                    llama::Cache::new(true, DType::F32, &config, device)?,
                )
            }
        })
    }

    /// Feeds tokens and returns the last one's logits. Copying those to the host waits for the device.
    pub fn forward(
        &mut self,
        tokens: &[Token],
        position: usize,
        device: &Device,
    ) -> Result<Vec<f32>> {
        let input = Tensor::new(tokens, device)?.unsqueeze(0)?;
        let logits = match self {
            Self::Llama(model, cache) => model.forward(&input, position, cache),
            Self::Qwen2(model) => model.forward(&input, position),
            Self::Qwen3(model) => model.forward(&input, position),
            Self::QuantizedLlama(model) => model.forward(&input, position),
        };
        Ok(logits?.flatten_all()?.to_vec1()?)
    }
}
