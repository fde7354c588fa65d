//! Writes the answers with which a report of audits opens.

use crate::{
    analysis::{
        audit::{AuditSummary, Config},
        audit_series::Track,
    },
    render::Page,
    report::answers::IS_IT_REAL,
    score::audit::Scores,
    text::{counted, decimal, listed},
};

const THE_SCORE: &str = "The score, called F1, is high only where an audit finds most known flaws and reports little else. \
    Higher is better, and 100 is perfect. By type alone, a report counts wherever it points, which flatters guesses. A report that matches no known flaw may still be a real one.";

impl AuditSummary {
    pub(super) fn write_verdict(&self, page: &mut Page) {
        let state = if self.complete {
            ""
        } else {
            " It is INCOMPLETE: the notes say what was not audited."
        };
        let mut models = self.scored().filter(|(config, _)| config.track != Track::Sast);
        let best = models.next().or(self.scored().next());
        let (Some(known), Some((best, scores))) = (&self.reference, best) else {
            page.paragraph(&format!(
                "The audit of {} has no reference of known flaws, so its reports are ranked by how often they recur.{state}",
                self.suite
            ));
            return;
        };
        let found = &scores.figures.by_location;
        let by_type = &scores.figures.by_type;
        let (question, name) = match models.next() {
            Some(_) => ("Which is best?", format!("the best model, {},", best.name)),
            None => ("How good is it?", best.name.clone()),
        };
        let steadiness = (best.effort.repetitions > 1).then(|| {
            format!(
                " That is over {} repetitions: {} of those flaws came up every time, and {} of the other reports only once.",
                best.effort.repetitions, found.matched_in_all, found.unmatched_in_one
            )
        });
        page.answer(question, &format!(
            "On {} ({}), {name} found {} of {} in the right place, and made {}.{} It has an F1 of {} by location and {} by type alone.{state}",
            self.suite,
            counted(known.tasks, "project"),
            found.matched_unique,
            counted(known.flaws, "known flaw"),
            counted(found.unmatched_unique, "other report"),
            steadiness.unwrap_or_default(),
            decimal(Some(found.headline.f1)),
            decimal(Some(by_type.headline.f1))
        ));
        if let Some(answer) = self.difference(best, scores) {
            page.answer(IS_IT_REAL, &answer);
        }
        let missed = known.flaws.saturating_sub(found.matched_unique);
        let trust = if best.run.as_ref().is_some_and(|run| run.facts.model.is_smoke_test()) {
            "No. This model is a smoke test, too small to rely on.".to_owned()
        } else if missed == 0 {
            "It found every known flaw here, but other code can hold flaws of kinds that it misses."
                .to_owned()
        } else {
            format!("No. It missed {}.", counted(missed, "known flaw"))
        };
        page.answer("Does a clean audit mean clean code?", &trust);
        page.paragraph(THE_SCORE);
    }

    fn difference(&self, best: &Config, scores: &Scores) -> Option<String> {
        if self.scored().any(|(config, _)| config.effort.failed > 0) {
            if self.configs.len() <= 1 {
                return None;
            }
            return Some(
                "That is not known while some audits have failed or are missing.".to_owned(),
            );
        }
        let others =
            || self.scored().map(|(config, _)| config).filter(|config| config.rank != best.rank);
        let (tied, apart): (Vec<_>, Vec<_>) =
            others().partition(|other| best.not_apart_from.contains(&other.rank));
        let (behind, ahead): (Vec<_>, Vec<_>) =
            apart.into_iter().partition(|other| other.rank > best.rank);
        let claims = [
            ("It is clearly ahead of", behind),
            ("It is clearly behind", ahead),
            ("These projects cannot tell it from", tied),
        ];
        let mut sentences = Vec::new();
        for (claim, others) in claims {
            if !others.is_empty() {
                let names = Vec::from_iter(others.iter().map(|other| &other.name));
                sentences.push(format!("{claim} {}.", listed(&names)));
            }
        }
        let scanner = self.scored().find(|(config, _)| config.track == Track::Sast);
        if let Some((scanner, alone)) = scanner
            && let Some(with_sast) = &scores.with_sast
        {
            sentences.push(format!(
                "By location, {} alone has an F1 of {}, and the two together {}.",
                scanner.name,
                decimal(Some(alone.figures.by_location.headline.f1)),
                decimal(Some(with_sast.union.by_location.f1))
            ));
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}
