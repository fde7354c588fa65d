//! All that `score` and `run` print. Serialised, this is their `--json`.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::{
    Page,
    gates::{self, Gates},
    notes,
    policy::Applied,
    quality, queue, repeats, speed,
    text::counted,
};
use crate::{
    record::{
        FailureKind, Identity, ModelSummary, Policy, Prices, Record, Shard, Speed, Status,
        StoredRun,
        publication::{Provenance, Triaged},
    },
    score::{self, Extremes, Key, Options, Points, Repeatability, Requirement, Scored, Scores},
    suite::{Answer, Class, Label},
};

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub scores: Scores,
    /// Whether every finding has a verdict in every repeat.
    pub complete: bool,
    pub run: Option<RunFacts>,
    /// One entry for each kind of hardware that the run used.
    pub speed: Vec<Speed>,
    /// What a reader must know before trusting the figures.
    pub notes: Vec<String>,
    /// Only where nothing is labelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review_queue: Option<Vec<Queued>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeatability: Option<Repeatability>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gates: Option<Gates>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Applied>,
    /// Whether the labelled findings can stand for all.
    #[serde(skip)]
    pub representative: bool,
    #[serde(skip)]
    pub extremes: BTreeMap<Key, Extremes>,
    /// A publication has none.
    #[serde(skip)]
    pub(super) scored: Option<Scored>,
}

#[derive(Serialize)]
pub struct RunFacts {
    pub status: Status,
    pub model: ModelSummary,
    pub suite: String,
    pub input_warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    pub prompt: String,
    pub identity: Identity,
    pub labels_sha256: String,
    pub labels_changed: usize,
    pub sealed: bool,
    /// Why each segment that was not sealed was not.
    pub unsealed: Vec<String>,
    pub errors: BTreeMap<FailureKind, usize>,
    pub truncated: usize,
    pub reasons_cut: usize,
    pub thoughts_cut: usize,
    pub mean_outside_mass: Option<f64>,
}

#[derive(Serialize)]
pub struct Queued {
    pub id: String,
    pub verdict: Option<Class>,
    pub priority: Option<f64>,
    pub confidence: Option<f64>,
    pub reason: Option<String>,
}

impl Summary {
    pub fn of_answers(labels: &[Label], answers: Vec<Answer>, options: Options) -> Result<Self> {
        Self::new(labels, answers, &options, None, Vec::new())
    }

    pub fn of_run(run: &StoredRun, options: Options, prices: Prices) -> Result<Self> {
        run.ensure_triage()?;
        let (speed, facts, labels) = (run.speeds(prices), RunFacts::of(run), &run.asked.labels);
        let options = Options { repeats: facts.identity.settings.repeats, ..options };
        let answers = match labels.iter().any(|label| label.class.is_some()) {
            true => run.records.iter().map(Record::bare_answer).collect(),
            false => run.records.iter().cloned().map(Record::into_answer).collect(),
        };
        Self::new(labels, answers, &options, Some(facts), speed)
    }

    fn new(
        labels: &[Label],
        answers: Vec<Answer>,
        options: &Options,
        run: Option<RunFacts>,
        speed: Vec<Speed>,
    ) -> Result<Self> {
        let scored = Scored::new(labels, &answers, options)?;
        let scores = scored.scores.clone();
        let mut notes = notes::of_scores(&scores, labels, &answers);
        notes.extend(run.iter().flat_map(notes::of_run));
        if options.points != Points::default() {
            notes.push(
                "The OTS figures use your own points, and cannot be set beside published ones."
                    .to_owned(),
            );
        }
        Ok(Self {
            complete: scores.counts.failed == 0,
            repeatability: Repeatability::of(labels, &answers, &scored, options)?,
            representative: score::are_representative(labels, scores.counts.findings),
            review_queue: (scores.counts.labelled == 0).then(|| review_queue(labels, answers)),
            gates: None,
            policy: None,
            extremes: scored.extremes(),
            scored: Some(scored),
            scores,
            run,
            speed,
            notes,
        })
    }

    pub fn of_publication(published: &Triaged) -> Self {
        let Provenance {
            status,
            model,
            identity,
            suite,
            prompt,
            sealed,
            errors,
            truncated,
            shard,
            input_warnings,
            reasons_cut,
            thoughts_cut,
            mean_outside_mass,
            speed,
            tier: _,
        } = published.provenance.clone();
        let run = RunFacts {
            labels_sha256: published.labels_sha256.clone(),
            labels_changed: published.labels_changed,
            unsealed: Vec::from_iter((!sealed).then(|| "so its publication says".to_owned())),
            input_warnings: Vec::from_iter((input_warnings > 0).then(|| format!("Its input gave {}, such as of a failed scan or skipped records; its publisher has the words.", counted(input_warnings, "warning")))),
shard, reasons_cut, thoughts_cut, mean_outside_mass,
            status,
            model,
            suite,
            prompt,
            identity,
            sealed,
            errors,
            truncated,
        };
        let scores = published.scores();
        Self {
            complete: scores.counts.failed == 0,
            notes: [
                notes::of_labels(&scores, published.representative, published.model_labelled),
                notes::of_run(&run),
            ]
            .concat(),
            run: Some(run),
            representative: published.representative,
            extremes: published.extremes.clone(),
            review_queue: None,
            repeatability: None,
            gates: None,
            policy: None,
            scored: None,
            scores,
            speed,
        }
    }

