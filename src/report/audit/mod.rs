//! Audits of the same projects, side by side. Serialised, this is `score --json` for them.

mod charts;
mod contender;
mod tables;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde::{Serialize, Serializer};

pub use contender::{Contender, Track};

use super::{counted, namesakes};
use crate::{
    digest,
    record::{Prices, audit::AuditRun},
    score::{
        Estimate,
        audit::{self, Both, Effort, Judgements, Recurring, Scores},
    },
    suite::{
        Class,
        audit::{Reference, Scan, flaw_type},
    },
};
use contender::Made;

#[derive(Serialize)]
pub struct AuditSummary {
    pub suite: String,
    pub projects: usize,
    /// Whether no audit failed or is missing. One that was cut off is complete.
    pub complete: bool,
    pub reference: Option<Known>,
    /// By F1 by location, the best first.
    #[serde(serialize_with = "by_name")]
    pub configs: Vec<Config>,
    /// Of the configurations that are no scanner.
    totals: Option<Totals>,
    notes: Vec<String>,
    #[serde(skip)]
    pub runs: Vec<AuditRun>,
}

#[derive(Serialize)]
pub struct Known {
    /// With the reports that were judged real.
    pub sha256: String,
    tasks: usize,
    flaws: usize,
    decoys: usize,
}

#[derive(Serialize)]
pub struct Config {
    #[serde(skip)]
    pub name: String,
    pub rank: usize,
    pub track: Track,
    #[serde(flatten)]
    pub scores: Option<Scores>,
    /// From resampling the projects.
    pub f1_interval: Option<Both<Estimate>>,
    /// The ranks of those whose F1 by location is not shown to differ.
    not_apart_from: Vec<usize>,
    #[serde(flatten)]
    pub effort: Effort,
    pub run: Option<Made>,
    /// The most frequent first.
    pub reports: Vec<Recurring>,
}

#[derive(Default, Serialize)]
struct Totals {
    matched_unique: usize,
    matched_in_all: usize,
    unmatched_unique: usize,
    unmatched_in_one: usize,
    unmatched_in_all: usize,
}

fn by_name<S: Serializer>(configs: &[Config], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(configs.iter().map(|config| (&config.name, config)))
}

/// What goes into a summary.
#[derive(Default)]
pub struct Field {
    pub suite: String,
    pub contenders: Vec<Contender>,
    pub reference: Option<Reference>,
    pub judgements: Judgements,
    pub notes: Vec<String>,
    pub runs: Vec<AuditRun>,
}

impl Field {
    /// One for each set of code and reference. Its runs share their judgements, or their scores
    /// would be of different truths.
    pub fn of_runs(runs: Vec<(AuditRun, Prices)>) -> Result<Vec<Self>> {
        let mut fields: Vec<Self> = Vec::new();
        for (run, prices) in runs {
            let flaws = |run: &AuditRun| {
                run.facts.reference.as_ref().map(|reference| reference.flaws.clone())
            };
            let is_alike = |field: &Self| {
                field.runs[0].facts.code_sha256 == run.facts.code_sha256
                    && flaws(&field.runs[0]) == flaws(&run)
            };
            let place = fields.iter().position(is_alike).unwrap_or_else(|| {
                fields.push(Self {
                    suite: run.stored.manifest.suite.name.clone(),
                    reference: run.facts.reference.clone(),
                    ..Self::default()
                });
                fields.len() - 1
            });
            fields[place].add(run, prices)?;
        }
        Ok(fields)
    }

    fn add(&mut self, run: AuditRun, prices: Prices) -> Result<()> {
        for (id, judged) in &run.judgements {
            ensure!(
                self.judgements
                    .insert(id.clone(), *judged)
                    .is_none_or(|earlier| earlier == *judged),
                "{} judges the report {id} otherwise than an earlier run does; correct one judgements.jsonl",
                run.stored.folder.display()
            );
        }
        self.contenders.push(Contender::of_run(&run, prices));
        let is_new = |scan: &&Scan| {
            self.runs.iter().all(|earlier| {
                earlier.facts.sast.as_ref().is_none_or(|known| known.reports != scan.reports)
            })
        };
        if let Some(scan) = run.facts.sast.as_ref().filter(is_new) {
            self.contenders.push(Contender::of_scan(scan, &run.facts.projects));
            self.notes.extend(scan.notes.clone());
        }
        self.runs.push(run);
        Ok(())
    }

    /// Adds the reports that were judged real, and says what a reader must know of the result.
    fn settle_reference(&mut self) {
        let Some(reference) = &mut self.reference else { return };
        let audits = || self.contenders.iter().flat_map(|contender| &contender.audits);
        let real = audit::found_real(audits(), reference, &self.judgements);
        self.notes.append(&mut reference.notes);
        if !self.judgements.is_empty() {
            let count = |class| self.judgements.values().filter(|judged| **judged == class).count();
            self.notes.push(format!(
                "Reports were judged: {} real, which add {} to the reference; {} out of scope, \
                 which are not scored; and {} false.",
                count(Class::Tp),
                counted(real.len(), "flaw"),
                count(Class::Inc),
                count(Class::Fp)
            ));
        }
        reference.flaws.extend(real);
        let mut note_any = |start: &str, items: BTreeSet<&str>| {
            self.notes.extend(
                (!items.is_empty())
                    .then(|| format!("{start}: {}.", Vec::from_iter(items).join(", "))),
            );
        };
        let unknown = reference
            .flaws
            .iter()
            .map(|flaw| flaw.kind.as_str())
            .filter(|kind| flaw_type::named(kind).is_none());
        note_any(
            "The reference has types that are not known, and that no report matches by type",
            unknown.collect(),
        );
        let unlisted = audits()
            .map(|audit| audit.task.as_str())
            .filter(|task| !reference.tasks.iter().any(|known| known == task));
        note_any(
            "These tasks are not in the reference, and count as having no flaw",
            unlisted.collect(),
        );
        let unplaced = reference
            .flaws
            .iter()
            .filter(|flaw| flaw.place.line.is_none())
            .map(|flaw| flaw.id.as_str());
        note_any(
            "These flaws have no line, so nothing matches them by location",
            unplaced.collect(),
        );
    }
}

