//! `Benchmark` is the result of `bench`. It holds no finding's text or id, no path, and no name of a host.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Cost, Energy, Identity, ModelSummary, Placement, Prices, document};
use crate::machine::{Host, Tier};

pub const KIND: &str = "bench";
pub const FORMAT: u64 = document::FORMAT;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Benchmark {
    pub kind: String,
    pub format: u64,
    pub created: String,
    pub airgauge: String,
    pub hardware: Host,
    pub tier: Tier,
    pub sealed: bool,
    pub model: ModelSummary,
    pub identity: Identity,
    /// The name of a bundled suite, `typical alerts` or the like, `a shape`, or `own findings`.
    pub suite: String,
    #[serde(flatten)]
    pub measured: Measurements,
    pub quality: Option<Quality>,
    pub prices: Prices,
    /// The energy and the cost are those of the backlog scenario.
    pub energy: Option<Energy>,
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurements {
    /// Where and how the engine ran the backlog scenario.
    pub placement: Placement,
    pub time_s: f64,
    pub load_s: f64,
    /// The warm-up time of all the engine's starts. No other figure includes it.
    pub warmup_s: f64,
    /// The mean tokens of the suite's findings, beyond the shared instructions.
    pub tokens_per_finding: f64,
    pub floor_tokens_per_s: Figure,
    pub single: Scenario,
    pub backlog: Scenario,
    /// The live scenario at the highest rate that met the limit, if any rate did.
    pub live: Option<Scenario>,
    pub sweep: Vec<Rung>,
    pub p95_limit_s: f64,
    pub live_trials: Vec<Trial>,
    /// How many findings got an error, in any repeat.
    pub failed: usize,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scenario {
    pub parallel: usize,
    pub rounds: usize,
    pub answers: usize,
    pub seconds: f64,
    pub prefilled_tokens_per_finding: f64,
    /// The count includes sampled tokens, forced tokens and the thought's tokens.
    pub tokens_per_answer: f64,
    pub findings_per_hour: Figure,
    pub share_of_floor: Figure,
    pub prefill_tokens_per_s: Option<Figure>,
    pub decode_tokens_per_s: Option<Figure>,
    pub decode_tokens_per_s_per_stream: Option<Figure>,
    pub time_to_first_token_s: Percentiles,
    pub time_to_verdict_s: Percentiles,
    pub latency_s: Percentiles,
    pub queue_s: Percentiles,
    /// The share of the time in which the harness chose tokens and the engine waited.
    pub sampling_share: f64,
    pub peak_memory_bytes: Option<u64>,
    pub gpu_memory_bytes: Option<u64>,
    pub energy: Option<Energy>,
    pub joules_per_finding: Option<Figure>,
}

/// A value and its spread. An end that the data do not give is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// A percentile is `None` where the answers are too few to have it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: Option<Figure>,
    pub p95: Option<Figure>,
    pub p99: Option<Figure>,
}

impl Percentiles {
    pub fn of_so_many(self, answers: usize) -> Self {
        let given_at_least = |fewest, figure| if answers >= fewest { figure } else { None };
        Self {
            p50: given_at_least(5, self.p50),
            p95: given_at_least(20, self.p95),
            p99: given_at_least(100, self.p99),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rung {
    pub parallel: usize,
    pub findings_per_hour: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub findings_per_hour: f64,
    pub findings: usize,
    pub p95_s: f64,
    pub met: bool,
}

/// The scores of the first answers to the findings that the benchmark reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quality {
    pub labelled: usize,
    pub metrics: BTreeMap<String, Figure>,
}

impl Quality {
    /// Quality is not reported for fewer labelled findings than this.
    pub const FEWEST: usize = 20;
}

impl Benchmark {
    pub fn read(path: &Path) -> Result<Self> {
        document::read(path, KIND, "bench", |benchmark: &Self| {
            let backlog = &benchmark.measured.backlog;
            ensure!(
                backlog.findings_per_hour.value > 0.0,
                "backlog.findings_per_hour is not above 0"
            );
            ensure!(
                backlog.energy.as_ref().is_none_or(|energy| energy.joules_per_finding > 0.0),
                "backlog.energy is not above 0"
            );
            benchmark.prices.check()
        })
    }

    /// Recomputes the energy and the cost at these prices. A price that is not given stays the stored one.
    pub fn at(self, prices: Prices) -> Self {
        let prices = prices.or(self.prices);
        let backlog = &self.measured.backlog;
        let rate = backlog.findings_per_hour.value;
        let energy = prices.energy(backlog.energy.clone(), rate);
        Self { cost: prices.cost(energy.as_ref(), rate), energy, prices, ..self }
    }

    pub fn kind_of_hardware(&self) -> String {
        self.measured.placement.kind_of_hardware(&self.hardware)
    }
}
