//! Runs of the same findings and labels, ranked.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

use super::{Entry, entry::Qualification};
use crate::{
    machine::Tier,
    score::{Key, Met, Profile, Scores, order_by},
};

#[derive(Serialize)]
pub struct Board {
    pub suite: String,
    /// With what tells it from another board of that name.
    #[serde(skip)]
    pub title: String,
    pub suite_sha256: String,
    pub labels_sha256: String,
    /// Complete runs first.
    pub runs: Vec<Entry>,
    /// For each profile, overall and then in each tier that has a run.
    pub leaders: Vec<Leader>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cascade: Option<super::cascade::Cascade>,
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
    pub fn new(mut runs: Vec<Entry>, profiles: &[Profile]) -> Self {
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
            .filter(|(one, other)| !runs[*one].differs_from(&runs[*other], Key::BalancedOts))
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
            title: runs[0].facts().suite.clone(),
            suite_sha256: suite_sha256.to_owned(),
            labels_sha256: labels_sha256.to_owned(),
            leaders: leaders
                .map(|(index, profile, tier)| leader(&runs, index, profile, tier))
                .collect(),
            cascade: None,
            runs,
        }
    }

    /// For what all the runs share, such as the counts of labels and the baselines.
    pub fn scores(&self) -> &Scores {
        &self.runs[0].summary.scores
    }

    pub fn is_labelled(&self) -> bool {
        self.scores().counts.labelled > 0
    }

    pub fn at(&self, rank: usize) -> &Entry {
        &self.runs[rank - 1]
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
        entry.can_lead()
            && entry.profiles[index].standing != Met::No
            && (tier.is_none() || entry.tier == tier)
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
