//! The store of models: converting, quantizing, verifying, and finding models of other programs.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Desk, assert_contains, derived_model, sha256};

fn desk_with_checkpoint(change: impl FnOnce(&mut Value)) -> Desk {
    Desk::with_checkpoint("config.json", change)
}

/// Converts the smoke model into `bf16.gguf`, and returns the summary of that.
fn convert(desk: &Desk) -> Value {
    desk.call("models convert own --to BF16 --out bf16.gguf --json").exits(0).json()
}

#[test]
fn converting_then_quantizing_gives_the_file_that_the_store_derives() {
    let desk = desk_with_checkpoint(|_| ());
    assert_eq!(convert(&desk)["quantization"], "BF16");
    let quantized =
        desk.call("models quantize bf16.gguf --to q4_0 --out q4.gguf --json").exits(0).json();
    assert!((4.5..6.0).contains(&quantized["bits_per_weight"].as_f64().unwrap()));
    assert!(fs::read(desk.path("q4.gguf")).unwrap() == fs::read(derived_model()).unwrap());
}

#[test]
fn converting_does_not_overwrite_a_file() {
    let desk = desk_with_checkpoint(|_| ());
    fs::copy(derived_model(), desk.path("q4.gguf")).unwrap();
    desk.call("models convert own --out q4.gguf").refuses(&["q4.gguf exists already"]);
}

#[test]
fn a_quantized_file_is_not_quantized_again() {
    let desk = Desk::new();
    fs::copy(derived_model(), desk.path("q4.gguf")).unwrap();
    desk.call("models quantize q4.gguf --to Q8_0 --out again.gguf")
        .refuses(&["q4.gguf", "requantizing"]);
    assert!(!desk.path("again.gguf").exists());
    assert!(!desk.path("again.gguf.partial").exists());
}

