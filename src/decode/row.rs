//! Reads a row of logits in blocks that the compiler turns into vector instructions.
//!
//! A step of 64 sequences has up to 17 million logits, and the device waits while they are read.

use std::array;

use rand::Rng;

/// The bits in a word of a mask.
const LANES: usize = 32;
/// Lanes are folded into one number only once in this many logits.
const GROUP: usize = 32 * LANES;

type Block = [f32; LANES];

#[derive(Clone, Copy)]
pub struct Row<'a> {
    logits: &'a [f32],
    /// The mask has a bit for each logit. Without a mask, all logits are allowed.
    mask: Option<&'a [u32]>,
}

impl<'a> Row<'a> {
    pub fn whole(logits: &'a [f32]) -> Self {
        Self { logits, mask: None }
    }

    pub fn masked(logits: &'a [f32], mask: &'a [u32]) -> Self {
        Self { logits, mask: Some(mask) }
    }

    fn bits(&self, block: usize) -> u32 {
        self.mask.map_or(u32::MAX, |mask| mask.get(block).copied().unwrap_or(0))
    }

    fn groups(&self) -> std::ops::Range<usize> {
        0..self.logits.len().div_ceil(GROUP)
    }

    fn logits_of(&self, group: usize) -> &'a [f32] {
        &self.logits[group * GROUP..self.logits.len().min((group + 1) * GROUP)]
    }

    /// The allowed logits of a group, with their tokens.
    fn allowed(self, group: usize) -> impl Iterator<Item = (usize, f32)> {
        let tokens = self.logits.iter().copied().enumerate().skip(group * GROUP).take(GROUP);
        tokens.filter(move |(token, _)| self.bits(token / LANES) >> (token % LANES) & 1 == 1)
    }

    /// Folds each lane of a group, in which what is not allowed is minus infinity.
    #[inline(always)]
    fn fold(&self, group: usize, start: f32, with: impl Fn(f32, f32) -> f32) -> Block {
        let (blocks, rest) = self.logits_of(group).as_chunks::<LANES>();
        let last = (!rest.is_empty())
            .then(|| array::from_fn(|lane| rest.get(lane).copied().unwrap_or(f32::NEG_INFINITY)));
        let mut lanes = [start; LANES];
        let mut add = |index: usize, block: &Block| {
            let bits = self.bits(group * GROUP / LANES + index);
            if bits != 0 {
                for lane in 0..LANES {
                    let logit = if bits & 1 << lane != 0 { block[lane] } else { f32::NEG_INFINITY };
                    lanes[lane] = with(lanes[lane], logit);
                }
            }
        };
        blocks.iter().enumerate().for_each(|(index, block)| add(index, block));
        last.iter().for_each(|block| add(blocks.len(), block));
        lanes
    }

    /// The token with the highest allowed logit, the first in a tie. There is none if an allowed
    /// logit is not a number, or if the highest is not finite.
    pub fn best(&self) -> Option<usize> {
        let higher = |a: f32, b: f32| if b > a { b } else { a };
        let or_infinite = |logit: f32| if logit.is_nan() { f32::INFINITY } else { logit };
        let mut highest = f32::NEG_INFINITY;
        let mut best_group = 0;
        for group in self.groups() {
            // Few groups have a new highest logit, and this test runs at the speed of memory.
            let count_below = self
                .logits_of(group)
                .iter()
                .map(|logit| u32::from(*logit <= highest))
                .fold(0, u32::wrapping_add);
            if count_below as usize == GROUP {
                continue;
            }
            let lanes =
                self.fold(group, f32::NEG_INFINITY, |lane, logit| higher(lane, or_infinite(logit)));
            if lanes.iter().fold(false, |any, lane| any | (*lane > highest)) {
                highest = lanes.into_iter().fold(highest, higher);
                best_group = group;
            }
        }
        self.allowed(best_group)
            .find(|(_, logit)| *logit == highest && highest.is_finite())
            .map(|(token, _)| token)
    }

    /// Each group's weight, where that of the highest logit is 1.
    pub fn weights(self, highest: f32, inverse_temperature: f32) -> impl Iterator<Item = f64> {
        let add = move |sum, logit: f32| sum + weight(logit - highest, inverse_temperature);
        self.groups().map(move |group| self.fold(group, 0.0, add).into_iter().map(f64::from).sum())
    }

    pub fn draw(&self, temperature: f64, random: &mut impl Rng) -> Option<usize> {
        let best = self.best()?;
        let inverse_temperature = temperature.recip() as f32;
        if inverse_temperature.is_infinite() {
            return Some(best);
        }
        let highest = self.logits[best];
        let weights: Vec<f64> = self.weights(highest, inverse_temperature).collect();
        let mut left = random.random::<f64>() * weights.iter().sum::<f64>();
        let mut ends_in = |share: f64| {
            if left < share {
                return true;
            }
            left -= share;
            false
        };
        let group = weights.into_iter().position(&mut ends_in);
        let token = group.and_then(|group| {
            self.allowed(group)
                .find(|(_, logit)| ends_in(weight(logit - highest, inverse_temperature).into()))
        });
        // Rounding can leave a millionth of the weight to nobody.
        Some(token.map_or(best, |(token, _)| token))
    }
}

