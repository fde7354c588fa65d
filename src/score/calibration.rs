//! Finds the threshold on P(FP) that closes the most findings, with a bound on the threats among
//! them.
//!
//! This is Learn then Test (Angelopoulos and others, 2021) with exact binomial tests in a fixed
//! sequence, which spends the error level only once.

use serde::{Deserialize, Serialize};

use super::{
    forecast::Fit,
    sample::case_numbers,
    statistics::{
        ONE_SIDED, ROUNDING, binomial_cdf, clopper_pearson_at, effective_count, trials_to_show,
    },
};
use crate::suite::{Class, Label};

/// What a threshold sees of a finding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FpChance {
    /// The lowest P(FP) among the finding's repeats.
    Chance(f64),
    /// The finding has no answer: its answer failed, or only a duplicate of it was asked.
    Failed,
    /// No policy closes the finding, whatever the model says.
    Barred,
}

impl FpChance {
    pub fn chance(self) -> Option<f64> {
        if let Self::Chance(chance) = self { Some(chance) } else { None }
    }

    /// Returns whichever of the two closes a threat sooner.
    pub fn or_worse(self, other: Self) -> Self {
        if other.missed_from() > self.missed_from() { other } else { self }
    }

    /// The strictest threshold at which a threat counts as missed.
    fn missed_from(self) -> f64 {
        match self {
            Self::Chance(chance) => chance,
            // Another time the finding may be answered, and closed.
            Self::Failed => f64::INFINITY,
            Self::Barred => f64::NEG_INFINITY,
        }
    }
}

/// What a calibration knows of a finding, beside its label.
#[derive(Clone, Copy)]
pub(crate) struct Answered {
    pub chance: FpChance,
    /// The P(FP) as it was answered. A verdict, a precedent or a twin may give the finding another chance.
    pub p_fp: Option<f64>,
    /// How many findings this one was drawn for.
    pub weight: f64,
    /// Whether its host and time, or a stated case, show which attack the finding belongs to.
    pub tells_its_attack: bool,
}

impl From<FpChance> for Answered {
    fn from(chance: FpChance) -> Self {
        Self { chance, p_fp: chance.chance(), weight: 1.0, tells_its_attack: true }
    }
}

/// The promise that at most `max_miss` percent of threats are closed, with `confidence` percent of
/// certainty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Promise {
    pub max_miss: f64,
    pub confidence: f64,
    /// How many runs were tried on these findings. They share the error level.
    pub candidates: usize,
}

impl Default for Promise {
    fn default() -> Self {
        Self { max_miss: 5.0, confidence: 95.0, candidates: 1 }
    }
}

impl Promise {
    fn error_level(self) -> f64 {
        (1.0 - self.confidence / 100.0) / self.candidates as f64
    }

    /// Returns the one-sided upper bound of a share, in percent.
    pub fn upper_bound(self, share: f64, trials: f64) -> f64 {
        100.0 * clopper_pearson_at(share, trials, self.error_level()).1
    }

    /// Says how `missed` threats, beside `caught` ones, disprove the promise, if they do. Of the `closed`
    /// findings, only those that were `checked` could show a miss.
    pub fn disproof(
        self,
        missed: usize,
        caught: usize,
        checked: usize,
        closed: usize,
    ) -> Option<String> {
        /// One missed threat that somebody went looking for must not count as thousands.
        const LEAST_CHECKED: f64 = 0.05;
        let checked_share = (checked as f64 / closed as f64).max(LEAST_CHECKED);
        self.is_contradicted(missed, caught, checked_share).then(|| {
            format!(
                "it would close {} that needed a person, beside {caught} that it caught, which is too many for a miss rate of {}%",
                crate::text::counted(missed, "case"),
                self.max_miss
            )
        })
    }

    /// Whether `missed` threats, beside `caught` ones, are too many for chance if the promise
    /// holds.
    /// Only the share `checked` of what was closed had the chance to show a miss.
    pub fn is_contradicted(self, missed: usize, caught: usize, checked: f64) -> bool {
        let rate = self.max_miss / 100.0;
        let chance = rate * checked / (rate * checked + 1.0 - rate);
        missed > 0
            && 1.0 - binomial_cdf(missed as f64 - 1.0, (missed + caught) as f64, chance)
                < ONE_SIDED - ROUNDING
    }

