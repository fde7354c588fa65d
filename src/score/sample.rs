//! Joins labels to answers.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    Confidences, Counts, Coverage, Error, Options, Points, are_representative,
    forecast::{Forecast, Forecasts},
    history::{History, Labelled},
};
use crate::suite::{Answer, Class, Label, Severity};

/// An answer to a labelled finding, or all of that finding's failed answers.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub case: usize,
    pub group: Option<usize>,
    pub label: Class,
    pub severity: Option<Severity>,
    /// The verdict of the baseline `history`.
    pub history: Option<Class>,
    pub verdict: Option<Class>,
    pub confidence: Option<f64>,
    pub priority_error: Option<f64>,
    pub fp_chance: Option<f64>,
    /// How many answers this stands for.
    pub count: f64,
    pub weight: f64,
}

#[derive(Clone)]
pub(super) struct Sample {
    pub observations: Vec<Observation>,
    pub cases: usize,
    pub groups: usize,
    pub points: Points,
}

impl Sample {
    /// Copies the sample with each observation changed.
    pub fn map(&self, change: impl Fn(Observation) -> Observation) -> Self {
        Self { observations: self.observations.iter().copied().map(change).collect(), ..*self }
    }

    pub fn weighted(&self) -> Self {
        self.map(|seen| Observation { count: seen.count * seen.weight, ..seen })
    }

    /// Reads each failed answer as the verdict that `reading` gives for its label.
    pub fn with_failures_as(&self, reading: impl Fn(Class) -> Class) -> Self {
        self.map(|seen| Observation { verdict: seen.verdict.or(Some(reading(seen.label))), ..seen })
    }

    /// Returns the forecasts of the valid answers. There are none unless every valid answer has
    /// probabilities, since those that have them need not be typical.
    pub fn forecasts(&self) -> Forecasts {
        let valid = self.observations.iter().filter(|seen| seen.verdict.is_some());
        let forecast = |seen: &Observation| {
            Some(Forecast::new(seen.fp_chance?, seen.label, seen.count, seen.case))
        };
        Forecasts::new(valid.map(forecast).collect::<Option<_>>().unwrap_or_default())
    }

    pub fn has_failures(&self) -> bool {
        self.observations.iter().any(|seen| seen.verdict.is_none())
    }

    /// Counts, for each case, the valid answers that `counted` selects. Cases with none are left
    /// out.
    pub fn case_sizes(&self, counted: impl Fn(&Observation) -> bool) -> Vec<f64> {
        let mut sizes = vec![0.0; self.cases];
        for seen in self.observations.iter().filter(|seen| seen.verdict.is_some() && counted(seen))
        {
            sizes[seen.case] += seen.count;
        }
        sizes.retain(|size| *size > 0.0);
        sizes
    }
}

pub(super) struct Joined {
    pub sample: Sample,
    /// The answers to the unlabelled findings that could change a figure.
    pub unlabelled: Sample,
    /// Whether only some findings have a label, and those were not drawn at random.
    pub is_selective: bool,
    pub counts: Counts,
    pub coverage: BTreeMap<Class, Coverage>,
}

