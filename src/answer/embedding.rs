//! What a head's model is shown, both when the head is trained and when it is applied.

use anyhow::Result;

use crate::{learn::masked, run::Spool, suite::Finding, task::Question, worker::Texts};

/// The findings' texts with no times, ids or counters, except in the fields that are kept.
pub fn masked_texts(spool: &Spool, kept_fields: &[String]) -> Result<Texts> {
    let question = |finding: Result<Finding>| {
        let mut finding = finding?;
        // Masking must not change the rule, by which the order of the fields is found.
        if let Some(rule) = finding.rule() {
            finding.other.insert("rule".to_owned(), rule.into());
        }
        finding.evidence = masked(&finding.evidence, kept_fields);
        let text = spool.shown(&finding);
        Ok(Question::new(finding.label.id, text, vec![1]))
    };
    Texts::of(spool.findings()?.map(question))?.sorted()
}
