//! All that `learn` does: it learns from the labels, and writes a run whose answers had no help from their own labels.
//!
//! A `Training` says how. `Notes` are taken as the findings are read, and a `Survey` says how they are
//! scored and which are kept back. `precedent` learns patterns, and `classifier` learns weights on what `Encoded`
//! holds: the findings' words, or a model's states.

mod classifier;
mod features;
mod notes;
mod precedent;
mod state_cache;
mod survey;

use std::path::Path;

use anyhow::{Context, Result};

use self::{
    notes::{ClassifierNotes, Notes},
    survey::Survey,
};
use crate::{
    answer::ModelSpec,
    import::Selection,
    learn::TopFeatures,
    machine::Seal,
    precedent::Listed,
    record::{Destination, StoredRun},
    run::{Folder, RunOptions, execute},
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
    let (spool, notes, for_classifier) = Notes::read(training)?;
    let survey = Survey::of(&spool, notes, training)
        .with_context(|| format!("cannot learn from {}", spool.name))?;
    Destination::ensure_usable(out)?;
    let (recorded, lessons) = if survey.is_for_precedent {
        precedent::learn(survey, out, seal)?
    } else {
        let notes = match for_classifier {
            Some(notes) => notes,
            None => ClassifierNotes::of_words(&spool, &training.findings.import.keep_fields)?,
        };
        classifier::learn(survey, notes, &spool, training, out, seal)?
    };
    let run = execute(spool, &recorded, &RunOptions::default(), Folder::named(out), seal)?;
    Ok(TrainingRun { run, lessons })
}
