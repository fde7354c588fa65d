//! Chooses which of the findings that would close go to a person instead, so that labels keep coming.

use std::collections::HashMap;

use super::family::Pattern;
use crate::digest;

#[derive(Clone, Copy)]
pub struct SpotChecks<'a> {
    pub percent: f64,
    /// Whoever writes a finding must not know it, or they could tell which findings are checked.
    pub secret: &'a str,
}

impl SpotChecks<'_> {
    pub const USUAL_PERCENT: f64 = 5.0;

    /// Says of each finding, given by its id and its pattern, whether it is checked. Each is drawn
    /// with the same chance, but the draws of those that have a pattern are dealt out by pattern.
    pub fn choose(self, findings: &[(&str, Option<&Pattern>)]) -> Vec<bool> {
        let lot = |(id, _): &(&str, _)| digest::seeded_hash(0, &format!("{} {id}", self.secret));
        let lots = Vec::from_iter(findings.iter().map(lot));
        let is_drawn = |lot: &u64| (*lot as f64) < self.percent / 100.0 * u64::MAX as f64;
        let mut are_checked = Vec::from_iter(lots.iter().map(is_drawn));

        let mut familiar = Vec::new();
        let mut draws = 0;
        for (place, (_, pattern)) in findings.iter().enumerate() {
            if let Some(pattern) = pattern {
                draws += usize::from(std::mem::take(&mut are_checked[place]));
                familiar.push((place, *pattern));
            }
        }
        familiar.sort_by_key(|(place, _)| lots[*place]);
        for place in in_order_of_checking(familiar).into_iter().take(draws) {
            are_checked[place] = true;
        }
        are_checked
    }
}

/// Each pattern gets one check before any gets a second, and rare and old patterns come first. Items
/// of one pattern keep their order.
pub fn in_order_of_checking<T>(items: Vec<(T, &Pattern)>) -> Vec<T> {
    let mut turns: HashMap<&str, usize> = HashMap::new();
    let mut ordered = Vec::new();
    for (item, pattern) in items {
        let turn = turns.entry(&pattern.id).or_default();
        let latest = pattern.latest.as_ref().and_then(|latest| latest.second);
        ordered.push(((*turn, pattern.harmless, latest), item));
        *turn += 1;
    }
    ordered.sort_by_key(|(urgency, _)| *urgency);
    ordered.into_iter().map(|(_, item)| item).collect()
}
