//! Submits tasks as a job array, and a job that collects them afterwards.
//!
//! This process is not sealed, since `sbatch` needs the network. So it reads no finding.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::job::Invocation;
use crate::{machine::files, read::read_json_text};

const SUBMITTED: &str = "submitted.json";

/// Slurm refuses a longer array, unless its `MaxArraySize` was raised.
const MAX_ARRAY: usize = 1000;

/// Only the tasks need these flags, so the job that collects them is not given them.
const FOR_TASKS: [&str; 5] = ["--gres", "--gpus", "--mem-per-gpu", "--cpus-per-gpu", "--exclusive"];

#[derive(Serialize, Deserialize)]
struct Array {
    job: String,
    /// Each task's folder, by the task's index in the array.
    tasks: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct Submission {
    /// The id of the job array. The ids of several arrays are joined by commas.
    pub array: Option<String>,
    pub submitted: Vec<PathBuf>,
    /// The tasks that an earlier submission still has in the queue.
    pub queued: Vec<PathBuf>,
    pub collecting: String,
}

fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {name}; is this a Slurm login node?"))?;
    ensure!(
        output.status.success(),
        "{name} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A line of shell that runs airgauge in the current folder.
fn call(arguments: &[String]) -> Result<String> {
    let [folder, program] = [std::env::current_dir()?, std::env::current_exe()?]
        .map(|path| path.into_os_string().into_string().ok());
    let (folder, program) =
        folder.zip(program).context("a job script needs paths that are UTF-8")?;
    let words = std::iter::once(&program).chain(arguments).map(String::as_str);
    Ok(format!("cd {} && exec {}", shlex::try_quote(&folder)?, shlex::try_join(words)?))
}

/// Submits a script, and returns its job's id. The flags are arguments and not `#SBATCH` lines, so that no shell or parser reads them.
fn sbatch(
    folder: &Path,
    name: &str,
    body: &str,
    flags: impl IntoIterator<Item = String>,
) -> Result<String> {
    let script = format!("{name}.sh");
    files::replace(&folder.join(&script), |file| write!(file, "#!/bin/sh\numask 077\n{body}\n"))?;
    let mut command = Command::new("sbatch");
    command
        .current_dir(folder)
        .args(["--parsable", &format!("--job-name=airgauge-{name}")])
        .args(flags)
        .arg(script);
    Ok(output_of(&mut command)?.trim().split(';').next().unwrap_or_default().to_owned())
}

/// `collect` are the arguments of the job that ends it. Scripts and logs go to `folder`.
pub fn submit(
    missing: Vec<Invocation>,
    flags: &[String],
    collect: &[String],
    folder: &Path,
) -> Result<Submission> {
    files::create_private_folder(folder)?;
    let lock = files::private().write(true).open(folder.join("submitting.lock"))?;
    ensure!(files::try_lock(&lock)?, "another airgauge is submitting this plan");
    let path = folder.join(SUBMITTED);
    let read = || {
        anyhow::Ok(if path.exists() {
            serde_json::from_str(&read_json_text(&path, 64)?)?
        } else {
            Vec::new()
        })
    };
    let mut arrays: Vec<Array> =
        read().with_context(|| format!("cannot read {}", path.display()))?;

    let queue = output_of(Command::new("squeue").args([
        "--noheader",
        "--me",
        "--array",
        "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED",
        "--format=%F %K",
    ]))?;
    let alive = |line: &str| {
        let (job, index) = line.trim().split_once(' ')?;
        Some((
            job.to_owned(),
            arrays
                .iter()
                .find(|array| array.job == job)?
                .tasks
                .get(index.parse::<usize>().ok()?)?
                .clone(),
        ))
    };
    let (mut awaited, queued): (BTreeSet<String>, Vec<PathBuf>) =
        queue.lines().filter_map(alive).unzip();
    let tasks: Vec<Invocation> =
        missing.into_iter().filter(|task| !queued.contains(&task.out)).collect();
    let submitted: Vec<PathBuf> = tasks.iter().map(|task| task.out.clone()).collect();

    let mut jobs = Vec::new();
    for tasks in tasks.chunks(MAX_ARRAY) {
        let cases: Result<String> = tasks
            .iter()
            .enumerate()
            .map(|(index, task)| Ok(format!("{index}) {} ;;\n", call(&task.arguments)?)))
            .collect();
        let array_flags =
            [format!("--array=0-{}", tasks.len() - 1), "--output=%A_%a.log".to_owned()];
        let job = sbatch(
            folder,
            "tasks",
            &format!("case \"$SLURM_ARRAY_TASK_ID\" in\n{}esac", cases?),
            flags.iter().cloned().chain(array_flags),
        )?;
        arrays.push(Array {
            job: job.clone(),
            tasks: tasks.iter().map(|task| task.out.clone()).collect(),
        });
        files::replace_with_json(&path, &arrays)?;
        awaited.insert(job.clone());
        jobs.push(job);
    }
    let array = (!jobs.is_empty()).then(|| jobs.join(","));
    let after = (!awaited.is_empty())
        .then(|| format!("--dependency=afterany:{}", Vec::from_iter(awaited).join(":")));
    let shared =
        flags.iter().filter(|flag| !FOR_TASKS.iter().any(|start| flag.starts_with(start))).cloned();
    let collecting = sbatch(
        folder,
        "collect",
        &call(collect)?,
        shared.chain(after).chain(["--output=%j.log".to_owned()]),
    )?;
    Ok(Submission { array, submitted, queued, collecting })
}
