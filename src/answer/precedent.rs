//! Answers by what people have closed before.

use std::{collections::HashMap, time::Instant};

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
    sightings: Sightings,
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
        let mut sightings = Sightings::default();
        spool
            .map_findings(|finding| Sighting::of(&finding), |sighting| sightings.push(sighting))?;
        let standings = learned.site.precedents.judge(&Vec::from_iter(&sightings.all), days);
        let seconds_for_a_finding = began.elapsed().as_secs_f64() / standings.len().max(1) as f64;
        Ok(Self { learned, sightings, standings, seconds_for_a_finding })
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.sightings.all.iter().zip(&self.standings).map(|(sighting, standing)| Record {
            exposure: self.exposure(sighting),
            ..record_of_standing(&sighting.id, standing, self.seconds_for_a_finding)
        })
    }

    fn exposure(&self, sighting: &Sighting) -> Option<Exposure> {
        self.learned.site.may_have_learned(sighting).then_some(Exposure::Taught)
    }

    /// How many of the findings are no later than the labels that were learned.
    pub fn count_taught(&self) -> usize {
        self.sightings.all.iter().filter_map(|sighting| self.exposure(sighting)).count()
    }
}

impl Answerer for PrecedentAnswerer<'_> {
    fn describe(&self, _: &Spool) -> Result<Description<'_>> {
        let mut stated = HashMap::new();
        for sighting in &self.sightings.all {
            if let Some(exposure) = self.exposure(sighting) {
                stated.insert(sighting.id.clone(), exposure);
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
