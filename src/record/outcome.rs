//! An `Outcome` is what came of asking for one answer: a verdict, an audit's reports, or a failure.

use serde::{Deserialize, Serialize, Serializer};

use crate::{
    project::Report,
    suite::{Answer, Class, Probabilities},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Keys", into = "Keys")]
pub enum Outcome {
    Verdict(Verdict),
    /// The flaws that an audit reported.
    Reports {
        findings: Vec<Report>,
        cut_off: Option<CutOff>,
    },
    Failure(Failure),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub class: Class,
    pub confidence: Option<f64>,
    pub priority: Option<f64>,
    pub reason: Option<String>,
    /// The reason reached the limit on its length and was closed there.
    pub reason_cut: bool,
    pub probabilities: Option<Probabilities>,
    /// The probability that the model gave to tokens which start none of the classes.
    pub outside_mass: Option<f64>,
}

impl From<Class> for Verdict {
    fn from(class: Class) -> Self {
        Self {
            class,
            confidence: None,
            priority: None,
            reason: None,
            reason_cut: false,
            probabilities: None,
            outside_mass: None,
        }
    }
}

/// Converts an answer that was made elsewhere.
impl From<Answer> for Outcome {
    fn from(answer: Answer) -> Self {
        let Answer { verdict, confidence, priority, probabilities, reason, .. } = answer;
        match verdict {
            Some(class) => Self::Verdict(Verdict {
                confidence,
                priority,
                probabilities,
                reason,
                ..class.into()
            }),
            None => Self::failure(FailureKind::Outside, reason.as_deref().unwrap_or("no verdict")),
        }
    }
}

impl Outcome {
    pub fn failure(kind: FailureKind, message: impl Into<String>) -> Self {
        Self::Failure(Failure::new(kind, message))
    }
}

/// What ended an audit before the model was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CutOff {
    AnswerTokens,
    Turns,
    Context,
    Loop,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The prompt and an answer do not fit the context.
    TooLong,
    /// The finding cannot be put into a prompt as plain text.
    Prompt,
    /// The model's output is no answer.
    InvalidAnswer,
    /// The engine died on this finding alone.
    EngineAbort,
    /// A vendor sent an error or a refusal.
    Vendor,
    /// A file of verdicts has an error in its place.
    Outside,
}

/// An outcome as it is stored.
#[derive(Default, Serialize, Deserialize)]
struct Keys {
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Class>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_kind: Option<FailureKind>,
    confidence: Option<f64>,
    #[serde(serialize_with = "without_needless_point")]
    priority: Option<f64>,
    reason: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reason_cut: bool,
    probabilities: Option<Probabilities>,
    outside_mass: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    findings: Option<Vec<Report>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cut_off: Option<CutOff>,
}

impl Verdict {
    /// Whether most of the model's probability went to none of the classes, so that the verdict was forced.
    pub fn is_outside_classes(&self) -> bool {
        self.outside_mass.is_some_and(|mass| mass > 0.5)
    }

    /// Writes a whole priority without a decimal point, since programs read it as a whole number.
    pub fn priority_as_json(&self) -> serde_json::Value {
        without_needless_point(&self.priority, serde_json::value::Serializer).unwrap_or_default()
    }
}

fn without_needless_point<S: Serializer>(number: &Option<f64>, out: S) -> Result<S::Ok, S::Error> {
    match number {
        Some(number) if number.fract() == 0.0 => out.serialize_i64(*number as i64),
        other => other.serialize(out),
    }
}

impl TryFrom<Keys> for Outcome {
    type Error = &'static str;

    fn try_from(keys: Keys) -> Result<Self, Self::Error> {
        let Keys { confidence, priority, reason, reason_cut, probabilities, outside_mass, .. } =
            keys;
        if !probabilities.is_none_or(Probabilities::are_sound) {
            return Err("its probabilities are not shares that add up to 1");
        }
        match (keys.verdict, keys.findings, keys.error, keys.error_kind) {
            (Some(class), None, None, _) => Ok(Self::Verdict(Verdict {
                class,
                confidence,
                priority,
                reason,
                reason_cut,
                probabilities,
                outside_mass,
            })),
            (None, Some(findings), None, _) => {
                Ok(Self::Reports { findings, cut_off: keys.cut_off })
            }
            (None, None, Some(message), Some(kind)) => Ok(Self::failure(kind, message)),
            _ => Err(r#"a record needs either "verdict" or "error" and "error_kind""#),
        }
    }
}

impl From<Outcome> for Keys {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Verdict(verdict) => Self {
                verdict: Some(verdict.class),
                confidence: verdict.confidence,
                priority: verdict.priority,
                reason: verdict.reason,
                reason_cut: verdict.reason_cut,
                probabilities: verdict.probabilities,
                outside_mass: verdict.outside_mass,
                ..Self::default()
            },
            Outcome::Reports { findings, cut_off } => {
                Self { findings: Some(findings), cut_off, ..Self::default() }
            }
            Outcome::Failure(Failure { kind, message }) => {
                Self { error: Some(message), error_kind: Some(kind), ..Self::default() }
            }
        }
    }
}
