//! What a policy would have gained and missed since the first day, had it known only the labels before each period.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{
    history::Sightings,
    spot_checks::SpotChecks,
    standing::{Cause, Standing, commonest_new_fields},
};
use crate::suite::{
    Class, incident,
    periods::{Periods, Unit},
};

/// It names findings by their ids and fields by their paths, and quotes no evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    pub unit: Unit,
    /// The periods after the first, which has no labels before it and is not counted.
    pub periods: Vec<ReplayedPeriod>,
    /// How many attacks the threats of those periods were.
    pub attacks: usize,
    /// How many findings have no time, and so are in no period.
    pub without_time: usize,
    /// The withheld fields whose text kept findings open.
    pub withheld_fields: BTreeSet<String>,
    /// The fields in which harmless findings most often differed from their nearest patterns, with how often.
    pub new_fields: Vec<(String, usize)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplayedPeriod {
    pub period: String,
    /// Each alert is closed, goes to a spot check, or is left open.
    pub alerts: usize,
    pub closed: usize,
    pub spot_checks: usize,
    pub open: usize,
    /// How many incidents the open alerts are.
    pub incidents: usize,
    pub harmless: usize,
    pub harmless_closed: usize,
    /// How many alerts are labelled TP or Inc.
    pub threats: usize,
    /// The ids of the threats that would close. One that a spot check happened to draw is among them.
    pub threats_closed: Vec<String>,
}

impl ReplayedPeriod {
    pub fn sum(name: String, periods: &[Self]) -> Self {
        let mut sum = Self { period: name, ..Self::default() };
        for period in periods {
            sum.alerts += period.alerts;
            sum.closed += period.closed;
            sum.spot_checks += period.spot_checks;
            sum.open += period.open;
            sum.incidents += period.incidents;
            sum.harmless += period.harmless;
            sum.harmless_closed += period.harmless_closed;
            sum.threats += period.threats;
            sum.threats_closed.extend_from_slice(&period.threats_closed);
        }
        sum
    }
}

impl Replay {
    /// `intrusions` names each finding's attack. `agrees` says whether the answerer and the policy's
    /// limits let the finding at a place close, if it has a precedent.
    pub fn of(
        sightings: &Sightings,
        standings: &[Option<Standing>],
        periods: &Periods,
        intrusions: &[Option<String>],
        spot_checks: SpotChecks,
        agrees: impl Fn(usize) -> bool,
    ) -> Self {
        let mut replay = Self {
            unit: periods.unit,
            periods: Vec::new(),
            attacks: 0,
            without_time: periods.of_findings.iter().filter(|period| period.is_none()).count(),
            withheld_fields: BTreeSet::new(),
            new_fields: Vec::new(),
        };
        let mut attacks = HashSet::new();
        for (number, places) in periods.places().into_iter().enumerate().skip(1) {
            let mut period = ReplayedPeriod {
                period: periods.name(number),
                alerts: places.len(),
                ..ReplayedPeriod::default()
            };
            let mut open = Vec::new();
            let mut closing = Vec::new();
            for place in places {
                let sighting = &sightings.all[place];
                let standing =
                    standings[place].as_ref().expect("a finding of a period has a standing");
                period.harmless += usize::from(sighting.class == Some(Class::Fp));
                if sighting.is_threat() {
                    period.threats += 1;
                    attacks.insert(intrusions[place].as_ref().unwrap_or(&sighting.id));
                }
                if let Cause::WithheldText(fields) = &standing.cause {
                    replay.withheld_fields.extend(fields.iter().cloned());
                }
                match standing.familiar_pattern() {
                    Some(pattern) if agrees(place) => closing.push((sighting, &**pattern)),
                    _ => open.push(sighting.circumstances()),
                }
            }

            let candidates = Vec::from_iter(
                closing.iter().map(|(sighting, pattern)| (&*sighting.id, Some(*pattern))),
            );
            for ((sighting, _), is_checked) in closing.iter().zip(spot_checks.choose(&candidates)) {
                if sighting.is_threat() {
                    period.threats_closed.push(sighting.id.clone());
                }
                if is_checked {
                    period.spot_checks += 1;
                } else {
                    period.closed += 1;
                    period.harmless_closed += usize::from(sighting.class == Some(Class::Fp));
                }
            }
            period.open = open.len();
            period.incidents = incident::count(&open);
            replay.periods.push(period);
        }
        let harmless =
            standings.iter().zip(&sightings.all).filter(|(_, each)| each.class == Some(Class::Fp));
        let new_fields =
            commonest_new_fields(harmless.filter_map(|(standing, _)| standing.as_ref()));
        Self { attacks: attacks.len(), new_fields, ..replay }
    }

    pub fn total(&self) -> ReplayedPeriod {
        ReplayedPeriod::sum("In all".to_owned(), &self.periods)
    }
}
