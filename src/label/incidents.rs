//! Has a person answer incidents, in the terminal or in a sheet.

use std::{collections::HashMap, fs, io::Write};

use anyhow::Result;
use serde_json::Value;

use super::{
    LabelsFile, Queue,
    queue::{IncidentView, RuleView},
    terminal::interact,
};
use crate::{
    analysis::queue::Backlog,
    decision::{Incident, OpenAlert, RulePart, sheet_id},
    ledger::Labelled,
    render::sheet::{self, as_text},
    suite::{ClassNames, Label},
    text::counted,
};

const EXAMPLES_OF_A_RULE: usize = 3;

fn evidence_of(
    backlog: &Backlog,
    incidents: &[Incident],
    examples: usize,
) -> Result<HashMap<i64, Value>> {
    let mut wanted: Vec<&OpenAlert> = Vec::new();
    for incident in incidents {
        wanted.extend(incident.rules.iter().flat_map(|part| incident.examples_of(part, examples)));
    }
    backlog.evidence_of(&wanted)
}

fn rule_in_words(part: &RulePart) -> String {
    let novelty = if part.is_new { ", of a rule that was never labelled" } else { "" };
    format!(
        "{}: {}{novelty}",
        part.rule.as_deref().unwrap_or("No rule").trim_end_matches('.'),
        counted(part.alerts, "alert")
    )
}

/// Returns the labels that were added, and how far the queue has come.
pub fn answer_in_terminal(backlog: &Backlog) -> Result<(Labelled, String)> {
    let incidents = backlog.unanswered()?;
    let evidence = evidence_of(backlog, &incidents, EXAMPLES_OF_A_RULE)?;
    let mut queue = Queue::of(Vec::new(), 0)?;
    for incident in &incidents {
        let mut labels = Vec::new();
        let mut rules = Vec::new();
        for part in &incident.rules {
            let members = part.places.iter().map(|place| &incident.members[*place]);
            let unlabelled = Vec::from_iter(members.filter(|member| member.label.is_none()));
            let examples = incident.examples_of(part, EXAMPLES_OF_A_RULE);
            if !unlabelled.is_empty() {
                let examples = examples
                    .iter()
                    .filter_map(|alert| evidence.get(&alert.number).cloned())
                    .collect();
                rules.push(RuleView {
                    title: rule_in_words(part),
                    members: unlabelled.len(),
                    examples,
                });
            }
            // Ids may repeat from night to night, and numbers do not.
            labels.extend(
                unlabelled
                    .iter()
                    .map(|member| Label { id: member.number.to_string(), ..Label::default() }),
            );
        }
        let heading = [incident.extent()].into_iter().chain(incident.novelty()).collect();
        queue
            .add_incident(IncidentView { id: incident.incident.clone(), heading, rules }, labels)?;
    }

    let path = backlog.file_of_keys();
    let mut keys = LabelsFile::open(queue, &path, ClassNames::TRIAGE)?;
    keys.stands_for_all = false;
    let progress = interact(&mut keys, |_| {
        Ok("One key answers the whole incident. After [r], each of its rules takes its own."
            .to_owned())
    })?;
    let answers = keys
        .queue
        .members()
        .filter_map(|member| Some((member.label.id.parse().ok()?, member.label.class?)));
    let labelled = backlog.answer(&incidents, answers.collect(), "in the terminal")?;
    if path.exists() {
        fs::remove_file(&path)?;
    }
    fs::remove_file(path.with_added_extension("lock"))?;
    Ok((labelled, progress.lines().next().unwrap_or_default().to_owned()))
}

/// Writes a row for each incident and, if it has several rules, one more for each. Returns how many incidents there are.
pub fn export(backlog: &Backlog, file: &mut dyn Write) -> Result<usize> {
    let incidents = backlog.unanswered()?;
    let evidence = evidence_of(backlog, &incidents, 1)?;
    let mut sheet = sheet::writer(file)?;
    sheet.write_record([
        "id", "label", "row", "alerts", "rules", "hosts", "first", "last", "new", "example",
    ])?;
    for incident in &incidents {
        let mut write = |part: Option<&RulePart>| {
            let example = incident.examples_of(part.unwrap_or(&incident.rules[0]), 1)[0];
            let example = evidence.get(&example.number).map(Value::to_string).unwrap_or_default();
            let (row, alerts, rules) = match part {
                Some(part) => ("one rule of the incident above", part.alerts, rule_in_words(part)),
                None if incident.spot_check => {
                    ("spot check", incident.alerts, incident.rules_in_words())
                }
                None => ("incident", incident.alerts, incident.rules_in_words()),
            };
            sheet.write_record([
                &sheet_id(incident, part),
                "",
                row,
                &alerts.to_string(),
                &as_text(&rules),
                &as_text(&incident.hosts.join(", ")),
                incident.first.as_deref().unwrap_or_default(),
                incident.last.as_deref().unwrap_or_default(),
                &as_text(&if part.is_none() { incident.new.join(", ") } else { String::new() }),
                &as_text(&example),
            ])
        };
        write(None)?;
        if incident.rules.len() > 1 {
            for part in &incident.rules {
                write(Some(part))?;
            }
        }
    }
    sheet.flush()?;
    Ok(incidents.len())
}
