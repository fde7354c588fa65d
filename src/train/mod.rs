//! All that `learn` does: it learns from the labels, and writes a run whose answers had no help from their own labels.
//!
//! A `Training` says how. A `Survey` is what is known of the findings beside their text, and which of
//! them are kept back. `precedent` learns patterns, and `classifier` learns weights on what `Encoded`
//! holds: the findings' words, or a model's states.

mod classifier;
mod features;
mod precedent;
mod state_cache;
mod survey;

use std::path::Path;

use anyhow::{Context, Result};

use self::survey::{Notes, Survey};
use crate::{
    answer::ModelSpec,
    import::Selection,
    learn::TopFeatures,
    machine::Seal,
    precedent::Listed,
    record::{Destination, StoredRun},
    run::{FieldOrdering, Folder, RunOptions, execute},
    score::HoldOut,
};

#[derive(Debug)]
pub struct Training {
    pub findings: Selection,
    /// If none is given, it is precedent where the findings have times and rules, and otherwise words.
    pub method: Option<Method>,
    /// If none is given, the findings are replayed where they have times.
    pub hold_out: Option<HoldOut>,
    /// The share of the findings that is kept back.
    pub reserve: f64,
    pub seed: u64,
}

#[derive(Debug)]
pub enum Method {
    Precedent,
    Classifier(Encoder),
}

/// What turns a finding into features.
#[derive(Debug)]
pub enum Encoder {
    Words,
    /// A model's state after this layer or, if none is given, after the best of several.
    States {
        model: Box<ModelSpec>,
        layer: Option<usize>,
    },
}

/// What a person can check of what was learned.
pub enum Lessons {
    Patterns(Vec<Listed>),
    /// The words and fields that weigh most.
    Words(TopFeatures),
    /// A head's weights say nothing to a person.
    Nothing,
}

pub struct TrainingRun {
    pub run: StoredRun,
    pub lessons: Lessons,
}

pub fn train(training: &Training, out: &Path, seal: &Seal) -> Result<TrainingRun> {
    let ordering = match &training.method {
        Some(Method::Classifier(Encoder::States { model, .. })) => {
            model.options.field_ordering.clone()
        }
        _ => FieldOrdering::None,
    };
    let (spool, notes) = Notes::read(&training.findings, &ordering)?;
    let survey = Survey::of(&spool, notes, training)
        .with_context(|| format!("cannot learn from {}", spool.name))?;
    Destination::ensure_usable(out)?;
    let (recorded, lessons) = match &training.method {
        _ if survey.is_for_precedent => precedent::learn(survey, out, seal)?,
        Some(Method::Classifier(encoder)) => {
            classifier::learn(survey, &spool, training, encoder, out, seal)?
        }
        _ => classifier::learn(survey, &spool, training, &Encoder::Words, out, seal)?,
    };
    let run = execute(spool, &recorded, &RunOptions::default(), Folder::named(out), seal)?;
    Ok(TrainingRun { run, lessons })
}
