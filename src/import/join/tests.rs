//! Tests of joining tickets and the public labelled sets to findings.

use std::path::Path;

use serde_json::json;

use super::{JoinOptions, JoinReport};
use crate::{
    import::Selection,
    read::Error,
    suite::{
        Class::{self, Fp, Tp},
        LabelMap,
    },
    testing::{file_with, shared_data},
};

fn join(report: &Path, options: JoinOptions) -> Result<(Vec<Option<Class>>, JoinReport), Error> {
    let mut classes = Vec::new();
    let selected =
        Selection { labels: Some(options), ..Selection::of(report) }.for_each(|finding| {
            classes.push(finding.label.class);
            Ok(())
        })?;
    Ok((classes, selected.labels.unwrap()))
}

/// Joins tickets to four THOR findings.
fn join_tickets(tickets: impl AsRef<[u8]>) -> Result<(Vec<Option<Class>>, JoinReport), Error> {
    let alert = |(host, path): (&str, &str)| {
        let file = json!({"path": path, "md5": "1".repeat(32), "sha256": "a".repeat(64)});
        json!({"level": "Alert", "module": "Filescan", "message": "m", "hostname": host, "file": file})
    };
    let report = file_with(
        json!(
            [("ws1", r"C:\a.exe"), ("ws2", r"C:\a.exe"), ("ws1", r"C:\b.exe"), ("ws3", "/c")]
                .map(alert)
        )
        .to_string(),
    );
    let tickets = file_with(tickets);
    let options = JoinOptions {
        file: tickets.path().to_owned(),
        on: ["host", "file=path", "md5"].map(String::from).to_vec(),
        label_map: LabelMap(vec![("benign".into(), Some(Fp)), ("open".into(), None)]),
        ..JoinOptions::default()
    };
    join(report.path(), options)
}

const TICKETS: &str = "host,path,md5,label\nws1,C:\\a.exe,M,TP\nws2,C:\\a.exe,M,benign\nws1,C:\\b.exe,M,TP\n\
    ws1,C:\\b.exe,M,benign\nws3,/c,M,open\nws9,/c,M,TP\n";

#[test]
fn tickets_join_on_fields_and_what_does_not_fit_is_listed() {
    let (classes, report) = join_tickets(TICKETS.replace('M', &"1".repeat(32))).unwrap();
    assert_eq!(classes, [Some(Tp), Some(Fp), None, None]);
    assert_eq!(report.conflicts[0].rows, ["line 4 (TP)", "line 5 (FP)"]);
    assert_eq!(report.unmatched.iter().map(|row| &row.place).collect::<Vec<_>>(), ["line 7"]);
}

#[test]
fn a_sheet_joins_the_same_however_it_was_saved() {
    let clean = TICKETS.replace('M', &"1".repeat(32));
    let variants = [
        clean.replace(',', ";").replace('\n', "\r\n"),
        clean.to_uppercase().replace(',', " ,"),
        format!("\u{feff}Tickets, March 2026,,\n,,,\n{}", clean.replace('\n', "\n,,,\n\n")),
        format!("sep=\t\n{}", clean.replace(',', "\t").replace('\\', "/")),
    ];
    for variant in variants {
        assert_eq!(
            join_tickets(&variant).unwrap().0,
            [Some(Tp), Some(Fp), None, None],
            "{variant}"
        );
    }
}

#[test]
fn a_sheet_that_cannot_be_understood_is_refused() {
    let cases: [(&[u8], &str); 5] = [
        (b"host,path,md5,label\nws1,a,b,maybe", "line 2: the label \"maybe\""),
        (b"host,path,label\nws1,a,TP", "no header with the columns"),
        (b"host,path,md5,label,Label\nws1,a,b,TP,FP", "two columns"),
        (b"host,path,md5,label\nws1,caf\xe9,b,TP", "not UTF-8"),
        (br#"{"host": "a", "path": "b", "md5": "c", "verdict": "TP"}"#, "no record has \"label\""),
    ];
    for (sheet, cause) in cases {
        let message = join_tickets(sheet).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn socbed_conditions_match_the_start_of_a_field() {
    let hit = |(rule, path)| json!({"kind": "aggregate", "name": rule, "documents": [{"data": {"Path": path}}]});
    let report = file_with(
        json!([("A", r"a\x1.exe -q"), ("A", r"b a\x1.exe"), ("B", "x"), ("C", "x")].map(hit))
            .to_string(),
    );
    let conditions = json!({"_comment": "", "A": {"_true_hits": [], "conditions": {"e": ["documents.data.Path", r"a\ANY_WORD_CHARS.exe"]}}, "B": {"conditions": {}}});
    let file = file_with(conditions.to_string());
    let (classes, _) =
        join(report.path(), JoinOptions { file: file.path().to_owned(), ..JoinOptions::default() })
            .unwrap();
    assert_eq!(classes, [Some(Tp), Some(Fp), Some(Fp), None]);
}

#[test]
fn the_public_labelled_sets_join_by_their_own_rules() {
    let Some(folder) = shared_data("findings/labelled") else { return };
    let cwes = [
        ("formatted-sql-string", 89),
        ("command-injection", 78),
        ("cbc-padding-oracle", 327),
        ("cookie-missing-secure-flag", 614),
        ("ldap-injection", 90),
    ];
    let sets = [
        ("owasp-semgrep-0.17.sarif", "owasp-expectedresults-1.2.csv", &cwes[..], [24, 12, 13]),
        ("realvuln-dvpwa-semgrep.json", "realvuln-dvpwa-truth.json", &[], [3, 0, 7]),
        ("../chainsaw/v2.3-socbed.json", "socbed-labels.csv", &[], [22, 17, 0]),
    ];
    let of_another =
        JoinOptions { file: folder.join("socbed-labels.csv"), ..JoinOptions::default() };
    let refusal = join(&folder.join("../chainsaw/v1.json"), of_another).unwrap_err().to_string();
    assert!(refusal.contains("none of its labels matches"), "{refusal}");
    for (report, labels, cwes, expected) in sets {
        let rule_cwes = cwes.iter().map(|(rule, cwe)| ((*rule).to_owned(), *cwe)).collect();
        let options =
            JoinOptions { file: folder.join(labels), rule_cwes, ..JoinOptions::default() };
        let (classes, _) = join(&folder.join(report), options).unwrap();
        assert_eq!(
            [Some(Tp), Some(Fp), None]
                .map(|class| classes.iter().filter(|joined| **joined == class).count()),
            expected
        );
    }
}
