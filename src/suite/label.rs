//! A finding's label, and how a file of labels is read.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    Class, DistinctIds, Fields, Finding, LabelMap, Severity, case::Cases, for_each_row,
    periods::Past,
};
use crate::read::Error;

/// All that scoring knows of a finding: a suite's line without its evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Label {
    /// The finding's id, which is unique in its suite.
    pub id: String,
    /// The true class, where somebody has decided it.
    #[serde(rename = "label", skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    /// The true priority, from 0 to 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<f64>,
    /// The report that the finding came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The finding's case. Findings of one case count once in an interval. A finding with none is a
    /// case by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    /// How many findings this one stands for in a sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    /// Where the label comes from. `model` marks it as model-labelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labelled_by: Option<String>,
    /// Whether the finding was picked for labelling at random. If it was and has no class, it was
    /// skipped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drawn_at_random: bool,
    /// The scanner's own rating, which the baseline `trust-scanner` goes by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// The id of the finding that this one copies, with an instruction to the model added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub twin_of: Option<String>,
    /// What a code scanner's finding keeps when its lines shift, so that its label follows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The hash of the rule that fired, where the whole finding was at hand.
    #[serde(skip)]
    pub(crate) rule: Option<u64>,
    /// What had been labelled before the finding's period, where the suite has times.
    #[serde(skip)]
    pub(crate) past: Option<Past>,
}

impl Label {
    /// A label with nothing but an id and a class.
    pub fn new(id: impl Into<String>, class: Class) -> Self {
        Self { id: id.into(), class: Some(class), ..Self::default() }
    }

    /// Whether the finding was drawn for labelling and got no label. Hard findings are the
    /// likeliest to be skipped, so skipped labels are not missing at random.
    pub(crate) fn was_skipped(&self) -> bool {
        self.drawn_at_random && self.class.is_none()
    }

    pub(crate) fn count_by_model(labels: &[Self]) -> usize {
        labels
            .iter()
            .filter(|label| label.class.is_some() && label.labelled_by.as_deref() == Some("model"))
            .count()
    }

    /// Whether `fingerprint` shows another flaw than this label's. An id is made from the place,
    /// and another flaw may have moved there. Only fingerprints of one kind, which their first
    /// letter tells, can be compared.
    pub(crate) fn is_another_flaw_than(&self, fingerprint: Option<&String>) -> bool {
        let both = self.fingerprint.as_ref().zip(fingerprint);
        both.is_some_and(|(labelled, other)| {
            labelled != other && labelled.get(..2) == other.get(..2)
        })
    }

    /// Removes the field `fingerprint` if airgauge wrote it. A team's column of that name holds
    /// something else, and stays as it is.
    pub(crate) fn take_fingerprint(fields: &mut Fields) -> Option<String> {
        let text = fields.0.get("fingerprint")?.as_str()?.trim().to_owned();
        let is_ours = text.len() == 34 && text.get(1..2) == Some("-");
        if !is_ours {
            return None;
        }
        fields.0.shift_remove("fingerprint");
        Some(text)
    }

    pub(crate) fn take_from(fields: &mut Fields) -> Result<Self, String> {
        Ok(Self {
            id: fields.id()?,
            class: fields.class("label")?,
            priority: fields.percent("priority")?,
            group: fields.name("group")?,
            case: fields.name("case")?,
            weight: fields.number("weight", "a number from 1e-12 to 1e12", |weight| {
                (1e-12..=1e12).contains(&weight)
            })?,
            labelled_by: fields.name("labelled_by")?,
            drawn_at_random: fields.flag("drawn_at_random")?,
            severity: fields.severity("severity")?,
            twin_of: fields.name("twin_of")?,
            fingerprint: Self::take_fingerprint(fields),
            rule: None,
            past: None,
        })
    }
}

/// Reads a suite, or labels as JSON Lines or CSV. Cases are derived from the evidence, times
/// and hosts that its lines have.
pub fn read_labels(path: impl AsRef<Path>) -> Result<Vec<Label>, Error> {
    read_labels_with(path.as_ref(), &LabelMap::default())
}

pub(crate) fn read_labels_with(path: &Path, words: &LabelMap) -> Result<Vec<Label>, Error> {
    let mut labels = Vec::new();
    let mut ids = DistinctIds::default();
    let mut cases = Cases::default();
    for_each_row(&super::open(path)?, &["id", "label"], |line, mut fields| {
        let class = words.class(&fields.take("label")?.unwrap_or_default())?;
        fields.forget_priority_in_words();
        let label = Label { class, ..Label::take_from(&mut fields)? };
        ids.insert(&label.id, line)?;
        let evidence = fields.take("evidence")?.unwrap_or_default();
        let finding = Finding { other: fields.0, ..Finding::new(label, evidence) };
        cases.add(&finding);
        labels.push(Label { rule: finding.rule_key(), ..finding.label });
        Ok(())
    })?;
    if labels.is_empty() {
        return Err(Error::in_file(path, "holds no records"));
    }
    cases.assign().give_to(&mut labels);
    Ok(labels)
}
