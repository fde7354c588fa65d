//! Audits in words and tables.

use std::collections::{BTreeMap, BTreeSet};

use super::charts;
use crate::{
    analysis::{
        audit::{AuditSummary, Config},
        audit_series::Track,
    },
    render::{Page, row},
    report::estimate::with_interval,
    score::audit::{Figures, Headline, Scores},
    text::{bytes, decimal, figure_if_any, ranges, rounded},
};

/// More configurations than this are more tables, which then fit a terminal and a page.
const COLUMNS: usize = 5;

impl AuditSummary {
    pub(super) fn scored(&self) -> impl Iterator<Item = (&Config, &Scores)> + Clone {
        self.configs.iter().filter_map(|config| Some((config, config.scores.as_ref()?)))
    }

    pub fn write_for_terminal(&self, page: &mut Page) {
        self.write_advice(page);
        self.write_figures(page);
        if self.reference.is_none() {
            self.write_reports(page, 20, true);
        }
    }

    pub fn write_advice(&self, page: &mut Page) {
        if self
            .configs
            .iter()
            .all(|config| config.effort.audits == 0 || config.track == Track::Sast)
            && self.runs.iter().any(|run| !run.facts.bases.is_empty())
        {
            page.paragraph(&format!(
                "The change to {} touches no code that is audited.",
                self.suite
            ));
        } else {
            self.write_verdict(page);
        }
        self.write_news(page);
    }

    pub fn write_figures(&self, page: &mut Page) {
        if self.reference.is_some() {
            self.write_scores(page);
        }
        self.write_effort(page);
        if self.reference.is_some() {
            page.charts(charts::all(self));
            self.write_combinations(page);
            self.write_breakdowns(page);
        }
        page.list("Notes", &self.notes());
    }

    /// Two rows for each configuration.
    fn rows(
        &self,
        header: Vec<String>,
        cells: impl Fn(&Config, &Figures, bool) -> Vec<String>,
    ) -> Vec<Vec<String>> {
        let rows = self.scored().flat_map(|(config, scores)| {
            [
                [
                    row![config.rank, config.name, "type"],
                    cells(config, &scores.figures.by_type, false),
                ]
                .concat(),
                [row!["", "", "location"], cells(config, &scores.figures.by_location, true)]
                    .concat(),
            ]
        });
        std::iter::once([row!["#", "", "By"], header].concat()).chain(rows).collect()
    }

    fn write_scores(&self, page: &mut Page) {
        let rows = self.rows(
            row!["F1", "Deviation", "Precision", "Recall", "Tied with"],
            |config, figures, by_location| {
                let Headline { f1_stdev, precision, recall, .. } = figures.headline;
                let f1 = config
                    .f1_interval
                    .as_ref()
                    .map(|both| if by_location { both.by_location } else { both.by_type });
                let deviation = Some(f1_stdev).filter(|_| config.effort.repetitions > 1);
                row![
                    f1.map(with_interval).unwrap_or_default(),
                    decimal(deviation),
                    decimal(precision),
                    decimal(recall),
                    if by_location { ranges(&config.not_apart_from) } else { String::new() }
                ]
            },
        );
        page.caption("Scores in percent, with 95% intervals over the projects, and F1's deviation over repetitions");
        page.table("><<>>>><", &rows);
        page.paragraph("Precision is the share of its reports that are known flaws, and recall the share of the known flaws that it reports. \
            More is better in both. By type, a report need only name the right kind of flaw. By location, it must also name the place.");
        if self.configs.iter().any(|config| config.effort.repetitions > 1) {
            let rows = self.rows(
                row!["Matched", "in all", "Unmatched", "in one", "in all"],
                |_, figures, _| {
                    row![
                        figures.matched_unique,
                        figures.matched_in_all,
                        figures.unmatched_unique,
                        figures.unmatched_in_one,
                        figures.unmatched_in_all
                    ]
                },
            );
            page.caption("Distinct reports, and in how many repetitions they come up");
            page.table("><<>", &rows);
        }
    }

    fn write_effort(&self, page: &mut Page) {
        let mut rows = vec![row![
            "#",
            "",
            "Audits",
            "Failed",
            "Cut off",
            "Tokens",
            "Seconds",
            "Cost",
            "Decoys, %"
        ]];
        for Config { rank, name, effort, scores, .. } in &self.configs {
            let [tokens, seconds, cost] =
                [effort.usage.tokens, effort.usage.seconds, effort.usage.cost].map(figure_if_any);
            rows.push(row![
                rank,
                name,
                effort.audits,
                effort.failed,
                effort.cut_off,
                tokens,
                seconds,
                cost,
                decimal(scores.as_ref().and_then(|scores| scores.decoys_reported))
            ]);
        }
        page.caption("Audits, and what one takes on average");
        page.table("><>", &rows);
        if self.reference.as_ref().is_some_and(|known| known.decoys > 0) {
            page.paragraph(
                "A decoy is safe code that looks like a flaw. The fewer it reports, the better.",
            );
        }
        for (config, pace) in self.configs.iter().flat_map(|config| {
            config.run.iter().flat_map(|run| &run.speed).map(move |pace| (config, pace))
        }) {
            let [prefill, decode] =
                [pace.rates.prefill_tokens_per_s, pace.rates.decode_tokens_per_s]
                    .map(figure_if_any);
            let memory =
                pace.peak_memory_bytes.map(|peak| format!("; {} at the peak", bytes(peak)));
            let energy = pace
                .joules
                .zip(pace.energy_covers.as_ref())
                .map(|(joules, covers)| format!("; {joules:.0} J at the {covers}"));
            let cost =
                pace.cost_covers.as_ref().map(|covers| format!("; the cost covers {covers}"));
            page.bullet(&format!(
                "{} on {}: {} tokens prefilled at {prefill} a second and {} reused; decoding at \
                 {decode}{}.",
                config.rank,
                pace.hardware,
                pace.tokens.prefilled,
                pace.tokens.reused,
                [memory, energy, cost].into_iter().flatten().collect::<String>()
            ));
        }
    }

