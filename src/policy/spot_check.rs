//! Draws from what a policy would close, and says what the labels of that draw show.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use serde::Serialize;

use super::{Policy, Why, answers::Answers, disproof::Disproof, recorded};
use crate::{
    precedent::{Pattern, in_order_of_checking},
    record::StoredRun,
    score::Promise,
    suite::{Class, Finding},
};

/// What the draw was taken from.
#[derive(Clone, Serialize)]
pub struct Draw {
    /// What closes a finding, in words.
    pub closed_by: String,
    pub closed_findings: usize,
    pub closed_cases: usize,
    pub seed: u64,
    /// A draw by pattern looks at each kind of finding, and is no random sample of all.
    pub patterns: Option<PatternsDrawn>,
    #[serde(skip)]
    pub promise: Promise,
}

#[derive(Clone, Copy, Serialize)]
pub struct PatternsDrawn {
    pub closed: usize,
    pub drawn: usize,
}

#[derive(Serialize)]
pub struct SpotCheck {
    #[serde(flatten)]
    pub draw: Draw,
    pub drawn: usize,
    pub threats: usize,
    pub inconclusive: usize,
    /// Cases with no label count as threats, since a hard case is the likeliest to be skipped.
    pub unlabelled: usize,
    pub confidence: f64,
    /// The percentage of the closed cases that is TP or Inc is at most this. A draw by pattern gives no bound.
    pub bound: Option<f64>,
    /// Whether the bound is low enough or, in a draw by pattern, every case is labelled FP.
    pub within_max_miss: bool,
    /// How the labels disprove the policy.
    pub disproof: Option<String>,
}

impl Draw {
    /// `worst` is the gravest label of each case that was drawn.
    pub fn result(&self, worst: &[Option<Class>]) -> SpotCheck {
        let count = |class| worst.iter().filter(|worst| **worst == class).count();
        let harmless = count(Some(Class::Fp));
        let mut bound = None;
        if self.patterns.is_none() {
            let drawn = worst.len() as f64;
            let if_all_others_are_threats =
                100.0 * (1.0 - harmless as f64 / self.closed_cases as f64);
            let by_chance = self.promise.upper_bound(1.0 - harmless as f64 / drawn, drawn);
            bound = Some(by_chance.min(if_all_others_are_threats));
        }
        SpotCheck {
            draw: self.clone(),
            drawn: worst.len(),
            threats: count(Some(Class::Tp)),
            inconclusive: count(Some(Class::Inc)),
            unlabelled: count(None),
            confidence: self.promise.confidence,
            bound,
            within_max_miss: bound
                .map_or(harmless == worst.len(), |bound| bound <= self.promise.max_miss),
            disproof: None,
        }
    }
}

/// A run, and what closes its findings.
pub struct Subject {
    folder: PathBuf,
    policy: Option<Policy>,
    /// The pattern of each finding that closes, by its id, where all close by one.
    patterns: HashMap<String, Arc<Pattern>>,
}

impl Subject {
    /// Also returns the findings that close. Those that are held back or labelled are among them, since a
    /// draw without them would flatter.
    pub fn open(folder: &Path, policy: Option<&Path>) -> Result<(Self, Vec<Finding>)> {
        let policy = match policy {
            Some(path) => Some(Policy::read(path)?),
            None => Policy::in_run(folder)?,
        };
        let run = StoredRun::read(folder)?;
        let mut patterns = HashMap::new();
        let mut are_closed = Vec::new();
        if let Some(policy) = &policy {
            for judgement in policy.judge(&run)? {
                are_closed.push(judgement.why.closes());
                if let Some(pattern) = judgement.standing.familiar_pattern()
                    && judgement.why.closes()
                    && !policy.closes_unfamiliar
                {
                    patterns.insert(judgement.sighting.id, pattern.clone());
                }
            }
        } else {
            let closes =
                |answers: Answers| answers.are_harmless && answers.flaw != Some(Why::Truncated);
            are_closed = Answers::of_run(&run).into_iter().map(closes).collect();
        }
        let mut closed = Vec::new();
        run.for_each_finding(|place, finding| {
            if are_closed[place] {
                closed.push(finding);
            }
        })?;
        Ok((Self { folder: folder.to_owned(), policy, patterns }, closed))
    }

    pub fn closed_by(&self) -> String {
        match self.policy.as_ref().map(|policy| policy.threshold) {
            None => "The verdict FP".to_owned(),
            Some(None) => "The policy".to_owned(),
            Some(Some(threshold)) => format!("The policy, at a P(FP) of {threshold} or more,"),
        }
    }

    /// Keeps so many of the cases, which must be in a random order. `ids` gives the ids of a case's findings.
    pub fn draw<Case>(
        &self,
        cases: &mut Vec<Case>,
        size: usize,
        ids: impl Fn(&Case) -> Vec<&str>,
    ) -> Option<PatternsDrawn> {
        if self.patterns.is_empty() {
            cases.truncate(size);
            return None;
        }
        let patterns_of =
            |case: &Case| Vec::from_iter(ids(case).into_iter().map(|id| &*self.patterns[id]));
        let with_rarest_pattern = |case: Case| {
            let rarest = patterns_of(&case).into_iter().min_by_key(|pattern| pattern.harmless);
            (case, rarest.expect("a case has a finding"))
        };
        *cases = in_order_of_checking(cases.drain(..).map(with_rarest_pattern).collect());
        cases.truncate(size);
        let closed: HashSet<_> = self.patterns.values().map(|pattern| &pattern.id).collect();
        let drawn: HashSet<_> =
            cases.iter().flat_map(patterns_of).map(|pattern| &pattern.id).collect();
        Some(PatternsDrawn { closed: closed.len(), drawn: drawn.len() })
    }

    /// Withdraws a policy that these labels disprove, and says how they do.
    pub fn weigh(self, check: &SpotCheck, labels: HashMap<&str, Class>) -> Result<Option<String>> {
        let Some(mut policy) = self.policy else { return Ok(None) };
        let run = StoredRun::read_with(&self.folder, |finding| {
            finding.label.class = labels.get(&*finding.label.id).copied().or(finding.label.class);
        })?;
        if let Some((ledger, night)) = recorded::night_of(&policy, &run)? {
            recorded::add_labels(&ledger, night, &run, "in a spot check")?;
        }
        let wrong = check.threats + check.inconclusive;
        let labelled = check.drawn - check.unlabelled;
        let is_contradicted = policy.certificate.as_ref().is_some_and(|certificate| {
            check.bound.is_some()
                && certificate.promise.is_contradicted(wrong, labelled - wrong, 1.0)
        });
        let disproof = if is_contradicted {
            Some(Disproof::from(format!(
                "A spot check of {} disproves it: {wrong} of the {labelled} labelled cases that it closed needed a person",
                self.folder.display()
            )))
        } else {
            policy.disproof(&run, &policy.judge(&run)?)?
        };
        if let Some(disproof) = &disproof {
            policy.withdraw(disproof)?;
        }
        Ok(disproof.map(|disproof| disproof.cause))
    }
}
