//! Fits a model, and tests it on findings that had no say in any of its choices.

use std::collections::HashSet;

use anyhow::Result;
use rayon::prelude::*;

use super::model::{FeatureVector, Features, Hyperparameters, Model};
use crate::{
    score::{Folds, HoldOut, Points, Split},
    suite::{Answer, Class},
};

/// More findings of one burst teach nothing new, and would drown the other cases.
const MOST_OF_A_CASE: usize = 20;
/// Hyperparameters are tried on so many findings of each class.
const MOST_FOR_A_TRIAL: usize = 300;
const TRIAL_FOLDS: usize = 3;
/// Above this many labels, five folds lose little against ten.
const FEW_LABELS: usize = 1000;
/// The learning curve has a point at each of these shares of the labels, and one at all of them.
const CURVE_SHARES: [f64; 2] = [0.25, 0.5];

/// Findings are named by their places among the labels of `folds`.
pub struct CrossValidation<'a> {
    pub folds: Folds<'a>,
    /// A finding that could not be read has no vector.
    pub vectors: &'a [Option<FeatureVector>],
    pub features: Features<'a>,
}

pub struct Validated {
    /// Each answer, with the place of its finding. In a test by time, the earliest period has none.
    pub answers: Vec<(usize, Answer)>,
    /// The places of the findings whose rule their fold was not trained on.
    pub unseen_rules: HashSet<usize>,
    pub folds: usize,
    /// How many folds train on no threat or, in a test by time, test none.
    pub folds_without_threat: usize,
    /// Each point has the mean number of findings that were trained on, and the balanced OTS with so many.
    pub curve: Vec<(usize, f64)>,
}

/// A labelled finding, with the chance that a model gives each class.
#[derive(Clone, Copy)]
struct Prediction {
    label: Class,
    chances: [f64; 3],
}

/// What one fold made of its test findings.
struct FoldResult {
    answers: Vec<(usize, Answer)>,
    /// There is one step for each point of the learning curve.
    steps: Vec<CurveStep>,
}

struct CurveStep {
    trained_on: usize,
    predictions: Vec<Prediction>,
}

