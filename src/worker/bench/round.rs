//! From rounds of answers to figures with their spreads.

use super::workload::Workload;
use crate::{
    machine::energy::Meter,
    record::{
        Energy, Rates, Record, Timing, Tokens,
        benchmark::{Figure, Percentiles, Scenario},
    },
    score::{quantile, quantile_interval},
};

/// The records of a round, and what making them took.
#[derive(Default)]
pub struct Answered {
    pub records: Vec<Record>,
    /// The records of the findings that were not asked, since another has their text.
    pub copies: Vec<Record>,
    pub joules: Option<f64>,
    pub peak_memory: Option<u64>,
    pub gpu_memory: Option<u64>,
}

impl Answered {
    pub fn add(&mut self, more: Self) {
        self.records.extend(more.records);
        self.joules = more.joules.map(|joules| joules + self.joules.unwrap_or(0.0));
        self.peak_memory = self.peak_memory.max(more.peak_memory);
        self.gpu_memory = self.gpu_memory.max(more.gpu_memory);
    }
}

#[derive(Clone)]
pub struct Round {
    /// The tokens and timing of each answer that has a verdict.
    answers: Vec<(Tokens, Timing)>,
    pub findings: f64,
    /// How many of the findings the model was asked. The others got a copy.
    asked_findings: f64,
    /// The tokens that those findings took from each other's prompts.
    spared_tokens: f64,
    /// The active time, failed answers included. In a live queue, it is the time of the arrivals.
    pub seconds: f64,
    /// Whether findings arrived one by one, so that their time in the queue counts.
    is_live: bool,
    joules: Option<f64>,
    pub parallel: usize,
    peak_memory: Option<u64>,
    gpu_memory: Option<u64>,
}

impl Round {
    pub fn new(answered: &Answered, work: &Workload, parallel: usize) -> Self {
        let measures = |records: &[Record]| {
            let answers = records.iter().filter(|record| record.is_answer());
            Vec::from_iter(answers.filter_map(|record| record.tokens.zip(record.timing)))
        };
        let mut answers = measures(&answered.records);
        let asked_findings = answers.len() as f64 / work.repeats() as f64;
        let prefills = answers.iter().filter(|(tokens, _)| tokens.prefilled > 0);
        let spared_tokens = prefills
            .map(|(tokens, _)| tokens.reused.saturating_sub(work.triage.prefix.len()) as f64)
            .sum();
        answers.extend(measures(&answered.copies));
        let timings = answered.records.iter().filter_map(|record| record.timing);
        Self {
            findings: answers.len() as f64 / work.repeats() as f64,
            answers,
            asked_findings,
            spared_tokens,
            seconds: timings.map(|timing| timing.active_s).sum(),
            is_live: false,
            joules: answered.joules,
            parallel,
            peak_memory: answered.peak_memory,
            gpu_memory: answered.gpu_memory,
        }
    }

    pub fn arriving_over(self, seconds: f64) -> Self {
        Self { seconds, is_live: true, ..self }
    }

    /// One analyst submits a finding only when the last is answered, and so waits in no queue.
    pub fn without_queue(mut self) -> Self {
        for (_, timing) in &mut self.answers {
            timing.queue_s = 0.0;
        }
        self
    }

    /// Makes one round of several.
    pub fn pooled(rounds: &[Self]) -> Self {
        Self {
            answers: rounds.iter().flat_map(|round| round.answers.iter().copied()).collect(),
            findings: rounds.iter().map(|round| round.findings).sum(),
            asked_findings: rounds.iter().map(|round| round.asked_findings).sum(),
            seconds: rounds.iter().map(|round| round.seconds).sum(),
            spared_tokens: rounds.iter().map(|round| round.spared_tokens).sum(),
            joules: rounds.iter().map(|round| round.joules).sum(),
            peak_memory: rounds.iter().filter_map(|round| round.peak_memory).max(),
            gpu_memory: rounds.iter().filter_map(|round| round.gpu_memory).max(),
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
        self.asked_findings / (self.seconds + spared_s)
    }

    /// The mean of the asked findings' tokens beyond the instructions.
    pub fn tokens_per_finding(&self) -> f64 {
        (self.prefilled() + self.spared_tokens) / self.asked_findings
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

    /// The percentiles of a time that counts from admission, with a live queue's wait added.
    pub fn waits(&self, of: fn(&Timing) -> f64) -> Percentiles {
        self.percentiles(|timing| of(timing) + if self.is_live { timing.queue_s } else { 0.0 })
    }
}

/// The value of all rounds together, between the lowest and the highest of one.
pub fn figure(value: f64, of_each: impl Iterator<Item = f64> + Clone) -> Figure {
    if of_each.clone().count() < 2 {
        return Figure { value, low: None, high: None };
    }
    Figure { value, low: of_each.clone().reduce(f64::min), high: of_each.reduce(f64::max) }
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