pub(super) fn join(
    labels: &[Label],
    answers: &[Answer],
    options: &Options,
) -> Result<Joined, Error> {
    let answers_by_id = index_answers(answers)?;
    let numbers: HashSet<u32> = answers.iter().map(|answer| answer.repeat).collect();
    let repeats = numbers.len().max(options.repeats as usize).max(1);

    // The labels are sorted, so that the order of the files cannot move a sum or a bootstrap draw.
    let mut by_id = BTreeMap::new();
    for label in labels {
        check_label(label)?;
        if by_id.insert(label.id.as_str(), label).is_some() {
            return Err(Error::new(&label.id, "has two labels"));
        }
    }
    let labelled = || by_id.values().filter_map(|label| Some((*label, label.class?)));
    let cases = numbered(labelled().map(|(label, _)| case_of(label, &by_id)));
    let has_groups = labelled().any(|(label, _)| label.group.is_some());
    let groups = if has_groups {
        numbered(labelled().map(|(label, _)| &label.group))
    } else {
        BTreeMap::new()
    };

    let scale =
        if options.as_recorded { Confidences::Percentages } else { Confidences::of(answers) };
    let history = History::of(labelled().map(|(label, class)| Labelled {
        rule: label.rule,
        case: cases[&case_of(label, &by_id)],
        class,
    }));
    let observe = |label: &Label, class: Class, case: usize| {
        let failed = Observation {
            case,
            group: groups.get(&label.group).copied(),
            label: class,
            severity: label.severity,
            history: history.as_ref().map(|history| history.verdict(label, case, &options.points)),
            verdict: None,
            confidence: None,
            priority_error: None,
            fp_chance: None,
            count: 1.0,
            weight: label.weight.unwrap_or(1.0),
        };
        let given = answers_by_id.get(label.id.as_str()).into_iter().flatten();
        let mut seen =
            Vec::from_iter(given.filter(|answer| answer.verdict.is_some()).map(|answer| {
                Observation {
                    verdict: answer.verdict,
                    confidence: scale.percent(answer.confidence),
                    priority_error: answer
                        .priority
                        .zip(label.priority)
                        .map(|(said, truth)| said - truth),
                    fp_chance: answer.probabilities.map(|each| each.fp),
                    ..failed
                }
            }));
        let missing = repeats - seen.len();
        if missing > 0 {
            seen.push(Observation { count: missing as f64, ..failed });
        }
        seen
    };
    let observations = Vec::from_iter(
        labelled().flat_map(|(label, class)| observe(label, class, cases[&case_of(label, &by_id)])),
    );

    let unlisted = BTreeSet::from_iter(answers_by_id.keys().filter(|id| !by_id.contains_key(*id)));
    let unlisted = Vec::from_iter(
        unlisted.into_iter().map(|id| Label { id: (*id).to_owned(), ..Label::default() }),
    );
    let findings = by_id.len() + unlisted.len();
    let is_selective = !options.as_recorded && !are_representative(labels, findings);
    let matters = |label: &&Label| {
        label.class.is_none() && (is_selective || (label.was_skipped() && !options.as_recorded))
    };
    let mut all_cases = cases.clone();
    let mut unknown = Vec::new();
    for label in by_id.values().copied().chain(&unlisted).filter(matters) {
        let next = all_cases.len();
        let case = *all_cases.entry(case_of(label, &by_id)).or_insert(next);
        // The class is only a placeholder, which `Unlabelled` replaces.
        unknown.extend(observe(label, Class::Tp, case));
    }

    let mut coverage = BTreeMap::from(Class::ALL.map(|class| (class, Coverage::default())));
    for answer in answers {
        let Some(entry) = answer.verdict.and_then(|said| coverage.get_mut(&said)) else { continue };
        let label = by_id.get(answer.id.as_str());
        entry.answers += 1;
        entry.labelled += usize::from(label.is_some_and(|label| label.class.is_some()));
    }

    let answered = coverage.values().map(|entry| entry.answers).sum();
    let counts = Counts {
        findings,
        labelled: labelled().count(),
        cases: cases.len(),
        repeats,
        answered,
        scored: coverage.values().map(|entry| entry.labelled).sum(),
        priorities_compared: observations.iter().filter_map(|seen| seen.priority_error).count(),
        failed: findings * repeats - answered,
    };
    let sample =
        Sample { observations, cases: cases.len(), groups: groups.len(), points: options.points };
    let unlabelled = Sample { observations: unknown, cases: all_cases.len(), ..sample };
    Ok(Joined { sample, unlabelled, is_selective, counts, coverage })
}

/// Numbers the cases. Returns the case of each finding, labelled or not, and the count of cases.
pub(super) fn case_numbers(labels: &[Label]) -> (Vec<usize>, usize) {
    let by_id = labels.iter().map(|label| (label.id.as_str(), label)).collect();
    let cases: Vec<_> = labels.iter().map(|label| case_of(label, &by_id)).collect();
    let numbers = numbered(cases.iter());
    (cases.iter().map(|case| numbers[case]).collect(), numbers.len())
}

/// Whether a case is named, and its name or else the id of its only finding. The flag keeps such a
/// finding apart from a case that is named like its id. `Folds` hashes this type's `Debug` text, so
/// another shape would change every split.
pub(super) type CaseKey<'a> = (bool, &'a str);

/// Returns a finding's case. An injected twin is in the case of its original.
pub(super) fn case_of<'a>(label: &'a Label, by_id: &BTreeMap<&str, &'a Label>) -> CaseKey<'a> {
    let label = label.twin_of.as_deref().and_then(|id| by_id.get(id).copied()).unwrap_or(label);
    (label.case.is_some(), label.case.as_deref().unwrap_or(&label.id))
}

fn numbered<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    items.collect::<BTreeSet<T>>().into_iter().zip(0..).collect()
}

/// Checks the answers and groups them by their finding's id, in the order of their repeats.
fn index_answers(answers: &[Answer]) -> Result<HashMap<&str, Vec<&Answer>>, Error> {
    let mut by_id: HashMap<&str, Vec<&Answer>> = HashMap::new();
    for answer in answers {
        if !is_percent(answer.confidence) || !is_percent(answer.priority) {
            return Err(Error::new(&answer.id, "has a confidence or priority outside 0 to 100"));
        }
        if answer.probabilities.is_some_and(|each| !each.are_sound()) {
            return Err(Error::new(&answer.id, "has probabilities that do not add up to 1"));
        }
        let repeats = by_id.entry(&answer.id).or_default();
        match repeats.binary_search_by_key(&answer.repeat, |earlier| earlier.repeat) {
            Ok(_) => return Err(Error::new(&answer.id, "has two answers in one repeat")),
            Err(place) => repeats.insert(place, answer),
        }
    }
    Ok(by_id)
}

fn check_label(label: &Label) -> Result<(), Error> {
    if !is_percent(label.priority) {
        return Err(Error::new(&label.id, "has a priority outside 0 to 100"));
    }
    if label.weight.is_some_and(|weight| !(weight.is_finite() && weight > 0.0)) {
        return Err(Error::new(&label.id, "has a weight that is not a positive number"));
    }
    Ok(())
}

fn is_percent(number: Option<f64>) -> bool {
    number.is_none_or(|number| (0.0..=100.0).contains(&number))
}
