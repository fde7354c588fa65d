//! What a run would show its model, without running it.

use anyhow::{Context, Result};

use crate::{
    answer::ModelSpec,
    model::{TokenizerFiles, catalog, tokenizer},
    record::SuiteShape,
    run::Spool,
    worker::ModelProcess,
};

/// Finds what it takes to show and count a model's prompts.
pub fn tokenizer_of(model: &ModelSpec) -> Result<TokenizerFiles> {
    model.options.hardware.engine.build()?;
    TokenizerFiles::find(&model.weights, model.format())?
        .with_context(|| tokenizer::how_to_get(&model.weights))
}

pub struct Shaped {
    pub shape: SuiteShape,
    /// How many findings cannot be put to the model, and so are not in the shape.
    pub refused: usize,
}

pub fn shape(spool: &Spool, model: &ModelSpec) -> Result<Shaped> {
    let tokenizer = tokenizer_of(model)?;
    let setup = model.options.setup(&tokenizer.weights)?;
    let mut process = ModelProcess::load(&setup)?;
    let plan = process.plan(&*model.options.texts(spool)?, &|_| vec![1])?;
    let name = catalog::find(&model.weights.name, None).map_or("own model", |entry| &entry.name);
    let shape = SuiteShape::new(name.to_owned(), process.loaded.shared_tokens, plan.lengths);
    Ok(Shaped { shape, refused: plan.refused })
}