    pub fn require(&mut self, requirements: &[Requirement], on_bound: bool) -> Result<()> {
        if !requirements.is_empty() {
            self.ensure_representative()?;
            self.gates = Some(Gates::new(requirements, &self.extremes, on_bound));
        }
        Ok(())
    }

    pub fn ensure_representative(&self) -> Result<()> {
        gates::ensure_representative(
            self.representative,
            self.scores.counts.labelled,
            self.scores.counts.findings,
        )
    }

    pub fn apply(&mut self, policy: &Policy, run: &StoredRun) {
        self.policy = Some(Applied::new(policy, run));
    }

    pub fn is_success(&self) -> bool {
        self.complete && self.gates.as_ref().is_none_or(|gates| gates.passed)
    }

    pub fn to_text(&self) -> String {
        let mut page = Page::default();
        page.paragraph(&self.headline());
        if self.run.as_ref().is_some_and(|run| run.model.smoke_test) {
            page.paragraph("This model is a smoke test. It is too small to rely on for triage.");
        }
        match &self.review_queue {
            Some(queued) => queue::write(&mut page, queued),
            None => quality::write(&mut page, &self.scores),
        }
        if let Some(repeatability) = &self.repeatability {
            repeats::write(&mut page, repeatability, self.run.as_ref().map(|run| &run.identity));
        }
        for kind in &self.speed {
            speed::write(&mut page, kind);
        }
        page.list("Notes", &self.notes);
        self.policy.iter().for_each(|policy| policy.write(&mut page));
        self.gates.iter().for_each(|gates| gates.write(&mut page));
        page.into_text()
    }

    fn headline(&self) -> String {
        let counts = &self.scores.counts;
        let expected = counted(counts.answered + counts.failed, "answer");
        let state = if self.complete { "complete" } else { "INCOMPLETE" };
        let answers = format!("{state}, {} of {expected}", counts.answered);
        let Some(run) = &self.run else { return format!("Verdicts: {answers}") };
        let network = if run.sealed { "network sealed" } else { "network NOT sealed" };
        let engine = if run.identity.engine == "candle" { " in Candle" } else { "" };
        format!("{}{engine} on {}: {answers}, {network}", run.model.name, run.suite)
    }
}

/// A finding that was never tried stands in the queue as one that failed.
fn review_queue(labels: &[Label], mut answers: Vec<Answer>) -> Vec<Queued> {
    let tried: HashSet<String> = answers.iter().map(|answer| answer.id.clone()).collect();
    answers.extend(labels.iter().filter(|label| !tried.contains(&label.id)).map(|label| Answer {
        verdict: None,
        reason: Some("not answered yet".to_owned()),
        ..Answer::new(&label.id, Class::Inc)
    }));
    let queued = |answer: &Answer| {
        let Answer { id, verdict, priority, confidence, reason, .. } = answer.clone();
        Queued { id, verdict, priority, confidence, reason }
    };
    score::review_queue(&answers).into_iter().map(queued).collect()
}

impl RunFacts {
    pub fn of(run: &StoredRun) -> Self {
        let manifest = &run.manifest;
        let mut errors = BTreeMap::new();
        for kind in run.records.iter().filter_map(|record| record.error_kind) {
            *errors.entry(kind).or_default() += 1;
        }
        let unsealed = run.segments.iter().filter(|segment| !segment.seal.sealed);
        let unsealed: Vec<_> = unsealed.map(|segment| segment.seal.detail.clone()).collect();
        let outside: Vec<f64> =
            run.records.iter().filter_map(|record| record.outside_mass).collect();
        Self {
            status: manifest.status,
            model: manifest.model.clone(),
            suite: manifest.suite.name.clone(),
            input_warnings: manifest.input_warnings.clone(),
            shard: manifest.shard,
            prompt: manifest.prompt.name.clone(),
            identity: manifest.identity.clone(),
            labels_sha256: run.asked.labels_sha256.clone(),
            labels_changed: run.asked.labels_changed,
            sealed: unsealed.is_empty() && !run.segments.is_empty(),
            unsealed,
            errors,
            truncated: run.records.iter().filter(|record| record.truncated.is_some()).count(),
            reasons_cut: run.records.iter().filter(|record| record.reason_cut).count(),
            thoughts_cut: run.records.iter().filter(|record| record.thinking_cut).count(),
            mean_outside_mass: (!outside.is_empty())
                .then(|| outside.iter().sum::<f64>() / outside.len() as f64),
        }
    }
}
