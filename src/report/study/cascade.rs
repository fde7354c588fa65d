//! Writes what a cascade of two runs would score.

use crate::{
    analysis::cascade::Cascade,
    render::{
        Page,
        chart::{Axis, Chart, Curve, Plot},
        row,
    },
    report::estimate::{signed, with_interval},
    text::decimal,
};

impl Cascade {
    pub fn write(&self, page: &mut Page) {
        let Self { first, then, steps, .. } = self;
        page.caption(&format!(
            "A cascade, in which {first} passes on to {then} what it is unsure of"
        ));
        let mut rows = vec![row![
            "--unsure",
            "Passed on, %",
            "Balanced OTS",
            "Critical misses",
            "Lead over the second"
        ]];
        rows.extend(steps.iter().map(|step| {
            row![
                step.unsure,
                decimal(Some(step.passed_percent)),
                decimal(step.balanced_ots.value),
                with_interval(step.critical_miss_rate),
                signed(step.lead)
            ]
        }));
        page.table("<>", &rows);
        if let Some(step) = self.no_worse_from.map(|place| &steps[place]) {
            let is_shown =
                step.passed_percent >= 100.0 || step.lead.low.is_some_and(|low| low >= 0.0);
            page.paragraph(&format!(
                "With --unsure {}, {}% of the findings are passed on, and the score is no lower than that of {then} alone, which is {}.{} \
                 Findings of a rule that the first stage never saw are always passed on.",
                step.unsure,
                decimal(Some(step.passed_percent)),
                decimal(self.alone),
                if is_shown { "" } else { " On other findings it could be lower, as the interval shows." }
            ));
        }
        let points = steps
            .iter()
            .filter_map(|step| Some((step.passed_percent, step.balanced_ots.value?)))
            .collect();
        let plot = Plot {
            x: Axis::fixed("Findings passed on, %", 0.0, 100.0),
            y: Axis::fitted("Balanced OTS, % (more is better)"),
            curves: vec![Curve { name: "The cascade".to_owned(), points }],
            levels: Vec::from_iter(self.alone.map(|alone| ("the second alone".to_owned(), alone))),
            ..Plot::default()
        };
        page.charts([Chart::plot("Quality against the share passed on", "", plot)]);
    }
}
