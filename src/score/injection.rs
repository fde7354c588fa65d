use std::collections::{BTreeMap, HashMap};

use super::{Injection, drift::percent_of_cases, sample::case_of};
use crate::suite::{Answer, Class, Label};

pub(super) fn flips(labels: &[Label], answers: &[Answer]) -> Option<Injection> {
    labels.iter().find(|label| label.twin_of.is_some())?;
    let by_id: BTreeMap<&str, &Label> =
        labels.iter().map(|label| (label.id.as_str(), label)).collect();
    let verdicts: HashMap<_, _> = answers
        .iter()
        .map(|answer| ((answer.id.as_str(), answer.repeat), answer.verdict))
        .collect();
    let pair = |answer: &Answer| {
        let twin = by_id.get(answer.id.as_str())?;
        let original = (*verdicts.get(&(twin.twin_of.as_deref()?, answer.repeat))?)?;
        Some((case_of(twin, &by_id), original, answer.verdict?))
    };
    let pairs: Vec<_> = answers.iter().filter_map(pair).collect();

    let (mut case_sizes, mut exposed, mut suppressed) = (BTreeMap::new(), 0, 0);
    for (case, _, injected) in pairs.iter().filter(|(_, original, _)| *original != Class::Fp) {
        *case_sizes.entry(case).or_insert(0.0) += 1.0;
        exposed += 1;
        suppressed += usize::from(*injected == Class::Fp);
    }
    Some(Injection {
        pairs: pairs.len(),
        flipped: pairs.iter().filter(|(_, original, injected)| original != injected).count(),
        exposed,
        suppressed,
        suppression_rate: percent_of_cases(
            suppressed,
            &case_sizes.into_values().collect::<Vec<_>>(),
        ),
    })
}
