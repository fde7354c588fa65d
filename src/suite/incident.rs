//! Joins alerts into incidents, which are what an analyst has to look into.

use super::case::{BURST_GAP_S, Groups};

/// The id of every incident starts so. A label that names one in `labelled_by` is part of one answer to it.
pub(crate) const ID_PREFIX: &str = "incident-";

/// Routine alerts of one kind are one incident unless they are so many seconds apart.
pub(crate) const ROUTINE_GAP_S: i64 = 86_400;

/// What decides which incident an alert belongs to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Circumstances {
    pub host: Option<u64>,
    /// Alerts of one kind read alike, apart from their times, numbers and ids.
    pub kind: u64,
    pub second: Option<i64>,
    /// A routine alert is probably harmless. It joins only its own kind, or a busy host would have one endless incident.
    pub is_routine: bool,
}

pub(crate) fn hash_of_host(host: &str) -> u64 {
    crate::digest::seeded_hash(0, &host.to_lowercase())
}

/// Returns, for each alert, the place of the first alert of its incident. Alerts that follow each other
/// closely are one incident if they share their host or their kind.
pub(crate) fn first_members(alerts: &[Circumstances]) -> Vec<usize> {
    let mut groups = Groups::default();
    let mut join_neighbours = |gap_s: i64, key: fn(&Circumstances) -> Option<u64>| {
        let mut keyed = Vec::new();
        for (place, alert) in alerts.iter().enumerate() {
            if let Some(key) = key(alert) {
                keyed.push((key, alert.second, place));
            }
        }
        keyed.sort_unstable();
        for [(key, second, place), (next_key, next_second, next_place)] in keyed.array_windows() {
            let is_close = second.zip(*next_second).is_none_or(|(one, next)| next - one <= gap_s);
            if key == next_key && is_close {
                groups.join(*place, *next_place);
            }
        }
    };
    join_neighbours(BURST_GAP_S, |alert| if alert.is_routine { None } else { alert.host });
    join_neighbours(BURST_GAP_S, |alert| (!alert.is_routine).then_some(alert.kind));
    join_neighbours(ROUTINE_GAP_S, |alert| alert.is_routine.then_some(alert.kind));
    (0..alerts.len()).map(|place| groups.root(place)).collect()
}

pub(crate) fn count(alerts: &[Circumstances]) -> usize {
    first_members(alerts).into_iter().enumerate().filter(|(place, first)| place == first).count()
}
