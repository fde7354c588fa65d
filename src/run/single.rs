//! One model on one suite.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    sync::atomic::Ordering,
};

use anyhow::{Context, Result, ensure};

use super::{
    Request, Subject,
    cascade::FirstStage,
    gauge::Gauge,
    launch::{Launched, launch, relaunch, warn_of_unused_gpu},
    plan::Plan,
    projects,
    spool::{Spool, questions},
    supervisor::{SPARE_QUESTIONS, Supervised, Supervisor},
    texts::{Entry, Texts},
    worker::{Died, Setup, Worker},
};
use crate::{
    engine::Demand,
    machine::{
        self, Seal,
        interrupt::{self, INTERRUPTED},
    },
    model::{MatrixFindings, Weights},
    policy::Policy,
    progress::Progress,
    record::{
        Destination, Energy, Exposure, Failure, FailureKind, Identity, Inputs, Manifest, Model,
        ModelSummary, Record, RunWriter, Segment, Settings, Share, Status, TaskSettings, audit,
    },
    suite::Marks,
    text::printable,
};

/// So many findings show whether a model answers in the format at all.
const FIRST_ANSWERS: usize = 8;

/// Marks an error that ended a run which was under way, as opposed to refusing to start it.
#[derive(Debug, thiserror::Error)]
#[error("the run stopped; its verdicts are kept, and the same command resumes it")]
pub struct Stopped;

/// Starts or resumes the run in the folder that `choose` locks. The process must have tried to seal itself.
pub fn run(
    request: &Request,
    (mut spool, weights, setup): (Spool, Weights, Setup),
    choose: impl FnOnce(&Identity) -> Result<Destination>,
    seal: &Seal,
) -> Result<Status> {
    let mut identity = setup.identity(&weights, &spool.sha256, spool.order.as_ref())?;
    let first_stage =
        request.after.as_ref().map(|after| FirstStage::read(after, &spool)).transpose()?;
    let (after, mut name) = (first_stage.as_ref(), weights.summary.name.clone());
    if let Some(first) = after {
        (identity, name) = (first.identity(identity), format!("{}, then {name}", first.name()));
        spool.warnings.extend(first.warning());
    }
    let in_matrix = findings_in_matrix(request, &weights, &mut spool)?;
    let is_asked = |id: &str| after.is_none_or(|first| first.passes_on(id));
    request.policy.iter().try_for_each(|policy| policy.check(&identity))?;
    let destination = choose(&identity)?;
    let out = &destination.folder.clone();
    let repeats = setup.settings.repeats;
    let texts_in = |copy: &File| {
        let texts = Texts::of(questions(copy, spool.order.as_ref(), |_| vec![1]))?;
        // An audit's parts share little, and stay in their project's order.
        if setup.settings.triage().is_some() { texts.sorted() } else { Ok(texts) }
    };

    let open = |destination: Destination, manifest| {
        let writer = destination.open(manifest, &spool.labels, spool.text()?)?;
        if let Subject::Projects(suite) = &request.subject {
            audit::Facts::save(suite, out)?;
        }
        anyhow::Ok(writer)
    };
    let new_manifest = |adds_bos, share| {
        let model = Model::Weights(ModelSummary {
            adds_bos,
            name: name.clone(),
            ..weights.summary.clone()
        });
        Manifest {
            shard: request.shard,
            share,
            defaults: request.defaults.chosen.clone(),
            inputs: Some(Inputs { field_order: spool.order.clone(), ..request.inputs() }),
            ..spool.manifest(identity.clone(), model, Some(&setup.prompt))
        }
    };
    let gauge = Gauge::open();
    let (writer, texts, (mut launched, plan)) =
        if let Some(manifest) = destination.earlier_run(&identity, request.shard)? {
            let writer = open(destination, spool.continuing(manifest))?;
            let (there, all) = (writer.answers - writer.unanswered(), writer.answers);
            eprintln!("Resuming {}: {there} of {all} answers are there", out.display());
            for default in &request.defaults.outdated {
                eprintln!("It keeps what it began with: {}", printable(default));
            }
            if writer.unanswered() == 0 {
                return writer.finish(false);
            }
            let texts = texts_in(&File::open(writer.suite_path())?)?;
            let pending = writer.pending();
            let asked = |id: &str| if is_asked(id) { pending(id) } else { Vec::new() };
            let launched = launch(&setup, request.parallel, seal, &texts, &asked)?;
            (writer, texts, launched)
        } else if spool.labels.is_empty() {
            let mut writer = open(destination, new_manifest(false, None))?;
            writer.begin_segment(Segment::without_work(seal.clone()))?;
            return writer.finish(false);
        } else {
            // A model that does not load must not leave a run that refuses the repaired one.
            let texts = texts_in(spool.text()?)?;
            let own = request.shard.map(|shard| texts.share(shard));
            let is_own = |id: &str| own.as_ref().is_none_or(|own| own.contains(id));
            let launched = launch(&setup, request.parallel, seal, &texts, &|id| {
                (1..=repeats).filter(|_| is_own(id) && is_asked(id)).collect()
            })?;
            let share = own.map(|own| Share::of(&own, &spool.labels));
            (open(destination, new_manifest(launched.0.adds_bos, share))?, texts, launched)
        };
    let pending = writer.pending();
    let parts =
        Vec::from_iter(spool.lengths.iter().map(|(id, tokens)| (*tokens, pending(id).len())));
    projects::say_time(&setup, &mut launched, &parts)?;
    drop((spool, pending));
    launched.segment.prices = request.prices;
    if let Some(first) = after {
        launched.segment.seal = first.seal(launched.segment.seal.clone());
    }
    launched.segment.tier = request.tier.or(launched.segment.tier);
    let fault =
        |policy: &Policy| policy.lapse().or_else(|| policy.fault_on(&identity, &launched.segment));
    if let Some(fault) = request.policy.as_ref().and_then(fault) {
        eprintln!("The policy will close nothing. {}.", printable(&fault));
    }
    let forced_so_far = (!request.keeps_going && !writer.follows_format).then_some(0);
    answer(&setup, writer, launched, (&texts, &plan, &in_matrix), gauge, forced_so_far, after)
        .context(Stopped)
}

