//! Compares benchmarks in words and tables.

use super::benchmark::{TOO_SHORT, failure_note, score, what_was_run, with_spread};
use crate::{
    analysis::{
        Need,
        machines::{Cheapest, Machine, Machines},
    },
    record::{Change, benchmark::Benchmark},
    render::{Page, row},
    score::Key,
    text::{figure, figure_if_any},
};

impl Machines {
    /// Answers a buyer's question: which machine keeps up or, where no need is given, which is fastest.
    pub fn write_advice(&self, page: &mut Page) {
        let Some(need) = &self.need else {
            let rate =
                |machine: &&Machine| machine.benchmark.measured.backlog.findings_per_hour.value;
            if let Some(fastest) =
                self.machines.iter().max_by(|one, other| rate(one).total_cmp(&rate(other)))
            {
                page.answer("How fast is it?", &format!(
                    "{} {} {} findings an hour, of {} with {}. To learn whether that is enough, give --need, such as --need 20000/day.",
                    fastest.file,
                    if self.machines.len() > 1 { "is the fastest machine. It clears" } else { "clears" },
                    figure(rate(&fastest)), fastest.benchmark.suite, fastest.benchmark.model.name
                ));
            }
            return;
        };
        for choice in &self.choices {
            page.answer("Which machine keeps up?", &choice.sentence(need));
        }
        let benchmarks = self
            .machines
            .iter()
            .filter_map(|machine| Some((&machine.file, machine.need.as_ref()?)));
        let sized = Vec::from_iter(
            benchmarks.chain(self.sized_runs.iter().map(|run| (&run.file, &run.need))),
        );
        for (file, sizing) in &sized {
            page.bullet(&sizing.sentence(&format!("The machine of {file}")));
        }
        if sized.is_empty() {
            page.paragraph(&format!("Nothing here can say which machine keeps up with {}. That takes a benchmark or a complete run. {TOO_SHORT}.", need.text()));
        }
    }

    pub fn write(&self, page: &mut Page) {
        if self.machines.is_empty() {
            return;
        }
        page.heading("Machines");
        for Machine { number, file, benchmark, .. } in &self.machines {
            page.labelled(
                &format!("  {number}  "),
                &format!("{file}: {}", what_was_run(benchmark)),
            );
        }
        let mut speed = vec![row![
            "",
            "Backlog, findings/hour",
            "Live, findings/hour",
            "Verdict, s",
            "Joules",
            "Cost if busy",
            "Cost at need"
        ]];
        let mut quality =
            vec![row!["", "Findings", "Balanced OTS", "Critical misses", "False review load"]];
        for Machine { number, benchmark, need, .. } in &self.machines {
            let measured = &benchmark.measured;
            let live = measured.live.as_ref().map(|live| {
                format!(
                    "{} within {} s",
                    figure(live.findings_per_hour.value),
                    measured.p95_limit_s
                )
            });
            speed.push(row![
                number,
                with_spread(measured.backlog.findings_per_hour, figure),
                live.unwrap_or_else(|| "-".to_owned()),
                figure_if_any(measured.single.time_to_verdict_s.p50.map(|time| time.value)),
                figure_if_any(benchmark.energy.as_ref().map(|energy| energy.joules_per_finding)),
                figure_if_any(benchmark.cost.as_ref().map(|cost| cost.per_1000_findings)),
                figure_if_any(need.as_ref().and_then(|sizing| sizing.cost_per_1000_findings)),
            ]);
            if let Some(scores) = &benchmark.quality {
                let mut row = row![number, scores.labelled];
                row.extend(Key::HEADLINE.map(|key| score(scores.metrics.get(key.key()))));
                quality.push(row);
            }
        }
        page.caption("Speed and cost");
        page.table("<>", &speed);
        page.paragraph(
            "Backlog is the rate with all findings waiting, and in brackets the slowest and fastest round. Live is the highest rate \
             at which 95% of findings that arrive one by one are answered within that time. Verdict is the usual wait of one analyst. \
             Joules are for one finding. Costs are for 1,000 findings in your currency, on a machine that is always busy and at your need. \
             A dash was not measured, or had too few answers.",
        );
        if quality.len() > 1 {
            page.caption(
                "Quality on the findings that each reached, in percent, with 95% intervals",
            );
            page.table("<>", &quality);
        }
    }
}

