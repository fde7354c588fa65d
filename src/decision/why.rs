//! The causes for which a policy closes a finding, or keeps it open.

use serde::{Deserialize, Serialize};

/// The cause of a decision. `docs/closing.md` explains each cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    Precedent,
    AtThreshold,
    NoPrecedent,
    UnseenRule,
    KnownThreat,
    Lapsed,
    Verdict,
    BelowThreshold,
    Error,
    Truncated,
    UnseenEvidence,
    WithheldText,
    OutsideClasses,
    NoRule,
    UnseenLevel,
    OtherFields,
    OtherText,
    SameId,
    NeverClose,
    Labelled,
    SpotCheck,
    PolicyVoid,
    Surge,
}

impl Why {
    pub fn closes(self) -> bool {
        matches!(self, Self::Precedent | Self::AtThreshold)
    }
}
