//! What stands in the place of an engine that the build leaves out.
#![allow(dead_code, clippy::duplicate_mod)]

use std::{path::Path, sync::Arc};

use anyhow::{Result, bail};

use super::{Hardware, KernelChecks, Model, Survey, Tokenizer};
use crate::model::{ImportanceMatrix, Quantization};

const REMEDY: &str = "this build lacks that engine; build airgauge with its default features";

pub fn build() -> Result<String> {
    bail!(REMEDY)
}

pub fn open(_: &Path, _: &Hardware) -> Result<Box<dyn Model>> {
    bail!(REMEDY)
}

pub fn load_vocabulary(_: &Path) -> Result<Arc<dyn Tokenizer>> {
    bail!(REMEDY)
}

pub fn quantize(_: &Path, _: &Path, _: Quantization, _: Option<&ImportanceMatrix>) -> Result<()> {
    bail!(REMEDY)
}

pub fn check_kernels() -> Result<Option<KernelChecks>> {
    bail!(REMEDY)
}

pub fn survey() -> Result<Survey> {
    bail!(REMEDY)
}
