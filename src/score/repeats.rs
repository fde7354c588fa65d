//! Measures how far a finding's repeats agree, and what a vote among them gains.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{
    Difference, Error, Estimate, Key, Options, Scored, drift::percent_of_cases,
    sample::case_numbers,
};
use crate::suite::{Answer, Class, Label};

#[derive(Debug, Serialize)]
pub(crate) struct Repeatability {
    pub repeats: usize,
    /// How many findings have a verdict in every repeat.
    pub findings: usize,
    /// How many findings have the same verdict in every repeat.
    pub held: usize,
    pub held_rate: Estimate,
    /// The findings whose verdicts differ, with the least agreed first.
    pub wavering: Vec<Wavering>,
    /// A verdict needs more than half of the repeats. A finding with no such verdict goes to review.
    pub majority_vote: BTreeMap<Key, Vote>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Wavering {
    pub id: String,
    pub label: Option<Class>,
    pub verdicts: BTreeMap<Class, usize>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Vote {
    pub single: Option<f64>,
    pub voted: Option<f64>,
    pub gain: Difference,
}

impl Repeatability {
    pub fn of(
        labels: &[Label],
        answers: &[Answer],
        scored: &Scored,
        options: &Options,
    ) -> Result<Option<Self>, Error> {
        let repeats = scored.scores.counts.repeats;
        if repeats < 2 {
            return Ok(None);
        }
        let mut votes: BTreeMap<&str, BTreeMap<Class, usize>> = BTreeMap::new();
        for answer in answers {
            let Some(verdict) = answer.verdict else { continue };
            *votes.entry(&answer.id).or_default().entry(verdict).or_default() += 1;
        }
        let (case_of, cases) = case_numbers(labels);
        let places: HashMap<&str, usize> =
            labels.iter().map(|label| label.id.as_str()).zip(0..).collect();
        let mut sizes = vec![0.0; cases];
        let mut held = 0;
        let mut wavering = Vec::new();
        for (id, verdicts) in &votes {
            let place = places.get(id).copied();
            if verdicts.values().sum::<usize>() == repeats {
                held += usize::from(verdicts.len() == 1);
                match place {
                    Some(place) => sizes[case_of[place]] += 1.0,
                    None => sizes.push(1.0),
                }
            }
            if verdicts.len() > 1 {
                wavering.push(Wavering {
                    id: (*id).to_owned(),
                    label: place.and_then(|place| labels[place].class),
                    verdicts: verdicts.clone(),
                });
            }
        }
        wavering.sort_by_key(|finding| finding.verdicts.values().max().copied());

        let elected = |(id, verdicts): (&&str, &BTreeMap<Class, usize>)| {
            let winner = verdicts.iter().find(|(_, count)| 2 * **count > repeats);
            Answer::new(*id, winner.map_or(Class::Inc, |(verdict, _)| *verdict))
        };
        let voted = Scored::new(
            labels,
            &votes.iter().map(elected).collect::<Vec<_>>(),
            &Options { repeats: 1, ..*options },
        )?;
        let vote = |key| Vote {
            single: scored.ranked().operational().value(key),
            voted: voted.ranked().operational().value(key),
            gain: voted.difference(scored, key),
        };
        Ok(Some(Self {
            repeats,
            findings: sizes.iter().sum::<f64>() as usize,
            held,
            held_rate: percent_of_cases(held, &sizes),
            wavering,
            majority_vote: Key::HEADLINE
                .into_iter()
                .map(|key| (key, vote(key)))
                .filter(|(_, vote)| vote.voted.is_some())
                .collect(),
        }))
    }
}
