//! `bench` on real weights, and `compare` on its results. No test depends on how fast they were.

use serde_json::{Value, json};

use crate::support::{Desk, Finished, MODEL, STORE};

fn with_model(desk: &Desk, command: &str) -> Finished {
    let mut command = desk.command(&format!("{command} --model {MODEL} --prompt prompt.txt"));
    command.env("AIRGAUGE_HOME", &*STORE).output().unwrap().into()
}

#[test]
fn a_result_holds_nothing_of_the_findings_and_compares_with_others() {
    let desk = Desk::new();
    let finding =
        |id| json!({"id": format!("secret{id}"), "evidence": "secret.exe", "label": "TP"});
    desk.write_lines("secret.jsonl", (0..3).map(finding));
    let bench = |flags| {
        with_model(
            &desk,
            &format!("bench secret.jsonl --threads 1 --time 4 --mode verdict {flags}"),
        )
    };
    bench("--out secret.jsonl").refuses(&["is no result"]);
    bench("--out absent/a.json").refuses(&["cannot write absent/a.json"]);
    let page = bench(
        "--out a.json --need 1/week --price 900 --kwh-price 0.3 --wall-watts 50 --tier consumer",
    )
    .exits(0)
    .page();
    for part in [
        "(consumer)",
        "This machine keeps up with 1/week",
        "covering purchase and wall energy",
        "--mode verdict",
        "At that need, 1,000 findings cost",
    ] {
        assert!(page.contains(part), "{page}");
    }
    let text = std::fs::read_to_string(desk.path("a.json")).unwrap();
    let result: Value = serde_json::from_str(&text).unwrap();
    assert!(!text.contains("secret") && !text.contains(env!("CARGO_TARGET_TMPDIR")), "{text}");
    assert!(result["hardware"]["name"].is_null() && result["sealed"] == true);
    assert!(result["single"]["decode_tokens_per_s"].is_null() && result["quality"].is_null());

    let machine = |name: &str, rate: f64, prices: Value| {
        let mut other = result.clone();
        other["backlog"]["findings_per_hour"] = json!({"value": rate});
        (other["backlog"]["energy"], other["prices"]) =
            (json!({"joules_per_finding": 360.0, "covers": "GPU"}), prices);
        other["identity"]["settings"]["repeats"] = json!(if name == "other.json" { 5 } else { 1 });
        desk.write_lines(name, [other]);
    };
    machine("slow.json", 400.0, json!({"price": 300}));
    machine("fast.json", 1200.0, json!({"price": 3000}));
    machine("metered.json", 5000.0, json!({"price": 6000, "wall_watts": 700}));
    machine("other.json", 9000.0, json!({"price": 3}));
    let compare =
        |flags: &str| desk.call(&format!("compare slow.json fast.json --need 24000/day {flags}"));
    let choice =
        |flags: &str| compare(&format!("--json {flags}")).exits(0).json()["choices"][0].clone();

    let with_energy = choice("--kwh-price 0.5");
    assert_eq!(with_energy["covers"], "purchase and GPU energy");
    assert!(
        (with_energy["cheapest"]["cost_per_year"].as_f64().unwrap() - (1000.0 + 438.3)).abs()
            < 1e-6
    );
    let mixed = choice("metered.json other.json --kwh-price 0.5");
    assert_eq!(
        (&mixed["covers"], &mixed["cheapest"]["file"]),
        (&json!("purchase"), &json!("fast.json"))
    );
    let fleet = &mixed["cheapest_fleet"];
    assert!(fleet["file"] == "slow.json" && fleet["machines"] == 3, "{fleet}");
    assert!((fleet["cost_per_year"].as_f64().unwrap() - 300.0).abs() < 1e-6);
    assert_eq!(choice("metered.json --price metered.json=10")["cheapest"]["file"], "metered.json");
    let page = compare("metered.json other.json --kwh-price 0.5").exits(0).page();
    for part in [
        "other.json did other work than slow.json: the setting repeats (5, not 1)",
        "The costs cannot be ranked",
    ] {
        assert!(page.contains(part), "{page}");
    }
    let sheet =
        desk.call("report slow.json fast.json --need 24000/day --format csv").exits(0).stdout;
    assert!(sheet.lines().count() == 3 && sheet.contains("cost_per_1000_at_need"), "{sheet}");
    with_model(&desk, "run secret.jsonl --mode verdict --threads 1 --price 1 --out run").exits(0);
    desk.call("publish run --out site.json").exits(0);
    let sized = compare("site.json --json").exits(0).json();
    assert!(
        sized["sized_runs"][0]["need"]["machines"].is_u64()
            && sized["choices"].to_string().contains("site.json")
    );
    with_model(&desk, "bench starter --need 1/day").refuses(&["shorter than real alerts"]);
    compare("secret.jsonl").refuses(&["secret.jsonl", "must hold verdicts"]);
    compare("--price b.json=1").refuses(&["not among the files"]);
    machine("slow.json", 400.0, json!({"life_years": 0}));
    compare("").refuses(&["slow.json", "prices.life_years"]);
}

#[test]
fn a_shape_carries_the_lengths_of_a_suite_and_none_of_its_text() {
    let desk = Desk::new();
    desk.write_lines("suite.jsonl", [json!({"id": "a", "evidence": "secret ".repeat(30)})]);
    let shape = with_model(&desk, "prompts suite.jsonl --shape").exits(0);
    assert!(!shape.stdout.contains("secret"));
    desk.write("shape.json", &shape.stdout);
    let result =
        with_model(&desk, "bench --shape shape.json --threads 1 --time 0.1 --parallel 2 --json")
            .exits(0)
            .json();
    let tokens = result["backlog"]["prefilled_tokens_per_finding"].as_f64().unwrap();
    assert!((tokens - shape.json()["own_tokens"][0].as_f64().unwrap()).abs() <= 1.0);
    assert!(result["quality"].is_null() && result["backlog"]["parallel"] == 2);
    assert!(result["single"]["decode_tokens_per_s"]["value"].is_number());
}