impl Cheapest {
    fn sentence(&self, need: &Need) -> String {
        let among = self.among.join(", ");
        let need = need.text();
        let fleet = &self.cheapest_fleet;
        let alone = match (&self.cheapest, self.among.len()) {
            (Some(offer), 1) => format!(
                "The machine of {among} keeps up with {need}, at {} a year",
                figure(offer.cost_per_year)
            ),
            (Some(offer), _) => format!(
                "Of {among}, the cheapest that keeps up with {need} is {}, at {} a year",
                offer.file,
                figure(offer.cost_per_year)
            ),
            (None, 1) => format!("One machine like that of {among} does not keep up with {need}"),
            (None, _) => format!("Of {among}, none keeps up with {need} alone"),
        };
        let several = (fleet.machines > 1).then(|| {
            format!(
                " The cheapest way is {} machines like {}, at {} a year.",
                fleet.machines,
                fleet.file,
                figure(fleet.cost_per_year)
            )
        });
        format!(
            "{alone}.{} That counts {}, and not the quality.",
            several.unwrap_or_default(),
            self.covers
        )
    }
}

pub fn notes(machines: &[Machine]) -> Vec<String> {
    let mut notes = Vec::new();
    let Some((first, others)) = machines.split_first() else { return notes };
    for machine in others {
        let (ours, theirs) = (&first.benchmark, &machine.benchmark);
        let changes = ours.identity.changes_to(&theirs.identity, &[]);
        let mut differences = Vec::from_iter(changes.iter().map(Change::as_contrast));
        let [one, other] = [ours, theirs].map(|benchmark| benchmark.measured.p95_limit_s);
        if one != other {
            differences.push(format!("--p95 ({other}, not {one})"));
        }
        if !differences.is_empty() {
            notes.push(format!(
                "{} did other work than {}: {}.",
                machine.file,
                first.file,
                differences.join("; ")
            ));
        }
    }
    let mut note_unless_alike = |what: &str, of: fn(&Benchmark) -> Option<&String>| {
        let each: Vec<_> = machines
            .iter()
            .filter_map(|machine| Some((&machine.file, of(&machine.benchmark)?)))
            .collect();
        if each.iter().any(|(_, text)| *text != each[0].1) {
            let each: Vec<_> =
                each.iter().map(|(file, text)| format!("{text} for {file}")).collect();
            notes.push(format!(
                "{what} cannot be ranked, since they cover different things: {}.",
                each.join("; ")
            ));
        }
    };
    note_unless_alike("The joules", |benchmark| Some(&benchmark.energy.as_ref()?.covers));
    note_unless_alike("The costs", |benchmark| Some(&benchmark.cost.as_ref()?.covers));
    for machine in machines {
        let caveats = caveats(machine);
        if !caveats.is_empty() {
            notes.push(format!("{}: {}", machine.file, caveats.join(" ")));
        }
    }
    notes
}

fn caveats(Machine { file, benchmark, need, .. }: &Machine) -> Vec<String> {
    let mut caveats = Vec::from_iter(failure_note(benchmark));
    if Need::is_too_short(&benchmark.suite) {
        caveats.push(format!("{TOO_SHORT}."));
    }
    if let Some(cost) = &benchmark.cost {
        caveats.push(format!("Its cost assumes {}.", cost.assumptions));
    }
    if need.is_some() && benchmark.prices.price.is_none() {
        caveats
            .push(format!("It has no price, and so is in no choice; give --price {file}=AMOUNT."));
    }
    if let Some(sizing) = need
        && let Some(count) = sizing.machines_at_lowest_rate
        && count > sizing.machines
    {
        caveats.push(format!("At the rate of its slowest round, {count} are needed."));
    }
    if benchmark.model.smoke_test {
        caveats.push("Its model is a smoke test, too small to rely on.".to_owned());
    }
    caveats.extend_from_slice(&benchmark.measured.warnings);
    caveats
}
