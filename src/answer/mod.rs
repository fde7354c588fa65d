//! What can answer in a run. Each kind implements `run::Answerer` in a file of its own.
//!
//! An `AnswererSpec` is what the user asked for, and opening it gives the answerer: a `ModelAnswerer`,
//! precedent, learned words, a head, or a cascade around a model. `Recorded` holds answers that exist already,
//! such as a vendor's `replies`. A `ModelSpec` names a model and how it is asked.

pub mod audit;
mod cascade;
pub mod embedding;
mod learned;
mod model;
mod model_spec;
mod precedent;
mod recorded;
pub mod replies;

use std::path::Path;

use anyhow::Result;

pub use cascade::After;
pub use learned::{of_unseen_rule, segment_of_words, segment_without_model, timed};
pub use model::ModelAnswerer;
pub use model_spec::{LoadedModel, ModelOptions, ModelSpec};
pub use precedent::{PrecedentAnswerer, record_of_standing};
pub use recorded::{Recorded, Trained};

use self::{
    cascade::Cascade,
    learned::{HeadAnswerer, WordsAnswerer},
};
use crate::{
    record::{Learned, LearnedPrecedents},
    run::{Answerer, FieldOrdering, Spool},
    suite::Recipe,
};

/// What is to triage the findings. Each kind holds only its own settings.
#[derive(Debug)]
pub enum AnswererSpec {
    Model(ModelSpec),
    Precedent {
        learned: Box<LearnedPrecedents>,
        /// A precedent lapses after so many days.
        days: u16,
        /// The model that reads what has no precedent.
        then: Option<ModelSpec>,
    },
    Words(Box<Learned>),
    Head {
        learned: Box<Learned>,
        model: ModelSpec,
    },
    Cascade {
        after: After,
        then: ModelSpec,
    },
}

impl AnswererSpec {
    /// The model that runs on this machine, if any does.
    pub fn model(&self) -> Option<&ModelSpec> {
        match self {
            Self::Model(model) | Self::Head { model, .. } | Self::Cascade { then: model, .. } => {
                Some(model)
            }
            Self::Precedent { then, .. } => then.as_ref(),
            Self::Words(_) => None,
        }
    }

    /// How the findings that it learned from were read.
    pub fn recipe(&self) -> Option<&Recipe> {
        match self {
            Self::Precedent { learned, .. } => learned.site.recipe.as_ref(),
            Self::Words(learned) | Self::Head { learned, .. } => learned.classifier.recipe.as_ref(),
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
            Self::Model(_) | Self::Precedent { .. } | Self::Words(_) | Self::Head { .. } => None,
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
            Self::Precedent { learned, days, then } => {
                let precedent = PrecedentAnswerer::open(learned, *days, spool)?;
                match then {
                    Some(model) => Box::new(Cascade::after_precedent(
                        &precedent,
                        Box::new(ModelAnswerer::open(model)?),
                        spool,
                    )?),
                    None => Box::new(precedent),
                }
            }
            Self::Words(learned) => Box::new(WordsAnswerer { learned }),
            Self::Head { learned, model } => Box::new(HeadAnswerer::open(learned, model)?),
            Self::Cascade { after, then } => {
                let then = Box::new(ModelAnswerer::open(then)?);
                let first = first_stage.unwrap_or(&after.run);
                Box::new(Cascade::after_run(first, after.unsure, then, spool)?)
            }
        })
    }
}
