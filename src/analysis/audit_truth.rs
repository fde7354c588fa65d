//! Scores audits against the known flaws and the scanners' results that the user names.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::{
    audit::{AuditSet, AuditSummary},
    audit_baseline::Baseline,
    audit_series::AuditSeries,
};
use crate::{
    import::{read_reference, read_scans},
    project::{Reference, Target, Targets, read_audits},
    read::Input,
    record::{Prices, StoredRun, Task, audit::AuditRun},
    score::audit,
};

/// What audits are scored against. It replaces a run's own, and is not saved in the run.
#[derive(Default)]
pub struct Truth {
    pub reference: Option<PathBuf>,
    pub sast: Vec<PathBuf>,
    /// The type of flaw of each scanner's rule whose name contains this text.
    pub rule_types: Vec<(String, &'static str)>,
}

impl Truth {
    /// Returns a summary for each set of code and reference among the runs.
    pub fn summarise(
        &self,
        runs: Vec<(StoredRun, Prices)>,
        baseline: Option<&Path>,
        seed: u64,
    ) -> Result<Vec<AuditSummary>> {
        let baseline = baseline.map(open_baseline).transpose()?;
        let mut audits = Vec::new();
        for (stored, prices) in runs {
            audits.push((self.open(stored, baseline.as_ref())?, prices));
        }
        let sets = AuditSet::of_runs(audits)?;
        Ok(sets.into_iter().map(|set| AuditSummary::new(set, baseline.as_ref(), seed)).collect())
    }

    fn open(&self, stored: StoredRun, baseline: Option<&Baseline>) -> Result<AuditRun> {
        let mut run = AuditRun::new(stored)?;
        let targets = Targets { projects: run.targets(), rule_types: self.rule_types.clone() };
        let mut reference = None;
        if let Some(file) = &self.reference {
            let narrowed = read_reference(file, &targets)?.narrowed_to(&run.facts.projects);
            reference = Some(narrowed.map_err(|cause| anyhow!("{}: {cause}", file.display()))?);
        }
        run.score_against(reference, read_scans(&self.sast, &targets)?);
        if let Some(baseline) = baseline {
            ensure!(
                baseline.shares_a_project_with(&run),
                "the baseline has none of the projects of {}",
                run.stored.path.display()
            );
            run.judgements.extend(baseline.judgements_for(&run));
        }
        Ok(run)
    }

    /// Summarises audits that were made elsewhere, or a tool's SARIF.
    pub fn summarise_file(&self, reports: &Path, seed: u64) -> Result<AuditSummary> {
        let is_scan = Reference::is_scan(&Input::open(reports)?)?;
        let configs = if is_scan { Vec::new() } else { read_audits(reports)? };
        let audits = configs.iter().flat_map(|(_, audits)| audits);
        let mut tasks = Vec::from_iter(audits.map(|audit| audit.task.clone()));
        let mut scan_files = self.sast.clone();
        if is_scan {
            tasks.push("project".to_owned());
            scan_files.insert(0, reports.to_owned());
        }
        let mut reference = None;
        if let Some(file) = &self.reference {
            let known = read_reference(file, &self.targets_of(&mut tasks))?;
            // A scan names no project, so those of the reference are taken.
            if is_scan {
                tasks.clear();
            }
            tasks.extend(known.tasks.clone());
            reference = Some(known);
        }
        let scans = read_scans(&scan_files, &self.targets_of(&mut tasks))?;
        let models =
            configs.into_iter().map(|(name, audits)| AuditSeries::of_audits(name, audits, &tasks));
        let mut all_series =
            Vec::from_iter(AuditSeries::of_scans(&scans, &tasks).into_iter().chain(models));
        if let Some(reference) = &reference {
            for series in &mut all_series {
                audit::locate(&mut series.audits, reference);
            }
        }
        let set = AuditSet {
            suite: reports.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            input_notes: scans.into_iter().flat_map(|scan| scan.notes).collect(),
            all_series,
            reference,
            ..AuditSet::default()
        };
        Ok(AuditSummary::new(set, None, seed))
    }

    /// Sorts the projects' names and removes their repeats, and returns them as targets whose files are not known.
    fn targets_of(&self, tasks: &mut Vec<String>) -> Targets {
        tasks.sort();
        tasks.dedup();
        let projects = tasks.iter().map(|name| Target { name: name.clone(), files: None });
        Targets { projects: projects.collect(), rule_types: self.rule_types.clone() }
    }
}

fn open_baseline(folder: &Path) -> Result<Baseline> {
    let stored = StoredRun::read(folder)?;
    ensure!(stored.manifest.task() == Task::Audit, "the baseline {} is no audit", folder.display());
    Ok(Baseline::new(AuditRun::new(stored)?))
}
