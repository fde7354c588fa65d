//! A model on the bench: started for some number of answers at once, and given rounds of work.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{round::Round, time_one, workload::Workload};
use crate::{
    decode::{Clock, Scheduler, Submission},
    engine::{Demand, Engine, Model},
    machine::{self, energy::Meter},
    record::{Placement, Record},
    task::FindingKey,
};

pub struct Rig<'a> {
    model: &'a dyn Model,
    pub work: &'a Workload<'a>,
    pub clock: &'a dyn Clock,
    pub meter: &'a Meter,
    scheduler: Option<Scheduler>,
    pub placement: Placement,
    pub load_s: f64,
    pub warmup_s: f64,
    /// The next finding, in the workload's order.
    pub turn: usize,
    /// Tokens and seconds of each measurement of the floor.
    pub floors: Vec<(f64, f64)>,
    floor_turn: usize,
    pub first_answers: BTreeMap<(String, u32), Record>,
}

impl<'a> Rig<'a> {
    /// Loads the model for one answer at a time.
    pub fn start(
        model: &'a dyn Model,
        work: &'a Workload<'a>,
        clock: &'a dyn Clock,
        meter: &'a Meter,
    ) -> Result<Self> {
        let mut rig = Self {
            model,
            work,
            clock,
            meter,
            scheduler: None,
            placement: Placement::default(),
            load_s: 0.0,
            warmup_s: 0.0,
            turn: 0,
            floors: Vec::new(),
            floor_turn: 0,
            first_answers: BTreeMap::new(),
        };
        rig.run_at(1).map(|()| rig)
    }

    pub fn most_parallel(&self) -> usize {
        self.model.most_parallel(&self.work.demand)
    }

    pub fn run_at(&mut self, parallel: usize) -> Result<()> {
        if self.scheduler.is_some() && self.placement.parallel == parallel {
            return Ok(());
        }
        // The old cache must be gone before the new one is made.
        self.scheduler = None;
        let began = self.clock.now();
        let (engine, placement) = self.model.start(&Demand {
            parallel: Some(parallel),
            streams: parallel,
            ..self.work.demand
        })?;
        self.load_s += self.clock.now() - began;
        self.warm_up(engine)?;
        self.placement = placement;
        Ok(())
    }

    fn warm_up(&mut self, engine: Box<dyn Engine>) -> Result<()> {
        let began = self.clock.now();
        let scheduler = Scheduler::new(engine, self.work.triage.prefix.clone());
        self.scheduler = Some(scheduler.context("the warm-up failed")?);
        self.warmup_s += self.clock.now() - began;
        Ok(())
    }

    /// Prefills whole prompts, one at a time, until this moment.
    pub fn measure_floor(&mut self, until: f64) -> Result<()> {
        let mut engine = self.scheduler.take().expect("it is started").into_engine()?;
        let (mut tokens, mut seconds) = (0.0, 0.0);
        while tokens == 0.0 || self.clock.now() < until {
            let prompt = self.work.job(self.floor_turn).prompt;
            self.floor_turn += 1;
            seconds += time_one(&mut *engine, self.clock, &prompt, 0)?.0;
            tokens += prompt.len() as f64;
        }
        self.floors.push((tokens, seconds));
        self.warm_up(engine)
    }

    /// A finding for each time of arrival. None but the first is admitted after `until`.
    pub fn round(&mut self, arrivals: impl Iterator<Item = f64>, until: f64) -> Result<Round> {
        let (work, clock, turn) = (self.work, self.clock, self.turn);
        let in_time =
            arrivals.enumerate().take_while(|(index, _)| *index == 0 || clock.now() < until);
        self.answer(
            in_time.map(|(index, arrives_s)| Submission { arrives_s, ..work.job(turn + index) }),
        )
    }

    /// So many findings that are all there, and share their beginnings.
    pub fn planned_round(&mut self, findings: usize) -> Result<Round> {
        self.answer(
            self.work.planned(self.turn..self.turn + findings, self.placement.gpu.is_some()),
        )
    }

    /// Every sequence is dropped by the end, so a round profits from no earlier one.
    fn answer(&mut self, jobs: impl Iterator<Item = Submission<FindingKey>>) -> Result<Round> {
        let mut scheduler = self.scheduler.take().expect("it is started");
        let (triage, mut records) = (self.work.triage, Vec::new());
        machine::forget_peak_memory();
        let joules_before = self.meter.joules();
        scheduler.run_by(self.clock, &triage.form, jobs, |output| {
            records.push(triage.record(output));
            Ok(())
        })?;
        let joules = self.meter.joules().zip(joules_before).map(|(after, before)| after - before);
        self.scheduler = Some(scheduler);
        self.turn += records.len() / self.work.repeats();
        for record in &records {
            self.first_answers
                .entry((record.id.clone(), record.repeat))
                .or_insert_with(|| record.clone());
        }
        let first_error = records[0].words().unwrap_or_default();
        ensure!(
            records.iter().any(|record| record.is_answer()),
            "no finding of a round got an answer: {first_error}"
        );
        Ok(Round::new(&records, self.work, joules, &self.placement))
    }
}
