//! Writes what `calibrate` prints.

use serde::Serialize;
use serde_json::json;

use super::{
    Printable,
    policy::{unplaced_in_words, what_closes},
    replay::no_pattern_in_words,
};
use crate::{
    policy::{Calibrated, Draft, Policy, Renewal},
    precedent::Replay,
    record::StoredRun,
    render::{Page, row},
    score::{Calibration, OperatingPoint, Promise},
    text::{at_most, counted, decimal, rounded},
};

pub const ASSUMPTIONS: [&str; 4] = [
    "The labels are right, and later threats are drawn like the labelled ones. A new kind of attack, or a new way to fool the model, is outside the promise.",
    "Threats are counted in cases, which are independent. Threats that follow each other on one host are one, and so are those that the answerer sees as one text. A case is missed if any of its threats is closed, or has no answer of its own.",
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
            unplaced,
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
                "With {name}, close a finding with the verdict FP when P(FP), its probability of being harmless, is {threshold} or more. \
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
            _ if self.fixed_threshold.is_some() && loosest.is_some() => "The bound does not hold at that --threshold, or it closes nothing there. Leave it out to have one chosen.".to_owned(),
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
                "finding has no rule, and closes only by a precedent: name its field with --rule-field",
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
        if *unplaced > 0 {
            advice += &format!(" {}", unplaced_in_words(*unplaced));
        }
        if self.twins > 0 {
            advice += &format!(
                " A threat also counts as closed where a copy of it closes that has an order to the model or harmless words added ({} tried).",
                self.twins
            );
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

    fn write(&self, page: &mut Page) {
        let best = &self.best;
        page.paragraph(&best.sentence(&format!("{} in {}", best.model, best.path)));
        write_table(
            page,
            std::iter::once(best).chain(&self.others).map(|run| (run.path.as_str(), run)),
        );
        if best.calibration.certified.is_some() {
            page.list("It assumes", &self.assumptions.map(String::from));
        }
    }
}

/// Why no policy is made.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    NoPattern,
    ThreatsClosed,
    NoCertificate,
}

/// What `calibrate` made of a run.
pub struct Making {
    path: String,
    model: String,
    /// How many of the run's patterns close.
    patterns: usize,
    /// The calibrations, where a certificate was asked for.
    candidates: Option<Candidates>,
    /// There is a policy wherever one could be tried, even if it is refused.
    pub policy: Option<Policy>,
    pub refusal: Option<Refusal>,
    /// Whether a run with no pattern has the labels and answers for a certificate.
    pub could_be_certified: bool,
    /// How the policy differs from the one in its file.
    pub renewal: Option<Renewal>,
}

impl Making {
    pub fn new(
        run: &StoredRun,
        policy: Policy,
        candidates: Option<Candidates>,
        refusal: Option<Refusal>,
    ) -> Self {
        let path = run.path.display().to_string();
        Self {
            path,
            model: policy.model.clone(),
            patterns: policy.closing_patterns(),
            candidates,
            policy: Some(policy),
            refusal,
            could_be_certified: false,
            renewal: None,
        }
    }

    pub fn refused(draft: &Draft, candidates: Candidates) -> Self {
        Self {
            path: candidates.best.path.clone(),
            model: candidates.best.model.clone(),
            patterns: draft.policy.closing_patterns(),
            candidates: Some(candidates),
            policy: None,
            refusal: Some(Refusal::NoCertificate),
            could_be_certified: false,
            renewal: None,
        }
    }

    fn replay(&self) -> Option<&Replay> {
        self.policy.as_ref()?.replay.as_ref()
    }

    fn write_policy(&self, page: &mut Page, policy: &Policy) {
        let patterns = counted(self.patterns, "pattern");
        let rule = what_closes(policy.closes_unfamiliar, policy.threshold);
        let mut sentences = vec![format!(
            "The policy for {} in {} closes {rule}. It has {patterns}.",
            self.model, self.path
        )];
        sentences.extend(policy.replay.as_ref().map(Replay::in_words));
        if policy.closes_unfamiliar {
            sentences.push(match policy.certificate.as_ref().map_or(0, |certificate| certificate.twins) {
                0 => "airgauge cannot ask this answerer itself, so it was not tried on findings written to fool it.".to_owned(),
                twins => format!("Its certificate also holds on {twins} copies of the threats, with an order to the model or harmless words added."),
            });
        }
        page.paragraph(&sentences.join(" "));
        if let Some(replay) = &policy.replay {
            replay.write(page);
        }
    }
}

impl Printable for Making {
    fn to_text(&self) -> String {
        let mut page = Page::default();
        if let Some(candidates) = &self.candidates {
            candidates.write(&mut page);
        }
        match (&self.policy, self.refusal) {
            (_, Some(Refusal::NoPattern)) => page.paragraph(&format!("No policy is made of {}. {}", self.path, no_pattern_in_words())),
            (Some(policy), None) => {
                self.write_policy(&mut page, policy);
                page.paragraph(&policy.limits_in_words().join(" "));
                if let Some(renewal) = &self.renewal {
                    renewal.write(&mut page);
                }
            }
            (Some(policy), Some(_)) => {
                self.write_policy(&mut page, policy);
                let missed = self.replay().map_or(0, |replay| replay.total().threats_closed.len());
                page.paragraph(&format!(
                    "No policy is made, since its replay closed {}. Their own patterns close no more, but others \
                     may hide a threat in the same way. Keep such findings open with --never-close, or accept that with \
                     --accept-misses {missed}.",
                    counted(missed, "threat")
                ));
            }
            (None, _) if self.patterns > 0 => page.paragraph(&format!(
                "The run has {} that people have closed before. A policy for those alone needs no certificate: leave \
                 out --close-unfamiliar, --max-miss, --confidence and --candidates.",
                counted(self.patterns, "pattern")
            )),
            (None, _) => {}
        }
        if self.could_be_certified {
            page.paragraph("Its labels are enough to try for a certificate, with which findings close without a precedent. Give --close-unfamiliar for that.");
        }
        page.into_text()
    }

    fn to_json(&self) -> impl Serialize {
        let mut all = json!({"model": self.model, "path": self.path});
        if let Some(candidates) = &self.candidates {
            all = json!(candidates);
        }
        all["patterns"] = self.patterns.into();
        all["replay"] = json!(self.replay());
        all["expires"] = json!(self.policy.as_ref().map(|policy| &policy.expires));
        all["renewal"] = json!(self.renewal);
        all["refusal"] = json!(self.refusal);
        all
    }
}
