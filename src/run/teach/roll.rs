//! Which findings teach, and which are kept back.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use super::Teaching;
use crate::{
    learn::{Course, Influence, Model, Tested, Words},
    record::{CurvePoint, Learning},
    run::Spool,
    score::{self, Folds, HoldOut, Key},
    suite::{Class, Label, Marks, Recipe, case::Cases, time},
    text::{counted, excerpt},
};

/// The words and fields that weigh most are found on so many findings.
const MOST_EXPLAINED: usize = 2000;

/// What is known of the findings beside their text.
pub struct Roll {
    /// With their cases and rules.
    pub labels: Vec<Label>,
    pub seconds: Vec<Option<i64>>,
    /// Those that are learned from, and those that are kept back.
    pub open: Vec<usize>,
    pub reserved: Vec<usize>,
    pub recipe: Option<Recipe>,
}

impl Roll {
    pub fn of(spool: &Spool, teaching: &Teaching, seed: u64) -> Result<Self> {
        let (mut cases, mut labels, mut seconds, mut recipe) =
            (Cases::default(), Vec::new(), Vec::new(), None);
        spool.for_each_finding(|finding| {
            cases.add(&finding);
            seconds.push(finding.time().and_then(time::seconds));
            recipe =
                finding.recipe().filter(|own| labels.is_empty() || recipe.as_ref() == Some(own));
            labels.push(Label { rule: finding.rule_key(), ..finding.label });
            Ok(())
        })?;
        if let Some(place) =
            seconds.iter().position(Option::is_none).filter(|_| teaching.hold_out == HoldOut::Time)
        {
            bail!(
                "{:?} has no time that can be read; name its field with --time-field",
                excerpt(&labels[place].id)
            );
        }
        let assigned = cases.assign();
        let with_cases = |cases: Vec<_>| {
            Vec::from_iter(
                labels.iter().zip(cases).map(|(label, case)| Label { case, ..label.clone() }),
            )
        };
        // A certificate counts intrusions, so those are kept back whole.
        let intrusions = with_cases(assigned.intrusions);
        let drawn = Folds::new(&intrusions, Vec::new(), seed);
        let (reserved, open) = (0..labels.len())
            .partition(|place| teaching.reserve > 0.0 && drawn.is_drawn(*place, teaching.reserve));
        let roll = Self { labels: with_cases(assigned.cases), seconds, open, reserved, recipe };
        roll.check(teaching.hold_out)
            .with_context(|| format!("cannot learn from {}", spool.name))
            .map(|()| roll)
    }

    pub fn taught(&self) -> impl Iterator<Item = &Label> {
        self.open.iter().map(|place| &self.labels[*place]).filter(|label| label.class.is_some())
    }

    fn rules(&self) -> usize {
        HashSet::<_>::from_iter(self.taught().map(|label| label.rule)).len()
    }

    fn check(&self, hold_out: HoldOut) -> Result<()> {
        let cases = |class| {
            let own = self.taught().filter(|label| label.class == Some(class));
            HashSet::<_>::from_iter(own.map(|label| label.case.as_ref().unwrap_or(&label.id))).len()
        };
        let [tp, inc, fp] = Class::ALL.map(cases);
        ensure!(
            fp >= 2 && tp + inc >= 2,
            "that takes at least two cases labelled FP and two labelled TP or Inc, and there are {fp} and {}{}",
            tp + inc,
            if self.reserved.is_empty() { "" } else { " outside the reserve" }
        );
        ensure!(
            hold_out != HoldOut::Rule || self.rules() > 1,
            "--hold-out rule takes two rules or more, and the labelled findings have {}; see --rule-field",
            counted(self.rules(), "rule")
        );
        Ok(())
    }

    pub fn summarise(
        &self,
        course: &Course,
        tested: &Tested,
        hold_out: HoldOut,
    ) -> Result<Learning> {
        let by_rule = (hold_out != HoldOut::Rule && self.rules() > 1)
            .then(|| course.test(&self.open, HoldOut::Rule, false))
            .transpose()?;
        let score = |tested: &Tested| {
            let labelled =
                tested.answers.iter().filter(|(place, _)| self.labels[*place].class.is_some());
            let (labels, answers): (Vec<_>, Vec<_>) = labelled
                .map(|(place, answer)| (self.labels[*place].clone(), answer.clone()))
                .unzip();
            let scores = score::triage(&labels, &answers, &score::Options::default())?;
            anyhow::Ok(Key::HEADLINE.map(|key| (key, scores.metric(key).ranked())).into())
        };
        Ok(Learning {
            hold_out,
            folds: tested.folds,
            folds_without_threat: tested.folds_without_threat,
            taught: self.taught().count(),
            reserved: self
                .reserved
                .iter()
                .filter(|place| self.labels[**place].class.is_some())
                .count(),
            unseen_rules: by_rule
                .as_ref()
                .or((hold_out == HoldOut::Rule).then_some(tested))
                .map(score)
                .transpose()?,
            curve: tested
                .curve
                .iter()
                .map(|&(labels, balanced_ots)| CurvePoint { labels, balanced_ots })
                .collect(),
            layer: None,
        })
    }

    fn is_taught(&self, place: usize) -> bool {
        self.labels[place].class.is_some() && self.reserved.binary_search(&place).is_err()
    }

    pub fn marks(&self, spool: &Spool) -> Result<Marks> {
        let mut marks = Marks::default();
        for (_, finding) in
            spool.findings()?.enumerate().filter(|(place, _)| self.is_taught(*place))
        {
            marks.add(&finding?);
        }
        Ok(marks)
    }

    pub fn influence(&self, spool: &Spool, words: &Words, model: &Model) -> Result<Influence> {
        let (mut influence, step) =
            (Influence::default(), self.taught().count().div_ceil(MOST_EXPLAINED));
        for (_, finding) in
            spool.findings()?.enumerate().filter(|(place, _)| self.is_taught(*place)).step_by(step)
        {
            influence.add(&finding?.evidence, words, model);
        }
        Ok(influence)
    }
}
