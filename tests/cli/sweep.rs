//! Shards, merging and sweeps. `scripts/check-slurm` tries them under a real Slurm.

use std::{
    collections::BTreeMap, fs, os::unix::fs::PermissionsExt, process::Command, sync::LazyLock,
};

use serde_json::{Value, json};

use crate::{
    made::said,
    support::{
        Desk, Finished, MODEL, STORE, Snapshot, assert_contains, assert_lacks, derived_model,
    },
};

fn answers(desk: &Desk, run: &str) -> BTreeMap<String, Value> {
    let answer = |record: Value| {
        (record["id"].to_string(), json!([record["verdict"], record["probabilities"]]))
    };
    desk.lines(&format!("{run}/verdicts.jsonl")).into_iter().map(answer).collect()
}

fn run_into(desk: &Desk, out: &str, flags: &str) -> Finished {
    let run = format!("run suite.jsonl --model {MODEL} --prompt prompt.txt --mode verdict");
    desk.call_with_store(&format!("{run} --parallel 1 --threads 1 --out {out} {flags}"))
}

/// Real runs of one suite: the whole, its halves `a` and `b`, and two shards that fit neither.
static SHARDS: LazyLock<Snapshot> = LazyLock::new(|| {
    let desk = Desk::with_suite(5);
    for (out, flags) in [
        ("whole", ""),
        ("a", "--shard 1/2"),
        ("b", "--shard 2/2"),
        ("third", "--shard 2/3"),
        ("other", "--shard 2/2 --seed 1"),
    ] {
        run_into(&desk, out, flags).exits(0);
    }
    desk.snapshot()
});

#[test]
fn merged_shards_equal_the_whole_run() {
    let desk = SHARDS.desk();
    for _again in 0..2 {
        let summary = desk.call("merge b a --out merged --json").exits(0).json();
        assert_eq!(summary["speed"][0]["answers"], 5);
    }
    assert_eq!(answers(&desk, "merged"), answers(&desk, "whole"));
}

#[test]
fn a_shard_does_not_resume_as_another() {
    run_into(&SHARDS.desk(), "a", "--shard 2/2").refuses(&["the shard (was 1/2, now 2/2)"]);
}

#[test]
fn shards_are_numbered_from_one() {
    run_into(&Desk::with_suite(5), "a", "--shard 0/2").refuses(&["from 1 to N"]);
}

#[test]
fn the_score_of_one_shard_is_incomplete() {
    assert_contains(&SHARDS.desk().call("score a").exits(1).page(), "only the shard 1/2");
}

#[test]
fn a_wrong_set_of_shards_is_not_merged() {
    let desk = SHARDS.desk();
    for (shards, cause) in [
        ("a", "missing: 2/2"),
        ("a a b", "overlaps"),
        ("a third", "overlaps"),
        ("a other", "the setting seed"),
        ("a whole", "no shard"),
    ] {
        desk.call(&format!("merge {shards} --out merged")).refuses(&[cause]);
        assert!(!desk.path("merged").exists(), "{shards}");
    }
}

#[test]
fn an_unfinished_shard_is_not_merged() {
    let desk = SHARDS.desk();
    desk.write_lines("b/verdicts.jsonl", desk.lines("b/verdicts.jsonl").into_iter().skip(1));
    desk.call("merge a b --out merged").refuses(&["b has not tried 1"]);
    assert!(!desk.path("merged").exists());
}

#[test]
fn merging_again_takes_in_an_answer_that_had_failed() {
    let desk = SHARDS.desk();
    let mut records = desk.lines("b/verdicts.jsonl");
    records[0] = json!({"id": records[0]["id"], "repeat": 1, "error": "x", "segment": 1});
    desk.write_lines("b/verdicts.jsonl", records);
    desk.call("merge a b --out merged").exits(1);
    run_into(&desk, "b", "--shard 2/2").exits(0);
    for _again in 0..2 {
        let summary = desk.call("merge b a --out merged --json").exits(0).json();
        assert_eq!(summary["speed"][0]["answers"], 5);
    }
    assert_eq!(answers(&desk, "merged"), answers(&desk, "whole"));
}

