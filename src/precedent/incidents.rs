//! Counts how many incidents some open alerts are, which is what an analyst has to look into.

use super::sighting::Sighting;
use crate::suite::case::{BURST_GAP_S, Groups};

/// Alerts that follow each other closely are one incident if they share their host, or their shape.
pub fn count(open: &[&Sighting]) -> usize {
    let mut groups = Groups::default();
    join_neighbours(open, &mut groups, |sighting| sighting.host);
    join_neighbours(open, &mut groups, |sighting| Some(&sighting.shape.id));
    groups.count(open.len())
}

fn join_neighbours<'a, Key: Ord>(
    open: &[&'a Sighting],
    groups: &mut Groups,
    key: impl Fn(&'a Sighting) -> Option<Key>,
) {
    let keyed =
        open.iter().enumerate().filter_map(|(place, each)| Some((key(each)?, each.second, place)));
    let mut keyed = Vec::from_iter(keyed);
    keyed.sort_unstable();
    for [(key, second, place), (next_key, next_second, next_place)] in keyed.array_windows() {
        let is_close = second.zip(*next_second).is_none_or(|(one, next)| next - one <= BURST_GAP_S);
        if key == next_key && is_close {
            groups.join(*place, *next_place);
        }
    }
}
