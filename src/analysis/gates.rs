//! Checks the requirements that a pipeline sets on a run's metrics.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::score::{Check, Extremes, Key, Met, Requirement};

#[derive(Serialize)]
pub struct Gates {
    pub passed: bool,
    pub on_bound: bool,
    pub checks: Vec<Check>,
}

impl Gates {
    pub fn new(
        requirements: &[Requirement],
        metrics: &BTreeMap<Key, Extremes>,
        on_bound: bool,
    ) -> Self {
        let checks: Vec<_> =
            requirements.iter().map(|requirement| requirement.check(metrics)).collect();
        let least = if on_bound { Met::OnBound } else { Met::OnEstimate };
        Self { passed: checks.iter().all(|check| check.standing >= least), on_bound, checks }
    }
}