/// Makes two shards of two findings each, in which the second finding of `a` has an error.
fn with_made_shards() -> Desk {
    let desk = Desk::with_labels([2, 0, 2]);
    for (name, index) in [("a", 1), ("b", 2)] {
        desk.make_run(name, |place, label| match place {
            2 => json!({"error": "too long"}),
            _ => said(label, 0.5),
        });
        desk.edit(&format!("{name}/run.json"), |run| {
            run["shard"] = json!({"index": index, "of": 2});
            run["identity"]["weights_sha256"] = json!("w");
        });
        let records =
            desk.lines(&format!("{name}/verdicts.jsonl")).into_iter().skip(index - 1).step_by(2);
        desk.write_lines(&format!("{name}/verdicts.jsonl"), records);
        desk.edit(&format!("{name}/segments.jsonl"), |segment| segment["load_s"] = json!(index));
    }
    desk
}

/// Adds to the shard `b` a start that answered nothing, and that had no seal.
fn with_idle_start() -> Desk {
    let desk = with_made_shards();
    let mut segments = desk.lines("b/segments.jsonl");
    let mut idle = segments[0].clone();
    idle["segment"] = json!(2);
    idle["seal"] = json!({"sealed": false, "detail": "no seccomp"});
    segments.push(idle);
    desk.write_lines("b/segments.jsonl", segments);
    desk
}

#[test]
fn an_idle_start_with_no_seal_leaves_the_merged_run_unsealed() {
    let summary = with_idle_start().call("merge a b --out whole --json").exits(1).json();
    assert_eq!(summary["run"]["sealed"], false);
}

#[test]
fn merging_again_counts_no_error_twice() {
    let desk = with_idle_start();
    let first = desk.call("merge a b --out whole --json").exits(1).json();
    assert_eq!(desk.call("merge b a --out whole --json").exits(1).json(), first);
    assert_eq!(desk.lines("whole/verdicts.jsonl").len(), 4);
    assert_eq!(desk.lines("whole/segments.jsonl").len(), 3);
}

#[test]
fn a_merge_that_was_killed_at_any_record_can_be_finished() {
    let desk = with_idle_start();
    let first = desk.call("merge a b --out whole --json").exits(1).json();
    let records = desk.lines("whole/verdicts.jsonl");
    for kept in 0..records.len() {
        desk.write_lines("whole/verdicts.jsonl", records[..kept].to_vec());
        assert_eq!(desk.call("merge a b --out whole --json").exits(1).json(), first, "{kept}");
    }
}

/// Changes the label of one finding to Inc in each of the runs.
fn correct_label(desk: &Desk, runs: &[&str], id: &str) {
    desk.write("labels.csv", format!("id,label\n{id},Inc\n"));
    for run in runs {
        desk.call(&format!("score {run} --labels labels.csv")).exits(1);
    }
}

fn labels_changed_in_merge(desk: &Desk) -> Value {
    desk.call("merge a b --out whole --json").exits(1).json()["run"]["labels_changed"].take()
}

#[test]
fn shards_with_different_labels_are_not_merged() {
    let desk = with_made_shards();
    correct_label(&desk, &["a"], "f0");
    desk.call("merge a b --out whole").refuses(&["other labels"]);
}

#[test]
fn a_merged_run_gathers_every_corrected_label() {
    let desk = with_made_shards();
    correct_label(&desk, &["a", "b"], "f0");
    assert_eq!(labels_changed_in_merge(&desk), 1);
    correct_label(&desk, &["a", "b"], "f1");
    assert_eq!(labels_changed_in_merge(&desk), 2);
    correct_label(&desk, &["whole"], "f3");
    assert_eq!(labels_changed_in_merge(&desk), 3);
}

#[test]
fn a_publication_keeps_the_caveats_of_its_run() {
    let desk = with_made_shards();
    desk.edit("a/run.json", |run| run["input_warnings"] = json!(["The scan of HOST failed."]));
    desk.call("publish a --out a.json").exits(0);
    let page = desk.call("compare a.json").exits(0).page();
    assert_contains(&page, "only the shard 1/2");
    assert_contains(&page, "gave 1 warning");
    assert_lacks(&page, "HOST");
}

