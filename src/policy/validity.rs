//! Finds when and where a policy stops holding. The policy then closes nothing.

use jiff::Timestamp;

use super::{Policy, Why, judge::Judgement};
use crate::{
    record::{EarlierStage, Identity, Segment, StoredRun},
    suite::{Probabilities, time},
    text::{counted, listed},
};

/// How far a probability may move on another engine, build or device.
const MOST_DRIFT: f64 = 0.02;

/// Where a cascade's earlier stages ran, in all the starts of it that gave answers.
pub(super) fn earlier_stages(run: &StoredRun) -> Vec<EarlierStage> {
    let mut stages = Vec::new();
    for segment in run.segments.iter().filter(|segment| segment.answers > 0) {
        for stage in &segment.earlier_stages {
            if !stages.contains(stage) {
                stages.push(stage.clone());
            }
        }
    }
    stages
}

/// Where one stage was calibrated, and what it answered to the test findings there.
struct Calibration<'a> {
    places: Vec<&'a String>,
    probes: &'a [Probabilities],
}

impl Calibration<'_> {
    /// Says how a start in this place, with these answers to the test findings, differs too much.
    fn difference(&self, place: &String, probes: &[Probabilities]) -> Option<String> {
        if self.places.contains(&place) {
            return None;
        }
        let cause = if probes.is_empty() || probes.len() != self.probes.len() {
            "no answers to test findings show that the two agree".to_owned()
        } else {
            let gaps = self.probes.iter().zip(probes).flat_map(|(was, now)| {
                [was.tp - now.tp, was.inc - now.inc, was.fp - now.fp].map(f64::abs)
            });
            let moved = gaps.fold(0.0, f64::max);
            if moved <= MOST_DRIFT {
                return None;
            }
            format!(
                "a probability of its test findings moved by {moved:.3}, which is over {MOST_DRIFT}"
            )
        };
        Some(format!("was made with {}, and this run with {place}: {cause}", listed(&self.places)))
    }
}

impl Policy {
    /// Says why the policy closes no finding at all any longer.
    pub fn lapse(&self) -> Option<String> {
        let goes_by_the_clock = self.newest_label.is_none();
        let expiry =
            || (goes_by_the_clock && self.has_expired_for(None)).then(|| self.expiry_in_words());
        self.withdrawn.clone().or_else(expiry)
    }

    /// A finding with no time, or with none that has a year, goes by the clock and the day of the policy's making.
    pub(super) fn has_expired_for(&self, second: Option<i64>) -> bool {
        let read = |time: &str| Some(time.parse::<Timestamp>().ok()?.as_second());
        let now = Timestamp::now().as_second();
        let (age_at, end) = match second.filter(|second| time::has_year(*second)) {
            _ if self.newest_label.is_none() => (now, read(&self.expires)),
            Some(second) => (second, read(&self.expires)),
            None => {
                (now, read(&self.created).map(|created| created + 86_400 * i64::from(self.days)))
            }
        };
        end.is_none_or(|end| age_at >= end)
    }

    fn expiry_in_words(&self) -> String {
        let since = match &self.newest_label {
            Some(newest) => format!("its newest label, which is of {newest}"),
            None => "it was made".to_owned(),
        };
        format!(
            "It expired at {}, {} after {since}. Calibrate again on recent labels",
            self.expires,
            counted(self.days.into(), "day")
        )
    }

    /// Keeps open each finding that is too late for the policy. Says why if all are, and warns if some are.
    pub(super) fn expiry(
        &self,
        judgements: &mut [Judgement],
        warnings: &mut Vec<String>,
    ) -> Option<String> {
        let mut expired = 0;
        for judgement in &mut *judgements {
            if self.has_expired_for(judgement.sighting.second) {
                expired += 1;
                if judgement.why.closes() || judgement.why == Why::Lapsed {
                    judgement.why = Why::PolicyVoid;
                }
            }
        }
        if expired == 0 {
            return self.lapse();
        }
        if expired == judgements.len() {
            return Some(self.expiry_in_words());
        }
        warnings.push(format!(
            "{} came too late for it. {}.",
            counted(expired, "finding"),
            self.expiry_in_words()
        ));
        None
    }

    /// Says why the policy does not hold for the answers of this start.
    pub fn fault_on(&self, identity: &Identity, segment: &Segment) -> Option<String> {
        // No device moves a precedent, and a model that stands behind it closes nothing.
        if self.is_of_precedent_alone() {
            return None;
        }
        let calibration =
            Calibration { places: self.places.iter().collect(), probes: &self.probes };
        let fault = match calibration.difference(&segment.place(identity), &segment.probes) {
            Some(difference) => format!("It {difference}"),
            None => self.fault_of_earlier_stages(identity, &segment.earlier_stages)?,
        };
        Some(format!("{fault}. Run the labelled findings here, and calibrate on that"))
    }

    /// A cascade's first stage answers most of what closes, so its place is checked like the model's.
    fn fault_of_earlier_stages(
        &self,
        identity: &Identity,
        stages: &[EarlierStage],
    ) -> Option<String> {
        let is_missing =
            |known: &EarlierStage| stages.iter().all(|stage| stage.depth != known.depth);
        if self.earlier_stages.iter().any(is_missing) {
            return Some("This run does not say where its first stage ran".to_owned());
        }
        for stage in stages {
            let known = self.earlier_stages.iter().filter(|known| known.depth == stage.depth);
            let Some(usual) = known.clone().next() else {
                // Where no engine runs, as for words, no device can move an answer.
                if identity.first_stage().is_some_and(|first| first.local().is_none()) {
                    continue;
                }
                return Some("It does not say where its first stage ran".to_owned());
            };
            let places = known.map(|known| &known.place).collect();
            let calibration = Calibration { places, probes: &usual.probes };
            if let Some(difference) = calibration.difference(&stage.place, &stage.probes) {
                return Some(format!("Its first stage {difference}"));
            }
        }
        None
    }
}
