//! Runs of the same findings and labels, ranked.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

use super::entry::{Entry, Qualification};
use crate::{
    machine::Tier,
    report::text::listed,
    score::{Key, Met, Profile, Scores, order_by},
};

#[derive(Serialize)]
pub struct Board {
    pub suite: String,
    suite_sha256: String,
    labels_sha256: String,
    /// Complete runs first.
    pub runs: Vec<Entry>,
    /// For each profile, overall and then in each tier that has a run.
    pub leaders: Vec<Leader>,
    notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Leader {
    pub profile: String,
    /// `None` is overall.
    pub tier: Option<Tier>,
    /// `None` where no run qualifies.
    pub run: Option<String>,
    pub rank: Option<usize>,
    pub standing: Met,
    pub ranked_by: Key,
    /// The ranks of those that also qualify, and are not shown to differ in that metric.
    pub not_apart_from: Vec<usize>,
}

impl Board {
    pub(super) fn new(mut runs: Vec<Entry>, profiles: &[Profile]) -> Self {
        runs.sort_by(|one, other| {
            let by_quality = order_by(&Key::HEADLINE, |key| one.value(key), |key| other.value(key));
            other
                .summary
                .complete
                .cmp(&one.summary.complete)
                .then(by_quality)
                .then(one.name.cmp(&other.name))
        });
        for (entry, rank) in runs.iter_mut().zip(1..) {
            entry.rank = rank;
            entry.profiles = profiles.iter().map(|profile| qualification(entry, profile)).collect();
        }
        let pairs: Vec<_> =
            (0..runs.len()).flat_map(|one| (0..one).map(move |other| (one, other))).collect();
        let alike: Vec<_> = pairs
            .into_par_iter()
            .filter(|(one, other)| !runs[*one].differs_from(&runs[*other], Key::BALANCED_OTS))
            .collect();
        for (one, other) in alike {
            runs[one].not_apart_from.push(other + 1);
            runs[other].not_apart_from.push(one + 1);
        }

        let tiers: BTreeSet<Tier> = runs.iter().filter_map(|entry| entry.tier).collect();
        let fields = || std::iter::once(None).chain(tiers.iter().rev().copied().map(Some));
        let leaders = profiles
            .iter()
            .enumerate()
            .flat_map(|(index, profile)| fields().map(move |tier| (index, profile, tier)));
        let (suite_sha256, labels_sha256) = runs[0].asked();
        Self {
            suite: runs[0].facts().suite.clone(),
            suite_sha256: suite_sha256.to_owned(),
            labels_sha256: labels_sha256.to_owned(),
            leaders: leaders
                .map(|(index, profile, tier)| leader(&runs, index, profile, tier))
                .collect(),
            notes: notes(&runs),
            runs,
        }
    }

    /// For what all the runs share, such as the counts of labels and the baselines.
    pub(super) fn scores(&self) -> &Scores {
        &self.runs[0].summary.scores
    }

    pub(super) fn is_labelled(&self) -> bool {
        self.scores().counts.labelled > 0
    }

    pub(super) fn at(&self, rank: usize) -> &Entry {
        &self.runs[rank - 1]
    }

