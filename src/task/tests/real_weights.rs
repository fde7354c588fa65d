//! SmolLM2-135M, converted here to F16, against outside implementations and against itself.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{prompts::assert_stays_text, question};
use crate::{
    decode::Scheduler,
    engine::{self, Demand, Device, Hardware, Kind, Model, Token},
    record::{Mode, Record, Settings},
    task::{Prompt, Triage, settings},
    testing::{CHECKPOINT, WEIGHTS, file_with},
};

const TOLERANCE: f64 = 0.01;

/// Made by `scripts/reference/make_reference.py`.
#[derive(Deserialize)]
struct Reference {
    texts: Vec<Tokenized>,
    findings: Vec<Rated>,
}

#[derive(Deserialize)]
struct Tokenized {
    text: String,
    tokens: Vec<Token>,
}

#[derive(Deserialize)]
struct Rated {
    evidence: Value,
    tokens: Vec<Token>,
    probabilities: [f64; 3],
    outside_mass: f64,
}

fn reference() -> Reference {
    serde_json::from_str(include_str!("../../../fixtures/reference/smollm2-135m.json")).unwrap()
}

fn load(engine: Kind, path: &Path) -> Box<dyn Model> {
    engine::open(
        path,
        &Hardware { engine, device: Device::Cpu, threads: Some(1), ..Hardware::default() },
    )
    .unwrap()
}

fn triage(engine: Kind, path: &Path, prompt: &Prompt, settings: &Settings) -> Triage {
    let (tokenizer, template) =
        (engine.load_vocabulary(path).unwrap(), WEIGHTS.chat_template.as_ref().unwrap());
    Triage::new(tokenizer, template, prompt, settings, 1024).unwrap()
}

/// Made by `scripts/reference/make_learning.py`.
#[test]
fn the_states_that_a_head_reads_are_those_of_transformers() {
    #[derive(Deserialize)]
    struct States {
        tokens: Vec<Token>,
        shared_tokens: usize,
        means: Vec<Vec<f32>>,
    }
    let reference: Value =
        serde_json::from_str(include_str!("../../../fixtures/reference/learning.json")).unwrap();
    let States { tokens, shared_tokens, means } =
        States::deserialize(&reference["states"]).unwrap();
    let demand = Demand {
        shared_tokens,
        own_tokens: 64,
        state_layers: engine::StateLayers::middle_of(30),
        ..Demand::default()
    };
    let mut engine = load(Kind::LlamaCpp, &WEIGHTS.path).start(&demand).unwrap().0;
    engine.step(&[engine::Feed::new(0, 0, &tokens[..9], false)]).unwrap();
    let read = engine.step(&[engine::Feed::new(0, 9, &tokens[9..], true)]).unwrap()[0];
    assert_eq!(read.len(), 4 * 576);
    for (ours, theirs) in read.chunks(576).zip(means) {
        let length =
            |values: Vec<f32>| values.iter().map(|value| value * value).sum::<f32>().sqrt();
        let gap = length(ours.iter().zip(&theirs).map(|(one, other)| one - other).collect())
            / length(theirs);
        assert!(gap < 0.01, "{gap}");
    }
}

fn every_way() -> [(Kind, &'static Path); 3] {
    [(Kind::LlamaCpp, &WEIGHTS.path), (Kind::Candle, &CHECKPOINT), (Kind::Candle, &WEIGHTS.path)]
}

/// With `parallel` 0, nothing is shared: each pass is cold.
fn answer(
    model: &dyn Model,
    triage: &Triage,
    findings: &[&Value],
    parallel: usize,
    repeats: u32,
) -> Vec<Record> {
    let prefix = if parallel == 0 { Vec::new() } else { triage.prefix.clone() };
    let demand = Demand {
        shared_tokens: prefix.len(),
        own_tokens: 640,
        streams: 99,
        parallel: Some(parallel.max(1)),
        decodes: true,
        forks: repeats > 1,
        ..Demand::default()
    };
    let job = |(id, evidence): (usize, &&Value)| {
        triage.job(&question(&id.to_string(), evidence, repeats)).unwrap()
    };
    let mut records = Vec::new();
    let mut scheduler = Scheduler::new(model.start(&demand).unwrap().0, prefix).unwrap();
    scheduler
        .run(&triage.form, findings.iter().enumerate().map(job), |output| {
            records.push(triage.record(output));
            Ok(())
        })
        .unwrap();
    records.sort_by_key(|record| (record.id.clone(), record.repeat));
    records
}

fn odds(record: &Record) -> [f64; 4] {
    let probabilities = record.probabilities().unwrap();
    [
        probabilities.tp,
        probabilities.inc,
        probabilities.fp,
        record.verdict().unwrap().outside_mass.unwrap(),
    ]
}

fn assert_close(ours: [f64; 4], theirs: [f64; 4]) {
    assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < TOLERANCE), "{ours:?} {theirs:?}");
}

#[test]
fn token_ids_are_those_of_the_tokenizers_library() {
    for (engine, path) in every_way() {
        let tokenizer = engine.load_vocabulary(path).unwrap();
        for Tokenized { text, tokens } in reference().texts {
            assert_eq!(tokenizer.tokenize(&text), tokens, "{text:?}");
        }
        assert_stays_text(&tokenizer, WEIGHTS.chat_template.as_ref().unwrap(), None);
    }
}

#[test]
fn prompts_and_probabilities_are_those_of_transformers_in_both_engines() {
    for (engine, path) in every_way() {
        let (model, findings) = (load(engine, path), reference().findings);
        let triage = triage(engine, path, &Prompt::bundled(), &settings(Mode::Verdict));
        let evidence: Vec<_> = findings.iter().map(|finding| &finding.evidence).collect();
        let records = answer(&*model, &triage, &evidence, 4, 1);
        assert_eq!(records.len(), 4);
        for (record, finding) in records.iter().zip(&findings) {
            assert_eq!(
                triage.job(&question("a", &finding.evidence, 1)).unwrap().prompt,
                finding.tokens
            );
            let [tp, inc, fp] = finding.probabilities;
            assert_close(odds(record), [tp, inc, fp, finding.outside_mass]);
        }
    }
}

#[test]
fn batched_shared_and_forked_passes_match_cold_ones_and_both_modes_agree() {
    let (engine, path) = (Kind::LlamaCpp, &WEIGHTS.path);
    let model = load(engine, path);
    let prompt = file_with(
        "Triage the finding. Answer in JSON: verdict (TP, Inc or FP), confidence, priority, reason.",
    );
    let prompt = Prompt::read(prompt.path()).unwrap();
    let findings = reference().findings;
    let findings: Vec<_> = findings.iter().map(|finding| &finding.evidence).collect();
    let full =
        triage(engine, path, &prompt, &Settings { max_answer_tokens: 24, ..settings(Mode::Full) });

    let cold = answer(&*model, &full, &findings, 0, 1);
    let forked = answer(&*model, &full, &findings, 3, 2);
    let verdicts =
        answer(&*model, &triage(engine, path, &prompt, &settings(Mode::Verdict)), &findings, 4, 1);
    assert_eq!((cold.len(), forked.len(), verdicts.len()), (4, 8, 4));
    for ((cold, forks), verdict) in cold.iter().zip(forked.chunks(2)).zip(&verdicts) {
        assert_eq!((cold.tokens.unwrap().reused, verdict.tokens.unwrap().sampled), (0, 0));
        for other in forks.iter().chain([verdict]) {
            assert_close(odds(other), odds(cold));
            assert_eq!(other.class(), cold.class());
        }
    }
}
