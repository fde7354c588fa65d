use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{
    Outcome,
    audit::Truth,
    criteria::{Gates, Scoring},
    findings::Labels,
    output::{Lines, Output},
    prices::PriceFlags,
};
use crate::{
    analysis::{Summary, audit::AuditSummary},
    import::{JoinOptions, Joiner},
    machine::files,
    policy::{Applied, Policy},
    record::{Destination, Prices, Record, StoredRun, Task, Verdict},
    report::intake,
    suite,
    text::printable,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A run directory. With --labels, those are joined to its findings and saved in it
    #[arg(required_unless_present_any = ["verdicts", "reports"], conflicts_with_all = ["verdicts", "reports"])]
    run: Option<PathBuf>,
    /// Verdicts from elsewhere: JSON Lines with "id" and "verdict"
    #[arg(long, value_name = "FILE", requires = "labels", conflicts_with_all = ["join_on", "label_column", "rule_cwe", "PriceFlags"])]
    verdicts: Option<PathBuf>,
    /// Audits from elsewhere: a tool's SARIF, or JSON Lines with "config", "task", "repetition" and "findings"
    #[arg(long, value_name = "FILE", conflicts_with_all = ["verdicts", "labels", "criteria", "PriceFlags"])]
    reports: Option<PathBuf>,
    /// The audit of an earlier commit, to tell what is new, known and fixed. Its judgements are saved in the run
    #[arg(long, value_name = "RUN", requires = "run", help_heading = "Audits")]
    baseline: Option<PathBuf>,
    /// Score the run with --labels or --baseline, and leave it as it is
    #[arg(long, requires = "run")]
    no_save: bool,
    /// Print, as JSON Lines, the answers for each original finding, merged duplicates included
    #[arg(long, requires = "run", conflicts_with_all = ["labels", "require"])]
    per_finding: bool,
    /// Say what a policy of `airgauge calibrate` does to the run; with --per-finding, to each finding
    #[arg(long, value_name = "FILE", requires = "run")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    scoring: Scoring,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    prices: PriceFlags,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    truth: Truth,
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let Arguments { run, verdicts, labels, scoring, output, gates, truth, .. } = arguments;
    let prices = Prices::from(arguments.prices);
    if let Some(reports) = &arguments.reports {
        let (requirements, mut summary) =
            (gates.requirements()?, truth.summarise_file(reports, scoring.seed)?);
        summary.require(&requirements);
        return print_audits(&summary, output);
    }
    if let Some(folder) =
        run.as_ref().filter(|folder| StoredRun::task_in(folder) == Some(Task::Audit))
    {
        let for_triage =
            labels.labels.is_some() || arguments.per_finding || arguments.policy.is_some();
        ensure!(
            !for_triage,
            "{} is an audit; --labels, --per-finding and --policy are for triage",
            folder.display()
        );
        let (requirements, runs) =
            (gates.requirements()?, vec![(StoredRun::read(folder)?, prices)]);
        let mut summary =
            truth.summarise(runs, arguments.baseline.as_deref(), scoring.seed)?.remove(0);
        if !arguments.no_save {
            summary.runs[0].save_judgements()?;
        }
        summary.require(&requirements);
        return print_audits(&summary, output);
    }
    ensure!(!truth.is_given(), "--reference and --sast are for an audit's run, or for --reports");
    ensure!(
        arguments.baseline.is_none(),
        "--baseline here is for audits; for triage, use `airgauge compare --baseline`"
    );
    let requirements = gates.requirements()?;
    let options = scoring.options()?;
    let mut policy = arguments.policy.as_deref().map(Policy::read).transpose()?;
    let mut summary = match (run, labels.labels.clone(), verdicts) {
        (Some(folder), ..) if arguments.per_finding && policy.is_none() => {
            return print_per_finding(&folder);
        }
        (Some(folder), file, _) => {
            let run = match file {
                Some(file) => relabel(&folder, &labels.join(file), !arguments.no_save)?,
                None => StoredRun::read(&folder)?,
            };
            let mut summary = Summary::of_run(&run, options, prices)?;
            if let Some(policy) = &mut policy {
                summary.policy = Some(if arguments.no_save {
                    policy.apply(&run)?
                } else {
                    policy.apply_and_record(&run)?
                });
            }
            if let Some(applied) = summary.policy.as_ref().filter(|_| arguments.per_finding) {
                return print_decisions(applied)
                    .map(|()| Outcome::success_if(summary.is_success()));
            }
            summary
        }
        (None, Some(file), Some(verdicts)) => {
            Summary::of_answers(&labels.read(&file)?, suite::read_verdicts(verdicts)?, options)?
        }
        _ => bail!("give a run directory, or --labels and --verdicts"),
    };
    summary.require(&requirements, gates.judging.is_on_bound())?;
    output.show(&summary)?;
    Ok(Outcome::success_if(summary.is_success()))
}

pub fn print_audits(summary: &AuditSummary, output: Output) -> Result<Outcome> {
    output.show(summary).map(|()| Outcome::success_if(summary.is_success()))
}

fn print_decisions(applied: &Applied) -> Result<()> {
    applied
        .void
        .iter()
        .for_each(|cause| eprintln!("The policy closes nothing. {}.", printable(cause)));
    applied.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    let mut lines = Lines::new();
    applied.decisions.iter().try_for_each(|decision| lines.print(decision))?;
    lines.finish()
}

pub fn relabel(folder: &Path, labels: &JoinOptions, save: bool) -> Result<StoredRun> {
    let mut joiner = Joiner::open(labels)?;
    let run = StoredRun::read_with(folder, |finding| _ = joiner.apply(finding))?;
    let report = joiner.finish();
    intake::join_lines(&report).iter().for_each(|line| eprintln!("{}", printable(line)));
    ensure!(report.joined > 0, "no label of {} joins a finding of the run", report.file);
    let name = labels.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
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
    Ok(run)
}

fn print_per_finding(folder: &Path) -> Result<Outcome> {
    let mut originals = Vec::new();
    let run = StoredRun::read_with(folder, |finding| {
        let each = finding
            .originals()
            .map(|each| (each.id.to_owned(), each.source.cloned(), finding.label.id.clone()));
        originals.extend(each);
    })?;
    let records: HashMap<_, _> =
        run.records.iter().map(|record| ((record.id.as_str(), record.repeat), record)).collect();
    let (mut lines, mut complete) = (Lines::new(), run.manifest.unread.is_empty());
    for (id, source, judged_as) in &originals {
        for repeat in 1..=run.manifest.identity.repeats() {
            let record = records.get(&(judged_as.as_str(), repeat)).copied();
            let verdict = record.and_then(Record::verdict);
            let error =
                record.map_or(Some("not answered yet"), |record| Some(&record.failure()?.message));
            complete &= verdict.is_some();
            lines.print(&json!({
                "id": id,
                "repeat": repeat,
                "verdict": verdict.map(|verdict| verdict.class),
                "error": error,
                "confidence": verdict.and_then(|verdict| verdict.confidence),
                "priority": verdict.map(Verdict::priority_as_json),
                "reason": verdict.map(|verdict| &verdict.reason),
                "judged_as": judged_as,
                "source": source,
            }))?;
        }
    }
    lines.finish().map(|()| Outcome::success_if(complete))
}
