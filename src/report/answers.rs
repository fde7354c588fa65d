//! What a reader came for, in counts and plain words: what a run does, and whether to trust it.

use crate::{
    analysis::Summary,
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

/// Such as `by 5.0 points (range 1.0 to 9.0)`.
pub fn by_points(Estimate { value, low, high }: Estimate) -> String {
    let is_behind = value.is_some_and(|value| value < 0.0);
    let (low, high) =
        if is_behind { (high.map(|end| -end), low.map(|end| -end)) } else { (low, high) };
    format!("by {} points{}", decimal(value.map(f64::abs)), range(low, high))
}

fn range(low: Option<f64>, high: Option<f64>) -> String {
    low.map(|_| format!(" (range {})", interval(low, high))).unwrap_or_default()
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
    /// A sentence on each field that nearly gives the label.
    pub fn leaks(&self) -> impl Iterator<Item = String> {
        self.leaks.iter().map(super::intake::leak_in_brief)
    }
}

impl Summary {
    fn said(&self, label: Class, verdicts: &[Class]) -> usize {
        let row = self.scores.confusion.get(&label);
        verdicts.iter().filter_map(|verdict| row?.get(verdict)).sum()
    }

    /// What it did with the threats and with the harmless findings.
    pub fn behaviour(&self, subject: &str) -> String {
        let counts = &self.scores.counts;
        let [threats, harmless] = [Tp, Fp].map(|label| self.said(label, &Class::ALL));
        let misses = match threats {
            0 => "met no known threat".to_owned(),
            _ => format!(
                "wrongly dismissed {} of {}",
                self.said(Tp, &[Fp]),
                counted(threats, "real threat")
            ),
        };
        let load = (harmless > 0).then(|| {
            format!(
                ", and left {} of {} for an analyst",
                self.said(Fp, &[Tp, Inc]),
                counted(harmless, "harmless finding")
            )
        });
        let repeats = (counts.repeats > 1)
            .then(|| format!(", counting each of the {} repeats", counts.repeats));
        let mut sentences = vec![format!(
            "{subject} {misses}{}{}.",
            load.unwrap_or_default(),
            repeats.unwrap_or_default()
        )];

        let [misses, load] = [Key::CriticalMissRate, Key::FalseReviewLoad]
            .map(|key| self.scores.metric(key).weighted?.value);
        let among_all = |rate: Option<f64>, all: f64, what: &str| {
            Some(format!("{:.0} of {all:.0} {what}", rate? * all / 100.0))
        };
        let among_all = self.stands_for.map(|[threats, harmless]| {
            [among_all(misses, threats, "threats"), among_all(load, harmless, "harmless findings")]
        });
        let among_all = Vec::from_iter(among_all.into_iter().flatten().flatten());
        sentences.extend((self.complete && !among_all.is_empty()).then(|| {
            format!("With the duplicates or the unsampled findings that those stand for, that is about {}.", among_all.join(" and "))
        }));
        sentences.extend((counts.labelled < counts.findings).then(|| {
            format!("Only {} of the {} findings have a label.", counts.labelled, counts.findings)
        }));
        sentences.extend(
            (counts.failed > 0).then(|| format!("It lacks {}.", counted(counts.failed, "answer"))),
        );
        let score = self.scores.metric(Key::BalancedOts).ranked();

        sentences.extend(score.value.map(|_| {
            format!("Its score is {}{}.", decimal(score.value), range(score.low, score.high))
        }));
        sentences.join(" ")
    }

    pub fn beats_baseline(&self) -> bool {
        self.scores.against_baseline.is_some_and(|against| against.standing == Standing::Better)
    }

    pub fn against_baseline(&self, subject: &str) -> Option<String> {
        let Comparison { baseline, lead, standing } = self.scores.against_baseline?;
        if self.is_unfinished() {
            return Some("The run is unfinished, so it is compared with nothing yet. The command that began it resumes it.".to_owned());
        }
        let (points, has_failures) = (lead.value.unwrap_or(0.0), self.scores.counts.failed > 0);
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

    /// Why it must close nothing, whatever a threshold would say.
    pub fn bar_to_closing(&self) -> Option<&'static str> {
        match () {
            _ if self.run.as_ref().is_some_and(|run| run.model.is_smoke_test()) => {
                Some("No. This model is a smoke test, too small to rely on.")
            }
            _ if self.is_unfinished() => Some("That is not known until the run is finished."),
            _ if self.said(Tp, &Class::ALL) == 0 => {
                Some("That is not known, since it answered no labelled threat.")
            }
            _ if !self.representative => Some(
                "That is not known. The labelled findings are not known to be a random draw, so dismissed threats may hide among the rest.",
            ),
            _ => None,
        }
    }

    /// Where no threshold has been looked for.
    pub fn trust(&self) -> String {
        self.bar_to_closing().map(String::from).unwrap_or_else(|| {
            let worst =
                self.scores.metric(Key::CriticalMissRate).ranked().high.filter(|_| self.complete);
            let worst = worst.map(|high| {
                format!(
                    " On more findings like these, it could dismiss up to {}% of the real threats.",
                    decimal(Some(high))
                )
            });
                        let next = match self.scores.metric(Key::Brier).value {
                Some(_) => " The command \"airgauge calibrate\" finds whether its surest verdicts are safe to close.",
                None => " It does not say how sure it is of each class, so its safe verdicts cannot be picked out.",
            };
format!("Not on these figures alone.{}{next}", worst.unwrap_or_default())
        })
    }
}
