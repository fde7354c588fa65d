//! A model whose every step takes a known time on a clock that nothing else moves.

use std::{cell::Cell, rc::Rc, sync::Arc};

use anyhow::Result;

use super::{Terms, rig::Rig, scenarios, shaped, workload::Workload};
use crate::{
    decode::Clock,
    engine::{Demand, Engine, Feed, Limits, Model, Sequence, stand_in::Bytes},
    machine::energy::Meter,
    record::{
        Mode, Placement, Settings, SuiteShape,
        benchmark::{Figure, Measurements},
    },
    score::{quantile, quantile_interval},
    task::{self, Prompt, Question, Triage},
    testing::file_with,
};

const LOAD_S: f64 = 2.0;
const TOKEN_S: f64 = 0.001;
/// A decode step takes this long for up to `WIDTH` sequences, and as long again for each more.
const STEP_S: f64 = 0.01;
const WIDTH: usize = 16;
const EVIDENCE: usize = 400;

#[derive(Clone, Default)]
struct Virtual(Rc<Cell<f64>>);

impl Clock for Virtual {
    fn now(&self) -> f64 {
        self.0.get()
    }

    fn wait_until(&self, moment: f64) {
        self.0.set(moment.max(self.now()));
    }
}

impl Model for Virtual {
    fn start(&self, demand: &Demand) -> Result<(Box<dyn Engine>, Placement)> {
        self.wait_until(self.now() + LOAD_S);
        let parallel = demand.parallel.unwrap();
        let limits = Limits {
            branches: demand.branches,
            ..Limits::new(parallel + 2 + demand.branches, parallel, 1 << 20)
        };
        // It prefers 7, then a quote: so every answer has the same length.
        let mut row = vec![0.0; 257];
        (row[usize::from(b'7')], row[usize::from(b'"')], row[usize::from(b',')]) = (1.0, 2.0, 0.5);
        Ok((
            Box::new(Timed { clock: self.clone(), limits, row }),
            Placement { parallel, context: demand.context(), ..Placement::default() },
        ))
    }

    fn most_parallel(&self, _: &Demand) -> usize {
        254
    }
}

struct Timed {
    clock: Virtual,
    limits: Limits,
    row: Vec<f32>,
}

impl Engine for Timed {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn step(&mut self, feeds: &[Feed]) -> Result<Vec<&[f32]>> {
        let seconds = match feeds[0].position < EVIDENCE {
            true => TOKEN_S * feeds.iter().map(|feed| feed.tokens.len()).sum::<usize>() as f64,
            false => STEP_S * feeds.len().div_ceil(WIDTH) as f64,
        };
        self.clock.wait_until(self.clock.now() + seconds);
        Ok(feeds.iter().filter(|feed| feed.wants_logits).map(|_| &self.row[..]).collect())
    }

    fn copy_sequence(&mut self, _: Sequence, _: Sequence) {}

    fn drop_sequence(&mut self, _: Sequence) -> Result<()> {
        Ok(())
    }
}

fn triage(settings: &Settings) -> Triage {
    let template = "{% for message in messages %}{{ message.content }}<end>{% endfor %}";
    let prompt = Prompt::read(file_with("Judge.").path()).unwrap();
    Triage::new(Arc::new(Bytes::default()), template, &prompt, settings, 4000).unwrap()
}

fn questions(lengths: impl Iterator<Item = usize>) -> Vec<Question> {
    let question = |(id, length): (usize, _)| {
        Question::new(id.to_string(), format!("{id:x<length$}"), vec![1])
    };
    lengths.enumerate().map(question).collect()
}

fn bench(mode: Mode, terms: Terms, parallel: Option<usize>) -> Measurements {
    let (triage, model, meter) =
        (triage(&task::settings(mode)), Virtual::default(), Meter::default());
    let demand = Demand { decodes: mode == Mode::Full, ..Demand::default() };
    let work = Workload::new(&triage, questions([EVIDENCE; 5].into_iter()), demand, &drop).unwrap();
    let rig = Rig::start(&model, &work, &model, &meter).unwrap();
    scenarios::measure(rig, terms, parallel, 7, &drop).unwrap().measured
}

#[track_caller]
fn assert_is(figure: Figure, expected: f64) {
    for number in [Some(figure.value), figure.low, figure.high].into_iter().flatten() {
        assert!((number - expected).abs() <= 1e-6 * expected, "{figure:?} is not {expected}");
    }
}

