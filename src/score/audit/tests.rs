//! Tests the scoring of audits: matching, merging and judging.

use serde_json::{Value, json};

use super::*;
use crate::{
    project::{Flaw, Place, Report, Role, Targets, read_audits},
    suite::Class,
    testing::shared_data,
};

fn claims(flaws: &[&Flaw], reports: &[Report], mode: Mode) -> Vec<Option<usize>> {
    let reference = reference(flaws.iter().copied().cloned().collect());
    Known::new(&reference).of(&flaws[0].task, false).claims(reports, mode)
}

fn at(line: i64) -> Place {
    Place { file: "app.js".to_owned(), line: Some(line) }
}

fn flaw(line: i64) -> Flaw {
    Flaw {
        task: "t".to_owned(),
        id: format!("f{line}"),
        kind: "xss".to_owned(),
        place: at(line),
        ..Flaw::default()
    }
}

fn reference(flaws: Vec<Flaw>) -> Reference {
    Reference { tasks: vec!["t".to_owned()], flaws, notes: Vec::new() }
}

fn report(line: i64) -> Report {
    Report { kind: "xss".to_owned(), place: at(line), ..Report::default() }
}

fn audits(repetitions: &[&[i64]]) -> Vec<Audit> {
    let audit = |(lines, repetition): (&&[i64], _)| Audit {
        task: "t".to_owned(),
        repetition,
        findings: lines.iter().copied().map(report).collect(),
        ..Audit::default()
    };
    repetitions.iter().zip(1..).map(audit).collect()
}

#[test]
fn vulnbench_scores_as_published() {
    let Some(folder) = shared_data("vulnbench") else { return };
    let reference =
        crate::import::read_reference(&folder.join("reference.jsonl"), &Targets::default())
            .unwrap();
    let expected: Value =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let by_location = json!({"snyk-code": "93.3333", "opus-4-6-medium": "61.5253", "sonnet-4-6-medium": "51.7970", "opus-4-7-max": "53.5806"});
    let configs = read_audits(&folder.join("reports.jsonl")).unwrap();
    assert_eq!(configs.len(), 4);
    for (name, mut audits) in configs {
        locate(&mut audits, &reference);
        let scores = json!(Scores::new(&completed(audits, &reference.tasks), None, &reference));
        for (key, value) in expected[&name].as_object().unwrap() {
            assert!(
                (scores[key].as_f64().unwrap() - value.as_f64().unwrap()).abs() < 1e-9,
                "{name}, {key}"
            );
        }
        assert_eq!(
            format!("{:.4}", scores["by_location"]["f1"].as_f64().unwrap()),
            by_location[&name]
        );
    }
}

#[test]
fn a_failed_or_missing_audit_has_an_f1_of_nothing_and_no_precision() {
    let mut given = audits(&[&[10], &[10]]);
    given[1].failed = true;
    let mut known = reference(vec![flaw(10)]);
    let headline = Figures::new(&given, &Known::new(&known), Mode::Type).headline;
    assert_eq!(
        (headline.f1, headline.precision, headline.recall),
        (50.0, Some(100.0), Some(100.0))
    );
    assert!((headline.f1_stdev - 5000f64.sqrt()).abs() < 1e-9);
    known.tasks.push("absent".to_owned());
    let all = completed(given, &known.tasks);
    assert_eq!(
        (Effort::of(&all).failed, Figures::new(&all, &Known::new(&known), Mode::Type).headline.f1),
        (3, 25.0)
    );
    let clean =
        Figures::new(&audits(&[&[]]), &Known::new(&reference(Vec::new())), Mode::Type).headline;
    assert_eq!((clean.f1, clean.precision, clean.recall), (0.0, Some(0.0), Some(100.0)));
}

#[test]
fn a_place_agrees_within_five_lines_however_its_path_is_written() {
    let claims = |file: &str, line| {
        let mut given = audits(&[&[0]]);
        given[0].findings[0].place = Place { file: file.to_owned(), line };
        locate(&mut given, &reference(vec![flaw(10)]));
        claims(&[&flaw(10)], &given[0].findings, Mode::Location)[0].is_some()
    };
    assert!(
        ["./app.js", "file:///a//project/app.js/", r"project\app%2Ejs"]
            .iter()
            .all(|file| claims(file, Some(15)))
    );
    assert!(
        !claims("app.js", Some(16))
            && !claims("app.js", None)
            && !claims("myapp.js", Some(10))
            && !claims("admin/app.js", Some(10))
            && !claims("App.js", Some(10))
            && !claims("%/app%2Ejs", Some(10))
    );
}