/// The ids of those that made the importance matrix, and so had a say in the weights.
fn findings_in_matrix(
    request: &Request,
    weights: &Weights,
    spool: &mut Spool,
) -> Result<HashSet<String>> {
    let mut ids = HashSet::new();
    let marks: Marks = match &weights.matrix_findings {
        MatrixFindings::Listed(marks) => serde_json::from_str(marks).with_context(|| {
            format!("the list of findings in {} is damaged", weights.path.display())
        })?,
        MatrixFindings::None => return Ok(ids),
        MatrixFindings::Unlisted => {
            spool.warnings.push(
                "Another program quantized these weights with a matrix from findings, and did not record which. \
                 If any are among these, the scores flatter it. `airgauge models quantize` records them."
                    .to_owned(),
            );
            return Ok(ids);
        }
    };
    spool.for_each_finding(|finding| {
        ids.extend(marks.know(&finding).then_some(finding.label.id));
        Ok(())
    })?;
    ensure!(
        ids.is_empty() || ids.len() < spool.labels.len() || request.policy.is_some(),
        "all of these findings made the importance matrix, so none could be scored; make it from others, or from a --sample"
    );
    Ok(ids)
}

fn answer(
    setup: &Setup,
    mut writer: RunWriter,
    launched: Launched,
    (texts, plan, in_matrix): (&Texts, &Plan, &HashSet<String>),
    mut gauge: Gauge,
    forced_so_far: Option<usize>,
    after: Option<&FirstStage>,
) -> Result<Status> {
    let Launched { worker, segment, placement, demand, .. } = launched;
    eprintln!(
        "Running on {}: {}, {} at once",
        placement.device,
        segment.kind_of_hardware(),
        placement.parallel
    );
    warn_of_unused_gpu(setup, &placement);
    let spare = if setup.settings.triage().is_some() { SPARE_QUESTIONS } else { 2 };
    let window = 2 * placement.parallel + spare;
    interrupt::defer();
    writer.begin_segment(segment)?;

    let (answers, pending) = (writer.answers, writer.pending());
    if let Some(first) = after {
        let kept = texts.entries.iter().filter(|entry| !first.passes_on(&entry.id));
        writer.append_all(kept.flat_map(|entry| {
            pending(&entry.id).into_iter().map(|repeat| first.kept(&entry.id, repeat))
        }))?;
        let passed = texts.entries.iter().filter(|entry| first.passes_on(&entry.id)).count();
        eprintln!("The first stage passes on {passed} of {} findings", texts.entries.len());
    }
    let task = match setup.settings.task {
        TaskSettings::Triage(_) => "Triage",
        TaskSettings::Audit { .. } => "Audit",
    };
    let progress = Progress::of_items(task, "answers", answers - writer.unanswered(), answers);
    gauge.count_for(writer.segment());
    let mut recorder = Recorder {
        setup,
        demand,
        twins: &plan.twins,
        in_matrix,
        writer,
        progress,
        gauge,
        forced_so_far,
        after: after.map(|first| (first, first.energy())),
    };

    let Settings { repeats, cold_repeats, seed, .. } = setup.settings;
    let in_pass = |pass: u32| {
        let pending = &pending;
        move |id: &str| {
            pending(id).into_iter().filter(|repeat| !cold_repeats || *repeat == pass).collect()
        }
    };
    let mut started = Some(worker);
    for class in &plan.classes {
        let worker = match started.take().map_or_else(|| recorder.start_for(class.demand), Ok) {
            Ok(worker) => worker,
            Err(_) if INTERRUPTED.load(Ordering::Relaxed) => break,
            // The shorter findings ran, so it is the length of these that does not fit.
            Err(error) => {
                let failure = Failure::new(
                    FailureKind::TooLong,
                    format!("too long for this machine: {error:#}"),
                );
                for Entry { id, .. } in class.places.iter().map(|place| &texts.entries[*place]) {
                    for repeat in pending(id) {
                        recorder.record(Record::failed(id, repeat, failure.clone()), None)?;
                    }
                }
                continue;
            }
        };
        let mut supervisor =
            Supervisor { supervised: &mut recorder, window, interrupted: &INTERRUPTED };
        supervisor
            .run(Some(worker), class.questions(texts, placement.gpu.is_some(), in_pass(1)))?;
        // Each has a new worker and another order, so that findings meet in other batches.
        for pass in (2..=repeats).filter(|_| cold_repeats) {
            supervisor
                .run(None, class.shuffled(texts, seed.wrapping_add(pass.into()), in_pass(pass)))?;
        }
    }
    let status = recorder.writer.finish(INTERRUPTED.load(Ordering::Relaxed))?;
    let forced = recorder.forced_so_far.unwrap_or(0) / setup.settings.forks() as usize;
    ensure!(
        status != Status::Interrupted || forced < FIRST_ANSWERS,
        "for each of its first {forced} findings, the model put most of its probability outside TP, Inc \
         and FP, so its verdicts are forced and mean little. Check --prompt, --template and \
         --thinking, or give --keep-going"
    );
    Ok(status)
}

