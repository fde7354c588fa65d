//! Orders each rule's fields from the most constant to the most varied. In that order, the lean
//! texts of a rule's findings share the longest prefix.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
};

use serde::{Deserialize, Serialize};

use super::{
    Finding, lean,
    stash::{Span, Stash},
};
use crate::digest;

/// These limits keep a run's manifest and a policy within their sizes. The findings of rarer rules
/// keep the order that their fields came in.
const MOST_RULES: usize = 1000;
const MOST_FIELDS: usize = 200;
const LONGEST_PATH: usize = 60;
/// A field's number of distinct values is estimated from this many of their smallest hashes.
const SKETCH: usize = 64;

/// The paths of each rule's fields in order, by a digest of the rule's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FieldOrder(BTreeMap<String, Vec<String>>);

fn rule_of(finding: &Finding) -> String {
    digest::short(&digest::of_bytes(finding.rule().unwrap_or_default())).to_owned()
}

impl FieldOrder {
    pub(crate) fn sha256(&self) -> String {
        digest::of_json(serde_json::json!(self))
    }

    /// Returns a finding's lean text in this order. Fields that the order does not list come last,
    /// in the order that they came in.
    pub(crate) fn text_of(&self, finding: &Finding) -> String {
        let listed = self.0.get(&rule_of(finding)).into_iter().flatten();
        let places: HashMap<&String, usize> = listed.zip(0..).collect();
        let mut fields = lean::fields(&finding.evidence);
        fields.sort_by_cached_key(|field| places.get(&field.path).copied().unwrap_or(usize::MAX));
        lean::text(&fields)
    }
}

/// Derives a `FieldOrder` from findings. Neither their labels nor their sequence has a say in it.
pub(crate) struct FieldCounter {
    stash: Stash,
    by_rule: HashMap<String, Vec<Span>>,
}

/// How much one field varies among a rule's findings.
#[derive(Default)]
struct Variety {
    smallest: BTreeSet<u64>,
    findings: usize,
    /// The sum of the field's positions in the findings that have it.
    places: usize,
}

impl Variety {
    /// Estimates the field's number of distinct values in this many findings. Being absent counts
    /// as one more value.
    fn values(&self, findings: usize) -> u64 {
        let count = match self.smallest.last() {
            Some(largest) if self.smallest.len() == SKETCH => {
                (SKETCH as f64 * u64::MAX as f64 / *largest as f64) as u64
            }
            _ => self.smallest.len() as u64,
        };
        count + u64::from(self.findings < findings)
    }
}

impl FieldCounter {
    pub fn new() -> io::Result<Self> {
        Ok(Self { stash: Stash::new()?, by_rule: HashMap::new() })
    }

    pub fn add(&mut self, finding: &Finding) -> io::Result<()> {
        let fields = lean::fields(&finding.evidence)
            .into_iter()
            .filter(|field| field.path.len() <= LONGEST_PATH);
        let hashed = fields
            .take(MOST_FIELDS)
            .map(|field| (field.path, digest::seeded_hash(0, &field.value)));
        let span = self.stash.add(&Vec::from_iter(hashed))?;
        self.by_rule.entry(rule_of(finding)).or_default().push(span);
        Ok(())
    }

    pub fn finish(self) -> io::Result<FieldOrder> {
        let mut rules =
            Vec::from_iter(self.by_rule.into_iter().filter(|(_, findings)| findings.len() > 1));
        rules.sort_by(|(rule, findings), (other_rule, other_findings)| {
            other_findings.len().cmp(&findings.len()).then_with(|| rule.cmp(other_rule))
        });
        let mut order = FieldOrder::default();
        for (rule, findings) in rules.into_iter().take(MOST_RULES) {
            let mut fields: BTreeMap<String, Variety> = BTreeMap::new();
            for span in &findings {
                let hashed: Vec<(String, u64)> = self.stash.get(*span)?;
                for (place, (path, hash)) in hashed.into_iter().enumerate() {
                    let variety = fields.entry(path).or_default();
                    variety.findings += 1;
                    variety.places += place;
                    if variety.smallest.insert(hash) && variety.smallest.len() > SKETCH {
                        variety.smallest.pop_last();
                    }
                }
            }
            let mut fields = Vec::from_iter(fields);
            fields.sort_by_key(|(_, variety)| {
                (variety.values(findings.len()), variety.places / variety.findings)
            });
            let paths = fields.into_iter().take(MOST_FIELDS).map(|(path, _)| path).collect();
            order.0.insert(rule, paths);
        }
        Ok(order)
    }
}
