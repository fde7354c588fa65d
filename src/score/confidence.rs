//! Tells the scale on which a set of answers gives its confidence.

use crate::suite::Answer;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Confidences {
    None,
    Percentages,
    /// Every confidence is 1 or less, and some lie between 0 and 1.
    Fractions,
    /// Every confidence is 0 or 1, and 1 may mean 1% or certain.
    Unclear,
}

impl Confidences {
    pub fn of(answers: &[Answer]) -> Self {
        let given = || answers.iter().filter_map(|answer| answer.confidence);
        match given().reduce(f64::max) {
            None => Self::None,
            Some(most) if most > 1.0 || most == 0.0 => Self::Percentages,
            _ if given().any(|each| each.fract() != 0.0) => Self::Fractions,
            _ => Self::Unclear,
        }
    }

    pub fn percent(self, confidence: Option<f64>) -> Option<f64> {
        match self {
            Self::None | Self::Unclear => None,
            Self::Percentages => confidence,
            Self::Fractions => confidence.map(|share| 100.0 * share),
        }
    }
}
