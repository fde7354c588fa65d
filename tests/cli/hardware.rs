//! Devices, memory, `models fit` and `doctor`.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::{Desk, Finished, MODEL, STORE, derived_model, shared_data};

#[test]
fn a_way_of_running_that_cannot_be_had_is_an_error() {
    let desk = Desk::with_suite(1);
    for flag in ["--gpu-layers 9", "--gpu-split 1,1", "--cpu-experts"] {
        desk.run(&format!("--device cpu {flag}"))
            .refuses(&[flag.split(' ').next().unwrap(), "needs a GPU"]);
    }
    desk.run("--engine candle --device vulkan").refuses(&["vulkan:0", "--engine llama-cpp"]);
    desk.run("--engine candle --cache-type q8_0").refuses(&["Candle's cache is f32"]);
    desk.run("--engine candle --context 5000").refuses(&["Candle runs a GGUF file to 4096"]);
    desk.run("--device cpu --memory 90MB").refuses(&["not enough memory", "90 MiB is free"]);
    assert!(!desk.path("out/run.json").exists());

    desk.run("--device cpu --cache-type q8_0 --mode verdict").exits(0);
    assert_eq!(desk.lines("out/segments.jsonl")[0]["placement"]["layers"]["cpu"], 31);
    desk.run("--device cpu --mode verdict").refuses(&["cache_type"]);
}

#[test]
fn a_header_alone_tells_what_a_run_then_allocates() {
    let desk = Desk::with_suite(9);
    desk.write("head.gguf", &fs::read(derived_model()).unwrap()[..2_000_000]);
    let fit = |flags: &str| {
        desk.call(&format!("models fit head.gguf --suite suite.jsonl --prompt prompt.txt {flags}"))
            .exits(0)
    };
    let planned = &fit("--device cpu --mode verdict --json").json()["models"][0];
    desk.run("--device cpu --mode verdict").exits(0);

    let placement = &desk.lines("out/segments.jsonl")[0]["placement"];
    assert_eq!(
        (&planned["parallel"], &planned["context"]),
        (&placement["parallel"], &placement["context"])
    );
    for part in ["weights", "cache"] {
        let buffers = placement["buffers"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|buffer| buffer["holds"] == part);
        let allocated: u64 = buffers.map(|buffer| buffer["bytes"].as_u64().unwrap()).sum();
        // On some processors, llama.cpp holds a second, repacked copy of the embeddings.
        let ratio = planned[format!("{part}_bytes")].as_f64().unwrap() / allocated as f64;
        assert!(
            ((if part == "cache" { 0.99 } else { 0.7 })..1.01).contains(&ratio),
            "{part} {ratio}"
        );
    }
    assert!(fit("--memory 24GB").page().contains("head.gguf yes"));
    assert!(fit("--memory 100MB --device cpu").page().contains("head.gguf no"));
    let catalog = desk.call("models fit --memory 16GB --suite demo").exits(0).page();
    assert!(
        catalog.contains("qwen3.5-9b:Q4_K_M * yes") && catalog.contains("gemma-4-31b:Q4_0 * no")
    );
}

const NVML: &str = r#"
    #include <string.h>
    int nvmlInit_v2(void) { return 0; }
    int nvmlShutdown(void) { return 0; }
    int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
    int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = device; return 0; }
    int nvmlDeviceGetName(void *device, char *name, unsigned room) { strcpy(name, "Mock 9000"); return 0; }
    int nvmlSystemGetDriverVersion(char *text, unsigned room) { strcpy(text, "600.1"); return 0; }
"#;

#[test]
#[cfg(not(any(feature = "cuda", feature = "vulkan")))]
fn a_cpu_build_on_a_machine_with_a_gpu_says_how_to_get_the_other() {
    let desk = Desk::with_suite(1);
    desk.write("nvml.c", NVML);
    let mut compile = Command::new("cc");
    compile
        .args(["-shared", "-fPIC", "-o", "libnvidia-ml.so.1", "nvml.c"])
        .current_dir(desk.path(""));
    assert!(compile.status().unwrap().success());
    let with_gpu = |mut command: Command| {
        Finished::from(command.env("LD_LIBRARY_PATH", desk.path("")).output().unwrap()).exits(0)
    };

    let said = with_gpu(desk.run_command("--mode verdict")).stderr;
    assert!(said.contains("Mock 9000") && said.contains("--features cuda"), "{said}");
    let report: Value = with_gpu(desk.command("doctor --json")).json();
    let check = |topic| {
        report["checks"].as_array().unwrap().iter().find(|check| check["topic"] == topic).unwrap()
    };
    assert!(
        check("gpu")["status"] == "warning"
            && check("gpu")["remedy"].to_string().contains("--features cuda")
    );
    assert_eq!(
        (&check("driver")["finding"], &check("seal")["status"]),
        (&"Mock 9000: 600.1".into(), &"ok".into())
    );
}

#[test]
fn the_self_test_fails_a_set_up_that_changes_the_probabilities() {
    let desk = Desk::new();
    desk.call("doctor --self-test").exits(2);
    let mut doctor = desk.command(&format!("doctor --self-test --model {MODEL} --cache-type q4_0"));
    let page =
        Finished::from(doctor.env("AIRGAUGE_HOME", &*STORE).output().unwrap()).exits(1).page();
    assert!(page.contains("Self-test FAILED"), "{page}");
}

