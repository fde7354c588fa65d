use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{Outcome, findings::Findings, output::Output};
use crate::{
    label::{self, Book, spreadsheet},
    report::{counted, intake, printable},
    suite::{Class, Finding, JoinOptions, Joiner},
};

#[derive(clap::Args)]
#[command(
    after_help = "Here --labels is the JSON Lines file that is written [default: SUITE.labels.jsonl]."
)]
pub struct Arguments {
    /// The miss rate, in percent, that the labels should be able to support
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0, value_parser = percent)]
    max_miss: f64,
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
    output: Output,
    #[command(flatten)]
    findings: Findings,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number =
        text.trim_end_matches('%').parse().ok().filter(|number| (0.001..100.0).contains(number));
    number.ok_or("give a percentage from 0.001 to below 100")
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let Arguments { mut findings, seed, output, .. } = arguments;
    let path = findings.labels.labels.take().or_else(|| default_labels_file(&findings.paths));
    let path = path.context("give --labels FILE, where the labels are to be saved")?;
    let sheet = arguments.import.map(|file| findings.labels.join(file));
    let mut selection = findings.into_selection(seed);
    if arguments.export.is_some() && path.exists() {
        selection.labels = Some(JoinOptions { file: path.clone(), ..JoinOptions::default() });
    }
    let mut all = Vec::new();
    let selected = selection.for_each(|finding| {
        all.push(finding);
        Ok(())
    })?;
    eprint!("{}", intake::to_text(&selected));
    ensure!(!all.is_empty(), "there are no findings to label");

    if let Some(file) = arguments.export {
        let rows = spreadsheet::export(all, seed, &file)?;
        let text = || {
            format!(
                "{} in {}. Fill in TP, Inc or FP, save as CSV, and bring it back with --import.\n",
                counted(rows, "finding"),
                file.display()
            )
        };
        return output
            .print(&json!({"file": file.to_string_lossy(), "rows": rows}), text)
            .map(|()| Outcome::Success);
    }
    let mut book = Book::open(all, &path, seed)?;
    let summary = match sheet {
        Some(sheet) => import(&mut book, &sheet)?,
        None => label::interact(&mut book, arguments.max_miss)?,
    };
    let [tp, inc, fp] = Class::ALL.map(|class| book.count(class));
    let result = json!({"file": path.to_string_lossy(), "cases": book.cases.len(), "labelled": {"TP": tp, "Inc": inc, "FP": fp}});
    let next = if path.exists() {
        format!("Give `--labels {}` to import, run or score.\n", path.display())
    } else {
        String::new()
    };
    output.print(&result, || summary + &next).map(|()| Outcome::Success)
}

fn default_labels_file(paths: &[PathBuf]) -> Option<PathBuf> {
    let [only] = paths else { return None };
    (only != Path::new("-") && !only.is_dir()).then(|| only.with_extension("labels.jsonl"))
}

fn import(book: &mut Book, sheet: &JoinOptions) -> Result<String> {
    let mut joiner = Joiner::open(sheet)?;
    let mut changes: Vec<(usize, usize, Finding)> = Vec::new();
    for (case, findings) in book.cases.iter().map(|case| &case.findings).enumerate() {
        for (member, before) in findings.iter().enumerate() {
            let mut after = before.clone();
            joiner.apply(&mut after);
            let is_changed = (after.label.class, after.label.priority)
                != (before.label.class, before.label.priority);
            changes.extend(is_changed.then_some((case, member, after)));
        }
    }
    intake::join_lines(&joiner.finish()).iter().for_each(|line| eprintln!("{}", printable(line)));
    for (case, member, after) in &changes {
        book.cases[*case].findings[*member].label.priority = after.label.priority;
        book.set(*case, &[*member], after.label.class, false);
    }
    book.save()?;
    Ok(format!("{} new or changed\n", counted(changes.len(), "label")))
}
