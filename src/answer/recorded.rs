//! Answers that exist before their run does: a vendor's replies, a file of verdicts, or the folds of `learn`.

use std::{cell::Cell, collections::HashMap, path::Path};

use anyhow::Result;

use crate::{
    model::MatrixFindings,
    record::{AnswererId, Exposure, Learned, Learning, Model, Named, Record, Segment},
    run::{Answerer, Description, Influences, Spool, Started, Work},
    text::counted,
    worker::Update,
};

pub struct Recorded {
    pub id: AnswererId,
    pub model: Model,
    pub prompt: Option<Named>,
    pub warnings: Vec<String>,
    /// Where the answers were made.
    pub segment: Segment,
    /// The records are handed over once, when the run takes them.
    pub records: Cell<Vec<Record>>,
    pub trained: Option<Trained>,
}

/// What the run of `learn` holds beside its answers.
pub struct Trained {
    pub learned: Learned,
    pub learning: Learning,
    pub exposures: HashMap<String, Exposure>,
    /// The findings that made the importance matrix of a head's model.
    pub matrix: Option<MatrixFindings>,
}

impl Recorded {
    pub fn new(id: AnswererId, name: &str, segment: Segment, records: Vec<Record>) -> Self {
        Self {
            id,
            model: Model::Named(name.into()),
            prompt: None,
            warnings: Vec::new(),
            segment,
            records: Cell::new(records),
            trained: None,
        }
    }
}

impl Answerer for Recorded {
    fn describe(&self, _: &Spool) -> Result<Description<'_>> {
        let mut description = Description {
            prompt: self.prompt.clone(),
            warnings: self.warnings.clone(),
            is_recorded: true,
            ..Description::new(self.id.clone(), self.model.clone())
        };
        if let Some(trained) = &self.trained {
            description.inputs = Some(trained.learned.inputs());
            description.learning = Some(trained.learning.clone());
            description.influences = Influences {
                matrix: trained.matrix.as_ref(),
                taught: None,
                stated: trained.exposures.clone(),
            };
        }
        Ok(description)
    }

    fn start<'a>(&'a self, work: Work<'a>) -> Result<Option<Started<'a>>> {
        let is_new = |record: &Record| (work.pending)(&record.id).contains(&record.repeat);
        let (new, known): (Vec<_>, Vec<_>) = self.records.take().into_iter().partition(is_new);
        if !known.is_empty() {
            let verdicts = counted(known.len(), "verdict");
            eprintln!("The run keeps the {verdicts} that it has for some of these replies");
        }
        if new.is_empty() {
            return Ok(None);
        }
        Ok(Some(Started::new(self.segment.clone(), |tell| tell(Update::of(new)))))
    }

    fn save_in(&self, _: &Path) -> Result<()> {
        match &self.trained {
            Some(trained) => trained.learned.save(),
            None => Ok(()),
        }
    }
}
