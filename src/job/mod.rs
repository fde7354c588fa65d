//! All that `run` does with what the user asked for.
//!
//! A `Request` is the user's flags, resolved. An audit is one call of `run::execute`. A triage is a
//! night: it also finishes what an earlier night left in the `Seen` file, and has a policy decide
//! each finding.

mod alerts;
mod night;
mod seen;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{
    answer::{AnswererSpec, ModelAnswerer, ModelSpec},
    import::{ProjectSelection, Selection},
    machine::Seal,
    policy::{
        Applied, Draft,
        twins::{self, TwinAnswers},
    },
    record::{Status, StoredRun},
    run::{Folder, RunOptions, Spool, execute},
};

#[derive(Debug)]
pub struct Request {
    pub task: Task,
    pub options: RunOptions,
    pub out: Option<PathBuf>,
}

#[derive(Debug)]
pub enum Task {
    Triage(Box<Triage>),
    Audit(Box<Audit>),
}

#[derive(Debug)]
pub struct Triage {
    pub findings: Selection,
    pub answerer: AnswererSpec,
    /// The file of what earlier nights decided.
    pub seen: Option<PathBuf>,
    /// Whether each record is also written as it came, with its decision.
    pub annotates: bool,
}

#[derive(Debug)]
pub struct Audit {
    pub projects: ProjectSelection,
    pub model: ModelSpec,
}

pub struct Done {
    pub run: StoredRun,
    pub applied: Option<Applied>,
    /// Whether each earlier night that was taken up is now complete, and its policy held.
    pub earlier_are_sound: bool,
}

impl Request {
    /// The model that runs on this machine, if any does.
    pub fn model(&self) -> Option<&ModelSpec> {
        match &self.task {
            Task::Triage(triage) => triage.answerer.model(),
            Task::Audit(audit) => Some(&audit.model),
        }
    }

    pub fn carry_out(&self, seal: &Seal) -> Result<Done> {
        // A build without the engine says so before any finding is read.
        if let Some(model) = self.model() {
            model.options.hardware.engine.build()?;
        }
        if !seal.sealed {
            eprintln!(
                "warning: the network is not sealed, and the run will say so: {}",
                seal.detail
            );
        }
        let out = self.out.as_deref();
        match &self.task {
            Task::Triage(triage) => {
                night::Night { triage, options: &self.options, seal }.carry_out(out)
            }
            Task::Audit(audit) => {
                let suite = audit.projects.open()?;
                let (answerer, spool) = ModelAnswerer::open_for_audit(&audit.model, &suite)?;
                let folder = Folder { out, ..Folder::default() };
                let run = execute(spool, &answerer, &self.options, folder, seal)?;
                say_where(&run);
                Ok(Done { run, applied: None, earlier_are_sound: true })
            }
        }
    }
}

/// Has a run's answerer answer the twins of its threats, in a run that is not kept.
pub fn answer_twins(draft: &Draft, answerer: &AnswererSpec, seal: &Seal) -> Result<TwinAnswers> {
    let twins = twins::of(&draft.replayed)?;
    eprintln!(
        "Trying {} twins of the threats, with an order to the model or with harmless words added",
        twins.len()
    );
    let mut spool = Spool::of_findings("twins".to_owned(), twins.into_iter().map(Ok))?;
    spool.follow(&answerer.field_ordering());
    let answerer = answerer.open(&spool, None)?;
    let folder = tempfile::tempdir()?;
    // The policy refuses other weights or settings than those of its run.
    let options = RunOptions { policy: Some(draft.policy.clone()), ..RunOptions::default() };
    let run =
        execute(spool, &*answerer, &options, Folder::named(&folder.path().join("twins")), seal)?;
    ensure!(run.manifest.status != Status::Interrupted, "that was interrupted");
    Ok(TwinAnswers::in_run(&run))
}

fn say_where(run: &StoredRun) {
    let folder = run.path.display();
    if run.manifest.status == Status::Interrupted {
        eprintln!("Interrupted. The same command resumes {folder}");
    } else {
        eprintln!("The run is in {folder}");
    }
}
