//! `label`: labels findings, what a policy closes, or an audit's reports, in the terminal or by a sheet.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Outcome,
    destination::{Force, Kind, OutFile},
    flags::{
        criteria::Risk,
        findings::Findings,
        table::{self, Given},
    },
    output::Output,
    queue,
};
use crate::{
    import::{JoinOptions, Joiner, Selection},
    label::{self, LabelsFile, Queue, QueueBuilder, spreadsheet},
    ledger::Ledger,
    policy::{Draw, SpotChecked, recorded::SPOT_CHECK_LABELS},
    read::{Error, exists},
    record::{
        StoredRun, Task,
        audit::{AuditRun, JUDGEMENTS},
    },
    report::intake,
    score::Promise,
    suite::{self, Class, ClassNames, Finding},
    text::{counted, printable},
};

#[derive(clap::Args)]
#[command(
    after_help = "Here --labels is the JSON Lines file that is written [default: SUITE.labels.jsonl].\n\
        Where SUITE is a ledger or a run, its incidents are labelled, and the labels are saved in it.\n\
        Where SUITE is an audit's run, its unmatched reports are marked real, false or out of scope."
)]
pub struct Arguments {
    #[command(flatten)]
    risk: Risk,
    /// SUITE is a run: label a draw of --sample cases from what a policy closes, to check that policy
    #[arg(long)]
    spot_check: bool,
    /// The policy to check [default: the one that the run was made with, or else its FP verdicts]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Write the findings and their labels to a new CSV file, for a spreadsheet
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Take the labels of a sheet into the labels file
    #[arg(long, value_name = "FILE", conflicts_with = "export")]
    import: Option<PathBuf>,
    /// Decides the order, and the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    findings: Findings,
}

/// What is to be labelled.
enum Subject {
    Findings,
    /// A draw of what a policy closes in a run.
    SpotCheck {
        checked: Box<SpotChecked>,
        draw: Draw,
    },
    /// The unmatched reports of the audit in this folder.
    Audit(PathBuf),
}

pub fn execute(arguments: Arguments, given: &Given) -> Result<Outcome> {
    let Arguments { mut findings, seed, risk, output, spot_check, .. } = arguments;
    let first_path = findings.paths[0].clone();
    let is_audit = StoredRun::task_in(&first_path) == Some(Task::Audit);
    let has_queue =
        Ledger::is_in(&first_path) || StoredRun::task_in(&first_path) == Some(Task::Triage);
    if has_queue && !spot_check {
        given.check(&table::LABEL_QUEUE)?;
        ensure!(findings.paths.len() == 1, "a ledger or a run is labelled alone");
        if let Some(sheet) = &arguments.export {
            return queue::export(
                &first_path,
                arguments.force.claim(sheet, Kind::NEW_FILE, [])?,
                output,
            );
        }
        let sheet = arguments.import.map(|sheet| findings.labels.join(sheet)).transpose()?;
        return queue::label(&first_path, sheet.as_ref(), output);
    }
    let by_sheet = arguments.export.is_some() || arguments.import.is_some();
    let (usage, words, default_file) = if is_audit {
        (&table::LABEL_AUDIT, ClassNames::AUDIT, Some(first_path.join(JUDGEMENTS)))
    } else if spot_check {
        (&table::SPOT_CHECK, ClassNames::TRIAGE, Some(first_path.join(SPOT_CHECK_LABELS)))
    } else {
        let usage = if by_sheet { &table::LABEL_BY_SHEET } else { &table::LABEL_IN_TERMINAL };
        (usage, ClassNames::TRIAGE, default_labels_file(&findings.paths))
    };
    given.check(usage)?;
    ensure!(findings.paths.len() == 1 || !is_audit, "an audit is labelled alone");
    ensure!(findings.paths.len() == 1 || !spot_check, "--spot-check takes one run");

    // Here the labels are written, and so must not be joined to the findings as they are read.
    let file = findings.labels.labels.take().or(default_file);
    let file = file.context("give --labels FILE, where the labels are to be saved")?;
    let mut sheet = arguments.import.map(|sheet| findings.labels.join(sheet)).transpose()?;
    if let Some(sheet) = &mut sheet {
        sheet.label_map.0.extend(words.map().0);
    }
    let selection = findings.into_selection(seed, None)?;
    let export =
        arguments.export.map(|out| arguments.force.claim(&out, Kind::NEW_FILE, [])).transpose()?;
    let promise = risk.among(1);
    let (subject, queue) = if is_audit {
        let queue = unmatched_reports(&first_path, seed)?;
        (Subject::Audit(first_path), queue)
    } else if spot_check {
        draw_closed(&selection, arguments.policy.as_deref(), promise, seed)?
    } else {
        (Subject::Findings, read_all(&selection, seed)?)
    };
    if let Some(out) = export {
        return export_sheet(&queue, &file, words, out, output);
    }

    let mut labels_file = LabelsFile::open(queue, &file, words)?;
    labels_file.stands_for_all = matches!(subject, Subject::Findings);
    if let Subject::SpotCheck { checked, draw } = subject {
        return check_spots(&mut labels_file, *checked, &draw, sheet.as_ref(), output);
    }
    let summary = match &sheet {
        Some(sheet) => import(&mut labels_file, sheet)?,
        None if is_audit => label::interact(&mut labels_file, |_| {
            Ok("Is there a flaw of this type at this place?".to_owned())
        })?,
        None => label::interact(&mut labels_file, |labels_file| {
            label::threats_needed(labels_file, promise)
        })?,
    };
    let labelled =
        BTreeMap::from(Class::ALL.map(|class| (words.name(class), labels_file.count(class))));
    let result = json!({"file": file.to_string_lossy(), "cases": labels_file.queue.cases.len(), "labelled": labelled});
    let next_step = match subject {
        _ if !file.exists() => String::new(),
        Subject::Audit(run) => format!("`airgauge score {}` now uses them.\n", run.display()),
        _ => format!("Give `--labels {}` to import, run or score.\n", file.display()),
    };
    output.print(&result, || summary + &next_step)?;
    Ok(Outcome::Success)
}

