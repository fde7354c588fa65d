//! Turns a row of logits into the odds of a few options, or into a sampled token.

use llguidance::toktrie::SimpleVob;
use rand::Rng;

use super::row::Row;
use crate::engine::Token;

pub const NOT_FINITE: &str = "the model's output is not a number; its weights may be corrupt";

/// How the model rates a few options, at temperature 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Odds {
    logits: Vec<f32>,
    /// The probability of each option, renormalised over the options.
    pub probabilities: Vec<f64>,
    /// The probability of all other tokens.
    pub outside_mass: f64,
}

impl Odds {
    pub fn of(options: impl Iterator<Item = Token>, row: &[f32]) -> Result<Self, String> {
        let logits: Vec<f32> = options.map(|token| row[token as usize]).collect();
        let inside = log_sum_exp(&logits);
        let all = log_sum_exp(row);
        if !(inside.is_finite() && all.is_finite()) {
            return Err(NOT_FINITE.to_owned());
        }
        let weights = logits.iter().map(|logit| (f64::from(*logit) - inside).exp());
        let total: f64 = weights.clone().sum();
        let probabilities = weights.map(|weight| weight / total).collect();
        Ok(Self { logits, probabilities, outside_mass: (1.0 - (inside - all).exp()).max(0.0) })
    }

    pub fn choose(&self, temperature: f64, random: &mut impl Rng) -> usize {
        Row::whole(&self.logits).draw(temperature, random).expect("the logits were found finite")
    }
}

fn log_sum_exp(logits: &[f32]) -> f64 {
    let row = Row::whole(logits);
    row.best().map_or(f64::NAN, |best| {
        f64::from(logits[best]) + row.weights(logits[best], 1.0).sum::<f64>().ln()
    })
}

/// Draws one of the allowed tokens. Only the mask cuts tokens off, so a legal one is always left.
pub fn sample(
    row: &[f32],
    allowed: &SimpleVob,
    temperature: f64,
    random: &mut impl Rng,
) -> Result<Token, String> {
    let drawn = Row::masked(row, allowed.as_slice()).draw(temperature, random);
    drawn.map(|token| token as Token).ok_or_else(|| NOT_FINITE.to_owned())
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn odds_are_renormalised_and_the_rest_is_reported() {
        let row = [0.1f32, 0.5, 0.3, 0.1].map(f32::ln);
        let odds = Odds::of([0, 2].into_iter(), &row).unwrap();
        assert!(
            (odds.probabilities[0] - 0.25).abs() < 1e-6 && (odds.outside_mass - 0.6).abs() < 1e-6
        );
    }

    #[test]
    fn logits_that_are_not_numbers_give_no_verdict() {
        for broken in [f32::NAN, f32::INFINITY] {
            assert!(Odds::of([0, 1].into_iter(), &[0.0, 1.0, broken]).is_err());
            assert_eq!(Row::whole(&[0.0, broken]).best(), None);
        }
    }

    #[test]
    fn draws_follow_the_temperature_and_never_leave_the_mask() {
        let row = [0.2f32, 0.7, 0.1].map(f32::ln);
        let allowed = SimpleVob::from_slice(&[true, false, true]);
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for (temperature, expected) in [(0.0, 1.0), (0.5, 0.8), (1.0, 2.0 / 3.0)] {
            let mut counts = [0.0f64; 3];
            for _ in 0..10_000 {
                counts[sample(&row, &allowed, temperature, &mut random).unwrap() as usize] += 1e-4;
            }
            assert!(counts[1] == 0.0 && (counts[0] - expected).abs() < 0.015, "{counts:?}");
        }
    }
}