#[test]
fn a_safetensors_folder_runs_until_a_bit_of_its_derived_file_flips() {
    let desk = desk_with_checkpoint(|_| ());
    let run = "run suite.jsonl --model own:Q8_0 --prompt prompt.txt --mode verdict --threads 1 --out out --json";
    let model = &desk.call(run).exits(0).json()["run"]["model"];
    assert_eq!(model["name"], "own:Q8_0");
    assert_eq!(model["parameters"], 134_515_008);
    desk.call("models verify").exits(0);

    let shelf = fs::read_dir(desk.path("home/models")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(shelf.join("derived-Q8_0.gguf")).unwrap();
    bytes[90_000_001] ^= 1;
    fs::write(shelf.join("derived-Q8_0.gguf"), bytes).unwrap();
    assert_contains(&desk.call("models verify").exits(1).stdout, "FAILED");
    desk.call(run).refuses(&["derived-Q8_0.gguf is corrupt"]);
}

#[test]
fn what_the_converter_cannot_carry_over_is_refused_by_name() {
    let cases = [
        ("model_type", json!("gemma4"), "gemma4"),
        ("model_type", json!("qwen2"), "q_proj.bias"),
        ("rope_scaling", json!({"rope_type": "yarn"}), "yarn"),
        ("rope_scaling", json!({"rope_type": "llama3"}), "rope_scaling"),
        ("model_type", json!("granite"), "attention_multiplier"),
        ("num_hidden_layers", json!(29), "model.layers.29"),
        ("tie_word_embeddings", json!(false), "lm_head.weight"),
        ("intermediate_size", json!(7), "config.json implies"),
        ("num_attention_heads", json!(0), "attention heads"),
    ];
    for (key, value, cause) in cases {
        desk_with_checkpoint(|config| config[key] = value)
            .call("models convert own")
            .refuses(&["own", cause]);
    }
    let desk = desk_with_checkpoint(|config| {
        config["model_type"] = json!("smollm3");
        config["no_rope_layer_interval"] = json!(3);
    });
    desk.call("models convert own").refuses(&["no_rope_layers"]);
}

#[test]
fn a_safetensors_file_that_is_cut_short_is_refused() {
    let desk = desk_with_checkpoint(|_| ());
    let start = fs::read(desk.path("own/model.safetensors")).unwrap()[..100_000].to_vec();
    fs::remove_file(desk.path("own/model.safetensors")).unwrap();
    desk.write("own/model.safetensors", start);
    desk.call("models convert own").refuses(&["model.safetensors", "cut short at byte 100000"]);
}

/// Makes an importance matrix of one tensor, in llama.cpp's older `.dat` format.
fn matrix(tensor: &str) -> Vec<u8> {
    let mut bytes = [1, tensor.len() as u32].map(u32::to_le_bytes).concat();
    bytes.extend(tensor.as_bytes());
    bytes.extend([1, 576].map(u32::to_le_bytes).concat());
    bytes.extend((0..576u16).flat_map(|column| f32::from(column % 7).to_le_bytes()));
    bytes
}

#[test]
fn a_quantization_records_the_gguf_file_and_the_matrix_that_it_came_from() {
    let desk = desk_with_checkpoint(|_| ());
    let source = convert(&desk);
    desk.write("matrix.dat", matrix("blk.0.attn_q.weight"));
    let flags = "--model bf16.gguf:Q4_0 --imatrix matrix.dat --mode verdict --out out";
    let run = &desk.run_own(flags).exits(0).json()["run"];
    assert_eq!(run["model"]["source_sha256"], source["sha256"]);
    assert_eq!(run["model"]["imatrix_sha256"], sha256(&desk.path("matrix.dat")));
    assert_ne!(run["identity"]["weights_sha256"], sha256(&derived_model()));
}

#[test]
fn quantizing_with_a_wrong_or_missing_matrix_is_refused() {
    let desk = desk_with_checkpoint(|_| ());
    convert(&desk);
    desk.write("other.dat", matrix("blk.99.attn_q.weight"));
    desk.call("models quantize bf16.gguf --to Q4_0 --imatrix other.dat").refuses(&[
        "other.dat",
        "another model",
        "blk.99",
    ]);
    desk.call("models quantize bf16.gguf --to IQ2_XS").refuses(&["IQ2_XS needs", "--imatrix"]);
}

/// Puts the smoke model into the desk's Hugging Face cache, and returns the path of its blob.
fn add_to_hugging_face_cache(desk: &Desk) -> String {
    let digest = sha256(&derived_model());
    let repository = "home/hub/models--Lab--Small-GGUF";
    desk.write(&format!("{repository}/snapshots/abc/README.md"), "");
    let link = desk.path(&format!("{repository}/snapshots/abc/small-Q4_0.gguf"));
    std::os::unix::fs::symlink(format!("../../blobs/{digest}"), link).unwrap();
    let blob = format!("{repository}/blobs/{digest}");
    desk.write(&blob, fs::read(derived_model()).unwrap());
    blob
}

/// Puts the smoke model into the desk's store of Ollama, and returns the path of its blob.
fn add_to_ollama(desk: &Desk) -> String {
    let digest = sha256(&derived_model());
    let layers = json!([{"mediaType": "application/vnd.ollama.image.model", "digest": format!("sha256:{digest}")}]);
    desk.write_lines("home/ollama/manifests/host/library/small/135m", [json!({"layers": layers})]);
    let blob = format!("home/ollama/blobs/sha256-{digest}");
    desk.write(&blob, fs::read(derived_model()).unwrap());
    blob
}

/// Checks that a model runs with no copy in the store, and is refused once its blob is damaged.
fn assert_runs_in_place(desk: &Desk, model: &str, blob: &str) {
    let run = || desk.run_own(&format!("--model {model} --mode verdict --out out"));
    assert_eq!(
        run().exits(0).json()["run"]["identity"]["weights_sha256"],
        sha256(&derived_model())
    );
    let mut weights = fs::read(desk.path(blob)).unwrap();
    weights[80_000_000] ^= 1;
    desk.write(blob, weights);
    run().refuses(&["is corrupt", "when downloaded"]);
    assert!(!desk.path("home/models").exists());
}

#[test]
fn a_model_of_the_hugging_face_cache_runs_where_it_lies_while_it_is_intact() {
    let desk = Desk::with_suite(1);
    let blob = add_to_hugging_face_cache(&desk);
    assert_runs_in_place(&desk, "lab/small-gguf:q4_0", &blob);
}

#[test]
fn a_model_of_ollama_runs_where_it_lies_while_it_is_intact() {
    let desk = Desk::with_suite(1);
    let blob = add_to_ollama(&desk);
    assert_runs_in_place(&desk, "ollama:small:135m", &blob);
}

#[test]
fn the_models_of_other_programs_are_listed() {
    let desk = Desk::new();
    add_to_hugging_face_cache(&desk);
    add_to_ollama(&desk);
    let listed = desk.call("models list").exits(0).stdout;
    assert_contains(&listed, "small-Q4_0.gguf");
    assert_contains(&listed, "ollama:small:135m");
    assert!(!desk.path("home/models").exists());
}

#[test]
fn the_catalog_marks_what_is_too_small_or_unverified() {
    let page = Desk::new().call("models list").exits(0).stdout;
    let line = |name| page.lines().find(|line| line.contains(name)).unwrap();
    assert_contains(line("smollm2-1.7b"), "too small");
    assert_contains(line("gemma-4-31b"), "unverified");
}
