//! Learns weights on the findings' words or on a model's states, and tests them fold by fold.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
    time::Instant,
};

use anyhow::Result;

use super::{
    Encoder, Lessons, Method, Training, features::Encoded, notes::ClassifierNotes, survey::Survey,
};
use crate::{
    answer::{Recorded, Trained, of_unseen_rule},
    learn::{CrossValidation, Influence, Model, TopFeatures, Validated, Vocabulary},
    machine::Seal,
    precedent::USUAL_DAYS,
    record::{Classifier, CurvePoint, Learned, Learning, Record},
    run::Spool,
    score::{self, Estimate, HoldOut, Key},
    suite::{Answer, Class, Marks},
};

/// The words and fields that weigh most are found on so many findings.
const MOST_EXPLAINED: usize = 2000;

pub fn learn(
    survey: Survey,
    notes: ClassifierNotes,
    spool: &Spool,
    training: &Training,
    out: &Path,
    seal: &Seal,
) -> Result<(Recorded, Lessons)> {
    let ClassifierNotes { marks, vocabulary, vectors, seconds } = notes;
    let taught = marks.into_iter().enumerate().filter(|(place, _)| survey.is_taught(*place));
    let taught = Marks::from_iter(taught.map(|(_, marks)| marks));
    let kept_fields = training.findings.import.keep_fields.clone();
    let encoded = match &training.method {
        Some(Method::Classifier(Encoder::States { model, layer })) => {
            Encoded::as_states(spool, &kept_fields, model, *layer, seal)?
        }
        _ => Encoded::as_words(vocabulary, vectors, seconds),
    };

    eprintln!("Learning, and testing it fold by fold");
    let began = Instant::now();
    let validation = CrossValidation {
        folds: survey.folds(),
        vectors: &encoded.vectors,
        features: encoded.features(),
    };
    let open = survey.open();
    let fit = || {
        rayon::join(
            || validation.validate(&open, survey.hold_out),
            || validation.train(&open, survey.hold_out),
        )
    };
    let replay_precedents = |periods| {
        let (standings, precedents) = survey.sightings.replay(periods, |_| true, USUAL_DAYS);
        (standings, precedents.closing().count())
    };
    let ((validated, model), replayed) =
        rayon::join(fit, || survey.periods.as_ref().map(replay_precedents));
    let mut validated = validated?;
    let mut model = model?;
    let mut learning = summarise(&survey, &validated)?;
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
    if let Some((standings, patterns)) = replayed {
        learning.replay =
            survey.replay(&standings, |place| records[place].class() == Some(Class::Fp));
        learning.patterns = Some(patterns);
    }
    let lessons = match encoded.vocabulary() {
        Some(vocabulary) => Lessons::Words(top_features(&survey, spool, vocabulary, &model)?),
        None => Lessons::Nothing,
    };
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
    Ok((recorded, lessons))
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

/// Finds what weighs most in some of the findings that taught.
fn top_features(
    survey: &Survey,
    spool: &Spool,
    vocabulary: &Vocabulary,
    model: &Model,
) -> Result<TopFeatures> {
    let taught = Vec::from_iter((0..survey.labels.len()).filter(|place| survey.is_taught(*place)));
    let explained =
        Vec::from_iter(taught.iter().copied().step_by(taught.len().div_ceil(MOST_EXPLAINED)));
    let mut influence = Influence::default();
    for finding in spool.findings_at(&explained)? {
        influence.add(&finding.evidence, vocabulary, model);
    }
    Ok(influence.top_features())
}
