//! Which findings teach, and which are kept back.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use super::Training;
use crate::{
    learn::{CrossValidation, Influence, Model, Validated, Vocabulary},
    record::{CurvePoint, Learning},
    run::Spool,
    score::{self, Estimate, Folds, HoldOut, Key},
    suite::{Class, Finding, Label, Marks, Recipe, case::Cases, time},
    text::{counted, excerpt},
};

/// The words and fields that weigh most are found on so many findings.
const MOST_EXPLAINED: usize = 2000;

/// What is known of the findings beside their text. They are named by their places in the suite.
pub struct Split {
    /// The labels, with their cases and rules.
    pub labels: Vec<Label>,
    /// Each finding's time, in seconds since 1970.
    pub seconds: Vec<Option<i64>>,
    /// The findings that may be trained on.
    pub open: Vec<usize>,
    /// The findings that are kept back to certify what is learned.
    reserved: Vec<usize>,
    /// How the findings were read, if all were read alike.
    pub recipe: Option<Recipe>,
}

impl Split {
    pub fn of(spool: &Spool, training: &Training) -> Result<Self> {
        let mut cases = Cases::default();
        let mut labels = Vec::new();
        let mut seconds = Vec::new();
        let mut recipe = None;
        for finding in spool.findings()? {
            let finding = finding?;
            cases.add(&finding);
            let second = finding.time().and_then(time::seconds);
            if second.is_none() && training.hold_out == HoldOut::Time {
                let id = excerpt(&finding.label.id);
                bail!("{id:?} has no time that can be read; name its field with --time-field");
            }
            seconds.push(second);
            if labels.is_empty() {
                recipe = finding.recipe();
            } else if recipe.is_some() && recipe != finding.recipe() {
                recipe = None;
            }
            labels.push(Label { rule: finding.rule_key(), ..finding.label });
        }
        let assigned = cases.assign();
        let with_cases = |cases: Vec<_>| {
            Vec::from_iter(
                labels.iter().zip(cases).map(|(label, case)| Label { case, ..label.clone() }),
            )
        };
        // A certificate counts intrusions, so those are kept back whole.
        let intrusions = with_cases(assigned.intrusions);
        let drawn = Folds::new(&intrusions, Vec::new(), training.seed);
        let (reserved, open) = (0..labels.len())
            .partition(|place| training.reserve > 0.0 && drawn.is_drawn(*place, training.reserve));
        let split = Self { labels: with_cases(assigned.cases), seconds, open, reserved, recipe };
        split
            .check(training.hold_out)
            .with_context(|| format!("cannot learn from {}", spool.name))?;
        Ok(split)
    }

    pub fn is_reserved(&self, place: usize) -> bool {
        self.reserved.binary_search(&place).is_ok()
    }

    /// The labels that are trained on.
    pub fn taught(&self) -> impl Iterator<Item = &Label> {
        self.open.iter().map(|place| &self.labels[*place]).filter(|label| label.class.is_some())
    }

    fn taught_rules(&self) -> usize {
        self.taught().map(|label| label.rule).collect::<HashSet<_>>().len()
    }

    fn check(&self, hold_out: HoldOut) -> Result<()> {
        let cases = |class| {
            let of_class = self.taught().filter(|label| label.class == Some(class));
            let cases = of_class.map(|label| label.case.as_ref().unwrap_or(&label.id));
            cases.collect::<HashSet<_>>().len()
        };
        let [tp, inc, fp] = Class::ALL.map(cases);
        ensure!(
            fp >= 2 && tp + inc >= 2,
            "that takes at least two cases labelled FP and two labelled TP or Inc, and there are {fp} and {}{}",
            tp + inc,
            if self.reserved.is_empty() { "" } else { " outside the reserve" }
        );
        ensure!(
            hold_out != HoldOut::Rule || self.taught_rules() > 1,
            "--hold-out rule takes two rules or more, and the labelled findings have {}; see --rule-field",
            counted(self.taught_rules(), "rule")
        );
        Ok(())
    }

    /// Also tests on rules that were never seen, unless `validated` did that.
    pub fn summarise(
        &self,
        validation: &CrossValidation,
        validated: &Validated,
        hold_out: HoldOut,
    ) -> Result<Learning> {
        let unseen_rules = if hold_out == HoldOut::Rule {
            Some(self.headline(validated)?)
        } else if self.taught_rules() > 1 {
            Some(self.headline(&validation.validate(&self.open, HoldOut::Rule)?)?)
        } else {
            None
        };
        let reserved = self.reserved.iter().filter(|place| self.labels[**place].class.is_some());
        let curve = validated.curve.iter();
        Ok(Learning {
            hold_out,
            folds: validated.folds,
            folds_without_threat: validated.folds_without_threat,
            taught: self.taught().count(),
            reserved: reserved.count(),
            unseen_rules,
            curve: curve
                .map(|&(labels, balanced_ots)| CurvePoint { labels, balanced_ots })
                .collect(),
            layer: None,
        })
    }

    fn headline(&self, validated: &Validated) -> Result<BTreeMap<Key, Estimate>> {
        let mut labels = Vec::new();
        let mut answers = Vec::new();
        for (place, answer) in &validated.answers {
            if self.labels[*place].class.is_some() {
                labels.push(self.labels[*place].clone());
                answers.push(answer.clone());
            }
        }
        let scores = score::triage(&labels, &answers, &score::Options::default())?;
        Ok(Key::HEADLINE.map(|key| (key, scores.metric(key).ranked())).into())
    }

    fn taught_findings<'a>(
        &'a self,
        spool: &'a Spool,
    ) -> Result<impl Iterator<Item = Result<Finding>>> {
        let is_taught =
            |place: usize| self.labels[place].class.is_some() && !self.is_reserved(place);
        let taught = spool.findings()?.enumerate().filter(move |(place, _)| is_taught(*place));
        Ok(taught.map(|(_, finding)| finding))
    }

    pub fn marks(&self, spool: &Spool) -> Result<Marks> {
        let mut marks = Marks::default();
        for finding in self.taught_findings(spool)? {
            marks.add(&finding?);
        }
        Ok(marks)
    }

    pub fn influence(
        &self,
        spool: &Spool,
        vocabulary: &Vocabulary,
        model: &Model,
    ) -> Result<Influence> {
        let mut influence = Influence::default();
        let step = self.taught().count().div_ceil(MOST_EXPLAINED);
        for finding in self.taught_findings(spool)?.step_by(step) {
            influence.add(&finding?.evidence, vocabulary, model);
        }
        Ok(influence)
    }
}
