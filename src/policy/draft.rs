//! Makes a policy from a labelled run.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{
    Calibrated, Certificate, Limits, Policy, Scope, Why,
    answers::Answers,
    ceilings::{self, Ceiling},
    evidence::Evidence,
    study::Traits,
    validity,
};
use crate::{
    precedent::{Cause, Precedents, Replay, Sighting, Sightings, SpotChecks, Standing, USUAL_DAYS},
    read::is_within,
    record::{Exposure, StoredRun, document},
    suite::{
        case::{Cases, Links},
        periods::Periods,
        time,
    },
};

/// A period with fewer findings says too little of how much a night closes.
const FEWEST_FOR_A_CEILING: usize = 30;

/// A run's findings, each as it stood to the labels before its period.
pub struct Replayed<'a> {
    pub run: &'a StoredRun,
    pub(super) sightings: Sightings,
    periods: Periods,
    intrusions: Vec<Option<String>>,
    pub(super) standings: Vec<Option<Standing>>,
    pub(super) answers: Vec<Answers<'a>>,
    /// The patterns of all the run's labels.
    pub precedents: Precedents,
}

impl<'a> Replayed<'a> {
    /// A precedent lapses after so many `days`.
    pub fn of(run: &'a StoredRun, days: u16) -> Result<Self> {
        run.ensure_triage()?;
        let mut cases = Cases::default();
        let mut sightings = Sightings::default();
        let study = |_, finding| (Links::of(&finding), Sighting::of(&finding));
        run.map_findings(study, |_, (links, sighting)| {
            cases.add_linked(links);
            sightings.push(sighting);
        })?;
        let assigned = cases.assign();
        let periods = assigned.periods.unwrap_or_else(|| sightings.scans());
        let (standings, precedents) = sightings.replay(&periods, |_| true, days);
        let answers = Answers::of_run(run);
        Ok(Self {
            run,
            sightings,
            periods,
            intrusions: assigned.intrusions,
            standings,
            answers,
            precedents,
        })
    }

    /// Whether the patterns of all the labels know each finding as a threat's.
    pub(super) fn known_threats(&self) -> Vec<bool> {
        let standings = self.precedents.judge(&Vec::from_iter(&self.sightings.all), USUAL_DAYS);
        standings.iter().map(|standing| standing.cause == Cause::KnownThreat).collect()
    }

    /// A time in the future is a mistake, and must not make a policy last for ever.
    fn newest_label(&self, now: i64) -> Option<i64> {
        let labelled = self.sightings.all.iter().filter(|sighting| sighting.class.is_some());
        let times = || {
            labelled
                .clone()
                .filter_map(|sighting| sighting.second)
                .filter(|second| time::has_year(*second))
        };
        times().filter(|second| *second <= now + 86_400).max().or(times().next().map(|_| now))
    }
}

/// A policy that has its patterns and limits, and has not been tried on its own run yet.
pub struct Draft<'a> {
    pub policy: Policy,
    pub replayed: Replayed<'a>,
}

impl<'a> Draft<'a> {
    pub fn new(replayed: Replayed<'a>, limits: Limits) -> Result<Self> {
        let run = replayed.run;
        let manifest = &run.manifest;
        let now = Timestamp::now().as_second();
        let newest_label = replayed.newest_label(now);
        let answering = || run.segments.iter().filter(|segment| segment.answers > 0);
        let busiest = answering().max_by_key(|segment| segment.answers);
        let policy = Policy {
            kind: document::POLICY_KIND.to_owned(),
            format: document::POLICY_FORMAT,
            created: time::written(now),
            closes_unfamiliar: false,
            threshold: None,
            certificate: None,
            replay: None,
            newest_label: newest_label.map(time::written),
            expires: time::written(newest_label.unwrap_or(now) + 86_400 * i64::from(limits.days())),
            days: limits.days(),
            withdrawn: None,
            check_percent: limits.check_percent(),
            ceiling: Ceiling { calibrated: None, stated: limits.max_close },
            never_close: limits.never_close,
            model: manifest.model.name().to_owned(),
            prompt: manifest.prompt.clone(),
            identity: manifest.identity.clone(),
            inputs: manifest.inputs.clone(),
            evidence: Evidence::of(run)?,
            places: answering().map(|segment| segment.place(&manifest.identity)).collect(),
            probes: busiest.map(|segment| segment.probes.clone()).unwrap_or_default(),
            earlier_stages: validity::earlier_stages(run),
            copied_from: None,
            ledger: None,
            warnings: Vec::new(),
            sha256: String::new(),
            path: PathBuf::new(),
            labels_sha256: run.suite.labels_sha256.clone(),
            findings: run.suite.labels.len(),
            levels: BTreeMap::new(),
            mix: BTreeMap::new(),
            precedents: replayed.precedents.clone(),
        };
        Ok(Self { policy, replayed })
    }

