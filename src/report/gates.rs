//! Requirements that a pipeline sets, and whether they hold.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{Page, row};
use crate::score::{Check, Extremes, Key, Met, Requirement};

#[derive(Serialize)]
pub struct Gates {
    pub passed: bool,
    on_bound: bool,
    checks: Vec<Check>,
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

    pub fn write(&self, page: &mut Page) {
        page.caption(&format!(
            "{}, in the worst case of any failed answers and weights",
            outcome(self.passed, self.on_bound)
        ));
        let mut rows = vec![row!["", "estimate", "one-sided 95% bound", ""]];
        rows.extend(self.checks.iter().map(|check| {
            row![
                check.requirement,
                precise(check.estimate),
                precise(check.bound),
                in_words(check.standing)
            ]
        }));
        page.table("<>><", &rows);
    }
}

pub fn outcome(passed: bool, on_bound: bool) -> String {
    format!(
        "Gates {} on the {}",
        if passed { "passed" } else { "FAILED" },
        if on_bound { "bound" } else { "estimate" }
    )
}

/// With one decimal, 5.04 would seem to meet a limit of 5.
pub fn precise(number: Option<f64>) -> String {
    number
        .map_or_else(|| "none".to_owned(), |number| format!("{number:.2}").replace("-0.00", "0.00"))
}

pub fn in_words(standing: Met) -> &'static str {
    match standing {
        Met::OnBound => "met on the bound",
        Met::OnEstimate => "met on the estimate only",
        Met::No => "not met",
    }
}

pub fn ensure_representative(
    is_representative: bool,
    labelled: usize,
    findings: usize,
) -> Result<()> {
    ensure!(
        is_representative,
        "only {labelled} of {findings} findings have a label, and those are not known to be a random \
         draw, so missed threats may hide among the rest. Label the rest or, if they were drawn at \
         random, record that with `airgauge score RUN --labels FILE --drawn-at-random`"
    );
    Ok(())
}
