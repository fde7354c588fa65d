//! Benchmarks side by side, and the cheapest machine for a need.

use serde::Serialize;

use super::{
    Page,
    benchmark::{HEADLINE_METRICS, score, with_spread},
    need::{Need, Sizing},
    row,
    text::{figure, figure_if_any},
};
use crate::record::{benchmark::Benchmark, cost::HOURS_IN_A_YEAR};

#[derive(Serialize)]
pub struct Comparison {
    pub(super) machines: Vec<Machine>,
    /// One for each job that the machines did, where a need is given.
    choices: Vec<Choice>,
    #[serde(skip)]
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Machine {
    #[serde(skip)]
    number: usize,
    pub file: String,
    #[serde(flatten)]
    pub benchmark: Benchmark,
    need: Option<Sizing>,
}

/// Among machines that did the same job, at costs that cover the same things.
#[derive(Serialize)]
struct Choice {
    among: Vec<String>,
    covers: String,
    /// The cheapest of which one keeps up.
    cheapest: Option<Offer>,
    /// The cheapest in any number.
    cheapest_fleet: Offer,
}

#[derive(Clone, Serialize)]
struct Offer {
    file: String,
    machines: u64,
    cost_per_year: f64,
}

impl Machine {
    /// What makes findings more or less work, whichever model does it.
    fn job(&self) -> impl PartialEq + '_ {
        let (identity, settings) = (&self.benchmark.identity, &self.benchmark.identity.settings);
        (
            &identity.suite_sha256,
            &identity.prompt_sha256,
            settings.mode,
            settings.repeats,
            settings.thinking,
            settings.truncate_to,
        )
    }

    /// Enough machines over their life, and the energy of the findings that are needed.
    fn offer(&self, with_energy: bool) -> Option<Offer> {
        let (sizing, prices) = (self.need.as_ref()?, self.benchmark.prices);
        let thousands = sizing.need.per_hour() * HOURS_IN_A_YEAR / 1000.0;
        let energy =
            self.benchmark.cost.as_ref()?.energy.filter(|_| with_energy).unwrap_or(0.0) * thousands;
        let cost_per_year = sizing.machines as f64 * prices.price? / prices.life_years() + energy;
        Some(Offer { file: self.file.clone(), machines: sizing.machines, cost_per_year })
    }

    fn covers(&self) -> Option<&str> {
        Some(&self.benchmark.cost.as_ref()?.covers)
    }
}

impl Comparison {
    pub fn new(benchmarks: Vec<(String, Benchmark)>, need: Option<&Need>) -> Self {
        let machine = |((file, benchmark), number): ((_, Benchmark), _)| {
            let need = need.map(|need| need.sizing(benchmark.measured.backlog.findings_per_hour));
            Machine { number, file, benchmark, need }
        };
        let machines: Vec<_> = benchmarks.into_iter().zip(1..).map(machine).collect();
        Self { choices: choices(&machines), notes: notes(&machines), machines }
    }

    pub(super) fn write(&self, page: &mut Page) {
        if self.machines.is_empty() {
            return;
        }
        page.heading("Machines");
        for Machine { number, file, benchmark, .. } in &self.machines {
            let text = format!(
                "{file}: {} on {}; {} ({})",
                benchmark.model.name,
                benchmark.suite,
                benchmark.kind_of_hardware(),
                benchmark.tier.name()
            );
            page.labelled(&format!("  {number}  "), &text);
        }
        let cell = figure_if_any;
        let mut speed = vec![row![
            "",
            "Backlog/hour",
            "Live/hour",
            "One verdict, p95",
            "J/finding",
            "Cost/1,000",
            "Needed"
        ]];
        let mut quality =
            vec![row!["", "Findings", "Balanced OTS", "Critical misses", "False review load"]];
        for Machine { number, benchmark, need, .. } in &self.machines {
            let measured = &benchmark.measured;
            speed.push(row![
                number,
                with_spread(measured.backlog.findings_per_hour, figure),
                cell(measured.live.as_ref().map(|live| live.findings_per_hour.value)),
                format!("{:.2} s", measured.single.time_to_verdict_s.p95.value),
                cell(benchmark.energy.as_ref().map(|energy| energy.joules_per_finding)),
                cell(benchmark.cost.as_ref().map(|cost| cost.per_1000_findings)),
                need.as_ref().map_or_else(|| "-".to_owned(), |sizing| sizing.machines.to_string()),
            ]);
            quality.extend(benchmark.quality.as_ref().map(|quality| {
                [
                    row![number, quality.labelled],
                    HEADLINE_METRICS.map(|key| score(quality.metrics.get(key))).to_vec(),
                ]
                .concat()
            }));
        }
        page.caption("Speed and cost");
        page.table("<>>>>>>", &speed);
        if quality.len() > 1 {
            page.caption("Quality on the findings that each reached, with 95% intervals");
            page.table("<>>>>", &quality);
        }
        if let Some(sizing) = &self.machines[0].need {
            self.choices.iter().for_each(|choice| page.paragraph(&choice.sentence(&sizing.need)));
        }
    }
}