#[test]
fn a_run_that_names_a_file_outside_it_is_refused() {
    let desk = with_made_shards();
    desk.edit("a/run.json", |run| run["labels"][0]["file"] = json!("../suite.jsonl"));
    desk.call("merge a --out whole").refuses(&["run.json", "not in its folder"]);
}

#[test]
fn a_run_that_names_no_real_shard_is_refused() {
    let desk = with_made_shards();
    desk.edit("b/run.json", |run| run["shard"]["index"] = json!(0));
    desk.call("merge b --out whole").refuses(&["run.json", "its shard"]);
}

/// Writes a plan that runs each model at two temperatures, in two shards.
fn with_plan(models: &str, suite: &str) -> Desk {
    let desk = Desk::with_suite(3);
    fs::rename(desk.path("suite.jsonl"), desk.path(suite)).unwrap();
    let settings = "mode = 'verdict'\nthreads = 1\ntemperature = [0, 1]\n[slurm]\ngres = 'gpu:1'";
    desk.write("plan.toml", format!("suite = {}\nmodels = [{models}]\nprompts = 'prompt.txt'\nshards = 2\n[settings]\n{settings}", json!(suite)));
    desk
}

fn with_plan_of_absent_model() -> Desk {
    derived_model();
    with_plan(&format!("'absent/model:Q4_0', '{MODEL}'"), "suite.jsonl")
}

fn replace_in_plan(desk: &Desk, old: &str, new: &str) {
    desk.write("plan.toml", desk.read("plan.toml").replace(old, new));
}

#[test]
fn a_dry_run_foresees_a_failed_job_without_writing_anything() {
    let desk = with_plan_of_absent_model();
    let forecast = desk.call_with_store("sweep plan.toml --dry-run --json").exits(1).json();
    assert_contains(forecast["jobs"][0]["problem"].as_str().unwrap(), "models pull");
    assert_eq!(forecast["jobs"][3]["fits"], true);
    assert!(!desk.path("plan.runs").exists());
}

/// A desk after a sweep in which the jobs of the absent model failed, and the sweep's summary.
static SWEPT: LazyLock<(Snapshot, Value)> = LazyLock::new(|| {
    let desk = with_plan_of_absent_model();
    let summary = desk.call_with_store("sweep plan.toml --json").exits(1).json();
    (desk.snapshot(), summary)
});

/// Takes the absent model out of the swept plan, which leaves only finished jobs.
fn with_finished_sweep() -> Desk {
    let (files, _) = &*SWEPT;
    let desk = files.desk();
    replace_in_plan(&desk, "'absent/model:Q4_0', ", "");
    desk
}

#[test]
fn a_sweep_goes_on_past_a_failed_job_to_one_comparison() {
    let (files, summary) = &*SWEPT;
    let runs = summary["comparison"]["boards"][0]["runs"].as_array().unwrap();
    let mut names: Vec<_> = runs.iter().map(|run| run["name"].as_str().unwrap()).collect();
    names.sort();
    assert_eq!(names, ["0.0", "1.0"].map(|degrees| format!("{MODEL} (temperature={degrees})")));
    assert!(files.desk().path("plan.runs/report.html").exists());
}

#[test]
fn a_sweep_says_how_to_mend_a_failed_job() {
    let (_, summary) = &*SWEPT;
    assert_contains(
        summary["failures"][0].as_str().unwrap(),
        "run: airgauge models pull absent/model",
    );
}

#[test]
fn a_sweep_merges_the_shards_of_a_run() {
    let desk = with_finished_sweep();
    let summary = desk.call_with_store("sweep plan.toml --json").exits(0).json();
    let run = summary["comparison"]["boards"][0]["runs"][0]["path"].as_str().unwrap();
    assert_eq!(desk.lines(&format!("{run}/verdicts.jsonl")).len(), 3);
}