impl CrossValidation<'_> {
    /// Fits a model to these findings, with the hyperparameters that do best on them.
    pub fn train(&self, among: &[usize], hold_out: HoldOut) -> Result<Model> {
        self.fit(among, &self.best_hyperparameters(among, hold_out)?)
    }

    pub fn answer(&self, model: &Model, place: usize) -> Option<Answer> {
        let words = if let Features::Words(words) = self.features { words } else { &[] };
        Some(model.answer(&self.folds.labels[place].id, self.vectors[place].as_ref()?, words))
    }

    /// Folds by case or rule also train on shares of the labels, to show whether more would help.
    pub fn validate(&self, among: &[usize], hold_out: HoldOut) -> Result<Validated> {
        let labelled = among.iter().filter(|place| self.class(**place).is_some()).count();
        let splits = self.folds.split(among, hold_out, if labelled <= FEW_LABELS { 10 } else { 5 });
        // A replay's own periods show what more labels bring.
        let shares = if hold_out == HoldOut::Time { &[] } else { &CURVE_SHARES[..] };
        let mut results = Vec::new();
        // Only two folds run at a time, since each holds a copy of its rows.
        for pair in splits.chunks(2) {
            let tested = pair.par_iter().map(|split| self.test_fold(split, hold_out, shares));
            results.extend(tested.collect::<Result<Vec<_>>>()?);
        }

        let point = |step: usize| {
            let steps = results.iter().map(|fold| &fold.steps[step]);
            let trained_on: usize = steps.clone().map(|step| step.trained_on).sum();
            let predictions = steps.flat_map(|step| &step.predictions);
            (trained_on / results.len().max(1), balanced_ots(predictions))
        };
        let lacks_threat = |split: &&Split| {
            !self.has_threat(&split.train)
                || (hold_out == HoldOut::Time && !self.has_threat(&split.test))
        };
        Ok(Validated {
            unseen_rules: splits
                .iter()
                .flat_map(|split| self.of_unseen_rules(&split.train, &split.test))
                .collect(),
            folds: splits.len(),
            folds_without_threat: splits.iter().filter(lacks_threat).count(),
            curve: if shares.is_empty() {
                Vec::new()
            } else {
                (0..=shares.len()).map(point).collect()
            },
            answers: results.into_iter().flat_map(|fold| fold.answers).collect(),
        })
    }

    fn test_fold(&self, split: &Split, hold_out: HoldOut, shares: &[f64]) -> Result<FoldResult> {
        let Split { train, test } = split;
        let hyperparameters = self.best_hyperparameters(train, hold_out)?;
        let mut steps = Vec::new();
        for share in shares {
            let some =
                self.folds.thinned(train, usize::MAX, |all| (share * all as f64).ceil() as usize);
            let predictions =
                self.predict_as_used(&self.fit(&some, &hyperparameters)?, &some, test, hold_out);
            steps.push(CurveStep { trained_on: some.len(), predictions });
        }
        let model = self.fit(train, &hyperparameters)?;
        steps.push(CurveStep {
            trained_on: train.len(),
            predictions: self.predict_as_used(&model, train, test, hold_out),
        });
        let answers = test.iter().filter_map(|place| Some((*place, self.answer(&model, *place)?)));
        Ok(FoldResult { answers: answers.collect(), steps })
    }

    /// The choice is made by folds of these findings alone.
    fn best_hyperparameters(&self, among: &[usize], hold_out: HoldOut) -> Result<Hyperparameters> {
        let some = self.folds.thinned(among, MOST_OF_A_CASE, |_| MOST_FOR_A_TRIAL);
        let mut splits = Vec::new();
        if hold_out == HoldOut::Rule {
            splits = self.folds.split(&some, HoldOut::Rule, TRIAL_FOLDS);
        }
        if splits.len() != TRIAL_FOLDS {
            splits = self.folds.split_for_a_trial(&some, TRIAL_FOLDS);
        }
        let trial = |hyperparameters: Hyperparameters| {
            let mut predictions = Vec::new();
            for Split { train, test } in &splits {
                predictions.extend(self.predict(&self.fit(train, &hyperparameters)?, test));
            }
            Ok((log_loss(&predictions), hyperparameters))
        };
        let tried: Vec<_> =
            self.features.candidates().into_par_iter().map(trial).collect::<Result<_>>()?;
        let best = tried.into_iter().min_by(|one, other| one.0.total_cmp(&other.0));
        Ok(best.expect("there is a candidate").1)
    }

    fn fit(&self, among: &[usize], hyperparameters: &Hyperparameters) -> Result<Model> {
        let example =
            |place: usize| Some((self.vectors[place].as_ref()?, &self.folds.labels[place]));
        let places = self.folds.thinned(among, MOST_OF_A_CASE, |all| all);
        Model::fit(&Vec::from_iter(places.into_iter().filter_map(example)), hyperparameters)
    }

    /// Only the labelled findings among these get a prediction.
    fn predict(&self, model: &Model, among: &[usize]) -> Vec<Prediction> {
        let predict = |place: &usize| {
            let label = self.class(*place)?;
            Some(Prediction { label, chances: model.chances(self.vectors[*place].as_ref()?) })
        };
        among.iter().filter_map(predict).collect()
    }

    /// A finding of a rule that did not train gets Inc, unless such rules are what is tested.
    fn predict_as_used(
        &self,
        model: &Model,
        train: &[usize],
        test: &[usize],
        hold_out: HoldOut,
    ) -> Vec<Prediction> {
        if hold_out == HoldOut::Rule {
            return self.predict(model, test);
        }
        let unseen: HashSet<usize> = self.of_unseen_rules(train, test).into_iter().collect();
        let (unseen, seen): (Vec<usize>, Vec<usize>) =
            test.iter().partition(|place| unseen.contains(place));
        let inconclusive = |prediction| Prediction { chances: [0.0, 1.0, 0.0], ..prediction };
        self.predict(model, &unseen)
            .into_iter()
            .map(inconclusive)
            .chain(self.predict(model, &seen))
            .collect()
    }

    fn class(&self, place: usize) -> Option<Class> {
        self.folds.labels[place].class
    }

    fn has_threat(&self, places: &[usize]) -> bool {
        places.iter().any(|place| self.class(*place) == Some(Class::Tp))
    }

    /// The test findings of a rule that no training finding has.
    fn of_unseen_rules(&self, train: &[usize], test: &[usize]) -> Vec<usize> {
        let rule = |place: &usize| self.folds.labels[*place].rule;
        let seen: HashSet<_> = train.iter().filter_map(rule).collect();
        let is_unseen = |place: &usize| rule(place).is_some_and(|rule| !seen.contains(&rule));
        test.iter().copied().filter(is_unseen).collect()
    }
}

fn balanced_ots<'a>(predictions: impl Iterator<Item = &'a Prediction> + Clone) -> f64 {
    let points = Points::default();
    points.balanced(predictions.map(|each| (each.label, points.best_verdict(each.chances))))
}

/// How far the chances are from the labels, with each class counting equally.
fn log_loss(predictions: &[Prediction]) -> f64 {
    let of_class = |class: Class| {
        let of_class = predictions.iter().filter(|prediction| prediction.label == class);
        let losses = of_class.map(|prediction| -prediction.chances[class as usize].max(1e-6).ln());
        losses.clone().sum::<f64>() / losses.count().max(1) as f64
    };
    Class::ALL.map(of_class).iter().sum()
}
