//! A line of `verdicts.jsonl` or, for an audit, of `reports.jsonl`.

use serde::{Deserialize, Serialize};

use super::{CutOff, Exposure, Failure, Outcome, Verdict};
use crate::{
    project::Report,
    suite::{Answer, Class, Probabilities},
};

/// One answer to one finding, or to one part of a project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub repeat: u32,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What the model wrote before its answer, where it was asked to think.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<String>,
    /// The thought reached its budget and was closed there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub thinking_cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<Truncation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcript: Option<Vec<Turn>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    /// What answered had learned from no finding of this rule.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unseen_rule: bool,
    /// On the way from the worker to a head, which makes the verdict. No run holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<Vec<f32>>,
    pub tokens: Option<Tokens>,
    pub timing: Option<Timing>,
    /// The line of `segments.jsonl` that says where this was computed.
    pub segment: u32,
}

/// What an agent was told, and what it then said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub told: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking: Option<String>,
    pub said: String,
}

impl Record {
    /// The same answer for a finding with the same text, which cost nothing.
    pub fn copied_for(&self, id: &str) -> Self {
        let tokens = self.tokens.map(|own| Tokens { prefilled: 0, reused: own.prompt, ..own });
        let timing =
            self.timing.map(|Timing { queue_s, first_token_s, verdict_s, latency_s, .. }| Timing {
                queue_s,
                first_token_s,
                verdict_s,
                latency_s,
                ..Timing::default()
            });
        Self { id: id.to_owned(), tokens, timing, ..self.clone() }
    }

    pub fn new(id: &str, repeat: u32, outcome: Outcome) -> Self {
        Self {
            id: id.to_owned(),
            repeat,
            outcome,
            thinking: None,
            thinking_cut: false,
            truncated: None,
            transcript: None,
            exposure: None,
            unseen_rule: false,
            state: None,
            tokens: None,
            timing: None,
            segment: 0,
        }
    }

    pub fn failed(id: &str, repeat: u32, failure: Failure) -> Self {
        Self::new(id, repeat, Outcome::Failure(failure))
    }

    pub fn is_answer(&self) -> bool {
        self.failure().is_none()
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Outcome::Failure(failure) = &self.outcome { Some(failure) } else { None }
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        if let Outcome::Verdict(verdict) = &self.outcome { Some(verdict) } else { None }
    }

    pub fn reports(&self) -> Option<&[Report]> {
        if let Outcome::Reports { findings, .. } = &self.outcome { Some(findings) } else { None }
    }

    pub fn cut_off(&self) -> Option<CutOff> {
        if let Outcome::Reports { cut_off, .. } = self.outcome { cut_off } else { None }
    }

    pub fn class(&self) -> Option<Class> {
        Some(self.verdict()?.class)
    }

    pub fn probabilities(&self) -> Option<Probabilities> {
        self.verdict()?.probabilities
    }

    /// The model's reason, or what went wrong.
    pub fn words(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Verdict(verdict) => verdict.reason.as_deref(),
            Outcome::Reports { .. } => None,
            Outcome::Failure(failure) => Some(&failure.message),
        }
    }

    pub fn answer(&self) -> Answer {
        Answer { reason: self.words().map(String::from), ..self.bare_answer() }
    }

    /// With no reason, which no score needs.
    pub fn bare_answer(&self) -> Answer {
        Answer {
            is_exposed: !self.can_certify(),
            id: self.id.clone(),
            repeat: self.repeat,
            verdict: self.class(),
            confidence: self.verdict().and_then(|verdict| verdict.confidence),
            priority: self.verdict().and_then(|verdict| verdict.priority),
            probabilities: self.probabilities(),
            reason: None,
        }
    }
}

/// How much of the evidence the model saw.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Truncation {
    pub kept_characters: usize,
    pub of_characters: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// The whole prompt: `prefilled` and `reused` together.
    pub prompt: usize,
    pub prefilled: usize,
    /// Copied from the instructions, from a finding that begins alike, or from another repeat.
    pub reused: usize,
    /// Chosen by the model, one decode step each. The class costs no step and is not among them.
    pub sampled: usize,
    /// Dictated by the grammar.
    pub forced: usize,
    /// Of the thought, and in none of the counts above.
    pub thinking: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub queue_s: f64,
    /// From admission, as are the two below.
    pub first_token_s: f64,
    pub verdict_s: f64,
    pub latency_s: f64,
    /// This answer's share of the wall time. The shares add up to the run's active time.
    pub active_s: f64,
    /// The part of `active_s` in which the harness chose tokens and the engine waited.
    pub sampling_s: f64,
    /// The part of `active_s` between the prompt and the verdict.
    pub thinking_s: f64,
    /// Its tokens in steps that only prefilled, and its share of their time.
    pub prefill_tokens: usize,
    pub prefill_s: f64,
    /// Its sampled tokens in steps of one token for each answer, its share of their time, and all of it.
    pub decode_tokens: usize,
    pub decode_s: f64,
    pub decode_wall_s: f64,
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.prompt += more.prompt;
        self.prefilled += more.prefilled;
        self.reused += more.reused;
        self.sampled += more.sampled;
        self.forced += more.forced;
        self.thinking += more.thinking;
    }
}

impl Timing {
    /// Of a conversation with one more turn.
    pub fn followed_by(self, next: Self) -> Self {
        Self {
            verdict_s: self.latency_s + next.verdict_s,
            latency_s: self.latency_s + next.latency_s,
            active_s: self.active_s + next.active_s,
            sampling_s: self.sampling_s + next.sampling_s,
            thinking_s: self.thinking_s + next.thinking_s,
            prefill_tokens: self.prefill_tokens + next.prefill_tokens,
            prefill_s: self.prefill_s + next.prefill_s,
            decode_tokens: self.decode_tokens + next.decode_tokens,
            decode_s: self.decode_s + next.decode_s,
            decode_wall_s: self.decode_wall_s + next.decode_wall_s,
            ..self
        }
    }
}
