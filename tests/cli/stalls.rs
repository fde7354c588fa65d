//! A run neither hangs nor outlives its command.

use std::{
    fs,
    io::Read,
    process::{Child, Stdio},
};

use serde_json::json;

use crate::support::{Desk, Finished, MODEL, STORE, assert_contains, assert_lacks, wait_until};

const FLAGS: &str = "--mode verdict --parallel 2 --json";

pub fn signal(process: i32, signal: i32) {
    // SAFETY: the call takes no pointers.
    assert_eq!(unsafe { libc::kill(process, signal) }, 0);
}

pub fn status_field(process: i32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim().to_owned())
}

pub fn child_of(parent: u32) -> Option<i32> {
    let is_child = |process: &i32| status_field(*process, "PPid:") == Some(parent.to_string());
    let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    names.filter_map(|name| name.to_str()?.parse().ok()).find(is_child)
}

pub fn has_ended(process: i32) -> bool {
    status_field(process, "State:").is_none_or(|state| state.starts_with('Z'))
}

pub fn finish(run: Child) -> Finished {
    run.wait_with_output().unwrap().into()
}

#[test]
fn a_stalled_worker_is_replaced() {
    // The worker cannot finish so long a suite while a busy disk holds up the first verdict.
    let desk = Desk::with_suite(300);
    let run = desk.start(desk.run_command(FLAGS));
    signal(child_of(run.id()).unwrap(), libc::SIGSTOP);
    assert_contains(&finish(run).exits(0).stderr, "the engine stalled");
    assert_eq!(desk.verdicts().len(), 300);
}

#[test]
fn a_worker_that_dies_while_it_counts_tokens_loses_no_finding() {
    let desk = Desk::with_suite(3000);
    let prompts = format!("prompts suite.jsonl --model {MODEL}");
    let undisturbed = desk.call_with_store(&prompts).exits(0).stdout;

    let mut command = desk.command(&prompts);
    command.env("AIRGAUGE_HOME", &*STORE).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    // The command cannot get past its first batch until the rest of its output is read.
    let mut first_byte = [0];
    process.stdout.as_mut().unwrap().read_exact(&mut first_byte).unwrap();
    signal(child_of(process.id()).unwrap(), libc::SIGKILL);
    assert!(finish(process).exits(0).stdout == undisturbed[1..]);
}

#[test]
fn neither_a_run_nor_its_worker_can_dump_its_memory() {
    let desk = Desk::with_suite(300);
    let mut run = desk.start(desk.run_command(FLAGS));
    let processes = [run.id() as i32, child_of(run.id()).unwrap()];
    let all_limits =
        processes.map(|process| fs::read_to_string(format!("/proc/{process}/limits")).unwrap());
    run.kill().unwrap();
    run.wait().unwrap();
    for limits in all_limits {
        let core = limits.lines().find(|line| line.contains("core file")).unwrap();
        assert_eq!(core.split_whitespace().filter(|word| *word == "0").count(), 2, "{core}");
    }
}

#[test]
fn after_running_out_of_memory_a_run_goes_on_with_fewer_at_once() {
    let desk = Desk::with_suite(60);
    let run = desk.start(desk.run_command(FLAGS));
    let worker = child_of(run.id()).unwrap();
    signal(worker, libc::SIGSTOP);
    // The worker prints this when CUDA runs out of memory.
    fs::write(format!("/proc/{worker}/fd/2"), "CUDA error\nout of memory\n").unwrap();
    signal(worker, libc::SIGKILL);
    assert_contains(&finish(run).exits(0).stderr, "out of memory; going on with 1 at once");
    let segments = desk.lines("out/segments.jsonl");
    let of_each = |pointer| {
        Vec::from_iter(segments.iter().map(|each| each.pointer(pointer).unwrap().as_u64().unwrap()))
    };
    assert_eq!(of_each("/placement/parallel"), [2, 1]);
    assert_eq!(of_each("/answers").iter().sum::<u64>(), 60);
}

/// Makes a suite in which every other finding is too long. Such a finding is answered at once, so
/// the pipe to the worker is always being filled.
fn with_huge_findings() -> Desk {
    let desk = Desk::new();
    let finding = |id: usize| json!({"id": id, "evidence": "ab ".repeat(if id % 2 == 1 { 34_000 } else { 20 })});
    desk.write_lines("suite.jsonl", (0..40).map(finding));
    desk
}

/// Stops the run's worker, and checks that Ctrl-C ends the run before it takes that for a stall.
fn assert_hears_ctrl_c(run: Child) {
    signal(child_of(run.id()).unwrap(), libc::SIGSTOP);
    signal(run.id() as i32, libc::SIGINT);
    let finished = finish(run).exits(1);
    assert_eq!(finished.json()["run"]["status"], "interrupted");
    assert_lacks(&finished.stderr, "stalled");
}

#[test]
fn ctrl_c_is_heard_with_a_full_pipe() {
    let desk = with_huge_findings();
    assert_hears_ctrl_c(desk.start(desk.run_command(FLAGS)));
}

#[test]
fn ctrl_c_is_heard_while_a_replacement_loads() {
    let desk = with_huge_findings();
    let run = desk.start(desk.run_command(FLAGS));
    let first = child_of(run.id()).unwrap();
    signal(first, libc::SIGKILL);
    wait_until(|| child_of(run.id()).is_some_and(|worker| worker != first));
    assert_hears_ctrl_c(run);
}

#[test]
fn a_killed_sweep_ends_its_job() {
    let desk = Desk::with_suite(2000);
    desk.write(
        "plan.toml",
        format!("suite = 'suite.jsonl'\nmodels = '{MODEL}'\n[settings]\nthreads = 1"),
    );
    let mut sweep = desk
        .command("sweep plan.toml")
        .env("AIRGAUGE_HOME", &*STORE)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until(|| child_of(sweep.id()).and_then(|job| child_of(job as u32)).is_some());
    let job = child_of(sweep.id()).unwrap();
    sweep.kill().unwrap();
    sweep.wait().unwrap();
    wait_until(|| has_ended(job));
}

#[test]
fn a_closed_or_full_standard_error_changes_no_result() {
    let desk = Desk::with_suite(2);
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let full = || Stdio::from(fs::File::options().write(true).open("/dev/full").unwrap());
    for stream in [&closed as &dyn Fn() -> Stdio, &full] {
        Finished::from(desk.run_command(FLAGS).stderr(stream()).output().unwrap()).exits(0);
        for (command, code) in
            [("import suite.jsonl --dedupe --json", 0), ("score absent", 2), ("--bad", 2)]
        {
            Finished::from(desk.command(command).stderr(stream()).output().unwrap()).exits(code);
        }
    }
}

#[test]
fn a_template_that_recurses_is_named_as_the_cause() {
    let desk = Desk::with_suite(1);
    for template in [
        "{% macro a() %}{% filter upper %}{{ a() }}{% endfilter %}{% endmacro %}{{ a() }}",
        "{% for m in messages recursive %}{{ loop(messages) }}{% endfor %}",
        "{% set n = namespace(x=1) %}{% set n.x = n %}{{ n }}",
    ] {
        desk.write("chat.jinja", template);
        desk.run("--template chat.jinja").refuses(&["the chat template failed"]);
    }
}
