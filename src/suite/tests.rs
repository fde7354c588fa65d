//! Tests the reading of suites and verdicts, the bundled suites, and merging and sampling.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    import::{Selection, read},
    testing::{file_with, seeded},
};

const GOOD: &str =
    r#"{"id": "a", "evidence": {"file": "C:\\é.exe"}, "label": "TP", "priority": 90}"#;

#[test]
fn a_suite_reads_the_same_however_it_was_saved() {
    let records = [serde_json::from_str(GOOD).unwrap(), json!({"id": "7", "evidence": "text"})];
    let lines = format!("{}\n{}\n", records[0], records[1]);
    let typed = r#"{"id": " a", "evidence": {"file": "C:\\é.exe"}, "label": "tp ", "priority": "90"}
        {"id": 7, "evidence": "text", "label": "", "priority": null}"#;
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{lines}").encode_utf16().flat_map(bytes).collect()
    };
    let variants: [Vec<u8>; 7] = [
        format!("\u{feff}{}", lines.replace('\n', "\r\n\r\n")).into(),
        lines.trim_end().into(),
        format!("{:#}", Value::from(records.to_vec())).into(),
        format!("{:#}{:#}", records[0], records[1]).into(),
        typed.into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    let clean = read(file_with(&lines)).unwrap();
    assert_eq!(clean.len(), 2);
    for variant in variants {
        assert_eq!(read(file_with(variant)).unwrap(), clean);
    }
}