#[test]
fn a_job_with_older_labels_is_missing_until_it_is_run_again() {
    let desk = with_finished_sweep();
    let mut findings = desk.lines("suite.jsonl");
    findings[0]["priority"] = json!(7);
    desk.write_lines("suite.jsonl", findings);
    assert_contains(
        &desk.call_with_store("sweep plan.toml --collect").exits(1).page(),
        "older labels",
    );
    let missing = desk.call_with_store("sweep plan.toml --missing").exits(0).json();
    assert_eq!(missing.as_array().unwrap().len(), 2);
    desk.call_with_store("sweep plan.toml").exits(0);
}

#[test]
fn a_job_of_another_prompt_is_not_collected() {
    let desk = with_finished_sweep();
    desk.write("prompt.txt", "Another prompt.");
    let page = desk.call_with_store("sweep plan.toml --collect").exits(1).page();
    assert_contains(&page, "holds another run");
}

#[test]
fn a_misspelt_setting_in_a_plan_is_refused() {
    let desk = with_plan(&format!("'{MODEL}'"), "suite.jsonl");
    replace_in_plan(&desk, "threads", "treads");
    desk.call_with_store("sweep plan.toml").refuses(&["plan.toml", "--treads"]);
}

const TRIAGE_PLAN: &str =
    "suite = 'suite.jsonl'\nsettings.mode = 'verdict'\nsettings.template = 'chat.jinja'";
const TEMPLATE: &str = "{% for message in messages %}{{ message.content }}\n{% endfor %}";

/// Writes a plan of one job with these first lines, and the weights, template and code it may use.
fn with_one_job(first_lines: &str) -> Desk {
    let desk = Desk::with_suite(1);
    let rest = "models = 'own.gguf'\nprompts = 'prompt.txt'\nsettings.threads = 1";
    desk.write("plan.toml", format!("{first_lines}\n{rest}"));
    fs::copy(derived_model(), desk.path("own.gguf")).unwrap();
    desk.write("chat.jinja", TEMPLATE);
    desk.write("shop/app.js", "eval(a);\n");
    desk
}

/// Runs the plan's job, and checks that it is left out for as long as `file` holds `changed`.
fn assert_job_depends_on(desk: &Desk, file: &str, changed: &[u8]) {
    let sweep = |flags: &str| desk.call(&format!("sweep plan.toml {flags}"));
    sweep("").exits(0);
    assert_eq!(sweep("--missing").exits(0).json(), json!([]));

    let original = fs::read(desk.path(file)).unwrap();
    desk.write(file, changed);
    assert_eq!(sweep("--missing").exits(0).json().as_array().unwrap().len(), 1);
    assert_contains(&sweep("--dry-run").exits(1).page(), "holds a run of other");
    assert_eq!(sweep("--collect --json").exits(1).json()["comparison"], Value::Null);

    desk.write(file, original);
    sweep("--collect").exits(0);
}

#[test]
fn a_finished_job_is_left_out_once_its_weights_change() {
    let mut retrained = fs::read(derived_model()).unwrap();
    *retrained.last_mut().unwrap() ^= 1;
    assert_job_depends_on(&with_one_job(TRIAGE_PLAN), "own.gguf", &retrained);
}

#[test]
fn a_finished_job_is_left_out_once_its_template_changes() {
    let respaced = TEMPLATE.replace('\n', " ");
    assert_job_depends_on(&with_one_job(TRIAGE_PLAN), "chat.jinja", respaced.as_bytes());
}

#[test]
fn a_finished_audit_is_left_out_once_its_code_changes() {
    let desk =
        with_one_job("suite = 'shop'\nsettings.strategy = 'pack'\nsettings.max_answer_tokens = 1");
    // One token cuts off any answer, so the test marks the answer as whole, which finishes the job.
    desk.call("sweep plan.toml").exits(1);
    let mut files = walkdir::WalkDir::new(desk.path("plan.runs")).into_iter().flatten();
    let reports = files.find(|file| file.file_name() == "reports.jsonl").unwrap();
    desk.edit_lines(reports.path().to_str().unwrap(), |record| record["cut_off"] = Value::Null);
    assert_job_depends_on(&desk, "shop/app.js", b"eval(b);\n");
}

