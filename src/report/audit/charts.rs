//! Makes the charts of audits. They show F1 by location, which is the stricter mode.

use crate::{
    analysis::{
        audit::{AuditSummary, Config},
        audit_series::Track,
    },
    render::chart::{Axis, Bars, Chart, Curve, Mark, Plot, exactly, pareto_front},
    score::audit::Figures,
};

pub fn all(summary: &AuditSummary) -> Vec<Chart> {
    let mut charts = vec![
        f1_against(summary, "deviation", "Deviation of F1 over the repetitions", |config| {
            let deviation = config.scores.as_ref()?.figures.by_location.headline.f1_stdev;
            (config.effort.repetitions > 1).then_some(deviation)
        }),
        f1_against(summary, "cost", "Cost of an audit", |config| config.effort.usage.cost),
        f1_against(summary, "time", "Seconds for an audit", |config| config.effort.usage.seconds),
        f1_against(summary, "tokens", "Tokens for an audit", |config| config.effort.usage.tokens),
    ];
    let histograms = [
        histogram(summary, "How often a matched report recurs", |figures| {
            &figures.matched_histogram
        }),
        histogram(summary, "How often an unmatched report recurs", |figures| {
            &figures.unmatched_histogram
        }),
    ];
    charts.extend(histograms.into_iter().flatten());
    charts
}

/// Plots each model as a point, and each scanner as a level.
fn f1_against(
    summary: &AuditSummary,
    name: &str,
    unit: &str,
    amount: fn(&Config) -> Option<f64>,
) -> Chart {
    let mut marks = Vec::new();
    let mut levels = Vec::new();
    for config in &summary.configs {
        let Some(f1) = config.f1_interval.as_ref().map(|both| both.by_location) else { continue };
        if config.track == Track::Sast {
            if let Some(value) = f1.value {
                levels.push((config.name.clone(), value));
            }
        } else if let Some(amount) = amount(config) {
            marks.push(Mark {
                name: config.name.clone(),
                number: Some(config.rank),
                tier: config.run.as_ref().and_then(|run| run.tier),
                x: exactly(Some(amount)),
                y: f1,
            });
        }
    }
    let is_mixed = name == "cost" && costs_cover_different_things(summary);
    let note = if marks.is_empty() {
        format!("No model has a figure for its {name}.")
    } else if is_mixed {
        "These costs cover different things, and cannot be ranked.".to_owned()
    } else {
        String::new()
    };
    let points =
        pareto_front(marks.iter().filter_map(|mark| mark.x.value.zip(mark.y.value)), (-1.0, 1.0));
    let mut curves = Vec::new();
    if points.len() > 1 && !is_mixed {
        curves.push(Curve { name: "Pareto front".to_owned(), points });
    }
    let plot = Plot {
        x: Axis::fitted(unit),
        y: Axis::fixed("F1 by location, %", 0.0, 100.0),
        curves,
        levels,
        marks,
        ..Plot::default()
    };
    Chart::plot(&format!("F1 against {name}"), &note, plot)
}

fn costs_cover_different_things(summary: &AuditSummary) -> bool {
    let speeds = summary.configs.iter().flat_map(|config| &config.run).flat_map(|run| &run.speed);
    let mut covers = Vec::from_iter(speeds.filter_map(|speed| speed.cost_covers.as_ref()));
    covers.dedup();
    covers.len() > 1
}

/// Charts in how many repetitions reports come up. Returns `None` where no model has repetitions.
fn histogram(
    summary: &AuditSummary,
    title: &str,
    counts: fn(&Figures) -> &Vec<usize>,
) -> Option<Chart> {
    let mut rows = Vec::new();
    for (config, scores) in summary.scored() {
        let repetitions = config.effort.repetitions;
        if config.track == Track::Sast || repetitions <= 1 {
            continue;
        }
        for (count, times) in counts(&scores.figures.by_location).iter().zip(1usize..) {
            let name = format!("in {times} of {repetitions}: {}. {}", config.rank, config.name);
            rows.push((name, vec![*count as f64]));
        }
    }
    if rows.is_empty() {
        return None;
    }
    let bars =
        Bars { unit: "Distinct reports".to_owned(), series: vec!["Reports".to_owned()], rows };
    Some(Chart::bars(title, "By location.", bars))
}
