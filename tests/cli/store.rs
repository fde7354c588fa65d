use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{Desk, SHELF, STORE, derived_model};

/// The smoke model as a user's own folder, with a changed configuration.
fn desk_with_checkpoint(change: impl FnOnce(&mut Value)) -> Desk {
    let (desk, shelf) = (Desk::with_suite(1), STORE.join(SHELF));
    fs::create_dir(desk.path("own")).unwrap();
    for name in ["model.safetensors", "tokenizer.json", "tokenizer_config.json"] {
        symlink(shelf.join(name), desk.path("own").join(name)).unwrap();
    }
    let mut config = serde_json::from_slice(&fs::read(shelf.join("config.json")).unwrap()).unwrap();
    change(&mut config);
    desk.write_lines("own/config.json", [config]);
    desk
}

#[test]
fn converting_then_quantizing_gives_the_file_that_the_store_derives() {
    let desk = desk_with_checkpoint(|_| ());
    let converted =
        desk.call("models convert own --to BF16 --out bf16.gguf --json").exits(0).json();
    assert_eq!(converted["quantization"], "BF16");
    let quantized =
        desk.call("models quantize bf16.gguf --to q4_0 --out q4.gguf --json").exits(0).json();
    assert!((4.5..6.0).contains(&quantized["bits_per_weight"].as_f64().unwrap()));
    assert!(fs::read(desk.path("q4.gguf")).unwrap() == fs::read(derived_model()).unwrap());

    desk.call("models convert own --out q4.gguf").refuses(&["q4.gguf exists already"]);
    desk.call("models quantize q4.gguf --to Q8_0 --out again.gguf")
        .refuses(&["q4.gguf", "requantizing"]);
    assert!(!desk.path("again.gguf").exists() && !desk.path("again.gguf.partial").exists());
}

#[test]
fn a_safetensors_folder_runs_and_a_flipped_bit_in_the_store_is_caught() {
    let desk = desk_with_checkpoint(|_| ());
    let run = "run suite.jsonl --model own:Q8_0 --prompt prompt.txt --mode verdict --threads 1 --out out --json";
    let model = &desk.call(run).exits(0).json()["run"]["model"];
    assert_eq!((&model["name"], &model["parameters"]), (&json!("own:Q8_0"), &json!(134_515_008)));
    desk.call("models verify").exits(0);

    let shelf = fs::read_dir(desk.path("home/models")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(shelf.join("derived-Q8_0.gguf")).unwrap();
    bytes[90_000_001] ^= 1;
    fs::write(shelf.join("derived-Q8_0.gguf"), bytes).unwrap();
    assert!(desk.call("models verify").exits(1).stdout.contains("FAILED"));
    desk.call(run).refuses(&["derived-Q8_0.gguf is corrupt"]);
}

#[test]
fn what_the_converter_cannot_carry_over_is_refused_by_name() {
    let cases = [
        ("model_type", json!("qwen2"), "qwen2"),
        ("rope_scaling", json!({"rope_type": "llama3"}), "rope_scaling"),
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
    let desk = desk_with_checkpoint(|_| ());
    let start = fs::read(desk.path("own/model.safetensors")).unwrap()[..100_000].to_vec();
    fs::remove_file(desk.path("own/model.safetensors")).unwrap();
    desk.write("own/model.safetensors", start);
    desk.call("models convert own").refuses(&["model.safetensors", "cut short at byte 100000"]);
}

#[test]
fn the_catalog_marks_what_is_too_small_or_unverified() {
    let page = Desk::new().call("models list").exits(0).stdout;
    let line = |name| page.lines().find(|line| line.contains(name)).unwrap();
    assert!(
        line("smollm2-1.7b").contains("too small") && line("gemma-4-31b").contains("unverified")
    );
}
