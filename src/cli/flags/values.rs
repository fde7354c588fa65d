//! Reads the values that several flags take.

use std::fmt::Display;

use anyhow::{Result, bail};
use clap::builder::RangedU64ValueParser;

/// A whole number from 1 to `most`.
pub fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}

pub fn temperature(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=10.0).contains(number));
    // Minus zero is in the range, and would be another setting than zero.
    number.map(f64::abs).ok_or("give a number from 0 to 10")
}

/// Fails if a flag gives one name two different values, since one of them would be lost.
pub fn ensure_one_value_each<N: Display, V: PartialEq>(
    flag: &str,
    pairs: &[(N, V)],
    are_one_name: impl Fn(&N, &N) -> bool,
) -> Result<()> {
    for (place, (name, value)) in pairs.iter().enumerate() {
        if pairs[..place]
            .iter()
            .any(|(other, earlier)| are_one_name(name, other) && earlier != value)
        {
            bail!("{flag} gives {name} two different values; give one");
        }
    }
    Ok(())
}
