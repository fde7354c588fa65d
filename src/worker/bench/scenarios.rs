//! The three scenarios, and how the time is divided among them.

use std::{collections::HashSet, iter};

use anyhow::Result;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    Benched, Terms,
    rig::Rig,
    round::{Round, figure, scenario},
};
use crate::{
    record::benchmark::{Figure, Measurements, Rung, Scenario, Trial},
    text::counted,
};

/// The shares of the time at which each part ends.
const SINGLE_ENDS: f64 = 0.15;
const SWEEP_ENDS: f64 = 0.45;
const BACKLOG_ENDS: f64 = 0.72;
/// The share of the time for one measurement of the floor.
const FLOOR_SHARE: f64 = 0.01;
const ROUNDS: usize = 3;
/// More answers at once must gain this much to be worth their memory and latency.
const WORTHWHILE: f64 = 1.03;
/// A load is a share of the backlog's rate. Beyond the highest, a queue grows too slowly for a trial to show it.
const FIRST_LOAD: f64 = 0.8;
const HIGHEST_LOAD: f64 = 0.95;
/// A trial of fewer findings than this gives a 95th percentile with no upper bound.
const ENOUGH_FOR_P95: usize = 72;

struct Bench<'a> {
    rig: Rig<'a>,
    terms: Terms,
    began: f64,
    note: &'a dyn Fn(String),
    warnings: Vec<String>,
}

pub fn measure<'a>(
    rig: Rig<'a>,
    terms: Terms,
    parallel: Option<usize>,
    seed: u64,
    note: &'a dyn Fn(String),
) -> Result<Benched> {
    let mut bench = Bench { began: rig.clock.now(), rig, terms, note, warnings: Vec::new() };
    let single = bench.single()?;
    let rungs = match parallel {
        Some(_) => vec![Round::pooled(&single)],
        None => bench.sweep(Round::pooled(&single))?,
    };
    let backlog = bench.backlog(knee(&rungs), parallel)?;
    let placement = bench.rig.placement.clone();
    let (live_trials, live) = bench.live(&Round::pooled(&backlog), seed)?;

    let Bench { rig, began, mut warnings, .. } = bench;
    let floor_tokens: f64 = rig.floors.iter().map(|floor| floor.tokens).sum();
    let floor_s: f64 = rig.floors.iter().map(|floor| floor.seconds).sum();
    let floor =
        figure(floor_tokens / floor_s, rig.floors.iter().map(|floor| floor.tokens / floor.seconds));
    let scenario = |rounds: &[Round]| scenario(rounds, floor.value, rig.meter);
    let timed_tokens = Round::pooled(&backlog).tokens_per_finding();
    let backlog = scenario(&backlog);
    let live = live.map(|round| bracketed(scenario(&[round]), &live_trials, &backlog));
    let errors = rig.first_answers.values().filter(|record| !record.is_answer());
    let failed_ids: HashSet<_> = errors.map(|record| &record.id).collect();
    let failed = failed_ids.len() + rig.work.refused;
    warnings.extend(doubts(&backlog, timed_tokens, rig.work.mean_tokens, failed));
    let rung = |round: &Round| Rung {
        parallel: round.parallel,
        findings_per_hour: 3600.0 * round.findings_per_s(),
    };
    let measured = Measurements {
        time_s: rig.clock.now() - began,
        load_s: rig.load_s,
        warmup_s: rig.warmup_s,
        tokens_per_finding: rig.work.mean_tokens,
        floor_tokens_per_s: floor,
        single: scenario(&single),
        backlog,
        live,
        sweep: if parallel.is_some() { Vec::new() } else { rungs.iter().map(rung).collect() },
        p95_limit_s: terms.p95_s,
        live_trials,
        failed,
        warnings,
        placement,
    };
    Ok(Benched { measured, first_answers: rig.first_answers.into_values().collect() })
}

/// The fewest answers at once that more do not improve on.
fn knee(rungs: &[Round]) -> &Round {
    let best = rungs.iter().map(Round::findings_per_s).fold(0.0, f64::max);
    rungs.iter().find(|rung| rung.findings_per_s() * WORTHWHILE >= best).expect("the best is one")
}

