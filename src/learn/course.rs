//! Learning, and testing it on findings that had no say in any of its choices.

use std::collections::HashSet;

use anyhow::Result;
use rayon::prelude::*;

use super::{Example, Features, Model, model::Setting};
use crate::{
    score::{Folds, HoldOut, Points, Split},
    suite::{Answer, Class},
};

/// More of one burst teach nothing new, and would drown the other cases.
const MOST_OF_A_CASE: usize = 20;
/// Settings are tried on so many findings of each class.
const MOST_FOR_A_TRIAL: usize = 300;
const TRIAL_FOLDS: usize = 3;
/// With more labels than this, five folds lose little against ten.
const FEW_LABELS: usize = 1000;
const CURVE_SHARES: [f64; 2] = [0.25, 0.5];

pub struct Course<'a> {
    pub folds: Folds<'a>,
    /// `None` for a finding that could not be read.
    pub examples: &'a [Option<Example>],
    pub features: Features<'a>,
}

pub struct Tested {
    /// With the places of their findings. The earliest period has none.
    pub answers: Vec<(usize, Answer)>,
    /// The places of those whose rule their fold was not taught.
    pub unseen_rules: HashSet<usize>,
    pub folds: usize,
    /// Those that train on no threat, or test none.
    pub folds_without_threat: usize,
    /// The mean number of labelled findings that taught, and the balanced OTS with so many.
    pub curve: Vec<(usize, f64)>,
}

impl Course<'_> {
    fn fit(&self, among: &[usize], setting: &Setting) -> Result<Model> {
        let example =
            |place: usize| Some((self.examples[place].as_ref()?, &self.folds.labels[place]));
        let places = self.folds.thinned(among, MOST_OF_A_CASE, |all| all);
        Model::fit(&Vec::from_iter(places.into_iter().filter_map(example)), setting)
    }

    /// The label of each that has one, with the chances that the model gives.
    fn judged(&self, model: &Model, among: &[usize]) -> Vec<(Class, [f64; 3])> {
        let judge = |place: &usize| {
            Some((self.folds.labels[*place].class?, model.chances(self.examples[*place].as_ref()?)))
        };
        among.iter().filter_map(judge).collect()
    }

    /// By folds of these findings alone.
    fn best_setting(&self, among: &[usize], hold_out: HoldOut) -> Result<Setting> {
        let some = self.folds.thinned(among, MOST_OF_A_CASE, |_| MOST_FOR_A_TRIAL);
        let splits = Some(hold_out)
            .filter(|hold_out| *hold_out == HoldOut::Rule)
            .map(|rule| self.folds.split(&some, rule, TRIAL_FOLDS));
        let splits = splits
            .filter(|splits| splits.len() == TRIAL_FOLDS)
            .unwrap_or_else(|| self.folds.split(&some, HoldOut::Case, TRIAL_FOLDS));
        let trial = |setting: Setting| {
            let judged = splits
                .iter()
                .map(|Split { train, test }| Ok(self.judged(&self.fit(train, &setting)?, test)));
            let judged = judged.collect::<Result<Vec<_>>>()?.concat();
            Ok((surprise(&judged), setting))
        };
        let tried: Vec<_> =
            self.features.settings().into_par_iter().map(trial).collect::<Result<_>>()?;
        let best = tried.into_iter().min_by(|one, other| one.0.total_cmp(&other.0));
        Ok(best.expect("there is a setting").1)
    }

    pub fn learn(&self, among: &[usize], hold_out: HoldOut) -> Result<Model> {
        self.fit(among, &self.best_setting(among, hold_out)?)
    }

    pub fn answer(&self, model: &Model, place: usize) -> Option<Answer> {
        let words = if let Features::Words(words) = self.features { words } else { &[] };
        Some(model.answer(&self.folds.labels[place].id, self.examples[place].as_ref()?, words))
    }

    pub fn test(&self, among: &[usize], hold_out: HoldOut, with_curve: bool) -> Result<Tested> {
        let class = |place: &usize| self.folds.labels[*place].class;
        let is_few =
            hold_out != HoldOut::Time && among.iter().filter_map(class).count() <= FEW_LABELS;
        let mut splits = self.folds.split(among, hold_out, if is_few { 10 } else { 5 });
        if hold_out == HoldOut::Time {
            splits.remove(0);
        }
        let shares = if with_curve { &CURVE_SHARES[..] } else { &[] };
        let fold = |Split { train, test }: &Split| {
            let setting = self.best_setting(train, hold_out)?;
            let mut steps = Vec::new();
            for share in shares {
                let some = self
                    .folds
                    .thinned(train, usize::MAX, |all| (share * all as f64).ceil() as usize);
                steps.push((some.len(), self.judged(&self.fit(&some, &setting)?, test)));
            }
            let model = self.fit(train, &setting)?;
            steps.push((train.len(), self.judged(&model, test)));
            Ok((
                Vec::from_iter(
                    test.iter().filter_map(|place| Some((*place, self.answer(&model, *place)?))),
                ),
                steps,
            ))
        };
        // Two at a time, since each holds a copy of its rows.
        let done =
            splits.chunks(2).map(|pair| pair.par_iter().map(fold).collect::<Result<Vec<_>>>());
        let (answers, steps): (Vec<_>, Vec<_>) =
            done.collect::<Result<Vec<_>>>()?.into_iter().flatten().unzip();
        let point = |step: usize| {
            let taught = steps.iter().map(|own| own[step].0).sum::<usize>() / steps.len().max(1);
            (
                taught,
                balanced_ots(&Vec::from_iter(steps.iter().flat_map(|own| own[step].1.clone()))),
            )
        };
        let has_threat =
            |places: &[usize]| places.iter().any(|place| class(place) == Some(Class::Tp));
        let of_unseen_rules = |Split { train, test }: &Split| {
            let rule = |place: &usize| self.folds.labels[*place].rule;
            let seen = HashSet::<_>::from_iter(train.iter().filter_map(rule));
            Vec::from_iter(
                test.iter()
                    .copied()
                    .filter(|place| rule(place).is_some_and(|rule| !seen.contains(&rule))),
            )
        };
        Ok(Tested {
            unseen_rules: splits.iter().flat_map(of_unseen_rules).collect(),
            answers: answers.into_iter().flatten().collect(),
            folds: splits.len(),
            folds_without_threat: splits
                .iter()
                .filter(|Split { train, test }| {
                    !has_threat(train) || (hold_out == HoldOut::Time && !has_threat(test))
                })
                .count(),
            curve: (0..=shares.len()).map(point).collect(),
        })
    }
}

fn balanced_ots(judged: &[(Class, [f64; 3])]) -> f64 {
    let points = Points::default();
    points.balanced(judged.iter().map(|(label, chances)| (*label, points.best_verdict(*chances))))
}

/// How far the chances are from the labels, with each class counting equally.
fn surprise(judged: &[(Class, [f64; 3])]) -> f64 {
    let of_class = |class: Class| {
        let own = judged.iter().filter(|(label, _)| *label == class);
        own.clone().map(|(_, chances)| -chances[class as usize].max(1e-6).ln()).sum::<f64>()
            / own.count().max(1) as f64
    };
    Class::ALL.map(of_class).iter().sum()
}
