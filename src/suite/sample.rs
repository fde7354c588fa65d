//! Makes a scanner's report smaller by merging duplicates and drawing a sample. The cases are
//! settled on all of its findings.

use std::{
    collections::{BTreeMap, HashMap},
    io,
};

use serde_json::{Value, json};

use super::{
    Class, Finding, RECIPE, UNSEEN, WITHHELD_TEXT,
    case::{Assigned, Cases, INTRUSION, is_derived},
    finding::DUPLICATES,
    stash::{Span, Stash},
};
use crate::digest;

/// A finding with more duplicates takes several lines, so that each stays far below the limits on a record.
const MAX_DUPLICATES: usize = 5_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dedupe {
    Duplicates,
    /// Merges only equal texts. A policy needs this, since it closes nothing on the answer to
    /// another text.
    SameText,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Draw {
    /// Draws this many findings, in equal shares for the rules.
    ByRule(usize),
    Plain(usize),
}

impl Draw {
    pub fn size(self) -> usize {
        let (Self::ByRule(size) | Self::Plain(size)) = self;
        size
    }
}

/// Merges and samples findings. They wait on the disk, and only what decides which are kept is held
/// in memory.
pub(crate) struct Sampler {
    stash: Stash,
    dedupe: Option<Dedupe>,
    seed: u64,
    kept: Vec<Kept>,
    /// Findings with different labels are never merged: that would hide the disagreement.
    by_key: HashMap<(String, Option<Class>), usize>,
    strata: HashMap<String, usize>,
    cases: Cases,
    has_stated_links: bool,
}

struct Kept {
    finding: Span,
    /// The finding's number in `Sampler::cases`.
    number: usize,
    /// The hash of the evidence, where duplicates are merged.
    text: Option<blake3::Hash>,
    duplicates: Vec<Span>,
    members: usize,
    weight: f64,
    stratum: usize,
    /// A seeded hash that decides whether the finding is drawn, whatever the order of the input.
    draw_order: u64,
}

/// Lists a merged finding and its earlier duplicates, as entries under the key `DUPLICATES`.
/// `is_same_text` says whether it reads exactly like the finding that it is merged into.
fn duplicate_entries(finding: &Finding, is_same_text: bool) -> Value {
    let entries = finding.originals().map(|each| {
        let (time, host) = finding.time_and_host_of(&each);
        json!({
            "id": each.id,
            "source": each.source,
            "same_text": is_same_text && each.has_same_text,
            "time": time,
            "host": host,
        })
    });
    entries.collect()
}

impl Sampler {
    pub fn new(dedupe: Option<Dedupe>, seed: u64) -> io::Result<Self> {
        Ok(Self {
            stash: Stash::new()?,
            dedupe,
            seed,
            kept: Vec::new(),
            by_key: HashMap::new(),
            cases: Cases::default(),
            has_stated_links: false,
            strata: HashMap::new(),
        })
    }

    /// Adds a finding. It is in one case with every finding that has any of these `links`.
    pub fn add(&mut self, finding: Finding, links: Vec<String>) -> io::Result<()> {
        let number = self.cases.add(&finding);
        self.has_stated_links |= !links.is_empty();
        for link in links {
            self.cases.groups.link(number, link);
        }

        let weight = finding.label.weight.unwrap_or(1.0);
        let members = finding.originals().count();
        let mut drawn_by = finding.label.id.clone();
        let mut text = None;
        if let Some(dedupe) = self.dedupe {
            let text_hash = blake3::hash(finding.evidence.to_string().as_bytes());
            let likeness = match dedupe {
                Dedupe::Duplicates => finding.duplicate_key(),
                Dedupe::SameText => text_hash.to_string(),
            };
            // All that a policy or an interval goes by must be the same too.
            let stated = finding.label.case.as_deref().filter(|case| !is_derived(case));
            let unseen = finding.other.get(UNSEEN);
            let recipe = finding.other.get(RECIPE);
            drawn_by = digest::of_json(json!([likeness, stated, finding.rule(), unseen]));
            let withheld = finding.other.get(WITHHELD_TEXT);
            let place = match dedupe {
                Dedupe::Duplicates => Value::Null,
                Dedupe::SameText => {
                    json!([finding.host(), finding.time().and_then(super::time::hour)])
                }
            };
            let key = (
                format!("{drawn_by}{}", json!([recipe, withheld, finding.label.severity, place])),
                finding.label.class,
            );
            if let Some(&index) = self.by_key.get(&key)
                && self.kept[index].members < MAX_DUPLICATES
            {
                let kept = &mut self.kept[index];
                let entries = duplicate_entries(&finding, kept.text == Some(text_hash));
                kept.duplicates.push(self.stash.add(&entries)?);
                kept.weight += weight;
                kept.members += members;
                self.cases.groups.join(kept.number, number);
                return Ok(());
            }
            self.by_key.insert(key, self.kept.len());
            text = Some(text_hash);
        }
        let next = self.strata.len();
        let stratum = *self.strata.entry(finding.rule().unwrap_or_default()).or_insert(next);
        self.kept.push(Kept {
            finding: self.stash.add(&finding)?,
            number,
            text,
            duplicates: Vec::new(),
            members,
            weight,
            stratum,
            draw_order: digest::seeded_hash(self.seed, &drawn_by),
        });
        Ok(())
    }

    /// How many findings are left before any sample is drawn.
    pub fn len(&self) -> usize {
        self.kept.len()
    }

    /// Yields the findings that are left, in their order. Each keeps the case that it had among all
    /// the findings, and has a weight wherever it stands for others.
    pub fn finish(
        mut self,
        draw: Option<Draw>,
        limit: Option<usize>,
    ) -> io::Result<impl Iterator<Item = io::Result<Finding>>> {
        match draw.filter(|draw| draw.size() < self.kept.len()) {
            Some(Draw::ByRule(size)) => self.draw(self.strata_by_rule(size), size),
            Some(Draw::Plain(size)) => self.draw(vec![(0..self.kept.len()).collect()], size),
            None => {}
        }
        let weighs = self.dedupe.is_some() || draw.is_some();
        let is_cut = limit.is_some_and(|limit| limit < self.kept.len());
        let stores_cases = weighs || is_cut || self.has_stated_links;
        self.kept.truncate(limit.unwrap_or(usize::MAX));
        let Assigned { mut cases, mut intrusions, .. } = self.cases.assign();
        let stash = self.stash;
        Ok(self.kept.into_iter().map(move |kept| {
            let mut finding = stash.finding(kept.finding)?;
            if stores_cases {
                finding.label.case = cases[kept.number].take();
                if let Some(intrusion) = intrusions[kept.number].take()
                    && finding.label.case.as_ref() != Some(&intrusion)
                {
                    finding.other.insert(INTRUSION.to_owned(), intrusion.into());
                }
            }
            if weighs {
                finding.label.weight = Some(kept.weight);
            }
            for span in kept.duplicates {
                let more: Vec<Value> = stash.get(span)?;
                if let Value::Array(duplicates) =
                    finding.other.entry(DUPLICATES).or_insert_with(|| json!([]))
                {
                    duplicates.extend(more);
                }
            }
            Ok(finding)
        }))
    }

    /// Groups the kept findings by rule into at most `size` strata, the smallest first.
    fn strata_by_rule(&self, size: usize) -> Vec<Vec<usize>> {
        let mut names: Vec<(usize, &String)> =
            self.strata.iter().map(|(name, index)| (*index, name)).collect();
        names.sort_unstable();
        let mut by_name: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
        for (index, kept) in self.kept.iter().enumerate() {
            by_name.entry(names[kept.stratum].1).or_default().push(index);
        }
        let mut strata: Vec<Vec<usize>> = by_name.into_values().collect();
        strata.sort_by_key(Vec::len);
        // A rule that could not be drawn would be missing from every estimate, so the rarest share a stratum.
        if strata.len() > size {
            let pooled = strata.drain(..=strata.len() - size.div_ceil(2)).flatten().collect();
            strata.push(pooled);
            strata.sort_by_key(Vec::len);
        }
        strata
    }

    /// Draws `size` findings in equal shares from the strata, as far as each has enough. A drawn
    /// finding's weight grows by how many findings it stands for.
    fn draw(&mut self, strata: Vec<Vec<usize>>, size: usize) {
        let mut left = size;
        let count = strata.len();
        for (done, mut members) in strata.into_iter().enumerate() {
            let share = (left / (count - done)).min(members.len());
            left -= share;
            members.sort_by_key(|index| self.kept[*index].draw_order);
            let stands_for = members.len() as f64 / share as f64;
            for (rank, index) in members.into_iter().enumerate() {
                self.kept[index].weight *= if rank < share { stands_for } else { 0.0 };
            }
        }
        self.kept.retain(|kept| kept.weight > 0.0);
    }
}