impl Choice {
    fn sentence(&self, need: &Need) -> String {
        let (among, need, fleet) = (self.among.join(", "), need.text(), &self.cheapest_fleet);
        let alone = match &self.cheapest {
            Some(offer) => format!(
                "the cheapest that keeps up with {need} is {}, at {} a year",
                offer.file,
                figure(offer.cost_per_year)
            ),
            None => format!("none keeps up with {need} alone"),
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
            "Of {among}, {alone}.{} That counts {}, and not the quality.",
            several.unwrap_or_default(),
            self.covers
        )
    }
}

fn choices(machines: &[Machine]) -> Vec<Choice> {
    let priced: Vec<_> = machines.iter().filter(|machine| machine.offer(false).is_some()).collect();
    let choice = |first: &&Machine| {
        let alike: Vec<_> = priced.iter().filter(|machine| machine.job() == first.job()).collect();
        if alike[0].number != first.number {
            return None;
        }
        let with_energy = alike.iter().all(|machine| machine.covers() == first.covers());
        let mut offers: Vec<_> =
            alike.iter().filter_map(|machine| machine.offer(with_energy)).collect();
        offers.sort_by(|a, b| a.cost_per_year.total_cmp(&b.cost_per_year));
        Some(Choice {
            among: alike.iter().map(|machine| machine.file.clone()).collect(),
            covers: if with_energy { first.covers()? } else { "purchase" }.to_owned(),
            cheapest: offers.iter().find(|offer| offer.machines == 1).cloned(),
            cheapest_fleet: offers.swap_remove(0),
        })
    };
    priced.iter().filter_map(choice).collect()
}

fn notes(machines: &[Machine]) -> Vec<String> {
    let mut notes = Vec::new();
    let Some((first, others)) = machines.split_first() else { return notes };
    for machine in others {
        let (ours, theirs) = (&first.benchmark, &machine.benchmark);
        let mut differences = ours.identity.differences(&theirs.identity);
        let limits = [ours, theirs].map(|benchmark| benchmark.measured.p95_limit_s.to_string());
        if let [one, other] = limits
            && one != other
        {
            differences.push(("--p95".to_owned(), one, other));
        }
        let differences: Vec<_> = differences
            .iter()
            .map(|(name, one, other)| format!("{name} ({other}, not {one})"))
            .collect();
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
    for Machine { file, benchmark, need, .. } in machines {
        let doubt = need.as_ref().and_then(|sizing| {
            sizing.machines_at_lowest_rate.filter(|count| *count > sizing.machines)
        });
        let own = [
            benchmark.cost.as_ref().map(|cost| format!("Its cost assumes {}.", cost.assumptions)),
            (need.is_some() && benchmark.prices.price.is_none()).then(|| {
                format!("It has no price, and so is in no choice; give --price {file}=AMOUNT.")
            }),
            doubt.map(|count| format!("At the rate of its slowest round, {count} are needed.")),
            benchmark
                .model
                .smoke_test
                .then(|| "Its model is a smoke test, too small to rely on.".to_owned()),
        ];
        let own: Vec<_> =
            own.iter().flatten().chain(&benchmark.measured.warnings).map(String::as_str).collect();
        notes.extend((!own.is_empty()).then(|| format!("{file}: {}", own.join(" "))));
    }
    notes
}
