//! Shards, merging and sweeps. `scripts/check-slurm` tries them under a real Slurm.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::{
    made::said,
    support::{Desk, Finished, MODEL, STORE, derived_model},
};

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
    desk.write_lines("b/verdicts.jsonl", [&[failed], &second[1..]].concat());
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

/// Two shards of two findings each, in which the second finding of `a` has an error.
fn with_made_shards() -> Desk {
    let desk = Desk::with_labels([2, 0, 2]);
    for (name, index) in [("a", 1), ("b", 2)] {
        desk.make_run(name, |place, label| match place {
            2 => json!({"error": "too long"}),
            _ => said(label, 0.5),
        });
        desk.edit(&format!("{name}/run.json"), |run| {
            (run["shard"], run["identity"]["weights_sha256"]) =
                (json!({"index": index, "of": 2}), json!("w"))
        });
        let own =
            desk.lines(&format!("{name}/verdicts.jsonl")).into_iter().skip(index - 1).step_by(2);
        desk.write_lines(&format!("{name}/verdicts.jsonl"), own);
        desk.edit(&format!("{name}/segments.jsonl"), |segment| segment["load_s"] = json!(index));
    }
    desk
}

#[test]
fn merging_again_counts_no_error_twice_and_an_idle_start_keeps_its_seal() {
    let desk = with_made_shards();
    let mut segments = desk.lines("b/segments.jsonl");
    let mut idle = segments[0].clone();
    (idle["segment"], idle["seal"]) = (json!(2), json!({"sealed": false, "detail": "no seccomp"}));
    segments.push(idle);
    desk.write_lines("b/segments.jsonl", segments);
    let first = desk.call("merge a b --out whole --json").exits(1).json();
    assert_eq!(first["run"]["sealed"], false);
    assert_eq!(desk.call("merge b a --out whole --json").exits(1).json(), first);
    assert_eq!(
        (desk.lines("whole/verdicts.jsonl").len(), desk.lines("whole/segments.jsonl").len()),
        (4, 3)
    );

    // As after a merge that was killed, at each place.
    let records = desk.lines("whole/verdicts.jsonl");
    for kept in 0..records.len() {
        desk.write_lines("whole/verdicts.jsonl", records[..kept].to_vec());
        assert_eq!(desk.call("merge a b --out whole --json").exits(1).json(), first, "{kept}");
    }
}

#[test]
fn a_merged_run_takes_the_corrected_labels_of_its_shards_and_keeps_its_own() {
    let desk = with_made_shards();
    let correct = |runs: &str, id: &str| {
        desk.write("labels.csv", format!("id,label\n{id},Inc\n"));
        for run in runs.split(' ') {
            desk.call(&format!("score {run} --labels labels.csv")).exits(1);
        }
    };
    let changed = || {
        desk.call("merge a b --out whole --json").exits(1).json()["run"]["labels_changed"].take()
    };
    correct("a", "f0");
    desk.call("merge a b --out whole").refuses(&["other labels"]);
    correct("b", "f0");
    assert_eq!(changed(), 1);
    correct("a b", "f1");
    assert_eq!(changed(), 2);
    correct("whole", "f3");
    assert_eq!(changed(), 3);
}

#[test]
fn a_publication_keeps_the_caveats_of_its_run() {
    let desk = with_made_shards();
    desk.edit("a/run.json", |run| run["input_warnings"] = json!(["The scan of HOST failed."]));
    desk.call("publish a --out a.json").exits(0);
    let page = desk.call("compare a.json").exits(0).page();
    assert!(
        page.contains("only the shard 1/2")
            && page.contains("gave 1 warning")
            && !page.contains("HOST"),
        "{page}"
    );
}

