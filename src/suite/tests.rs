use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{file_with, seeded, shared_data};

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
        (b"id,evidence", "not valid JSON"),
        (b"42", "expected a JSON object"),
        (br#"{"evidence": "x"}"#, "no \"id\""),
        (br#"{"id": "a", "evidence": "x"}"#, "already on line 1"),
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
    let text = bundled("demo").unwrap();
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
fn real_thor_reports_give_their_findings_and_no_status_lines() {
    let Some(folder) = shared_data("findings/thor") else { return };
    let findings = read(folder.join("v2.jsonl")).unwrap();
    let modules: Vec<_> = findings.iter().map(|finding| &finding.evidence["module"]).collect();
    assert_eq!(modules, ["UserDir", "Filescan", "RegistryHive", "Filescan"]);
    assert_eq!(findings[0].other["source"]["line"], 5);
    assert_eq!(read(folder.join("v1-no-findings.jsonl")).unwrap(), []);
}

#[test]
fn identical_thor_records_keep_distinct_stable_ids() {
    let record = |module: &str| json!({"level": "Warning", "module": module, "message": "m", "scanid": "S-1"});
    let report =
        Value::from(["Startup", "Filescan", "Rescontrol", "Filescan"].map(record).to_vec());
    let findings = read(file_with(report.to_string())).unwrap();
    let [first, second] = &findings[..] else { panic!("{findings:?}") };
    assert_eq!(second.label.id, format!("{}-2", first.label.id));
    assert_eq!(read(file_with(record("Filescan").to_string())).unwrap()[0].label, first.label);
    assert_eq!((first.label.group.as_deref(), first.evidence.get("scanid")), (Some("S-1"), None));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn what_is_written_reads_back_whole(text in "x\\PC*", key in any::<String>(), number in any::<i64>()) {
        let line = json!({"id": "a", "evidence": {key: [text, number]}, "source": {"line": 1}});
        let findings = read(file_with(line.to_string())).unwrap();
        prop_assert_eq!(json!(findings[0]), line);
    }

    #[test]
    fn a_cut_record_is_never_taken_for_a_finding(length in 1..GOOD.len()) {
        prop_assert!(read(file_with(&GOOD.as_bytes()[..length])).is_err());
    }
}
