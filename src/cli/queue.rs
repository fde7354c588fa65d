//! What `score` and `label` do with a ledger or a run: they list its incidents, and save labels in it.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    Outcome,
    destination::OutFile,
    output::{Lines, Output},
};
use crate::{
    analysis::queue::{self, Backlog},
    decision::Reopening,
    import::{JoinOptions, Joiner},
    label::incidents,
    ledger::{Labelled, Ledger},
    machine::files,
    policy::recorded,
    record::{Destination, StoredRun},
    render::Page,
    report::{intake, ledger::LedgerSummary},
    text::{counted, printable},
};

/// Returns a run with a file's labels. If they are saved, they are also checked against the run's policy.
pub fn relabel(folder: &Path, labels: &JoinOptions, save: bool) -> Result<(StoredRun, Reopening)> {
    if queue::answers_in(labels)?.is_some() {
        ensure!(
            save,
            "{} answers incidents, and such answers can only be saved",
            labels.file.display()
        );
        let labelled = Backlog::open(folder)?.answer_from(labels)?.unwrap_or_default();
        return Ok((StoredRun::read(folder)?, labelled.reopening));
    }
    let mut joiner = Joiner::open(labels)?;
    let run = StoredRun::read_with(folder, |finding| _ = joiner.apply(finding))?;
    let report = joiner.finish();
    intake::join_lines(&report).iter().for_each(|line| eprintln!("{}", printable(line)));
    ensure!(report.joined > 0, "no label of {} joins a finding of the run", report.file);
    let name = labels.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let reopening = if save {
        recorded::weigh_labels(&run, &queue::from_file(labels))?
    } else {
        Reopening::default()
    };
    if save && files::ensure_unsigned(&folder.join("labels")).is_err() {
        eprintln!(
            "{} is signed, so it is scored with these labels and they are not saved in it",
            folder.display()
        );
    } else if save && Destination::lock(folder)?.save_labels(&run, name)? {
        eprintln!(
            "The labels are saved in {} as its newest; the earlier ones are kept",
            folder.display()
        );
    }
    Ok((run, reopening))
}

/// Saves the labels of a file, which names incidents or single alerts.
fn take_labels(backlog: &Backlog, labels: &JoinOptions) -> Result<Labelled> {
    if let Some(labelled) = backlog.answer_from(labels)? {
        return Ok(labelled);
    }
    match backlog {
        Backlog::Ledger(ledger) => {
            let (labelled, report) = queue::join_to_ledger(ledger, labels)?;
            for line in intake::join_lines(&report) {
                eprintln!("{}", printable(&line));
            }
            Ok(labelled)
        }
        Backlog::Run(before) => {
            let (run, reopening) = relabel(&before.path, labels, true)?;
            let pairs = before.suite.labels.iter().zip(&run.suite.labels);
            let labels_added = pairs.filter(|(before, now)| before.class != now.class).count();
            Ok(Labelled { labels_added, own_closures: 0, reopening })
        }
    }
}

pub fn score_ledger(path: &Path, labels: Option<&JoinOptions>, output: Output) -> Result<Outcome> {
    let backlog = Backlog::open(path)?;
    let labelled = labels.map(|labels| take_labels(&backlog, labels)).transpose()?;
    let holds = labelled.as_ref().is_none_or(|labelled| labelled.reopening.is_empty());
    let account = Ledger::open(path)?.account(None)?;
    output.show(&LedgerSummary {
        name: path.display().to_string(),
        account,
        incidents: backlog.unanswered()?,
        labelled,
    })?;
    Ok(Outcome::success_if(holds))
}

/// A ledger's queue is what is still to do. A run's has its answered incidents too.
pub fn print(path: &Path) -> Result<Outcome> {
    let backlog = Backlog::open(path)?;
    let incidents = match backlog {
        Backlog::Ledger(_) => backlog.unanswered()?,
        Backlog::Run(_) => backlog.incidents()?,
    };
    let mut lines = Lines::new();
    for incident in &incidents {
        lines.print(incident)?;
    }
    lines.finish().map(|()| Outcome::Success)
}

pub fn export(path: &Path, out: OutFile, output: Output) -> Result<Outcome> {
    let backlog = Backlog::open(path)?;
    let sheet = out.path.clone();
    let mut count = 0;
    out.write(|file| {
        count = incidents::export(&backlog, file).map_err(std::io::Error::other)?;
        Ok(())
    })?;
    output.print(&json!({"file": sheet.to_string_lossy(), "incidents": count}), || {
        let mut page = Page::default();
        page.paragraph(&format!(
            "{} in {}. Fill in TP, Inc or FP for an incident or for one of its rules, save as CSV, and bring it back with --import.",
            counted(count, "incident"),
            sheet.display()
        ));
        page.into_text()
    })?;
    Ok(Outcome::Success)
}

/// Takes answers from a sheet, or else from the terminal.
pub fn label(path: &Path, sheet: Option<&JoinOptions>, output: Output) -> Result<Outcome> {
    let backlog = Backlog::open(path)?;
    let mut page = Page::default();
    let labelled = match sheet {
        Some(sheet) => take_labels(&backlog, sheet)?,
        None => {
            let (labelled, progress) = incidents::answer_in_terminal(&backlog)?;
            page.paragraph(&progress);
            labelled
        }
    };
    if labelled.labels_added == 0 {
        page.paragraph("No label is new or changed.");
    }
    labelled.write(&mut page);
    output.print(&labelled, || page.into_text())?;
    Ok(Outcome::success_if(labelled.reopening.is_empty()))
}