    pub fn cases_needed(self, missed: usize) -> usize {
        trials_to_show(missed, self.max_miss / 100.0, self.error_level())
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Calibration {
    #[serde(flatten)]
    pub promise: Promise,
    /// Cases with a finding labelled TP.
    pub threats: usize,
    /// How many equal cases the threats amount to, given their sampling weights.
    pub effective_threats: f64,
    /// Cases with a finding labelled TP or Inc. The bound must hold for these too.
    pub threats_with_inc: usize,
    /// Findings that were drawn and have no label. Each that is closed counts as a missed threat.
    pub skipped: usize,
    /// Threats that have no host or no time, and no stated case. They count only where they are closed.
    pub unplaced: usize,
    /// Threats that count as missed at any threshold.
    pub always_missed: usize,
    /// The fewest threats that could certify a threshold, with no further miss.
    pub threats_needed: usize,
    /// The bound holds for this threshold and all above it.
    #[serde(skip)]
    pub loosest: Option<f64>,
    /// The chosen threshold. It is `None` where the bound holds for no threshold that closes more
    /// harmless findings than threats.
    pub certified: Option<OperatingPoint>,
    #[serde(flatten)]
    pub fit: Fit,
    /// The AUROC without the findings labelled Inc.
    pub auroc_threats: Option<f64>,
    /// Each threshold that closes more than the one before it.
    pub curve: Vec<OperatingPoint>,
}

/// What a threshold does to the findings that it was chosen on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OperatingPoint {
    pub threshold: f64,
    pub closed: usize,
    pub closed_percent: f64,
    pub harmless_closed: usize,
    pub inconclusive_closed: usize,
    /// Missed cases with a finding labelled TP.
    pub threats_missed: usize,
    /// Missed cases with a finding labelled TP or Inc.
    pub missed_with_inc: usize,
    /// The upper bound on the miss rate, in percent.
    pub miss_bound: f64,
}

/// The thresholds to try, strictest first: 0.999999999, 0.999999998 and so on to 0.001. They are
/// fixed before any finding is seen.
fn grid() -> impl Iterator<Item = f64> {
    let near_one = (4..=9).rev().flat_map(|digits| {
        (1..=9).map(move |step| (10f64.powi(digits) - f64::from(step)) / 10f64.powi(digits))
    });
    near_one.chain((1..1000).rev().map(|step| f64::from(step) / 1000.0))
}

/// A case that must not be closed.
struct Threat {
    /// The strictest threshold that closes any of the case's findings.
    missed_from: f64,
    weight: f64,
    /// Whether the case is known to be a separate threat. One that was skipped, or that may be part of
    /// any attack, counts as a threat just where that is worse, which is where it is closed.
    is_known: bool,
}

/// The share of the threats that a threshold misses, and the number of trials behind that share.
#[derive(Clone, Copy)]
struct MissRate {
    share: f64,
    trials: f64,
}

struct Threats(Vec<Threat>);

impl Threats {
    fn new(labels: &[Label], findings: &[Answered], classes: &[Class]) -> Self {
        let (case_of, cases) = case_numbers(labels);
        let mut threats: Vec<Option<Threat>> =
            std::iter::repeat_with(|| None).take(cases).collect();
        for ((label, answered), case) in labels.iter().zip(findings).zip(case_of) {
            let Answered { chance: fp_chance, weight, tells_its_attack, .. } = answered;
            let is_threat = label.class.is_some_and(|class| classes.contains(&class));
            if !is_threat && !label.was_skipped() {
                continue;
            }
            let is_known = is_threat && *tells_its_attack;
            let missed_from = fp_chance.missed_from();
            let threat =
                threats[case].get_or_insert(Threat { missed_from, weight: *weight, is_known });
            threat.missed_from = threat.missed_from.max(missed_from);
            threat.weight = threat.weight.max(*weight);
            threat.is_known |= is_known;
        }
        Self(threats.into_iter().flatten().collect())
    }

    fn known_weights(&self) -> Vec<f64> {
        self.0.iter().filter(|threat| threat.is_known).map(|threat| threat.weight).collect()
    }

    fn missed(&self, threshold: f64) -> usize {
        self.0.iter().filter(|threat| threat.missed_from >= threshold).count()
    }