#[test]
fn every_timing_word_has_its_known_value_and_the_sweep_finds_the_knee() {
    let measured = bench(Mode::Full, Terms { time_s: 600.0, p95_s: 1e3 }, None);
    // Two digits for each of two numbers; one character of reason and its quote.
    let steps = 6.0;
    let prefill_s = measured.tokens_per_finding * TOKEN_S;
    assert_is(measured.floor_tokens_per_s, 1.0 / TOKEN_S);
    let (sweep, knee) =
        (measured.sweep.iter().map(|rung| rung.parallel), measured.backlog.parallel);
    assert_eq!(
        (sweep.collect(), knee),
        (vec![1, 4, 8, 16], 4),
        "beyond 4, under 3% is left to gain"
    );
    assert!((measured.load_s - 5.0 * LOAD_S).abs() < 1e-6 && measured.time_s < 610.0);

    for (scenario, streams) in [(&measured.single, 1.0), (&measured.backlog, 4.0)] {
        let wave_s = streams * prefill_s + steps * STEP_S;
        assert_eq!(scenario.rounds, 3);
        assert_is(scenario.findings_per_hour, 3600.0 * streams / wave_s);
        assert_is(scenario.share_of_floor, streams * prefill_s / wave_s);
        assert_is(scenario.prefill_tokens_per_s.unwrap(), 1.0 / TOKEN_S);
        assert_is(scenario.decode_tokens_per_s.unwrap(), streams / STEP_S);
        assert_is(scenario.decode_tokens_per_s_per_stream.unwrap(), 1.0 / STEP_S);
        assert_is(scenario.time_to_first_token_s.p50.unwrap(), streams * prefill_s);
        assert_is(scenario.time_to_verdict_s.p50.unwrap(), streams * prefill_s);
        assert_is(scenario.latency_s.p50.unwrap(), wave_s);
        assert!(scenario.energy.is_none() && scenario.joules_per_finding.is_none());
    }
    assert_is(measured.single.queue_s.p50.unwrap(), 0.0);
    let live = measured.live.unwrap().findings_per_hour;
    assert!((live.value / measured.backlog.findings_per_hour.value - 0.95).abs() < 1e-9);
    assert_eq!(measured.warnings, [""; 0]);
}

#[test]
fn the_live_queue_waits_as_lindleys_recursion_says() {
    let measured = bench(Mode::Verdict, Terms { time_s: 3000.0, p95_s: 1.5 }, Some(1));
    let service_s = measured.tokens_per_finding * TOKEN_S;
    let waits = |findings: usize, per_hour: f64| {
        let mut free_at = 0.0f64;
        let times = scenarios::arrivals(findings, 3600.0 * findings as f64 / per_hour, 7);
        times
            .into_iter()
            .map(|arrival| {
                free_at = free_at.max(arrival) + service_s;
                free_at - arrival
            })
            .collect::<Vec<_>>()
    };
    for trial in &measured.live_trials {
        let p95 = quantile(&mut waits(trial.findings, trial.findings_per_hour), 0.95).unwrap();
        assert!((trial.p95_s - p95).abs() < 1e-6 && trial.met == (p95 <= 1.5), "{trial:?}");
    }
    let live = measured.live.unwrap();
    let Figure { value, high, .. } = live.findings_per_hour;
    assert!(
        measured
            .live_trials
            .iter()
            .all(|trial| trial.met == (trial.findings_per_hour < value + 1e-6))
    );
    assert!(high.unwrap() < 1.1 * value && live.decode_tokens_per_s.is_none());
    let mut expected = waits(live.answers, value);
    let (verdict, queue) = (live.time_to_verdict_s, live.queue_s);
    for (probability, verdict, queue) in [
        (0.5, verdict.p50, queue.p50),
        (0.95, verdict.p95, queue.p95),
        (0.99, verdict.p99, queue.p99),
    ] {
        let (wait, verdict, queue) =
            (quantile(&mut expected, probability).unwrap(), verdict.unwrap(), queue.unwrap());
        assert!(
            (verdict.value - wait).abs() < 1e-6 && (queue.value + service_s - wait).abs() < 1e-6
        );
    }
}

#[test]
fn a_backlog_shares_within_a_pass_and_never_with_an_earlier_one() {
    let (triage, model, meter) =
        (triage(&task::settings(Mode::Verdict)), Virtual::default(), Meter::default());
    let alike =
        (0..5).map(|id| Question::new(id.to_string(), format!("{id:x>EVIDENCE$}"), vec![1]));
    let work = Workload::new(&triage, alike.collect(), Demand::default(), &drop)
        .unwrap()
        .sharing(Vec::new());
    let mut rig = Rig::start(&model, &work, &model, &meter).unwrap();
    let prefilled =
        |round| super::round::scenario(&[round], 1.0, &meter).prefilled_tokens_per_finding;
    let expected = work.mean_tokens - 0.8 * (EVIDENCE - 1) as f64;
    for findings in [5, 15] {
        let round = rig.planned_round(findings).unwrap();
        assert!((round.tokens_per_finding() - work.mean_tokens).abs() < 1e-6);
        assert!((prefilled(round) - expected).abs() < 1e-6);
    }
    assert_eq!(
        prefilled(rig.round([0.0; 5].into_iter(), f64::INFINITY).unwrap()),
        work.mean_tokens
    );
}

