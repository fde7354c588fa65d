//! Uses of a model that write no run: a benchmark, the self-test, an importance matrix, a preview of
//! the prompts, and what a run would need of a machine.
//!
//! Most take a `ModelOnFindings`, and each has a file of its own.

pub mod bench;
pub mod fitting;
pub mod imatrix;
pub mod preview;
pub mod remainder;
pub mod self_test;

use anyhow::Result;

use crate::{
    answer::{LoadedModel, ModelSpec},
    import::Selection,
    run::Spool,
};

#[derive(Debug)]
pub struct ModelOnFindings {
    pub model: ModelSpec,
    pub findings: Selection,
}

impl ModelOnFindings {
    /// The findings are read first, so that a fault in them does not wait for the weights.
    fn open(&self) -> Result<(Spool, LoadedModel)> {
        let options = &self.model.options;
        options.hardware.engine.build()?;
        let spool = Spool::read(&self.findings, &options.field_ordering)?.ensure_filled()?;
        Ok((spool, self.model.load()?))
    }
}
