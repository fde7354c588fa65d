//! What a model gives for a question: an answer, or its state for a head to judge.

use serde::{Deserialize, Serialize};

use crate::record::{Failure, Outcome, Record, Timing, Tokens, Truncation};

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// An answer, or the error that a question got.
    Record(Box<Record>),
    Embedding(Box<Embedding>),
}

/// The model's state after it has read a finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Embedding {
    pub id: String,
    /// The state after each layer that was asked for, one after the other.
    pub state: Vec<f32>,
    pub truncated: Option<Truncation>,
    pub tokens: Tokens,
    pub timing: Timing,
}

impl Embedding {
    /// Copies this state for a finding with the same text. The copy cost nothing.
    pub fn copied_for(&self, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            tokens: self.tokens.of_a_copy(),
            timing: self.timing.of_a_copy(),
            ..self.clone()
        }
    }

    /// The record of what a head made of this state, with the cost of reading it.
    pub fn judged(&self, outcome: Outcome) -> Record {
        Record {
            truncated: self.truncated,
            tokens: Some(self.tokens),
            timing: Some(self.timing),
            ..Record::new(&self.id, 1, outcome)
        }
    }
}

impl Reply {
    pub fn id(&self) -> &str {
        match self {
            Self::Record(record) => &record.id,
            Self::Embedding(embedding) => &embedding.id,
        }
    }

    pub fn repeat(&self) -> u32 {
        match self {
            Self::Record(record) => record.repeat,
            Self::Embedding(_) => 1,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Record(record) => record.failure(),
            Self::Embedding(_) => None,
        }
    }

    /// Copies this reply for a finding with the same text. The copy cost nothing.
    pub fn copied_for(&self, id: &str) -> Self {
        match self {
            Self::Record(record) => record.copied_for(id).into(),
            Self::Embedding(embedding) => embedding.copied_for(id).into(),
        }
    }

    /// The record of a model that was asked for answers, and so gives no states.
    pub fn into_record(self) -> Record {
        match self {
            Self::Record(record) => *record,
            Self::Embedding(_) => unreachable!("a worker gives states only when it is set up to"),
        }
    }
}

impl From<Record> for Reply {
    fn from(record: Record) -> Self {
        Self::Record(Box::new(record))
    }
}

impl From<Embedding> for Reply {
    fn from(embedding: Embedding) -> Self {
        Self::Embedding(Box::new(embedding))
    }
}
