//! Finds the marks that an analyst's work leaves: words in a sentence, or a field that only some findings have.
//!
//! No mark need give the label by itself. One analyst writes "isolated" and another "reimaged", each in another field.

use std::collections::{BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::{
    BEYOND_CHANCE, Cell, FEWEST_PER_SIDE, Leak, LeakTest, NEARLY_NEVER_WRONG, ONE_SIDED_AT, Sign,
    Split, hash,
};

const MOST_WORDS_OF_A_VALUE: usize = 200;
/// Only a field's commonest words are tried.
const MOST_WORDS_OF_A_FIELD: usize = 200;
/// A mark must be in this share of one side's findings.
const LEAST_SHARE: f64 = 0.1;

/// These words of an analyst's count in any text.
#[rustfmt::skip]
const OF_ANALYSTS: [&str; 16] = [
    "benign", "harmless", "legit", "legitimate", "expected", "authorised", "authorized", "whitelisted", "allowlisted",
    "confirmed", "escalated", "isolated", "reimaged", "contained", "remediated", "closing",
];

/// Returns the hashes of a text's words, if it is written in sentences. A command's words give the label too, and are
/// fair evidence.
pub(super) fn words_in(text: &str) -> Vec<u64> {
    let tokens = Vec::from_iter(text.split_whitespace().rev().take(MOST_WORDS_OF_A_VALUE));
    let bare = tokens.iter().map(|token| token.trim_end_matches(['.', ',', ';', ':', '!', '?']));
    let words = Vec::from_iter(
        bare.filter(|word| !word.is_empty() && word.chars().all(char::is_alphabetic))
            .map(str::to_lowercase),
    );
    let has_sentences = tokens.iter().any(|token| token.ends_with(['.', '!', '?']));
    let is_prose = has_sentences && words.len() >= 2 && 3 * words.len() >= 2 * tokens.len();
    let counts =
        |word: &&String| is_prose || (tokens.len() > 1 && OF_ANALYSTS.contains(&word.as_str()));
    words.iter().filter(counts).map(hash).collect()
}

/// What one field's marks say of each row: the side that alone has such a mark in the row's training rows, plus 1.
struct Votes<'a> {
    field: &'a str,
    by_presence: Vec<u64>,
    by_words: Vec<u64>,
}

/// Gives each row the first vote that any of the lists has for it.
fn joined<'a>(rows: usize, lists: impl Iterator<Item = &'a Vec<u64>>) -> Vec<u64> {
    let mut all = vec![0; rows];
    for votes in lists {
        for (first, vote) in all.iter_mut().zip(votes).filter(|(first, _)| **first == 0) {
            *first = *vote;
        }
    }
    all
}

impl Split {
    /// Returns the votes of a mark that these rows have, unless it is rare or both sides have it.
    fn votes_of(&self, marked: &BTreeSet<usize>) -> Option<Vec<u64>> {
        let mut counts = [0.0; 2];
        for row in marked {
            counts[self.sides[*row]] += 1.0;
        }
        let owns = |side: usize, counts: [f64; 2], sizes: [f64; 2]| {
            let [own, other] = [side, 1 - side].map(|side| counts[side] / sizes[side]);
            counts[side] >= 3.0 && own >= LEAST_SHARE && own >= NEARLY_NEVER_WRONG * (own + other)
        };
        let side = (0..2).find(|side| owns(*side, counts, self.sizes))?;
        let features =
            Vec::from_iter((0..self.sides.len()).map(|row| u64::from(marked.contains(&row))));
        let vote = |(row, alike): (usize, [f64; 2])| {
            let is_known = marked.contains(&row) && owns(side, alike, self.training_rows[row]);
            if is_known { side as u64 + 1 } else { 0 }
        };
        Some(self.alike(&features).into_iter().enumerate().map(vote).collect())
    }
}

