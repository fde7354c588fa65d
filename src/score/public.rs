//! What the library offers beside triage scores. Its types are small, so that they can be kept.

use std::collections::HashMap;

use super::{
    Difference, FpChance, Grounds, Headline, Key, Met, Options, Promise, Requirement, Scored,
    are_representative, audit, ensure_representative,
};
use crate::{
    project::{self, Audit, Place, Reference, Report},
    suite::{Answer, Finding, Label},
};

/// Why labels and answers cannot give a result.
pub type Mistake = Box<dyn std::error::Error + Send + Sync>;

/// Ours less theirs in one metric, on the same findings.
pub fn difference(
    labels: &[Label],
    ours: &[Answer],
    theirs: &[Answer],
    key: Key,
    options: &Options,
) -> Result<Difference, Mistake> {
    Ok(Scored::new(labels, ours, options)?.difference(&Scored::new(labels, theirs, options)?, key))
}

/// A condition on a metric, judged with every failed answer against it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Gate {
    /// Whether it holds on the bound.
    pub passed: bool,
    /// The metric on these findings.
    pub estimate: Option<f64>,
    /// Its one-sided 95% bound.
    pub bound: Option<f64>,
}

/// Judges a condition such as `critical_miss_rate<=5`, as `score --require` does.
pub fn gate(
    labels: &[Label],
    answers: &[Answer],
    condition: &str,
    options: &Options,
) -> Result<Gate, Mistake> {
    let (requirement, scored) =
        (condition.parse::<Requirement>()?, Scored::new(labels, answers, options)?);
    ensure_drawn(labels)?;
    let check = requirement.check(&scored.extremes());
    Ok(Gate {
        passed: check.standing == Met::OnBound,
        estimate: check.estimate,
        bound: check.bound,
    })
}

fn ensure_drawn(labels: &[Label]) -> Result<(), Mistake> {
    let labelled = labels.iter().filter(|label| label.class.is_some()).count();
    Ok(ensure_representative(are_representative(labels, labels.len()), labelled, labels.len())?)
}

/// The P(FP) from which findings may be closed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Threshold {
    /// `None` where these findings certify none.
    pub p_fp: Option<f64>,
    /// How many of them it closes.
    pub closed: usize,
    /// The independent cases that are labelled TP.
    pub threats: usize,
    /// The fewest that could certify a threshold.
    pub threats_needed: usize,
}

/// The threshold that closes at most `max_miss` percent of threats, with `confidence` percent of
/// certainty. It is only the statistics: a policy of `airgauge calibrate` also checks what it closes.
pub fn calibrate(
    findings: &[Finding],
    answers: &[Answer],
    max_miss: f64,
    confidence: f64,
) -> Result<Threshold, Mistake> {
    if !(0.001..100.0).contains(&max_miss) || !(50.0..100.0).contains(&confidence) {
        return Err("max_miss must be from 0.001, and confidence from 50, to below 100".into());
    }
    let labels = Vec::from_iter(findings.iter().map(|finding| finding.label.clone()));
    ensure_drawn(&labels)?;
    let (mut grounds, mut by_id) = (Grounds::default(), HashMap::<&str, Vec<&Answer>>::new());
    findings.iter().for_each(|finding| grounds.add(finding));
    grounds.ensure_times()?;
    answers.iter().for_each(|answer| by_id.entry(&answer.id).or_default().push(answer));
    let chance = |label: &Label| {
        let own = by_id.get(&*label.id).map_or(&[][..], Vec::as_slice);
        let chances: Option<Vec<f64>> =
            own.iter().map(|answer| Some(answer.probabilities?.fp)).collect();
        let least = chances.and_then(|chances| chances.into_iter().reduce(f64::min));
        own.iter()
            .all(|answer| !answer.is_exposed)
            .then_some(least.map_or(FpChance::Failed, FpChance::Chance))
    };
    let (found, _) = grounds.calibrate(
        labels.iter().map(chance).collect(),
        Promise { max_miss, confidence, candidates: 1 },
    );
    Ok(Threshold {
        p_fp: found.certified.map(|point| point.threshold),
        closed: found.certified.map_or(0, |point| point.closed),
        threats: found.threats,
        threats_needed: found.threats_needed,
    })
}

/// A flaw in code, known or reported.
#[derive(Clone, Debug)]
pub struct Flaw(String, Place);

impl Flaw {
    /// The type is a name such as `sql-injection`, or a CWE such as `CWE-89`.
    pub fn new(kind: &str, file: &str, line: u32) -> Self {
        Self(kind.to_owned(), Place { file: file.to_owned(), line: Some(line.into()) })
    }
}

/// A project's known flaws, and what each repetition of its audit reported.
#[derive(Clone, Debug)]
pub struct Audited(Vec<Flaw>, Vec<Vec<Flaw>>);

impl Audited {
    /// A project with fewer repetitions than another has failed the rest.
    pub fn new(known: Vec<Flaw>, repetitions: Vec<Vec<Flaw>>) -> Self {
        Self(known, repetitions)
    }
}

/// By the method of `docs/audit-scoring.md`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AuditScores {
    /// A report matches any flaw of its type, as in VulnBench.
    pub by_type: Headline,
    /// It must also be in the flaw's file, at most 5 lines away.
    pub by_location: Headline,
}

/// Scores the audits of some projects.
pub fn audits(projects: &[Audited]) -> AuditScores {
    let (mut reference, mut all) = (Reference::default(), Vec::new());
    for (number, Audited(known, repetitions)) in projects.iter().enumerate() {
        let task = format!("#{number}");
        reference.flaws.extend(known.iter().cloned().zip(0..).map(
            |(Flaw(kind, place), id): (_, usize)| project::Flaw {
                task: task.clone(),
                id: id.to_string(),
                kind,
                place,
                ..project::Flaw::default()
            },
        ));
        let report = |Flaw(kind, place): &Flaw| Report {
            place: place.clone(),
            ..Report::of_json(&serde_json::json!({"type": kind}))
        };
        all.extend(repetitions.iter().zip(1..).map(|(reports, repetition)| Audit {
            task: task.clone(),
            repetition,
            findings: reports.iter().map(report).collect(),
            ..Audit::default()
        }));
        reference.tasks.push(task);
    }
    audit::locate(&mut all, &reference);
    let figures =
        audit::Scores::new(&audit::completed(all, &reference.tasks), None, &reference).figures;
    AuditScores { by_type: figures.by_type.headline, by_location: figures.by_location.headline }
}
