use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{
    Outcome,
    criteria::Risk,
    destination::{Force, Kind},
    findings::Findings,
    output::Output,
};
use crate::{
    import::{JoinOptions, Joiner, Selection},
    label::{self, Book, Deck, Pile, spreadsheet},
    policy::{Draw, SpotChecked},
    read::{Error, exists},
    record::{
        StoredRun, Task,
        audit::{AuditRun, JUDGEMENTS},
    },
    report::intake,
    suite::{self, Class, Finding, Words},
    text::{counted, printable},
};

const SPOT_CHECK_LABELS: &str = "spot-check.labels.jsonl";

#[derive(clap::Args)]
#[command(
    after_help = "Here --labels is the JSON Lines file that is written [default: SUITE.labels.jsonl].\n\
        Where SUITE is an audit's run, its unmatched reports are marked real, false or out of scope."
)]
pub struct Arguments {
    #[command(flatten)]
    risk: Risk,
    /// SUITE is a run: label a random draw of --sample cases from what a policy closes, and bound the share of TP and Inc there
    #[arg(long, conflicts_with_all = ["dedupe", "min_level", "sample_seed"])]
    spot_check: bool,
    /// The policy to check [default: the one that the run was made with, or else its FP verdicts]
    #[arg(long, value_name = "FILE", requires = "spot_check")]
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

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let Arguments { mut findings, seed, risk, output, spot_check, .. } = arguments;
    let audit = Some(&findings.paths[0])
        .filter(|path| StoredRun::task_in(path) == Some(Task::Audit))
        .cloned();
    let words = if audit.is_some() { Words::AUDIT } else { Words::TRIAGE };
    let default = match &audit {
        Some(run) => {
            ensure!(
                findings.paths.len() == 1 && findings.labels.labels.is_none() && !spot_check,
                "an audit is labelled alone, with no --labels or --spot-check"
            );
            Some(run.join(JUDGEMENTS))
        }
        None if spot_check => Some(findings.paths[0].join(SPOT_CHECK_LABELS)),
        None => default_labels_file(&findings.paths),
    };
    let path = findings
        .labels
        .labels
        .take()
        .or(default)
        .context("give --labels FILE, where the labels are to be saved")?;
    let mut sheet = arguments.import.map(|file| findings.labels.join(file));
    sheet.iter_mut().for_each(|sheet| sheet.label_map.0.extend(words.map().0));
    let selection = findings.into_selection(seed);
    let checked = spot_check
        .then(|| SpotChecked::open(&selection.paths[0], arguments.policy.as_deref()))
        .transpose()?;
    let export = arguments
        .export
        .map(|file| arguments.force.claim(&file, Kind::NEW_FILE, []))
        .transpose()?;
    let (draw, deck) = match &selection.paths[..] {
        [run] if audit.is_some() => {
            let unmatched = label::reports::unmatched(&AuditRun::new(StoredRun::read(run)?)?);
            ensure!(!unmatched.is_empty(), "{} has no unmatched report", run.display());
            (None, Deck::of(unmatched, seed)?)
        }
        [run] if let Some(checked) = &checked => {
            let (closed, closed_by) = (checked.closed_findings()?, checked.closed_by());
            ensure!(!closed.is_empty(), "{closed_by} closes no finding of {}", run.display());
            let closed_findings = closed.iter().map(|finding| finding.originals().count()).sum();
            let (mut deck, promise) = (Deck::of(closed, seed)?, risk.among(1));
            let draw =
                Draw { closed_by, closed_findings, closed_cases: deck.cases.len(), seed, promise };
            deck.cases
                .truncate(selection.sample.map_or(promise.cases_needed(0), suite::Draw::size));
            (Some(draw), deck)
        }
        _ if spot_check => bail!("--spot-check takes one run"),
        _ => (None, read_all(&selection, seed)?),
    };
    if let Some(out) = export {
        let join =
            JoinOptions { file: path.clone(), label_map: words.map(), ..JoinOptions::default() };
        let mut saved = exists(&path)?.then(|| Joiner::open(&join)).transpose()?;
        let correct =
            |finding: &mut Finding| saved.iter_mut().for_each(|saved| _ = saved.apply(finding));
        let (file, rows) = (out.path.clone(), deck.members().count());
        out.write(|sheet| spreadsheet::export(&deck, words, correct, sheet))?;
        let [tp, inc, fp] = words.names;
        let text = || {
            format!(
                "{} in {}. Fill in {tp}, {inc} or {fp}, save as CSV, and bring it back with --import.\n",
                counted(rows, "finding"),
                file.display()
            )
        };
        return output
            .print(&json!({"file": file.to_string_lossy(), "rows": rows}), text)
            .map(|()| Outcome::Success);
    }
    let mut book = Book::open(deck, &path, words)?;
    book.stands_for_all = draw.is_none() && audit.is_none();
    if let Some((draw, checked)) = draw.zip(checked) {
        match sheet {
            Some(sheet) => eprint!("{}", import(&mut book, &sheet)?),
            None if book.deck.cases.iter().any(|case| case.is_open())
                && io::stdout().is_terminal() =>
            {
                drop(label::interact(&mut book, |book| {
                    Ok(draw.result(&book.worst_labels()).status())
                })?)
            }
            None => {}
        }
        let mut result = draw.result(&book.worst_labels());
        let labels =
            book.deck.cases.iter().flat_map(|case| &case.findings).map(|finding| &finding.label);
        result.disproof = checked.weigh(
            &result,
            labels.filter_map(|label| Some((&*label.id, label.class?))).collect(),
        )?;
        return output
            .print(&result, || result.to_text())
            .map(|()| Outcome::success_if(result.within_max_miss && result.disproof.is_none()));
    }
    let summary = match sheet {
        Some(sheet) => import(&mut book, &sheet)?,
        None if audit.is_some() => label::interact(&mut book, |_| {
            Ok("Is there a flaw of this type at this place?".to_owned())
        })?,
        None => label::interact(&mut book, |book| label::threats_needed(book, risk.among(1)))?,
    };
    let labelled = BTreeMap::from(Class::ALL.map(|class| (words.name(class), book.count(class))));
    let result = json!({"file": path.to_string_lossy(), "cases": book.deck.cases.len(), "labelled": labelled});
    let next = match audit {
        _ if !path.exists() => String::new(),
        Some(run) => format!("`airgauge score {}` now uses them.\n", run.display()),
        None => format!("Give `--labels {}` to import, run or score.\n", path.display()),
    };
    output.print(&result, || summary + &next).map(|()| Outcome::Success)
}

fn read_all(selection: &Selection, seed: u64) -> Result<Deck> {
    let no_room = |error| Error::in_file(&std::env::temp_dir(), error);
    let mut pile = Pile::new().map_err(no_room)?;
    let selected = selection.for_each(|finding| pile.add(finding).map_err(no_room))?;
    eprint!("{}", intake::to_text(&selected));
    ensure!(selected.kept > 0, "there are no findings to label");
    Ok(pile.shuffled(seed))
}

fn default_labels_file(paths: &[PathBuf]) -> Option<PathBuf> {
    let [only] = paths else { return None };
    (only != Path::new("-") && !only.is_dir()).then(|| only.with_extension("labels.jsonl"))
}

fn import(book: &mut Book, sheet: &JoinOptions) -> Result<String> {
    let mut joiner = Joiner::open(sheet)?;
    let mut changes = Vec::new();
    for (case, members) in book.deck.cases.iter().map(|case| &case.findings).enumerate() {
        for (place, member) in members.iter().enumerate() {
            let mut finding = book.deck.finding(member)?;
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
        book.deck.cases[case].findings[place].label.priority = priority;
        book.set(case, &[place], class, false);
    }
    book.save()?;
    Ok(format!("{} new or changed\n", counted(changes.len(), "label")))
}