impl LeakTest {
    fn votes_of<'a>(&self, field: &'a str, cells: &[Cell], split: &Split) -> Votes<'a> {
        let mut rows_of_words = HashMap::<u64, BTreeSet<usize>>::new();
        for cell in cells {
            for word in &cell.words {
                rows_of_words.entry(*word).or_default().insert(cell.row);
            }
        }
        let mut words = Vec::from_iter(rows_of_words);
        words.sort_by_key(|(word, rows)| (std::cmp::Reverse(rows.len()), *word));
        words.truncate(MOST_WORDS_OF_A_FIELD);

        let votes_of = |marked: &BTreeSet<usize>| {
            let presence =
                Vec::from_iter((0..self.rows.len()).map(|row| u64::from(marked.contains(&row))));
            let is_the_rules = !split.holds_out_rules && self.follows_the_rule(&presence);
            if is_the_rules { None } else { split.votes_of(marked) }
        };
        let of_words = Vec::from_iter(words.iter().filter_map(|(_, rows)| votes_of(rows)));
        let of_presence = votes_of(&cells.iter().map(|cell| cell.row).collect());
        Votes {
            field,
            by_presence: joined(self.rows.len(), of_presence.iter()),
            by_words: joined(self.rows.len(), of_words.iter()),
        }
    }

    /// Adds the fields whose words leak, and then those that leak together.
    pub(super) fn add_leaks_by_marks(&self, split: &Split, leaks: &mut Vec<Leak>) {
        let is_found = |field: &str, leaks: &[Leak]| {
            leaks.iter().any(|leak| {
                field
                    .strip_prefix(&leak.field)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
        };
        let open = self
            .fields
            .par_iter()
            .filter(|(field, cells)| cells.len() >= 3 && !is_found(field, leaks));
        let mut all: Vec<Votes> =
            open.map(|(field, cells)| self.votes_of(field, cells, split)).collect();
        all.retain(|votes| votes.by_presence.iter().chain(&votes.by_words).any(|vote| *vote > 0));
        let leak = |field: &str, accuracy: f64, by| Leak {
            field: field.to_owned(),
            balanced_accuracy: 100.0 * accuracy,
            by_presence: false,
            by,
            kept: false,
        };
        for votes in &all {
            leaks.extend(
                split
                    .leak(&votes.by_words, true)
                    .map(|accuracy| leak(votes.field, accuracy, Sign::Words)),
            );
        }
        all.retain(|votes| !is_found(votes.field, leaks));

        // The evidence of each kind of attack has fields of its own. Those of analysts are few.
        const MOST_TOGETHER: usize = 4;
        for side in [1, 2] {
            let marking = Vec::from_iter(all.iter().filter(|votes| {
                votes.by_presence.contains(&side) || votes.by_words.contains(&side)
            }));
            let together = joined(
                self.rows.len(),
                marking.iter().flat_map(|votes| [&votes.by_presence, &votes.by_words]),
            );
            if (2..=MOST_TOGETHER).contains(&marking.len())
                && let Some(accuracy) = split.leak(&together, true)
            {
                for votes in marking {
                    if !is_found(votes.field, leaks) {
                        leaks.push(leak(votes.field, accuracy, Sign::Together));
                    }
                }
            }
        }
    }

    /// Compares the findings of the rules that have both some with a label and some with none.
    pub(super) fn add_what_only_the_decided_have(&self, leaks: &mut Vec<Leak>) {
        let of_decided = HashSet::<_>::from_iter(self.rows.iter().map(|row| row.rule));
        let undecided =
            Vec::from_iter(self.undecided.iter().filter(|(rule, _)| of_decided.contains(rule)));
        let of_both = HashSet::<_>::from_iter(undecided.iter().map(|(rule, _)| *rule));
        let is_compared = |row: &usize| of_both.contains(&self.rows[*row].rule);
        let decided = (0..self.rows.len()).filter(is_compared).count();
        if decided.min(undecided.len()) < FEWEST_PER_SIDE {
            return;
        }
        let error = 0.25 * (1.0 / decided as f64 + 1.0 / undecided.len() as f64).sqrt();
        for (field, cells) in &self.fields {
            let having = BTreeSet::from_iter(cells.iter().map(|cell| cell.row).filter(is_compared));
            // A field of one rule is looked for only in that rule's other findings.
            let rules = HashSet::<_>::from_iter(having.iter().map(|row| self.rows[*row].rule));
            let alike = Vec::from_iter(undecided.iter().filter(|(rule, _)| rules.contains(rule)));
            if alike.len() < FEWEST_PER_SIDE {
                continue;
            }
            let lacking = alike.iter().filter(|(_, fields)| !fields.contains(field)).count() as f64
                / alike.len() as f64;
            let accuracy = f64::midpoint(having.len() as f64 / decided as f64, lacking);
            let leaks_at = ONE_SIDED_AT.max(0.5 + BEYOND_CHANCE * error);
            if lacking >= NEARLY_NEVER_WRONG
                && accuracy >= leaks_at
                && leaks.iter().all(|leak| leak.field != *field)
            {
                let balanced_accuracy = 100.0 * accuracy;
                leaks.push(Leak {
                    field: field.clone(),
                    balanced_accuracy,
                    by_presence: true,
                    by: Sign::OnlyDecided,
                    kept: false,
                });
            }
        }
    }
}
