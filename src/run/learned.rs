//! Applies what was learned to new findings.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::Ordering,
    time::Instant,
};

use anyhow::{Context, Result, ensure};

use super::{
    Request, Spool, Stopped,
    gauge::Gauge,
    states::{self, Reader},
    worker::Setup,
};
use crate::{
    engine::StateLayers,
    learn::{Example, Words},
    machine::{
        self, Seal,
        interrupt::{self, INTERRUPTED},
    },
    progress::Progress,
    record::{
        Change, Destination, Exposure, Facet, Identity, Knowledge, Learned, Manifest, Model,
        Placement, Record, RunWriter, Segment, Status, Timing,
    },
    suite::{Answer, Probabilities, case::Cases},
    task::PROBES,
    text::printable,
};

/// So many answers of words are written at once.
const WRITTEN_AT_ONCE: usize = 256;

/// A start in which words answer, on one thread.
pub(super) fn segment_of_words(knowledge: &Knowledge, seal: &Seal) -> Segment {
    let words = Words::new(knowledge.words.clone(), knowledge.kept_fields.clone());
    let probe = |text| {
        let evidence = serde_json::from_str(text).expect("a test finding is JSON");
        probabilities(knowledge, &words.known_in(&evidence))
    };
    let placement = Placement { parallel: 1, ..Placement::on(&[], 1, 0) };
    Segment { probes: PROBES.map(probe).into(), ..Segment::new(placement, seal.clone(), 0.0, 0.0) }
}

pub(super) fn probabilities(knowledge: &Knowledge, example: &Example) -> Probabilities {
    let [tp, inc, fp] = knowledge.model.chances(example);
    Probabilities { tp, inc, fp }
}

pub(super) fn timed(answer: Answer, seconds: f64) -> Record {
    let timing = Timing {
        first_token_s: seconds,
        verdict_s: seconds,
        latency_s: seconds,
        active_s: seconds,
        ..Timing::default()
    };
    Record { timing: Some(timing), ..Record::new(&answer.id.clone(), 1, answer.into()) }
}

/// Starts or resumes the run in the folder that `choose` locks.
pub fn run(
    request: &Request,
    learned: &Learned,
    spool: Spool,
    choose: impl FnOnce(&Identity) -> Result<Destination>,
    seal: &Seal,
) -> Result<Status> {
    let knowledge = &learned.knowledge;
    let (mut setup, mut identity) = (None, learned.identity(&spool.sha256, None, None));
    if let Some(head) = &knowledge.head {
        let (weights, own) = request.load()?;
        let asked = own.identity(&weights, &spool.sha256, spool.order.as_ref())?;
        identity = learned.identity(&spool.sha256, None, asked.local());
        let ignoring = [Facet::Limit, Facet::Seed, Facet::EngineBuild];
        let changes = learned
            .identity(&spool.sha256, None, Some(&head.reader))
            .changes_to(&identity, &ignoring);
        ensure!(
            changes.is_empty(),
            "the head was learned on {}, and these changed:{}",
            head.model_name,
            Change::lines(&changes)
        );
        setup = Some(Setup { state_layers: StateLayers::one(head.layer), ..own });
    }
    request.policy.iter().try_for_each(|policy| policy.check(&identity))?;
    let destination = choose(&identity)?;
    let fresh = || Manifest {
        defaults: request.defaults.chosen.clone(),
        inputs: Some(learned.inputs()),
        ..spool.manifest(identity.clone(), Model::Named(learned.name().as_str().into()), None)
    };
    let manifest = destination
        .earlier_run(&identity, None)?
        .map_or_else(fresh, |earlier| spool.continuing(earlier));
    let mut writer = destination.open(manifest, &spool.labels, spool.text()?)?;
    if spool.labels.is_empty() {
        writer.begin_segment(Segment::without_work(seal.clone()))?;
    }
    if writer.unanswered() == 0 {
        return writer.finish(false);
    }

    let (pending, gauge) = (writer.pending(), Gauge::open());
    let progress = Progress::of_items(
        "Triage",
        "answers",
        writer.answers - writer.unanswered(),
        writer.answers,
    );
    let mut scribe = Scribe { known: Known::among(&spool, knowledge)?, writer, progress, gauge };
    interrupt::defer();
    let answered = match &setup {
        None => {
            scribe.begin(request, segment_of_words(knowledge, seal))?;
            by_words(knowledge, &spool, &pending, &mut scribe)
        }
        Some(setup) => {
            let texts = states::texts(&spool, &knowledge.kept_fields)?;
            let reader = Reader::start(setup, request.parallel, seal, &texts, &pending)?;
            scribe.begin(request, reader.segment())?;
            reader.run(&mut |record, peak| by_head(knowledge, record, peak, &mut scribe))
        }
    };
    answered
        .and_then(|()| scribe.writer.finish(INTERRUPTED.load(Ordering::Relaxed)))
        .context(Stopped)
}

