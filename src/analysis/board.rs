//! A `Board` ranks the runs of the same findings and labels, and names each profile's leader.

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
    /// The title is the suite's name, with a run's path where another board has the same name.
    #[serde(skip)]
    pub title: String,
    pub suite_sha256: String,
    pub labels_sha256: String,
    /// The runs are in the order of their ranks, in which complete runs come first.
    pub runs: Vec<Entry>,
    /// Each profile has an overall leader, and then a leader in each tier that has a run.
    pub leaders: Vec<Leader>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cascade: Option<super::cascade::Cascade>,
}

#[derive(Serialize)]
pub struct Leader {
    pub profile: String,
    /// The overall leader has no tier.
    pub tier: Option<Tier>,
    /// The name of the leading run, or `None` where no run qualifies.
    pub run: Option<String>,
    pub rank: Option<usize>,
    pub standing: Met,
    pub ranked_by: Key,
    /// The ranks of the other runs that qualify, and are not shown to differ in `ranked_by`.
    pub not_apart_from: Vec<usize>,
}

impl Board {
    pub fn new(mut runs: Vec<Entry>, profiles: &[Profile]) -> Self {
        runs.sort_by(|one, other| {
            let by_quality = order_by(&Key::HEADLINE, |key| one.value(key), |key| other.value(key));
            let complete_first = other.summary.complete.cmp(&one.summary.complete);
            complete_first.then(by_quality).then(one.name.cmp(&other.name))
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
        let mut leaders = Vec::new();
        for (index, profile) in profiles.iter().enumerate() {
            leaders.push(leader(&runs, index, profile, None));
            for tier in tiers.iter().rev() {
                leaders.push(leader(&runs, index, profile, Some(*tier)));
            }
        }
        let (suite_sha256, labels_sha256) = runs[0].asked();
        Self {
            suite: runs[0].facts().suite.clone(),
            title: runs[0].facts().suite.clone(),
            suite_sha256: suite_sha256.to_owned(),
            labels_sha256: labels_sha256.to_owned(),
            leaders,
            cascade: None,
            runs,
        }
    }

    /// Returns the first run's scores, for reading what all the runs share, such as the counts of
    /// labels and the baselines.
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
    let standing = if may_qualify {
        checks.iter().map(|check| check.standing).min().unwrap_or(Met::No)
    } else {
        Met::No
    };
    Qualification { profile: profile.name.clone(), standing, checks }
}

fn leader(runs: &[Entry], index: usize, profile: &Profile, tier: Option<Tier>) -> Leader {
    let qualified = runs.iter().filter(|entry| {
        entry.can_lead()
            && entry.profiles[index].standing != Met::No
            && (tier.is_none() || entry.tier == tier)
    });
    let best = qualified.clone().min_by(|one, other| {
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
        not_apart_from: qualified.filter(is_alike).map(|entry| entry.rank).collect(),
    }
}
