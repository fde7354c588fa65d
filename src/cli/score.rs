use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{
    Outcome,
    findings::Labels,
    output::{Lines, Output},
};
use crate::{
    record::{Destination, Prices, Record, StoredRun},
    report::{Summary, intake, printable},
    suite::{self, JoinOptions, Joiner},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run directory. With --labels, those are joined to its findings and saved in it
    #[arg(required_unless_present = "verdicts", conflicts_with = "verdicts")]
    run: Option<PathBuf>,
    /// Verdicts from elsewhere: JSON Lines with "id" and "verdict"
    #[arg(long, value_name = "FILE", requires = "labels", conflicts_with_all = ["join_on", "label_column", "rule_cwe", "Prices"])]
    verdicts: Option<PathBuf>,
    /// Score the run with --labels, and leave it as it is
    #[arg(long, requires = "labels", requires = "run")]
    no_save: bool,
    /// Print, as JSON Lines, the answers for each original finding, merged duplicates included
    #[arg(long, requires = "run", conflicts_with = "labels")]
    per_finding: bool,
    /// Seeds the bootstrap behind the intervals
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    prices: Prices,
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let Arguments { run, verdicts, labels, seed, output, prices, .. } = arguments;
    let summary = match (run, labels.labels.clone(), verdicts) {
        (Some(run), ..) if arguments.per_finding => return print_per_finding(&run),
        (Some(run), None, _) => Summary::of_run(StoredRun::read(&run)?, seed, prices)?,
        (Some(run), Some(file), _) => {
            Summary::of_run(relabel(&run, &labels.join(file), !arguments.no_save)?, seed, prices)?
        }
        (None, Some(file), Some(verdicts)) => Summary::of_answers(
            &suite::read_labels_with(&file, &labels.words())?,
            suite::read_verdicts(verdicts)?,
            seed,
        )?,
        _ => bail!("give a run directory, or --labels and --verdicts"),
    };
    output.print(&summary, || summary.to_text())?;
    Ok(Outcome::success_if(summary.complete))
}

fn relabel(folder: &Path, labels: &JoinOptions, save: bool) -> Result<StoredRun> {
    let mut joiner = Joiner::open(labels)?;
    let run = StoredRun::read_with(folder, |finding| joiner.apply(finding))?;
    let report = joiner.finish();
    intake::join_lines(&report).iter().for_each(|line| eprintln!("{}", printable(line)));
    ensure!(report.joined > 0, "no label of {} joins a finding of the run", report.file);
    let name = labels.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if save && Destination::lock(folder)?.save_labels(&run, name)? {
        eprintln!(
            "The labels are saved in {} as its newest; the earlier ones are kept",
            folder.display()
        );
    }
    Ok(run)
}

fn print_per_finding(folder: &Path) -> Result<Outcome> {
    let mut originals = Vec::new();
    let run = StoredRun::read_with(folder, |finding| {
        let each = finding
            .originals()
            .map(|(id, source)| (id.to_owned(), source.cloned(), finding.label.id.clone()));
        originals.extend(each);
    })?;
    let records: HashMap<_, _> =
        run.records.iter().map(|record| ((record.id.as_str(), record.repeat), record)).collect();
    let unanswered = Record { error: Some("not answered yet".to_owned()), ..Record::default() };
    let (mut lines, mut complete) = (Lines::new(), true);
    for (id, source, judged_as) in &originals {
        for repeat in 1..=run.manifest.identity.settings.repeats {
            let Record { verdict, error, confidence, priority, reason, .. } =
                records.get(&(judged_as.as_str(), repeat)).copied().unwrap_or(&unanswered);
            complete &= verdict.is_some();
            lines.print(&json!({
                "id": id, "repeat": repeat, "verdict": verdict, "error": error, "confidence": confidence,
                "priority": priority, "reason": reason, "judged_as": judged_as, "source": source,
            }))?;
        }
    }
    lines.finish().map(|()| Outcome::success_if(complete))
}
