//! Gives each finding its standing among the patterns that were learned.

use std::collections::HashMap;

use rayon::prelude::*;

use super::{
    family::Pattern,
    nearest::{self, Index},
    precedents::Precedents,
    sighting::{Gap, Occasion, Sighting},
    standing::{Cause, Standing},
};

/// A pattern or a rule fires far above its busiest hour where it passes that by this factor and this margin.
const SURGE_FACTOR: f64 = 3.0;
const SURGE_MARGIN: f64 = 10.0;

/// How many alerts of one pattern earlier runs had in one hour.
pub struct EarlierAlerts {
    pub pattern: String,
    pub rule: String,
    pub hour: i64,
    pub alerts: f64,
}

impl Precedents {
    /// Judges findings that come together, since their number matters too. A precedent lapses after so many `days`.
    pub fn judge(&self, sightings: &[&Sighting], days: u16) -> Vec<Standing> {
        self.judge_after(&[], sightings, days)
    }

    /// The `earlier` alerts count towards the rates of these findings' hours.
    pub fn judge_after(
        &self,
        earlier: &[EarlierAlerts],
        sightings: &[&Sighting],
        days: u16,
    ) -> Vec<Standing> {
        let own_standings: Vec<_> =
            sightings.par_iter().map(|sighting| self.in_its_family(sighting, days)).collect();

        // What is nearest to a new shape is the same for all its findings.
        let mut new_shapes = HashMap::new();
        for (sighting, standing) in sightings.iter().zip(&own_standings) {
            if standing.is_none() {
                new_shapes.insert(&sighting.shape.id, &*sighting.shape);
            }
        }
        let index = Index::of(self, new_shapes.values().map(|shape| &*shape.rule));
        let of_new_shapes: HashMap<_, _> =
            new_shapes.into_par_iter().map(|(id, shape)| (id, index.standing_of(shape))).collect();

        let mut standings = Vec::with_capacity(sightings.len());
        for (sighting, standing) in sightings.iter().zip(own_standings) {
            let standing = standing.unwrap_or_else(|| of_new_shapes[&sighting.shape.id].clone());
            standings.push(with_gap(standing, sighting));
        }
        self.mark_surges(earlier, sightings, &mut standings);
        standings
    }

    /// Returns nothing where no pattern of the finding's shape says anything of it.
    fn in_its_family(&self, sighting: &Sighting, days: u16) -> Option<Standing> {
        if let Some(pattern) = self.threats.get(&sighting.shape.id) {
            return Some(Standing::in_pattern(Cause::KnownThreat, pattern));
        }
        let family = self.families.get(&sighting.shape.id)?;
        let held = family.held_values(sighting);
        let Some(pattern) = family.patterns.get(&held) else {
            return nearest::within(family, sighting);
        };
        let cause = if pattern.threat.is_some() {
            Cause::KnownThreat
        } else if !pattern.closes() {
            return nearest::within(family, sighting)
                .or(Some(Standing::in_pattern(Cause::TooFew, pattern)));
        } else if !family.misfits(&held, sighting).is_empty()
            || !pattern.names.contains(&*sighting.particulars.digits)
        {
            return Some(nearest::beside(family, &held, pattern, sighting));
        } else if has_lapsed(pattern, sighting, days) {
            Cause::Lapsed
        } else {
            Cause::Familiar
        };
        Some(Standing::in_pattern(cause, pattern))
    }

    /// A spray of logins has many patterns and one rule, so the rule's rate counts beside each pattern's.
    fn mark_surges(
        &self,
        earlier: &[EarlierAlerts],
        sightings: &[&Sighting],
        standings: &mut [Standing],
    ) {
        let mut of_patterns: HashMap<(&str, Occasion), f64> = HashMap::new();
        let mut of_rules: HashMap<(&str, Occasion), f64> = HashMap::new();
        for EarlierAlerts { pattern, rule, hour, alerts } in earlier {
            *of_patterns.entry((pattern, Occasion::Hour(*hour))).or_default() += alerts;
            *of_rules.entry((rule, Occasion::Hour(*hour))).or_default() += alerts;
        }
        let patterns =
            Vec::from_iter(standings.iter().map(|standing| standing.familiar_pattern().cloned()));
        for (sighting, pattern) in sightings.iter().zip(&patterns) {
            if let Some(pattern) = pattern {
                *of_patterns.entry((&pattern.id, sighting.occasion)).or_default() +=
                    sighting.alerts;
                *of_rules.entry((&sighting.shape.rule, sighting.occasion)).or_default() +=
                    sighting.alerts;
            }
        }
        let is_surge = |alerts: f64, busiest: f64| alerts > SURGE_FACTOR * busiest + SURGE_MARGIN;
        for ((sighting, pattern), standing) in sightings.iter().zip(&patterns).zip(standings) {
            let Some(pattern) = pattern else { continue };
            let rule = sighting.shape.rule.as_str();
            let busiest_of_rule = self.rules.get(rule).copied().unwrap_or(0.0);
            if is_surge(of_patterns[&(&*pattern.id, sighting.occasion)], pattern.busiest)
                || is_surge(of_rules[&(rule, sighting.occasion)], busiest_of_rule)
            {
                standing.cause = Cause::Surge;
            }
        }
    }
}

fn has_lapsed(pattern: &Pattern, sighting: &Sighting, days: u16) -> bool {
    let latest = pattern.latest.as_ref().and_then(|latest| latest.second);
    let age = sighting.second.zip(latest).map(|(now, latest)| now.saturating_sub(latest));
    age.is_some_and(|seconds| seconds > 86_400 * i64::from(days))
}

/// A threat that is known stays one, whatever else its finding lacks.
fn with_gap(mut standing: Standing, sighting: &Sighting) -> Standing {
    standing.cause = match &sighting.gap {
        _ if standing.cause == Cause::KnownThreat => return standing,
        None => return standing,
        Some(Gap::Cut) => Cause::Cut,
        Some(Gap::WithheldText(fields)) => Cause::WithheldText(fields.clone()),
    };
    standing
}
