//! `models fit` for one machine that is not here: its memory, the rates that it needs, and its speed.

use serde_json::{Value, json};

use crate::support::{Desk, Finished, MODEL, assert_contains, assert_lacks, derived_model};

/// Plans for a need of 100 findings an hour. The desk has a processor's results of `llama-bench` for
/// Granite in `granite.json`, and a GPU's for a mixture of experts in `experts.json`.
fn fit(arguments: &str) -> Finished {
    let desk = Desk::new();
    let write = |file: &str, of_model: Value| {
        let test = |prompt: u32, written: u32, rate: f64| {
            let mut test = of_model.clone();
            test["n_prompt"] = json!(prompt);
            test["n_gen"] = json!(written);
            test["avg_ts"] = json!(rate);
            test
        };
        desk.write_lines(file, [json!([test(512, 0, 90.0), test(0, 128, 9.0)])]);
    };
    write(
        "granite.json",
        json!({"cpu_info": "AMD", "model_type": "granite 8B Q4_0", "model_size": 4.65e9, "model_n_params": 8.17e9}),
    );
    write(
        "experts.json",
        json!({"gpu_info": "Card", "model_type": "qwen3moe 30B.A3B Q4_K - Medium", "model_size": 17.7e9, "model_n_params": 30.5e9}),
    );
    desk.call(&format!("models fit --need 2400/day {arguments}"))
}

fn plans(arguments: &str) -> Value {
    fit(&format!("{arguments} --json")).exits(0).json()["models"].take()
}

fn rate(plan: &Value) -> f64 {
    plan["estimate"]["findings_per_hour"].as_f64().unwrap()
}

fn verdicts_per_hour(flags: &str) -> f64 {
    rate(&plans(&format!("granite-3.3-8b {flags} --mode verdict"))[0])
}

#[test]
fn the_rates_that_a_need_takes_give_that_need_as_their_estimate() {
    let card = "granite-3.3-8b --device cuda --memory 24GB";
    let rates = &plans(card)[0]["needed_rates"];
    let typed = format!(
        "{card} --prefill {} --decode {} --rates-of granite-3.3-8b:Q4_0",
        rates["prefill"], rates["decode"]
    );
    let rate = rate(&plans(&typed)[0]);
    assert!((rate - 100.0).abs() < 1e-6, "{rate}");
}

#[test]
fn a_need_is_stated_as_a_rate_that_reviews_give() {
    let page = fit("gemma-4-31b --memory 24GB").exits(0).page();
    assert_contains(&page, "Llama 2 7B");
    assert_lacks(&page, "decode");
    let plan = &plans("gemma-4-31b --memory 24GB")[0];
    let ratio = plan["needed_review_prefill"].as_f64().unwrap()
        / plan["needed_rates"]["prefill"].as_f64().unwrap();
    assert!((4.0..5.0).contains(&ratio), "{ratio}");
}

#[test]
fn typed_rates_are_scaled_from_the_model_that_they_are_of() {
    let typed = "--device cuda --memory 48GB --prefill 3000 --decode 90 --rates-of llama-2-7b:Q4_0";
    let plans = plans(&format!("granite-3.3-8b gemma-4-31b {typed}"));
    assert!(rate(&plans[0]) > 3.0 * rate(&plans[1]), "{plans}");
    assert_eq!(plans[1]["estimate"]["rates_of"], "llama-2-7b:Q4_0");
}

#[test]
fn typed_rates_that_could_mislead_are_refused() {
    let of_7b = "--rates-of llama-2-7b:Q4_0";
    for (flags, cause) in [
        ("--device cpu --prefill 9 --decode 2", "--rates-of"),
        ("--device cpu --prefill 9 --decode 2 --rates-of llama-2-7b", "the quantization"),
        ("--device cpu --prefill 9 --decode 2 --rates-of falcon:Q4_0", "llama-3-8b"),
        ("--device cpu --prefill 9 --decode 2 --rates-of smollm2-135m:Q8_0", "too small to scale"),
        (&format!("--memory 64GB --prefill 9 --decode 2 {of_7b}"), "--device"),
        (&format!("--device cuda --prefill 9 --decode 2 {of_7b}"), "--memory"),
        (&format!("--device cpu --prefill 90 --decode 3000 {of_7b}"), "not below --prefill"),
        (&format!("--device cpu --prefill 9 {of_7b}"), "need a decode rate"),
        ("--device cuda --memory 24GB --llama-bench granite.json", "no test used a GPU"),
        ("--device cpu --llama-bench experts.json", "every test used a GPU"),
    ] {
        fit(&format!("granite-3.3-8b {flags}")).refuses(&[cause]);
    }
}