    fn write_combinations(&self, page: &mut Page) {
        let mut rows = vec![row!["#", "Keeping", "F1", "Precision", "Recall"]];
        for (config, scores) in self.scored().filter(|(config, _)| config.track != Track::Sast) {
            let union = scores
                .with_sast
                .iter()
                .map(|with| ("what it or SAST reports".to_owned(), &with.union));
            let agreed = scores.agreed.iter().map(|(least, both)| {
                (format!("what {least} of {} repetitions report", config.effort.repetitions), both)
            });
            for (what, both) in union.chain(agreed) {
                let pair = |of: fn(&Headline) -> Option<f64>| {
                    format!("{} / {}", decimal(of(&both.by_type)), decimal(of(&both.by_location)))
                };
                rows.push(row![
                    config.rank,
                    what,
                    pair(|each| Some(each.f1)),
                    pair(|each| each.precision),
                    pair(|each| each.recall)
                ]);
            }
        }
        if rows.len() > 1 {
            page.caption("If only some reports were kept, or a scanner's (SAST) added (by type / by location)");
            page.table("><>", &rows);
        }
        let overlaps = self.scored().filter_map(|(config, scores)| {
            let with = scores.with_sast.as_ref()?;
            let only = |who: &str, flaws: &[String]| {
                format!(
                    "Only {who} found {}{}{}.",
                    flaws.len(),
                    if flaws.is_empty() { "" } else { ": " },
                    flaws.join(", ")
                )
            };
            Some(format!(
                "{}: both found {}, and neither {}. {} {}",
                config.name,
                with.both,
                with.neither,
                only("the model", &with.only_model),
                only("SAST", &with.only_sast)
            ))
        });
        page.list(
            "Flaws found by location in any repetition, beside SAST",
            &overlaps.collect::<Vec<_>>(),
        );
    }

    fn write_breakdowns(&self, page: &mut Page) {
        type Breakdown = fn(&Figures) -> BTreeMap<&String, f64>;
        let kinds: [(&str, bool, Breakdown); 3] = [
            ("Recall by type of flaw", true, |figures| {
                figures.recall_by_type.iter().map(|(kind, recall)| (kind, *recall)).collect()
            }),
            ("F1 by project", true, |figures| {
                figures.by_task.iter().map(|(task, headline)| (task, headline.f1)).collect()
            }),
            ("Unmatched reports in an audit, by type of flaw", false, |figures| {
                figures.unmatched_by_type.iter().map(|(kind, count)| (kind, *count)).collect()
            }),
        ];
        let scored: Vec<_> = self.scored().collect();
        for ((title, is_percent, of), some) in
            kinds.into_iter().flat_map(|kind| scored.chunks(COLUMNS).map(move |some| (kind, some)))
        {
            let columns: Vec<_> = some
                .iter()
                .map(|(_, scores)| [&scores.figures.by_type, &scores.figures.by_location].map(of))
                .collect();
            let names: BTreeSet<&String> =
                columns.iter().flatten().flat_map(|column| column.keys().copied()).collect();
            let number = |value: Option<&f64>| match value {
                _ if !is_percent => rounded(value.copied().or(Some(0.0)), 2),
                value => rounded(value.copied(), 0),
            };
            let mut rows = vec![
                std::iter::once(String::new())
                    .chain(
                        some.iter().map(|(config, _)| format!("{}. {}", config.rank, config.name)),
                    )
                    .collect::<Vec<_>>(),
            ];
            rows.extend(names.iter().map(|name| {
                std::iter::once((*name).clone())
                    .chain(columns.iter().map(|both| {
                        both.each_ref().map(|column| number(column.get(name))).join(" / ")
                    }))
                    .collect()
            }));
            let most = if is_percent {
                100.0
            } else {
                columns
                    .iter()
                    .flat_map(|[_, column]| column.values().copied())
                    .fold(f64::MIN_POSITIVE, f64::max)
            };
            let heat = names.iter().map(|name| {
                columns
                    .iter()
                    .map(|[_, column]| column.get(name).map_or(0.0, |value| value / most))
                    .collect()
            });
            if !names.is_empty() {
                page.caption(&format!("{title} (by type / by location)"));
                page.heatmap(&rows, heat.collect());
            }
        }
    }
}
