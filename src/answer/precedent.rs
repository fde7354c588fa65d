//! Answers by what people have closed before.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::learned::{segment_without_model, tell_all, timed};
use crate::{
    precedent::{Sighting, Sightings, Standing},
    record::{Exposure, LearnedPrecedents, Model, Record},
    run::{Answerer, Description, Influences, Spool, Started, Work},
    suite::Answer,
};

/// What precedents say of some findings. All are judged at once, since how often a pattern fires matters too.
pub struct PrecedentAnswerer<'a> {
    learned: &'a LearnedPrecedents,
    /// Each finding's id, and whether the precedents may have learned its label.
    exposures: Vec<(String, Option<Exposure>)>,
    pub standings: Vec<Standing>,
    seconds_for_a_finding: f64,
}

/// The record of a finding that took so many seconds to judge.
pub fn record_of_standing(id: &str, standing: &Standing, seconds: f64) -> Record {
    let answer = Answer { reason: Some(standing.reason()), ..Answer::new(id, standing.verdict()) };
    Record { unseen_rule: standing.is_of_a_new_rule(), ..timed(answer, seconds) }
}

impl<'a> PrecedentAnswerer<'a> {
    /// A precedent lapses after so many `days`.
    pub fn open(learned: &'a LearnedPrecedents, days: u16, spool: &Spool) -> Result<Self> {
        let began = Instant::now();
        let mut read_now = Sightings::default();
        let (sightings, took_before) = match &spool.studies {
            Some(studies) => (
                &studies.sightings,
                studies.sightings_took.div_f64(rayon::current_num_threads() as f64),
            ),
            None => {
                spool.map_findings(
                    |finding| Sighting::of(&finding),
                    |sighting| read_now.push(sighting),
                )?;
                (&read_now, Duration::ZERO)
            }
        };
        let standings = learned.site.precedents.judge(&Vec::from_iter(&sightings.all), days);
        let seconds = (took_before + began.elapsed()).as_secs_f64();
        let exposures = sightings.all.iter().map(|sighting| {
            let is_taught = learned.site.may_have_learned(sighting);
            (sighting.id.clone(), is_taught.then_some(Exposure::Taught))
        });
        Ok(Self {
            learned,
            exposures: exposures.collect(),
            seconds_for_a_finding: seconds / standings.len().max(1) as f64,
            standings,
        })
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.exposures.iter().zip(&self.standings).map(|((id, exposure), standing)| Record {
            exposure: *exposure,
            ..record_of_standing(id, standing, self.seconds_for_a_finding)
        })
    }

    /// How many of the findings are no later than the labels that were learned.
    pub fn count_taught(&self) -> usize {
        self.exposures.iter().filter(|(_, exposure)| exposure.is_some()).count()
    }
}

impl Answerer for PrecedentAnswerer<'_> {
    fn describe(&self, _: &Spool) -> Result<Description<'_>> {
        let mut stated = HashMap::new();
        for (id, exposure) in &self.exposures {
            if let Some(exposure) = exposure {
                stated.insert(id.clone(), *exposure);
            }
        }
        let model = Model::Named(LearnedPrecedents::NAME.into());
        Ok(Description {
            inputs: Some(self.learned.file.inputs()),
            influences: Influences { stated, ..Influences::default() },
            ..Description::new(self.learned.answerer(None), model)
        })
    }

    fn start<'a>(&'a self, work: Work<'a>) -> Result<Option<Started<'a>>> {
        let segment = segment_without_model(rayon::current_num_threads(), work.seal);
        let pending = self.records().filter(move |record| !(work.pending)(&record.id).is_empty());
        Ok(Some(Started::new(segment, |tell| tell_all(pending, tell))))
    }
}