    /// Gives the policy the threshold and the certificate of this calibration, if that has any.
    pub fn certify(&mut self, calibrated: &Calibrated, scope: Scope) {
        let calibration = &calibrated.calibration;
        let Some(in_sample) = calibration.certified else { return };
        self.policy.threshold = Some(in_sample.threshold);
        self.policy.closes_unfamiliar = scope == Scope::Unfamiliar;
        self.policy.certificate = Some(Certificate {
            promise: calibration.promise,
            threats: calibration.threats,
            in_sample,
            twins: calibrated.twins,
        });
    }

    /// Tries the policy on its own run, and notes in it what that showed.
    pub fn finish(mut self) -> Result<Policy> {
        let mut traits = Vec::new();
        self.replayed.run.map_findings(
            |_, finding| self.policy.traits_of(&finding),
            |_, each| traits.push(each),
        )?;
        let traits = traits.into_iter().collect::<Result<Vec<_>>>()?;
        if self.policy.closes_unfamiliar {
            self.note_what_closes(&traits);
        } else {
            self.policy.replay = Some(self.replay(&traits));
        }
        ensure!(
            is_within(&serde_json::to_vec_pretty(&self.policy)?, document::POLICY_MAX_MIB),
            "its patterns are too many for a policy's file; calibrate on a shorter time, or on each source alone"
        );
        Ok(self.policy)
    }

    fn replay(&self, traits: &[Traits]) -> Replay {
        let Replayed { sightings, standings, periods, intrusions, answers, .. } = &self.replayed;
        let identity = &self.policy.identity;
        let learned_in_order = identity.first_stage().unwrap_or(identity).answerer.is_replayed();
        let agrees = |place: usize| {
            let standing = standings[place].as_ref().expect("a finding of a period has a standing");
            let rule = sightings.all[place].rule();
            let knew_later_labels = match answers[place].exposure {
                Some(Exposure::Taught) => true,
                Some(Exposure::OutOfFold) => !learned_in_order,
                Some(Exposure::Reserved | Exposure::Thresholds) | None => false,
            };
            // An answer that had hindsight must not hide a threat that precedent would let through.
            if knew_later_labels && sightings.all[place].is_threat() {
                self.policy.objection(rule, standing, traits[place]).is_none()
            } else {
                self.policy.why(rule, standing, traits[place], &answers[place]).closes()
            }
        };
        let checks =
            SpotChecks { percent: self.policy.check_percent, secret: &self.policy.labels_sha256 };
        Replay::of(sightings, standings, periods, intrusions, checks, agrees)
    }

    /// Notes the rules and levels that were labelled, and how much of them closes without a precedent.
    fn note_what_closes(&mut self, traits: &[Traits]) {
        let Replayed { run, sightings, standings, periods, answers, .. } = &self.replayed;
        let policy = &mut self.policy;
        let labels = &run.suite.labels;
        for (label, rule) in labels.iter().zip(&run.suite.rules) {
            if label.class.is_some() {
                policy.levels.entry(rule.clone()).or_default().insert(label.severity);
            }
        }
        let mut whys: Vec<Why> = Vec::new();
        let mut unfamiliar = Vec::new();
        for (place, sighting) in sightings.all.iter().enumerate() {
            let standing = standings[place].clone().unwrap_or_else(Standing::unknown);
            let why = policy.why(sighting.rule(), &standing, traits[place], &answers[place]);
            if why.closes() && !standing.is_familiar() {
                unfamiliar.push((&labels[place], sighting.rule()));
            }
            whys.push(why);
        }
        policy.mix = ceilings::mix(unfamiliar.into_iter());

        // One scan in the history lowers the share of the whole, and a usual day must still close.
        let mut most = ceilings::closed_percent(labels.iter().zip(whys.iter().copied()));
        for places in periods.places().iter().filter(|places| places.len() >= FEWEST_FOR_A_CEILING)
        {
            most = most.max(ceilings::closed_percent(
                places.iter().map(|place| (&labels[*place], whys[*place])),
            ));
        }
        policy.ceiling.calibrated = Some(most);
    }
}
