//! Tests of importing: each format, ids, named fields, levels and damaged reports.

use std::{fs, path::Path};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    Fields, ImportOptions, Role, Selected, Selection,
    draft::{Body, Piece, Raw},
    list, parse_levels,
};
use crate::{
    read::{Error, Input, read_text},
    suite::{Class, Finding, LabelMap, Severity},
    testing::{file_with, seeded, shared_data},
};

fn import_path(path: &Path, import: ImportOptions) -> Result<(Vec<Finding>, Selected), Error> {
    let mut findings = Vec::new();
    let selected = Selection { import, ..Selection::of(path) }.for_each(|mut finding| {
        finding.other.shift_remove("source");
        findings.push(finding);
        Ok(())
    })?;
    Ok((findings, selected))
}

fn import(text: impl AsRef<[u8]>) -> Vec<Finding> {
    import_path(file_with(text).path(), ImportOptions::default()).unwrap().0
}

fn sarif(results: Value) -> String {
    let rules = json!([
        {"id": "A", "shortDescription": {"text": "Rule a"}, "defaultConfiguration": {"level": "error"},
            "messageStrings": {"m": {"text": "{0} reaches {{{1}}}"}}, "properties": {"tags": ["external/cwe/cwe-089"]}},
        {"id": "B", "shortDescription": {"text": "Rule b"}},
    ]);
    json!({"runs": [{"results": results, "tool": {"driver": {"name": "t", "rules": rules}}}], "version": "2.1.0"}).to_string()
}

fn at(uri: &str, line: usize) -> Value {
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
}

