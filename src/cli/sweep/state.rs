//! How far each job of a sweep has come.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail};
use clap::Parser;

use crate::{
    cli::{Arguments, Command},
    record::{Facet, Manifest, Status, labels_digest},
    run::{
        Request, Spool, Subject, present,
        sweep::{Invocation, Job, Sweep},
    },
    text::printable,
};

/// Where the plan does not say, a shard has at most so many.
const FINDINGS_FOR_A_SHARD: usize = 10_000;

pub struct State<'a> {
    pub job: &'a Job,
    pub request: Request,
    /// An audit's is not known before a model has cut it into parts.
    pub suite: Option<SuiteFacts>,
    pub tasks: Vec<Invocation>,
    /// Its folders hold a run of another identity.
    pub is_stale: bool,
    /// What its folders held at the start.
    runs: Vec<Manifest>,
}

#[derive(Clone)]
pub struct SuiteFacts {
    sha256: String,
    labels_sha256: String,
    pub findings: usize,
    pub bytes: u64,
}

impl SuiteFacts {
    fn of(spool: Spool) -> Result<Self> {
        Ok(Self {
            findings: spool.labels.len(),
            labels_sha256: labels_digest(&spool.labels),
            bytes: spool.text()?.metadata()?.len(),
            sha256: spool.sha256,
        })
    }
}

/// Every job's flags are checked before any job runs.
pub fn of_jobs(sweep: &Sweep) -> Result<Vec<State<'_>>> {
    let mut suites: HashMap<String, SuiteFacts> = HashMap::new();
    let mut state = |job| {
        let request = request_of(job)?;
        if let Some(matrix) = request.model.as_ref().and_then(|model| model.imatrix.as_ref()) {
            std::fs::File::open(matrix)
                .with_context(|| format!("cannot read {}", matrix.display()))?;
        }
        let suite = match &request.subject {
            Subject::Projects(_) => None,
            Subject::Findings(_) => Some(match suites.entry(request.suite_key()?) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => new.insert(SuiteFacts::of(request.spool()?)?).clone(),
            }),
        };
        let tasks = job.tasks(sweep.shards.unwrap_or(
            suite.as_ref().map_or(1, |suite| suite.findings.div_ceil(FINDINGS_FOR_A_SHARD) as u32),
        ));
        let folders = tasks.iter().map(|task| task.out.as_path()).chain([Path::new(&job.out)]);
        let runs: Vec<Manifest> = folders
            .filter_map(|folder| Manifest::in_folder(folder).transpose())
            .collect::<Result<_>>()?;
        // This much can be told where the weights are not.
        let is_stale = runs.iter().any(|Manifest { identity, .. }| {
            identity.facets().get(&Facet::Prompt) != Some(&request.prompt.sha256())
                || suite.as_ref().is_some_and(|suite| suite.sha256 != identity.suite_sha256)
        });
        anyhow::Ok(State { job, request, suite, tasks, is_stale, runs })
    };
    sweep
        .jobs
        .iter()
        .map(|job| state(job).with_context(|| format!("in the job {}", job.name)))
        .collect()
}

/// For the steps that start no `run`, which would see by itself that its weights were replaced.
pub fn check_weights(states: &mut [State]) {
    let mut models = HashMap::new();
    for state in states.iter_mut().filter(|state| !state.is_stale && !state.runs.is_empty()) {
        let (Some(spec), engine) = (&state.request.model, state.request.hardware.engine) else {
            continue;
        };
        let model =
            models.entry(format!("{spec:?} {engine:?}")).or_insert_with(|| present(spec, engine));
        let model = model.as_ref().map_err(|error| anyhow!("{error:#}"));
        // A job that an earlier build finished stands. One that it only began cannot be finished.
        let is_finished = state.missing().is_empty();
        let ignoring =
            if is_finished { &[Facet::EngineBuild, Facet::TaskVersion][..] } else { &[] };
        let suite = state.suite.as_ref().map(|suite| suite.sha256.as_str());
        match model.and_then(|model| state.request.matches(model, suite, &state.runs, ignoring)) {
            Ok(matches) => state.is_stale = !matches,
            // Runs are often collected where their weights are not.
            Err(error) => {
                let cause = format!("{error:#}");
                let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
                let warning =
                    format!("{} is not checked against its weights: {cause}", state.job.name);
                eprintln!("warning: {}", printable(&warning));
            }
        }
    }
}

fn request_of(job: &Job) -> Result<Request> {
    let words = std::iter::once("airgauge".to_owned()).chain(job.tasks(1).remove(0).arguments);
    let parsed = Arguments::try_parse_from(words).map_err(|error| {
        anyhow!(
            "{}",
            error
                .to_string()
                .split("\n\n")
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ")
        )
    })?;
    let Command::Run(arguments) = parsed.command else { bail!("a job is a run") };
    arguments.into_request()
}

pub fn is_complete(folder: &Path) -> bool {
    Manifest::in_folder(folder)
        .is_ok_and(|run| run.is_some_and(|run| run.status == Status::Complete))
}

impl State<'_> {
    pub fn has_its_labels(&self, run: &Manifest) -> bool {
        self.suite.as_ref().is_none_or(|suite| run.took_from_suite(&suite.labels_sha256))
    }

    /// One that is not, for its labels alone, takes the new ones when it is run again.
    fn is_done(&self, folder: &Path) -> bool {
        let is_done = |run: Manifest| run.status == Status::Complete && self.has_its_labels(&run);
        !self.is_stale && Manifest::in_folder(folder).is_ok_and(|run| run.is_some_and(is_done))
    }

    pub fn missing(&self) -> Vec<Invocation> {
        let is_done =
            |task: &&Invocation| self.is_done(self.job.out.as_ref()) || self.is_done(&task.out);
        if is_complete(self.job.out.as_ref()) && !self.is_done(self.job.out.as_ref()) {
            return self.job.tasks(1);
        }
        self.tasks.iter().filter(|task| !is_done(task)).cloned().collect()
    }

    /// Also what is complete, which then only checks its weights and takes new labels.
    pub fn to_run_here(&self) -> Vec<Invocation> {
        if is_complete(self.job.out.as_ref()) { self.job.tasks(1) } else { self.tasks.clone() }
    }
}