#[test]
fn a_run_that_names_files_outside_it_or_no_real_shard_is_refused() {
    let desk = with_made_shards();
    desk.edit("a/run.json", |run| run["labels"][0]["file"] = json!("../suite.jsonl"));
    desk.edit("b/run.json", |run| run["shard"]["index"] = json!(0));
    desk.call("merge a --out whole").refuses(&["run.json", "not in its folder"]);
    desk.call("merge b --out whole").refuses(&["run.json", "its shard"]);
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
    let runs = result["comparison"]["boards"][0]["runs"].as_array().unwrap();
    let mut names: Vec<_> = runs.iter().map(|run| run["name"].as_str().unwrap()).collect();
    names.sort();
    assert_eq!(names, ["0.0", "1.0"].map(|degrees| format!("{MODEL} (temperature={degrees})")));
    assert!(
        result["failures"][0].as_str().unwrap().contains("run: airgauge models pull absent/model")
            && desk.path("plan.runs/report.html").exists()
    );

    let plan =
        fs::read_to_string(desk.path("plan.toml")).unwrap().replace("'absent/model:Q4_0', ", "");
    desk.write("plan.toml", &plan);
    let run = desk.call_with_store("sweep plan.toml --json").exits(0).json()["comparison"]["boards"][0]["runs"][0]["path"].take();
    assert_eq!(desk.lines(&format!("{}/verdicts.jsonl", run.as_str().unwrap())).len(), 3);
    let mut findings = desk.lines("suite.jsonl");
    findings[0]["priority"] = json!(7);
    desk.write_lines("suite.jsonl", findings);
    assert!(
        desk.call_with_store("sweep plan.toml --collect").exits(1).page().contains("older labels")
    );
    assert_eq!(
        desk.call_with_store("sweep plan.toml --missing").exits(0).json().as_array().unwrap().len(),
        2
    );
    desk.call_with_store("sweep plan.toml").exits(0);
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
fn a_finished_job_is_left_out_once_its_weights_template_or_code_are_others() {
    let desk = Desk::with_suite(1);
    let original = fs::read(derived_model()).unwrap();
    let mut retrained = original.clone();
    *retrained.last_mut().unwrap() ^= 1;
    let template = "{% for message in messages %}{{ message.content }}\n{% endfor %}";
    let respaced = template.replace('\n', " ");
    let triage = "suite = 'suite.jsonl'\nsettings.mode = 'verdict'";
    let audit = "suite = 'shop'\nsettings.strategy = 'pack'\nsettings.max_answer_tokens = 64";
    let plan = |name: &str, suite: &str| {
        let rest = "models = 'own.gguf'\nprompts = 'prompt.txt'\nsettings.threads = 1";
        desk.write(name, format!("{suite}\n{rest}"));
    };
    plan("triage.toml", &format!("{triage}\nsettings.template = 'chat.jinja'"));
    plan("audit.toml", audit);
    let changes: [(&str, &str, &[u8], &[u8]); 3] = [
        ("triage", "own.gguf", &original, &retrained),
        ("triage", "chat.jinja", template.as_bytes(), respaced.as_bytes()),
        ("audit", "shop/app.js", b"eval(a);\n", b"eval(b);\n"),
    ];
    changes.iter().for_each(|(_, file, was, _)| desk.write(file, was));
    for (plan, file, was, now) in changes {
        let sweep = |flags: &str| desk.call(&format!("sweep {plan}.toml {flags}"));
        sweep("").exits(0);
        assert_eq!(sweep("--missing").exits(0).json(), json!([]), "{file}");
        desk.write(file, now);
        assert_eq!(sweep("--missing").exits(0).json().as_array().unwrap().len(), 1, "{file}");
        assert!(sweep("--dry-run").exits(1).page().contains("holds a run of other"), "{file}");
        assert!(sweep("--collect --json").exits(1).json()["comparison"].is_null(), "{file}");
        desk.write(file, was);
        sweep("--collect").exits(0);
    }
}

#[test]
fn a_job_of_derived_weights_follows_their_source_and_warns_when_they_are_gone() {
    let desk = Desk::with_checkpoint("config.json", |_| ());
    let plan = "suite = 'suite.jsonl'\nmodels = './own:F16'\nprompts = 'prompt.txt'";
    desk.write("plan.toml", format!("{plan}\n[settings]\nmode = 'verdict'\nthreads = 1"));
    desk.call("sweep plan.toml").exits(0);
    let warns = || desk.call("sweep plan.toml --collect").exits(0).stderr.contains("not checked");
    assert!(!warns());
    fs::remove_dir_all(desk.path("home")).unwrap();
    assert!(warns());

    let mut tensors = fs::read(desk.path("own/model.safetensors")).unwrap();
    *tensors.last_mut().unwrap() ^= 1;
    // It is a link into the store that other tests share.
    fs::remove_file(desk.path("own/model.safetensors")).unwrap();
    desk.write("own/model.safetensors", tensors);
    assert!(desk.call("sweep plan.toml --collect").exits(1).page().contains("holds another run"));
    assert!(!desk.path("home").exists());
}

#[test]
fn a_forecast_counts_weights_to_derive_once() {
    let desk = with_plan("'smollm2-135m:Q3_K_S'", "suite.jsonl");
    derived_model();
    let forecast = desk.call_with_store("sweep plan.toml --dry-run --json").exits(0).json();
    let (all, jobs) = (&forecast["derived_bytes"], &forecast["jobs"]);
    assert!(*all != 0 && jobs[0]["derived_bytes"] == *all && jobs[1]["derived_bytes"] == 0);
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

    let plan = fs::read_to_string(desk.path("plan.toml")).unwrap();
    desk.write("plan.toml", plan.replace("shards = 2", "shards = 600"));
    assert_eq!(submit("").as_array().unwrap().len(), 1200);
    let calls = fs::read_to_string(desk.path("calls")).unwrap();
    assert!(calls.contains("--array=0-999") && calls.contains("--array=0-199"), "{calls}");
}

#[test]
fn a_ladder_lists_a_failed_rung_once_and_notices_another_engine() {
    let desk = Desk::with_suite(2);
    let sweep = |flags: &str| {
        let ladder =
            "sweep suite.jsonl -m smollm2-135m -o ladder --prompt prompt.txt --mode verdict";
        desk.call_with_store(&format!("{ladder} --threads 1 --json --quantizations {flags}"))
    };
    let failures = sweep("Q4_0,IQ2_XXS").exits(1).json()["failures"].take();
    let [failure] = &failures.as_array().unwrap()[..] else { panic!("{failures}") };
    assert!(failure.as_str().unwrap().contains("needs an importance matrix"), "{failure}");

    sweep("Q4_0 --dry-run").exits(0);
    let run = sweep("Q4_0 --collect").exits(0).json()["comparison"]["boards"][0]["runs"][0]["path"]
        .take();
    let manifest = format!("{}/run.json", run.as_str().unwrap());
    let was = fs::read(desk.path(&manifest)).unwrap();
    // What another build finished stands, and what it only began is not gone on with.
    let changes = [
        ("engine_build", "older", "complete", 0),
        ("engine_build", "older", "interrupted", 1),
        ("engine", "candle", "complete", 1),
    ];
    for (key, value, status, code) in changes {
        desk.write(&manifest, &was);
        desk.edit(&manifest, |run| {
            (run["identity"][key], run["status"]) = (json!(value), json!(status))
        });
        let forecast = sweep("Q4_0 --dry-run").exits(code).json();
        assert_eq!(forecast["jobs"][0]["problem"].to_string().contains("engine"), code == 1);
    }
}
