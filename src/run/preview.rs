//! What a run would show its model, without running it.

use anyhow::{Result, bail};

use super::{
    Request,
    launch::{load, reload},
    plan::Plan,
    spool::Spool,
    texts::Texts,
    worker::{Event, Instruction},
};
use crate::{
    import::Selection,
    model::catalog,
    record::{Layout, SuiteShape},
    task::{Question, Shown},
};

/// Says whether the input was read whole.
pub fn for_each_question(
    suite: &Selection,
    limit: Option<usize>,
    layout: Layout,
    mut visit: impl FnMut(Question) -> Result<()>,
) -> Result<bool> {
    let spool = Spool::of_new(suite, limit, layout == Layout::Lean, &mut |_| Ok(true))?;
    spool.questions(|_| vec![1])?.try_for_each(|question| visit(question?))?;
    Ok(spool.unread.is_empty())
}

/// The same, with each question's prompt in the model's own format, or with why it has none.
pub fn for_each_prompt(
    request: &Request,
    mut visit: impl FnMut(&Question, Result<Shown, String>) -> Result<()>,
) -> Result<bool> {
    let (spool, _, setup) = request.prepare()?;
    let mut worker = load(&setup)?.0;
    spool.questions(|_| vec![1])?.try_for_each(|question| {
        let question = question?;
        match worker.call(&Instruction::Show(question.clone())) {
            Ok(Event::Shown(shown)) => visit(&question, shown),
            Ok(other) => bail!("the worker sent {other:?} out of turn"),
            Err(died) => {
                worker = reload(&setup)?;
                visit(&question, Err(died.to_string()))
            }
        }
    })?;
    Ok(spool.unread.is_empty())
}

/// Also gives how many findings the model cannot be asked, and whether the input was read whole.
pub fn shape(request: &Request) -> Result<(SuiteShape, usize, bool)> {
    let (spool, _, setup) = request.prepare()?;
    let texts = Texts::of(spool.questions(|_| vec![1])?)?.sorted()?;
    let (counted, plan) = Plan::new(&setup, load(&setup)?, &texts, &|_| vec![1])?;
    let model =
        catalog::find(&request.model()?.name, None).map_or("own model", |entry| &entry.name);
    let refused = texts.entries.len() - plan.lengths.len();
    Ok((
        SuiteShape::new(model.to_owned(), counted.loaded.shared_tokens, plan.lengths),
        refused,
        spool.unread.is_empty(),
    ))
}
