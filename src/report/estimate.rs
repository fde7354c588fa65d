//! A figure with its interval.

use crate::{
    score::{Estimate, Key},
    text::{decimal, interval, rounded},
};

/// Such as `5.5 (1.1 to 15.1)`, or the range alone where no single figure is known.
pub fn with_interval(Estimate { value, low, high }: Estimate) -> String {
    match (value, low) {
        (None, None) => "-".to_owned(),
        (None, Some(_)) => interval(low, high),
        (Some(_), _) => format!("{} ({})", decimal(value), interval(low, high)),
    }
}

/// The same for a difference, which has its sign.
pub fn signed(estimate: Estimate) -> String {
    let sign = if estimate.value.is_some_and(|value| value > 1e-7) { "+" } else { "" };
    sign.to_owned() + &with_interval(estimate)
}

/// To as many decimals as say something of this metric.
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
