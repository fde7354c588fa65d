//! What a run would show its model, without running it.

use anyhow::Result;

use crate::{
    model::{Spec, catalog},
    record::SuiteShape,
    run::Spool,
    task::{Question, Shown},
    worker::{ModelProcess, Setup},
};

/// Visits each question with its prompt in the model's own format, or with why it has none.
pub fn for_each_prompt(
    spool: &Spool,
    setup: &Setup,
    mut visit: impl FnMut(&Question, Result<Shown, String>) -> Result<()>,
) -> Result<()> {
    let mut process = ModelProcess::load(setup)?;
    for question in spool.questions(1)? {
        let question = question?;
        visit(&question, process.show(&question)?)?;
    }
    Ok(())
}

pub struct Shaped {
    pub shape: SuiteShape,
    /// How many findings cannot be put to the model, and so are not in the shape.
    pub refused: usize,
}

pub fn shape(spool: &Spool, setup: &Setup, model: &Spec) -> Result<Shaped> {
    let mut process = ModelProcess::load(setup)?;
    let plan = process.plan(spool.texts()?, &|_| vec![1])?;
    let name = catalog::find(&model.name, None).map_or("own model", |entry| &entry.name);
    let shape = SuiteShape::new(name.to_owned(), process.loaded.shared_tokens, plan.lengths);
    Ok(Shaped { shape, refused: plan.refused })
}