fn by_words(
    knowledge: &Knowledge,
    spool: &Spool,
    pending: &dyn Fn(&str) -> Vec<u32>,
    scribe: &mut Scribe,
) -> Result<()> {
    let words = Words::new(knowledge.words.clone(), knowledge.kept_fields.clone());
    let (mut records, mut charged_until) = (Vec::new(), Instant::now());
    for finding in spool.findings()?.take_while(|_| !INTERRUPTED.load(Ordering::Relaxed)) {
        let finding = finding?;
        let answer = || {
            knowledge.model.answer(
                &finding.label.id,
                &words.known_in(&finding.evidence),
                &words.names,
            )
        };
        let answer = (!pending(&finding.label.id).is_empty()).then(answer);
        let seconds = std::mem::replace(&mut charged_until, Instant::now()).elapsed().as_secs_f64();
        records.extend(answer.map(|answer| timed(answer, seconds)));
        if records.len() == WRITTEN_AT_ONCE {
            scribe.write(std::mem::take(&mut records), None)?;
        }
    }
    scribe.write(records, machine::peak_memory())
}

fn by_head(
    knowledge: &Knowledge,
    mut record: Record,
    peak: Option<u64>,
    scribe: &mut Scribe,
) -> Result<()> {
    let example = record.state.take().map(|state| states::example(&state));
    if states::is_probe(&record.id) {
        scribe
            .writer
            .segment()
            .probes
            .extend(example.map(|example| probabilities(knowledge, &example)));
        return Ok(());
    }
    if let Some(example) = example {
        record.outcome = knowledge.model.answer(&record.id, &example, &[]).into();
    }
    scribe.write(vec![record], peak)
}

/// The ids of the findings that the weights have met, and of those whose rule they have not.
struct Known {
    taught: HashSet<String>,
    of_unseen_rules: HashSet<String>,
}

impl Known {
    fn among(spool: &Spool, knowledge: &Knowledge) -> Result<Self> {
        let (mut cases, mut are_met, mut of_unseen_rules) =
            (Cases::default(), Vec::new(), HashSet::new());
        spool.for_each_finding(|finding| {
            cases.add(&finding);
            are_met.push(knowledge.taught.know(&finding));
            let is_unseen = finding.rule_key().is_some_and(|rule| !knowledge.rules.contains(&rule));
            of_unseen_rules.extend(is_unseen.then_some(finding.label.id));
            Ok(())
        })?;
        let (cases, mut is_met) = (cases.assign().cases, HashMap::<_, bool>::new());
        let case_of = |place: usize| cases[place].as_ref().ok_or(place);
        are_met
            .iter()
            .enumerate()
            .for_each(|(place, own)| *is_met.entry(case_of(place)).or_default() |= own);
        let taught = spool.labels.iter().enumerate().filter(|(place, _)| is_met[&case_of(*place)]);
        Ok(Self { taught: taught.map(|(_, label)| label.id.clone()).collect(), of_unseen_rules })
    }
}

struct Scribe {
    known: Known,
    writer: RunWriter,
    progress: Progress,
    gauge: Gauge,
}

impl Scribe {
    fn begin(&mut self, request: &Request, segment: Segment) -> Result<()> {
        self.gauge.count_for(&segment);
        self.writer.begin_segment(Segment {
            prices: request.prices,
            tier: request.tier.or(segment.tier),
            ..segment
        })
    }

    fn write(&mut self, records: Vec<Record>, peak_memory: Option<u64>) -> Result<()> {
        for (id, failure) in
            records.iter().filter_map(|record| Some((&record.id, record.failure()?)))
        {
            self.progress.note(&printable(&format!("error: {id}: {}", failure.message)));
        }
        self.progress.advance(records.len() as u64);
        self.writer.append_all(records.into_iter().map(|record| Record {
            exposure: self.known.taught.contains(&record.id).then_some(Exposure::Taught),
            unseen_rule: self.known.of_unseen_rules.contains(&record.id),
            ..record
        }))?;
        let segment = self.writer.segment();
        let findings = segment.answers as f64;
        self.gauge.read_into(segment, peak_memory, findings);
        Ok(())
    }
}
