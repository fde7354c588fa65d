//! Shards, merging and sweeps. `scripts/check-slurm` tries them under a real Slurm.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::support::{Desk, Finished, MODEL, STORE, derived_model};

fn answers(desk: &Desk, run: &str) -> BTreeMap<String, Value> {
    let answer = |record: Value| {
        (record["id"].to_string(), json!([record["verdict"], record["probabilities"]]))
    };
    desk.lines(&format!("{run}/verdicts.jsonl")).into_iter().map(answer).collect()
}

#[test]
fn merged_shards_equal_the_whole_run_and_a_wrong_set_is_refused() {
    let desk = Desk::with_suite(5);
    let run = |out: &str, flags: &str| {
        desk.call_with_store(&format!("run suite.jsonl --model {MODEL} --prompt prompt.txt --mode verdict --parallel 1 --threads 1 --out {out} {flags}"))
    };
    for (out, flags) in [
        ("whole", ""),
        ("a", "--shard 1/2"),
        ("b", "--shard 2/2"),
        ("third", "--shard 2/3"),
        ("other", "--shard 2/2 --seed 1"),
    ] {
        run(out, flags).exits(0);
    }
    run("a", "--shard 2/2").refuses(&["the shard (was 1/2, now 2/2)"]);
    run("a", "--shard 0/2").refuses(&["from 1 to N"]);
    assert!(desk.call("score a").exits(1).page().contains("only the shard 1/2"));
    for (shards, cause) in [
        ("a", "missing: 2/2"),
        ("a a b", "overlaps"),
        ("a third", "overlaps"),
        ("a other", "the setting seed"),
        ("a whole", "no shard"),
    ] {
        desk.call(&format!("merge {shards} --out merged")).refuses(&[cause]);
    }
    let second = desk.lines("b/verdicts.jsonl");
    desk.write_lines("b/verdicts.jsonl", second[1..].to_vec());
    desk.call("merge a b --out merged").refuses(&["b has not tried 1"]);
    assert!(!desk.path("merged").exists());

    let failed = json!({"id": second[0]["id"], "repeat": 1, "error": "x", "segment": 1});
    desk.write_lines("b/verdicts.jsonl", [failed, second[1].clone()]);
    desk.call("merge a b --out merged").exits(1);
    run("b", "--shard 2/2").exits(0);
    for _again in 0..2 {
        assert_eq!(
            desk.call("merge b a --out merged --json").exits(0).json()["speed"][0]["answers"],
            5
        );
    }
    assert_eq!(answers(&desk, "merged"), answers(&desk, "whole"));
}

fn with_plan(models: &str, suite: &str) -> Desk {
    let desk = Desk::with_suite(3);
    fs::rename(desk.path("suite.jsonl"), desk.path(suite)).unwrap();
    let settings = "mode = 'verdict'\nthreads = 1\ntemperature = [0, 1]\n[slurm]\ngres = 'gpu:1'";
    desk.write("plan.toml", format!("suite = {}\nmodels = [{models}]\nprompts = 'prompt.txt'\nshards = 2\n[settings]\n{settings}", json!(suite)));
    desk
}

#[test]
fn a_sweep_goes_on_past_a_failed_job_and_ends_in_one_comparison() {
    let desk = with_plan(&format!("'absent/model:Q4_0', '{MODEL}'"), "suite.jsonl");
    derived_model();
    let forecast = desk.call_with_store("sweep plan.toml --dry-run --json").exits(1).json();
    assert!(
        forecast["jobs"][0]["problem"].as_str().unwrap().contains("models pull")
            && forecast["jobs"][3]["fits"] == true
    );
    assert!(!desk.path("plan.runs").exists());
    let result = desk.call_with_store("sweep plan.toml --json").exits(1).json();
    assert_eq!(result["comparison"]["boards"][0]["runs"].as_array().unwrap().len(), 2);
    assert!(
        result["failures"][0].as_str().unwrap().contains("not in the model store")
            && desk.path("plan.runs/report.html").exists()
    );

    let plan =
        fs::read_to_string(desk.path("plan.toml")).unwrap().replace("'absent/model:Q4_0', ", "");
    desk.write("plan.toml", &plan);
    let run = desk.call_with_store("sweep plan.toml --json").exits(0).json()["comparison"]["boards"][0]["runs"][0]["path"].take();
    assert_eq!(desk.lines(&format!("{}/verdicts.jsonl", run.as_str().unwrap())).len(), 3);
    desk.write("prompt.txt", "Another prompt.");
    assert!(
        desk.call_with_store("sweep plan.toml --collect")
            .exits(1)
            .page()
            .contains("holds another run")
    );
    desk.write("plan.toml", plan.replace("threads", "treads"));
    desk.call_with_store("sweep plan.toml").refuses(&["plan.toml", "--treads"]);
}

#[test]
fn a_job_script_keeps_names_as_text_and_only_what_is_missing_is_submitted_again() {
    let desk =
        with_plan(&format!("'{MODEL}'"), "it's a \"suite\" $(touch made) `touch made`.jsonl");
    for (name, body) in [("sbatch", "echo \"$@\" >> ../../calls; echo 7"), ("squeue", "cat queue")]
    {
        desk.write(&format!("bin/{name}"), format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(desk.path(&format!("bin/{name}")), fs::Permissions::from_mode(0o755))
            .unwrap();
    }
    let submit = |queue: &str| {
        desk.write("queue", queue);
        let mut command = desk.command("sweep plan.toml --slurm --json");
        command
            .env("AIRGAUGE_HOME", &*STORE)
            .env("PATH", format!("{}:/usr/bin:/bin", desk.path("bin").display()));
        Finished::from(command.output().unwrap()).exits(0).json()["submitted"].take()
    };
    let all = submit("");
    let calls = fs::read_to_string(desk.path("calls")).unwrap();
    let [array, collect] = calls.lines().collect::<Vec<_>>()[..] else { panic!("{calls}") };
    assert!(
        array.contains("--gres=gpu:1 --array=0-3")
            && collect.contains("afterany:7")
            && !collect.contains("--gres")
    );
    let mut task = Command::new("sh");
    task.arg(desk.path("plan.runs/slurm/tasks.sh"))
        .env("SLURM_ARRAY_TASK_ID", "1")
        .env("AIRGAUGE_HOME", &*STORE);
    Finished::from(task.output().unwrap()).exits(0);
    assert!(!desk.path("made").exists());
    assert_eq!(submit("7 2\n8 3\n"), json!([all[0], all[3]]));
}
