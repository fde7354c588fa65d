//! Sets a new policy beside the one that it is to replace.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Policy, draft::Replayed};
use crate::precedent::Sighting;

/// Both policies' patterns are tried on the findings that the new one was made on. The counts are by rule.
#[derive(Default, Serialize)]
pub struct Renewal {
    /// The findings that have a precedent only under the new policy.
    pub now_closed: BTreeMap<String, usize>,
    pub no_longer_closed: BTreeMap<String, usize>,
    /// Whether only the new policy also closes what has no precedent.
    pub now_closes_unfamiliar: bool,
}

impl Renewal {
    pub fn of(earlier: &Policy, new: &Policy, replayed: &Replayed) -> Self {
        let sightings: Vec<&Sighting> = replayed.sightings.all.iter().collect();
        let closing = |policy: &Policy| {
            let standings = policy.precedents.judge(&sightings, policy.days);
            Vec::from_iter(standings.iter().map(|standing| {
                standing
                    .familiar_pattern()
                    .is_some_and(|pattern| !policy.never_close.strikes_out(pattern))
            }))
        };
        let now_closes_unfamiliar = new.closes_unfamiliar && !earlier.closes_unfamiliar;
        let mut renewal = Self { now_closes_unfamiliar, ..Self::default() };
        for (sighting, closes) in
            sightings.iter().zip(closing(earlier).into_iter().zip(closing(new)))
        {
            let counts = match closes {
                (false, true) => &mut renewal.now_closed,
                (true, false) => &mut renewal.no_longer_closed,
                _ => continue,
            };
            *counts.entry(sighting.rule().to_owned()).or_default() += 1;
        }
        renewal
    }
}
