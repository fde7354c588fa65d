//! A run that is killed, interrupted or out of disk space loses no verdict.

use std::{fs, os::unix::process::CommandExt, sync::LazyLock};

use serde_json::Value;

use crate::{
    stalls::{child_of, finish, has_ended, signal, status_field},
    support::{Desk, Finished, Snapshot, assert_contains, derived_model, skip, wait_until},
};

const FINDINGS: usize = 60;
const FLAGS: &str = "--mode verdict --parallel 2 --json";

/// Resumes the run and returns its summary. Every verdict that was written must still be there, and
/// every finding must have exactly one.
#[track_caller]
fn assert_resumes(desk: &Desk) -> Value {
    let before = desk.verdicts();
    assert!((1..FINDINGS).contains(&before.len()));
    let result = desk.run(FLAGS).exits(0).json();
    let after = desk.verdicts();
    assert_eq!(after.len(), FINDINGS);
    assert_eq!(after[..before.len()], before);
    assert_eq!(result["counts"]["answered"], FINDINGS);
    result
}

/// Starts or resumes a run, kills it after its next verdict, and waits until its worker has ended.
fn kill_run(desk: &Desk) {
    let mut run = desk.start(desk.run_command(FLAGS));
    let worker = child_of(run.id()).unwrap();
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until(|| has_ended(worker));
}

/// A desk with a run in `out` that was killed twice.
static KILLED: LazyLock<Snapshot> = LazyLock::new(|| {
    let desk = Desk::with_suite(FINDINGS);
    kill_run(&desk);
    kill_run(&desk);
    desk.snapshot()
});

#[test]
fn a_killed_run_is_incomplete() {
    assert_contains(&KILLED.desk().call("score out").exits(1).page(), "INCOMPLETE");
}

#[test]
fn a_killed_run_resumes_with_the_verdicts_and_the_time_that_it_had() {
    let desk = KILLED.desk();
    let summary = assert_resumes(&desk);
    let sum = |values: Vec<Value>, key| {
        values.iter().map(|value| value.pointer(key).unwrap().as_f64().unwrap()).sum::<f64>()
    };
    let seconds_of_verdicts = sum(desk.verdicts(), "/timing/active_s");
    let seconds_of_segments = sum(desk.lines("out/segments.jsonl"), "/active_s");
    assert!((seconds_of_segments - seconds_of_verdicts).abs() < 1e-6);
    let per_hour = summary["speed"][0]["findings_per_hour"].as_f64().unwrap();
    assert!((per_hour * seconds_of_verdicts / 3600.0 - FINDINGS as f64).abs() < 1e-6);
}

#[test]
fn a_second_writer_is_refused() {
    let desk = Desk::with_suite(FINDINGS);
    let mut first = desk.start(desk.run_command(FLAGS));
    signal(first.id() as i32, libc::SIGSTOP);
    let second = desk.run(FLAGS);
    first.kill().unwrap();
    first.wait().unwrap();
    second.refuses(&[&format!("another writer: process {}", first.id())]);
}

#[test]
fn ctrl_c_leaves_a_run_that_resumes() {
    let desk = Desk::with_suite(FINDINGS);
    let mut command = desk.run_command(FLAGS);
    command.process_group(0);
    let run = desk.start(command);
    // A terminal signals the whole group, and so the worker too.
    let group = -(run.id() as i32);
    signal(group, libc::SIGINT);
    assert_eq!(finish(run).exits(1).json()["run"]["status"], "interrupted");
    assert_eq!(assert_resumes(&desk)["run"]["status"], "complete");
}

fn seccomp_filters(process: i32) -> Option<u32> {
    status_field(process, "Seccomp_filters:").map(|count| count.parse().unwrap())
}

#[test]
fn a_worker_is_sealed_once_more_than_its_run() {
    let Some(unsealed) = seccomp_filters(std::process::id() as i32) else {
        return skip("this kernel does not count a process's filters");
    };
    let desk = Desk::with_suite(FINDINGS);
    let mut run = desk.start(desk.run_command(FLAGS));
    let of_run = seccomp_filters(run.id() as i32);
    let of_worker = child_of(run.id()).and_then(seccomp_filters);
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(of_run, Some(unsealed + 1));
    assert_eq!(of_worker, Some(unsealed + 2));
}

#[test]
fn an_engine_abort_that_no_finding_caused_costs_none() {
    let desk = Desk::with_suite(FINDINGS);
    let run = desk.start(desk.run_command(FLAGS));
    signal(child_of(run.id()).unwrap(), libc::SIGABRT);
    assert_contains(&finish(run).exits(0).stderr, "the engine died");
    assert_eq!(desk.verdicts().len(), FINDINGS);
    assert_eq!(desk.lines("out/segments.jsonl")[0]["engine_aborts"], 1);
}

#[test]
fn a_disk_that_fills_in_the_middle_of_a_line_loses_no_verdict() {
    let desk = Desk::with_suite(FINDINGS);
    derived_model();
    let mut command = desk.run_command(FLAGS);
    let limit_file_size = || {
        let limit = libc::rlimit { rlim_cur: 8000, rlim_max: 8000 };
        // SAFETY: both calls may be made between fork and exec.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
        }
        Ok(())
    };
    // SAFETY: the closure allocates nothing and takes no lock.
    let stopped =
        Finished::from(unsafe { command.pre_exec(limit_file_size) }.output().unwrap()).exits(1);
    assert_contains(&stopped.stderr, "resumes");
    assert_contains(&stopped.stderr, "out/verdicts.jsonl");
    assert_eq!(fs::metadata(desk.path("out/verdicts.jsonl")).unwrap().len(), 8000);
    assert_resumes(&desk);
}
