//! The definition of each metric.

use super::{
    sample::Observation,
    tally::{Mean, ORDINAL_POINTS, OTS_POINTS, Tally, percent_of_two},
};
use crate::suite::Class::{self, Fp, Inc, Tp};

#[derive(Clone, Copy, PartialEq)]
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
                Class::ALL.iter().filter_map(|label| tally.share_of_points(&OTS_POINTS, &[*label])),
            ),
            Self::Ots => tally.share_of_points(&OTS_POINTS, &Class::ALL),
            Self::OtsMacro => {
                let groups = tally.ots_points_by_group.iter().filter_map(|group| group.value());
                Mean::of(groups).map(percent_of_two)
            }
            Self::Rate(label, verdicts) => {
                let row = tally.confusion[label as usize];
                let hits: f64 = verdicts.iter().map(|verdict| row[*verdict as usize]).sum();
                (tally.labelled(label) > 0.0).then(|| hits / tally.labelled(label) * 100.0)
            }
            Self::ConfidenceWeighted if tally.lacks_confidence => None,
            Self::ConfidenceWeighted => tally.confidence_points.value().map(percent_of_two),
            Self::Ordinal => tally.share_of_points(&ORDINAL_POINTS, &Class::ALL),
            Self::MeanAbsoluteError => tally.absolute_priority_error.value(),
            Self::RootMeanSquareError => tally.squared_priority_error.value().map(f64::sqrt),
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

/// The verdict that harms every metric most.
pub(super) fn worst_verdict(label: Class) -> Class {
    if label == Fp { Tp } else { Fp }
}