/// Computes `(below * inverse_temperature).exp()` for `below` up to 0, to a few parts in a million.
/// The standard library's `exp` would be a call for each number.
#[inline(always)]
fn weight(below: f32, inverse_temperature: f32) -> f32 {
    /// Adding this leaves the nearest whole number in the low bits, as a float's exponent.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    /// This polynomial gives 2 to a power within a half of 0, with the least relative error.
    const SERIES: [f32; 4] = [0.009_582_853, 0.055_906_426, 0.240_240_99, 0.693_124_2];
    // Without the instruction, `mul_add` is a call too.
    let is_fused = cfg!(any(target_feature = "fma", target_arch = "aarch64"));
    let mul_add = |a: f32, b: f32, c: f32| if is_fused { a.mul_add(b, c) } else { a * b + c };
    let power = below * (inverse_temperature * std::f32::consts::LOG2_E).min(f32::MAX);
    // The lowest power, -127, has an exponent of 0, and so no weight at all.
    let power = if power > -127.0 { power } else { -127.0 };
    let rounded = power + ROUNDER;
    let rest = power - (rounded - ROUNDER);
    let series =
        SERIES[1..].iter().chain(&[1.0]).fold(SERIES[0], |sum, next| mul_add(sum, rest, *next));
    series * f32::from_bits(rounded.to_bits() << 23)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn blocks_give_what_one_logit_at_a_time_gives(
            logits in prop::collection::vec((-400..100i16).prop_map(|n| f32::from(n) / 4.0), 1..3000),
            mask in prop::collection::vec(prop_oneof![Just(0), Just(u32::MAX), any::<u32>()], 94),
        ) {
            let allowed = || logits.iter().enumerate().filter(|(token, _)| mask[token / 32] >> (token % 32) & 1 == 1);
            let best = allowed().rev().max_by(|a, b| a.1.total_cmp(b.1)).map(|(token, _)| token);
            let row = Row::masked(&logits, &mask);
            prop_assert_eq!(row.best(), best);
            let Some(best) = best else { return Ok(()) };
            let exact: f64 = allowed().map(|(_, logit)| (f64::from(logit - logits[best]) / 2.0).exp()).sum();
            prop_assert!((row.weights(logits[best], 0.5).sum::<f64>() / exact - 1.0).abs() < 1e-5);
        }
    }

    #[test]
    fn draws_cross_groups_in_proportion() {
        let mut logits = vec![-90.0; 2500];
        logits[3] = 0.2f32.ln();
        logits[1500] = 0.5f32.ln();
        logits[2499] = 0.3f32.ln();
        let mut random: rand_chacha::ChaCha8Rng = rand::SeedableRng::seed_from_u64(1);
        let draws: Vec<_> =
            (0..5000).map(|_| Row::whole(&logits).draw(1.0, &mut random).unwrap()).collect();
        for (token, expected) in [(3, 1000), (1500, 2500), (2499, 1500)] {
            assert!(draws.iter().filter(|drawn| **drawn == token).count().abs_diff(expected) < 100);
        }
    }
}
