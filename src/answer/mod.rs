//! What can answer in a run. Each kind implements `run::Answerer` in a file of its own.
//!
//! An `AnswererSpec` is what the user asked for, and opening it gives the answerer: a `ModelAnswerer`,
//! learned words, a head, or a cascade around a model. `Recorded` holds answers that exist already,
//! such as a vendor's `replies`. A `ModelSpec` names a model and how it is asked.

pub mod audit;
mod cascade;
pub mod embedding;
mod learned;
mod model;
mod model_spec;
mod recorded;
pub mod replies;

use std::path::Path;

use anyhow::Result;

pub use cascade::After;
pub use learned::{segment_of_words, timed};
pub use model::ModelAnswerer;
pub use model_spec::{LoadedModel, ModelOptions, ModelSpec};
pub use recorded::{Recorded, Trained};

use self::{
    cascade::Cascade,
    learned::{HeadAnswerer, WordsAnswerer},
};
use crate::{
    record::Learned,
    run::{Answerer, FieldOrdering, Spool},
};

/// What is to triage the findings. Each kind holds only its own settings.
#[derive(Debug)]
pub enum AnswererSpec {
    Model(ModelSpec),
    Words(Box<Learned>),
    Head { learned: Box<Learned>, model: ModelSpec },
    Cascade { after: After, then: ModelSpec },
}

impl AnswererSpec {
    /// The model that runs on this machine, if any does.
    pub fn model(&self) -> Option<&ModelSpec> {
        match self {
            Self::Model(model) | Self::Head { model, .. } | Self::Cascade { then: model, .. } => {
                Some(model)
            }
            Self::Words(_) => None,
        }
    }

    pub fn learned(&self) -> Option<&Learned> {
        match self {
            Self::Words(learned) | Self::Head { learned, .. } => Some(learned),
            Self::Model(_) | Self::Cascade { .. } => None,
        }
    }

    pub fn field_ordering(&self) -> FieldOrdering {
        self.model().map(|model| model.options.field_ordering.clone()).unwrap_or_default()
    }

    /// The run of a cascade's first stage.
    pub fn first_stage(&self) -> Option<&Path> {
        match self {
            Self::Cascade { after, .. } => Some(&after.run),
            Self::Model(_) | Self::Words(_) | Self::Head { .. } => None,
        }
    }

    /// Finds the weights and reads a first stage, and starts no engine. Findings that an earlier night
    /// left have their own first stage, which `first_stage` then names.
    pub fn open(
        &self,
        spool: &Spool,
        first_stage: Option<&Path>,
    ) -> Result<Box<dyn Answerer + '_>> {
        Ok(match self {
            Self::Model(model) => Box::new(ModelAnswerer::open(model)?),
            Self::Words(learned) => Box::new(WordsAnswerer { learned }),
            Self::Head { learned, model } => Box::new(HeadAnswerer::open(learned, model)?),
            Self::Cascade { after, then } => {
                let then = Box::new(ModelAnswerer::open(then)?);
                let first = first_stage.unwrap_or(&after.run);
                Box::new(Cascade::open(first, after.unsure, then, spool)?)
            }
        })
    }
}
