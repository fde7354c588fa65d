//! All that a precedent needs of one finding.

use std::sync::Arc;

use super::shape::{Particulars, Shape};
use crate::{
    digest, migrate,
    suite::{
        Class, Finding,
        incident::{self, Circumstances},
        time,
    },
};

/// Labels of one occasion count once, so that one closure in bulk makes no precedent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Occasion {
    /// The hours since 1970.
    Hour(i64),
    /// A finding with no time has the hash of its scan's name.
    Scan(u64),
}

/// What keeps a finding from being compared as a whole.
#[derive(Clone, Debug)]
pub enum Gap {
    /// The importer left out a part of what the scanner reported.
    Cut,
    /// These fields have text, and are withheld only because their names suggest a decision.
    WithheldText(Arc<[String]>),
}

#[derive(Debug)]
pub struct Sighting {
    pub id: String,
    pub(super) shape: Arc<Shape>,
    pub(super) particulars: Particulars,
    pub(super) occasion: Occasion,
    /// The finding's time, in seconds since 1970.
    pub second: Option<i64>,
    /// The hash of its host.
    pub(super) host: Option<u64>,
    pub class: Option<Class>,
    pub(super) is_labelled_by_model: bool,
    /// The hash of the incident whose one answer gave it its label.
    pub(super) answer: Option<u64>,
    /// How many alerts of its very text, host and hour were merged into it. A sample's weight says nothing of one hour.
    pub(super) alerts: f64,
    pub(super) gap: Option<Gap>,
}

impl Sighting {
    pub fn of(finding: &Finding) -> Self {
        let (shape, particulars) = Shape::of(finding);
        let label = &finding.label;
        let second = finding.time().and_then(time::seconds);
        let occasion = match second {
            Some(second) => Occasion::Hour(second.div_euclid(3600)),
            None => Occasion::Scan(digest::seeded_hash(0, finding.scan().unwrap_or_default())),
        };
        let withheld = finding.withheld_text();
        let is_threat = matches!(label.class, Some(Class::Tp | Class::Inc));
        // A threat's withheld text may be its analyst's, which it did not have when a policy would have met it.
        let gap = if finding.is_marked_unseen() || migrate::says_it_was_cut(&finding.evidence) {
            Some(Gap::Cut)
        } else if !withheld.is_empty() && !is_threat {
            Some(Gap::WithheldText(withheld.into()))
        } else {
            None
        };
        Self {
            id: label.id.clone(),
            shape: Arc::new(shape),
            particulars,
            occasion,
            second,
            host: finding.host().map(|host| incident::hash_of_host(&host)),
            class: label.class,
            is_labelled_by_model: label.labelled_by.as_deref() == Some("model"),
            answer: label
                .labelled_by
                .as_deref()
                .filter(|by| by.starts_with(incident::ID_PREFIX))
                .map(|id| digest::seeded_hash(0, id)),
            alerts: finding.originals().filter(|each| finding.is_just_like(each)).count() as f64,
            gap,
        }
    }

    /// Whether a person has labelled it harmless.
    pub(super) fn is_precedent(&self) -> bool {
        self.class == Some(Class::Fp) && !self.is_labelled_by_model
    }

    pub(crate) fn circumstances(&self) -> Circumstances {
        let kind = digest::seeded_hash(0, &self.shape.id);
        Circumstances { host: self.host, kind, second: self.second, is_routine: false }
    }

    pub fn rule(&self) -> &str {
        &self.shape.rule
    }

    pub fn is_threat(&self) -> bool {
        matches!(self.class, Some(Class::Tp | Class::Inc))
    }
}
