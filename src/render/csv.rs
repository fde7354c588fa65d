//! A study as CSV.

use std::io::Write;

use anyhow::Result;

use super::{
    kept, row,
    sheet::{self, as_name, as_text},
};
use crate::{
    analysis::{Study, machines::Machine},
    policy::Decision,
    project::Report,
    read::scalar_text,
    record::{Record, Settings, benchmark::Figure},
    score::Key,
};

/// A spreadsheet that saves one takes its quotes away.
pub fn starts_ours(text: &str) -> bool {
    let starts = [
        r#""run","id","judged_as""#,
        r#""leaderboard","suite""#,
        r#""config","task""#,
        r#""suite","rank""#,
        r#""benchmark","hardware""#,
    ];
    starts.iter().any(|start| text.starts_with(start))
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn write_machines(study: &Study, out: &mut dyn Write) -> Result<()> {
    let mut sheet = sheet::writer(out)?;
    for (place, Machine { file, benchmark, need, .. }) in study.machines.machines.iter().enumerate()
    {
        let (measured, cost) = (&benchmark.measured, benchmark.cost.as_ref());
        let (backlog, settings) = (&measured.backlog, benchmark.identity.settings());
        let value = |figure: Option<Figure>| cell(figure.map(|figure| figure.value));
        let columns = [
            ("benchmark", as_name(file)),
            ("hardware", as_text(&benchmark.kind_of_hardware())),
            ("tier", benchmark.tier.name().to_owned()),
            ("model", as_name(&benchmark.model.name)),
            ("suite", as_name(&benchmark.suite)),
            (
                "mode",
                cell(
                    settings
                        .and_then(Settings::triage)
                        .and_then(|own| scalar_text(&serde_json::json!(own.mode))),
                ),
            ),
            ("tokens_per_finding", measured.tokens_per_finding.to_string()),
            ("failed", measured.failed.to_string()),
            ("parallel", backlog.parallel.to_string()),
            ("findings_per_hour", backlog.findings_per_hour.value.to_string()),
            ("findings_per_hour_low", cell(backlog.findings_per_hour.low)),
            ("findings_per_hour_high", cell(backlog.findings_per_hour.high)),
            ("prefill_tokens_per_s", value(backlog.prefill_tokens_per_s)),
            ("decode_tokens_per_s", value(backlog.decode_tokens_per_s)),
            (
                "live_findings_per_hour",
                value(measured.live.as_ref().map(|live| live.findings_per_hour)),
            ),
            ("live_limit_s", measured.p95_limit_s.to_string()),
            ("single_verdict_p50_s", value(measured.single.time_to_verdict_s.p50)),
            ("single_verdict_p95_s", value(measured.single.time_to_verdict_s.p95)),
            ("peak_memory_bytes", cell(backlog.peak_memory_bytes)),
            ("gpu_memory_bytes", cell(backlog.gpu_memory_bytes)),
            (
                "joules_per_finding",
                cell(benchmark.energy.as_ref().map(|energy| energy.joules_per_finding)),
            ),
            ("cost_per_1000", cell(cost.map(|cost| cost.per_1000_findings))),
            ("cost_covers", cell(cost.map(|cost| as_text(&cost.covers)))),
            ("machines_needed", cell(need.as_ref().map(|sizing| sizing.machines))),
            (
                "cost_per_1000_at_need",
                cell(need.as_ref().and_then(|sizing| sizing.cost_per_1000_findings)),
            ),
        ];
        if place == 0 {
            sheet.write_record(columns.iter().map(|(name, _)| name))?;
        }
        sheet.write_record(columns.iter().map(|(_, value)| value))?;
    }
    Ok(sheet.flush()?)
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
        "p_tp",
        "p_inc",
        "outside_mass",
    ];
    let is_kept = header.map(|name| with_evidence || !["reason", "evidence"].contains(&name));
    sheet.write_record(kept(header, &is_kept))?;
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
                    cell(record.and_then(Record::probabilities).map(|odds| odds.tp)),
                    cell(record.and_then(Record::probabilities).map(|odds| odds.inc)),
                    cell(verdict.and_then(|verdict| verdict.outside_mass)),
                ];
                sheet.write_record(kept(about.iter().chain(&answer), &is_kept))?;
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
    sheet.write_record(about.into_iter().chain(metrics).chain(profiles).chain(row![
        "quantization",
        "bits_per_weight",
        "imatrix_sha256",
        "baseline",
        "flips",
        "flip_rate",
        "kl_mean",
        "kl_p99"
    ]))?;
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
            let weights = entry.model().weights();
            let compared =
                study.damage.iter().filter(|damage| damage.board + 1 == number as usize).find_map(
                    |damage| {
                        Some((
                            &damage.baseline,
                            &damage.runs.iter().find(|run| run.file.rank == entry.rank)?.drift,
                        ))
                    },
                );
            let drift = compared.map(|(_, drift)| drift);
            let ladder = [
                cell(weights.map(|weights| as_text(&weights.quantization))),
                cell(weights.map(|weights| weights.bits_per_weight)),
                cell(weights.and_then(|weights| weights.imatrix_sha256.as_deref().map(as_text))),
                cell(compared.map(|(baseline, _)| as_name(&baseline.name))),
                cell(drift.map(|drift| drift.flipped)),
                cell(drift.and_then(|drift| drift.flip_rate.value)),
                cell(drift.and_then(|drift| drift.kl?.mean)),
                cell(drift.and_then(|drift| drift.kl?.p99)),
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
                    .chain(entry.profiles.iter().map(|profile| profile.standing.name().to_owned()))
                    .chain(ladder),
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
    sheet.write_record(kept(header, &is_kept))?;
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
            sheet.write_record(kept(row, &is_kept))?;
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