#[test]
fn the_self_test_passes_where_a_device_agrees_with_the_cpu() {
    let result = Desk::new()
        .call_with_store("doctor --self-test --device cpu --threads 1 --json")
        .exits(0)
        .json();
    assert_eq!(
        (&result["self_test"]["passed"], &result["self_test"]["findings"]),
        (&true.into(), &8.into())
    );
}

#[test]
fn the_catalog_plans_a_model_as_its_file_does() {
    let desk = Desk::new();
    let fit = format!("models fit {MODEL} --memory 8GB --json");
    let [absent, here] = [desk.call(&fit), desk.call_with_store(&fit)]
        .map(|fit| fit.exits(0).json()["models"][0].take());
    assert_eq!([&absent["basis"], &here["basis"]], ["catalog", "header"]);
    for key in
        ["weights_bytes", "cache_bytes", "working_bytes", "parallel", "most_parallel", "context"]
    {
        assert_eq!(absent[key], here[key], "{key}");
    }
    desk.write_lines("long.jsonl", [json!({"id": "a", "evidence": "word ".repeat(3200)})]);
    let crowded = desk
        .call("models fit gemma-4-26b-a4b --memory 16GB --shape long --parallel 64")
        .exits(0)
        .page();
    assert!(crowded.contains("gemma-4-26b-a4b:Q4_0 * no"), "{crowded}");
    assert!(
        desk.call("models fit qwen3.5-4b --suite long.jsonl --memory 8GB")
            .exits(0)
            .page()
            .contains("guessed")
    );
}

#[test]
fn the_rates_that_a_need_takes_give_that_need_as_their_estimate() {
    let desk = Desk::new();
    let fit =
        |flags: &str| desk.call(&format!("models fit granite-3.3-8b --need 2400/day {flags}"));
    let planned = fit("--memory 24GB --json").exits(0).json()["models"][0].take();
    let rates = &planned["needed_rates"];
    let typed =
        format!("--memory 24GB --prefill {} --decode {}", rates["prefill"], rates["decode"]);
    let estimate = fit(&format!("{typed} --json")).exits(0).json()["models"][0]["estimate"].take();
    assert!(
        (estimate["findings_per_hour"].as_f64().unwrap() - 100.0).abs() < 1e-6
            && estimate["low"].is_null()
    );
    let page = fit(&typed).exits(0).page();
    assert!(page.contains("ESTIMATE") && page.contains("error of that is unknown"), "{page}");

    let test = |size: f64, prompt: u32, written: u32| json!({"cpu_info": "AMD", "model_size": size, "n_prompt": prompt, "n_gen": written, "avg_ts": 9});
    desk.write_lines("own.json", [json!([test(4.65e9, 512, 0), test(4.65e9, 0, 128)])]);
    desk.write_lines("other.json", [test(1e9, 512, 0)]);
    assert!(fit("--llama-bench own.json").exits(0).page().contains("errors that were measured"));
    let rate = |flags: &str| {
        let planned = fit(&format!("{flags} --mode verdict --json")).exits(0).json();
        planned["models"][0]["estimate"]["findings_per_hour"].as_f64().unwrap()
    };
    let with_llama_cpp = rate("--llama-bench own.json --kernels llama-cpp");
    assert!(rate("--llama-bench own.json") > 1.5 * with_llama_cpp);
    assert_eq!(rate("--device cpu --prefill 9"), with_llama_cpp);
    fit("--llama-bench other.json").refuses(&["a model of this size"]);
    fit("--prefill 9").refuses(&["--memory"]);
}

#[test]
fn the_catalog_plans_a_model_that_does_not_download_as_a_random_file_of_its_shape() {
    let Some(data) = shared_data("templates") else { return };
    let (desk, data) = (Desk::new(), data.display());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/random_model.py");
    // With the width, and the tokens that the vocabulary at hand lacks.
    let models = [
        ("qwen3.5-4b", "qwen35", 2560.0, 96_384.0),
        ("qwen3.5-9b", "qwen35", 4096.0, 96_384.0),
        ("qwen3.6-27b", "qwen35", 5120.0, 96_384.0),
        ("gemma-4-26b-a4b", "gemma-4", 2816.0, 0.0),
        ("gemma-4-31b", "gemma-4", 5376.0, 0.0),
    ];
    for (model, family, width, lacking) in models {
        let tokens = if family == "qwen35" { 248_320.0 } else { 262_144.0 };
        desk.shell(&format!(
            "gzip -dc '{data}/vocab-{family}.gguf.gz' > vocabulary
            python3 '{script}' {model} vocabulary prompt.txt random.gguf --header-only"
        ))
        .exits(0);
        let fit = format!("models fit {model}:Q4_0 random.gguf --memory 48GB --parallel 8 --json");
        let plans = desk.call(&fit).exits(0).json()["models"].take();
        let both = |key: &str| [0, 1].map(|side| plans[side][key].as_f64().unwrap());
        let [planned, real] = both("cache_bytes");
        assert_eq!(planned, real, "{model}");
        // Q4_0 keeps its output layer at 6.5625 bits, and the random file has 4.5 throughout.
        let [planned, real] = both("weights_bytes");
        let real = real + width * (lacking * 4.5 + tokens * (6.5625 - 4.5)) / 8.0;
        assert!((planned / real - 1.0).abs() < 0.005, "{model}: {planned} and {real}");
    }
}