impl AuditSummary {
    pub fn new(mut field: Field, seed: u64) -> Self {
        field.settle_reference();
        let Field { suite, mut contenders, reference, judgements, mut notes, runs } = field;
        name_apart(&mut contenders);
        let projects = contenders
            .iter()
            .flat_map(|contender| &contender.audits)
            .map(|audit| &audit.task)
            .collect::<BTreeSet<_>>()
            .len();
        let scanners: Vec<_> =
            contenders.iter().filter(|contender| contender.track == Track::Sast).collect();
        notes.extend(
            (scanners.len() > 1)
                .then(|| format!("Each union with SAST is with {}.", scanners[0].name)),
        );
        let scanner =
            scanners.first().map(|scanner| audit::within_scope(&scanner.audits, &judgements));
        let config = |Contender { name, track, audits, run }| {
            let scanner = scanner.as_deref().filter(|_| track != Track::Sast);
            let scores = reference.as_ref().map(|reference| {
                Scores::new(&audit::within_scope(&audits, &judgements), scanner, reference)
            });
            Config {
                f1_interval: scores.as_ref().map(|scores| Both {
                    by_type: scores.figures.by_type.f1(seed),
                    by_location: scores.figures.by_location.f1(seed),
                }),
                effort: Effort::of(&audits),
                reports: audit::recurring(&audits, reference.as_ref(), &judgements),
                rank: 0,
                not_apart_from: Vec::new(),
                name,
                track,
                scores,
                run,
            }
        };
        let mut configs: Vec<Config> = contenders.into_iter().map(config).collect();
        rank(&mut configs, seed);
        Self {
            complete: configs.iter().all(|config| config.effort.failed == 0),
            totals: reference.as_ref().map(|_| Totals::of(&configs)),
            reference: reference.map(|reference| {
                let decoys = reference.flaws.iter().filter(|flaw| flaw.decoy).count();
                Known {
                    sha256: digest::of_json(serde_json::json!(reference.flaws)),
                    tasks: reference.tasks.len(),
                    flaws: reference.flaws.len() - decoys,
                    decoys,
                }
            }),
            notes: [notes, configs.iter().flat_map(Config::notes).collect()].concat(),
            suite,
            projects,
            configs,
            runs,
        }
    }
}

fn name_apart(contenders: &mut [Contender]) {
    for (index, _) in namesakes::among(contenders.iter().map(|contender| &contender.name)) {
        let contender = &mut contenders[index];
        contender.name += &contender
            .run
            .as_ref()
            .map_or(format!(" ({})", index + 1), |run| format!(" in {}", run.path));
    }
}

fn rank(configs: &mut [Config], seed: u64) {
    let f1 = |config: &Config| {
        config.scores.as_ref().map_or(0.0, |scores| scores.figures.by_location.headline.f1)
    };
    configs.sort_by(|one, other| f1(other).total_cmp(&f1(one)));
    for index in 0..configs.len() {
        let is_alike = |other: &Config| {
            configs[index].scores.as_ref().zip(other.scores.as_ref()).is_some_and(
                |(ours, theirs)| {
                    !ours.figures.by_location.differs_from(&theirs.figures.by_location, seed)
                },
            )
        };
        let alike =
            configs.iter().zip(1..).filter(|(other, rank)| *rank != index + 1 && is_alike(other));
        (configs[index].not_apart_from, configs[index].rank) =
            (alike.map(|(_, rank)| rank).collect(), index + 1);
    }
}

impl Config {
    fn notes(&self) -> Vec<String> {
        let failed = (self.effort.failed > 0).then(|| {
            format!(
                "{} failed or missing. Each has an F1 of 0, and is in no precision or recall.",
                counted(self.effort.failed, "audit")
            )
        });
        let unplaced = self.reports.iter().filter(|each| each.report.place.line.is_none()).count();
        let unplaced = (unplaced > 0).then(|| {
            format!(
                "{} with no line as a JSON number cannot match by location.",
                counted(unplaced, "report")
            )
        });
        let of_run = self.run.iter().flat_map(Made::notes);
        let notes: Vec<_> = failed.into_iter().chain(unplaced).chain(of_run).collect();
        Vec::from_iter((!notes.is_empty()).then(|| format!("{}: {}", self.name, notes.join(" "))))
    }
}

impl Totals {
    fn of(configs: &[Config]) -> Self {
        let mut totals = Self::default();
        for scores in configs
            .iter()
            .filter(|config| config.track != Track::Sast)
            .filter_map(|config| config.scores.as_ref())
        {
            let figures = &scores.figures.by_type;
            totals.matched_unique += figures.matched_unique;
            totals.matched_in_all += figures.matched_in_all;
            totals.unmatched_unique += figures.unmatched_unique;
            totals.unmatched_in_one += figures.unmatched_in_one;
            totals.unmatched_in_all += figures.unmatched_in_all;
        }
        totals
    }
}