#[test]
fn a_long_finding_gets_an_engine_of_its_own_and_does_not_size_the_backlogs() {
    let triage = triage(&task::settings(Mode::Verdict));
    let lengths = [EVIDENCE; 7].into_iter().chain([3500]);
    let work = Workload::new(&triage, questions(lengths), Demand::default(), &drop)
        .unwrap()
        .sharing(Vec::new());
    let model = Virtual::default();
    let meter = Meter::default();
    let mut rig = Rig::start(&model, &work, &model, &meter).unwrap();
    rig.size_for_usual(4).unwrap();
    let round = rig.planned_round(8).unwrap();
    assert_eq!(round.findings, 8.0);
    assert!((round.tokens_per_finding() - work.mean_tokens).abs() < 1e-6);
    assert_eq!(round.parallel, 4);
    assert!(rig.placement.context < 2 * EVIDENCE, "{}", rig.placement.context);
}

#[test]
fn a_backlog_answers_equal_texts_once() {
    let triage = triage(&task::settings(Mode::Verdict));
    let equal = (0..4).map(|id| Question::new(id.to_string(), "x".repeat(EVIDENCE), vec![1]));
    let work = Workload::new(&triage, equal.collect(), Demand::default(), &drop)
        .unwrap()
        .sharing(Vec::new());
    let model = Virtual::default();
    let meter = Meter::default();
    let round = Rig::start(&model, &work, &model, &meter).unwrap().planned_round(4).unwrap();
    assert!((round.findings_per_s() / round.unshared_findings_per_s() - 4.0).abs() < 1e-6);
}

#[test]
fn too_little_time_or_too_tight_a_limit_gives_no_rate_and_says_so() {
    let hurried = bench(Mode::Full, Terms { time_s: 0.1, p95_s: 10.0 }, None);
    assert!(
        hurried.live.is_none()
            && hurried.time_s < 1.0
            && hurried.backlog.findings_per_hour.low.is_none()
    );
    assert_eq!(
        hurried.warnings.iter().filter(|warning| warning.contains("raise --time")).count(),
        3
    );
    let strict = bench(Mode::Verdict, Terms { time_s: 300.0, p95_s: 0.1 }, None);
    assert!(strict.live.is_none() && !strict.live_trials.is_empty());
}

#[test]
fn any_stretch_of_the_work_has_about_the_mean_length_and_a_shape_gets_its_lengths() {
    let triage = triage(&task::settings(Mode::Verdict));
    let sources = questions((1..=300).map(|index| 10 * index).chain([5000]));
    let work = Workload::new(&triage, sources.clone(), Demand::default(), &drop).unwrap();
    assert_eq!(work.refused, 1);
    for start in [0, 57, 290] {
        let mean =
            (start..start + 21).map(|turn| work.question(turn).evidence.len()).sum::<usize>() / 21;
        assert!(mean.abs_diff(1505) < 120, "{mean}");
    }
    let length = |question: &Question| triage.unshared(&triage.job(question).unwrap().prompt);
    let shaped = |findings: &[[usize; 2]]| {
        shaped::questions(&triage, &sources, &SuiteShape::new(String::new(), 0, findings.to_vec()))
    };
    assert_eq!(
        Vec::from_iter(shaped(&[[50, 0], [3000, 0]]).unwrap().0.iter().map(length)),
        [50, 3000]
    );
    assert!(shaped(&[[4000, 0]]).unwrap_err().to_string().contains("has room for"));

    // The shared prefix is read once, and each finding beyond what it reuses.
    let (questions, shared_prefix) =
        shaped(&[[400, 100], [500, 300], [600, 200], [700, 300]]).unwrap();
    let work =
        Workload::new(&triage, questions, Demand::default(), &drop).unwrap().sharing(shared_prefix);
    let (model, meter) = (Virtual::default(), Meter::default());
    let round = Rig::start(&model, &work, &model, &meter).unwrap().planned_round(4).unwrap();
    let prefilled = super::round::scenario(&[round], 1.0, &meter).prefilled_tokens_per_finding;
    assert!((prefilled - (300.0 + 1300.0) / 4.0).abs() < 2.0, "{prefilled}");
}

#[test]
fn a_percentile_has_the_textbooks_order_statistics_as_bounds() {
    let ranks = |count: u32, probability| {
        quantile_interval(&(1..=count).map(f64::from).collect::<Vec<_>>(), probability)
    };
    assert_eq!(ranks(100, 0.5), (Some(40.0), Some(61.0)));
    assert_eq!(
        (ranks(71, 0.95).1, ranks(72, 0.95).1, ranks(5, 0.5)),
        (None, Some(72.0), (None, None))
    );
}
