use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::{model::Hyperparameters, *};
use crate::{
    score::{self, Calibration, Folds, FpChance, HoldOut, Promise, Standing},
    suite::{Class, Label},
};

fn validation<'a>(
    labels: &'a [Label],
    examples: &'a [Option<FeatureVector>],
    words: &'a Vocabulary,
) -> CrossValidation<'a> {
    CrossValidation {
        folds: Folds::new(labels, 0),
        vectors: examples,
        features: Features::Words(&words.words),
    }
}

/// Made by `scripts/reference/make_learning.py`.
#[test]
fn the_fit_is_scikit_learns() {
    let reference: Value =
        serde_json::from_str(include_str!("../../fixtures/reference/learning.json")).unwrap();
    for (name, layer_columns) in [("words", None), ("points", Some(0..4))] {
        let list = |key: &str| reference[name][key].as_array().unwrap();
        let mut words = Vocabulary::default();
        let examples = Vec::from_iter(list("inputs").iter().map(|input| match input.as_array() {
            Some(point) => {
                (0..).zip(point.iter().map(|value| value.as_f64().unwrap() as f32)).collect()
            }
            None => words.add(&words_of(input, &[])),
        }));
        let labels = Vec::from_iter(list("labels").iter().enumerate().map(|(id, class)| {
            Label::new(id.to_string(), serde_json::from_value(class.clone()).unwrap())
        }));
        let setting = Hyperparameters {
            layer_columns,
            strength: reference[name]["strength"].as_f64().unwrap(),
        };
        let model = Model::fit(&Vec::from_iter(examples.iter().zip(&labels)), &setting).unwrap();
        for (example, theirs) in examples[labels.len()..].iter().zip(list("chances")) {
            let gaps = [0, 1, 2].map(|class| {
                (model.chances(example)[class] - theirs[class].as_f64().unwrap()).abs()
            });
            assert!(gaps.iter().all(|gap| *gap < 0.005), "{name}: {gaps:?}");
        }
    }
}

#[test]
fn times_ids_and_counters_are_no_words_unless_their_field_is_kept() {
    let evidence = |day: u32, count: u32| {
        json!({
            "time": format!("2026-03-{day:02}T{day:02}:00:00.5Z"), "firedtimes": count, "event": {"id": "4625"}, "level": 5,
            "log": format!("Tue Mar {day:2} {day:02}:10:00 sshd[{count}]: from 192.0.2.7:443 [{day:02}/Mar/2026] 0x{count:08x}"),
            "guid": format!("{{{count:08x}-0000-4000-8000-00000000000a}}"),
        })
    };
    let mut words = Vocabulary::default();
    assert_eq!(
        words.add(&words_of(&evidence(2, 7), &[])),
        words.add(&words_of(&evidence(21, 123_456), &[]))
    );
    assert_eq!(
        words.words,
        ["event", "id", "id=4625", "level", "level=5", "log", "sshd", "from", "192.0.2.7"]
    );
    let kept = ["firedtimes".to_owned()];
    assert_ne!(words_of(&evidence(2, 7), &kept), words_of(&evidence(2, 8), &kept));
}

#[test]
fn with_shuffled_labels_nothing_beats_the_baselines() {
    let starter = include_str!("../../fixtures/suites/starter.jsonl").lines();
    let findings = Vec::from_iter(starter.map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let mut words = Vocabulary::default();
    let examples = Vec::from_iter(
        findings.iter().map(|finding| Some(words.add(&words_of(&finding["evidence"], &[])))),
    );
    let mut classes: Vec<Class> = findings
        .iter()
        .map(|finding| serde_json::from_value(finding["label"].clone()).unwrap())
        .collect();
    let standing = |classes: &[Class]| {
        let labels = Vec::from_iter(
            classes
                .iter()
                .zip(0..)
                .map(|(class, id): (_, usize)| Label::new(id.to_string(), *class)),
        );
        let tested = validation(&labels, &examples, &words)
            .validate(&Vec::from_iter(0..labels.len()), HoldOut::Case)
            .unwrap();
        let answers = Vec::from_iter(tested.answers.into_iter().map(|(_, answer)| answer));
        score::triage(&labels, &answers, &Default::default()).unwrap().against_baseline.unwrap()
    };
    assert!(standing(&classes).lead.value > Some(5.0));
    for seed in 0..3 {
        classes.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        assert_ne!(standing(&classes).standing, Standing::Better);
    }
}

/// Each study learns from 200 findings, certifies on 400 others, and then meets 2,000 threats.
#[test]
fn a_certificate_on_reserved_findings_keeps_its_bound() {
    const STUDIES: usize = 60;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let words = Vocabulary::new((0..400).map(|word| word.to_string()).collect(), Vec::new());
    let class = |place: usize| [Class::Tp, Class::Fp][place % 2];
    let labels = Vec::from_iter((0..600).map(|place| Label::new(place.to_string(), class(place))));
    let mut draw = |class: Class| -> FeatureVector {
        let telling = if class == Class::Tp { 0..12 } else { 6..18 };
        let mut columns =
            Vec::from_iter((0..12).map(|count| {
                random.random_range(if count < 2 { telling.clone() } else { 18..400 })
            }));
        columns.sort_unstable();
        columns.dedup();
        columns.into_iter().map(|column| (column, 1.0)).collect()
    };
    let (mut certified, mut broken) = (0, 0);
    for _ in 0..STUDIES {
        let examples = Vec::from_iter((0..600).map(|place| Some(draw(class(place)))));
        let model = validation(&labels, &examples, &words)
            .train(&Vec::from_iter(0..200), HoldOut::Case)
            .unwrap();
        let later_threats = Vec::from_iter((0..2000).map(|_| model.chances(&draw(Class::Tp))[2]));
        let chances = examples[200..]
            .iter()
            .flatten()
            .map(|example| FpChance::Chance(model.chances(example)[2]).into());
        let Some(step) =
            Calibration::new(&labels[200..], &Vec::from_iter(chances), Promise::default())
                .certified
        else {
            continue;
        };
        certified += 1;
        broken += usize::from(
            later_threats.iter().filter(|chance| **chance >= step.threshold).count() > 100,
        );
    }
    assert!(certified > STUDIES / 2 && broken <= STUDIES / 10, "{broken} of {certified}");
}
