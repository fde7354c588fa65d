//! Input that is too large or may not be read is refused by its cause, in few words.

use std::{
    fs,
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::CommandExt,
    },
};

use serde_json::json;

use crate::{
    losses::with_run,
    support::{Desk, Finished, SHELF, STORE},
};

/// Calls airgauge with 512 MiB of data at most, and without root's right to read and write
/// everything.
fn confined(desk: &Desk, arguments: &str) -> Finished {
    const OVERRIDES: [libc::c_ulong; 2] = [1, 2];
    let confine = || {
        let limit = libc::rlimit { rlim_cur: 512 << 20, rlim_max: 512 << 20 };
        // SAFETY: these calls may be made between fork and exec.
        unsafe {
            libc::setrlimit(libc::RLIMIT_DATA, &limit);
            for right in OVERRIDES {
                libc::prctl(libc::PR_CAPBSET_DROP, right);
            }
        }
        Ok(())
    };
    let mut command = desk.command(arguments);
    command.env("RAYON_NUM_THREADS", "2").env("MIMALLOC_ARENA_RESERVE", "64MiB");
    // SAFETY: the closure allocates nothing and takes no lock.
    unsafe { command.pre_exec(confine) }.output().unwrap().into()
}

/// Returns JSON of so many tiny values that parsing it would take far more memory than its text.
fn tiny_values() -> String {
    format!(
        r#"{{"kind": "publication", "format": 2, "a": [{}0]}}"#,
        "{\"a\":[]},".repeat(1_500_000)
    )
}

#[test]
fn a_publication_of_too_many_values_is_refused() {
    let desk = Desk::new();
    desk.write("public.json", tiny_values());
    confined(&desk, "compare public.json").refuses(&["public.json", "values"]);
}

#[test]
fn a_plan_whose_jobs_would_fill_the_memory_is_refused() {
    let desk = Desk::new();
    let list = |count: usize| json!(Vec::from_iter((0..count).map(|number| format!("n{number}"))));
    desk.write(
        "plan.toml",
        format!("suite = 'demo'\nmodels = {0}\nquantizations = {0}", list(40_000)),
    );
    confined(&desk, "sweep plan.toml --dry-run").refuses(&["more than 10000 jobs"]);
    desk.write("plan.toml", format!("suite = {}\nmodels = {}", list(80_000), list(10_000)));
    confined(&desk, "sweep plan.toml --dry-run").refuses(&["too many or too long suites"]);
}

#[test]
fn a_gguf_file_that_claims_too_many_tensors_is_refused() {
    let desk = Desk::new();
    desk.write(
        "many.gguf",
        [&b"GGUF\x03\0\0\0"[..], &(1u64 << 22).to_le_bytes(), &[0; 1 << 12]].concat(),
    );
    confined(&desk, "run demo --model many.gguf --out out").refuses(&["4194304 tensors"]);
}

#[test]
fn a_safetensors_header_of_too_many_values_is_refused() {
    let desk = Desk::with_checkpoint("config.json", |_| ());
    let header = tiny_values();
    fs::remove_file(desk.path("own/model.safetensors")).unwrap();
    desk.write(
        "own/model.safetensors",
        [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat(),
    );
    confined(&desk, "models convert own --out a.gguf").refuses(&["model.safetensors", "values"]);
}

#[test]
fn a_message_that_many_sarif_results_share_is_limited_in_size() {
    let desk = Desk::new();
    let sarif = |bytes: usize, results: usize| {
        let rule = json!({"id": "r", "messageStrings": {"m": {"text": "x".repeat(bytes)}}});
        let results = vec![json!({"ruleId": "r", "message": {"id": "m"}}); results];
        json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"rules": [rule]}}, "results": results}]})
    };
    desk.write_lines("shared.sarif", [sarif(8 << 20, 2000)]);
    confined(&desk, "import shared.sarif --out shared.jsonl").refuses(&["over 64 KiB"]);
    desk.write_lines("shared.sarif", [sarif(60_000, 300)]);
    confined(&desk, "import shared.sarif --out shared.jsonl").exits(0);
}

#[test]
fn an_endless_input_is_refused() {
    let desk = with_run();
    for command in [
        "import /dev/zero",
        "prompts demo --prompt /dev/zero",
        "score run --criteria /dev/zero",
        "score run --policy /dev/zero",
        "sweep /dev/zero",
        "verify run --key /dev/zero",
    ] {
        confined(&desk, command).refuses(&["/dev/zero"]);
    }
}

