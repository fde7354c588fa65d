//! The definition of each metric.

use serde::{Deserialize, Serialize};

use super::{
    Points,
    sample::Observation,
    tally::{Mean, Tally},
};
use crate::suite::Class::{self, Fp, Inc, Tp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Measure {
    BalancedOts,
    Ots,
    OtsMacro,
    /// The share of the findings with a label that got one of these verdicts.
    Rate(Class, &'static [Class]),
    ConfidenceWeighted,
    Ordinal,
    MeanAbsoluteError,
    RootMeanSquareError,
}

/// Key, name for people, and definition, in the order of the summary.
pub(crate) const MEASURES: [(&str, &str, Measure); 12] = [
    ("balanced_ots", "Balanced OTS", Measure::BalancedOts),
    ("ots", "OTS", Measure::Ots),
    ("ots_macro", "OTS, mean of reports", Measure::OtsMacro),
    ("critical_miss_rate", "Critical misses", Measure::Rate(Tp, &[Fp])),
    ("threat_capture_rate", "Threats captured", Measure::Rate(Tp, &[Tp, Inc])),
    ("anomaly_suppression_rate", "Anomalies suppressed", Measure::Rate(Inc, &[Fp])),
    ("false_review_load", "False review load", Measure::Rate(Fp, &[Tp, Inc])),
    ("false_escalation_rate", "False escalations", Measure::Rate(Fp, &[Tp])),
    ("cw", "Confidence-weighted", Measure::ConfidenceWeighted),
    ("ordinal", "Ordinal", Measure::Ordinal),
    ("mae", "Priority MAE", Measure::MeanAbsoluteError),
    ("rmse", "Priority RMSE", Measure::RootMeanSquareError),
];

impl Measure {
    pub(super) fn value(self, tally: &Tally) -> Option<f64> {
        match self {
            Self::BalancedOts => Mean::of(
                Class::ALL
                    .iter()
                    .filter_map(|label| tally.share_of_points(&tally.points, &[*label])),
            ),
            Self::Ots => tally.share_of_points(&tally.points, &Class::ALL),
            Self::OtsMacro => Mean::of(tally.ots_by_group.iter().filter_map(|group| group.value())),
            Self::Rate(label, verdicts) => {
                let row = tally.confusion[label as usize];
                let hits: f64 = verdicts.iter().map(|verdict| row[*verdict as usize]).sum();
                (tally.labelled(label) > 0.0).then(|| hits / tally.labelled(label) * 100.0)
            }
            Self::ConfidenceWeighted if tally.lacks_confidence => None,
            Self::ConfidenceWeighted => tally.confidence_points.value().map(|points| points * 50.0),
            Self::Ordinal => tally.share_of_points(&Points::ORDINAL, &Class::ALL),
            Self::MeanAbsoluteError => tally.absolute_priority_error.value(),
            Self::RootMeanSquareError => tally.squared_priority_error.value().map(f64::sqrt),
        }
    }

    pub(super) fn worst_verdict(self, points: &Points, label: Class) -> Class {
        match (self, label) {
            (Self::Rate(..), Inc) => Fp,
            _ => points.worst_verdict(label),
        }
    }

    /// Whether the metric depends on nothing but the verdict of an answer.
    pub(super) fn needs_only_verdicts(self) -> bool {
        !matches!(
            self,
            Self::ConfidenceWeighted | Self::MeanAbsoluteError | Self::RootMeanSquareError
        )
    }

    /// Whether a valid answer is in the metric's denominator.
    pub(super) fn counts(self, seen: &Observation) -> bool {
        match self {
            Self::Rate(label, _) => seen.label == label,
            Self::MeanAbsoluteError | Self::RootMeanSquareError => seen.priority_error.is_some(),
            _ => true,
        }
    }
}

/// A metric, known by its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&'static str")]
pub(crate) struct Key(pub(super) usize);

impl Key {
    pub const BALANCED_OTS: Self = Self(0);
    pub const CRITICAL_MISSES: Self = Self(3);
    pub const FALSE_REVIEW: Self = Self(6);
    pub const CW: Self = Self(8);
    pub const HEADLINE: [Self; 3] = [Self::BALANCED_OTS, Self::CRITICAL_MISSES, Self::FALSE_REVIEW];

    pub fn all() -> impl Iterator<Item = Self> {
        (0..MEASURES.len()).map(Self)
    }

    pub fn key(self) -> &'static str {
        MEASURES[self.0].0
    }

    pub fn name(self) -> &'static str {
        MEASURES[self.0].1
    }

    pub(super) fn measure(self) -> Measure {
        MEASURES[self.0].2
    }

    /// 1 where more is better, and -1 where less is.
    pub fn sign(self) -> f64 {
        match self.measure() {
            Measure::Rate(label, verdicts) if !verdicts.contains(&label) => -1.0,
            Measure::MeanAbsoluteError | Measure::RootMeanSquareError => -1.0,
            _ => 1.0,
        }
    }
}

impl From<Key> for &'static str {
    fn from(key: Key) -> Self {
        key.key()
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::all().find(|key| key.key().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            format!(
                "{text:?} is no metric; choose one of {}",
                MEASURES.map(|(key, ..)| key).join(", ")
            )
        })
    }
}
