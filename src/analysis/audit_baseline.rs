//! An audit beside that of an earlier commit: what is new, known and fixed, and the gates on the new.

use std::collections::BTreeMap;

use serde::Serialize;

use super::audit_series::{AuditSeries, Track};
use crate::{
    project::{Place, Report, Scope, Shown},
    record::{Prices, audit::AuditRun},
    score::{
        Gated, Requirement,
        audit::{Judgements, Recurring, recurring},
    },
};

pub struct Baseline {
    run: AuditRun,
    all_series: Vec<AuditSeries>,
}

#[derive(Serialize)]
pub struct Since {
    pub baseline: String,
    pub new: usize,
    pub known: usize,
    pub fixed: Vec<Gone>,
    /// Its code was not audited to the end this time.
    pub unchecked: Vec<Gone>,
}

/// A report of the baseline, at its place there.
#[derive(Serialize)]
pub struct Gone {
    pub task: String,
    #[serde(flatten)]
    pub report: Report,
    /// If it is, the flaw was mended elsewhere, or this audit missed it.
    pub line_is_unchanged: bool,
}

/// Where the line is in the other version, if each of the two is the other's best match.
fn counterpart(place: &Place, code: &Shown, other: &Shown) -> Option<Place> {
    code.follow(place, other).filter(|there| other.follow(there, code).as_ref() == Some(place))
}

impl Baseline {
    pub fn new(run: AuditRun) -> Self {
        let mut all_series = vec![AuditSeries::of_run(&run, Prices::default())];
        all_series.extend(AuditSeries::of_scans(&run.facts.sast, &run.facts.projects));
        Self { run, all_series }
    }

