//! The rule by which a policy closes a finding, or keeps it open.

use anyhow::Result;

use super::{
    Policy, Why,
    answers::Answers,
    study::{Studies, Traits},
};
use crate::{
    decision::Decision,
    ledger::Ledger,
    precedent::{Cause, EarlierAlerts, Sighting, Sightings, Standing},
    record::StoredRun,
};

/// What a night knows beside its run.
#[derive(Default)]
pub struct Setting<'a> {
    /// Earlier nights count towards a pattern's rate, and their open alerts may be joined.
    pub ledger: Option<&'a Ledger>,
    /// These were made when the findings were first read.
    pub studies: Option<Studies>,
}

/// What a policy makes of one finding, before its label, its age and the rest of its run are looked at.
pub(super) struct Judgement<'a> {
    pub sighting: Sighting,
    pub standing: Standing,
    pub answers: Answers<'a>,
    pub why: Why,
    /// Each of the scanner's findings that it stands for, with nothing decided yet.
    pub originals: Vec<Decision>,
}

impl Judgement<'_> {
    pub fn closes_without_precedent(&self) -> bool {
        self.why.closes() && !self.standing.is_familiar()
    }
}

fn earlier_alerts(ledger: Option<&Ledger>, sightings: &Sightings) -> Result<Vec<EarlierAlerts>> {
    let hours = sightings.all.iter().filter_map(|sighting| Some(sighting.second?.div_euclid(3600)));
    let (Some(ledger), Some(first), Some(last)) = (ledger, hours.clone().min(), hours.max()) else {
        return Ok(Vec::new());
    };
    let firings = ledger.firings_in(first..=last)?.into_iter();
    Ok(firings
        .map(|each| EarlierAlerts {
            pattern: each.pattern,
            rule: each.rule,
            hour: each.hour,
            alerts: each.alerts as f64,
        })
        .collect())
}

impl Policy {
    /// Returns a judgement for each of the run's findings.
    pub(super) fn judge<'a>(&self, run: &'a StoredRun) -> Result<Vec<Judgement<'a>>> {
        self.judge_in(run, Setting::default())
    }

    pub(super) fn judge_in<'a>(
        &self,
        run: &'a StoredRun,
        Setting { ledger, studies }: Setting,
    ) -> Result<Vec<Judgement<'a>>> {
        self.check(&run.manifest.identity)?;
        let Studies { sightings, traits, originals, .. } = match studies {
            Some(studies) if studies.are_of(run) => studies,
            _ => self.study_run(run)?,
        };
        let earlier = earlier_alerts(ledger, &sightings)?;
        let standings =
            self.precedents.judge_after(&earlier, &Vec::from_iter(&sightings.all), self.days);
        let findings =
            sightings.all.into_iter().zip(standings).zip(traits.into_iter().zip(originals));
        let mut judgements = Vec::new();
        for (((sighting, standing), (traits, originals)), answers) in
            findings.zip(Answers::of_run(run))
        {
            let why = self.why(sighting.rule(), &standing, traits, &answers);
            judgements.push(Judgement { sighting, standing, answers, why, originals });
        }
        Ok(judgements)
    }

    pub(super) fn why(
        &self,
        rule: &str,
        standing: &Standing,
        traits: Traits,
        answers: &Answers,
    ) -> Why {
        if !answers.are_whole {
            return Why::Error;
        }
        if let Some(objection) = self.objection(rule, standing, traits) {
            return objection;
        }
        if answers.is_by_smoke_test && !standing.is_familiar() {
            return Why::NoPrecedent;
        }
        let threshold =
            if self.closes_unfamiliar && standing.is_familiar() { None } else { self.threshold };
        if let Some(threshold) = threshold {
            match answers.chance() {
                None => return Why::Error,
                Some(chance) if chance < threshold => return Why::BelowThreshold,
                Some(_) => {}
            }
        }
        if !answers.are_harmless {
            Why::Verdict
        } else if let Some(flaw) = answers.flaw {
            flaw
        } else if threshold.is_some() {
            Why::AtThreshold
        } else {
            Why::Precedent
        }
    }

    /// What keeps a finding open whatever was answered.
    pub(super) fn objection(&self, rule: &str, standing: &Standing, traits: Traits) -> Option<Why> {
        let of_standing = match standing.cause {
            Cause::Familiar => None,
            Cause::KnownThreat => Some(Why::KnownThreat),
            Cause::Surge => Some(Why::Surge),
            Cause::Cut => Some(Why::UnseenEvidence),
            Cause::WithheldText(_) => Some(Why::WithheldText),
            _ if self.closes_unfamiliar => self.objection_to_unfamiliar(rule, traits),
            Cause::Lapsed => Some(Why::Lapsed),
            Cause::NewRule => Some(Why::UnseenRule),
            Cause::New | Cause::TooFew => Some(Why::NoPrecedent),
        };
        let is_struck_out =
            standing.own_pattern().is_some_and(|pattern| self.never_close.strikes_out(pattern));
        of_standing.or((traits.is_named || is_struck_out).then_some(Why::NeverClose))
    }

    /// A certificate says nothing of a finding that is unlike all that it was made on.
    fn objection_to_unfamiliar(&self, rule: &str, traits: Traits) -> Option<Why> {
        match self.levels.get(rule) {
            _ if rule.is_empty() => Some(Why::NoRule),
            None => Some(Why::UnseenRule),
            Some(levels) if !levels.contains(&traits.level) => Some(Why::UnseenLevel),
            Some(_) if !traits.has_known_fields => Some(Why::OtherFields),
            Some(_) => None,
        }
    }
}
