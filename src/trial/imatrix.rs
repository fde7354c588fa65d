//! An importance matrix from findings, as they are prompted.

use std::path::Path;

use anyhow::Result;

use super::ModelOnFindings;
use crate::{suite::Marks, worker::ModelProcess};

pub struct Made {
    pub findings: usize,
    pub tokens: usize,
}

/// Writes the matrix to `to`, which is a scratch file.
pub fn make(work: &ModelOnFindings, to: &Path) -> Result<Made> {
    let engine = work.model.options.hardware.engine;
    engine.ensure_able("making a matrix", |abilities| abilities.makes_matrices)?;
    let (spool, model) = work.open()?;
    let mut marks = Marks::default();
    for finding in spool.findings()? {
        marks.add(&finding?);
    }
    let questions: Vec<_> = spool.questions(1)?.collect::<Result<_>>()?;
    let findings = questions.len();
    let process = ModelProcess::load(&model.setup)?;
    let tokens = process.make_matrix(questions, serde_json::to_string(&marks)?, to)?;
    Ok(Made { findings, tokens })
}
