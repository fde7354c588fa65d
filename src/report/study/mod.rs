//! Runs and benchmarks side by side. Serialised, this is `compare --json`.

mod advice;
mod board;
mod charts;
mod damage;
mod damage_text;
mod dossier;
mod entry;
mod leaderboard;
mod names;
mod provenance;
mod published;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Serialize;

pub use board::{Board, ranges};
pub use damage::{Damage, DropLimit, Margins};
pub use entry::Entry;
use published::PublishedAudit;

use super::{Page, audit::AuditSummary, machines::Comparison};
use crate::{
    record::{Prices, StoredRun, publication::Publication},
    score::{Criteria, Options, Points},
};

#[derive(Serialize)]
pub struct Study {
    /// One for each set of findings and labels.
    pub boards: Vec<Board>,
    pub damage: Vec<Damage>,
    /// One for each set of code and reference.
    pub audits: Vec<AuditSummary>,
    published_audits: Vec<PublishedAudit>,
    #[serde(flatten)]
    machines: Comparison,
    criteria: Criteria,
    notes: Vec<String>,
}

impl Study {
    pub fn new(
        runs: Vec<(StoredRun, Prices)>,
        publications: &[(String, Publication)],
        machines: Comparison,
        criteria: Criteria,
        seed: u64,
    ) -> Result<Self> {
        let options = Options { seed, points: criteria.points, ..Options::default() };
        let entries = runs.into_par_iter().map(|(run, prices)| Entry::new(run, options, prices));
        let mut entries: Vec<Entry> = entries.collect::<Result<_>>()?;
        let mut published_audits = Vec::new();
        for (path, Publication { site, runs, audits, .. }) in publications {
            ensure!(
                runs.is_empty() || criteria.points == Points::default(),
                "{path} was scored with the default points, and cannot be scored with others"
            );
            entries.extend(runs.iter().map(|run| Entry::published(run, path, site.as_deref())));
            published_audits.extend(audits.iter().map(|audit| PublishedAudit {
                from: site.as_ref().unwrap_or(path).clone(),
                audit: audit.clone(),
            }));
        }
        names::set_apart(&mut entries);

        let mut groups: Vec<Vec<Entry>> = Vec::new();
        for entry in entries {
            match groups.iter_mut().find(|group| group[0].asked() == entry.asked()) {
                Some(group) => group.push(entry),
                None => groups.push(vec![entry]),
            }
        }
        let apart = |group: &Vec<Entry>| {
            let (ours, theirs) = (&group[0], &groups[0][0]);
            let cause = match groups.iter().find(|other| {
                other[0].asked().0 == ours.asked().0 && other[0].asked() != ours.asked()
            }) {
                Some(other) => format!(
                    "other labels than {}; `airgauge score RUN --labels FILE` gives a run the same",
                    other[0].path
                ),
                None => format!("other findings than {}", theirs.path),
            };
            format!("{} is ranked apart, since it has {cause}.", ours.path)
        };
        let notes =
            groups.iter().skip(1).map(apart).chain(machines.notes.iter().cloned()).collect();
        let boards =
            groups.into_iter().map(|group| Board::new(group, &criteria.profiles)).collect();
        Ok(Self {
            boards,
            damage: Vec::new(),
            audits: Vec::new(),
            published_audits,
            machines,
            criteria,
            notes,
        })
    }

    pub fn has_runs(&self) -> bool {
        !self.boards.is_empty() || !self.audits.is_empty()
    }

    /// Whether any of it is of a run directory or of audits, and not only of publications.
    pub fn has_findings(&self) -> bool {
        self.entries().any(|entry| entry.stored.is_some()) || !self.audits.is_empty()
    }

    fn warn_of_separate_sets(&self, page: &mut Page) {
        if self.boards.len() > 1 || self.audits.len() > 1 {
            page.paragraph(APART);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.boards.iter().flat_map(|board| &board.runs)
    }

    /// Sets every other run against the one with this path.
    pub fn measure_damage(&mut self, baseline: &str, margins: &Margins) -> Result<()> {
        ensure!(
            self.audits.is_empty(),
            "--baseline is for triage runs; audits are compared without it"
        );
        ensure!(
            self.boards.len() == 1,
            "--baseline needs runs of the same findings and labels. {}",
            self.notes[0]
        );
        self.entries().try_for_each(|entry| entry.detail().map(drop))?;
        ensure!(
            self.entries().any(|entry| entry.path == baseline),
            "the baseline must be a run directory"
        );
        let (baselines, others): (Vec<_>, Vec<_>) =
            self.entries().partition(|entry| entry.path == baseline);
        ensure!(!others.is_empty(), "give a run to set against the baseline");
        self.damage = vec![Damage::new(baselines[0], &others, margins)?];
        Ok(())
    }

    /// Sets quantizations of the same weights, asked in the same way, against the largest of them.
    pub fn find_ladders(&mut self, margins: &Margins) -> Result<()> {
        let mut damage = Vec::new();
        for board in &self.boards {
            let mut left: Vec<&Entry> = board
                .runs
                .iter()
                .filter(|entry| entry.stored.is_some() && entry.model().source_sha256.is_some())
                .collect();
            left.sort_by_key(|entry| entry.model().file_bytes);
            while let Some(top) = left.pop() {
                let rungs: Vec<_> =
                    left.extract_if(.., |entry| entry.ladder() == top.ladder()).collect();
                if rungs.iter().any(|rung| rung.model().file_bytes < top.model().file_bytes) {
                    damage.push(Damage::new(top, &rungs, margins)?);
                }
            }
        }
        self.damage = damage;
        Ok(())
    }

    pub fn passes_gates(&self) -> bool {
        self.damage.iter().all(|damage| damage.gates.as_ref().is_none_or(|gates| gates.passed))
    }

    pub fn to_text(&self) -> String {
        let mut page = Page::default();
        self.warn_of_separate_sets(&mut page);
        for board in &self.boards {
            advice::write(&mut page, board);
            leaderboard::write(&mut page, board);
            page.list("Notes on these runs", &board.notes_with_those_of_runs());
        }
        self.damage.iter().for_each(|damage| damage.write(&mut page));
        self.audits.iter().for_each(|audits| audits.write_for_terminal(&mut page));
        published::write(&mut page, &self.published_audits);
        self.machines.write(&mut page);
        page.list("Notes", &self.notes);
        page.into_text()
    }
}

const APART: &str = "These runs are not all of the same findings and labels, or code and reference. Each set has a leaderboard of its own, and the scores of two sets cannot be compared.";
