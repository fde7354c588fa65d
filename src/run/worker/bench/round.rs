//! From rounds of answers to figures with their spreads.

use super::workload::Workload;
use crate::{
    machine::{self, energy::Meter},
    record::{
        Energy, Placement, Rates, Record, Timing, Tokens,
        benchmark::{Figure, Percentiles, Scenario},
    },
    score::{quantile, quantile_interval},
};

#[derive(Clone)]
pub struct Round {
    /// Of the answers that have a verdict.
    answers: Vec<(Tokens, Timing)>,
    pub findings: f64,
    /// What findings took from each other's prompts.
    spared_tokens: f64,
    /// The active time, failed answers included; under an arrival rate, the time of the arrivals.
    pub seconds: f64,
    /// Whether findings arrived one by one, so that their time in the queue counts.
    is_live: bool,
    joules: Option<f64>,
    pub parallel: usize,
    peak_memory: Option<u64>,
    gpu_memory: Option<u64>,
}

impl Round {
    pub fn new(
        records: &[Record],
        work: &Workload,
        joules: Option<f64>,
        placement: &Placement,
    ) -> Self {
        let answered = records.iter().filter(|record| record.is_answer());
        let answers: Vec<_> =
            answered.filter_map(|record| record.tokens.zip(record.timing)).collect();
        Self {
            findings: answers.len() as f64 / work.repeats() as f64,
            spared_tokens: (answers.iter().filter(|(tokens, _)| tokens.prefilled > 0))
                .map(|(tokens, _)| tokens.reused.saturating_sub(work.triage.prefix.len()) as f64)
                .sum(),
            answers,
            seconds: records
                .iter()
                .filter_map(|record| record.timing)
                .map(|timing| timing.active_s)
                .sum(),
            is_live: false,
            joules,
            parallel: placement.parallel,
            peak_memory: machine::peak_memory(),
            gpu_memory: placement.gpu_bytes(),
        }
    }

    pub fn arriving_over(self, seconds: f64) -> Self {
        Self { seconds, is_live: true, ..self }
    }

    /// For an analyst who submits a finding only when the last is answered.
    pub fn without_queue(mut self) -> Self {
        self.answers.iter_mut().for_each(|(_, timing)| timing.queue_s = 0.0);
        self
    }

    /// Several as one.
    pub fn pooled(rounds: &[Self]) -> Self {
        Self {
            answers: rounds.iter().flat_map(|round| round.answers.iter().copied()).collect(),
            findings: rounds.iter().map(|round| round.findings).sum(),
            seconds: rounds.iter().map(|round| round.seconds).sum(),
            spared_tokens: rounds.iter().map(|round| round.spared_tokens).sum(),
            joules: rounds.iter().map(|round| round.joules).sum(),
            peak_memory: rounds.iter().filter_map(|round| round.peak_memory).max(),
            ..rounds[0]
        }
    }

    pub fn findings_per_s(&self) -> f64 {
        self.findings / self.seconds
    }

    /// The rate if every finding were read by itself.
    pub fn unshared_findings_per_s(&self) -> f64 {
        let spared_s =
            self.rates().prefill_tokens_per_s.map_or(0.0, |rate| self.spared_tokens / rate);
        self.findings / (self.seconds + spared_s)
    }

    /// Beyond the instructions.
    pub fn tokens_per_finding(&self) -> f64 {
        (self.prefilled() + self.spared_tokens) / self.findings
    }

    fn sum(&self, of: impl Fn(&Tokens, &Timing) -> f64) -> f64 {
        self.answers.iter().map(|(tokens, timing)| of(tokens, timing)).sum()
    }

    fn prefilled(&self) -> f64 {
        self.sum(|tokens, _| tokens.prefilled as f64)
    }

    fn rates(&self) -> Rates {
        Rates::of(self.answers.iter().map(|(_, timing)| timing))
    }

    fn percentiles(&self, of: impl Fn(&Timing) -> f64) -> Percentiles {
        let mut values: Vec<f64> = self.answers.iter().map(|(_, timing)| of(timing)).collect();
        let [p50, p95, p99] = [0.5, 0.95, 0.99].map(|probability| {
            let value = quantile(&mut values, probability).expect("a round has an answer");
            let (low, high) = quantile_interval(&values, probability);
            Some(Figure { value, low, high })
        });
        Percentiles { p50, p95, p99 }
    }

    /// Percentiles of a time that counts from admission.
    pub fn waits(&self, of: fn(&Timing) -> f64) -> Percentiles {
        self.percentiles(|timing| of(timing) + if self.is_live { timing.queue_s } else { 0.0 })
    }
}

/// The value of all rounds together, between the lowest and the highest of one.
pub fn figure(value: f64, of_each: impl Iterator<Item = f64> + Clone) -> Figure {
    let several = of_each.clone().nth(1).map(|_| of_each);
    Figure {
        value,
        low: several.clone().and_then(|values| values.reduce(f64::min)),
        high: several.and_then(|values| values.reduce(f64::max)),
    }
}

pub fn scenario(rounds: &[Round], floor_tokens_per_s: f64, meter: &Meter) -> Scenario {
    let all = Round::pooled(rounds);
    let optional =
        |of: &dyn Fn(&Round) -> Option<f64>| Some(figure(of(&all)?, rounds.iter().filter_map(of)));
    let certain = |of: &dyn Fn(&Round) -> f64| figure(of(&all), rounds.iter().map(of));
    let energy = |round: &Round| Energy::counted(meter, round.joules, round.findings);
    Scenario {
        parallel: all.parallel,
        rounds: rounds.len(),
        answers: all.answers.len(),
        seconds: all.seconds,
        prefilled_tokens_per_finding: all.prefilled() / all.findings,
        tokens_per_answer: all
            .sum(|tokens, _| (tokens.sampled + tokens.forced + tokens.thinking) as f64)
            / all.answers.len() as f64,
        findings_per_hour: certain(&|round| 3600.0 * round.findings_per_s()),
        share_of_floor: certain(&|round| round.prefilled() / floor_tokens_per_s / round.seconds),
        prefill_tokens_per_s: optional(&|round| round.rates().prefill_tokens_per_s),
        decode_tokens_per_s: optional(&|round| round.rates().decode_tokens_per_s),
        decode_tokens_per_s_per_stream: optional(&|round| {
            round.rates().decode_tokens_per_s_per_stream
        }),
        time_to_first_token_s: all
            .waits(|timing| timing.first_token_s)
            .of_so_many(all.answers.len()),
        time_to_verdict_s: all.waits(|timing| timing.verdict_s).of_so_many(all.answers.len()),
        latency_s: all.waits(|timing| timing.latency_s).of_so_many(all.answers.len()),
        queue_s: all.percentiles(|timing| timing.queue_s).of_so_many(all.answers.len()),
        sampling_share: all.sum(|_, timing| timing.sampling_s) / all.seconds,
        peak_memory_bytes: all.peak_memory,
        gpu_memory_bytes: all.gpu_memory,
        energy: energy(&all),
        joules_per_finding: optional(&|round| Some(energy(round)?.joules_per_finding)),
    }
}
