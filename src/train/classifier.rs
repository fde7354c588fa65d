//! Learns weights on the findings' words or on a model's states, and tests them fold by fold.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::Path,
    time::Instant,
};

use anyhow::Result;

use super::{Encoder, Lessons, Training, features::Encoded, survey::Survey};
use crate::{
    answer::{Recorded, Trained, of_unseen_rule},
    learn::{CrossValidation, Influence, Model, TopFeatures, Validated, Vocabulary},
    machine::Seal,
    precedent::USUAL_DAYS,
    record::{Classifier, CurvePoint, Learned, Learning, Record},
    run::Spool,
    score::{self, Estimate, HoldOut, Key},
    suite::{Answer, Class, Finding, Marks},
};

/// The words and fields that weigh most are found on so many findings.
const MOST_EXPLAINED: usize = 2000;

pub fn learn(
    survey: Survey,
    spool: &Spool,
    training: &Training,
    encoder: &Encoder,
    out: &Path,
    seal: &Seal,
) -> Result<(Recorded, Lessons)> {
    let kept_fields = training.findings.import.keep_fields.clone();
    let encoded = match encoder {
        Encoder::Words => Encoded::as_words(spool, &kept_fields)?,
        Encoder::States { model, layer } => {
            Encoded::as_states(spool, &kept_fields, model, *layer, seal)?
        }
    };

    eprintln!("Learning, and testing it fold by fold");
    let began = Instant::now();
    let validation = CrossValidation {
        folds: survey.folds(),
        vectors: &encoded.vectors,
        features: encoded.features(),
    };
    let open = survey.open();
    let mut validated = validation.validate(&open, survey.hold_out)?;
    let mut learning = summarise(&survey, &validated)?;
    let mut model = validation.train(&open, survey.hold_out)?;
    // A finding that is in no fold is answered by the final weights.
    let mut of_folds: HashMap<usize, Answer> =
        std::mem::take(&mut validated.answers).into_iter().collect();
    let mut exposures = Vec::new();
    let mut records = Vec::with_capacity(survey.labels.len());
    let rules = survey.taught().filter_map(|label| label.rule).collect::<BTreeSet<_>>();
    for (place, label) in survey.labels.iter().enumerate() {
        let of_fold = of_folds.remove(&place);
        let is_tested = of_fold.is_some() || encoded.vectors[place].is_none();
        let is_of_unseen_rule = match of_fold {
            Some(_) => validated.unseen_rules.contains(&place),
            None => label.rule.is_some_and(|rule| !rules.contains(&rule)),
        };
        let record = encoded.record(place, of_fold.or_else(|| validation.answer(&model, place)));
        records.push(match (is_of_unseen_rule, survey.hold_out) {
            (false, _) => record,
            (true, HoldOut::Rule) if is_tested => Record { unseen_rule: true, ..record },
            (true, _) => of_unseen_rule(record),
        });
        exposures.push(survey.exposure(place, is_tested));
    }
    if let Some(periods) = &survey.periods {
        let (standings, precedents) = survey.sightings.replay(periods, |_| true, USUAL_DAYS);
        learning.replay =
            survey.replay(&standings, |place| records[place].class() == Some(Class::Fp));
        learning.patterns = Some(precedents.closing().count());
    }
    let (taught, top_features) = marks_and_features(&survey, spool, encoded.vocabulary(), &model)?;
    let training_s = began.elapsed().as_secs_f64();

    let columns = model.renumber();
    let recipe = survey.recipe.clone();
    let mut classifier =
        Classifier { model, words: Vec::new(), head: None, kept_fields, recipe, rules, taught };
    let mut segment = encoded.complete(&mut classifier, &columns, seal)?;
    segment.load_s += training_s;
    learning.layer = classifier.head.as_ref().map(|head| head.layer);

    let (learned, text) = Learned::new(classifier, out)?;
    let reader = learned.classifier.head.as_ref().map(|head| &head.reader);
    let id = learned.answerer(Some(survey.hold_out), reader);
    let mut recorded = Recorded::new(id, &learned.name(), segment, records);
    let files = vec![(learned.file.path.clone(), text)];
    let matrix = encoded.into_matrix();
    recorded.trained =
        Some(Trained { inputs: learned.inputs(), files, learning, exposures, matrix });
    Ok((recorded, top_features.map_or(Lessons::Nothing, Lessons::Words)))
}

fn summarise(survey: &Survey, validated: &Validated) -> Result<Learning> {
    let mut learning = survey.learning(validated.folds);
    learning.folds_without_threat = validated.folds_without_threat;
    for &(labels, balanced_ots) in &validated.curve {
        learning.curve.push(CurvePoint { labels, balanced_ots });
    }
    if survey.hold_out == HoldOut::Rule {
        learning.unseen_rules = Some(headline(survey, validated)?);
    }
    Ok(learning)
}

fn headline(survey: &Survey, validated: &Validated) -> Result<BTreeMap<Key, Estimate>> {
    let mut labels = Vec::new();
    let mut answers = Vec::new();
    for (place, answer) in &validated.answers {
        if survey.labels[*place].class.is_some() {
            labels.push(survey.labels[*place].clone());
            answers.push(answer.clone());
        }
    }
    let scores = score::triage(&labels, &answers, &score::Options::default())?;
    Ok(Key::HEADLINE.map(|key| (key, scores.metric(key).ranked())).into())
}

/// Returns the marks of the findings that taught and, for words, what weighs most in some of them.
fn marks_and_features(
    survey: &Survey,
    spool: &Spool,
    vocabulary: Option<&Vocabulary>,
    model: &Model,
) -> Result<(Marks, Option<TopFeatures>)> {
    let step = survey.taught().count().div_ceil(MOST_EXPLAINED);
    let explained: HashSet<&str> = survey.taught().step_by(step).map(|label| &*label.id).collect();
    let study = |finding: Finding| {
        let marks = Marks::of(&finding);
        (marks, explained.contains(&*finding.label.id).then_some(finding.evidence))
    };
    let mut taught = Marks::default();
    let mut influence = Influence::default();
    let mut place = 0;
    spool.map_findings(study, |(marks, evidence)| {
        if survey.is_taught(place) {
            taught.add_all(marks);
        }
        if let Some((evidence, vocabulary)) = evidence.zip(vocabulary) {
            influence.add(&evidence, vocabulary, model);
        }
        place += 1;
    })?;
    Ok((taught, vocabulary.map(|_| influence.top_features())))
}
