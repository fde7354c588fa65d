//! What passes between a file's reader, a source's hook and the pipeline.

use std::{any::Any, sync::Arc};

use super::{
    code::{Sign, Unseen},
    source_tree::SourceTree,
};
use crate::{
    read::{Error, Fault, Input, Object},
    suite::Severity,
};

/// What a reader takes from a file.
pub enum Piece {
    Record(Raw),
    Bad(Fault),
    /// The scanner reports a failure of its own, outside any record.
    ScanError(String),
    ScanFailed(String),
    /// Part of the input may be missing, and no record can be blamed.
    Unread(String),
    Warning(String),
}

pub type Emit<'a> = dyn FnMut(Piece) -> Result<(), Fault> + 'a;

pub type Reader = fn(&Input, &mut Emit) -> Result<(), Error>;

pub struct Raw {
    pub line: usize,
    pub body: Body,
    /// What the record shares with its neighbours, such as the rules of its SARIF run.
    pub shared: Option<Shared>,
    /// Whether the file may end before the record does.
    pub may_be_cut: bool,
}

#[derive(Clone)]
pub struct Shared {
    pub value: Arc<dyn Any + Send + Sync>,
    /// About how much of it one finding may copy.
    pub bytes: usize,
}

pub enum Body {
    /// Not parsed yet, so that parsing can use every core.
    Json(Vec<u8>),
    Fields(Object),
}

impl Piece {
    pub fn json(record: Result<(usize, Vec<u8>), Fault>, shared: Option<Shared>) -> Self {
        record.map_or_else(Self::Bad, |(line, bytes)| {
            Self::Record(Raw { line, body: Body::Json(bytes), shared, may_be_cut: false })
        })
    }

    /// A fault in a document's own structure, after which nothing more of it can be read.
    pub fn broken_off(fault: Fault) -> Self {
        Self::Bad(Fault::new(fault.line, format!("{}; nothing after it can be read", fault.cause)))
    }

    pub fn fields(record: Result<(usize, Object), Fault>) -> Self {
        record.map_or_else(Self::Bad, |(line, fields)| {
            Self::Record(Raw { line, body: Body::Fields(fields), shared: None, may_be_cut: false })
        })
    }
}

/// What a hook may need beside the record.
pub struct Context<'a> {
    pub shared: Option<&'a (dyn Any + Send + Sync)>,
    pub source: Option<&'a SourceTree>,
}

impl Context<'_> {
    /// The keys that a record in a list shares with its neighbours.
    pub fn shared_keys(&self) -> Option<&Object> {
        self.shared?.downcast_ref()
    }
}

/// What a hook makes of a record.
pub enum Reading {
    Finding(Box<Draft>),
    NotAFinding,
    ScanError,
}

#[derive(Default)]
pub struct Draft {
    pub evidence: Object,
    /// The rule and the level, where no path can give them.
    pub rule: Option<String>,
    pub severity: Option<Severity>,
    pub group: Option<String>,

    /// What the id is made from, where that is not the record itself.
    pub identity: Option<Object>,
    pub unseen: Option<Unseen>,
    pub sign: Option<Sign>,
    /// The absolute folder in which the path of its file starts.
    pub base: Option<String>,
}

impl Draft {
    pub fn of(evidence: Object) -> Self {
        Self { evidence, ..Self::default() }
    }
}

impl From<Draft> for Result<Reading, String> {
    fn from(draft: Draft) -> Self {
        Ok(Reading::Finding(Box::new(draft)))
    }
}
