//! Writes the caveats that go with a set of scores.

use crate::{
    analysis::Summary,
    record::{FailureKind, Mode, RunFacts, Settings},
    score::{Confidences, Key, Scores},
    suite::Class,
    text::counted,
};

fn of_labels(scores: &Scores, is_random: bool, model_labelled: usize) -> Vec<String> {
    let counts = &scores.counts;
    let mut notes = Vec::new();
    if counts.failed > 0 {
        let failed = counted(counts.failed, "answer");
        notes.push(format!("{failed} failed or missing. None is taken for a verdict."));
    }
    if counts.labelled == 0 {
        return notes;
    }
    if counts.labelled < counts.findings {
        let shares = scores.label_coverage.iter().map(|(verdict, coverage)| {
            format!("{} of {} {verdict}", coverage.labelled, coverage.answers)
        });
        let has_ranges = scores.metrics.values().any(|metric| metric.with_unlabelled.is_some());
        let caution = match (is_random, has_ranges) {
            (true, false) => "They were drawn at random.",
            (true, true) => {
                "They were drawn at random, but some that were drawn were skipped. A rate that those \
                 could change is given as a range."
            }
            (false, _) => {
                "They are not known to be a random draw, and a missed threat hides among unlabelled FP \
                 verdicts. So a rate that the rest could change is given as a range, and the other \
                 figures describe the labelled findings only."
            }
        };
        let shares = shares.collect::<Vec<_>>().join(", ");
        notes.push(format!(
            "Only {} of {} findings have a label (by verdict: {shares}). {caution}",
            counts.labelled, counts.findings
        ));
    }
    let absent = Class::ALL.iter().filter(|class| !scores.confusion.contains_key(class));
    let absent: Vec<_> = absent.map(|class| class.name()).collect();
    if !absent.is_empty() {
        notes.push(format!(
            "No finding is labelled {}, so balanced OTS is the mean over the other labels. Do not \
             set it beside a three-class score.",
            absent.join(" or ")
        ));
    }
    if model_labelled > 0 {
        notes.push(format!(
            "{model_labelled} of the {} labelled findings are model-labelled.",
            counts.labelled
        ));
    }
    if (1..counts.scored).contains(&counts.priorities_compared) {
        notes.push(format!(
            "Priority errors cover the {} of {} scored answers where label and answer both give one.",
            counts.priorities_compared, counts.scored
        ));
    }
    notes
}

impl Summary {
    /// Returns what a reader must know before trusting the figures.
    pub(super) fn notes(&self) -> Vec<String> {
        let counts = &self.scores.counts;
        let mut notes = of_labels(&self.scores, self.representative, self.model_labelled);
        let lacks_score = self.scores.metric(Key::Cw).value.is_none() && counts.scored > 0;
        let of_confidence = match self.confidences {
            Confidences::None => None,
            Confidences::Unclear => {
                Some("Every confidence is 0 or 1, where 1 may mean 1% or certain, so none is used.")
            }
            _ if lacks_score => {
                Some("Some answers give no confidence, so there is no confidence-weighted score.")
            }
            Confidences::Fractions => Some("Every confidence is 1 or less, so 1 is read as 100%."),
            Confidences::Percentages => None,
        };
        if let Some(note) = of_confidence {
            notes.push(note.to_owned());
        }
        if let Some(run) = &self.run {
            notes.extend(of_run(run));
        }
        if self.has_custom_points {
            notes.push(
                "The OTS figures use your own points, and cannot be set beside published ones."
                    .to_owned(),
            );
        }
        notes
    }
}

pub fn of_run(run: &RunFacts) -> Vec<String> {
    let mut notes = Vec::from_iter(
        run.unread.iter().map(|cause| format!("The input was not read whole: {cause}.")),
    );
    if !run.unread.is_empty() {
        notes.push(super::intake::ACCEPTING.to_owned());
    }
    notes.extend(run.input_warnings.iter().chain(&run.damaged).cloned());
    if let Some(learning) = &run.learning {
        notes.extend(learning.notes());
    }
    if let Some(shard) = run.shard {
        notes.push(format!(
            "This is only the shard {shard}; `airgauge merge` joins it to the others."
        ));
    }
    for (kind, count) in &run.errors {
        let cause = match kind {
            FailureKind::TooLong => "the finding is too long for the context",
            FailureKind::Prompt => "the finding cannot be shown as plain text",
            FailureKind::InvalidAnswer => "the model gave no valid answer",
            FailureKind::EngineAbort => "the engine died on the finding",
            FailureKind::Vendor => "the vendor sent an error or a refusal",
            FailureKind::Outside => "the file of verdicts has none for the finding",
        };
        let file = run.identity.task().answers_file();
        notes.push(format!("{}: {cause}. See {file}.", counted(*count, "error")));
    }
    if run.truncated > 0 {
        notes.push(format!(
            "For {}, the model saw only the start of the finding.",
            counted(run.truncated, "answer")
        ));
    }
    if let Some(settings) = run.identity.settings() {
        notes.extend(of_settings(run, settings));
    }
    if run.labels_changed > 0 {
        notes
            .push(format!("{} changed since the run began.", counted(run.labels_changed, "label")));
    }
    let mut reasons = run.unsealed.clone();
    reasons.dedup();
    notes.extend(reasons.iter().map(|reason| format!("The network was not sealed: {reason}.")));
    notes
}

fn of_settings(run: &RunFacts, settings: &Settings) -> Vec<String> {
    let mut notes = Vec::new();
    if run.reasons_cut > 0 {
        let reasons = counted(run.reasons_cut, "reason");
        notes.push(format!(
            "{reasons} reached the limit of {} tokens and ended there.",
            settings.max_answer_tokens
        ));
    }
    if let Some(budget) = settings.thinking
        && run.thoughts_cut > 0
    {
        let thoughts = counted(run.thoughts_cut, "thought");
        notes.push(format!("{thoughts} reached the budget of {budget} tokens and ended there."));
    }
    if let Some(mass) = run.mean_outside_mass.filter(|mass| *mass > 0.1) {
        notes.push(format!(
            "On average {:.0}% of the model's probability went to none of the three classes: it \
             follows the answer's format poorly.",
            mass * 100.0
        ));
    }
    if settings.triage().is_some_and(|triage| triage.mode == Mode::Verdict) {
        notes.push("In verdict mode, confidence is the class's probability.".to_owned());
    }
    if settings.repeats_agree() {
        notes.push("At temperature 0, repeats agree by construction, so they say nothing of how steady the \
             answers are. --cold-repeats measures the noise of a rerun.".to_owned());
    }
    notes
}
