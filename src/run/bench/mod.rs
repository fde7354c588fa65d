//! The hardware benchmark: the command's half. `docs/benchmark.md` gives the method.

mod rig;
mod round;
mod scenarios;
#[cfg(test)]
mod tests;
mod workload;

use std::{collections::HashSet, time::Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{
    Plan,
    launch::{cannot_run, load, warn_of_unused_gpu},
    obtain,
    spool::{Spool, questions},
    worker::{Event, Request, Setup},
};
use crate::{
    digest,
    machine::{Host, Seal, Strain, Tier, energy::Meter},
    record::{
        ModelSummary, Record, SuiteShape,
        benchmark::{self, Benchmark, Figure, Measured, Quality},
    },
    report::printable,
    score,
    suite::{self, Label},
    task::{Question, Triage},
};

/// A larger suite is sampled.
const MAX_FINDINGS: usize = 4096;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub time_s: f64,
    pub p95_s: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    terms: Terms,
    parallel: Option<usize>,
    questions: Vec<Question>,
    /// With these, the questions only lend their text to prompts of these lengths.
    lengths: Option<Vec<usize>>,
}

pub fn run(
    plan: &Plan,
    terms: Terms,
    shape: Option<&SuiteShape>,
    seal: &Seal,
) -> Result<Benchmark> {
    plan.hardware.engine.build()?;
    let spool = Spool::new(&plan.suite, plan.settings.limit)?;
    let weights = obtain(&plan.model, plan.hardware.engine)?;
    let setup = plan.setup(&weights)?;
    let mut identity = setup.identity(&weights, &spool)?;
    let lengths = shape.map(|shape| shape.own_tokens.clone());
    let order =
        Order { terms, parallel: plan.parallel, questions: drawn(&spool, &setup)?, lengths };

    let (mut worker, loaded) = load(&setup)?;
    worker.send(&Request::Bench(order));
    let (mut measured, records) = loop {
        match worker.poll().with_context(|| cannot_run(&setup))? {
            None => {}
            Some(Event::Noted(line)) => eprintln!("{}", printable(&line)),
            Some(Event::Benched(measured, records)) => break (*measured, records),
            Some(other) => bail!("the worker sent {other:?} out of turn"),
        }
    };
    warn_of_unused_gpu(&setup, &measured.placement);
    measured.load_s += loaded.load_s;
    if !spool.warnings.is_empty() {
        measured
            .warnings
            .push("The input gave warnings, which `airgauge import` repeats.".to_owned());
    }
    if let Some(shape) = shape {
        identity.suite_sha256 = digest::of_json(serde_json::json!(shape.own_tokens));
        if shape.shared_tokens != loaded.shared_tokens {
            measured.warnings.push(format!(
                "The shape has {} tokens of instructions and this run {}, so its prompt or tokenizer was another.",
                shape.shared_tokens, loaded.shared_tokens
            ));
        }
    }

    let hardware = Host { name: None, ..Host::detect() };
    let is_bundled = plan.suite.paths.iter().all(|path| suite::bundled(path).is_some());
    let benchmark = Benchmark {
        kind: benchmark::KIND.to_owned(),
        format: benchmark::FORMAT,
        created: format!("{:.0}", jiff::Timestamp::now()),
        airgauge: env!("CARGO_PKG_VERSION").to_owned(),
        tier: plan
            .tier
            .unwrap_or(Tier::of(measured.placement.gpu.as_deref(), hardware.processor.as_deref())),
        hardware,
        sealed: seal.sealed && loaded.seal.sealed,
        model: ModelSummary { adds_bos: loaded.adds_bos, ..weights.summary },
        identity,
        suite: match shape {
            Some(_) => "a shape".to_owned(),
            None if is_bundled => spool.name.clone(),
            None => "own findings".to_owned(),
        },
        measured,
        quality: if shape.is_some() { None } else { quality(spool.labels, records, plan)? },
        prices: plan.prices,
        energy: None,
        cost: None,
    };
    Ok(benchmark.at(plan.prices))
}

fn drawn(spool: &Spool, setup: &Setup) -> Result<Vec<Question>> {
    let mut ids: Vec<&str> = spool.labels.iter().map(|label| label.id.as_str()).collect();
    ids.sort_by_cached_key(|id| digest::lot(setup.settings.seed, id));
    if ids.len() > MAX_FINDINGS {
        eprintln!("Drawing {MAX_FINDINGS} of {} findings", ids.len());
    }
    let ids: HashSet<_> = ids.into_iter().take(MAX_FINDINGS).collect();
    let repeats = |id: &str| (1..=setup.settings.repeats).filter(|_| ids.contains(id)).collect();
    questions(spool.text()?, repeats).collect()
}

fn quality(mut labels: Vec<Label>, records: Vec<Record>, plan: &Plan) -> Result<Option<Quality>> {
    let reached: HashSet<_> = records.iter().map(|record| &record.id).collect();
    labels.retain(|label| reached.contains(&label.id));
    let answers: Vec<_> = records.into_iter().map(Record::into_answer).collect();
    let options = score::Options { repeats: plan.settings.repeats, ..score::Options::default() };
    let scores = score::triage(&labels, &answers, &options)?;
    let metrics = scores.metrics.into_iter().filter_map(|(key, metric)| {
        Some((key.to_owned(), Figure { value: metric.value?, low: metric.low, high: metric.high }))
    });
    let labelled = scores.counts.labelled;
    Ok((labelled > 0).then(|| Quality { labelled, metrics: metrics.collect() }))
}

/// The worker's half.
pub fn measure(
    setup: &Setup,
    triage: &Triage,
    order: Order,
    note: &dyn Fn(String),
) -> Result<(Measured, Vec<Record>)> {
    let meter = Meter::open();
    let questions = match &order.lengths {
        Some(lengths) => workload::shaped(triage, &order.questions, lengths)?,
        None => order.questions,
    };
    let work = workload::Workload::new(triage, questions, setup.demand(triage.prefix.len()), note)?;
    let (model, clock) = (setup.open()?, Instant::now());
    let rig = rig::Rig::start(&*model, &work, &clock, &meter)?;
    meter.restrict_to(&rig.placement.gpu_addresses);
    let strain = Strain::watch(&rig.placement.gpu_addresses);
    let (mut measured, records) =
        scenarios::measure(rig, order.terms, order.parallel, setup.settings.seed, note)?;
    measured.warnings.extend(strain.warnings(measured.placement.threads));
    Ok((measured, records))
}