#[test]
fn a_job_whose_derived_weights_are_gone_is_checked_by_their_source() {
    let desk = Desk::with_checkpoint("config.json", |_| ());
    let plan = "suite = 'suite.jsonl'\nmodels = './own:F16'\nprompts = 'prompt.txt'";
    desk.write("plan.toml", format!("{plan}\n[settings]\nmode = 'verdict'\nthreads = 1"));
    desk.call("sweep plan.toml").exits(0);
    let collect = || desk.call("sweep plan.toml --collect");
    assert_lacks(&collect().exits(0).stderr, "not checked");
    fs::remove_dir_all(desk.path("home")).unwrap();
    assert_contains(&collect().exits(0).stderr, "not checked");

    let mut tensors = fs::read(desk.path("own/model.safetensors")).unwrap();
    *tensors.last_mut().unwrap() ^= 1;
    // The file is a link into the store that other tests share.
    fs::remove_file(desk.path("own/model.safetensors")).unwrap();
    desk.write("own/model.safetensors", tensors);
    assert_contains(&collect().exits(1).page(), "holds another run");
    assert!(!desk.path("home").exists());
}

#[test]
fn a_forecast_counts_weights_to_derive_once() {
    let desk = with_plan("'smollm2-135m:Q3_K_S'", "suite.jsonl");
    derived_model();
    let forecast = desk.call_with_store("sweep plan.toml --dry-run --json").exits(0).json();
    assert_ne!(forecast["derived_bytes"], 0);
    assert_eq!(forecast["jobs"][0]["derived_bytes"], forecast["derived_bytes"]);
    assert_eq!(forecast["jobs"][1]["derived_bytes"], 0);
}

/// Returns the forecast of the first job of a plan that has this line among its settings.
fn forecast_with(setting: &str) -> Value {
    derived_model();
    let desk = with_plan(&format!("'{MODEL}'"), "suite.jsonl");
    replace_in_plan(&desk, "[settings]", &format!("[settings]\n{setting}"));
    desk.call_with_store("sweep plan.toml --dry-run --json").exits(0).json()["jobs"][0].take()
}

#[test]
fn a_forecast_takes_memory_as_a_limit() {
    assert_eq!(forecast_with("memory = '50MB'")["fits"], false);
}

#[test]
fn a_forecast_is_for_this_machine_however_much_memory_is_allowed() {
    assert_eq!(
        forecast_with("memory = '4000GB'")["memory_bytes"],
        forecast_with("")["memory_bytes"]
    );
}