    /// A note that several runs have is said once.
    pub(super) fn notes_with_those_of_runs(&self) -> Vec<String> {
        let mut notes: Vec<(&String, Vec<usize>)> = Vec::new();
        for (note, rank) in self
            .runs
            .iter()
            .flat_map(|entry| entry.summary.notes.iter().map(|note| (note, entry.rank)))
        {
            match notes.iter_mut().find(|(known, _)| *known == note) {
                Some((_, ranks)) => ranks.push(rank),
                None => notes.push((note, vec![rank])),
            }
        }
        let said = |(note, whose): (&String, Vec<usize>)| {
            if whose.len() >= self.runs.len() {
                note.clone()
            } else {
                format!("{}: {note}", runs_numbered(&whose))
            }
        };
        self.notes.iter().cloned().chain(notes.into_iter().map(said)).collect()
    }
}

fn qualification(entry: &Entry, profile: &Profile) -> Qualification {
    let checks = profile.check(&entry.summary.extremes);
    let may_qualify = entry.summary.complete && entry.summary.representative;
    let standing =
        checks.iter().map(|check| check.standing).min().filter(|_| may_qualify).unwrap_or(Met::No);
    Qualification { profile: profile.name.clone(), standing, checks }
}

fn leader(runs: &[Entry], index: usize, profile: &Profile, tier: Option<Tier>) -> Leader {
    let field = runs.iter().filter(|entry| {
        entry.profiles[index].standing != Met::No && (tier.is_none() || entry.tier == tier)
    });
    let best = field.clone().min_by(|one, other| {
        order_by(&profile.rank_by, |key| one.value(key), |key| other.value(key))
    });
    let ranked_by = profile.rank_by[0];
    let is_alike = |other: &&Entry| {
        best.is_some_and(|best| best.rank != other.rank && !best.differs_from(other, ranked_by))
    };
    Leader {
        profile: profile.name.clone(),
        tier,
        run: best.map(|best| best.name.clone()),
        rank: best.map(|best| best.rank),
        standing: best.map_or(Met::No, |best| best.profiles[index].standing),
        ranked_by,
        not_apart_from: field.filter(is_alike).map(|entry| entry.rank).collect(),
    }
}

/// Such as `1-3, 7`.
pub fn ranges(ranks: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        few => few.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    };
    ranks.chunk_by(|one, next| one + 1 == *next).map(range).collect::<Vec<_>>().join(", ")
}

pub(super) fn runs_numbered(ranks: &[usize]) -> String {
    format!("Run{} {}", if ranks.len() == 1 { "" } else { "s" }, ranges(ranks))
}

fn notes(runs: &[Entry]) -> Vec<String> {
    let mut notes = Vec::new();
    if runs.len() > 1 && runs[0].summary.scores.counts.labelled > 0 {
        notes.push(format!(
            "Each interval holds for one run or pair. The best of {} runs tends to look better than \
             it is: confirm it on findings that had no part in the choice.", runs.len()));
    }
    let published: Vec<_> =
        runs.iter().filter(|entry| entry.stored.is_none()).map(|entry| entry.rank).collect();
    if !published.is_empty() {
        notes.push(format!(
            "{}: from a publication, whose figures cannot be recomputed. With no answers to single \
             findings, it has no paired differences, flips, repeats or calibration, and is told from \
             another run only where both have intervals, and those do not overlap.", runs_numbered(&published)));
    }
    let smoke: Vec<_> =
        runs.iter().filter(|entry| entry.model().smoke_test).map(|entry| entry.rank).collect();
    if !smoke.is_empty() {
        notes.push(format!(
            "{}: the model is a smoke test, too small to rely on for triage.",
            runs_numbered(&smoke)
        ));
    }
    let mut note_unless_alike = |start: &str, of: &dyn Fn(&Entry) -> Option<String>| {
        let kinds: BTreeSet<String> = runs.iter().filter_map(of).collect();
        let whose = |kind: &String| {
            let ranks: Vec<_> = runs
                .iter()
                .filter(|entry| of(entry).as_ref() == Some(kind))
                .map(|entry| entry.rank)
                .collect();
            format!("{kind} ({})", runs_numbered(&ranks).to_lowercase())
        };
        notes.extend((kinds.len() > 1).then(|| {
            format!("{start}: {}.", listed(&kinds.iter().map(whose).collect::<Vec<_>>()))
        }));
    };
    note_unless_alike("The prompts differ", &|entry| {
        Some(format!(
            "{}, {}",
            entry.facts().prompt,
            crate::digest::short(&entry.identity().prompt_sha256)
        ))
    });
    note_unless_alike("The runs did different work for a finding", &|entry| {
        Some(super::provenance::work(&entry.identity().settings))
            .filter(|_| !entry.identity().is_vendors())
    });
    note_unless_alike("The speeds are of different hardware", &|entry| {
        entry.findings_per_hour().and(Some(entry.speed()?.hardware.clone()))
    });
    note_unless_alike("The joules cannot be ranked, since they cover different things", &|entry| {
        Some(entry.speed()?.energy.as_ref()?.covers.clone())
    });
    note_unless_alike("The costs cannot be ranked, since they cover different things", &|entry| {
        Some(entry.speed()?.cost.as_ref()?.covers.clone())
    });
    notes
}
