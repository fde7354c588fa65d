//! The cases and weights that a certificate counts.

use std::collections::HashSet;

use anyhow::{Result, bail};
use serde::Serialize;

use super::{Calibration, FpChance, Promise};
use crate::{
    suite::{Class, Finding, Label, case::Cases, time},
    text::excerpt,
};

/// What a suite's findings bring to a certificate, before any answer.
#[derive(Default)]
pub(crate) struct Grounds {
    cases: Cases,
    labels: Vec<Label>,
    /// How many findings each was drawn for. Merged duplicates are in a weight too, and are one case.
    drawn_for: Vec<f64>,
    /// The id and the text of the first.
    unread_time: Option<(String, String)>,
}

/// What a labelled suite could certify at best.
#[derive(Serialize)]
pub(crate) struct Prospect {
    /// Findings labelled TP, and the independent cases that they are.
    pub threats: usize,
    pub threat_cases: usize,
    /// In percent: the miss rate that they would show with none missed, at 95% confidence.
    pub best_bound: Option<f64>,
    pub cases_needed: usize,
    /// Why `calibrate` would refuse them.
    pub obstacle: Option<String>,
}

impl Grounds {
    pub fn add(&mut self, finding: &Finding) {
        self.cases.add(finding);
        self.labels.push(finding.label.clone());
        let members = finding.originals().count() as f64;
        self.drawn_for.push(finding.label.weight.map_or(1.0, |weight| weight / members));
        if self.unread_time.is_none() {
            let unread = finding.time().filter(|time| time::seconds(time).is_none());
            self.unread_time = unread.map(|time| (finding.label.id.clone(), time.to_string()));
        }
    }

    pub fn ensure_times(&self) -> Result<()> {
        let Some((id, time)) = &self.unread_time else { return Ok(()) };
        bail!(
            "the time of {:?}, {}, cannot be read, so a burst would count as many threats. Give \
             times as ISO 8601 or as seconds since 1970, or name another field with --time-field",
            excerpt(id),
            excerpt(time)
        )
    }

    /// Each label has the case that a certificate counts it in.
    pub fn into_labels(self) -> Vec<Label> {
        // All of a sample was drawn, so whatever of it has no label was passed over.
        let is_sample = self.drawn_for.iter().any(|count| *count > 1.0 + 1e-9);
        let with_case = |(label, case): (Label, _)| {
            let drawn_at_random = label.drawn_at_random || (is_sample && label.class.is_none());
            Label { case, drawn_at_random, ..label }
        };
        self.labels.into_iter().zip(self.cases.assign().intrusions).map(with_case).collect()
    }

    /// A finding with no chance cannot certify, and so neither can its case. Those are counted, where labelled.
    pub fn calibrate(
        self,
        chances: Vec<Option<FpChance>>,
        promise: Promise,
    ) -> (Calibration, usize) {
        let drawn_for = self.drawn_for.clone();
        let all =
            Vec::from_iter(self.into_labels().into_iter().zip(chances.into_iter().zip(drawn_for)));
        let barred = all.iter().filter(|(_, (chance, _))| chance.is_none());
        let barred: HashSet<String> = barred.filter_map(|(label, _)| label.case.clone()).collect();
        let (mut labels, mut findings, mut exposed) = (Vec::new(), Vec::new(), 0);
        for (label, (chance, drawn_for)) in all {
            match chance.filter(|_| label.case.as_ref().is_none_or(|case| !barred.contains(case))) {
                Some(chance) => {
                    labels.push(label);
                    findings.push((chance, drawn_for));
                }
                None => exposed += usize::from(label.class.is_some()),
            }
        }
        (Calibration::new(&labels, &findings, promise), exposed)
    }

    /// `None` where nothing is labelled.
    pub fn prospect(self) -> Option<Prospect> {
        let count = |class| self.labels.iter().filter(|label| label.class == class).count();
        let (threats, unlabelled) = (count(Some(Class::Tp)), count(None));
        let (promise, obstacle) = (Promise::default(), self.ensure_times().err());
        let none_missed = vec![Some(FpChance::Barred); self.labels.len()];
        let best =
            (unlabelled < self.labels.len()).then(|| self.calibrate(none_missed, promise).0)?;
        Some(Prospect {
            threats,
            threat_cases: best.threats,
            best_bound: (threats > 0 && obstacle.is_none())
                .then(|| promise.upper_bound(0.0, best.effective_threats)),
            cases_needed: best.threats_needed,
            obstacle: obstacle.map(|error| error.to_string()),
        })
    }
}
