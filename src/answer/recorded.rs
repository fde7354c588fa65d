//! Answers that exist before their run does: a vendor's replies, a file of verdicts, or the folds of `learn`.

use std::{
    cell::Cell,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;

use super::learned::tell_all;
use crate::{
    machine::files,
    model::MatrixFindings,
    record::{AnswererId, Exposure, Inputs, Learning, Model, Named, Record, Segment},
    run::{Answerer, Description, Influences, Spool, Started, Work},
    text::counted,
};

pub struct Recorded {
    pub id: AnswererId,
    pub model: Model,
    pub prompt: Option<Named>,
    pub warnings: Vec<String>,
    /// Where the answers were made.
    pub segment: Segment,
    /// The records are handed over once, when the run takes them.
    pub(super) records: Cell<Option<Box<dyn Iterator<Item = Record>>>>,
    pub trained: Option<Trained>,
}

/// What the run of `learn` holds beside its answers.
pub struct Trained {
    pub inputs: Inputs,
    /// The path and the text of each file that holds what was learned.
    pub files: Vec<(PathBuf, String)>,
    pub learning: Learning,
    /// Each finding's exposure, in the suite's order.
    pub exposures: Vec<Exposure>,
    /// The findings that made the importance matrix of a head's model.
    pub matrix: Option<MatrixFindings>,
}

impl Recorded {
    pub fn new(
        id: AnswererId,
        name: &str,
        segment: Segment,
        records: impl IntoIterator<Item = Record> + 'static,
    ) -> Self {
        Self {
            id,
            model: Model::Named(name.into()),
            prompt: None,
            warnings: Vec::new(),
            segment,
            records: Cell::new(Some(Box::new(records.into_iter()))),
            trained: None,
        }
    }
}

impl Answerer for Recorded {
    fn describe(&self, spool: &Spool) -> Result<Description<'_>> {
        let mut description = Description {
            prompt: self.prompt.clone(),
            warnings: self.warnings.clone(),
            is_recorded: true,
            ..Description::new(self.id.clone(), self.model.clone())
        };
        if let Some(trained) = &self.trained {
            let ids = spool.suite.labels.iter().map(|label| label.id.clone());
            description.inputs = Some(trained.inputs.clone());
            description.learning = Some(trained.learning.clone());
            description.influences = Influences {
                matrix: trained.matrix.as_ref(),
                taught: None,
                stated: ids.zip(trained.exposures.iter().copied()).collect(),
            };
        }
        Ok(description)
    }

    fn start<'a>(&'a self, work: Work<'a>) -> Result<Option<Started<'a>>> {
        let known = Rc::new(Cell::new(0));
        let mut new = self
            .records
            .take()
            .into_iter()
            .flatten()
            .filter({
                let known = known.clone();
                move |record| {
                    let is_new = (work.pending)(&record.id).contains(&record.repeat);
                    known.set(known.get() + usize::from(!is_new));
                    is_new
                }
            })
            .peekable();
        let say_what_is_kept = move || {
            if known.get() > 0 {
                let verdicts = counted(known.get(), "verdict");
                eprintln!("The run keeps the {verdicts} that it has for some of these replies");
            }
        };
        if new.peek().is_none() {
            say_what_is_kept();
            return Ok(None);
        }
        Ok(Some(Started::new(self.segment.clone(), move |tell| {
            tell_all(new, tell)?;
            say_what_is_kept();
            Ok(())
        })))
    }

    fn save_in(&self, _: &Path) -> Result<()> {
        for (path, text) in self.trained.iter().flat_map(|trained| &trained.files) {
            // A file that is unchanged keeps the run's signature valid.
            if !std::fs::read(path).is_ok_and(|stored| stored == text.as_bytes()) {
                files::replace(path, |file| file.write_all(text.as_bytes()))?;
            }
        }
        Ok(())
    }
}
