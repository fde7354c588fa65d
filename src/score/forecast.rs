//! Measures how well P(FP) says whether a finding is labelled FP.

use serde::Serialize;

use crate::suite::Class;

const BINS: usize = 10;

pub(super) struct Forecast {
    chance: f64,
    is_harmless: bool,
    bin: usize,
    count: f64,
    case: usize,
}

/// The forecasts are sorted by chance once, so that each draw of a bootstrap is one pass.
pub(super) struct Forecasts(Vec<Forecast>);

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Fit {
    /// The chance that a harmless finding has a higher P(FP) than another, a tie counting half.
    pub auroc: Option<f64>,
    pub calibration_error: Option<f64>,
    pub brier: Option<f64>,
    pub bins: Vec<Bin>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Bin {
    pub findings: usize,
    pub predicted: f64,
    pub observed: f64,
}

/// The sums over all the forecasts of one draw.
struct Totals {
    harmless: f64,
    others: f64,
    /// Pairs in which the harmless finding has the higher P(FP), a tie counting half.
    wins: f64,
    squared_errors: f64,
}

/// The sums over the forecasts of one draw that fall in one bin.
#[derive(Clone, Copy)]
struct BinSums {
    count: f64,
    predicted: f64,
    observed: f64,
}

impl Forecast {
    pub fn new(chance: f64, label: Class, count: f64, case: usize) -> Self {
        // A chance on an edge goes to the lower bin, as in scikit-learn.
        let bin = (1..BINS).filter(|edge| chance > *edge as f64 / BINS as f64).count();
        Self { chance, is_harmless: label == Class::Fp, bin, count, case }
    }
}

impl Forecasts {
    pub fn new(mut all: Vec<Forecast>) -> Self {
        all.sort_by(|one, other| one.chance.total_cmp(&other.chance));
        Self(all)
    }

    /// Measures the fit in several draws of a bootstrap, in one pass.
    pub fn fit<const DRAWS: usize>(
        &self,
        times_drawn: impl Fn(usize) -> [f64; DRAWS],
    ) -> [Fit; DRAWS] {
        let [mut harmless, mut others, mut wins, mut squares] = [[0.0; DRAWS]; 4];
        let mut bins = [[[0.0; DRAWS]; 3]; BINS];
        for tied in self.0.chunk_by(|one, other| one.chance == other.chance) {
            let Forecast { chance, bin, .. } = tied[0];
            let mut counts = [[0.0; DRAWS]; 2];
            for each in tied {
                for (count, times) in
                    counts[usize::from(each.is_harmless)].iter_mut().zip(times_drawn(each.case))
                {
                    *count += each.count * times;
                }
            }
            let [count, predicted, observed] = &mut bins[bin];
            for draw in 0..DRAWS {
                let tied_others = counts[0][draw];
                let tied_harmless = counts[1][draw];
                wins[draw] += tied_harmless * (others[draw] + tied_others / 2.0);
                squares[draw] +=
                    tied_harmless * (1.0 - chance).powi(2) + tied_others * chance.powi(2);
                harmless[draw] += tied_harmless;
                others[draw] += tied_others;
                count[draw] += tied_others + tied_harmless;
                predicted[draw] += chance * (tied_others + tied_harmless);
                observed[draw] += tied_harmless;
            }
        }
        std::array::from_fn(|draw| {
            let totals = Totals {
                harmless: harmless[draw],
                others: others[draw],
                wins: wins[draw],
                squared_errors: squares[draw],
            };
            let bins = bins.map(|[count, predicted, observed]| BinSums {
                count: count[draw],
                predicted: predicted[draw],
                observed: observed[draw],
            });
            Fit::of_sums(totals, bins)
        })
    }
}

impl Fit {
    fn of_sums(totals: Totals, bins: [BinSums; BINS]) -> Self {
        let Totals { harmless, others, wins, squared_errors } = totals;
        let mean = |sum: f64| (harmless + others > 0.0).then(|| sum / (harmless + others));
        let bin = |BinSums { count, predicted, observed }| {
            (count > 0.0).then(|| Bin {
                findings: count as usize,
                predicted: predicted / count,
                observed: observed / count,
            })
        };
        Self {
            auroc: (harmless * others > 0.0).then(|| wins / (harmless * others)),
            calibration_error: mean(
                bins.iter().map(|bin| (bin.predicted - bin.observed).abs()).sum(),
            ),
            brier: mean(squared_errors),
            bins: bins.into_iter().filter_map(bin).collect(),
        }
    }

    /// Measures the fit of pairs of a P(FP) and a label, with each finding counted once.
    pub(super) fn of(labelled: impl Iterator<Item = (f64, Class)>) -> Self {
        let all = labelled.map(|(chance, label)| Forecast::new(chance, label, 1.0, 0));
        let [fit] = Forecasts::new(all.collect()).fit(|_| [1.0]);
        fit
    }
}
