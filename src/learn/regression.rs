//! Logistic regression over the three classes, each of which counts equally.

use std::cell::RefCell;

use anyhow::{Context, Result};
use argmin::{
    core::{CostFunction, Executor, Gradient, State},
    solver::{linesearch::MoreThuenteLineSearch, quasinewton::LBFGS},
};

use crate::suite::Class;

const MEMORY: usize = 10;
const MOST_ITERATIONS: u64 = 300;
/// The fit ends when the gradient of the mean loss is shorter than this.
const TOLERANCE: f64 = 1e-4;

pub type Row = Vec<(u32, f32)>;

/// Returns each column's weight for each class, and then the classes' biases.
pub fn fit(rows: &[(Row, Class)], width: usize, strength: f64) -> Result<Vec<[f64; 3]>> {
    let mut counts = [0.0; 3];
    for (_, class) in rows {
        counts[*class as usize] += 1.0;
    }
    let loss = Loss {
        rows,
        counts,
        penalty: 1.0 / (strength * rows.len() as f64),
        last: RefCell::default(),
    };
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), MEMORY).with_tolerance_grad(TOLERANCE)?;
    let start = vec![0.0; 3 * (width + 1)];
    let done = Executor::new(loss, solver)
        .configure(|state| state.param(start).max_iters(MOST_ITERATIONS))
        .run()?;
    let best: &Vec<f64> = done.state().get_best_param().context("the fit found no weights")?;
    Ok(best.as_chunks().0.to_vec())
}

/// A class that is not present gets no chance.
pub fn chances(row: &[(u32, f32)], weights: &[[f64; 3]], is_present: [bool; 3]) -> [f64; 3] {
    let mut sums = weights[weights.len() - 1];
    for (column, value) in row {
        for (sum, weight) in sums.iter_mut().zip(&weights[*column as usize]) {
            *sum += weight * f64::from(*value);
        }
    }
    let sums =
        [0, 1, 2].map(|class| if is_present[class] { sums[class] } else { f64::NEG_INFINITY });
    let highest = sums.into_iter().fold(f64::NEG_INFINITY, f64::max);
    let odds = sums.map(|sum| (sum - highest).exp());
    let total: f64 = odds.iter().sum();
    odds.map(|odds| odds / total)
}

struct Loss<'a> {
    rows: &'a [(Row, Class)],
    counts: [f64; 3],
    penalty: f64,
    /// The optimiser asks for the loss and its gradient apart, and one pass gives both.
    last: RefCell<Evaluation>,
}

#[derive(Default)]
struct Evaluation {
    at: Vec<f64>,
    loss: f64,
    gradient: Vec<f64>,
}

impl Loss<'_> {
    fn evaluate(&self, at: &[f64]) {
        if self.last.borrow().at == at {
            return;
        }
        let (weights, _) = at.as_chunks::<3>();
        let is_present = self.counts.map(|count| count > 0.0);
        let classes = is_present.iter().filter(|is| **is).count() as f64;
        // The biases come last, and have no penalty.
        let biases = weights.len() - 1;
        let squares: f64 = at[..3 * biases].iter().map(|weight| weight * weight).sum();
        let mut loss = self.penalty / 2.0 * squares;
        let mut gradient =
            Vec::from_iter(weights.iter().map(|each| each.map(|weight| self.penalty * weight)));
        gradient[biases] = [0.0; 3];
        for (row, class) in self.rows {
            let share = 1.0 / (classes * self.counts[*class as usize]);
            let mut errors = chances(row, weights, is_present);
            loss -= share * errors[*class as usize].max(f64::MIN_POSITIVE).ln();
            errors[*class as usize] -= 1.0;
            let errors = errors.map(|error| share * error);
            for (column, value) in row.iter().chain(&[(biases as u32, 1.0)]) {
                for (slope, error) in gradient[*column as usize].iter_mut().zip(errors) {
                    *slope += error * f64::from(*value);
                }
            }
        }
        self.last.replace(Evaluation {
            at: at.to_vec(),
            loss,
            gradient: gradient.into_flattened(),
        });
    }
}

impl CostFunction for Loss<'_> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, at: &Vec<f64>) -> Result<f64> {
        self.evaluate(at);
        Ok(self.last.borrow().loss)
    }
}

impl Gradient for Loss<'_> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, at: &Vec<f64>) -> Result<Vec<f64>> {
        self.evaluate(at);
        Ok(self.last.borrow().gradient.clone())
    }
}
