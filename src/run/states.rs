//! Has a worker read the model's states, from which a head learns or judges.

use std::collections::HashMap;

use anyhow::Result;

use super::{
    Spool,
    launch::{Launched, launch, relaunch, warn_of_unused_gpu},
    plan::Plan,
    spool::shown,
    supervisor::{SPARE_QUESTIONS, Supervised, Supervisor},
    texts::Texts,
    worker::{Died, Setup, Worker},
};
use crate::{
    engine::Demand,
    learn::{Example, masked},
    machine::{self, Seal, interrupt::INTERRUPTED},
    record::{Record, Segment},
    suite::Finding,
    task::{PROBES, Question},
};

/// Starts the id of a test finding, and no id of a suite's.
const PROBE: &str = "\0probe ";

pub fn probes() -> impl Iterator<Item = Question> {
    PROBES
        .iter()
        .zip(0..)
        .map(|(text, number)| Question::new(format!("{PROBE}{number}"), *text, vec![1]))
}

pub fn is_probe(id: &str) -> bool {
    id.starts_with(PROBE)
}

/// What a head's model is shown of each finding.
pub fn texts(spool: &Spool, kept_fields: &[String]) -> Result<Texts> {
    let question = |finding: Result<Finding>| {
        let mut finding = finding?;
        // Masking must not change the rule, by which the order of the fields is found.
        finding.other.extend(finding.rule().map(|rule| ("rule".to_owned(), rule.into())));
        finding.evidence = masked(&finding.evidence, kept_fields);
        let text = shown(&finding, spool.order.as_ref());
        Ok(Question::new(finding.label.id, text, vec![1]))
    };
    Texts::of(spool.findings()?.map(question))?.sorted()
}

pub fn example(state: &[f32]) -> Example {
    (0..).zip(state.iter().copied()).collect()
}

pub struct Reader<'a> {
    setup: &'a Setup,
    texts: &'a Texts,
    pending: &'a dyn Fn(&str) -> Vec<u32>,
    launched: Launched,
    plan: Plan,
}

impl<'a> Reader<'a> {
    pub fn start(
        setup: &'a Setup,
        parallel: Option<usize>,
        seal: &Seal,
        texts: &'a Texts,
        pending: &'a dyn Fn(&str) -> Vec<u32>,
    ) -> Result<Self> {
        let (launched, plan) = launch(setup, parallel, seal, texts, pending)?;
        warn_of_unused_gpu(setup, &launched.placement);
        Ok(Self { setup, texts, pending, launched, plan })
    }

    pub fn segment(&self) -> Segment {
        self.launched.segment.clone()
    }

    /// The test findings come first. Each record has a state or an error, and comes with the peak of memory.
    pub fn run(self, visit: &mut dyn FnMut(Record, Option<u64>) -> Result<()>) -> Result<()> {
        let Self { setup, texts, pending, launched, plan } = self;
        let Launched { worker, placement, demand, .. } = launched;
        let mut visitor = Visitor { setup, demand, twins: &plan.twins, visit };
        let (mut worker, mut probes) = (Some(worker), probes().map(Ok));
        for class in &plan.classes {
            visitor.demand = if worker.is_some() { demand } else { class.demand };
            let window = 2 * placement.parallel + SPARE_QUESTIONS;
            let questions =
                probes.by_ref().chain(class.questions(texts, placement.gpu.is_some(), pending));
            Supervisor { supervised: &mut visitor, window, interrupted: &INTERRUPTED }
                .run(worker.take(), questions)?;
        }
        Ok(())
    }
}

struct Visitor<'a> {
    setup: &'a Setup,
    demand: Demand,
    twins: &'a HashMap<String, Vec<String>>,
    visit: &'a mut dyn FnMut(Record, Option<u64>) -> Result<()>,
}

impl Supervised for Visitor<'_> {
    type Channel = Worker;

    fn record(&mut self, record: Record, worker_peak_memory: Option<u64>) -> Result<()> {
        let peak = worker_peak_memory.zip(machine::peak_memory()).map(|(worker, own)| worker + own);
        let twins =
            self.twins.get(&record.id).into_iter().flatten().map(|id| record.copied_for(id));
        std::iter::once(record.clone())
            .chain(twins)
            .try_for_each(|record| (self.visit)(record, peak))
    }

    fn note_abort(&mut self, cause: &Died) -> bool {
        eprintln!(
            "warning: {}; findings in flight are tried one by one",
            crate::text::printable(&cause.to_string())
        );
        false
    }

    fn has_aborted_before(&self, _: &str) -> bool {
        false
    }

    fn restart(&mut self) -> Result<Worker> {
        Ok(relaunch(self.setup, &self.demand)?.0)
    }
}
