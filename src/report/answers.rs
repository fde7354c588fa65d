//! Answers a reader's first questions in plain words: what a run does, and whether to trust it.

use super::replay::no_pattern_in_words;
use crate::{
    analysis::Summary,
    precedent::Replay,
    record::RunFacts,
    score::{Comparison, Estimate, Key, Standing},
    suite::Class::{self, Fp, Inc, Tp},
    text::{counted, decimal, interval},
};

pub const IS_IT_REAL: &str = "Is the difference real?";
pub const CAN_IT_CLOSE: &str = "Can it be trusted to close findings?";

pub const THE_SCORE: &str = "The score, called balanced OTS, gives points for right verdicts and takes most away \
    for a dismissed threat. Higher is better, and 100 is perfect. A range is a 95% interval: on many more findings \
    like these, the figure would very likely lie within it.";

/// Words the size of a lead or a deficit, such as `by 5.0 points (range 1.0 to 9.0)`.
pub fn by_points(Estimate { value, low, high }: Estimate) -> String {
    let is_behind = value.is_some_and(|value| value < 0.0);
    let (low, high) =
        if is_behind { (high.map(|end| -end), low.map(|end| -end)) } else { (low, high) };
    format!("by {} points{}", decimal(value.map(f64::abs)), range(low, high))
}

fn range(low: Option<f64>, high: Option<f64>) -> String {
    if low.is_some() { format!(" (range {})", interval(low, high)) } else { String::new() }
}

fn what_a_baseline_does(name: &str) -> &'static str {
    match name {
        "always-tp" => "escalates everything",
        "always-inc" => "sends everything to an analyst",
        "always-fp" => "dismisses everything",
        "trust-scanner" => "goes by the detector's own severity",
        _ => "repeats what other alerts of the same rule were labelled",
    }
}

impl RunFacts {
    /// Returns a sentence on each field that nearly gives the label.
    pub fn leaks(&self) -> impl Iterator<Item = String> {
        self.leaks.iter().map(super::intake::leak_in_brief)
    }
}

impl Summary {
    /// Counts the answers that gave one of `verdicts` to a finding with this label.
    fn count_answers(&self, label: Class, verdicts: &[Class]) -> usize {
        let row = self.scores.confusion.get(&label);
        verdicts.iter().filter_map(|verdict| row?.get(verdict)).sum()
    }

    /// Says what `subject` did with the threats and with the harmless findings, and what it scored.
    pub fn behaviour(&self, subject: &str) -> String {
        let counts = &self.scores.counts;
        let [threats, harmless] = [Tp, Fp].map(|label| self.count_answers(label, &Class::ALL));
        let misses = match threats {
            0 => "met no known threat".to_owned(),
            _ => format!(
                "wrongly dismissed {} of {}",
                self.count_answers(Tp, &[Fp]),
                counted(threats, "real threat")
            ),
        };
        let mut opening = format!("{subject} {misses}");
        if harmless > 0 {
            opening += &format!(
                ", and left {} of {} for an analyst",
                self.count_answers(Fp, &[Tp, Inc]),
                counted(harmless, "harmless finding")
            );
        }
        if counts.repeats > 1 {
            opening += &format!(", counting each of the {} repeats", counts.repeats);
        }
        let mut sentences = vec![opening + "."];

        let weighted = self.weighted_errors();
        if self.complete && !weighted.is_empty() {
            sentences.push(format!(
                "With the duplicates or the unsampled findings that those stand for, that is about {}.",
                weighted.join(" and ")
            ));
        }
        if counts.labelled < counts.findings {
            sentences.push(format!(
                "Only {} of the {} findings have a label.",
                counts.labelled, counts.findings
            ));
        }
        if counts.failed > 0 {
            sentences.push(format!("It lacks {}.", counted(counts.failed, "answer")));
        }
        let score = self.scores.metric(Key::BalancedOts).ranked();
        if score.value.is_some() {
            sentences.push(format!(
                "Its score is {}{}.",
                decimal(score.value),
                range(score.low, score.high)
            ));
        }
        sentences.join(" ")
    }

    /// Words the dismissed threats and the harmless findings left for review, each among all the
    /// findings that the labelled ones stand for. The list is empty if the labels have no weights.
    fn weighted_errors(&self) -> Vec<String> {
        let Some(totals) = &self.weighted_totals else { return Vec::new() };
        let among_all = |key: Key, all: f64, noun: &str| {
            let percent = self.scores.metric(key).weighted?.value?;
            Some(format!("{:.0} of {all:.0} {noun}", percent * all / 100.0))
        };
        let misses = among_all(Key::CriticalMissRate, totals.threats, "threats");
        let load = among_all(Key::FalseReviewLoad, totals.harmless, "harmless findings");
        [misses, load].into_iter().flatten().collect()
    }

