//! Writes the table of findings. They travel as JSON, which the script only ever sets as text.

use anyhow::Result;
use minijinja::{Value, context};
use serde::{Serialize, Serializer};

use super::template;
use crate::{
    analysis::Board,
    record::Record,
    suite::Class,
    text::{excerpt, printable},
};

/// A finding's evidence is cut at this length. The run directory has all of it.
const MAX_EVIDENCE_BYTES: usize = 4000;

struct Row {
    /// The ids of the finding and of its merged duplicates.
    ids: Vec<String>,
    label: Option<Class>,
    rule: String,
    evidence: Option<String>,
    /// Each run has one answer for each repeat.
    answers: Vec<Vec<AnswerCell>>,
    is_evidence_cut: bool,
}

struct AnswerCell {
    verdict: Option<Class>,
    fp_percent: Option<f64>,
    reason_or_error: Option<String>,
}

// Rows and answers are written as arrays, which keep the file small. `findings.js` reads them by position.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { ids, label, rule, evidence, answers, is_evidence_cut } = self;
        (ids, label, rule, evidence, answers, is_evidence_cut).serialize(serializer)
    }
}

impl Serialize for AnswerCell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.verdict, self.fp_percent, &self.reason_or_error).serialize(serializer)
    }
}

impl AnswerCell {
    fn new(record: Option<&Record>, with_evidence: bool) -> Self {
        let Some(record) = record else {
            let reason_or_error = Some("not answered yet".to_owned());
            return Self { verdict: None, fp_percent: None, reason_or_error };
        };
        Self {
            verdict: record.class(),
            fp_percent: record.probabilities().map(|odds| (odds.fp * 1e4).round() / 100.0),
            reason_or_error: if with_evidence { record.words().map(printable) } else { None },
        }
    }
}

#[derive(Serialize)]
struct Data {
    /// Each run is given by its rank and its name.
    runs: Vec<(usize, String)>,
    findings: Vec<Row>,
}

/// Writes a line for each value as it was typed. JSON would double its backslashes and escape its quotes.
fn write_evidence(out: &mut String, path: &str, value: &serde_json::Value) {
    use serde_json::Value::{Array, Object, String as Text};

    if out.len() > MAX_EVIDENCE_BYTES + 1 {
        return;
    }
    let dot = if path.is_empty() { "" } else { "." };
    match value {
        Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                write_evidence(out, &format!("{path}{dot}{}", excerpt(key)), value);
            }
        }
        Array(items) if !items.is_empty() => {
            for (place, item) in items.iter().enumerate() {
                write_evidence(out, &format!("{path}[{place}]"), item);
            }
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
    let answer = |record: &Option<&Record>| AnswerCell::new(*record, with_evidence);
    let mut findings = Vec::new();
    first.for_each_finding(|place, finding| {
        let answers =
            tables.iter().map(|table| table[place].iter().map(answer).collect()).collect();
        let mut evidence = String::new();
        if with_evidence {
            write_evidence(&mut evidence, "", &finding.evidence);
        }
        let is_evidence_cut = evidence.len() > MAX_EVIDENCE_BYTES + 1;
        evidence.truncate(evidence.floor_char_boundary(MAX_EVIDENCE_BYTES));
        findings.push(Row {
            ids: finding.originals().map(|original| printable(original.id)).collect(),
            label: finding.label.class,
            rule: printable(&first.suite.rules[place]),
            evidence: with_evidence.then_some(evidence),
            answers,
            is_evidence_cut,
        });
    })?;
    let runs = entries.iter().map(|entry| (entry.rank, printable(&entry.name))).collect();
    // Nothing in a script element can end it, or start a comment, without this character.
    let data = serde_json::to_string(&Data { runs, findings })?.replace('<', r"\u003c");
    let data = Value::from_safe_string(data);
    template::render("findings.html", context! { suite => board.title.as_str(), data })
}
