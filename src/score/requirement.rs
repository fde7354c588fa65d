//! Conditions on metrics, such as `critical_miss_rate<=5`, for gates and profiles.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Extremes, Key, statistics::ROUNDING};
use crate::suite::Label;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String", bound = "K: Gated")]
pub(crate) struct Requirement<K: Gated = Key> {
    pub key: K,
    is_ceiling: bool,
    or_equal: bool,
    pub limit: f64,
}

/// What a requirement can be set on.
pub(crate) trait Gated: Copy + TryFrom<String, Error = String> {
    fn spelling(self) -> &'static str;
}

impl Gated for Key {
    fn spelling(self) -> &'static str {
        self.key()
    }
}

/// How firmly a requirement is met. The variants go from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Met {
    #[serde(rename = "not_met")]
    No,
    #[serde(rename = "met_on_estimate")]
    OnEstimate,
    #[serde(rename = "met_on_bound")]
    OnBound,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Check {
    pub requirement: Requirement,
    /// The metric under the reading that is least in the requirement's favour.
    pub estimate: Option<f64>,
    /// The one-sided 95% bound under that reading.
    pub bound: Option<f64>,
    pub standing: Met,
}

impl Met {
    pub fn name(self) -> &'static str {
        match self {
            Self::OnBound => "met on the bound",
            Self::OnEstimate => "met on the estimate only",
            Self::No => "not met",
        }
    }
}

impl<K: Gated> Requirement<K> {
    pub fn holds(self, value: f64) -> bool {
        let room = if self.is_ceiling { self.limit - value } else { value - self.limit };
        if self.or_equal { room > -ROUNDING } else { room > ROUNDING }
    }
}

impl Requirement {
    pub fn check(self, metrics: &BTreeMap<Key, Extremes>) -> Check {
        let metric = metrics.get(&self.key).copied().unwrap_or_default();
        let (estimate, bound) = if self.is_ceiling {
            (metric.most, metric.upper_bound)
        } else {
            (metric.least, metric.lower_bound)
        };
        let holds = |value| self.holds(value);
        let standing = match (estimate.is_some_and(holds), bound.is_some_and(holds)) {
            (true, true) => Met::OnBound,
            (true, false) => Met::OnEstimate,
            (false, _) => Met::No,
        };
        Check { requirement: self, estimate, bound, standing }
    }
}

/// Whether the labels can stand for all the findings: each has one, or those that do were drawn at random.
pub(crate) fn are_representative(labels: &[Label], findings: usize) -> bool {
    let labelled = || labels.iter().filter(|label| label.class.is_some());
    labelled().count() == findings || labelled().all(|label| label.drawn_at_random)
}

impl<K: Gated> FromStr for Requirement<K> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = || {
            format!("write {text:?} as METRIC<=NUMBER, with <=, <, >= or >; in a shell, quote it")
        };
        let plain = text.replace('≤', "<=").replace('≥', ">=");
        let (key, rest) = plain.split_once(['<', '>']).ok_or_else(form)?;
        let limit =
            rest.strip_prefix('=').unwrap_or(rest).trim().trim_end_matches('%').trim().parse();
        Ok(Self {
            key: K::try_from(key.to_owned())?,
            is_ceiling: plain[key.len()..].starts_with('<'),
            or_equal: rest.starts_with('='),
            limit: limit.ok().filter(|limit: &f64| limit.is_finite()).ok_or_else(form)?,
        })
    }
}

impl<K: Gated> fmt::Display for Requirement<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = if self.is_ceiling { "<" } else { ">" };
        let equal = if self.or_equal { "=" } else { "" };
        write!(formatter, "{}{side}{equal}{}", self.key.spelling(), self.limit)
    }
}

impl<K: Gated> TryFrom<String> for Requirement<K> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl<K: Gated> From<Requirement<K>> for String {
    fn from(requirement: Requirement<K>) -> Self {
        requirement.to_string()
    }
}

pub(crate) fn ensure_representative(
    is_representative: bool,
    labelled: usize,
    findings: usize,
) -> anyhow::Result<()> {
    anyhow::ensure!(
        is_representative,
        "only {labelled} of {findings} findings have a label, and those are not known to be a random \
         draw, so missed threats may hide among the rest. Label the rest or, if they were drawn at \
         random, record that with `airgauge score RUN --labels FILE --drawn-at-random`"
    );
    Ok(())
}
