//! The findings that reach a model behind precedent, by which a machine is sized.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use crate::{
    answer::PrecedentAnswerer,
    import::Selection,
    precedent::USUAL_DAYS,
    record::{AnyLearned, LearnedPrecedents},
    run::Spool,
    suite::Class,
};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Remainder {
    pub findings: usize,
    pub without_precedent: usize,
    /// The percentage of the findings that reaches the model. A sampled finding counts for all that it stands for.
    pub percent: f64,
}

/// Reads the precedents that `--learned` names, and has the findings read as theirs were.
pub fn precedents_for(findings: &mut Selection, path: &Path) -> Result<Box<LearnedPrecedents>> {
    let AnyLearned::Precedents(learned) = AnyLearned::read(path)? else {
        bail!(
            "{} holds no precedents; make them with `airgauge learn --method precedent`",
            path.display()
        );
    };
    if let Some(recipe) = &learned.site.recipe {
        findings.import.follow(recipe.clone())?;
    }
    Ok(learned)
}

impl Remainder {
    /// Also returns the findings that remain.
    pub fn of(spool: Spool, learned: &LearnedPrecedents) -> Result<(Self, Spool)> {
        let precedent = PrecedentAnswerer::open(learned, USUAL_DAYS, &spool)?;
        let taught = precedent.count_taught();
        ensure!(
            2 * taught <= spool.suite.labels.len(),
            "{taught} of these {} findings are no later than the labels that were learned, so too few of them would \
             seem new. Give findings that came afterwards",
            spool.suite.labels.len()
        );
        let reaches_model = |place: usize| precedent.standings[place].verdict() == Class::Inc;
        let weight = |place: usize| spool.suite.labels[place].weight.unwrap_or(1.0);
        let findings = spool.suite.labels.len();
        let remaining = Vec::from_iter((0..findings).filter(|place| reaches_model(*place)));
        ensure!(
            !remaining.is_empty(),
            "all of these findings have a precedent, so none would reach a model"
        );
        let share = remaining.iter().copied().map(weight).sum::<f64>()
            / (0..findings).map(weight).sum::<f64>();
        let remainder =
            Self { findings, without_precedent: remaining.len(), percent: 100.0 * share };
        Ok((remainder, spool.retain(reaches_model)?))
    }

    pub fn in_words(&self) -> String {
        format!(
            "Of these {} findings, {} have no precedent ({:.1}%). The figures are for those alone. An attack or a new source brings more.",
            self.findings, self.without_precedent, self.percent
        )
    }
}