struct Recorder<'a> {
    setup: &'a Setup,
    demand: Demand,
    twins: &'a HashMap<String, Vec<String>>,
    in_matrix: &'a HashSet<String>,
    writer: RunWriter,
    progress: Progress,
    gauge: Gauge,
    /// How many verdicts there are, while all of them lie outside the classes and that may stop the run.
    forced_so_far: Option<usize>,
    /// In a cascade, with the energy that it took for a finding.
    after: Option<(&'a FirstStage, Option<Energy>)>,
}

impl Recorder<'_> {
    fn start_for(&mut self, demand: Demand) -> Result<Worker> {
        ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
        self.demand = demand;
        let worker = self.restart()?;
        self.demand.parallel =
            self.writer.segment().placement.as_ref().map(|placement| placement.parallel);
        Ok(worker)
    }
}

impl Supervised for Recorder<'_> {
    type Channel = Worker;

    fn record(&mut self, record: Record, worker_peak_memory: Option<u64>) -> Result<()> {
        let peak = worker_peak_memory.zip(machine::peak_memory()).map(|(worker, own)| worker + own);
        let twins = self.twins.get(&record.id).map_or(&[][..], Vec::as_slice);
        let segment = self.writer.segment();
        let findings = (segment.answers + usize::from(record.is_answer()) * (1 + twins.len()))
            as f64
            / f64::from(self.setup.settings.forks());
        self.gauge.read_into(segment, peak, findings);
        if let Some((_, earlier)) = &self.after {
            let both = segment.energy.take().zip(earlier.as_ref());
            segment.energy = both.map(|(own, earlier)| own.after(earlier));
        }
        if let Some(Failure { message, .. }) = record.failure() {
            self.progress.note(&printable(&format!("error: {}: {message}", record.id)));
        }
        if let Some(verdict) = record.verdict() {
            self.forced_so_far =
                self.forced_so_far.filter(|_| verdict.is_outside_classes()).map(|count| count + 1);
        }
        if self.forced_so_far == Some(FIRST_ANSWERS * self.setup.settings.forks() as usize) {
            INTERRUPTED.store(true, Ordering::Relaxed);
        }
        let records =
            [record.clone()].into_iter().chain(twins.iter().map(|id| record.copied_for(id)));
        let records = records.map(|record| Record {
            exposure: self.in_matrix.contains(&record.id).then_some(Exposure::Taught),
            ..record
        });
        self.writer.append_all(records.map(|record| match &self.after {
            Some((first, _)) => first.added_to(record),
            None => record,
        }))?;
        self.progress.advance(1 + twins.len() as u64);
        Ok(())
    }

    fn note_abort(&mut self, cause: &Died) -> bool {
        self.writer.segment().engine_aborts += 1;
        let at_once = self.demand.parallel.filter(|at_once| *at_once > 1);
        let fewer = at_once.filter(|_| cause.is_out_of_memory()).map(|at_once| at_once / 2);
        self.demand.parallel = fewer.or(self.demand.parallel);
        let remedy = match fewer {
            Some(fewer) => format!("going on with {fewer} at once"),
            None => "findings in flight are tried one by one".to_owned(),
        };
        self.progress.note(&printable(&format!("warning: {cause}; {remedy}")));
        fewer.is_some()
    }

    fn has_aborted_before(&self, id: &str) -> bool {
        self.writer.aborted.contains(id)
    }

    fn restart(&mut self) -> Result<Worker> {
        let (worker, restart) = relaunch(self.setup, &self.demand)?;
        let segment = self.writer.segment();
        let [was, now] =
            [&*segment, &restart].map(|start| start.placement.clone().unwrap_or_default());
        ensure!(
            was.device == now.device,
            "the engine came back on {}, not on {}",
            now.device,
            was.device
        );
        let seal = segment.seal.clone().and(restart.seal.clone());
        if (was.parallel, was.context) == (now.parallel, now.context) {
            segment.load_s += restart.load_s;
            segment.warmup_s += restart.warmup_s;
            segment.seal = seal;
        } else {
            // A segment's speed is that of its placement.
            let Segment { probes, prices, tier, .. } = segment.clone();
            self.writer.begin_segment(Segment { probes, prices, tier, seal, ..restart })?;
        }
        self.gauge.count_for(self.writer.segment());
        Ok(worker)
    }
}
