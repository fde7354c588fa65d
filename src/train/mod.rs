//! All that `learn` does: it trains a classifier on the labels, and writes a run of answers that are out of fold.
//!
//! A `Training` says how. The `Split` divides the findings into those that teach and those that are
//! kept back, and `Encoded` holds them as words or as a model's states.

mod features;
mod split;
mod state_cache;

use std::{collections::HashMap, path::Path, time::Instant};

use anyhow::{Result, ensure};

use self::{features::Encoded, split::Split};
use crate::{
    answer::{ModelSpec, Recorded, Trained},
    import::Selection,
    learn::{CrossValidation, Model, TopFeatures},
    machine::Seal,
    record::{Classifier, Destination, Exposure, Learned, StoredRun},
    run::{FieldOrdering, Folder, RunOptions, Spool, execute},
    score::{Folds, HoldOut},
    suite::Answer,
};

#[derive(Debug)]
pub struct Training {
    pub findings: Selection,
    pub encoder: Encoder,
    pub hold_out: HoldOut,
    /// The share of the cases that is kept back.
    pub reserve: f64,
    pub seed: u64,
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

pub struct TrainingRun {
    pub run: StoredRun,
    /// The words and fields that weigh most. A head has none.
    pub top_features: Option<TopFeatures>,
}

/// What one finding's answer is, and what its label had to do with that.
struct Outcome {
    /// A finding that could not be read has no answer.
    answer: Option<Answer>,
    exposure: Exposure,
}

pub fn train(training: &Training, out: &Path, seal: &Seal) -> Result<TrainingRun> {
    let ordering = match &training.encoder {
        Encoder::Words => FieldOrdering::None,
        Encoder::States { model, .. } => model.options.field_ordering.clone(),
    };
    let spool = Spool::read(&training.findings, &ordering)?.ensure_filled()?;
    let split = Split::of(&spool, training)?;
    Destination::ensure_usable(out)?;
    let kept_fields = training.findings.import.keep_fields.clone();
    let encoded = match &training.encoder {
        Encoder::Words => Encoded::as_words(&spool, &kept_fields)?,
        Encoder::States { model, layer } => {
            Encoded::as_states(&spool, &kept_fields, model, *layer, seal)?
        }
    };

    eprintln!("Learning, and testing it fold by fold");
    let began = Instant::now();
    let validation = CrossValidation {
        folds: Folds::new(&split.labels, split.seconds.clone(), training.seed),
        vectors: &encoded.vectors,
        features: encoded.features(),
    };
    let mut validated = validation.validate_with_curve(&split.open, training.hold_out)?;
    ensure!(
        validated.folds > 0,
        "the labelled findings are all of one time, so none is later than another"
    );
    let mut learning = split.summarise(&validation, &validated, training.hold_out)?;
    let mut model = validation.train(&split.open, training.hold_out)?;
    let outcomes = outcomes(&split, &validation, std::mem::take(&mut validated.answers), &model);
    let top_features = match encoded.vocabulary() {
        Some(vocabulary) => Some(split.influence(&spool, vocabulary, &model)?.top_features()),
        None => None,
    };
    let training_s = began.elapsed().as_secs_f64();

    let columns = model.renumber();
    let mut classifier = Classifier {
        model,
        words: Vec::new(),
        head: None,
        kept_fields,
        recipe: split.recipe.clone(),
        rules: split.taught().filter_map(|label| label.rule).collect(),
        taught: split.marks(&spool)?,
    };
    let mut segment = encoded.complete(&mut classifier, &columns, seal)?;
    segment.load_s += training_s;
    learning.layer = classifier.head.as_ref().map(|head| head.layer);

    let mut records = Vec::new();
    let mut exposures = HashMap::new();
    for (place, Outcome { answer, exposure }) in outcomes.into_iter().enumerate() {
        let label = &split.labels[place];
        let mut record = encoded.record(place, answer);
        record.unseen_rule = match exposure {
            Exposure::OutOfFold => validated.unseen_rules.contains(&place),
            _ => label.rule.is_some_and(|rule| !classifier.rules.contains(&rule)),
        };
        records.push(record);
        exposures.insert(label.id.clone(), exposure);
    }

    let learned = Learned::new(classifier, out)?;
    let reader = learned.classifier.head.as_ref().map(|head| &head.reader);
    let id = learned.answerer(Some(training.hold_out), reader);
    let mut recorded = Recorded::new(id, &learned.name(), segment, records);
    recorded.trained =
        Some(Trained { learned, learning, exposures, matrix: encoded.into_matrix() });
    let run = execute(spool, &recorded, &RunOptions::default(), Folder::named(out), seal)?;
    Ok(TrainingRun { run, top_features })
}

/// A finding keeps the answer of its fold. One that is in no fold is answered by the final `model`.
fn outcomes(
    split: &Split,
    validation: &CrossValidation,
    of_folds: Vec<(usize, Answer)>,
    model: &Model,
) -> Vec<Outcome> {
    let mut of_folds: HashMap<usize, Answer> = of_folds.into_iter().collect();
    let outcome = |place: usize| {
        let of_fold = of_folds.remove(&place);
        let exposure = if split.is_reserved(place) {
            Exposure::Reserved
        } else if of_fold.is_some() || validation.vectors[place].is_none() {
            Exposure::OutOfFold
        } else {
            Exposure::Taught
        };
        Outcome { answer: of_fold.or_else(|| validation.answer(model, place)), exposure }
    };
    (0..split.labels.len()).map(outcome).collect()
}