    /// A pipeline may check the two commits out under different names.
    fn task_in<'a>(&self, now: &'a AuditRun, task: &str) -> Option<&'a String> {
        match (&self.run.facts.projects[..], &now.facts.projects[..]) {
            ([_], [only]) => Some(only),
            (_, all) => all.iter().find(|name| *name == task),
        }
    }

    pub fn shares_a_project_with(&self, now: &AuditRun) -> bool {
        self.run.facts.projects.iter().any(|task| self.task_in(now, task).is_some())
    }

    /// For each earlier report, the index of the present one that it has become.
    fn pair(
        &self,
        earlier: &[Recurring],
        now: &AuditRun,
        present: &[Recurring],
    ) -> Vec<Option<usize>> {
        let (mut pairs, mut taken) = (vec![None; earlier.len()], vec![false; present.len()]);
        let moved = Vec::from_iter(earlier.iter().map(|each| {
            let (task, place) = (self.task_in(now, &each.task)?, &each.report.place);
            let (before, after) = (&self.run.code[&each.task], &now.code[task]);
            let there = if before.line(place).is_some() {
                before.follow(place, after)?
            } else {
                place.clone()
            };
            Some((task, there, before, after))
        }));
        // A model places one flaw a few lines apart from run to run. A line that is new is no such case.
        for is_exact in [true, false] {
            for ((each, moved), pair) in earlier.iter().zip(&moved).zip(&mut pairs) {
                let Some((task, there, before, after)) = moved.as_ref().filter(|_| pair.is_none())
                else {
                    continue;
                };
                *pair = (0..present.len()).find(|index| {
                    let Report { kind, place, invented, .. } = &present[*index].report;
                    let was_there = || {
                        counterpart(place, after, before)
                            .is_some_and(|was| before.line(&was) == after.line(place))
                    };
                    !taken[*index]
                        && !invented
                        && (&present[*index].task, kind) == (*task, &each.report.kind)
                        && if is_exact {
                            place == there
                        } else {
                            place.agrees_with(there) && was_there()
                        }
                });
                pair.iter().for_each(|index| taken[*index] = true);
            }
        }
        pairs
    }

    /// Those of the baseline's judgements that the run lacks, under its own reports' ids.
    pub fn judgements_for(&self, now: &AuditRun) -> Judgements {
        let [earlier, present] = [&self.run, now].map(|run| {
            let audits = [run.audits(Prices::default()), run.scanned()].concat();
            let mut reports = recurring(&audits, None, &run.judgements);
            reports.retain(|each| !each.report.invented);
            reports
        });
        let mut carried = Judgements::new();
        for (each, pair) in earlier.iter().zip(self.pair(&earlier, now, &present)) {
            let judged = each.ids.iter().filter_map(|id| self.run.judgements.get(id)).min();
            if let Some((judged, pair)) =
                judged.zip(pair).filter(|(_, pair)| present[*pair].judged.is_none())
            {
                carried.extend(present[pair].ids.iter().map(|id| (id.clone(), *judged)));
            }
        }
        carried
    }

    /// Marks each report as known or new. A model is set against the model, and a scanner against itself.
    pub fn since(&self, now: &AuditRun, series: &AuditSeries, present: &mut [Recurring]) -> Since {
        let is_its_own = |own: &&AuditSeries| match series.track {
            Track::Sast => own.name == series.name,
            _ => own.track != Track::Sast,
        };
        let own = self.all_series.iter().find(is_its_own);
        let mut earlier =
            own.map(|own| own.reports(None, &self.run.judgements)).unwrap_or_default();
        earlier.retain(|each| !each.report.invented);
        let pairs = self.pair(&earlier, now, present);
        for (index, each) in
            present.iter_mut().enumerate().filter(|(_, each)| !each.report.invented)
        {
            each.known = Some(pairs.contains(&Some(index)));
        }
        let count = |known| present.iter().filter(|each| each.known == Some(known)).count();
        let (baseline, new, known) =
            (self.run.stored.path.display().to_string(), count(false), count(true));
        let mut since = Since { baseline, new, known, fixed: Vec::new(), unchecked: Vec::new() };
        let unread = series.run.iter().flat_map(|run| {
            let parts = run
                .unfinished_parts
                .iter()
                .filter_map(|(part, files)| Some((part.rsplit_once('#')?.0, files)));
            parts.chain(run.never_opened.iter().map(|(task, files)| (task.as_str(), files)))
        });
        let unread = Vec::from_iter(unread);
        for (each, _) in earlier.into_iter().zip(pairs).filter(|(_, pair)| pair.is_none()) {
            let task = self.task_in(now, &each.task);
            let fate = task.and_then(|task| self.fate(&each, now, task)).filter(|_| {
                !unread.iter().any(|(own, files)| {
                    Some(*own) == task.map(|task| &**task)
                        && files.contains(&each.report.place.file)
                })
            });
            let gone = Gone {
                task: each.task,
                report: each.report,
                line_is_unchanged: fate == Some(true),
            };
            if fate.is_some() { &mut since.fixed } else { &mut since.unchecked }.push(gone);
        }
        since
    }

    /// Whether its line is still there, if the run shows that the report is not.
    fn fate(&self, earlier: &Recurring, now: &AuditRun, task: &String) -> Option<bool> {
        let (place, is_change) = (&earlier.report.place, now.facts.bases.contains_key(task));
        let (before, after) = (&self.run.code[&earlier.task], &now.code[task]);
        let line = before.line(place);
        let was_deleted = || {
            now.facts.left_out.iter().any(|each| {
                each.was_deleted() && (&each.project, &each.path) == (task, &place.file)
            })
        };
        match (counterpart(place, before, after), now.tree(task)?.scope(&place.file)) {
            // The audit of a change is not asked about what was there before.
            (Some(there), _) => Some(after.line(&there) == line)
                .filter(|is_unchanged| !(*is_unchanged && is_change)),
            (None, Some(Scope::Audited)) => {
                after.lacks(&place.file, line.unwrap_or_default()).then_some(false)
            }
            (None, None) if !is_change || was_deleted() => Some(false),
            _ => None,
        }
    }
}

/// What a gate on an audit can count.
#[derive(Clone, Copy)]
pub enum Count {
    NewReports,
    NewHighReports,
}

impl Gated for Count {
    fn spelling(self) -> &'static str {
        match self {
            Self::NewReports => "new_reports",
            Self::NewHighReports => "new_high_reports",
        }
    }
}

impl TryFrom<String> for Count {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let found =
            Self::ALL.into_iter().find(|count| count.spelling() == text.trim().to_lowercase());
        found.ok_or_else(|| {
            format!("an audit has no {:?}; it has new_reports and new_high_reports", text.trim())
        })
    }
}

impl Count {
    const ALL: [Self; 2] = [Self::NewReports, Self::NewHighReports];

    /// A report counts if most repetitions have it, and neither the baseline nor a person has dealt with it.
    pub fn takes(self, each: &Recurring, repetitions: usize) -> bool {
        let is_grave = matches!(self, Self::NewReports) || each.report.gravity() >= 2;
        let is_open = each.known != Some(true) && !each.is_dismissed() && !each.report.invented;
        is_grave && is_open && 2 * each.recurrence > repetitions
    }

    pub fn all_of(reports: &[Recurring], repetitions: usize) -> BTreeMap<&'static str, usize> {
        let of = |count: Self| reports.iter().filter(|each| count.takes(each, repetitions)).count();
        Self::ALL.map(|count| (count.spelling(), of(count))).into()
    }
}

#[derive(Serialize)]
pub struct AuditGate {
    pub config: String,
    pub requirement: Requirement<Count>,
    pub count: usize,
    pub passed: bool,
}