/// The highest rate lies between the one that passed and the lowest that failed, or the backlog's.
fn bracketed(live: Scenario, trials: &[Trial], backlog: &Scenario) -> Scenario {
    let failed = trials.iter().filter(|trial| !trial.met).map(|trial| trial.findings_per_hour);
    let value = live.findings_per_hour.value;
    let high = failed.fold(backlog.findings_per_hour.value, f64::min);
    Scenario { findings_per_hour: Figure { value, low: Some(value), high: Some(high) }, ..live }
}

fn doubts(backlog: &Scenario, tokens: f64, mean_tokens: f64, failed: usize) -> Vec<String> {
    let mut doubts = Vec::new();
    if failed > 0 {
        let failed = counted(failed, "finding");
        doubts.push(format!("{failed} got an error, and no figure counts an error as an answer."));
    }
    if backlog.rounds < ROUNDS {
        let rounds = counted(backlog.rounds, "round");
        doubts.push(format!("The time allowed the backlog only {rounds}; raise --time."));
    }
    let rate = backlog.findings_per_hour;
    if let Some((low, high)) = rate.low.zip(rate.high) {
        let percent = 100.0 * (high - low) / rate.value;
        if percent > 15.0 {
            doubts.push(format!("The backlog's rounds differ by {percent:.0}%; raise --time."));
        }
    }
    if (tokens / mean_tokens - 1.0).abs() > 0.1 {
        doubts.push(format!(
            "The backlog's findings have {tokens:.0} tokens on average, and the suite's {mean_tokens:.0}; raise --time."
        ));
    }
    doubts
}