    /// Returns the plain miss rate and the weighted one.
    fn miss_rates(&self, threshold: f64) -> [MissRate; 2] {
        let is_missed = |threat: &&Threat| threat.missed_from >= threshold;
        let counted = self.0.iter().filter(|threat| threat.is_known || is_missed(threat));
        let weights = Vec::from_iter(counted.map(|threat| threat.weight));
        let weight: f64 = self.0.iter().filter(is_missed).map(|threat| threat.weight).sum();
        let all = weights.len() as f64;
        [
            MissRate { share: self.missed(threshold) as f64 / all, trials: all },
            MissRate {
                share: weight / weights.iter().sum::<f64>(),
                trials: effective_count(&weights),
            },
        ]
    }
}

impl Calibration {
    pub fn new(labels: &[Label], findings: &[Answered], promise: Promise) -> Self {
        let [threats, with_inc] = [&[Class::Tp][..], &[Class::Tp, Class::Inc]]
            .map(|classes| Threats::new(labels, findings, classes));
        let known = threats.known_weights();
        // All four miss rates must pass, so no error level is spent on having several.
        let miss_rates =
            |threshold| [threats.miss_rates(threshold), with_inc.miss_rates(threshold)].concat();
        let passes = |threshold: &f64| {
            let shows = |MissRate { share, trials }| {
                binomial_cdf(share * trials, trials, promise.max_miss / 100.0)
                    <= promise.error_level()
            };
            !known.is_empty() && miss_rates(*threshold).into_iter().all(shows)
        };
        let loosest = grid().take_while(passes).last();

        let sorted_chances = |class: Option<Class>| {
            let wanted = labels
                .iter()
                .zip(findings)
                .filter(|(label, _)| class.is_none() || label.class == class);
            let mut chances =
                Vec::from_iter(wanted.filter_map(|(_, answered)| answered.chance.chance()));
            chances.sort_unstable_by(|one, other| other.total_cmp(one));
            chances
        };
        let chances = [None, Some(Class::Fp), Some(Class::Inc)].map(sorted_chances);
        let mut curve: Vec<OperatingPoint> = Vec::new();
        for threshold in grid() {
            let [closed, harmless_closed, inconclusive_closed] = chances
                .each_ref()
                .map(|chances| chances.partition_point(|chance| *chance >= threshold));
            let before = curve.last();
            if closed == before.map_or(0, |before| before.closed) {
                continue;
            }
            let threats_missed = threats.missed(threshold);
            let missed_with_inc = with_inc.missed(threshold);
            let miss_bound = match before {
                Some(before)
                    if before.threats_missed == threats_missed
                        && before.missed_with_inc == missed_with_inc =>
                {
                    before.miss_bound
                }
                _ if known.is_empty() => 100.0,
                _ => miss_rates(threshold)
                    .into_iter()
                    .map(|rate| promise.upper_bound(rate.share, rate.trials))
                    .fold(0.0, f64::max),
            };
            curve.push(OperatingPoint {
                threshold,
                closed,
                closed_percent: 100.0 * closed as f64 / labels.len() as f64,
                harmless_closed,
                inconclusive_closed,
                threats_missed,
                missed_with_inc,
                miss_bound,
            });
        }
        // Of the thresholds that close the most harmless findings, the strictest is certified,
        // since a looser one adds only harm.
        let allowed =
            curve.iter().filter(|step| loosest.is_some_and(|loosest| step.threshold >= loosest));
        let useful = allowed.filter(|step| step.harmless_closed > step.missed_with_inc);
        let always_missed = threats.missed(grid().next().unwrap_or(1.0));
        let labelled = || {
            labels
                .iter()
                .zip(findings)
                .filter_map(|(label, answered)| answered.p_fp.zip(label.class))
        };
        let is_unplaced = |(label, answered): &(&Label, &Answered)| {
            label.class == Some(Class::Tp) && !answered.tells_its_attack
        };
        Self {
            promise,
            threats: known.len(),
            effective_threats: if known.is_empty() { 0.0 } else { effective_count(&known) },
            threats_with_inc: with_inc.known_weights().len(),
            skipped: labels.iter().filter(|label| label.was_skipped()).count(),
            unplaced: labels.iter().zip(findings).filter(is_unplaced).count(),
            always_missed,
            threats_needed: promise.cases_needed(always_missed),
            loosest,
            certified: useful.min_by_key(|step| std::cmp::Reverse(step.harmless_closed)).copied(),
            fit: Fit::of(labelled()),
            auroc_threats: Fit::of(labelled().filter(|(_, label)| *label != Class::Inc)).auroc,
            curve,
        }
    }
}
