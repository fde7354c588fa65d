//! One configuration's audits, wherever they were made.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    machine::Tier,
    project::{Audit, LeftOut, Reference, Report, Scan},
    record::{CutOff, Prices, Rates, RunFacts, Settings, Speed, Tokens, audit::AuditRun},
    score::audit::{Judgements, Recurring, completed, recurring, united},
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Track {
    Model,
    Sast,
    /// The model was shown the scanner's results.
    ModelGivenSast,
}

pub struct AuditSeries {
    pub name: String,
    pub track: Track,
    /// Every repetition of every task.
    pub audits: Vec<Audit>,
    pub run: Option<AuditRunFacts>,
}

/// Of a run directory.
#[derive(Serialize)]
pub struct AuditRunFacts {
    pub path: String,
    pub tier: Option<Tier>,
    #[serde(flatten)]
    pub facts: RunFacts,
    /// Of parts and conversations.
    pub cut_off: BTreeMap<CutOff, usize>,
    /// Each part with an answer that failed or was cut off, and its files.
    pub unfinished_parts: BTreeMap<String, Vec<String>>,
    /// What may be code, and could not be read.
    pub gaps: Vec<LeftOut>,
    /// By project, the files that an agent did not read.
    pub never_opened: BTreeMap<String, Vec<String>>,
    /// By project, the commit since which its change was audited.
    pub changes_since: BTreeMap<String, String>,
    pub speed: Vec<Pace>,
    /// What airgauge found without the model, with its project.
    #[serde(skip)]
    pub own_reports: Vec<(String, Report)>,
}

#[derive(Serialize)]
pub struct Pace {
    pub hardware: String,
    pub active_s: f64,
    #[serde(flatten)]
    pub rates: Rates,
    pub tokens: Tokens,
    pub peak_memory_bytes: Option<u64>,
    pub joules: Option<f64>,
    pub energy_covers: Option<String>,
    pub cost_covers: Option<String>,
}

impl AuditSeries {
    pub fn of_run(run: &AuditRun, prices: Prices) -> Self {
        let (stored, identity) = (&run.stored, &run.stored.manifest.identity);
        let audit = identity.settings().and_then(Settings::audit);
        let shows_sast = audit.is_some_and(|audit| audit.shows_sast);
        let mut cut_off = BTreeMap::new();
        stored
            .records
            .iter()
            .filter_map(|record| record.cut_off())
            .for_each(|cause| *cut_off.entry(cause).or_default() += 1);
        let pace = |speed: Speed| Pace {
            joules: speed.energy.as_ref().map(|energy| {
                energy.joules_per_finding * speed.answers as f64 / f64::from(identity.forks())
            }),
            energy_covers: speed.energy.map(|energy| energy.covers),
            cost_covers: speed.cost.map(|cost| cost.covers),
            hardware: speed.hardware,
            active_s: speed.active_s,
            rates: speed.rates,
            tokens: speed.tokens,
            peak_memory_bytes: speed.peak_memory_bytes,
        };
        let strategy = audit.map_or("", |audit| audit.strategy.name());
        Self {
            name: format!(
                "{} {strategy}{}",
                stored.manifest.model.name(),
                if shows_sast { ", given SAST" } else { "" }
            ),
            track: if shows_sast { Track::ModelGivenSast } else { Track::Model },
            audits: run.audits(prices),
            run: Some(AuditRunFacts {
                path: stored.path.display().to_string(),
                tier: stored.tier(),
                facts: RunFacts::of(stored),
                own_reports: run
                    .facts
                    .left_out
                    .iter()
                    .filter_map(|file| Some((file.project.clone(), file.as_report()?)))
                    .collect(),
                cut_off,
                unfinished_parts: run.unfinished_parts(),
                never_opened: run.never_opened.clone(),
                gaps: run.facts.left_out.iter().filter(|each| each.is_gap).cloned().collect(),
                changes_since: run.facts.bases.clone(),
                speed: stored.speeds(prices).into_iter().map(pace).collect(),
            }),
        }
    }

    /// One for each tool and, before them, one of all together if there are several.
    pub fn of_scans(scans: &[Scan], tasks: &[String]) -> Vec<Self> {
        let of = |name, audits| Self { name, track: Track::Sast, audits, run: None };
        let each =
            Vec::from_iter(scans.iter().map(|scan| of(scan.tool.clone(), scan.audits(tasks))));
        let together =
            each.iter().map(|one| one.audits.clone()).reduce(|all, more| united(&more, &all));
        let names = Vec::from_iter(scans.iter().map(|scan| scan.tool.as_str()));
        let together =
            together.filter(|_| scans.len() > 1).map(|audits| of(names.join(" with "), audits));
        together.into_iter().chain(each).collect()
    }

    /// Each distinct one, and first those that airgauge made by itself.
    pub fn reports(
        &self,
        reference: Option<&Reference>,
        judgements: &Judgements,
    ) -> Vec<Recurring> {
        let repetitions =
            self.audits.iter().map(|audit| audit.repetition as usize).max().unwrap_or(1);
        let own = self.run.iter().flat_map(|run| run.own_reports.clone());
        let own = own.map(|(task, report)| Recurring::certain(task, report, repetitions));
        own.chain(recurring(&self.audits, reference, judgements)).collect()
    }

    /// One that took no tokens is a scanner.
    pub fn of_audits(name: String, audits: Vec<Audit>, tasks: &[String]) -> Self {
        let is_scanner = audits.iter().all(|audit| audit.usage.tokens == Some(0.0));
        Self {
            name,
            track: if is_scanner { Track::Sast } else { Track::Model },
            audits: completed(audits, tasks),
            run: None,
        }
    }
}
