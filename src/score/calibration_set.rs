//! Collects the cases and weights that a certificate counts.

use std::collections::HashSet;

use anyhow::{Result, bail};
use serde::Serialize;

use super::{Answered, Calibration, FpChance, Promise};
use crate::{
    suite::{
        Class, Finding, Label,
        case::{Cases, Links},
        time,
    },
    text::excerpt,
};

/// The findings that a threshold is calibrated on, without their answers.
#[derive(Default)]
pub(crate) struct CalibrationSet {
    cases: Cases,
    labels: Vec<Label>,
    /// Each label's number among the `cases`.
    places: Vec<usize>,
    /// Whether a harmless finding came without its label.
    has_left_out: bool,
    /// How many findings each sampled finding was drawn for. A weight also counts merged
    /// duplicates, but those are one case, so they are divided out.
    drawn_for: Vec<f64>,
    tell_their_attacks: Vec<bool>,
    first_unread_time: Option<Box<UnreadTime>>,
}

/// A finding's time that cannot be read.
struct UnreadTime {
    id: String,
    text: String,
}

/// What a labelled suite could certify at best.
#[derive(Serialize)]
pub(crate) struct BestBound {
    /// How many findings are labelled TP.
    pub threats: usize,
    /// How many independent cases the threats are.
    pub threat_cases: usize,
    /// How many of the threats have no host or no time, and no stated case.
    pub unplaced: usize,
    /// The bound on the miss rate, in percent and at 95% confidence, if no threat were missed.
    pub best_bound: Option<f64>,
    pub cases_needed: usize,
    /// Why `calibrate` would refuse the findings.
    pub obstacle: Option<String>,
}

/// What a calibration set keeps of one finding. Working it out takes long, and any core can do it.
pub(crate) struct Calibrant {
    label: Option<Box<Label>>,
    links: Links,
    drawn_for: f64,
    unread_time: Option<Box<UnreadTime>>,
}

impl Calibrant {
    /// A harmless finding bears on the best bound only by the threats that it links, so its label takes no memory.
    pub fn for_best_bound(finding: &Finding) -> Self {
        Self::new(finding, finding.label.class != Some(Class::Fp))
    }

    fn new(finding: &Finding, keeps_label: bool) -> Self {
        let members = finding.originals().count() as f64;
        let unread_time = finding.time().filter(|time| time::seconds(time).is_none());
        Self {
            label: keeps_label.then(|| Box::new(finding.label.clone())),
            links: Links::of(finding),
            drawn_for: finding.label.weight.map_or(1.0, |weight| weight / members),
            unread_time: unread_time.map(|time| {
                Box::new(UnreadTime { id: finding.label.id.clone(), text: time.to_string() })
            }),
        }
    }
}

impl CalibrationSet {
    pub fn add(&mut self, finding: &Finding) {
        self.push(Calibrant::new(finding, true));
    }

    pub fn push(&mut self, Calibrant { label, links, drawn_for, unread_time }: Calibrant) {
        self.first_unread_time = self.first_unread_time.take().or(unread_time);
        let tells_its_attack = links.tell_its_attack();
        let place = self.cases.add_linked(links);
        let Some(label) = label else {
            self.has_left_out = true;
            return;
        };
        self.labels.push(*label);
        self.places.push(place);
        self.drawn_for.push(drawn_for);
        self.tell_their_attacks.push(tells_its_attack);
    }

    /// Gives the digest of what the answerer sees of the finding that was added last. Threats with the same are one.
    pub fn note_text(&mut self, digest: &str) {
        self.cases.join_as_one_text(self.labels.len() - 1, digest);
    }

    pub fn ensure_times(&self) -> Result<()> {
        let Some(UnreadTime { id, text }) = self.first_unread_time.as_deref() else {
            return Ok(());
        };
        bail!(
            "the time of {:?}, {}, cannot be read, so a burst would count as many threats. Give \
             times as ISO 8601 or as seconds since 1970, or name another field with --time-field",
            excerpt(id),
            excerpt(text)
        )
    }

    /// Returns the labels, each with the case that a certificate counts it in.
    pub fn into_labels(self) -> Vec<Label> {
        // Every finding of a sample was drawn at random, so one with no label was skipped.
        let is_sample = self.drawn_for.iter().any(|count| *count > 1.0 + 1e-9);
        let with_case = |(label, case): (Label, _)| {
            let drawn_at_random = label.drawn_at_random || (is_sample && label.class.is_none());
            Label { case, drawn_at_random, ..label }
        };
        let mut intrusions = self.cases.assign().intrusions;
        let cases = self.places.into_iter().map(|place| intrusions[place].take());
        self.labels.into_iter().zip(cases).map(with_case).collect()
    }

    /// Calibrates on each finding's answer, which is `None` where the finding's label had a
    /// say in it. Such a finding is left out, with its whole case. Also returns how many
    /// labelled findings were left out.
    pub fn calibrate(
        self,
        mut answers: Vec<Option<Answered>>,
        promise: Promise,
    ) -> (Calibration, usize) {
        for (place, answered) in answers.iter_mut().enumerate() {
            if let Some(answered) = answered {
                answered.weight = self.drawn_for[place];
                answered.tells_its_attack = self.tell_their_attacks[place];
            }
        }
        let all_labels = self.into_labels();
        let exposed_cases: HashSet<String> = all_labels
            .iter()
            .zip(&answers)
            .filter(|(_, answered)| answered.is_none())
            .filter_map(|(label, _)| label.case.clone())
            .collect();
        let mut labels = Vec::new();
        let mut findings = Vec::new();
        let mut exposed = 0;
        for (label, answered) in all_labels.into_iter().zip(answers) {
            let is_in_exposed_case =
                label.case.as_ref().is_some_and(|case| exposed_cases.contains(case));
            match answered {
                Some(answered) if !is_in_exposed_case => {
                    labels.push(label);
                    findings.push(answered);
                }
                _ => exposed += usize::from(label.class.is_some()),
            }
        }
        (Calibration::new(&labels, &findings, promise), exposed)
    }

    /// Returns what the findings could certify at best, or `None` where nothing is labelled.
    pub fn best_bound(self) -> Option<BestBound> {
        let count = |class| self.labels.iter().filter(|label| label.class == class).count();
        if count(None) == self.labels.len() && !self.has_left_out {
            return None;
        }
        let threats = count(Some(Class::Tp));
        let promise = Promise::default();
        let obstacle = self.ensure_times().err();
        let none_missed = vec![Some(FpChance::Barred.into()); self.labels.len()];
        let (best, _) = self.calibrate(none_missed, promise);
        Some(BestBound {
            threats,
            threat_cases: best.threats,
            unplaced: best.unplaced,
            best_bound: (best.threats > 0 && obstacle.is_none())
                .then(|| promise.upper_bound(0.0, best.effective_threats)),
            cases_needed: best.threats_needed,
            obstacle: obstacle.map(|error| error.to_string()),
        })
    }
}
