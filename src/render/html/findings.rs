//! Writes the table of findings. They travel as JSON, which the script only ever sets as text.

use std::collections::HashMap;

use anyhow::Result;
use minijinja::{Value, context};
use serde::{Serialize, Serializer};

use super::template;
use crate::{
    analysis::Board,
    decision::{Action, Why, rule_without_evidence},
    policy::recorded,
    record::Record,
    render::evidence,
    suite::{Class, time},
    text::printable,
};

/// A finding's evidence is cut at this length. The run directory has all of it.
const MAX_EVIDENCE_BYTES: usize = 100_000;

struct Row {
    /// The finding and its merged duplicates.
    originals: Vec<OriginalCell>,
    label: Option<Class>,
    rule: String,
    evidence: Option<String>,
    /// Each run has one answer for each repeat.
    answers: Vec<Vec<AnswerCell>>,
    is_evidence_cut: bool,
}

struct OriginalCell {
    id: String,
    host: Option<String>,
    time: Option<String>,
    /// What the policy of each run decided.
    decisions: Vec<Option<(Action, Why)>>,
}

struct AnswerCell {
    verdict: Option<Class>,
    fp_percent: Option<f64>,
    reason_or_error: Option<String>,
}

// Rows and their cells are written as arrays, which keep the file small. `findings.js` reads them by position.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { originals, label, rule, evidence, answers, is_evidence_cut } = self;
        (originals, label, rule, evidence, answers, is_evidence_cut).serialize(serializer)
    }
}

impl Serialize for OriginalCell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.id, &self.host, &self.time, &self.decisions).serialize(serializer)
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

pub fn table(board: &Board, with_evidence: bool) -> Result<String> {
    let (entries, stored): (Vec<_>, Vec<_>) =
        board.runs.iter().filter_map(|entry| Some((entry, entry.stored.as_ref()?))).unzip();
    let Some(first) = stored.first() else { return Ok(String::new()) };
    let tables: Vec<_> = stored.iter().map(|run| run.records_of(&first.suite.labels)).collect();
    let mut decided = Vec::new();
    for run in &stored {
        let decisions = recorded::decisions_in(run)?.into_iter().flatten();
        decided.push(HashMap::<_, _>::from_iter(
            decisions.map(|decision| (decision.id, (decision.action, decision.why))),
        ));
    }
    let answer = |record: &Option<&Record>| AnswerCell::new(*record, with_evidence);
    let mut findings = Vec::new();
    first.for_each_finding(|place, finding| {
        let answers =
            tables.iter().map(|table| table[place].iter().map(answer).collect()).collect();
        let (lines, is_evidence_cut) = if with_evidence {
            evidence::lines(&finding.evidence, MAX_EVIDENCE_BYTES)
        } else {
            Default::default()
        };
        let originals = finding.originals().map(|original| {
            let (time, host) = finding.time_and_host_of(&original);
            OriginalCell {
                id: printable(original.id),
                host: if with_evidence { host.as_deref().map(printable) } else { None },
                time: time.as_ref().and_then(time::seconds).map(time::written),
                decisions: decided
                    .iter()
                    .map(|decided| decided.get(original.id).copied())
                    .collect(),
            }
        });
        let rule = &first.suite.rules[place];
        findings.push(Row {
            originals: originals.collect(),
            label: finding.label.class,
            rule: if with_evidence { printable(rule) } else { rule_without_evidence(rule) },
            evidence: with_evidence.then(|| lines.join("\n")),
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