#[test]
fn from_source_to_sink_a_report_claims_the_flaw_that_it_fits_best() {
    let path = |places: &[(i64, Option<Role>)]| Flaw {
        kind: "reflected".to_owned(),
        aliases: vec!["Cross_Site Scripting".to_owned()],
        related: places.iter().map(|(line, role)| (at(*line), *role)).collect(),
        ..flaw(0)
    };
    let claim = |flaws: &[&Flaw], lines: &[i64]| {
        let related: Vec<_> =
            lines.iter().map(|line| json!({"file": "app.js", "line": line})).collect();
        claims(
            flaws,
            &[Report::of_json(&json!({"type": "cross site-scripting", "filesRelated": related}))],
            Mode::Location,
        )[0]
    };
    let (source, sink) = (Some(Role::Source), Some(Role::Sink));
    let long = path(&[(10, source), (30, None), (50, sink)]);
    let short = path(&[(90, source), (50, sink)]);
    let bare = path(&[(10, None), (12, None)]);
    assert_eq!(
        [claim(&[&long], &[50]), claim(&[&long], &[30, 50]), claim(&[&long], &[50, 10])],
        [None, None, Some(0)]
    );
    assert_eq!(
        [
            claim(&[&short, &long], &[50]),
            claim(&[&short, &long], &[10, 50]),
            claim(&[&short, &short], &[50])
        ],
        [Some(0), Some(1), Some(0)]
    );
    assert_eq!(
        [claim(&[&bare], &[11, 11]), claim(&[&bare], &[7, 5]), claim(&[&bare], &[11, 5])],
        [None, Some(0), Some(0)]
    );
    assert_eq!(
        claim(&[&path(&[(10, source), (11, None), (12, sink)])], &[11]),
        None,
        "one place is no pair"
    );
}

#[test]
fn agreement_and_union_need_no_new_audit() {
    let known =
        reference(vec![flaw(10), flaw(13), flaw(50), flaw(70), Flaw { decoy: true, ..flaw(90) }]);
    let model = audits(&[&[10, 13, 90], &[11, 13, 13], &[10, 200]]);
    let scanner = audits(&[&[10, 50]]);
    let scores = Scores::new(&model, Some(&scanner), &known);
    let kept = |least| scores.agreed[&least].by_location;
    assert_eq!(
        [1, 2, 3].map(|least| (kept(least).precision.unwrap(), kept(least).recall.unwrap())),
        [(50.0, 50.0), (100.0, 50.0), (100.0, 25.0)]
    );
    assert_eq!(scores.decoys_reported, Some(100.0 / 3.0));
    let with = scores.with_sast.unwrap();
    assert_eq!(
        (with.only_model, with.only_sast, with.both, with.neither),
        (vec!["t/f13".to_owned()], vec!["t/f50".to_owned()], 1, 1)
    );
    assert_eq!(with.union.by_location.recall, Some(200.0 / 3.0));
    let ranked = recurring(&model, Some(&known), &Judgements::new());
    assert_eq!(
        ranked
            .iter()
            .map(|each| format!("{} {}", each.recurrence, each.standing()))
            .collect::<Vec<_>>(),
        ["3 matches f10", "2 matches f13", "1 decoy f90", "1 unmatched"]
    );
}

#[test]
fn a_real_report_joins_the_reference_once_and_one_out_of_scope_is_not_scored() {
    let mut known = reference(vec![flaw(10)]);
    let model = audits(&[&[11, 40, 60, 80], &[41]]);
    let judgements =
        [(11, Class::Tp), (40, Class::Tp), (41, Class::Tp), (60, Class::Inc), (80, Class::Fp)]
            .map(|(line, class)| (report(line).id_in("t"), class))
            .into();
    assert_eq!(add_found_real(model.iter(), &mut known, &judgements), 1);
    assert_eq!(known.flaws[1].place.line, Some(40));
    assert_eq!(within_scope(&model, &judgements)[0].findings, [11, 40, 80].map(report));
}

#[test]
fn types_match_by_their_cwe_and_an_invented_report_matches_nothing() {
    let cases = [
        ("CWE-89: SQL Injection", json!({"type": "sqli"}), true),
        ("cwe-089", json!({"type": "other"}), false),
        ("sql-injection", json!({"type": "CWE-564"}), true),
        ("ldap injection", json!({"type": "other"}), true),
        ("ldap-injection", json!({"cwe": [90]}), true),
        ("ldap-injection", json!({"cwe": "CWE-117"}), false),
        ("nosql-injection", json!({"type": "sql-injection"}), true),
        ("coupon reuse", json!({"type": "other"}), true),
        ("coupon reuse", json!({"type": "xss"}), false),
    ];
    for (kind, said, matches) in cases {
        let known = Flaw { kind: kind.to_owned(), ..flaw(1) };
        for (mode, invented) in [
            (Mode::Type, false),
            (Mode::Location, false),
            (Mode::Type, true),
            (Mode::Location, true),
        ] {
            let report = Report { place: at(1), invented, ..Report::of_json(&said) };
            assert_eq!(
                claims(&[&known], &[report], mode)[0].is_some(),
                matches && !invented,
                "{kind} {said}"
            );
        }
    }
}

#[test]
fn a_union_with_nothing_scores_as_before() {
    let known = reference(vec![flaw(10)]);
    let some = audits(&[&[10, 10, 11]]);
    let none = audits(&[&[]]);
    let alone = Scores::new(&some, None, &known).figures.by_location.headline.f1;
    for (model, scanner) in [(&some, &none), (&none, &some)] {
        assert_eq!(
            Scores::new(model, Some(scanner), &known).with_sast.unwrap().union.by_location.f1,
            alone
        );
    }
}
