//! The three classes that labels and verdicts are given in.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::text::excerpt;

/// What a finding is, or is said to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Class {
    /// A real threat or a trace of one: it is escalated.
    #[serde(rename = "TP")]
    Tp,
    /// A finding that needs a person: it stays in review.
    Inc,
    /// A finding that is harmless here: it is suppressed.
    #[serde(rename = "FP")]
    Fp,
}

impl Class {
    /// Every class, the most urgent first.
    pub const ALL: [Class; 3] = [Class::Tp, Class::Inc, Class::Fp];

    /// Returns `TP`, `Inc` or `FP`.
    pub fn name(self) -> &'static str {
        ["TP", "Inc", "FP"][self as usize]
    }
}

impl fmt::Display for Class {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Class {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().replace(['_', '-', ' ', '\u{a0}'], "").as_str() {
            "tp" | "truepositive" => Ok(Class::Tp),
            "inc" | "inconclusive" => Ok(Class::Inc),
            "fp" | "falsepositive" => Ok(Class::Fp),
            _ => Err(format!("{:?} is not TP, Inc or FP", excerpt(text))),
        }
    }
}
