//! Runs tasks on this machine, one at a time on each device.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, bail};

use super::job::Invocation;
use crate::{
    machine::{self, files},
    read::read_text,
    text::printable,
};

const LOG_ENDING: &str = "log";
const MAX_LOG_MIB: u64 = 256;

pub struct FailedTask {
    pub out: PathBuf,
    /// A line for the user, which names the task and the cause.
    pub message: String,
}

/// Gives each task one of the GPUs or, if there are none, no device. A task that fails does not stop the rest.
pub fn run(tasks: &[Invocation], gpus: &[String]) -> Vec<FailedTask> {
    let next = AtomicUsize::new(0);
    let failures = Mutex::new(Vec::new());
    let work_on = |device: Option<&str>| {
        loop {
            let place = next.fetch_add(1, Ordering::Relaxed);
            let Some(task) = tasks.get(place) else { return };
            let out = task.out.display();
            let on_device = device.map(|device| format!(", on {device}")).unwrap_or_default();
            eprintln!(
                "{}",
                printable(&format!("Task {} of {}{on_device}: {out}", place + 1, tasks.len()))
            );
            if let Err(error) = attempt(task, device) {
                let message = format!("{out} failed: {error:#}");
                eprintln!("{}", printable(&message));
                let failure = FailedTask { out: task.out.clone(), message };
                failures.lock().expect("no thread panics with it").push(failure);
            }
        }
    };
    if gpus.is_empty() {
        work_on(None);
    }
    std::thread::scope(|scope| {
        for gpu in gpus {
            scope.spawn(|| work_on(Some(gpu)));
        }
    });
    failures.into_inner().expect("no thread panics with it")
}

fn attempt(task: &Invocation, device: Option<&str>) -> Result<()> {
    let log = task.out.with_added_extension(LOG_ENDING);
    files::create_private_folder(files::folder_of(&log))?;
    let (run, rest) = task.arguments.split_at(1);
    let mut command = Command::new(std::env::current_exe()?);
    command.args(run).args(device.map(|device| format!("--device={device}"))).args(rest);
    let status = machine::end_with_us(&mut command)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(files::private().write(true).truncate(true).open(&log)?)
        .status()?;
    if status.success() {
        return Ok(());
    }
    let words = read_text(&log, MAX_LOG_MIB).unwrap_or_default();
    bail!("{} (see {})", last_error(&words).unwrap_or(status.to_string()), log.display())
}

/// Quotes the end of a log for the user, and decides nothing. An error is the last thing that a
/// command writes, and its remedy may follow on another line.
fn last_error(log: &str) -> Option<String> {
    let log = format!("\n{log}");
    let (_, error) = log.rsplit_once("\nerror: ")?;
    Some(Vec::from_iter(error.lines().map(str::trim)).join(" "))
}
