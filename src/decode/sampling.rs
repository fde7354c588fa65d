use llguidance::toktrie::SimpleVob;
use rand::Rng;

use crate::engine::Token;

const NOT_FINITE: &str = "the model's output is not a number; its weights may be corrupt";

/// How the model rates a few options, at temperature 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Odds {
    logits: Vec<f32>,
    /// Renormalised over the options.
    pub probabilities: Vec<f64>,
    /// The probability of all other tokens.
    pub outside_mass: f64,
}

impl Odds {
    pub fn of(options: impl Iterator<Item = Token>, row: &[f32]) -> Result<Self, String> {
        let logits: Vec<f32> = options.map(|token| row[token as usize]).collect();
        let (inside, all) = (log_sum_exp(&logits), log_sum_exp(row));
        if !(inside.is_finite() && all.is_finite()) {
            return Err(NOT_FINITE.to_owned());
        }
        let weights = logits.iter().map(|logit| (f64::from(*logit) - inside).exp());
        let total: f64 = weights.clone().sum();
        let probabilities = weights.map(|weight| weight / total).collect();
        Ok(Self { logits, probabilities, outside_mass: (1.0 - (inside - all).exp()).max(0.0) })
    }

    pub fn choose(&self, temperature: f64, random: &mut impl Rng) -> usize {
        draw(&self.logits, temperature, random).expect("the logits were found finite")
    }
}

fn log_sum_exp(logits: &[f32]) -> f64 {
    let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let sum: f64 = logits.iter().map(|logit| f64::from((logit - highest).exp())).sum();
    f64::from(highest) + sum.ln()
}

/// Masks first and cuts nothing else off, so a legal token is always left.
pub fn sample(
    row: &[f32],
    allowed: &SimpleVob,
    temperature: f64,
    random: &mut impl Rng,
) -> Result<Token, String> {
    let mut masked = vec![f32::NEG_INFINITY; row.len()];
    let blocks = masked.chunks_mut(32).zip(row.chunks(32)).zip(allowed.as_slice());
    for ((masked, logits), bits) in blocks.filter(|(_, bits)| **bits != 0) {
        for (bit, (masked, logit)) in masked.iter_mut().zip(logits).enumerate() {
            *masked = if bits >> bit & 1 == 1 { *logit } else { f32::NEG_INFINITY };
        }
    }
    draw(&masked, temperature, random)
        .map(|token| token as Token)
        .ok_or_else(|| NOT_FINITE.to_owned())
}

/// The first of the highest logits, unless one is not a number or none is finite.
pub fn argmax(logits: &[f32]) -> Option<usize> {
    let (highest, has_nan) =
        logits.iter().fold((f32::NEG_INFINITY, false), |(highest, has_nan), logit| {
            (highest.max(*logit), has_nan | logit.is_nan())
        });
    logits.iter().position(|logit| *logit == highest).filter(|_| highest.is_finite() && !has_nan)
}

fn draw(logits: &[f32], temperature: f64, random: &mut impl Rng) -> Option<usize> {
    let best = argmax(logits)?;
    if temperature == 0.0 {
        return Some(best);
    }
    // Below this, a million tokens together weigh less than one in a billion.
    let negligible = logits[best] - (35.0 * temperature) as f32;
    let candidates = logits.iter().enumerate().filter(|(_, logit)| **logit >= negligible);
    let weigh = |(index, logit): (usize, &f32)| {
        (index, (f64::from(logit - logits[best]) / temperature).exp())
    };
    let weights: Vec<(usize, f64)> = candidates.map(weigh).collect();
    let mut left = random.random::<f64>() * weights.iter().map(|(_, weight)| weight).sum::<f64>();
    let drawn = weights.into_iter().find(|(_, weight)| {
        left -= weight;
        left < 0.0
    });
    Some(drawn.map_or(best, |(index, _)| index))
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
            assert_eq!(argmax(&[0.0, broken]), None);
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
