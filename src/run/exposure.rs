//! Decides what each answer had to do with its own finding's label. Where there are several causes, the gravest wins.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::spool::Spool;
use crate::{model::MatrixFindings, record::Exposure, suite::Marks};

/// The findings that had a say in an answerer.
#[derive(Default)]
pub struct Influences<'a> {
    /// The findings that made the importance matrix of the model's weights.
    pub matrix: Option<&'a MatrixFindings>,
    /// The findings whose labels were learned.
    pub taught: Option<&'a Marks>,
    /// What the answerer itself knows of a finding, by its id.
    pub stated: HashMap<String, Exposure>,
}

pub struct Exposures {
    by_id: HashMap<String, Exposure>,
    /// Whether the importance matrix leaves no finding that could be scored.
    pub matrix_covers_all: bool,
}

impl Exposures {
    pub fn of(spool: &Spool, influences: Influences) -> Result<Self> {
        let in_matrix = match influences.matrix {
            None | Some(MatrixFindings::None) => HashSet::new(),
            Some(MatrixFindings::Listed(marks)) => met_by(marks, spool)?,
            // Any finding may have made a matrix whose list is lost.
            Some(MatrixFindings::Unknown { .. }) => {
                spool.suite.labels.iter().map(|label| label.id.clone()).collect()
            }
        };
        let matrix_covers_all =
            !in_matrix.is_empty() && in_matrix.len() == spool.suite.labels.len();
        let taught = match influences.taught {
            Some(marks) => met_by(marks, spool)?,
            None => HashSet::new(),
        };
        let mut by_id = influences.stated;
        for id in in_matrix.into_iter().chain(taught) {
            by_id.insert(id, Exposure::Taught);
        }
        Ok(Self { by_id, matrix_covers_all })
    }

    pub fn get(&self, id: &str) -> Option<Exposure> {
        self.by_id.get(id).copied()
    }
}

/// The ids of the findings that the marks know, and of the other findings of their cases.
fn met_by(marks: &Marks, spool: &Spool) -> Result<HashSet<String>> {
    let mut are_known = Vec::new();
    spool.map_findings(|finding| marks.contains(&finding), |is_known| are_known.push(is_known))?;
    let cases = Vec::from_iter(spool.suite.labels.iter().map(|label| label.case.as_ref()));
    let mut met_cases = HashSet::new();
    for (case, is_known) in cases.iter().zip(&are_known) {
        if let (Some(case), true) = (case, is_known) {
            met_cases.insert(*case);
        }
    }
    let mut ids = HashSet::new();
    for (place, label) in spool.suite.labels.iter().enumerate() {
        if are_known[place] || cases[place].is_some_and(|case| met_cases.contains(case)) {
            ids.insert(label.id.clone());
        }
    }
    Ok(ids)
}
