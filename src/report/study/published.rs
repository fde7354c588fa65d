//! Lists the audits that came in publications, which have their headline figures only.

use crate::{
    analysis::PublishedAudit,
    digest,
    record::Facet,
    render::{Page, row},
    text::{decimal, figure_if_any},
};

pub fn write(page: &mut Page, all: &[PublishedAudit]) {
    let asked = |each: &PublishedAudit| {
        (each.audit.code_sha256.clone(), each.audit.reference_sha256.clone())
    };
    let mut sorted: Vec<_> = all.iter().collect();
    sorted.sort_by_key(|each| asked(each));
    for alike in sorted.chunk_by(|one, other| asked(one) == asked(other)) {
        let mut rows =
            vec![row!["", "F1 by type", "By location", "Failed", "Cut off", "Tokens", "Seconds"]];
        rows.extend(alike.iter().map(|PublishedAudit { from, audit }| {
            let strategy =
                audit.provenance.identity.facets().remove(&Facet::Strategy).unwrap_or_default();
            let [by_type, by_location] = [audit.by_type, audit.by_location]
                .map(|figures| decimal(figures.map(|figures| figures.f1)));
            row![
                format!("{} {strategy} at {from}", audit.provenance.model.name()),
                by_type,
                by_location,
                format!("{} of {}", audit.failed, audit.audits),
                audit.cut_off,
                figure_if_any(audit.tokens),
                figure_if_any(audit.seconds)
            ]
        }));
        let first = &alike[0].audit;
        page.heading(&format!(
            "Published audits of {} ({})",
            first.provenance.suite,
            digest::short(&first.code_sha256)
        ));
        page.table("<>", &rows);
        page.bullet("A publication has no reports, so no intervals, recurrence or union with SAST can be computed. Audits of other code, or against another reference, have a table of their own.");
    }
}
