//! Compares two sets of answers to the same labelled findings, case by case.

use serde::Serialize;

use super::{
    Estimate, Key, Needs, Scored,
    readings::{Readings, at_worst, unseen_harm},
    sample::{Observation, Sample},
    statistics::{ROUNDING, TAIL, effective_count, first_where, sign_test, tango},
};

/// If fewer cases than this differ, no exact test reaches 5%, whatever a bootstrap says.
pub(super) const LEAST_CHANGES: usize = 6;

/// No study is going to be this many times as large.
const MOST_GROWTH: f64 = 1e6;

/// A metric of our answers minus that of theirs, with failed answers sent to review.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The difference in points, with its 95% interval.
    #[serde(flatten)]
    pub estimate: Estimate,
    /// The difference with each finding counted by its weight, where the findings have weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weighted: Option<Estimate>,
    /// How many cases our answers score better on.
    pub cases_better: usize,
    /// How many cases our answers score worse on.
    pub cases_worse: usize,
    /// The p-value of the exact sign test on the better and the worse cases. Only metrics that the
    /// verdicts decide have one.
    pub p_value: Option<f64>,
    /// Whether the findings tell the two sets of answers apart.
    pub is_shown: bool,
}

/// How many points worse our answers are than theirs, with every failed answer counted against us.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Harm {
    pub estimate: f64,
    /// The upper end of the harm's 95% interval.
    pub bound: Option<f64>,
}

impl Difference {
    pub(crate) fn ranked(&self) -> Estimate {
        self.weighted.unwrap_or(self.estimate)
    }
}

impl Harm {
    pub fn is_within(&self, margin: f64, on_bound: bool) -> bool {
        let harm = if on_bound { self.bound } else { Some(self.estimate) };
        harm.is_some_and(|harm| harm <= margin + ROUNDING)
    }
}

impl Scored {
    pub fn difference(&self, theirs: &Self, key: Key) -> Difference {
        let [ours, rival] = [self, theirs].map(|scored| &scored.ranked().operational().sample);
        let changes = changes(ours, rival, key);
        let count = |sign: f64| changes.iter().filter(|case| sign * case.change > ROUNDING).count();
        let cases_better = count(key.sign());
        let cases_worse = count(-key.sign());
        let has_enough = changes.is_empty() || cases_better + cases_worse >= LEAST_CHANGES;
        let estimate_of = |ours: &Readings, theirs: &Readings| match key.needs() {
            _ if !ours.can_read(key) || !theirs.can_read(key) => Estimate::new(None, None),
            Needs::Rate(..) => {
                rate_difference(&ours.operational().sample, &theirs.operational().sample, key, 1.0)
            }
            _ => {
                let lead = ours.operational().lead_over(theirs.operational(), key, TAIL);
                if has_enough { lead } else { Estimate::new(lead.value, None) }
            }
        };
        let estimate = estimate_of(&self.plain, &theirs.plain);
        let weighted = self
            .weighted
            .as_ref()
            .zip(theirs.weighted.as_ref())
            .map(|(ours, theirs)| estimate_of(ours, theirs));
        let excludes_zero = match weighted.unwrap_or(estimate) {
            Estimate { low: Some(low), high: Some(high), .. } => low > 0.0 || high < 0.0,
            // Every case of a label changed alike, as between two models that always say one thing.
            Estimate { value, .. } => {
                key == Key::BalancedOts
                    && value.is_some_and(|value| value.abs() > unseen_harm(ours))
            }
        };
        Difference {
            estimate,
            weighted,
            cases_better,
            cases_worse,
            p_value: (!changes.is_empty()).then(|| sign_test(cases_better, cases_worse)),
            is_shown: has_enough && excludes_zero && !self.is_selective,
        }
    }

    pub fn harm(&self, theirs: &Self, key: Key) -> Option<Harm> {
        harm(self.ranked(), theirs.ranked(), key, 1.0)
    }

    /// How many times as many findings, with the same shares, would keep the bound within the margin.
    pub fn growth_needed(&self, theirs: &Self, key: Key, margin: f64) -> Option<f64> {
        let holds = |growth: f64| {
            harm(self.ranked(), theirs.ranked(), key, growth)
                .is_some_and(|harm| harm.is_within(margin, true))
        };
        holds(MOST_GROWTH)
            .then(|| first_where(0.0, MOST_GROWTH.ln(), |logarithm| holds(logarithm.exp())).exp())
    }
}

/// Estimates the harm as if there were `growth` times as many findings.
fn harm(ours: &Readings, theirs: &Readings, key: Key, growth: f64) -> Option<Harm> {
    if !ours.can_read(key) || !theirs.can_read(key) {
        return None;
    }
    let is_rate = key.is_rate();
    let Estimate { value, low, high } = if is_rate {
        rate_difference(&at_worst(&ours.valid.sample, key), &theirs.best().sample, key, growth)
    } else {
        ours.worst().lead_over(theirs.best(), key, TAIL)
    };
    // Adding zero keeps a harm of none from being printed with a minus sign.
    let estimate = -key.sign() * value? + 0.0;
    let end = if key.sign() > 0.0 { low.map(|low| -low) } else { high };
    if is_rate {
        return Some(Harm { estimate, bound: end });
    }
    let resampled = end.map(|end| (end - estimate) / growth.sqrt());
    let unseen = (key == Key::BalancedOts).then(|| unseen_harm(&ours.best().sample) / growth);
    let reach = resampled.into_iter().chain(unseen).reduce(f64::max);
    Some(Harm { estimate, bound: reach.map(|reach| estimate + reach) })
}

fn rate_difference(ours: &Sample, theirs: &Sample, key: Key, growth: f64) -> Estimate {
    let changes = changes(ours, theirs, key);
    let sizes: Vec<f64> = changes.iter().map(|case| case.size).collect();
    if sizes.is_empty() {
        return Estimate::new(None, None);
    }
    let share = |sign: f64| {
        let moved = changes.iter().map(|case| (sign * case.change).max(0.0) * case.size);
        moved.sum::<f64>() / sizes.iter().sum::<f64>()
    };
    let up = share(1.0);
    let down = share(-1.0);
    let (low, high) = tango(up, down, growth * effective_count(&sizes));
    Estimate::new(Some(100.0 * (up - down)), Some((100.0 * low, 100.0 * high)))
}

struct CaseChange {
    /// The case's mean in our answers minus its mean in theirs.
    change: f64,
    /// How many of our answers the case has in the metric.
    size: f64,
}

/// Returns the change in each case that the metric counts.
fn changes(ours: &Sample, theirs: &Sample, key: Key) -> Vec<CaseChange> {
    let value = |seen: &Observation| match (key, key.needs()) {
        (_, Needs::Rate(label, verdicts)) if seen.label == label => {
            Some(f64::from(verdicts.contains(&seen.verdict?)))
        }
        (Key::BalancedOts | Key::Ots | Key::OtsMacro, _) => {
            Some(ours.points.percent(seen.label, seen.verdict?))
        }
        _ => None,
    };
    let sums = |sample: &Sample| {
        let mut sums = vec![(0.0, 0.0); sample.cases];
        for seen in &sample.observations {
            let Some(value) = value(seen) else { continue };
            let (sum, size) = &mut sums[seen.case];
            *sum += value * seen.count;
            *size += seen.count;
        }
        sums
    };
    let pairs = sums(ours).into_iter().zip(sums(theirs)).filter(|((_, size), _)| *size > 0.0);
    pairs
        .map(|((sum, size), (their_sum, their_size))| CaseChange {
            change: sum / size - their_sum / their_size,
            size,
        })
        .collect()
}