#[test]
fn a_mixture_of_experts_is_no_dense_model_of_its_size() {
    let flags = "--llama-bench experts.json --memory 32GB";
    let page = fit(&format!("qwen3.6-27b {flags}")).exits(0).page();
    assert_contains(&page, "scaled from the rates of another model, qwen3moe 30B.A3B");
    let plans = plans(&format!("qwen3.6-27b gemma-4-26b-a4b {flags}"));
    assert!(rate(&plans[1]) > 2.5 * rate(&plans[0]), "{plans}");
}

#[test]
fn a_scaled_estimate_has_a_wider_range() {
    let plans = plans("granite-3.3-8b smollm3-3b --llama-bench granite.json");
    let width = |plan: &Value| plan["estimate"]["high"].as_f64().unwrap() / rate(plan);
    assert_eq!(plans[0]["estimate"]["is_scaled"], false);
    assert!(1.0 < width(&plans[0]) && width(&plans[0]) < width(&plans[1]), "{plans}");
}

#[test]
fn a_model_that_does_not_fit_has_no_speed() {
    let plans = plans("llama-3.3-70b --llama-bench experts.json --memory 32GB");
    assert_eq!([&plans[0]["fits"], &plans[0]["estimate"]], [&json!(false), &Value::Null]);
}

#[test]
fn only_an_estimate_from_llama_bench_counts_the_gain_of_our_kernels() {
    let with_llama_cpp = verdicts_per_hour("--llama-bench granite.json --kernels llama-cpp");
    assert!(verdicts_per_hour("--llama-bench granite.json") > 1.5 * with_llama_cpp);
    let typed = verdicts_per_hour("--device cpu --prefill 90 --rates-of granite-3.3-8b:Q4_0");
    assert_eq!(typed, with_llama_cpp);
}

#[test]
fn a_mac_gives_its_gpu_only_part_of_its_memory() {
    let page = fit("gemma-4-31b --device metal --memory 36GB").exits(0).page();
    assert_contains(&page, "27.0 GiB free of 36.0 GiB");
}

#[test]
fn memory_with_no_device_is_answered_for_each_kind_of_machine() {
    let page = fit("granite-3.3-8b gemma-4-31b --memory 24GB").exits(0).page();
    assert_contains(&page, "A Mac (--device metal) does not hold gemma-4-31b:Q4_0.");
    assert_contains(&page, "A machine with no GPU (--device cpu) still holds all");
}

#[test]
fn no_speed_rests_on_guessed_tokens() {
    let desk = Desk::with_suite(3);
    let fit = "models fit --suite suite.jsonl --memory 24GB --need 9/day";
    desk.call(&format!("{fit} gemma-4-31b")).refuses(&["models pull gemma-4-31b:Q4_0 --tokenizer"]);
    let all = desk.call(&format!("{fit} --json")).exits(0).json();
    assert_eq!(all["models"][0]["needed_rates"], Value::Null);
}

#[test]
fn a_tokenizer_alone_counts_as_the_whole_model_does() {
    let desk = Desk::with_suite(3);
    desk.call(&format!("models pull {MODEL} --tokenizer")).exits(0);
    let files = walkdir::WalkDir::new(desk.path("home")).into_iter().flatten();
    let bytes: u64 = files.map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes < 10_000_000, "{bytes}");

    let shape = format!("prompts suite.jsonl --model {MODEL} --shape");
    assert_eq!(desk.call(&shape).exits(0).stdout, desk.call_with_store(&shape).exits(0).stdout);
    let fit = format!("models fit {MODEL} --suite suite.jsonl --memory 8GB --json");
    let [alone, whole] = [desk.call(&fit), desk.call_with_store(&fit)]
        .map(|fit| fit.exits(0).json()["models"][0].take());
    assert_eq!([&alone["context"], &alone["work"]], [&whole["context"], &whole["work"]]);
    desk.call(&format!("run suite.jsonl --model {MODEL} --out out")).refuses(&["models pull"]);
}

#[test]
fn tokens_are_counted_with_no_file_derived() {
    derived_model();
    let desk = Desk::with_suite(3);
    let underived = "smollm2-135m:Q5_K_S";
    let prompts = |model| desk.call_with_store(&format!("prompts suite.jsonl --model {model}"));
    let fit = |model| {
        let fit = format!("models fit {model} --suite suite.jsonl --memory 8GB --json");
        desk.call_with_store(&fit).exits(0).json()["models"][0].take()
    };
    assert_eq!(prompts(underived).exits(0).stdout, prompts(MODEL).exits(0).stdout);
    let [without_file, with_file] = [underived, MODEL].map(fit);
    assert_eq!(without_file["work"]["prefill_tokens"], with_file["work"]["prefill_tokens"]);
    assert_lacks(&desk.call_with_store("models list").exits(0).stdout, "Q5_K_S");
}
