//! An audit's reports one by one, and what became of its baseline's.

use crate::{
    analysis::{
        audit::{AuditSummary, Config},
        audit_baseline::{Count, Gone},
    },
    project::Report,
    render::{Page, kept, row},
    score::audit::Recurring,
    text::{counted, some_of},
};

fn named(report: &Report) -> String {
    format!("{} at {}", report.kind, report.place)
}

impl AuditSummary {
    /// What a pipeline asks: what is new, and whether the gates hold.
    pub(super) fn write_news(&self, page: &mut Page) {
        for config in &self.configs {
            let Some(since) = &config.since else { continue };
            page.paragraph(&format!(
                "Against {}, {} has {} new, {} known and {} fixed.",
                since.baseline,
                config.name,
                since.new,
                since.known,
                since.fixed.len()
            ));
            let list = |gone: &[Gone], keep: fn(&Gone) -> bool| {
                Vec::from_iter(
                    gone.iter().filter(|each| keep(each)).map(|each| named(&each.report)),
                )
            };
            let lists = [
                (
                    "New",
                    config
                        .reports
                        .iter()
                        .filter(|each| each.known == Some(false))
                        .map(|each| named(&each.report))
                        .collect(),
                ),
                ("Fixed", list(&since.fixed, |each| !each.line_is_unchanged)),
                (
                    "No longer reported, but its line is unchanged, so check that it is fixed",
                    list(&since.fixed, |each| each.line_is_unchanged),
                ),
                ("Not audited again, so neither known nor fixed", list(&since.unchecked, |_| true)),
            ];
            for (start, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
                page.bullet(&format!("{start}: {}.", some_of(list)));
            }
        }
        for gate in &self.gates {
            let configs = self.configs.iter().filter(|config| config.name == gate.config);
            let key: Count = gate.requirement.key;
            let counted_ones = configs.flat_map(|config| {
                config.reports.iter().filter(move |each| key.takes(each, config.effort.repetitions))
            });
            let which = Vec::from_iter(counted_ones.map(|each| named(&each.report)));
            page.paragraph(&format!(
                "The gate {} {}: {} has {} that most repetitions agree on{}{}.",
                gate.requirement,
                if gate.passed { "passed" } else { "FAILED" },
                gate.config,
                counted(gate.count, "such report"),
                if which.is_empty() { "" } else { ": " },
                some_of(&which)
            ));
        }
    }

    pub fn write_reports(&self, page: &mut Page, most: usize, with_evidence: bool) {
        for config in &self.configs {
            page.caption(&format!(
                "{}: {}",
                config.name,
                counted(config.reports.len(), "distinct report")
            ));
            let reports = &config.reports[..most.min(config.reports.len())];
            if !reports.is_empty() {
                page.table("><", &self.rows_of(config, reports, with_evidence));
            }
            for each in reports.iter().filter(|each| with_evidence && !each.code.is_empty()) {
                page.code(&format!("The code of {}", named(&each.report)), &each.code);
            }
            if config.reports.len() > most {
                page.bullet(&format!(
                    "{} more are in --json, and in `airgauge report --format csv`.",
                    config.reports.len() - most
                ));
            }
        }
    }

    /// Without the columns that would say nothing.
    fn rows_of(
        &self,
        config: &Config,
        reports: &[Recurring],
        with_evidence: bool,
    ) -> Vec<Vec<String>> {
        let has_standing = self.reference.is_some()
            || reports.iter().any(|each| each.judged.is_some() || each.report.invented);
        let columns = [
            true,
            self.projects > 1,
            true,
            true,
            config.since.is_some(),
            has_standing,
            with_evidence,
        ];
        let row = |each: &Recurring| {
            row![
                format!(
                    "{} of {}",
                    each.recurrence,
                    config.effort.repetitions.max(each.recurrence)
                ),
                each.task,
                each.report.kind,
                each.report.place,
                each.novelty(),
                each.standing(),
                each.report.description
            ]
        };
        let header =
            row!["Audits", "Project", "Type", "Place", "Baseline", "Standing", "Description"];
        let shown = |cells: Vec<String>| kept(cells, &columns).collect();
        [header].into_iter().chain(reports.iter().map(row)).map(shown).collect()
    }
}
