//! Puts the ratings of all scanners on one scale.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::excerpt;

/// A scanner's own rating of a finding, on one scale for all scanners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// A finding that only gives context.
    Info,
    /// THOR's Notice and SARIF's note.
    Low,
    /// THOR's Warning and SARIF's warning.
    Medium,
    /// THOR's Alert and SARIF's error.
    High,
    /// The level above high, where a scanner has one.
    Critical,
}

impl Severity {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}

impl FromStr for Severity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "info" | "information" | "informational" | "none" => Ok(Self::Info),
            "low" | "notice" | "note" => Ok(Self::Low),
            "medium" | "med" | "warning" => Ok(Self::Medium),
            "high" | "alert" | "error" => Ok(Self::High),
            "critical" | "crit" | "emergency" | "emer" => Ok(Self::Critical),
            _ => Err(format!("{:?} is not info, low, medium, high or critical", excerpt(text))),
        }
    }
}
