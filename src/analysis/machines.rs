//! Sets benchmarks side by side, and finds the cheapest machine for a need.

use serde::Serialize;

use super::{Entry, Need, Sizing};
use crate::record::{
    Facet, Identity,
    benchmark::{Benchmark, Figure},
};

#[derive(Serialize)]
pub struct Machines {
    pub machines: Vec<Machine>,
    /// The runs and publications that can be set against a need, where one is given.
    pub sized_runs: Vec<Candidate>,
    /// Where a need is given, there is one choice for each job that the machines did.
    pub choices: Vec<Cheapest>,
    #[serde(skip)]
    pub need: Option<Need>,
}

#[derive(Serialize)]
pub struct Machine {
    #[serde(skip)]
    pub number: usize,
    pub file: String,
    #[serde(flatten)]
    pub benchmark: Benchmark,
    pub need: Option<Sizing>,
}

/// The cheapest offers among machines that did the same job, at costs that cover the same things.
#[derive(Serialize)]
pub struct Cheapest {
    pub among: Vec<String>,
    pub covers: String,
    /// The cheapest machine that keeps up alone.
    pub cheapest: Option<Offer>,
    /// The cheapest way to keep up, however many machines it takes.
    pub cheapest_fleet: Offer,
}

#[derive(Clone, Serialize)]
pub struct Offer {
    pub file: String,
    pub machines: u64,
    pub cost_per_year: f64,
}

/// A machine that was measured at some job, by a benchmark or a run.
#[derive(Clone, Serialize)]
pub struct Candidate {
    pub file: String,
    pub hardware: String,
    pub findings_per_hour: f64,
    pub need: Sizing,
    #[serde(skip)]
    identity: Identity,
    #[serde(skip)]
    covers: Option<String>,
}

impl Candidate {
    fn of_run(entry: &Entry, need: &Need) -> Option<Self> {
        let speed = entry.speed()?;
        if !entry.summary.complete || Need::is_too_short(&entry.facts().suite) {
            return None;
        }
        let rate = Figure { value: speed.findings_per_hour?, low: None, high: None };
        Some(Self {
            file: format!("{} in {}", entry.model().name(), entry.path),
            hardware: speed.hardware.clone(),
            findings_per_hour: rate.value,
            need: need.sizing(rate, speed.cost.as_ref()),
            identity: entry.identity().clone(),
            covers: speed.cost.as_ref().map(|cost| cost.covers.clone()),
        })
    }

    fn of_machine(Machine { file, benchmark, need, .. }: &Machine) -> Option<Self> {
        Some(Self {
            file: file.clone(),
            hardware: benchmark.kind_of_hardware(),
            findings_per_hour: benchmark.measured.backlog.findings_per_hour.value,
            need: need.clone()?,
            identity: benchmark.identity.clone(),
            covers: benchmark.cost.as_ref().map(|cost| cost.covers.clone()),
        })
    }

    /// Whether a finding was as much work for both machines, whichever model they ran.
    fn did_job_of(&self, other: &Self) -> bool {
        use Facet::{CacheType, Engine, EngineBuild, Limit, Seed, Temperature, Template, Weights};
        let ignoring =
            [Weights, Template, Engine, EngineBuild, CacheType, Temperature, Seed, Limit];
        self.identity.is_like(&other.identity, &ignoring)
    }

    fn offer(&self, with_energy: bool) -> Option<Offer> {
        let energy = if with_energy { self.need.energy_per_year.unwrap_or(0.0) } else { 0.0 };
        let cost_per_year = self.need.purchase_per_year? + energy;
        Some(Offer { file: self.file.clone(), machines: self.need.machines, cost_per_year })
    }
}

impl Machines {
    pub fn new<'a>(
        benchmarks: Vec<(String, Benchmark)>,
        runs: impl Iterator<Item = &'a Entry>,
        need: Option<&Need>,
    ) -> Self {
        let mut machines = Vec::new();
        for ((file, benchmark), number) in benchmarks.into_iter().zip(1..) {
            let need = need.and_then(|need| need.sizing_for(&benchmark));
            machines.push(Machine { number, file, benchmark, need });
        }
        let sized_runs = Vec::from_iter(runs.filter_map(|entry| Candidate::of_run(entry, need?)));
        let mut priced = Vec::from_iter(
            machines.iter().filter_map(Candidate::of_machine).chain(sized_runs.clone()),
        );
        priced.retain(|candidate| candidate.offer(false).is_some());
        Self { choices: choices(priced), machines, sized_runs, need: need.cloned() }
    }
}

fn choices(mut priced: Vec<Candidate>) -> Vec<Cheapest> {
    let mut choices = Vec::new();
    while let Some(first) = priced.first().cloned() {
        let alike = Vec::from_iter(priced.extract_if(.., |other| other.did_job_of(&first)));
        let covers = first
            .covers
            .filter(|covers| alike.iter().all(|other| other.covers.as_ref() == Some(covers)));
        let mut offers =
            Vec::from_iter(alike.iter().filter_map(|each| each.offer(covers.is_some())));
        offers.sort_by(|a, b| a.cost_per_year.total_cmp(&b.cost_per_year));
        choices.push(Cheapest {
            among: alike.into_iter().map(|each| each.file).collect(),
            covers: covers.unwrap_or_else(|| "purchase".to_owned()),
            cheapest: offers.iter().find(|offer| offer.machines == 1).cloned(),
            cheapest_fleet: offers.swap_remove(0),
        });
    }
    choices
}
