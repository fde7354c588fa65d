//! Puts findings in the order in which a person should look at them.

use std::{
    cmp::{Ordering, Reverse},
    collections::{BTreeMap, HashMap},
};

use crate::suite::{Answer, Class, Label};

/// Each finding's most urgent answer, most urgent first. The scanner's level settles a tie.
pub(crate) fn review_queue<'a>(labels: &[Label], answers: &'a [Answer]) -> Vec<&'a Answer> {
    let mut most_urgent: BTreeMap<&str, &Answer> = BTreeMap::new();
    for answer in answers {
        let kept = most_urgent.entry(&answer.id).or_insert(answer);
        if by_urgency(answer, kept).is_lt() {
            *kept = answer;
        }
    }
    let mut queue: Vec<&Answer> = most_urgent.into_values().collect();
    let levels: HashMap<&str, _> =
        labels.iter().map(|label| (&*label.id, label.severity)).collect();
    queue.sort_by_cached_key(|answer| Reverse(levels.get(&*answer.id).copied()));
    queue.sort_by(|left, right| by_urgency(left, right));
    queue
}

fn by_urgency(left: &Answer, right: &Answer) -> Ordering {
    // Nothing is known of a finding whose answer failed, so it comes straight after the threats.
    let rank = |answer: &Answer| match answer.verdict {
        Some(Class::Tp) => 0,
        None => 1,
        Some(Class::Inc) => 2,
        Some(Class::Fp) => 3,
    };
    let priority = |answer: &Answer| answer.priority.unwrap_or(0.0);
    // The surer a threat, the sooner; the surer that it is harmless, the later.
    // Precedent states no confidence, and what it calls harmless comes after all that a model does.
    let concern = |answer: &Answer| match answer.verdict {
        Some(Class::Fp) => -answer.confidence.unwrap_or(f64::INFINITY),
        _ => answer.confidence.unwrap_or(50.0),
    };
    rank(left)
        .cmp(&rank(right))
        .then(priority(right).total_cmp(&priority(left)))
        .then(concern(right).total_cmp(&concern(left)))
}
