//! What `execute` needs of whatever answers the findings.

use std::{collections::HashSet, path::Path, rc::Rc};

use anyhow::Result;

use super::{exposure::Influences, spool::Spool};
use crate::{
    machine::Seal,
    record::{AnswererId, Energy, Inputs, Learning, Model, Named, Record, Segment},
    worker::Update,
};

pub trait Answerer {
    /// Says what would answer these findings. It starts no engine.
    fn describe(&self, spool: &Spool) -> Result<Description<'_>>;

    /// Gets ready to answer, or returns `None` if it has none of the pending answers. A new run's files
    /// are written only after this, so a model that does not load leaves no run that refuses the repaired one.
    fn start<'a>(&'a self, work: Work<'a>) -> Result<Option<Started<'a>>>;

    /// Writes the answerer's own files into the run directory.
    fn save_in(&self, _folder: &Path) -> Result<()> {
        Ok(())
    }
}

/// What a run records of its answerer.
pub struct Description<'a> {
    pub id: AnswererId,
    pub model: Model,
    pub prompt: Option<Named>,
    pub inputs: Option<Inputs>,
    pub learning: Option<Learning>,
    /// What a reader of the run's figures must know.
    pub warnings: Vec<String>,
    pub influences: Influences<'a>,
    /// Whether the answers exist already, so that there is no progress to show and nothing to measure.
    pub is_recorded: bool,
}

impl Description<'_> {
    pub fn new(id: AnswererId, model: Model) -> Self {
        Self {
            id,
            model,
            prompt: None,
            inputs: None,
            learning: None,
            warnings: Vec::new(),
            influences: Influences::default(),
            is_recorded: false,
        }
    }
}

/// What one start of a run has to answer.
#[derive(Clone)]
pub struct Work<'a> {
    pub spool: &'a Spool,
    pub pending: Pending<'a>,
    pub seal: &'a Seal,
    /// The findings that killed the engine in an earlier start.
    pub aborted_before: &'a HashSet<String>,
    /// Whether any verdict of an earlier start lay mostly within the three classes.
    pub followed_format: bool,
}

/// Gives, for a finding's id, the repeats that need an answer. A cascade narrows it for the answerer inside.
type Pending<'a> = Rc<dyn Fn(&str) -> Vec<u32> + 'a>;

/// Takes an answerer's records, and its news of the engine.
pub type Tell<'a> = &'a mut dyn FnMut(Update<Record>) -> Result<()>;

type Answering<'a> = Box<dyn FnOnce(Tell) -> Result<()> + 'a>;

/// An answerer that is ready.
pub struct Started<'a> {
    /// Where the answers will be made.
    pub segment: Segment,
    /// Whether the model's vocabulary asks for a beginning-of-sequence token.
    pub adds_bos: bool,
    pub earlier_cost: Option<EarlierCost>,
    /// Makes the pending answers, until they are done or the process is interrupted.
    pub answer: Answering<'a>,
}

/// What each finding has cost in a cascade's first stage.
pub struct EarlierCost {
    /// It is `None` where the first stage's joules were not counted.
    pub energy: Option<Energy>,
}

impl<'a> Started<'a> {
    pub fn new(segment: Segment, answer: impl FnOnce(Tell) -> Result<()> + 'a) -> Self {
        Self { segment, adds_bos: false, earlier_cost: None, answer: Box::new(answer) }
    }
}
