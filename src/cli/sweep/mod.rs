mod flags;
mod forecast;
mod state;

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{Outcome, inputs::Inputs, output::Output};
use crate::{
    engine::is_built_for_gpu,
    machine::files,
    record::{self, Manifest, Status},
    render::Page,
    report::{Printable, export::Export},
    run::{
        self,
        sweep::{Invocation, Sweep, local, slurm},
    },
    text::{counted, printable},
};
use flags::JobFlags;
use state::State;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run --model in each of these, such as F16,Q8_0,Q4_K_M, and compare them
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires_all = ["model", "out"])]
    quantizations: Vec<String>,
    /// Show the jobs, and the disk and memory that they need, and run nothing
    #[arg(long, group = "step")]
    dry_run: bool,
    /// Submit what is missing as a job array, and a job that merges and compares
    #[arg(long, group = "step")]
    pub slurm: bool,
    /// Run nothing: merge the shards that are there, and compare
    #[arg(long, group = "step")]
    collect: bool,
    /// Print the tasks that are missing, for `--slurm`
    #[arg(long, group = "step", hide = true)]
    missing: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    job: JobFlags,
}

/// Also moves to a plan's folder, and returns the words that name this sweep from there.
fn open(Arguments { job, quantizations, .. }: &Arguments) -> Result<(Sweep, Vec<String>)> {
    // The jobs start elsewhere, and must find the same store.
    ensure!(
        crate::model::Store::from_environment()?.home.is_absolute(),
        "a sweep needs AIRGAUGE_HOME to be an absolute path"
    );
    match (&job.paths[..], &job.model, &job.out) {
        (suite, Some(model), Some(out)) if !quantizations.is_empty() => {
            let own = [
                format!("--model={model}"),
                format!("--out={out}"),
                format!("--quantizations={}", quantizations.join(",")),
            ];
            let sweep = Sweep::ladder(
                suite.to_vec(),
                model.clone(),
                quantizations.clone(),
                out.clone(),
                &job.others,
            )?;
            Ok((sweep, [&own, &job.others[..], &["--".to_owned()], suite].concat()))
        }
        ([plan], None, None) if job.others.is_empty() => {
            let (plan, sweep) = (Path::new(plan), Sweep::read(plan.as_ref())?);
            std::env::set_current_dir(files::folder_of(plan))?;
            Ok((sweep, vec![format!("./{}", plan.file_name().unwrap_or_default().display())]))
        }
        _ => bail!("give a plan alone, or findings with --model, --quantizations and --out"),
    }
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let (sweep, _) = open(&arguments)?;
    let mut states = state::of_jobs(&sweep)
        .with_context(|| format!("cannot sweep {}", arguments.job.paths.join(", ")))?;
    if arguments.dry_run || arguments.missing || arguments.collect {
        state::check_weights(&mut states);
    }
    if arguments.dry_run {
        return forecast::print(&sweep, &states, arguments.output);
    }
    if arguments.missing {
        let missing: Vec<Invocation> = states.iter().flat_map(State::missing).collect();
        return Output { json: true }.print(&missing, String::new).map(|()| Outcome::Success);
    }
    let mut failures = Vec::new();
    if !arguments.collect {
        let tasks: Vec<Invocation> = states.iter().flat_map(State::to_run_here).collect();
        let is_placed = tasks
            .iter()
            .flat_map(|task| &task.arguments)
            .any(|flag| flag.starts_with("--device=") || flag == "--engine=candle");
        let gpus = if is_built_for_gpu() && !is_placed { run::survey()?.gpus } else { Vec::new() };
        let devices: Vec<_> = gpus.into_iter().map(|gpu| Some(gpu.name)).collect();
        failures = local::run(&tasks, if devices.is_empty() { &[None] } else { &devices });
    }
    collect(&sweep, &states, failures, arguments.output)
}

fn collect(
    sweep: &Sweep,
    states: &[State],
    mut failures: Vec<String>,
    output: Output,
) -> Result<Outcome> {
    let mut runs = Vec::new();
    for state in states {
        let (job, out) = (state.job, Path::new(&state.job.out));
        if state.tasks.len() > 1 && !state::is_complete(out) {
            let shards: Vec<&Path> = state.tasks.iter().map(|task| task.out.as_path()).collect();
            failures.extend(
                record::merge(&shards, out)
                    .err()
                    .map(|error| format!("{} is not merged: {error:#}", job.name)),
            );
        }
        // A run that refused to resume is of other weights, findings or prompt than the plan's.
        let was_refused = state.is_stale
            || failures
                .iter()
                .any(|line| line.starts_with(&job.out) && line.contains("holds another run"));
        let run = Manifest::in_folder(out)?.filter(|_| !was_refused);
        if run.as_ref().is_some_and(|run| !state.has_its_labels(run)) {
            failures.push(format!("{} has older labels than the plan's suite.", job.name));
        }
        let status = run.map(|run| run.status);
        runs.extend(status.map(|_| job.out.as_str()));
        let is_listed = failures.iter().any(|line| {
            line.starts_with(&job.out) || line.starts_with(&format!("{} is not merged", job.name))
        });
        if status != Some(Status::Complete) && !is_listed {
            failures.push(format!(
                "{} is {}.",
                job.name,
                if status.is_some() {
                    "incomplete"
                } else if was_refused {
                    "left out, since its folder holds another run"
                } else {
                    "missing"
                }
            ));
        }
    }
    let mut page = Page::default();
    page.list("Not done; the same command tries again", &failures);
    let study = (!runs.is_empty())
        .then(|| {
            let inputs = Inputs::of(&runs)?;
            let study = inputs.study(&inputs.margins())?;
            let report = Path::new(&sweep.out).join("report.html");
            Export::page().save(&study, &report)?;
            eprintln!("The report is in {}", std::path::absolute(report)?.display());
            anyhow::Ok(study)
        })
        .transpose()?;
    let text = || {
        [study.as_ref().map(|study| study.to_text() + "\n").unwrap_or_default(), page.into_text()]
            .concat()
    };
    output.print(
        &json!({"comparison": study.as_ref().map(Printable::to_json), "failures": failures}),
        text,
    )?;
    Ok(Outcome::success_if(failures.is_empty()))
}

/// Not sealed, so a child that is reads the findings and says what is missing.
pub fn submit(arguments: Arguments) -> Result<Outcome> {
    let (sweep, words) = open(&arguments)?;
    let with = |step: &str| [&["sweep".to_owned(), step.to_owned()], &words[..]].concat();
    let listed = Command::new(std::env::current_exe()?)
        .args(with("--missing"))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(listed.status.success(), "nothing was submitted");
    let folder = Path::new(&sweep.out).join("slurm");
    let collect = with("--collect");
    let done =
        slurm::submit(serde_json::from_slice(&listed.stdout)?, &sweep.slurm, &collect, &folder)?;
    let array = done.array.as_ref().map(|job| format!(" as the array {job}")).unwrap_or_default();
    let log = std::path::absolute(folder.join(format!("{}.log", done.collecting)))?;
    let text = format!(
        "Submitted {}{array}; {} already in the queue. The job {} will merge and compare, into {}",
        counted(done.submitted.len(), "task"),
        done.queued.len(),
        done.collecting,
        log.display()
    );
    arguments.output.print(&done, || printable(&text) + "\n").map(|()| Outcome::Success)
}
