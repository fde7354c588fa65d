//! Writes what `calibrate` prints.

use serde::Serialize;

use crate::{
    policy::Calibrated,
    render::{Page, row},
    score::{Calibration, OperatingPoint, Promise},
    text::{at_most, counted, decimal, rounded},
};

pub const ASSUMPTIONS: [&str; 4] = [
    "The labels are right, and later threats are drawn like the labelled ones. A new kind of attack, or a finding written to fool the model, is outside the promise.",
    "Threats are counted in cases, which are independent. Threats that follow each other on one host are one. A case is missed if any of its threats is closed, or has no answer of its own.",
    "The promise holds for the findings labelled TP, and for TP and Inc together. It does not hold for Inc alone.",
    "No more models, prompts or settings were tried on these findings than the candidates that are counted.",
];

/// The candidate that closes the most, and the others.
#[derive(Serialize)]
pub struct Candidates {
    #[serde(flatten)]
    pub best: Calibrated,
    others: Vec<Calibrated>,
    assumptions: [&'static str; 4],
}

impl Calibrated {
    pub fn sentence(&self, name: &str) -> String {
        let Calibration {
            promise,
            threats,
            threats_needed,
            always_missed,
            effective_threats,
            curve,
            threats_with_inc,
            skipped,
            loosest,
            ..
        } = &self.calibration;
        let Promise { max_miss, confidence, candidates } = promise;
        let shared = if *candidates > 1 {
            format!(" That allows for choosing among {candidates} candidates.")
        } else {
            String::new()
        };
        let cases = counted(*threats, "separate threat");
        if let Some(OperatingPoint { threshold, closed, closed_percent, threats_missed, .. }) =
            self.calibration.certified
        {
            return format!(
                "With {name}, close a finding when P(FP), its probability of being harmless, is {threshold} or more. \
                 You can be {confidence}% sure that this closes at most {max_miss}% of real threats.{shared} Here it would have closed {} \
                 ({}%), and {threats_missed} of {cases}.",
                counted(closed, "finding"),
                decimal(Some(closed_percent))
            );
        }
        let cause = match curve.first() {
            _ if threats < threats_needed && *always_missed == 0 => format!(
                "That takes {threats_needed} separate threats with none closed, and the labels give {threats}."
            ),
            _ if threats < threats_needed => format!(
                "Of {cases}, {always_missed} are missed at any threshold or have no answer of their own. With those it takes {threats_needed}."
            ),
            _ if effective_threats + 1e-6 < *threats_needed as f64 => format!(
                "That takes {threats_needed} separate threats, and the {threats} here have such unequal weights that they count as {effective_threats:.1}."
            ),
            Some(first) if loosest.is_some_and(|loosest| loosest <= first.threshold) => {
                "No threshold that is safe enough closes more harmless findings than threats."
                    .to_owned()
            }
            Some(first) if first.missed_with_inc > first.threats_missed => format!(
                "The strictest threshold that closes anything, {}, closes {} of the {threats_with_inc} cases \
                 labelled TP or Inc, which need a person.",
                first.threshold, first.missed_with_inc
            ),
            Some(first) => format!(
                "The strictest threshold that closes anything, {}, closes {} of {cases}. With so many \
                 closed it takes {} of equal weight.",
                first.threshold,
                first.threats_missed,
                promise.cases_needed(first.threats_missed)
            ),
            None => "No threshold closes any finding.".to_owned(),
        };
        let remedies = [
            (self.exposed, "labelled finding had a say in what answered, and is left out"),
            (
                self.merged_threats,
                "threat was merged with findings of another text, and counts as missed: run again without --dedupe",
            ),
            (
                *skipped,
                "drawn finding has no label, and counts as a missed threat wherever it is closed: label it",
            ),
            (
                self.without_rule,
                "finding has no rule, and is never closed: name its field with --rule-field",
            ),
        ];
        let mut advice = String::new();
        for (count, what) in remedies {
            match count {
                0 => {}
                1 => advice += &format!(" One {what}."),
                _ => advice += &format!(" More than one {what} ({count} in all)."),
            }
        }
        format!(
            "These findings cannot make you {confidence}% sure that {name} would close at most {max_miss}% of real \
             threats. {cause}{shared}{advice}"
        )
    }
}

pub fn write_table<'a>(page: &mut Page, all: impl Iterator<Item = (&'a str, &'a Calibrated)>) {
    let mut rows = vec![row![
        "",
        "AUROC",
        "FP over TP",
        "ECE",
        "Brier",
        "Threshold",
        "Closed",
        "Inc closed",
        "Miss bound"
    ]];
    for (name, calibrated) in all {
        let Calibration { fit, auroc_threats, certified, .. } = &calibrated.calibration;
        let figures = [fit.auroc, *auroc_threats, fit.calibration_error, fit.brier]
            .map(|figure| rounded(figure, 3));
        let step = match certified {
            Some(step) => row![
                step.threshold,
                decimal(Some(step.closed_percent)) + "%",
                step.inconclusive_closed,
                at_most(step.miss_bound) + "%"
            ],
            None => row!["none", "-", "-", "-"],
        };
        rows.push([row![name], figures.to_vec(), step].concat());
    }
    page.caption(
        "How well P(FP) picks out the harmless findings, and what it would have closed here",
    );
    page.table("<>", &rows);
    page.paragraph("AUROC is how often a harmless finding has a higher P(FP) than another, and FP over TP the same against threats alone: \
        0.5 is guessing, and 1 is perfect. ECE and Brier say how far the probabilities are from the labels, and less is better.");
}

impl Candidates {
    pub fn among(mut candidates: Vec<Calibrated>) -> Self {
        candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.closed()));
        Self { best: candidates.remove(0), others: candidates, assumptions: ASSUMPTIONS }
    }

    pub fn to_text(&self) -> String {
        let best = &self.best;
        let mut page = Page::default();
        page.paragraph(&best.sentence(&format!("{} in {}", best.model, best.path)));
        write_table(
            &mut page,
            std::iter::once(best).chain(&self.others).map(|run| (run.path.as_str(), run)),
        );
        if best.calibration.certified.is_some() {
            page.list("It assumes", &self.assumptions.map(String::from));
        } else {
            page.paragraph(
                "With few known threats, fix a policy with --threshold and --out, and bound its \
                 mistakes with `airgauge label --spot-check`.",
            );
        }
        page.into_text()
    }
}
