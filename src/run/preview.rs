//! What a run would show its model, without running it.

use anyhow::{Context, Result, bail};

use super::{
    Plan, obtain,
    spool::{Spool, questions},
    worker::{Event, Request, Worker},
};
use crate::{
    suite::Selection,
    task::{Question, Shown},
};

pub fn for_each_question(
    suite: &Selection,
    limit: Option<usize>,
    mut visit: impl FnMut(Question) -> Result<()>,
) -> Result<()> {
    let spool = Spool::new(suite, limit)?;
    questions(spool.text()?, |_| vec![1]).try_for_each(|question| visit(question?))
}

/// Visits each question with its prompt in the model's own format, or with why it has none.
pub fn for_each_prompt(
    plan: &Plan,
    mut visit: impl FnMut(&Question, Result<Shown, String>) -> Result<()>,
) -> Result<()> {
    let weights = obtain(&plan.model)?;
    let load = Request::LoadVocabulary(Box::new(plan.setup(&weights)?));
    let start = || {
        let mut worker = Worker::spawn()?;
        worker
            .call(&load)
            .map(|_| worker)
            .with_context(|| format!("cannot use {}", weights.path.display()))
    };
    let mut worker = start()?;
    for_each_question(&plan.suite, plan.settings.limit, |question| {
        match worker.call(&Request::Show(question.clone())) {
            Ok(Event::Shown(shown)) => visit(&question, shown),
            Ok(other) => bail!("the worker sent {other:?} out of turn"),
            Err(died) => {
                worker = start()?;
                visit(&question, Err(died.to_string()))
            }
        }
    })
}
