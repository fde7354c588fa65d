//! A study as CSV.

use std::io::Write;

use anyhow::Result;

use super::{
    row,
    sheet::{self, as_name, as_text},
};
use crate::{
    analysis::Study, policy::Decision, project::Report, read::scalar_text, record::Record,
    score::Key,
};

/// A spreadsheet that saves one takes its quotes away.
pub fn starts_ours(text: &str) -> bool {
    let starts = [
        r#""run","id","judged_as""#,
        r#""leaderboard","suite""#,
        r#""config","task""#,
        r#""suite","rank""#,
    ];
    starts.iter().any(|start| text.starts_with(start))
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn write_findings(study: &Study, with_evidence: bool, out: &mut dyn Write) -> Result<()> {
    let mut sheet = sheet::writer(out)?;
    let header = [
        "run",
        "id",
        "judged_as",
        "rule",
        "label",
        "repeat",
        "verdict",
        "confidence",
        "priority",
        "p_fp",
        "error_kind",
        "reason",
        "evidence",
    ];
    let columns = header.len() - if with_evidence { 0 } else { 2 };
    sheet.write_record(&header[..columns])?;
    for entry in study.entries() {
        entry.for_each_original(|id, _, finding, records| {
            let about = [
                as_name(&entry.name),
                as_name(id),
                as_name(&finding.label.id),
                as_name(&cell(finding.rule())),
                cell(finding.label.class),
            ];
            let evidence = as_text(&finding.evidence.to_string());
            for (record, repeat) in records.iter().zip(1u32..) {
                let verdict = record.and_then(Record::verdict);
                let error = match record {
                    None => Some("missing".into()),
                    Some(record) => record.failure().map(|failure| serde_json::json!(failure.kind)),
                };
                let answer = row![
                    repeat,
                    cell(verdict.map(|verdict| verdict.class)),
                    cell(verdict.and_then(|verdict| verdict.confidence)),
                    cell(verdict.and_then(|verdict| verdict.priority)),
                    cell(record.and_then(Record::probabilities).map(|odds| odds.fp)),
                    cell(error.as_ref().and_then(serde_json::Value::as_str)),
                    as_text(&cell(record.map_or(Some("not answered yet"), Record::words))),
                    evidence,
                ];
                sheet.write_record(about.iter().chain(&answer).take(columns))?;
            }
            Ok(())
        })?;
    }
    Ok(sheet.flush()?)
}

pub fn write_runs(study: &Study, out: &mut dyn Write) -> Result<()> {
    let mut sheet = sheet::writer(out)?;
    let about = row![
        "leaderboard",
        "suite",
        "rank",
        "run",
        "path",
        "tier",
        "complete",
        "findings_per_hour",
        "joules_per_finding",
        "energy_covers",
        "cost_per_1000",
        "cost_covers",
        "file_bytes"
    ];
    let metrics = Key::ALL.into_iter().flat_map(|key| {
        ["", "_low", "_high", "_weighted"].map(|end| format!("{}{end}", key.key()))
    });
    let profiles = study
        .entries()
        .take(1)
        .flat_map(|entry| &entry.profiles)
        .map(|profile| as_text(&profile.profile));
    sheet.write_record(about.into_iter().chain(metrics).chain(profiles))?;
    for (board, number) in study.boards.iter().zip(1u32..) {
        for entry in &board.runs {
            let (energy, cost) = (
                entry.speed().and_then(|speed| speed.energy.as_ref()),
                entry.speed().and_then(|speed| speed.cost.as_ref()),
            );
            let about = row![
                number,
                as_name(&board.suite),
                entry.rank,
                as_name(&entry.name),
                as_name(&entry.path),
                cell(entry.tier.map(|tier| tier.name())),
                entry.summary.complete,
                cell(entry.findings_per_hour()),
                cell(energy.map(|energy| energy.joules_per_finding)),
                cell(energy.map(|energy| as_text(&energy.covers))),
                cell(cost.map(|cost| cost.per_1000_findings)),
                cell(cost.map(|cost| as_text(&cost.covers))),
                cell(entry.file_bytes()),
            ];
            let metrics = Key::ALL
                .into_iter()
                .map(|key| entry.summary.scores.metric(key))
                .flat_map(|metric| {
                    [
                        metric.value,
                        metric.low,
                        metric.high,
                        metric.weighted.and_then(|weighted| weighted.value),
                    ]
                    .map(cell)
                });
            sheet.write_record(
                about
                    .into_iter()
                    .chain(metrics)
                    .chain(entry.profiles.iter().map(|profile| profile.standing.name().to_owned())),
            )?;
        }
    }
    Ok(sheet.flush()?)
}

pub fn write_reports(study: &Study, with_evidence: bool, out: &mut dyn Write) -> Result<()> {
    let mut sheet = sheet::writer(out)?;
    let header = [
        "config",
        "task",
        "type",
        "file",
        "line",
        "severity",
        "recurrence",
        "repetitions",
        "standing",
        "description",
        "baseline",
        "fingerprint",
    ];
    let is_kept = header.map(|name| with_evidence || name != "description");
    let kept = |cells: Vec<String>| {
        cells.into_iter().zip(is_kept).filter_map(|(cell, is_kept)| is_kept.then_some(cell))
    };
    sheet.write_record(kept(header.map(String::from).into()))?;
    for config in study.audits.iter().flat_map(|audits| &audits.configs) {
        for each in &config.reports {
            let Report { kind, place, severity, description, .. } = &each.report;
            let row = row![
                as_name(&config.name),
                as_name(&each.task),
                as_text(kind),
                as_name(&place.file),
                cell(place.line),
                as_text(severity),
                each.recurrence,
                config.effort.repetitions,
                as_text(&each.standing()),
                as_text(description),
                each.novelty(),
                each.fingerprint.as_deref().unwrap_or_default()
            ];
            sheet.write_record(kept(row))?;
        }
    }
    Ok(sheet.flush()?)
}

pub fn write_configs(study: &Study, out: &mut dyn Write) -> Result<()> {
    let mut sheet = sheet::writer(out)?;
    let scores = ["", "_by_location"].into_iter().flat_map(|mode| {
        ["f1", "f1_stdev", "precision", "recall"].map(|key| format!("{key}{mode}"))
    });
    sheet.write_record(
        row!["suite", "rank", "config", "audits", "failed", "cut_off", "tokens", "seconds", "cost"]
            .into_iter()
            .chain(scores),
    )?;
    for (audits, config) in study
        .audits
        .iter()
        .flat_map(|audits| audits.configs.iter().map(move |config| (audits, config)))
    {
        let (effort, figures) =
            (&config.effort, config.scores.as_ref().map(|scores| &scores.figures));
        let about = row![
            as_name(&audits.suite),
            config.rank,
            as_name(&config.name),
            effort.audits,
            effort.failed,
            effort.cut_off,
            cell(effort.usage.tokens),
            cell(effort.usage.seconds),
            cell(effort.usage.cost)
        ];
        let headlines = [
            figures.map(|both| both.by_type.headline),
            figures.map(|both| both.by_location.headline),
        ];
        let scores = headlines.into_iter().flat_map(|each| {
            each.map_or([None; 4], |each| {
                [Some(each.f1), Some(each.f1_stdev), each.precision, each.recall]
            })
            .map(cell)
        });
        sheet.write_record(about.into_iter().chain(scores))?;
    }
    Ok(sheet.flush()?)
}

/// Another program joins on these ids, so they are guarded against formulas and nothing else.
pub fn write_decisions(decisions: &[Decision], out: &mut dyn Write) -> std::io::Result<()> {
    let columns = "id alert_id time host rule action why verdict probabilities.TP probabilities.Inc probabilities.FP reason policy_sha256";
    let mut sheet = sheet::writer(out)?;
    sheet.write_record(
        columns.split(' ').map(|name| name.replace("probabilities.", "p_").to_lowercase()),
    )?;
    for decision in decisions.iter().map(|decision| serde_json::json!(decision)) {
        let value =
            |name: &str| scalar_text(name.split('.').fold(&decision, |value, key| &value[key]));
        sheet.write_record(
            columns.split(' ').map(|name| as_text(&value(name).unwrap_or_default())),
        )?;
    }
    sheet.flush()
}
