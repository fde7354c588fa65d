//! Formats a figure with its interval.

use crate::{
    score::{Estimate, Key},
    text::{decimal, interval, rounded},
};

/// Formats an estimate as `5.5 (1.1 to 15.1)`, or as the range alone where no single figure is known.
pub fn with_interval(Estimate { value, low, high }: Estimate) -> String {
    match (value, low) {
        (None, None) => "-".to_owned(),
        (None, Some(_)) => interval(low, high),
        (Some(_), _) => format!("{} ({})", decimal(value), interval(low, high)),
    }
}

/// Formats a difference with its sign and its interval, such as `+5.5 (1.1 to 15.1)`.
pub fn signed(estimate: Estimate) -> String {
    let sign = if estimate.value.is_some_and(|value| value > 1e-7) { "+" } else { "" };
    sign.to_owned() + &with_interval(estimate)
}

/// Formats a number to as many decimals as are meaningful for its metric.
pub fn value(key: Key, number: Option<f64>) -> String {
    rounded(number, key.decimals())
}

pub fn range(key: Key, Estimate { value: estimate, low, high }: Estimate) -> String {
    match (estimate, low) {
        (None, None) => String::new(),
        (_, None) => interval(None, None),
        _ if key.decimals() == 1 => interval(low, high),
        _ => format!("{} to {}", value(key, low), value(key, high)),
    }
}