fn unmatched_reports(run: &Path, seed: u64) -> Result<Queue> {
    let unmatched = label::reports::unmatched(&AuditRun::new(StoredRun::read(run)?)?);
    ensure!(!unmatched.is_empty(), "{} has no unmatched report", run.display());
    Queue::of(unmatched, seed)
}

/// Draws as many closed cases as the user asks for, or else as the promise needs.
fn draw_closed(
    selection: &Selection,
    policy: Option<&Path>,
    promise: Promise,
    seed: u64,
) -> Result<(Subject, Queue)> {
    let run = &selection.paths[0];
    let (checked, closed) = SpotChecked::open(run, policy)?;
    let closed_by = checked.closed_by();
    ensure!(!closed.is_empty(), "{closed_by} closes no finding of {}", run.display());
    let closed_findings = closed.iter().map(|finding| finding.originals().count()).sum();
    let mut queue = Queue::of(closed, seed)?;
    let closed_cases = queue.cases.len();
    let size = selection.sample.map_or(promise.cases_needed(0), suite::Draw::size);
    let patterns = checked.draw(&mut queue.cases, size, |case| {
        case.findings.iter().map(|member| &*member.label.id).collect()
    });
    let draw = Draw { closed_by, closed_findings, closed_cases, seed, patterns, promise };
    Ok((Subject::SpotCheck { checked: Box::new(checked), draw }, queue))
}

/// The sheet shows the labels that are saved in `file` already.
fn export_sheet(
    queue: &Queue,
    file: &Path,
    words: ClassNames,
    out: OutFile,
    output: Output,
) -> Result<Outcome> {
    let mut saved = None;
    if exists(file)? {
        let join =
            JoinOptions { file: file.to_owned(), label_map: words.map(), ..JoinOptions::default() };
        saved = Some(Joiner::open(&join)?);
    }
    let correct = |finding: &mut Finding| {
        if let Some(saved) = &mut saved {
            saved.apply(finding);
        }
    };
    let sheet_path = out.path.clone();
    let rows = queue.members().count();
    out.write(|sheet| spreadsheet::export(queue, words, correct, sheet))?;
    let [tp, inc, fp] = words.names;
    output.print(&json!({"file": sheet_path.to_string_lossy(), "rows": rows}), || {
        format!(
            "{} in {}. Fill in {tp}, {inc} or {fp}, save as CSV, and bring it back with --import.\n",
            counted(rows, "finding"),
            sheet_path.display()
        )
    })?;
    Ok(Outcome::Success)
}

/// Takes more labels from a sheet or the terminal, if there is either, and prints the bound that all give.
fn check_spots(
    labels_file: &mut LabelsFile,
    checked: SpotChecked,
    draw: &Draw,
    sheet: Option<&JoinOptions>,
    output: Output,
) -> Result<Outcome> {
    if let Some(sheet) = sheet {
        eprint!("{}", import(labels_file, sheet)?);
    } else if labels_file.queue.cases.iter().any(|case| case.is_open())
        && io::stdout().is_terminal()
    {
        label::interact(labels_file, |labels_file| {
            Ok(draw.result(&labels_file.worst_labels()).status())
        })?;
    }
    let mut result = draw.result(&labels_file.worst_labels());
    let labels = labels_file
        .queue
        .cases
        .iter()
        .flat_map(|case| &case.findings)
        .map(|finding| &finding.label);
    let classes = labels.filter_map(|label| Some((&*label.id, label.class?))).collect();
    result.disproof = checked.weigh(&result, classes)?;
    output.print(&result, || result.to_text())?;
    Ok(Outcome::success_if(result.within_max_miss && result.disproof.is_none()))
}

fn read_all(selection: &Selection, seed: u64) -> Result<Queue> {
    let no_room = |error| Error::in_file(&std::env::temp_dir(), error);
    let mut builder = QueueBuilder::new().map_err(no_room)?;
    let selected = selection.for_each(|finding| builder.add(finding).map_err(no_room))?;
    eprint!("{}", intake::to_text(&selected));
    ensure!(selected.kept > 0, "there are no findings to label");
    Ok(builder.shuffled(seed))
}

fn default_labels_file(paths: &[PathBuf]) -> Option<PathBuf> {
    let [only] = paths else { return None };
    (only != Path::new("-") && !only.is_dir()).then(|| only.with_extension("labels.jsonl"))
}

fn import(labels_file: &mut LabelsFile, sheet: &JoinOptions) -> Result<String> {
    let mut joiner = Joiner::open(sheet)?;
    let mut changes = Vec::new();
    for (case, members) in labels_file.queue.cases.iter().map(|case| &case.findings).enumerate() {
        for (place, member) in members.iter().enumerate() {
            let mut finding = labels_file.queue.finding(member)?;
            joiner.apply(&mut finding);
            let [before, after] =
                [&member.label, &finding.label].map(|label| (label.class, label.priority));
            changes.extend((before != after).then_some((case, place, after)));
        }
    }
    let report = joiner.finish();
    intake::join_lines(&report).iter().for_each(|line| eprintln!("{}", printable(line)));
    report.ensure_matched()?;
    for &(case, place, (class, priority)) in &changes {
        labels_file.queue.cases[case].findings[place].label.priority = priority;
        labels_file.set(case, &[place], class, false);
    }
    labels_file.save()?;
    Ok(format!("{} new or changed\n", counted(changes.len(), "label")))
}