/// Writes a plan of four tasks, and stand-ins for Slurm's commands. `sbatch` notes its arguments in
/// `calls`, and `squeue` prints the file `queue`. The suite's name would make a file in a shell.
fn with_slurm() -> Desk {
    let desk =
        with_plan(&format!("'{MODEL}'"), "it's a \"suite\" $(touch made) `touch made`.jsonl");
    for (name, body) in
        [("bin/sbatch", "echo \"$@\" >> ../../calls; echo 7"), ("bin/squeue", "cat queue")]
    {
        desk.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(desk.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    desk
}

/// Submits the plan while Slurm's queue reads `queue`, and returns the tasks that were submitted.
fn submit(desk: &Desk, queue: &str) -> Value {
    desk.write("queue", queue);
    let mut command = desk.command("sweep plan.toml --slurm --json");
    command
        .env("AIRGAUGE_HOME", &*STORE)
        .env("PATH", format!("{}:/usr/bin:/bin", desk.path("bin").display()));
    Finished::from(command.output().unwrap()).exits(0).json()["submitted"].take()
}

/// Runs the second task of the submitted array, as Slurm would.
fn run_second_task(desk: &Desk) {
    let mut task = Command::new("sh");
    task.arg(desk.path("plan.runs/slurm/tasks.sh"))
        .env("SLURM_ARRAY_TASK_ID", "1")
        .env("AIRGAUGE_HOME", &*STORE);
    Finished::from(task.output().unwrap()).exits(0);
}

#[test]
fn slurm_gets_an_array_of_tasks_then_a_job_that_collects_them() {
    let desk = with_slurm();
    submit(&desk, "");
    let calls = desk.read("calls");
    let [array, collect] = calls.lines().collect::<Vec<_>>()[..] else { panic!("{calls}") };
    assert_contains(array, "--gres=gpu:1 --array=0-3");
    assert_contains(collect, "afterany:7");
    assert_lacks(collect, "--gres");
}

#[test]
fn a_job_script_keeps_names_as_text() {
    let desk = with_slurm();
    submit(&desk, "");
    run_second_task(&desk);
    assert!(!desk.path("made").exists());
}

#[test]
fn only_what_is_neither_finished_nor_queued_is_submitted_again() {
    let desk = with_slurm();
    let all = submit(&desk, "");
    run_second_task(&desk);
    assert_eq!(submit(&desk, "7 2\n8 3\n"), json!([all[0], all[3]]));
}

#[test]
fn over_a_thousand_tasks_go_into_several_arrays() {
    let desk = with_slurm();
    replace_in_plan(&desk, "shards = 2", "shards = 600");
    assert_eq!(submit(&desk, "").as_array().unwrap().len(), 1200);
    let calls = desk.read("calls");
    assert_contains(&calls, "--array=0-999");
    assert_contains(&calls, "--array=0-199");
}

fn sweep_ladder(desk: &Desk, quantizations: &str, flags: &str) -> Finished {
    let ladder = "sweep suite.jsonl -m smollm2-135m -o ladder --prompt prompt.txt --mode verdict";
    desk.call_with_store(&format!(
        "{ladder} --threads 1 --json --quantizations {quantizations} {flags}"
    ))
}

/// A desk after a ladder in which Q4_0 finished and IQ2_XXS failed, and the sweep's summary.
static LADDER: LazyLock<(Snapshot, Value)> = LazyLock::new(|| {
    let desk = Desk::with_suite(2);
    let summary = sweep_ladder(&desk, "Q4_0,IQ2_XXS", "").exits(1).json();
    (desk.snapshot(), summary)
});

#[test]
fn a_ladder_lists_a_failed_rung_once() {
    let (_, summary) = &*LADDER;
    let failures = &summary["failures"];
    let [failure] = &failures.as_array().unwrap()[..] else { panic!("{failures}") };
    assert_contains(failure.as_str().unwrap(), "needs an importance matrix");
}

/// Changes one key of the finished rung's identity, and the rung's status. Returns the problem that
/// a dry run then sees, which must give the exit status `code`.
#[track_caller]
fn problem_of_changed_rung(key: &str, value: &str, status: &str, code: i32) -> String {
    let (files, summary) = &*LADDER;
    let desk = files.desk();
    let run = summary["comparison"]["boards"][0]["runs"][0]["path"].as_str().unwrap();
    desk.edit(&format!("{run}/run.json"), |run| {
        run["identity"][key] = json!(value);
        run["status"] = json!(status);
    });
    sweep_ladder(&desk, "Q4_0", "--dry-run").exits(code).json()["jobs"][0]["problem"].to_string()
}

#[test]
fn a_ladder_without_its_failed_rung_is_complete() {
    let (files, _) = &*LADDER;
    let desk = files.desk();
    sweep_ladder(&desk, "Q4_0", "--dry-run").exits(0);
    sweep_ladder(&desk, "Q4_0", "--collect").exits(0).json();
}

#[test]
fn a_rung_that_another_build_finished_stands() {
    assert_lacks(&problem_of_changed_rung("engine_build", "older", "complete", 0), "engine");
}

#[test]
fn a_rung_that_another_build_only_began_is_not_resumed() {
    assert_contains(&problem_of_changed_rung("engine_build", "older", "interrupted", 1), "engine");
}

#[test]
fn a_rung_that_another_engine_finished_is_a_problem() {
    assert_contains(&problem_of_changed_rung("engine", "candle", "complete", 1), "engine");
}
