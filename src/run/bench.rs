//! The hardware benchmark: the command's half. `docs/benchmark.md` gives the method.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};

use super::{
    Request, Terms,
    launch::{cannot_run, load, warn_of_unused_gpu},
    obtain,
    spool::Spool,
    worker::{Event, Instruction, Setup, bench::Order},
};
use crate::{
    digest,
    exchange::publish,
    machine::{Host, Seal, Tier},
    record::{
        ModelSummary, Record, SuiteShape,
        benchmark::{self, Benchmark, Figure, Quality},
    },
    score,
    suite::{self, Label},
    task::Question,
    text::printable,
};

/// A larger suite is sampled.
const MAX_FINDINGS: usize = 4096;

pub fn run(
    request: &Request,
    terms: Terms,
    shape: Option<&SuiteShape>,
    seal: &Seal,
) -> Result<Benchmark> {
    request.hardware.engine.build()?;
    let spool = request.spool()?;
    let weights = obtain(request.model()?, request.hardware.engine)?;
    let setup = request.setup(&weights)?;
    let mut identity = setup.identity(&weights, &spool.sha256, spool.order.as_ref())?;

    let order = Order {
        terms,
        parallel: request.parallel,
        questions: drawn(&spool, &setup)?,
        shape: shape.cloned(),
    };

    let (mut worker, loaded) = load(&setup)?;
    worker.send(&Instruction::Bench(order));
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
    if spool.warnings.len() + spool.unread.len() > 0 {
        measured
            .warnings
            .push("The input gave warnings, which `airgauge import` repeats.".to_owned());
    }
    if let Some(shape) = shape {
        identity.suite_sha256 = shape.sha256();
        if shape.name.is_none() && shape.shared_tokens != loaded.shared_tokens {
            measured.warnings.push(format!(
                "The shape has {} tokens of instructions and this run {}, so its prompt or tokenizer was another.",
                shape.shared_tokens, loaded.shared_tokens
            ));
        }
    }

    let hardware = Host { name: None, ..Host::detect() };
    let is_bundled = request.findings()?.paths.iter().all(|path| suite::bundled(path).is_some());
    let benchmark = Benchmark {
        kind: benchmark::KIND.to_owned(),
        format: benchmark::FORMAT,
        created: format!("{:.0}", jiff::Timestamp::now()),
        airgauge: env!("CARGO_PKG_VERSION").to_owned(),
        tier: request
            .tier
            .unwrap_or(Tier::of(measured.placement.gpu.as_deref(), hardware.processor.as_deref())),
        hardware,
        sealed: seal.sealed && loaded.seal.sealed,
        model: publish::model(&ModelSummary { adds_bos: loaded.adds_bos, ..weights.summary }, None),
        identity,
        suite: match shape {
            Some(shape) => shape.title(),
            None if is_bundled => spool.name.clone(),
            None => "own findings".to_owned(),
        },
        measured,
        quality: if shape.is_some() { None } else { quality(spool.labels, records, request)? },
        prices: request.prices,
        energy: None,
        cost: None,
    };
    Ok(benchmark.at(request.prices))
}

fn drawn(spool: &Spool, setup: &Setup) -> Result<Vec<Question>> {
    let mut ids: Vec<&str> = spool.labels.iter().map(|label| label.id.as_str()).collect();
    ids.sort_by_cached_key(|id| digest::lot(setup.settings.seed, id));
    if ids.len() > MAX_FINDINGS {
        eprintln!("Drawing {MAX_FINDINGS} of {} findings", ids.len());
    }
    let ids: HashSet<_> = ids.into_iter().take(MAX_FINDINGS).collect();
    let repeats = |id: &str| (1..=setup.settings.repeats).filter(|_| ids.contains(id)).collect();
    spool.questions(repeats)?.collect()
}

fn quality(
    mut labels: Vec<Label>,
    records: Vec<Record>,
    request: &Request,
) -> Result<Option<Quality>> {
    let reached: HashSet<_> = records.iter().map(|record| &record.id).collect();
    labels.retain(|label| reached.contains(&label.id));
    let answers: Vec<_> = records.iter().map(Record::bare_answer).collect();
    let options = score::Options { repeats: request.settings.repeats, ..score::Options::default() };
    let scores = score::triage(&labels, &answers, &options)?;
    let metrics = scores.metrics.into_iter().filter_map(|(key, metric)| {
        let ranked = metric.ranked();
        Some((key.to_owned(), Figure { value: ranked.value?, low: ranked.low, high: ranked.high }))
    });
    let labelled = scores.counts.labelled;
    Ok((labelled >= Quality::FEWEST).then(|| Quality { labelled, metrics: metrics.collect() }))
}
