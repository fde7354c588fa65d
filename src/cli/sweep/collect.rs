//! The end of a sweep: it merges each job's shards, compares the runs, and says what is not done.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::state::{self, State};
use crate::{
    analysis::Study,
    cli::{Outcome, inputs::Inputs, output::Output},
    record::{self, Manifest, Status},
    render::Page,
    report::{Printable, export::Export},
    sweep::{Sweep, local::FailedTask},
};

pub fn print(
    sweep: &Sweep,
    states: &[State],
    failed: Vec<FailedTask>,
    output: Output,
) -> Result<Outcome> {
    let mut failures = Vec::from_iter(failed.iter().map(|task| task.message.clone()));
    let mut runs = Vec::new();
    for state in states {
        let name = &state.job.name;
        let mut is_explained = failed.iter().any(|task| state.has_folder(&task.out));
        if let Err(error) = merge_shards(state) {
            failures.push(format!("{name} is not merged: {error:#}"));
            is_explained = true;
        }
        let shortfall = match Manifest::in_folder(state.job.folder())? {
            _ if state.is_stale => Some("left out, since its folder holds another run"),
            None => Some("missing"),
            Some(run) => {
                runs.push(state.job.out.as_str());
                if !state.has_its_labels(&run) {
                    failures.push(format!("{name} has older labels than the plan's suite."));
                }
                (run.status != Status::Complete).then_some("incomplete")
            }
        };
        if let Some(shortfall) = shortfall
            && !is_explained
        {
            failures.push(format!("{name} is {shortfall}."));
        }
    }

    let study = if runs.is_empty() { None } else { Some(compare(sweep, &runs)?) };
    let result =
        json!({"comparison": study.as_ref().map(Printable::to_json), "failures": failures});
    output.print(&result, || {
        let mut page = Page::default();
        page.list("Not done; the same command tries again", &failures);
        study.as_ref().map(|study| study.to_text() + "\n").unwrap_or_default() + &page.into_text()
    })?;
    Ok(Outcome::success_if(failures.is_empty()))
}

fn merge_shards(state: &State) -> Result<()> {
    let whole = state.job.folder();
    if state.tasks.len() > 1 && !state::is_complete(whole) {
        let shards = Vec::from_iter(state.tasks.iter().map(|task| task.out.as_path()));
        record::merge(&shards, whole)?;
    }
    Ok(())
}

/// Also saves the comparison as a report in the sweep's folder.
fn compare(sweep: &Sweep, runs: &[&str]) -> Result<Study> {
    let inputs = Inputs::of(runs)?;
    let study = inputs.study(&inputs.margins())?;
    let report = Path::new(&sweep.out).join("report.html");
    Export::page().save(&study, &report)?;
    eprintln!("The report is in {}", std::path::absolute(report)?.display());
    Ok(study)
}
