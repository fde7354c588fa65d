//! The probabilities that an answer gives the three classes, and how a file's are read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Class;
use crate::text::excerpt;

/// Files round each share, so three of them need not add up exactly.
const SLACK: f64 = 0.02;

/// How likely an answerer holds each class to be. They add up to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probabilities {
    /// The probability of a threat.
    #[serde(rename = "TP")]
    pub tp: f64,
    /// The probability of a finding that needs a person.
    #[serde(rename = "Inc")]
    pub inc: f64,
    /// The probability of a harmless finding.
    #[serde(rename = "FP")]
    pub fp: f64,
}

impl Probabilities {
    pub(crate) fn are_sound(self) -> bool {
        let all = [self.tp, self.inc, self.fp];
        all.iter().all(|share| (0.0..=1.0).contains(share))
            && (all.iter().sum::<f64>() - 1.0).abs() < SLACK
    }

    /// Reads probabilities by class. A class that is left out gets 0, as with an answerer that
    /// knows only two classes.
    pub(super) fn read(given: Value) -> Result<Self, String> {
        let read = || {
            let mut shares = [None; 3];
            for (class, share) in given.as_object()? {
                let share = share.as_f64().or_else(|| share.as_str()?.trim().parse().ok())?;
                if shares[class.parse::<Class>().ok()? as usize].replace(share).is_some() {
                    return None;
                }
            }
            // Adding zero makes one number of 0 and -0.
            let [tp, inc, fp] = shares.map(|share| share.unwrap_or(0.0) + 0.0);
            Some(Self { tp, inc, fp }).filter(|all| all.are_sound())
        };
        read().ok_or_else(|| {
            format!(
                r#""probabilities" must add up to 1, as in {{"TP": 0.2, "Inc": 0.7, "FP": 0.1}}, not {}"#,
                excerpt(&given.to_string())
            )
        })
    }
}