    fn met_only_harmless_findings(&self) -> bool {
        self.scores.confusion.keys().all(|label| *label == Fp)
    }

    pub fn beats_baseline(&self) -> bool {
        self.scores.against_baseline.is_some_and(|against| against.standing == Standing::Better)
    }

    pub fn against_baseline(&self, subject: &str) -> Option<String> {
        let Comparison { baseline, lead, standing } = self.scores.against_baseline?;
        if self.is_unfinished() {
            return Some("The run is unfinished, so it is compared with nothing yet. The command that began it resumes it.".to_owned());
        }
        if self.met_only_harmless_findings() {
            return Some("That is not known. With no labelled threat, nothing scores higher than dismissing everything.".to_owned());
        }
        let points = lead.value.unwrap_or(0.0);
        let has_failures = self.scores.counts.failed > 0;
        let rule = format!(
            "the best baseline, {baseline}, which uses no model and {}",
            what_a_baseline_does(baseline)
        );
        let by = by_points(lead);
        let claim = match standing {
            Standing::Better => format!("beats {rule}. It leads {by}"),
            Standing::Worse => format!("is worse than {rule}. It trails {by}"),
            _ if points.abs() < 1e-7 && !has_failures => {
                format!("does not beat {rule}. Their scores are equal")
            }
            _ if points < 0.0 && !has_failures => format!("does not beat {rule}. It trails {by}"),
            _ if points < 0.0 => format!("is not shown to beat {rule}. It trails {by}"),
            Standing::NotEstimable => format!(
                "is not shown to beat {rule}. It leads {by}, but the findings are too few or too alike to tell whether that is chance"
            ),
            _ => format!(
                "is not shown to beat {rule}. It leads {by}, which these findings do not confirm"
            ),
        };
        let failures = if has_failures { ", with failed answers sent to an analyst" } else { "" };
        Some(format!("{subject} {claim}{failures}."))
    }

    /// Says why the run must close nothing, whatever a threshold would allow, if there is a reason.
    pub fn bar_to_closing(&self) -> Option<&'static str> {
        if self.run.as_ref().is_some_and(|run| run.model.is_smoke_test()) {
            Some("No. This model is a smoke test, too small to rely on.")
        } else if self.is_unfinished() {
            Some("That is not known until the run is finished.")
        } else if self.count_answers(Tp, &Class::ALL) == 0 {
            Some("That is not known, since it answered no labelled threat.")
        } else if !self.representative {
            Some(
                "That is not known. The labelled findings are not known to be a random draw, so dismissed threats may hide among the rest.",
            )
        } else {
            None
        }
    }

    pub fn replay(&self) -> Option<&Replay> {
        self.run.as_ref()?.learning.as_ref()?.replay.as_ref()
    }

    fn trust_by(&self, replay: &Replay) -> String {
        let learning = self.run.as_ref().and_then(|run| run.learning.as_ref());
        let patterns = learning.and_then(|learning| learning.patterns).unwrap_or(0);
        let replayed = replay.in_words();
        if patterns == 0 {
            format!("Not yet. {}", no_pattern_in_words())
        } else if !replay.total().threats_closed.is_empty() {
            format!(
                "Not as it stands. A policy closes only what people have closed before. {replayed}"
            )
        } else {
            format!(
                "For what people have closed before, which is {}. {replayed} The command \"airgauge calibrate\" makes \
                 that policy from this run.",
                counted(patterns, "pattern")
            )
        }
    }

    /// Says whether the run can be trusted to close findings, when no threshold has been sought.
    pub fn trust(&self) -> String {
        if let Some(replay) = self.replay() {
            return self.trust_by(replay);
        }
        if let Some(reason) = self.bar_to_closing() {
            return reason.to_owned();
        }
        let mut answer = "Not on these figures alone.".to_owned();
        let worst_miss_rate = self.scores.metric(Key::CriticalMissRate).ranked().high;
        if self.complete && worst_miss_rate.is_some() {
            answer += &format!(
                " On more findings like these, it could dismiss up to {}% of the real threats.",
                decimal(worst_miss_rate)
            );
        }
        answer += " A policy therefore closes only what people have closed before.";
        answer
    }
}
