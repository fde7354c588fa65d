//! What is known of the findings beside their text, how they are to be scored, and which are kept back.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::{Method, Training, notes::Notes};
use crate::{
    learn::CaseCounts,
    precedent::{Replay, Sightings, SpotChecks, Standing},
    record::{Exposure, Learning},
    run::Spool,
    score::{Folds, HoldOut},
    suite::{Label, Recipe, periods::Periods},
    text::counted,
};

/// Findings are named by their places in the suite.
pub struct Survey<'a> {
    /// The labels, with their cases and rules.
    pub labels: &'a [Label],
    intrusions: &'a [Option<String>],
    pub sightings: Sightings,
    pub is_for_precedent: bool,
    pub hold_out: HoldOut,
    /// There are periods only where the findings are replayed.
    pub periods: Option<Periods>,
    /// Whether each finding is kept back, to certify what is learned.
    are_reserved: Vec<bool>,
    /// How the findings were read, if all were read alike.
    pub recipe: Option<Recipe>,
    /// The processor time that making a sighting took on average.
    pub seconds_for_a_finding: f64,
    labels_sha256: &'a str,
    seed: u64,
}

impl<'a> Survey<'a> {
    pub fn of(spool: &'a Spool, notes: Notes, training: &Training) -> Result<Self> {
        let Notes { sightings, recipe, seconds } = notes;
        let labels = &spool.suite.labels;
        let mut periods = spool.timeline.periods.clone();
        let have_rules = 2 * labels.iter().filter_map(|label| label.rule).count() > labels.len();
        let is_for_precedent = match training.method {
            Some(Method::Precedent) => true,
            Some(Method::Classifier(_)) => false,
            None => periods.is_some() && have_rules,
        };
        if is_for_precedent && periods.is_none() {
            periods = Some(sightings.scans());
        }
        let has_later_period = periods.as_ref().is_some_and(|periods| periods.starts.len() > 1);
        let usual =
            if is_for_precedent || has_later_period { HoldOut::Time } else { HoldOut::Case };
        let hold_out = training.hold_out.unwrap_or(usual);
        if hold_out == HoldOut::Time {
            ensure!(
                periods.is_some(),
                "most findings have no time that can be read; name its field with --time-field"
            );
        } else {
            periods = None;
        }

        let mut survey = Self {
            are_reserved: vec![false; labels.len()],
            labels,
            intrusions: &spool.timeline.intrusions,
            sightings,
            is_for_precedent,
            hold_out,
            periods,
            recipe,
            seconds_for_a_finding: seconds / labels.len() as f64,
            labels_sha256: &spool.suite.labels_sha256,
            seed: training.seed,
        };
        if training.reserve > 0.0 {
            survey.are_reserved = survey.reserve(training.reserve)?;
        }
        survey.ensure_enough()?;
        Ok(survey)
    }

    pub fn folds(&self) -> Folds<'_> {
        let folds = Folds::new(self.labels, self.seed).with_intrusions(self.intrusions);
        match &self.periods {
            Some(periods) => folds.with_periods(&periods.of_findings),
            None => folds,
        }
    }

    /// A replay keeps back its last periods, since labels from after a finding must not teach its answer.
    fn reserve(&self, share: f64) -> Result<Vec<bool>> {
        let Some(periods) = &self.periods else {
            let folds = self.folds();
            return Ok((0..self.labels.len()).map(|place| folds.is_drawn(place, share)).collect());
        };
        let wanted = share * self.labels.len() as f64;
        let mut from_each_period_on = Vec::new();
        let mut findings = 0;
        for (period, places) in periods.places().iter().enumerate().skip(1).rev() {
            findings += places.len();
            from_each_period_on.push((period, (findings as f64 - wanted).abs()));
        }
        let Some((first, _)) =
            from_each_period_on.into_iter().min_by(|one, other| one.1.total_cmp(&other.1))
        else {
            bail!(
                "the findings are all of one {}, so none later can be kept back",
                periods.unit.noun()
            );
        };
        Ok(periods
            .of_findings
            .iter()
            .map(|period| period.is_some_and(|period| period >= first))
            .collect())
    }

    pub fn is_reserved(&self, place: usize) -> bool {
        self.are_reserved[place]
    }

    /// What the answer at a place had to do with its label, given whether it came from a fold or a replay.
    pub fn exposure(&self, place: usize, is_tested: bool) -> Exposure {
        if self.is_reserved(place) {
            Exposure::Reserved
        } else if is_tested {
            Exposure::OutOfFold
        } else {
            Exposure::Taught
        }
    }

    /// The findings that may be trained on.
    pub fn open(&self) -> Vec<usize> {
        (0..self.labels.len()).filter(|place| !self.is_reserved(*place)).collect()
    }

    pub fn is_taught(&self, place: usize) -> bool {
        self.labels[place].class.is_some() && !self.is_reserved(place)
    }

    pub fn taught(&self) -> impl Iterator<Item = &Label> {
        self.labels
            .iter()
            .enumerate()
            .filter(|(place, _)| self.is_taught(*place))
            .map(|(_, label)| label)
    }

    fn ensure_enough(&self) -> Result<()> {
        let outside = if self.are_reserved.contains(&true) { " outside the reserve" } else { "" };
        let rules = self.taught().map(|label| label.rule).collect::<HashSet<_>>().len();
        ensure!(
            self.hold_out != HoldOut::Rule || rules > 1,
            "--hold-out rule takes two rules or more, and the labelled findings have {}; see --rule-field",
            counted(rules, "rule")
        );
        let cases = CaseCounts::among(self.taught());
        if self.is_for_precedent {
            ensure!(
                cases.harmless > 0,
                "that takes findings labelled FP, and there are none{outside}"
            );
        } else {
            let remedy = if cases.harmless > 0 {
                ". --method precedent needs no labelled threat"
            } else {
                ""
            };
            ensure!(
                cases.are_enough(),
                "that takes at least two cases labelled FP and two labelled TP or Inc, and there are {} and {}{outside}{remedy}",
                cases.harmless,
                cases.threats
            );
            if let Some(periods) = &self.periods {
                let open_periods =
                    self.open().into_iter().filter_map(|place| periods.of_findings[place]);
                ensure!(
                    open_periods.max() > Some(0),
                    "the findings{outside} are all of one {}, so none is later than another; give --hold-out case",
                    periods.unit.noun()
                );
            }
        }
        ensure!(
            self.hold_out != HoldOut::Case || self.folds().count_attacks(&self.open()) != 1,
            "all its threats{outside} are one attack, which would have to teach and be scored at once, so folds by case give no score"
        );
        Ok(())
    }

    /// What a policy with its usual limits would have closed. `agrees` says whether the verdict at a place is FP.
    pub fn replay(
        &self,
        standings: &[Option<Standing>],
        agrees: impl Fn(usize) -> bool,
    ) -> Option<Replay> {
        let checks = SpotChecks { percent: SpotChecks::USUAL_PERCENT, secret: self.labels_sha256 };
        Some(Replay::of(
            &self.sightings,
            standings,
            self.periods.as_ref()?,
            self.intrusions,
            checks,
            agrees,
        ))
    }

    /// What every learner's run says of how it learned, in so many folds.
    pub fn learning(&self, folds: usize) -> Learning {
        let taught = self.taught().count();
        Learning {
            hold_out: self.hold_out,
            folds,
            folds_without_threat: 0,
            taught,
            reserved: self.labels.iter().filter(|label| label.class.is_some()).count() - taught,
            unseen_rules: None,
            curve: Vec::new(),
            layer: None,
            replay: None,
            patterns: None,
        }
    }
}
