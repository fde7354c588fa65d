//! What a team asks of a model: the points, and the profiles that a run may qualify for.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashSet},
};

use serde::{Deserialize, Serialize};

use super::{Check, Extremes, Key, Points, Requirement, statistics::ROUNDING};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Criteria {
    #[serde(default)]
    pub points: Points,
    #[serde(default, rename(deserialize = "profile"))]
    pub profiles: Vec<Profile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    pub name: String,
    pub require: Vec<Requirement>,
    #[serde(default = "by_balanced_ots")]
    pub rank_by: Vec<Key>,
}

fn by_balanced_ots() -> Vec<Key> {
    vec![Key::BalancedOts]
}

impl Default for Criteria {
    fn default() -> Self {
        toml::from_str(include_str!("../../fixtures/criteria.toml"))
            .expect("the bundled criteria are valid")
    }
}

impl Criteria {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut criteria: Self =
            toml::from_str(text).map_err(|error| error.to_string().trim_end().to_owned())?;
        if criteria.profiles.is_empty() {
            if text.parse::<toml::Table>().is_ok_and(|table| table.is_empty()) {
                return Err("it has neither [points] nor a [[profile]]".to_owned());
            }
            criteria.profiles = Self::default().profiles;
        }
        let mut names = HashSet::new();
        for Profile { name, require, rank_by } in &criteria.profiles {
            if require.is_empty() || rank_by.is_empty() || !names.insert(name) {
                return Err(format!(
                    "the profile {name:?} needs a name of its own, a requirement and a metric to rank by"
                ));
            }
        }
        Ok(criteria)
    }
}

impl Profile {
    pub fn check(&self, metrics: &BTreeMap<Key, Extremes>) -> Vec<Check> {
        self.require.iter().map(|requirement| requirement.check(metrics)).collect()
    }
}

/// Orders two runs by the first of `keys` in which they differ. The better run comes first, and a
/// null comes last.
pub(crate) fn order_by(
    keys: &[Key],
    one: impl Fn(Key) -> Option<f64>,
    other: impl Fn(Key) -> Option<f64>,
) -> Ordering {
    let by = |key: &Key| match (one(*key), other(*key)) {
        (Some(one), Some(other)) if (one - other).abs() <= ROUNDING => Ordering::Equal,
        (Some(one), Some(other)) => (key.sign() * other).total_cmp(&(key.sign() * one)),
        (one, other) => one.is_none().cmp(&other.is_none()),
    };
    keys.iter().map(by).fold(Ordering::Equal, Ordering::then)
}
