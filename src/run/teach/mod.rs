//! All that `learn` does: it learns from the labels, and writes a run of answers that are out of fold.

mod material;
mod roll;

use std::{collections::HashMap, path::Path, time::Instant};

use anyhow::{Result, ensure};

use self::{
    material::{Material, States},
    roll::Roll,
};
use super::{Request, Spool, learned::segment_of_words};
use crate::{
    learn::{Course, Features, Weighty},
    machine::{self, Seal, files},
    record::{
        Destination, Exposure, Knowledge, Learned, Learning, Manifest, Model, Record, Segment,
    },
    score::{Folds, HoldOut},
};

pub struct Teaching {
    pub hold_out: HoldOut,
    /// The share of the cases that is kept back.
    pub reserve: f64,
    /// For a head, instead of trying several.
    pub layer: Option<usize>,
}

/// With a model in the request it learns a head, and else words. Returns what those go by.
pub fn teach(
    request: &Request,
    teaching: &Teaching,
    out: &Path,
    seal: &Seal,
) -> Result<Option<Weighty>> {
    let spool = request.spool()?;
    let roll = Roll::of(&spool, teaching, request.settings.seed)?;
    let destination = Destination::lock(out)?;
    let kept_fields = request.findings()?.import.keep_fields.clone();
    let mut material = match request.model {
        None => Material::of_words(&spool, &kept_fields)?,
        Some(_) => Material::of_states(request, teaching, &spool, &kept_fields, seal)?,
    };

    eprintln!("Learning, and testing it fold by fold");
    let began = Instant::now();
    let features = match &material.states {
        Some(States { layers, width, .. }) => {
            Features::States { layers: layers.len(), width: *width }
        }
        None => Features::Words(&material.words.names),
    };
    let folds = Folds::new(&roll.labels, roll.seconds.clone(), request.settings.seed);
    let course = Course { folds, examples: &material.examples, features };
    let tested = course.test(&roll.open, teaching.hold_out, true)?;
    ensure!(
        tested.folds > 0,
        "the labelled findings are all of one time, so none is later than another"
    );
    let mut learning = roll.summarise(&course, &tested, teaching.hold_out)?;
    let mut model = course.learn(&roll.open, teaching.hold_out)?;

    let mut answers: HashMap<_, _> = tested.answers.into_iter().collect();
    let answer = |place: usize| {
        let exposure = match answers.contains_key(&place) || material.examples[place].is_none() {
            _ if roll.reserved.binary_search(&place).is_ok() => Exposure::Reserved,
            true => Exposure::OutOfFold,
            false => Exposure::Taught,
        };
        (answers.remove(&place).or_else(|| course.answer(&model, place)), exposure)
    };
    let answers = Vec::from_iter((0..roll.labels.len()).map(answer));
    let weighty = material
        .states
        .is_none()
        .then(|| roll.influence(&spool, &material.words, &model))
        .transpose()?;
    let load_s = began.elapsed().as_secs_f64();

    let columns = model.renumber();
    let (rules, taught) =
        (roll.taught().filter_map(|label| label.rule).collect(), roll.marks(&spool)?);
    let mut knowledge = Knowledge {
        model,
        words: Vec::new(),
        head: None,
        kept_fields,
        recipe: roll.recipe.clone(),
        rules,
        taught,
    };
    let mut segment = match material.states.take() {
        Some(states) => states.into_head(&mut knowledge, &columns)?,
        None => {
            knowledge.words = columns
                .iter()
                .map(|column| material.words.names[*column as usize].clone())
                .collect();
            Segment {
                peak_memory_bytes: machine::peak_memory(),
                ..segment_of_words(&knowledge, seal)
            }
        }
    };
    segment.load_s += load_s;
    learning.layer = knowledge.head.as_ref().map(|head| head.layer);
    let records = material.into_records(answers, &roll, &knowledge, &tested.unseen_rules);
    let (learned, text) = Learned::new(knowledge, out)?;
    store(destination, &spool, (&learned, &text), learning, segment, records)?;
    Ok(weighty.map(|influence| influence.heaviest()))
}

fn store(
    destination: Destination,
    spool: &Spool,
    (learned, text): (&Learned, &str),
    learning: Learning,
    segment: Segment,
    records: Vec<Record>,
) -> Result<()> {
    let reader = learned.knowledge.head.as_ref().map(|head| &head.reader);
    let identity = learned.identity(&spool.sha256, Some(learning.hold_out), reader);
    let fresh = Manifest {
        inputs: Some(learned.inputs()),
        learning: Some(learning),
        ..spool.manifest(identity, Model::Named(learned.name().as_str().into()), None)
    };
    let manifest = destination
        .earlier_run(&fresh.identity, None)?
        .map_or(fresh, |earlier| spool.continuing(earlier));
    let mut writer = destination.open(manifest, &spool.labels, spool.text()?)?;
    if !learned.path.exists() {
        files::replace(&learned.path, |file| file.write_all(text.as_bytes()))?;
    }
    if writer.unanswered() > 0 {
        let pending = writer.pending();
        writer.begin_segment(segment)?;
        writer.append_all(records.into_iter().filter(|record| !pending(&record.id).is_empty()))?;
    }
    writer.finish(false).map(drop)
}
