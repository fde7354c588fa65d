//! An importance matrix from findings, as they are prompted.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::{
    Request,
    launch::{cannot_run, load},
    worker::{Event, Instruction},
};
use crate::{progress::Progress, suite::Marks};

#[derive(Serialize)]
pub struct Made {
    pub findings: usize,
    pub tokens: usize,
}

/// Writes it to `to`, which is a scratch file.
pub fn make(request: &Request, to: &Path) -> Result<Made> {
    let spool = request.spool()?;
    let (_, setup) = request.load()?;
    let mut marks = Marks::default();
    spool.for_each_finding(|finding| {
        marks.add(&finding);
        Ok(())
    })?;
    let questions: Vec<_> = spool.questions(|_| vec![1])?.collect::<Result<_>>()?;
    let (findings, mut worker) = (questions.len(), load(&setup)?.0);
    let mut progress = Progress::of_items("Reading", "findings", 0, findings);
    worker.send(&Instruction::SumColumns {
        questions,
        marks: serde_json::to_string(&marks)?,
        to: to.into(),
    });
    loop {
        match worker.poll().with_context(|| cannot_run(&setup))? {
            None => {}
            Some(Event::Admitted) => progress.advance(1),
            Some(Event::Summed { tokens }) => return Ok(Made { findings, tokens }),
            Some(other) => bail!("the worker sent {other:?} out of turn"),
        }
    }
}