/// One finding in each format of which no real sample with findings is at hand.
fn written_reports() -> Vec<(String, &'static str, Severity)> {
    let v3 = |kind, level| {
        json!({"type": kind, "meta": {"level": level, "module": "Filescan", "hostname": "h"},
        "message": "m", "reasons": [{"summary": "s", "signature": {"rule_name": "R"}}], "log_version": 3})
    };
    let rust = |kind| json!({"timestamp": "t", "hostname": "h", "level": "ALERT", "event_type": kind, "reasons": [{"message": "R"}]});
    vec![
        (format!("{}\n{}\n", v3("THOR message", "Warning"), v3("THOR assessment", "Alert")), "THOR JSON", Severity::High),
        (r#"{"level":"Notice","module":"Filescan","message":"m","reason_1":"x","rulename_1":"R"}"#.into(), "THOR JSON", Severity::Low),
        ("<190>2026-01-02T03:04:05Z h THOR: Warning: MODULE: A MESSAGE: R FILE: x MODULE: Init\n".into(), "THOR text", Severity::Medium),
        ("Jan  2 03:04:05 h/10.0.0.1 THOR : Alert: MODULE='A' MESSAGE='R'\n".into(), "THOR text", Severity::High),
        ("20260102T03:04:05Z h LOKI: Notice: Results: 1 alerts\n20260102T03:04:05Z h LOKI: Alert: FILE: a MODULE: Init MATCH: R\n".into(), "LOKI", Severity::High),
        ("banner\n[NOTICE] Starting Loki Scan\n\u{1b}[33m[WARNING]\nFILE: a,b\nREASON_1: Yara MATCH: R\n".into(), "LOKI", Severity::Medium),
        (format!("{}\n{}\n", rust("scan_start"), rust("file_match")), "Loki-RS", Severity::High),
        ("datetime,message,Level,Computer,Details\nt,R,crit,h,A: 1 ¦ B: 2\n".into(), "Hayabusa", Severity::Critical),
        (r#"{"kind":"individual","name":"R","level":"low","document":{"data":{"Event":{"System":{"Computer":"h"}}}}}"#.into(), "Chainsaw", Severity::Low),
        (r#"[{"matches":[{"Computer":"h","Level":1}],"rule_level":"high","title":"R"}]"#.into(), "Zircolite", Severity::High),
        ("rule_title;rule_level;Computer\nR;medium;h\n".into(), "Zircolite", Severity::Medium),
        (r#"{"timestamp":"t","event_type":"alert","flow":1,"flow":2,"alert":{"signature":"R","severity":1}}"#.into(), "Suricata EVE", Severity::High),
        (r#"{"_source":{"@timestamp":"t","agent":{"name":"h"},"rule":{"level":"12","description":"R"}}}"#.into(), "Wazuh", Severity::High),
        (sarif(json!([{"kind": "pass", "ruleId": "A"}, {"ruleId": "R", "message": {"text": "m"}}])), "SARIF", Severity::Medium),
        (r#"{"errors":[],"results":[{"check_id":"R","path":"a","extra":{"severity":"INFO"}}]}"#.into(), "Semgrep JSON", Severity::Low),
    ]
}

#[test]
fn each_format_is_told_by_its_content() {
    for (text, format, severity) in written_reports() {
        let (findings, selected) =
            import_path(file_with(&text).path(), ImportOptions::default()).unwrap();
        let read: Vec<_> =
            findings.iter().map(|finding| (finding.rule(), finding.label.severity)).collect();
        assert_eq!(
            (selected.files[0].format.as_deref(), read),
            (Some(format), vec![(Some("R".into()), Some(severity))]),
            "{text}"
        );
    }
}

#[test]
fn trailing_separators_change_no_id() {
    let id = |text: &str| {
        let (findings, _) = import_path(file_with(text).path(), ImportOptions::default()).unwrap();
        findings[0].label.id.clone()
    };
    assert_eq!(id("rule_title;rule_level;;\nR;low;;\n"), id("rule_title;rule_level\nR;low\n"));
}

#[test]
fn every_real_sample_gives_its_count_however_it_is_saved() {
    let Some(folder) = shared_data("findings") else { return };
    let table = fs::read_to_string(folder.join("README.md")).unwrap();
    let reports = table.lines().filter(|row| {
        row.starts_with("| `") && (row.contains("** by ") || row.contains("`results[]`"))
    });
    assert_eq!(reports.clone().count(), 31);
    for row in reports {
        let name = row.split('`').nth(1).unwrap();
        let count = row.rsplit("**").nth(1).unwrap();
        let (findings, selected) =
            import_path(&folder.join(name), ImportOptions::default()).unwrap();
        assert_eq!(findings.len().to_string(), count, "{name}");
        assert_eq!(
            selected.files[0].scan_failed,
            ["failed-run", "runs-null", "spotbugs", "text-2017"]
                .iter()
                .any(|part| name.contains(part)),
            "{name}"
        );

        let text = read_text(&folder.join(name), 64).unwrap().replace("\r\n", "\n");
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(import(&windows), findings, "{name}");
        assert_eq!(
            import(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
            findings,
            "{name}"
        );
    }
}

#[test]
fn ids_never_change_and_identical_records_are_numbered() {
    let record = r#"{"level": "Alert", "module": "M", "message": "m", "score": 90, "a": [null, {"b": 1.5}]}"#;
    let reordered = r#"{"a":[null,{"b":1.5}],"score":90,"message":"m","module":"M","level":"Alert","verdict":"benign"}"#;
    let ids: Vec<_> = import([record, reordered].join("\n"))
        .into_iter()
        .map(|finding| finding.label.id)
        .collect();
    assert_eq!(ids, ["thor-85dc98217ac2d839", "thor-85dc98217ac2d839-2"]);
    let loki = |address| {
        import(format!(
            "20260102T03:04:05Z,h,ALERT,FileScan,FIRST_BYTES: 4d / <filter object at 0x{address}>\n"
        ))
    };
    assert_eq!(loki("1f"), loki("2e"));
}

#[test]
fn sarif_gives_the_rule_that_fired_its_message_and_its_trace_but_no_suppression() {
    let steps: Vec<_> = (1..=20)
        .map(|line| json!({"location": at(if line < 20 { "a%20b.py" } else { "c.py" }, line)}))
        .collect();
    let result = json!({"ruleId": "A", "ruleIndex": 1, "message": {"id": "m", "arguments": ["[x](1)", "y"]},
        "locations": [at("a%20b.py", 3)], "codeFlows": [{"threadFlows": [{"locations": steps}]}],
        "suppressions": [{"justification": "harmless"}], "properties": {"note": "harmless"}});
    let evidence = &import(sarif(json!([result])))[0].evidence;
    let shown = ["description", "level", "cwe", "message", "file"].map(|key| &evidence[key]);
    assert_eq!(json!(shown), json!(["Rule a", "error", [89], "x reaches {y}", "a b.py"]));
    assert_eq!(
        (&evidence["trace"][6], &evidence["trace"][12]),
        (&json!("[8 steps left out]"), &json!("c.py line 20"))
    );
    assert!(!evidence.to_string().contains("harmless"));
}

#[cfg(unix)]
#[test]
fn code_comes_from_inside_the_source_folder_only_and_without_suppressions() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("src");
    let secret = folder.path().join("secret");
    fs::create_dir(&source).unwrap();
    fs::write(&secret, "password").unwrap();
    fs::write(
        source.join("a.py"),
        "  x = read()\r\n\r\n  run(x)  # nosec: reviewed, safe\r\n  y = '# nosec'; evil()",
    )
    .unwrap();
    std::os::unix::fs::symlink(&secret, source.join("link")).unwrap();

    let absolute = format!("file://{}", secret.display());
    let places = [
        at("a.py", 3),
        at("../secret", 1),
        at("%2e%2e/secret", 1),
        at("link", 1),
        at(&absolute, 1),
        at("a.py", 99),
    ];
    let report = file_with(sarif(
        places.iter().map(|place| json!({"ruleId": "B", "locations": [place]})).collect(),
    ));
    let (findings, selected) = import_path(
        report.path(),
        ImportOptions { source: Some(source), ..ImportOptions::default() },
    )
    .unwrap();
    assert_eq!(findings[0].evidence["code"], "1: x = read()\n3> run(x)\n4: y = '# '; evil()");
    assert!(findings[1..].iter().all(|finding| finding.evidence.get("code").is_none()));
    assert_eq!(selected.files[0].without_code, 5);
    assert_eq!(findings[0].label.id, import(fs::read(&report).unwrap())[0].label.id);
}

#[test]
fn other_records_come_in_by_named_fields_and_their_answers_stay_out() {
    let options = || ImportOptions {
        id_field: Some("key".into()),
        label_field: Some("outcome".into()),
        drop_fields: vec!["owner".into()],
        label_map: LabelMap(vec![("benign".into(), Some(Class::Fp))]),
        ..ImportOptions::default()
    };
    let table = "Export of March\nKey;Outcome;Owner;Analyst notes;Command\n7;Benign;soc;looks fine;whoami\n";
    let object = r#"[{"key": 7, "outcome": "benign", "t": {"owner": "soc", "comment": "fine"}, "Command": "whoami"}]"#;
    for text in [table, object] {
        let finding = import_path(file_with(text).path(), options()).unwrap().0.remove(0);
        assert_eq!((finding.label.id.as_str(), finding.label.class), ("7", Some(Class::Fp)));
        assert_eq!(finding.evidence["Command"], "whoami");
        assert!(
            !["fine", "soc", "enign"]
                .iter()
                .any(|secret| finding.evidence.to_string().contains(secret))
        );
    }
    let refusal = |options| import_path(file_with(object).path(), options).unwrap_err().to_string();
    assert!(refusal(ImportOptions::default()).contains("--id-field"));
    assert!(
        refusal(ImportOptions { drop_fields: vec!["onwer".into()], ..options() })
            .contains("\"onwer\"")
    );
    assert!(
        refusal(ImportOptions { label_field: Some("outcom".into()), ..options() })
            .contains("\"outcom\"")
    );
    assert!(
        refusal(ImportOptions { label_map: LabelMap::default(), ..options() })
            .contains("--label-map")
    );

    let labelled = r#"{"kind":"individual","name":"R","document":{"data":{"a":1}},"metadata":{"misuse":true}}"#;
    let finding = import(labelled).remove(0);
    assert_eq!(
        (finding.label.class, finding.evidence),
        (Some(Class::Tp), json!({"rule": "R", "a": 1}))
    );
}

fn naming(rule: &str, level: &str, time: &str, host: &str) -> ImportOptions {
    let [rule, level, time, host] = [rule, level, time, host]
        .map(|path| Vec::from_iter((!path.is_empty()).then(|| path.to_owned())));
    let fields = Fields { rule, level, time, host, ..Fields::default() };
    ImportOptions { fields, ..ImportOptions::default() }
}

fn roles(finding: &Finding) -> Value {
    let key = |key| finding.other.get(key);
    json!([key("rule"), finding.label.severity, key("time"), key("host")])
}

fn roles_in(text: &str, options: ImportOptions) -> Result<Value, String> {
    let imported = import_path(file_with(text).path(), options).map_err(|error| error.to_string());
    Ok(imported?.0.iter().map(roles).collect())
}

#[test]
fn real_samples_give_their_time_as_written_and_their_host() {
    let Some(folder) = shared_data("findings") else { return };
    let last_findings = [
        ("thor/v2.jsonl", "2025-07-18T20:29:42Z", Some("mymachinename")),
        ("hayabusa/array.json", "2016-08-19 11:07:47.489 +09:00", Some("IE10Win7")),
        ("hayabusa/v1.0.csv", "2020-05-03 03:01:54.863 +09:00", Some("MSEDGEWIN10")),
        ("chainsaw/v1.json", "2019-04-27T15:57:53.884488Z", Some("IEWIN7")),
        (
            "chainsaw/v2.3-socbed.json",
            "2022-10-10T11:25:50.521+00:00",
            Some("CLIENT1.breach.local"),
        ),
        ("wazuh/alerts.json", "2026-09-02T09:16:38.638+0000", Some("DESKTOP-8OTQ7D4")),
        ("suricata/eve.json", "2022-11-18T01:41:09.549403+0100", None),
    ];
    let read = |name| import_path(&folder.join(name), ImportOptions::default()).unwrap().0;
    for (name, time, host) in last_findings {
        let roles = roles(read(name).last().unwrap());
        assert_eq!((&roles[2], &roles[3]), (&json!(time), &json!(host)), "{name}");
    }
    for name in
        ["thor/text-2017.log", "loki/loki-0.44.log", "loki/loki.csv", "zircolite/detections.json"]
    {
        let has_both = |finding| Role::Time.is_in(finding) && Role::Host.is_in(finding);
        assert!(read(name).iter().all(has_both), "{name}");
    }
}

#[test]
fn text_in_a_finding_passes_for_no_time_host_or_rule() {
    let read = |text| roles_in(text, ImportOptions::default()).unwrap();
    assert_eq!(
        read("[ALERT] FILE: a TIME: 1 HOSTNAME: dc REASON_1: R\n"),
        json!([["R", "high", null, null]])
    );
    assert_eq!(
        read("Jan  2 03:04:05 h THOR: Alert: MODULE: A MESSAGE: R FILE: a TIME: 1 HOSTNAME: dc\n"),
        json!([["R", "high", "Jan  2 03:04:05", "h"]])
    );
    assert_eq!(
        read(r#"{"title":"R","rule_level":"low","matches":[{"title":"x","rule_level":"high"}]}"#),
        json!([["R", "low", null, null]])
    );
}

#[test]
fn named_fields_overrule_the_guesses_and_change_no_id_and_no_evidence() {
    let text = r#"{"name":"guess","Alert":{"sig.id":7},"Severity":{"Label":"HIGH"},"at":1772440000001,"on":[{"ip":"-"},{"ip":"h"}]}
        {"name":"guess","level":"low","time":"t","host":"guess"}"#;
    let named = naming("alert.sig.id", "severity.label", "at", "on.ip");
    let dropping =
        ImportOptions { drop_fields: vec!["on.ip".into(), "at".into()], ..named.clone() };
    let expected = json!([["7", "high", 1772440000001u64, "h"], [null, null, null, null]]);
    assert_eq!(roles_in(text, named.clone()).unwrap(), expected);
    assert_eq!(roles_in(text, dropping).unwrap(), expected);

    let generic = ImportOptions { generic: true, ..ImportOptions::default() };
    assert_eq!(roles_in(text, generic.clone()).unwrap()[1], json!(["guess", "low", "t", "guess"]));
    let [with, without] = [named, generic].map(|options| {
        let findings = import_path(file_with(text).path(), options).unwrap().0.into_iter();
        findings.map(|finding| (finding.label.id, finding.evidence)).collect::<Vec<_>>()
    });
    assert_eq!(with, without);
}

#[test]
fn a_label_is_never_guessed_to_be_the_level() {
    let options = ImportOptions {
        label_field: Some("severity".into()),
        label_map: LabelMap(vec![("high".into(), Some(Class::Tp))]),
        ..ImportOptions::default()
    };
    assert_eq!(roles_in(r#"{"severity":"high","a":1}"#, options).unwrap()[0][1], Value::Null);
}

#[test]
fn named_fields_take_the_place_of_a_scanners_or_a_suites_own() {
    let wazuh = r#"{"agent":{"name":"a"},"rule":{"id":"5","description":"D","level":12},"data":{"dst":"d","n":3}}
        {"agent":{"name":"a"},"rule":{"id":"6","description":"E","level":3}}"#;
    assert_eq!(
        roles_in(wazuh, naming("rule.id", "rule.level", "", "data.dst")).unwrap(),
        json!([["5", "high", null, "d"], ["6", "info", null, "a"]])
    );
    assert!(roles_in(wazuh, naming("", "data.n", "", "")).unwrap_err().contains("scales differ"));

    let suite =
        r#"{"id":"a","rule":"old","seen":"t","evidence":{"check":"R","risk":"Low","pc":"h"}}"#;
    assert_eq!(
        roles_in(suite, naming("check", "risk", "seen", "evidence.pc")).unwrap(),
        json!([["R", "low", "t", "h"]])
    );
}

#[test]
fn a_named_field_that_cannot_serve_is_an_error_even_with_skip_bad() {
    let text = "{\"a\":\"low\",\"n\":\"\"}\n{\"a\":\"MAJOR\",\"n\":7,\"o\":{\"id\":1},\"l\":[1,2]}";
    let refusals = [
        (naming("x", "", "", ""), "no record has the field \"x\", which --rule-field names"),
        (naming("", "x", "", ""), "--level-field names"),
        (naming("", "", "x", ""), "--time-field names"),
        (naming("", "", "", "o.x"), "--host-field names"),
        (naming("", "a", "", ""), "line 2: --level-field: the level \"MAJOR\" is not info"),
        (naming("", "n", "", ""), "line 2: --level-field: the level \"7\" is a number"),
        (naming("o", "", "", ""), "holds an object; add a dot and one of its keys (id)"),
        (naming("", "", "", "l"), "--host-field: \"l\" holds a list"),
    ];
    for (options, expected) in refusals {
        let refusal = roles_in(text, ImportOptions { skip_bad: true, ..options }).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn levels_mean_what_their_table_says() {
    use Severity::{Critical, High, Info, Low, Medium};
    let meanings = |table, levels: &[&str]| {
        let table = parse_levels(table).unwrap();
        levels.iter().map(|level| table.meaning(level)).collect::<Vec<_>>()
    };
    let known =
        |levels: &[Severity]| levels.iter().map(|level| Some(Some(*level))).collect::<Vec<_>>();
    assert_eq!(
        meanings("Wazuh", &["3", "4", "6", "7", "11", "12", "14", "15"]),
        known(&[Info, Low, Low, Medium, Medium, High, High, Critical])
    );
    assert_eq!(meanings("suricata", &["1", "2", "3", "4"]), known(&[High, Medium, Low, Info]));
    assert_eq!(
        meanings(
            "Very-High=critical, error=low,open=",
            &[" very-HIGH", "error", "high", "open", "1"]
        ),
        [Some(Some(Critical)), Some(Some(Low)), Some(Some(High)), Some(None), None]
    );
    assert_eq!(
        meanings("0-3.9=low,4=high", &["3.9", "4.0", "3.95", "NaN"]),
        [Some(Some(Low)), Some(Some(High)), None, None]
    );
    for bad in ["thor", "1=severe", "3-1=low", "0-4=low,4-7=high", "a=low,A=high"] {
        assert!(parse_levels(bad).is_err(), "{bad}");
    }
}

#[test]
fn records_are_found_in_a_nested_list() {
    let file = file_with(r#"{"a":{"b":[{"n":1},{"n":2}],"c":[{}]}} {"a":{"b":[{"n":3}"#);
    let mut read = Vec::new();
    let lists = list::Lists { paths: vec!["a.b".to_owned()], ..Default::default() };
    lists
        .read(&Input::open(file.path()).unwrap(), &mut |piece| {
            read.push(match piece {
                Piece::Record(Raw { body: Body::Json(bytes), .. }) => {
                    String::from_utf8(bytes).unwrap()
                }
                Piece::Bad(_) => "cut".to_owned(),
                _ => "other".to_owned(),
            });
            Ok(())
        })
        .unwrap();
    assert_eq!(read, [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#, "cut"]);
}

#[test]
fn wazuhs_scale_gives_the_priorities_that_the_author_of_wazuh178_gave() {
    let Some(path) = shared_data("labelled/wazuh178/alerts.jsonl") else { return };
    let levels = |options| {
        let findings = import_path(&path, options).unwrap().0.into_iter();
        // The author's lowest priority holds Wazuh's routine levels too.
        findings
            .map(|finding| finding.label.severity.unwrap().max(Severity::Low))
            .collect::<Vec<_>>()
    };
    let mut numbered = naming("", "rule_level", "", "");
    numbered.fields.levels = parse_levels("wazuh").unwrap();
    let numbered = levels(numbered);
    assert_eq!((numbered.len(), numbered), (178, levels(naming("", "rule_priority", "", ""))));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_damaged_report_never_panics_and_a_cut_document_is_never_clean(
        report in prop::sample::select(written_reports()),
        place in any::<prop::sample::Index>(),
        byte in prop::sample::select(b"\"\\{}[],: \n0a\xff".to_vec()),
        skip_bad in any::<bool>(),
    ) {
        let mut bytes = report.0.into_bytes();
        let place = place.index(bytes.len());
        let read = |bytes: &[u8]| import_path(file_with(bytes).path(), ImportOptions { skip_bad, ..ImportOptions::default() });
        if !bytes.contains(&b'\n') {
            prop_assert!(read(&bytes[..place]).map_or(true, |(_, selected)| selected.files[0].bad > 0));
        }
        bytes[place] = byte;
        if let Ok((findings, selected)) = read(&bytes) {
            prop_assert_eq!(findings.len(), selected.files[0].findings);
        }
    }
}
