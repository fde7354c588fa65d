//! Scores audits by the method of Snyk's VulnBench. `docs/audit-scoring.md` gives it.

mod figures;
mod judging;
mod matching;
mod merging;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::{Estimate, bootstrap, paired::LEAST_CHANGES, statistics::ROUNDING};
use crate::project::{Audit, Reference, Usage};
use figures::{deviation_of, mean_of};
use matching::{Known, Mode};

pub use figures::{Figures, Headline};
pub use judging::{Judgements, Recurring, add_found_real, recurring, within_scope};
pub use merging::{merged, united};

/// Always side by side: matching by type alone is lenient.
#[derive(Clone, Debug, Serialize)]
pub struct Both<T> {
    #[serde(flatten)]
    pub by_type: T,
    pub by_location: T,
}

#[derive(Debug, Serialize)]
pub struct Scores {
    #[serde(flatten)]
    pub figures: Both<Figures>,
    /// The percentage of a task's decoys that an audit reports, where there are any.
    pub decoys_reported: Option<f64>,
    /// By k, keeping only what at least k repetitions report.
    pub agreed: BTreeMap<usize, Both<Headline>>,
    pub with_sast: Option<WithSast>,
}

#[derive(Debug, Serialize)]
pub struct WithSast {
    pub union: Both<Headline>,
    /// Flaws found by location in any repetition, as `task/id`.
    pub only_model: Vec<String>,
    pub only_sast: Vec<String>,
    pub both: usize,
    pub neither: usize,
}

/// What is known of audits with no reference.
#[derive(Debug, Serialize)]
pub struct Effort {
    pub repetitions: usize,
    pub audits: usize,
    pub failed: usize,
    pub cut_off: usize,
    /// For an audit, on average.
    #[serde(flatten)]
    pub usage: Usage,
    pub seconds_stdev: Option<f64>,
}

/// Adds a failed audit for each repetition of a task that is missing.
pub fn completed(mut audits: Vec<Audit>, tasks: &[String]) -> Vec<Audit> {
    let numbers: BTreeSet<u32> = audits.iter().map(|audit| audit.repetition).collect();
    let present: HashSet<(String, u32)> =
        audits.iter().map(|audit| (audit.task.clone(), audit.repetition)).collect();
    let wanted =
        tasks.iter().flat_map(|task| numbers.iter().map(move |number| (task.clone(), *number)));
    audits.extend(wanted.filter(|key| !present.contains(key)).map(|(task, repetition)| Audit {
        task,
        repetition,
        failed: true,
        ..Audit::default()
    }));
    audits.sort_by(|one, other| (&one.task, one.repetition).cmp(&(&other.task, other.repetition)));
    audits
}

/// Where the code is not at hand, a path is taken for the one file of the reference that it can mean.
pub fn locate(audits: &mut [Audit], reference: &Reference) {
    let files = reference.files();
    for audit in audits {
        files.get(audit.task.as_str()).into_iter().for_each(|files| audit.locate(files));
    }
}

impl Effort {
    pub fn of(audits: &[Audit]) -> Self {
        let all = Vec::from_iter(audits);
        Self {
            repetitions: audits.iter().map(|audit| audit.repetition).collect::<HashSet<_>>().len(),
            audits: audits.len(),
            failed: audits.iter().filter(|audit| audit.failed).count(),
            cut_off: audits.iter().filter(|audit| audit.cut_off && !audit.failed).count(),
            usage: Usage::from_fn(|amount| mean_of(&all, |audit| amount(&audit.usage))),
            seconds_stdev: deviation_of(&all, |audit| audit.usage.seconds),
        }
    }
}

impl Scores {
    pub fn new(audits: &[Audit], scanner: Option<&[Audit]>, reference: &Reference) -> Self {
        let known = &Known::new(reference);
        let both = |audits: &[Audit]| Both {
            by_type: Figures::new(audits, known, Mode::Type),
            by_location: Figures::new(audits, known, Mode::Location),
        };
        let headlines = |audits: Vec<Audit>| {
            let Both { by_type, by_location } = both(&audits);
            Both { by_type: by_type.headline, by_location: by_location.headline }
        };
        let figures = both(audits);
        let with_sast = scanner.map(|scanner| {
            let (ours, theirs) =
                (&figures.by_location.found, &Figures::new(scanner, known, Mode::Location).found);
            let only = |one: &BTreeSet<(String, String)>, other| {
                one.difference(other).map(|(task, id)| format!("{task}/{id}")).collect()
            };
            WithSast {
                union: headlines(merging::united(audits, scanner)),
                only_model: only(ours, theirs),
                only_sast: only(theirs, ours),
                both: ours.intersection(theirs).count(),
                neither: reference.flaws.iter().filter(|flaw| !flaw.decoy).count()
                    - ours.union(theirs).count(),
            }
        });
        let fooled = |audit: &Audit| {
            let decoys = known.of(&audit.task, true);
            let reported =
                decoys.claims(&audit.findings, Mode::Location).into_iter().flatten().count();
            (!decoys.all.is_empty() && !audit.failed)
                .then(|| 100.0 * reported as f64 / decoys.all.len() as f64)
        };
        let repetitions = figures.by_type.matched_histogram.len();
        Self {
            decoys_reported: mean_of(&Vec::from_iter(audits), fooled),
            agreed: (1..=repetitions)
                .filter(|_| repetitions > 1)
                .zip(merging::agreed(audits).map(headlines))
                .collect(),
            with_sast,
            figures,
        }
    }
}

impl Figures {
    fn f1_of_tasks(&self) -> impl Iterator<Item = f64> {
        self.by_task.values().map(|task| task.f1)
    }

    /// With a 95% interval from resampling the tasks, where there are enough of them.
    pub fn f1(&self, seed: u64) -> Estimate {
        let each: Vec<f64> = self.f1_of_tasks().collect();
        Estimate::new(
            Some(self.headline.f1),
            bootstrap::mean_interval(&each, seed).filter(|_| each.len() >= LEAST_CHANGES),
        )
    }

    /// Whether the tasks, which both must share, tell the two apart in F1.
    pub fn differs_from(&self, other: &Self, seed: u64) -> bool {
        let leads: Vec<f64> = self
            .f1_of_tasks()
            .zip(other.f1_of_tasks())
            .map(|(ours, theirs)| ours - theirs)
            .collect();
        let has_enough = leads.iter().filter(|lead| lead.abs() > ROUNDING).count() >= LEAST_CHANGES;
        has_enough
            && bootstrap::mean_interval(&leads, seed)
                .is_none_or(|(low, high)| low > 0.0 || high < 0.0)
    }
}
