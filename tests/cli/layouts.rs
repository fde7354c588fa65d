//! The layouts that are no JSON and no CSV, and what is said of those that are not read.

use std::io::{Cursor, Write};

use serde_json::json;

use crate::{
    exports::each,
    support::{Desk, assert_contains, assert_lacks},
};

/// Makes a workbook. Each sheet is given by its name and the XML of its rows. Style 1 is a date.
fn workbook(sheets: &[(&str, String)]) -> Vec<u8> {
    const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, text: String| {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    };
    let (mut listed, mut related) = (String::new(), String::new());
    for (number, (name, rows)) in sheets.iter().enumerate() {
        add(
            &format!("xl/worksheets/{number}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        );
        listed += &format!(r#"<sheet name="{name}" sheetId="{number}" r:id="r{number}"/>"#);
        related += &format!(
            r#"<Relationship Id="r{number}" Type="{RELATIONS}/worksheet" Target="worksheets/{number}.xml"/>"#
        );
    }
    add(
        "xl/workbook.xml",
        format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets>{listed}</sheets></workbook>"#),
    );
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{related}</Relationships>"));
    let book = format!(
        r#"<Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>"#
    );
    add("_rels/.rels", format!("<Relationships>{book}</Relationships>"));
    add(
        "xl/styles.xml",
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#
            .to_owned(),
    );
    archive.finish().unwrap().into_inner()
}

/// A whole number is a number's cell, and one with a fraction a date's.
fn rows(rows: &[&[&str]]) -> String {
    let cell = |text: &&str| match text.parse::<f64>() {
        Ok(_) => format!(r#"<c s="{}"><v>{text}</v></c>"#, u8::from(text.contains('.'))),
        Err(_) => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    String::from_iter(
        rows.iter().map(|row| format!("<row>{}</row>", String::from_iter(row.iter().map(cell)))),
    )
}

#[test]
fn a_workbook_is_read_as_its_table_is_for_findings_and_for_labels() {
    let desk = Desk::new();
    let alerts = rows(&[
        &["Alerts of March"],
        &[],
        &["Alert ID", "Title", "Time", "Note"],
        &["7", "a, b", "46083.375"],
        &["8", "c", "46083.5", "x"],
    ]);
    desk.write(
        "labels.xlsx",
        workbook(&[("Labels", rows(&[&["Alert ID", "Label"], &["8", "FP"]]))]),
    );
    let flags = "--id-field alert_id --labels labels.xlsx --join-on id=alertid";
    let findings = desk
        .import(workbook(&[("Empty", String::new()), ("Alerts", alerts)]), flags)
        .exits(0)
        .json_lines();
    assert_eq!(each(&findings, "/id"), json!(["7", "8"]));
    assert_eq!(each(&findings, "/label"), json!([null, "FP"]));
    assert_eq!(findings[0]["evidence"], json!({"Title": "a, b", "Time": "2026-03-02T09:00:00"}));
    assert_eq!(findings[1]["source"]["line"], 5);
}

#[test]
fn each_sheet_of_findings_is_read_and_labels_need_one() {
    let desk = Desk::new();
    let sheet = |title| rows(&[&["title", "severity"], &[title, "high"]]);
    let both = workbook(&[("March", sheet("a")), ("April", sheet("b"))]);
    assert_eq!(
        each(&desk.import(&both, "--generic").exits(0).json_lines(), "/rule"),
        json!(["a", "b"])
    );
    desk.call("import starter --labels export").refuses(&["the sheets \"March\" and \"April\""]);
}

#[test]
fn a_workbook_that_is_cut_or_spans_too_much_is_refused() {
    let desk = Desk::new();
    let far =
        workbook(&[("S", r#"<row r="999999"><c r="ZZ999999"><v>1</v></c></row>"#.to_owned())]);
    desk.import(&far, "--generic").refuses(&["spans over"]);
    desk.import(&far[..far.len() / 2], "--generic").refuses(&["cannot unpack"]);
}

#[test]
fn cef_leef_and_zeek_need_no_flag_and_give_their_roles() {
    let desk = Desk::new();
    for log in [
        "<4>Mar  2 09:00:00 gw CEF:0|A|B|1|7|Seen|9|rt=1772442000000 shost=pc cs1Label=Verdict cs1=False Positive\n",
        "LEEF:2.0|A|B|1|Seen|^|sev=9^devTime=Mar 02 2026 09:00:00^src=pc\n",
        "#separator \\x09\n#fields\tts\tnote\tmsg\tsrc\tsub\n1772442000.5\tSeen\tm\tpc\t-\n",
    ] {
        let finished = desk.import(log, "").exits(0);
        assert_eq!(
            ["/rule", "/host"].map(|role| each(&finished.json_lines(), role)),
            [json!(["Seen"]), json!(["pc"])]
        );
        assert_lacks(&finished.stderr, "The time of");
        assert_lacks(&finished.stderr, "No time");
        assert_lacks(&finished.stdout, "Positive");
        assert_contains(
            &desk.import(format!("{log}something else\n"), "").exits(2).stderr,
            ", line ",
        );
    }
}

#[test]
fn what_is_not_read_is_refused_for_its_true_cause() {
    let desk = Desk::new();
    for (text, cause) in [
        ("<?xml version=\"1.0\"?>\n<a b=\"1,2\"/>\n", "XML"),
        (
            "Mar  2 09:00:00 pc sshd[1]: failed, again\nMar  2 09:00:01 pc sshd[1]: failed, again\n",
            "a text log",
        ),
        ("date=2026-03-02 type=\"utm\" msg=\"a, b\"\n", "a text log"),
        ("2026-03-02,10.0.0.1,Scan\n2026-03-03,10.0.0.2,Spray\n", "has no header"),
        ("Port scan,web-1,high\nBrute force,db-2,low\n", "has no header"),
        (r#"{"fields": ["a", "b"], "columns": [["1"], ["2"]]}"#, "column by column"),
    ] {
        for flags in ["", "--generic"] {
            let said = desk.import(text, flags).exits(2).stderr;
            assert_contains(&said, cause);
            assert_lacks(&said, "--generic");
        }
    }
}

#[test]
fn a_comment_that_silences_a_result_is_taken_out_whatever_its_word() {
    let desk = Desk::new();
    desk.write(
        "src/a.py",
        "x = 1  # stays\n# acme-ok checked by us\nrun(x // 2)  # fine, really\n",
    );
    let place = json!({"physicalLocation": {"artifactLocation": {"uri": "a.py"}, "region": {"startLine": 3}}});
    let result =
        json!({"ruleId": "r", "locations": [place], "suppressions": [{"kind": "inSource"}]});
    let report = json!({"version": "2.1.0", "runs": [{"results": [result]}]});
    assert_eq!(
        desk.first_imported(report.to_string(), "--source src")["evidence"]["code"],
        "1: x = 1  # stays\n3> run(x // 2)"
    );
}

#[test]
fn an_empty_file_of_labels_is_refused() {
    let desk = Desk::new();
    desk.write("labels.csv", "");
    desk.call("import starter --labels labels.csv").refuses(&["holds no label"]);
}

#[test]
fn a_bundle_leaves_out_a_folders_settings_that_hold_secrets() {
    let desk = Desk::new();
    desk.write("site/suite.jsonl", r#"{"id": "a", "evidence": "password: hunter2"}"#);
    for (name, text) in [
        ("any.yaml", "password: a"),
        ("kubeconfig", "  token: a"),
        ("a.tfvars", "db_password = \"a\""),
    ] {
        desk.write(&format!("site/{name}"), text);
    }
    desk.call("bundle create --no-program --suite site --out kit.tar").exits(0);
    let listed = desk.shell("tar -tf kit.tar").exits(0).stdout;
    assert_eq!(
        Vec::from_iter(listed.lines().filter_map(|name| Some(name.split_once("site/")?.1))),
        ["suite.jsonl"]
    );
}
