//! The table of findings. They travel as JSON, which the script only ever sets as text.

use anyhow::Result;
use minijinja::{Value, context};
use serde::Serialize;

use super::template;
use crate::{
    analysis::Board,
    record::Record,
    suite::Class,
    text::{excerpt, printable},
};

/// Of a finding's evidence. The run directory has all of it.
const MAX_EVIDENCE_BYTES: usize = 4000;

/// The ids of a finding and its merged duplicates, label, rule, evidence, for each run the answer of
/// each repeat, and whether the evidence was cut. Arrays keep the file small.
#[derive(Serialize)]
struct Row(Vec<String>, Option<Class>, String, Option<String>, Vec<Vec<AnswerCell>>, bool);

/// Verdict, P(FP) in percent, and the reason or the error.
#[derive(Serialize)]
struct AnswerCell(Option<Class>, Option<f64>, Option<String>);

#[derive(Serialize)]
struct Data {
    /// Rank and name.
    runs: Vec<(usize, String)>,
    findings: Vec<Row>,
}

/// A line for each value, as it was typed: JSON would double its backslashes and escape its quotes.
fn write_evidence(out: &mut String, path: &str, value: &serde_json::Value) {
    use serde_json::Value::{Array, Object, String as Text};

    let dot = if path.is_empty() { "" } else { "." };
    match value {
        _ if out.len() > MAX_EVIDENCE_BYTES + 1 => {}

        Object(fields) if !fields.is_empty() => fields.iter().for_each(|(key, value)| {
            write_evidence(out, &format!("{path}{dot}{}", excerpt(key)), value)
        }),
        Array(items) if !items.is_empty() => {
            items.iter().zip(0..).for_each(|(item, place): (_, usize)| {
                write_evidence(out, &format!("{path}[{place}]"), item)
            })
        }
        Text(text) if path.is_empty() => {
            out.extend(text.lines().map(|line| printable(line) + "\n"))
        }
        Text(text) => *out += &(printable(&format!("{path}: {text}")) + "\n"),
        other => *out += &(printable(&format!("{path}: {other}")) + "\n"),
    }
}

pub fn table(board: &Board, with_evidence: bool) -> Result<String> {
    let (entries, stored): (Vec<_>, Vec<_>) =
        board.runs.iter().filter_map(|entry| Some((entry, entry.stored.as_ref()?))).unzip();
    let Some(first) = stored.first() else { return Ok(String::new()) };
    let tables: Vec<_> = stored.iter().map(|run| run.records_of(&first.suite.labels)).collect();
    let said = |record: &Option<&Record>| match record {
        None => AnswerCell(None, None, Some("not answered yet".to_owned())),
        Some(record) => {
            let words = record.words().filter(|_| with_evidence);
            AnswerCell(
                record.class(),
                record.probabilities().map(|odds| (odds.fp * 1e4).round() / 100.0),
                words.map(printable),
            )
        }
    };
    let mut findings = Vec::new();
    first.for_each_finding(|place, finding| {
        let answers = tables.iter().map(|table| table[place].iter().map(said).collect()).collect();
        let mut evidence = String::new();
        if with_evidence {
            write_evidence(&mut evidence, "", &finding.evidence);
        }
        let is_cut = evidence.len() > MAX_EVIDENCE_BYTES + 1;
        evidence.truncate(evidence.floor_char_boundary(MAX_EVIDENCE_BYTES));
        findings.push(Row(
            finding.originals().map(|original| printable(original.id)).collect(),
            finding.label.class,
            printable(&first.suite.rules[place]),
            with_evidence.then_some(evidence),
            answers,
            is_cut,
        ));
    })?;
    let runs = entries.iter().map(|entry| (entry.rank, printable(&entry.name))).collect();
    // Nothing in a script element can end it, or start a comment, without this character.
    let data = serde_json::to_string(&Data { runs, findings })?.replace('<', r"\u003c");
    let data = Value::from_safe_string(data);
    template::render("findings.html", context! { suite => board.title.as_str(), data })
}
