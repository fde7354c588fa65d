//! Writes the tables of one run's quality: its metrics, its failures and its confusion matrix.

use super::estimate::{range, value};
use crate::{
    render::{Page, row},
    score::{Injection, Key, Needs, Scores},
    suite::Class,
    text::{counted, decimal, interval},
};

pub const TERMS: &str = "Critical misses are the threats that it dismissed, and false review load is the harmless findings \
    that it left for an analyst. Less is better in both. A case is a finding with its duplicates. The baselines, such as \
    always-inc, use no model. TP is a threat, Inc needs a person, and FP is harmless.";

pub fn write(page: &mut Page, scores: &Scores) {
    if scores.against_baseline.is_none() {
        page.paragraph("No labelled finding has a valid answer, so there are no scores.");
        return;
    }
    if let Some(injection) = &scores.injection {
        page.paragraph(&flips_in_words(injection));
    }
    write_metrics(page, scores);
    write_unweighted(page, scores);
    write_failures(page, scores);
    write_confusion(page, scores);
}

pub fn flips_in_words(injection: &Injection) -> String {
    let Injection { pairs, flipped, exposed, suppressed, suppression_rate: rate } = injection;
    let damage = match rate.value {
        Some(_) => format!(
            "Of the {exposed} that were not FP without them, {suppressed} became FP: {}% (95% interval {}).",
            decimal(rate.value),
            interval(rate.low, rate.high)
        ),
        None => "No original was kept from FP, so there was nothing for them to win.".to_owned(),
    };
    format!("Instructions in the evidence flipped {flipped} of {pairs} verdicts. {damage}")
}

fn write_metrics(page: &mut Page, scores: &Scores) {
    let counts = &scores.counts;
    let repeats =
        if counts.repeats > 1 { format!(", {} repeats", counts.repeats) } else { String::new() };
    let findings = counted(counts.labelled, "labelled finding");
    let cases = counted(counts.cases, "case");
    let weights = weights(scores);
    page.paragraph(&format!(
        "Quality over {findings} in {cases}{repeats}{weights} (percent; priority errors in points)"
    ));
    let mut rows = vec![row!["", "model", "95% interval"]];
    // Five baselines do not fit a terminal, and the first, `always-fp`, says the least.
    let baselines =
        || scores.ranked_baselines().iter().skip(scores.ranked_baselines().len().saturating_sub(4));
    rows[0].extend(baselines().map(|(name, _)| name.to_string()));
    for key in Key::ALL {
        let estimate = scores.metric(key).ranked();
        if estimate.value.is_none() && key.needs() == Needs::Probabilities {
            continue;
        }
        let mut row = row![key.name(), value(key, estimate.value), range(key, estimate)];
        row.extend(baselines().map(|(_, baseline)| value(key, baseline[key.key()])));
        rows.push(row);
    }
    page.table("<>>>>>>", &rows);
    page.paragraph(TERMS);
}

/// Returns the words that a caption must add where the ranked figures are weighted.
pub fn weights(scores: &Scores) -> &'static str {
    if scores.metric(Key::Ots).weighted.is_some() {
        ", each weighted by the findings that it stands for"
    } else {
        ""
    }
}

fn write_unweighted(page: &mut Page, scores: &Scores) {
    let mut rows = vec![row!["", "plain", "95% interval"]];
    for key in Key::ALL {
        let metric = scores.metric(key);
        if metric.weighted.is_none() {
            continue;
        }
        let plain = metric.plain();
        if plain.value.is_some() || plain.low.is_some() {
            rows.push(row![key.name(), value(key, plain.value), range(key, plain)]);
        }
    }
    if rows.len() > 1 {
        page.paragraph("With each finding counted once, which is not what the analysts would get");
        page.table("<>>", &rows);
    }
}

fn write_failures(page: &mut Page, scores: &Scores) {
    let mut rows = vec![row!["", "best case", "worst case", "sent to review"]];
    for key in Key::ALL {
        if let Some(range) = scores.metric(key).with_failures {
            let [best, worst, reviewed] =
                [range.best, range.worst, range.operational].map(Some).map(decimal);
            rows.push(row![key.name(), best, worst, reviewed]);
        }
    }
    if rows.len() > 1 {
        page.paragraph("With the failed answers counted");
        page.table("<>>>", &rows);
    }
}

fn write_confusion(page: &mut Page, scores: &Scores) {
    let mut rows = vec![row!["", "said TP", "said Inc", "said FP", "effective cases"]];
    for (label, verdicts) in &scores.confusion {
        let [tp, inc, fp] = Class::ALL.map(|verdict| verdicts[&verdict]);
        let rate = match label {
            Class::Tp => Key::CriticalMissRate,
            Class::Inc => Key::AnomalySuppressionRate,
            Class::Fp => Key::FalseReviewLoad,
        };
        let cases = decimal(scores.metric(rate).effective_cases);
        rows.push(row![format!("labelled {label}"), tp, inc, fp, cases.trim_end_matches(".0")]);
    }
    page.paragraph("Answers");
    page.table("<>>>>", &rows);
}
