//! A `Shard` is one of the parts that a run is split into, and its `Share` says which findings it answers.

use std::{collections::HashSet, fmt, str::FromStr};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Manifest;
use crate::{migrate, suite::Label};

const MAX_SHARDS: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// The index counts from 1.
    pub index: u32,
    pub of: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let shard = text.split_once('/').and_then(|(index, of)| {
            Some(Self { index: index.trim().parse().ok()?, of: of.trim().parse().ok()? })
        });
        shard
            .filter(|shard| shard.is_valid())
            .ok_or("write it as I/N, with I from 1 to N, such as 1/4")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.of)
    }
}

impl Shard {
    pub(super) fn is_valid(self) -> bool {
        (1..=self.of).contains(&self.index) && self.of <= MAX_SHARDS
    }
}

/// Which findings are a shard's: a bit for each, in the order of their ids, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share(String);

/// The ids are sorted because the order of a suite is no part of its identity.
fn sorted_ids(labels: &[Label]) -> Vec<&str> {
    let mut ids: Vec<&str> = labels.iter().map(|label| label.id.as_str()).collect();
    ids.sort_unstable();
    ids
}

impl Share {
    pub fn of(shard_ids: &HashSet<&str>, labels: &[Label]) -> Self {
        let byte = |ids: &[&str]| {
            ids.iter().rev().fold(0, |bits, id| 2 * bits + u8::from(shard_ids.contains(id)))
        };
        Self(hex::encode(Vec::from_iter(sorted_ids(labels).chunks(8).map(byte))))
    }
}

impl Manifest {
    /// The ids of the findings that this run answers, which are all unless it is a shard.
    pub fn shard_ids<'a>(&self, labels: &'a [Label]) -> HashSet<&'a str> {
        let Shard { index, of } = self.shard.unwrap_or(Shard { index: 1, of: 1 });
        let bits = self.share.as_ref().map(|share| hex::decode(&share.0).unwrap_or_default());
        let is_in_shard = |place: usize| match &bits {
            Some(bits) => bits.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1),
            None => migrate::was_dealt_to_shard(place, index, of),
        };
        sorted_ids(labels)
            .into_iter()
            .enumerate()
            .filter(|(place, _)| is_in_shard(*place))
            .map(|(_, id)| id)
            .collect()
    }
}