const RUN_FILES: [&str; 4] =
    ["run/run.json", "run/suite.jsonl", "run/segments.jsonl", "run/verdicts.jsonl"];

#[test]
fn a_runs_file_that_is_a_device_is_refused() {
    for name in RUN_FILES {
        let desk = with_run();
        fs::remove_file(desk.path(name)).unwrap();
        symlink("/dev/zero", desk.path(name)).unwrap();
        confined(&desk, "score run").refuses(&["not a regular file"]);
    }
}

#[test]
fn a_runs_file_that_is_one_huge_line_is_not_read_whole() {
    for name in RUN_FILES {
        let desk = with_run();
        desk.write(name, "{\"a\": \"");
        fs::File::options().write(true).open(desk.path(name)).unwrap().set_len(700 << 20).unwrap();
        let code = if name.contains("verdicts") { 1 } else { 2 };
        let finished = confined(&desk, "score run").exits(code);
        assert!((finished.stderr + &finished.stdout).contains("MiB"), "{name}");
    }
}

/// Calls airgauge while a run, the store and a folder of weights have this mode.
fn with_folders_in_mode(mode: u32, arguments: &str) -> Finished {
    let desk = with_run();
    desk.write(&format!("home/{SHELF}/manifest.json"), "");
    desk.write("weights/a.gguf", "");
    let set_modes = |mode| {
        for name in ["run", "home/models", "weights"] {
            fs::set_permissions(desk.path(name), fs::Permissions::from_mode(mode)).unwrap();
        }
    };
    set_modes(mode);
    let finished = confined(&desk, arguments);
    // The desk cannot be removed while its folders are closed.
    set_modes(0o700);
    finished
}

#[test]
fn a_permission_error_is_called_one() {
    for command in [
        "score run",
        "compare run",
        "verify run",
        "publish run",
        "import run",
        "models list",
        "run demo --model smollm2-135m --out out",
        "run demo --model weights/a.gguf --out out",
        "import demo --out weights/b",
    ] {
        with_folders_in_mode(0, command).refuses(&["Permission denied"]);
    }
}

#[test]
fn a_read_only_store_is_called_one() {
    let command = format!("models quantize {} --to Q8_0", STORE.join(SHELF).display());
    with_folders_in_mode(0o500, &command).refuses(&["read-only", "AIRGAUGE_HOME"]);
}

#[test]
fn a_message_is_short_plain_text_whatever_it_quotes() {
    let desk = Desk::new();
    for odd in ["a\u{202e}b".to_owned(), "x".repeat(10_000), "x ".repeat(5000)] {
        let lines = [
            json!({"id": odd, "evidence": "x", "label": "TP", "verdict": "TP"}),
            json!({"id": "b", "evidence": "x", "label": odd, "verdict": odd}),
        ];
        desk.write_lines("twice", [lines[0].clone(), lines[0].clone()]);
        desk.write_lines("odd", lines);
        desk.write_lines("keys", [json!({&odd: 1})]);
        for command in [
            "import twice",
            "import odd",
            "import keys",
            "score --labels twice --verdicts twice",
            "score --labels demo --verdicts twice",
            "score --labels demo --verdicts odd",
            "import demo --labels odd",
        ] {
            let message = desk.call(command).stderr;
            assert!(message.starts_with("error: "), "{message}");
            assert!(!message.contains('\u{202e}'), "{message}");
            assert!(message.len() < 700, "{message}");
        }
    }
}

#[test]
fn prompts_takes_whatever_import_wrote() {
    let desk = Desk::new();
    let nested = |levels: usize| format!("{}1{}\n", "{\"a\":".repeat(levels), "}".repeat(levels));
    let wide = |values: usize| format!("{}\n", json!({"a": Vec::from_iter(0..values)}));
    let quotes = format!("a,b\n1,{}\n", "\\".repeat(9 << 20));
    for (record, fits) in [
        (nested(99), true),
        (nested(100), false),
        (wide(99_900), true),
        (wide(99_995), false),
        (quotes, false),
    ] {
        desk.write("record", record);
        let imported = desk.call("import record --generic --out suite.jsonl --force");
        if fits {
            imported.exits(0);
            desk.call("prompts suite.jsonl").exits(0);
        } else {
            imported.refuses(&["as a line of a suite"]);
        }
    }
}