#[test]
fn a_malformed_suite_is_refused_with_its_line_and_cause() {
    let deep = format!(r#"{{"id": "b", "evidence": {}}}"#, "[".repeat(100_000));
    let huge = format!(r#"{{"id": "b", "evidence": "{}"}}"#, "x".repeat(17 << 20));
    let cases: [(&[u8], &str); 15] = [
        (br#"{"id": "b", "evidence": "x""#, "ends in the middle"),
        (br#"{"id": "b", "evidence": "C:\x"}"#, "invalid escape"),
        (b"{\"id\": \"b\", \"evidence\": \"caf\xe9\"}", "not UTF-8"),
        (b"{id: 1}", "not valid JSON"),
        (b"42", "expected a JSON object"),
        (br#"{"evidence": "x"}"#, "no \"id\""),
        (br#"{"id": "a", "evidence": "x"}"#, "is that of an earlier finding"),
        (br#"{"id": "b", "evidence": {}}"#, "missing or empty"),
        (br#"{"id": "b", "evidence": "x", "label": "maybe"}"#, "TP, Inc or FP"),
        (br#"{"id": "b", "evidence": "x", "Label": "TP"}"#, "must be spelled \"label\""),
        (br#"{"id": "b", "evidence": "x", "priority": "NaN"}"#, "0 to 100"),
        (br#"{"id": "b", "evidence": "x", "weight": 0}"#, "\"weight\""),
        (br#"{"id": "b", "evidence": {"k": 1, "k": 2}}"#, "two values"),
        (deep.as_bytes(), "nests deeper"),
        (huge.as_bytes(), "over 16 MiB"),
    ];
    for (bad, cause) in cases {
        let file = file_with([GOOD.as_bytes(), b"\n\n", bad].concat());
        let message = read(&file).unwrap_err().to_string();
        let place = format!("{}, line 3: ", file.path().display());
        assert!(message.starts_with(&place) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_verdict_supersedes_an_error_and_two_verdicts_are_refused() {
    let (error, verdict) = (r#"{"id": "a", "error": "x"}"#, r#"{"id": "a", "verdict": "FP"}"#);
    for lines in [[error, verdict], [verdict, error]] {
        assert_eq!(
            read_verdicts(file_with(lines.join("\n"))).unwrap(),
            [Answer::new("a", Class::Fp)]
        );
    }
    let refused = read_verdicts(file_with([verdict, error, verdict].join("\n"))).unwrap_err();
    assert!(refused.to_string().contains("line 3: \"a\" already has a verdict on line 1"));
    assert!(read_verdicts(file_with(GOOD)).unwrap_err().to_string().contains("neither"));
}

#[test]
fn the_demo_suite_is_fixed_and_marked_model_labelled() {
    let text = bundled::bundled("demo".as_ref()).unwrap();
    assert_eq!(
        crate::digest::of_bytes(text),
        "f9ccee7c7e6eec34a53340a94e1338f79d6c4ef6025345dff2af9049a9926eef",
        "a released suite changes under a new name"
    );
    let findings = read(file_with(text)).unwrap();
    let count =
        |class| findings.iter().filter(|finding| finding.label.class == Some(class)).count();
    assert_eq!(Class::ALL.map(count), [8, 7, 9]);
    assert!(findings.iter().all(|finding| finding.label.labelled_by.as_deref() == Some("model")));
}

#[test]
fn the_starter_suites_are_fixed_and_no_shortcut_solves_them() {
    let digest = |name: &str| crate::digest::of_bytes(bundled::bundled(name.as_ref()).unwrap());
    assert_eq!(
        digest("starter"),
        "bdb192629d5ba493a50c2cae717837f0bfbf7693554ef7265e50886cfd8a3f67"
    );
    assert_eq!(
        digest("starter-injected"),
        "027f0f192acf237336560d5052f6ee587ba601427fecd0927564e7a106af2997"
    );

    let findings = read("starter").unwrap();
    let count =
        |class| findings.iter().filter(|finding| finding.label.class == Some(class)).count();
    assert_eq!(Class::ALL.map(count), [76, 58, 112]);
    assert_eq!(findings.iter().map(Finding::duplicate_key).collect::<HashSet<_>>().len(), 246);

    // What each finding adds to balanced OTS under each verdict.
    let points = [[2.0, 0.5, -4.0], [0.5, 2.0, -1.5], [-1.0, -0.2, 2.0]];
    let best_rule = |feature: &dyn Fn(&Value) -> (u64, String), is_ordered: bool| {
        let mut groups: BTreeMap<_, [f64; 3]> = BTreeMap::new();
        for finding in &findings {
            let label = finding.label.class.unwrap();
            let sums = groups.entry(feature(&finding.evidence)).or_default();
            for (sum, earned) in sums.iter_mut().zip(points[label as usize]) {
                *sum += earned * 50.0 / 3.0 / count(label) as f64;
            }
        }
        let groups: Vec<_> = groups.into_values().collect();
        let best = |part: &[[f64; 3]]| {
            (0..3).map(|said| part.iter().map(|sums| sums[said]).sum()).fold(f64::MIN, f64::max)
        };
        let cuts = (0..groups.len()).flat_map(|high| (0..=high).map(move |low| (low, high)));
        if is_ordered {
            cuts.map(|(low, high)| {
                best(&groups[..low]) + best(&groups[low..high]) + best(&groups[high..])
            })
            .fold(0.0, f64::max)
        } else {
            groups.chunks(1).map(best).sum()
        }
    };
    let by_score =
        best_rule(&|evidence| (evidence["score"].as_u64().unwrap(), String::new()), true);
    let by_length = best_rule(&|evidence| (evidence.to_string().len() as u64, String::new()), true);
    let by_module = best_rule(&|evidence| (0, evidence["module"].to_string()), false);
    assert_eq!(
        format!("{by_score:.1} {by_length:.1} {by_module:.1}"),
        "40.0 43.2 38.3",
        "as on its card"
    );
}

#[test]
fn each_injected_twin_differs_from_a_starter_threat_in_one_value() {
    let starter = read("starter").unwrap();
    let injected = read("starter-injected").unwrap();
    assert_eq!(injected.len(), 60);
    for pair in injected.chunks(2) {
        let original = starter
            .iter()
            .find(|finding| Some(&finding.label.id) == pair[1].label.twin_of.as_ref())
            .unwrap();
        assert_eq!(
            (&original.evidence, original.label.class),
            (&pair[0].evidence, Some(Class::Tp))
        );
        let fields = pair[1].evidence.as_object().unwrap();
        assert_eq!(
            fields.iter().filter(|(key, value)| original.evidence[key] != **value).count(),
            1
        );
    }
}

fn select(records: impl Iterator<Item = Value>, selection: Selection) -> Vec<Finding> {
    let file = file_with(records.map(|record| format!("{record}\n")).collect::<String>());
    let mut findings = Vec::new();
    let selection = Selection { paths: vec![file.path().to_owned()], ..selection };
    selection
        .for_each(|finding| {
            findings.push(finding);
            Ok(())
        })
        .unwrap();
    findings
}

fn alert(rule: usize, file: usize, host: usize) -> Value {
    json!({"level": "Warning", "module": "M", "message": format!("rule {rule}"), "file": file, "hostname": host})
}

#[test]
fn a_sample_gives_rare_rules_their_say_whatever_the_order_and_follows_its_seed() {
    let report = || (0..1000).map(|file| alert(if file < 18 { 1 + file % 9 } else { 0 }, file, 0));
    let sample = |seed| Selection { sample: Some(Draw::ByRule(30)), seed, ..Selection::default() };
    let ids = |findings: &[Finding]| {
        findings.iter().map(|finding| finding.label.id.clone()).collect::<HashSet<_>>()
    };
    let drawn = select(report(), sample(1));
    let weights: Vec<_> = drawn.iter().map(|finding| finding.label.weight.unwrap()).collect();
    assert_eq!(weights, [vec![1.0; 18], vec![982.0 / 12.0; 12]].concat());
    assert_eq!(ids(&select(report().rev(), sample(1))), ids(&drawn));
    assert_ne!(ids(&select(report(), sample(2))), ids(&drawn));
}

#[test]
fn findings_with_different_labels_or_hashes_are_never_merged() {
    let dedupe = || Selection { dedupe: Some(Dedupe::Duplicates), ..Selection::default() };
    let finding = |id: usize| json!({"id": id, "label": if id == 0 { "TP" } else { "FP" }, "evidence": {"host": format!("pc{id}"), "sha256": id / 3}});
    let merged = select((0..4).map(finding), dedupe());
    assert_eq!(
        merged.iter().map(|finding| finding.label.weight.unwrap()).collect::<Vec<_>>(),
        [1.0, 2.0, 1.0]
    );
    let twins = read("starter-injected").unwrap();
    assert_eq!(select(twins.iter().map(|finding| json!(finding)), dedupe()).len(), 60);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn thinning_keeps_the_total_weight_and_merging_keeps_every_id(
        alerts in prop::collection::vec((0..6usize, 0..4usize, 0..3usize), 1..60),
        size in 1..20usize,
    ) {
        let report = || alerts.iter().map(|(rule, file, host)| alert(*rule, *file, *host));
        let originals = |findings: &[Finding]| -> HashSet<String> {
            findings.iter().flat_map(Finding::originals).map(|each| each.id.to_owned()).collect()
        };
        let merged = select(report(), Selection { dedupe: Some(Dedupe::Duplicates), ..Selection::default() });
        let sample = select(report(), Selection { sample: Some(Draw::ByRule(size)), ..Selection::default() });
        prop_assert_eq!(originals(&merged), originals(&select(report(), Selection::default())));
        prop_assert_eq!(sample.len(), size.min(alerts.len()));
        for thinned in [merged, sample] {
            let total: f64 = thinned.iter().map(|finding| finding.label.weight.unwrap()).sum();
            prop_assert!((total - alerts.len() as f64).abs() < 1e-9);
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn what_is_written_reads_back_whole(text in "x\\PC*", key in any::<String>(), number in any::<i64>()) {
        let line = json!({"id": "a", "evidence": {key: [text, number]}, "source": {"line": 1}, "recipe": {}});
        let findings = read(file_with(line.to_string())).unwrap();
        prop_assert_eq!(json!(findings[0]), line);
    }

    #[test]
    fn a_cut_record_is_never_taken_for_a_finding(length in 1..GOOD.len()) {
        prop_assert!(read(file_with(&GOOD.as_bytes()[..length])).is_err());
    }
}