impl Bench<'_> {
    fn moment(&self, share: f64) -> f64 {
        self.began + share * self.terms.time_s
    }

    fn left_until(&self, share: f64) -> f64 {
        self.moment(share) - self.rig.clock.now()
    }

    fn floor(&mut self) -> Result<()> {
        self.rig.measure_floor(self.rig.clock.now() + FLOOR_SHARE * self.terms.time_s)
    }

    fn all_at_once(&mut self, findings: usize) -> Result<Round> {
        self.rig.round(iter::repeat_n(0.0, findings), self.moment(1.0))
    }

    /// The findings that fill the batch once.
    fn wave(&self, parallel: usize) -> usize {
        parallel.div_ceil(self.rig.work.streams_of_a_finding())
    }

    fn single(&mut self) -> Result<Vec<Round>> {
        (self.note)(format!("One analyst, on {}", self.rig.placement.device));
        // A GPU loads its kernels and raises its clock on the first answers.
        if self.rig.placement.gpu.is_some() {
            let began = self.rig.clock.now();
            self.all_at_once(2)?;
            self.rig.warmup_s += self.rig.clock.now() - began;
        }
        self.floor()?;
        let mut rounds = Vec::new();
        while rounds.is_empty() || (rounds.len() < ROUNDS && self.left_until(SINGLE_ENDS) > 0.0) {
            let until = self.rig.clock.now()
                + self.left_until(SINGLE_ENDS) / (ROUNDS - rounds.len()) as f64;
            rounds.push(self.rig.round(iter::repeat(0.0), until)?.without_queue());
        }
        Ok(rounds)
    }

    /// Doubles the answers at once until two doublings in a row gain nothing.
    fn sweep(&mut self, single: Round) -> Result<Vec<Round>> {
        let most = self.rig.most_parallel();
        let turn = self.rig.turn;
        let mut rungs = vec![single];
        let mut parallel = 4.min(most);
        while parallel > rungs[rungs.len() - 1].parallel {
            let best = knee(&rungs);
            let findings = 2 * self.wave(parallel);
            let fruitless = rungs.iter().filter(|rung| rung.parallel > best.parallel).count();
            if fruitless == 2 {
                break;
            }
            if findings as f64 / best.findings_per_s() > self.left_until(SWEEP_ENDS) {
                if fruitless == 0 {
                    self.warnings.push(format!(
                        "The time ran out before --parallel {parallel}, which may be faster; raise --time."
                    ));
                }
                break;
            }
            (self.note)(format!("A backlog, {parallel} at once"));
            if let Err(error) = self.rig.size_for_usual(parallel) {
                (self.note)(format!("warning: {error:#}"));
                self.warnings.push(format!("The engine did not start with --parallel {parallel}."));
                break;
            }
            // Each rung starts with the same findings, so that their lengths decide nothing.
            self.rig.turn = turn;
            rungs.push(self.all_at_once(findings)?);
            parallel = (2 * parallel).min(most);
        }
        Ok(rungs)
    }

    /// The backlog gets new rounds, since the rung that won may have been lucky.
    fn backlog(&mut self, knee: &Round, asked: Option<usize>) -> Result<Vec<Round>> {
        self.rig.size_for_usual(asked.unwrap_or(knee.parallel))?;
        let parallel = self.rig.placement.parallel;
        let wave = self.wave(parallel);
        let mut rate = knee.findings_per_s();
        let waves_until = |bench: &Self, share, rate: f64| {
            (bench.left_until(share) * rate / wave as f64) as usize
        };
        if parallel == knee.parallel && waves_until(self, 1.0, rate) == 0 {
            return Ok(vec![knee.clone()]);
        }
        (self.note)(format!("The backlog's rounds, {parallel} at once"));
        let mut rounds = Vec::new();
        while rounds.len() < ROUNDS {
            let waves = waves_until(self, BACKLOG_ENDS, rate);
            if waves == 0 && !rounds.is_empty() {
                break;
            }
            // A round of one wave spends too much of its time with a batch that is running empty.
            let waves = (waves / (ROUNDS - rounds.len())).max(2).min(waves.max(1));
            rounds.push(self.rig.planned_round(waves * wave)?);
            rate = Round::pooled(&rounds).findings_per_s();
            if self.rig.floors[0].seconds < 3.0 * FLOOR_SHARE * self.terms.time_s {
                self.floor()?;
            }
        }
        Ok(rounds)
    }

    /// Bisects the arrival rate. Every trial draws its arrivals from the same seed.
    fn live(&mut self, backlog: &Round, seed: u64) -> Result<(Vec<Trial>, Option<Round>)> {
        let capacity = backlog.unshared_findings_per_s();
        let count = (capacity * self.left_until(1.0) / (2 * ENOUGH_FOR_P95) as f64).clamp(3.0, 6.0)
            as usize;
        let mut trials = Vec::new();
        let mut best = None;
        let mut load = FIRST_LOAD;
        let mut highest_passed = 0.0;
        let mut lowest_failed = 1.0;
        let mut drain_s = 0.0f64;
        for left in (1..=count).rev() {
            let rate = load * capacity;
            let share_s = self.left_until(1.0) / left as f64;
            let findings = (rate * (share_s - drain_s.min(share_s / 2.0))) as usize;
            if findings < 3 {
                continue;
            }
            (self.note)(format!("A live queue, {:.0} findings an hour", 3600.0 * rate));
            // A live queue cannot keep its long findings for later.
            self.rig.size_for_longest()?;
            let began = self.rig.clock.now();
            let window_s = findings as f64 / rate;
            let round = self
                .rig
                .round(arrivals(findings, window_s, seed).into_iter(), f64::INFINITY)?
                .arriving_over(window_s);
            drain_s = (self.rig.clock.now() - began - window_s).max(0.0);
            let p95_s =
                round.waits(|timing| timing.latency_s).p95.map_or(f64::INFINITY, |p95| p95.value);
            let met = p95_s <= self.terms.p95_s;
            trials.push(Trial { findings_per_hour: 3600.0 * rate, findings, p95_s, met });
            if met {
                highest_passed = load;
                best = Some(round);
            } else {
                lowest_failed = load;
            }
            if highest_passed >= HIGHEST_LOAD {
                break;
            }
            load = f64::midpoint(highest_passed, lowest_failed).min(HIGHEST_LOAD);
        }
        if trials.is_empty() {
            self.warnings.push("No time was left for the live queue; raise --time.".to_owned());
        } else if let Some(Trial { findings, .. }) = trials.iter().rfind(|trial| trial.met)
            && *findings < ENOUGH_FOR_P95
        {
            self.warnings.push(format!(
                "The live queue's rate rests on {findings} findings. So short a trial flatters it; raise --time."
            ));
        }
        Ok((trials, best))
    }
}

/// A Poisson process that is known to have this many arrivals spreads them uniformly.
pub fn arrivals(findings: usize, window_s: f64, seed: u64) -> Vec<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut times: Vec<f64> = (0..findings).map(|_| window_s * random.random::<f64>()).collect();
    times.sort_by(f64::total_cmp);
    times
}
