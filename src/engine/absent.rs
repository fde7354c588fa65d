//! What a build without llama.cpp answers.

use std::{path::Path, sync::Arc};

use anyhow::{Result, bail};

use super::{Device, Model, Tokenizer};
use crate::model::Quantization;

const REMEDY: &str = "this build has no engine; build airgauge with its default features";

pub fn build() -> Result<String> {
    bail!(REMEDY)
}

pub fn load(_: &Path, _: Device, _: usize) -> Result<Box<dyn Model>> {
    bail!(REMEDY)
}

pub fn quantize(_: &Path, _: &Path, _: Quantization) -> Result<()> {
    bail!(REMEDY)
}

pub fn load_vocabulary(_: &Path) -> Result<Arc<dyn Tokenizer>> {
    bail!(REMEDY)
}
