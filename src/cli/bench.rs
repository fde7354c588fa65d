//! `bench`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{
    Outcome,
    destination::{Force, Kind},
    flags::{
        findings::Findings,
        model::ModelFlags,
        prices::MachineFlags,
        resolve::Choices,
        sealing::Sealing,
        table::{self, Given},
    },
    output::Output,
};
use crate::{
    analysis::Need,
    import::Selection,
    machine::Seal,
    record::{Defaults, SuiteShape, benchmark::Benchmark, cost::positive},
    report::benchmark::{Report, TOO_SHORT},
    trial::{
        ModelOnFindings,
        bench::{self, BenchRequest},
        remainder::precedents_for,
    },
    worker::bench::Terms,
};

/// A shape's prompts are cut from the text of this bundled suite.
const TEXT_FOR_SHAPES: &str = "starter";

#[derive(clap::Args)]
#[command(mut_arg("paths", |suite| suite.required(false).help("Your findings [default: the shape typical]")))]
pub struct Arguments {
    /// About how long to measure, loading apart: seconds, or such as 10m
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = seconds)]
    time: f64,
    /// The live queue must give 95% of its answers within this time
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    p95: f64,
    /// Say whether this machine keeps up with so many findings, such as 20000/day or 20000/8h
    #[arg(long, value_name = "N/TIME")]
    need: Option<Need>,
    /// Instead of a suite, use the lengths of short, typical or long real alerts, or those that `prompts --shape` wrote down
    #[arg(long, value_name = "NAME|FILE", conflicts_with = "paths")]
    shape: Option<PathBuf>,
    /// Measure only the findings that have none of the precedents that `airgauge learn` left in this folder
    #[arg(long, value_name = "DIR")]
    learned: Option<PathBuf>,
    /// Save the result, which holds nothing of the findings, for `compare`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    sealing: Sealing,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    findings: Findings,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit {
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => f64::NAN,
    };
    let seconds = positive(number).ok().map(|number| number * unit);
    seconds
        .filter(|seconds| *seconds <= 86_400.0)
        .ok_or("give a time of up to a day, such as 90, 0.5s or 10m")
}

#[derive(Debug)]
pub struct Resolved {
    request: BenchRequest,
    need: Option<Need>,
    out: Option<PathBuf>,
    force: Force,
    sealing: Sealing,
    output: Output,
}

impl Arguments {
    pub fn resolve(self, given: &Given) -> Result<Resolved> {
        let Self { need, out, force, sealing, output, .. } = self;
        let mut defaults = Defaults::default();
        let choices = Choices::of(self.model, &mut defaults)?;
        let mut shape = None;
        let mut findings = if self.findings.paths.is_empty() {
            given.check(&table::BENCH_SHAPE)?;
            shape = Some(SuiteShape::read(&self.shape.unwrap_or(SuiteShape::DEFAULT.into()))?);
            Selection::of(TEXT_FOR_SHAPES.as_ref())
        } else {
            given.check(&table::BENCH_FINDINGS)?;
            let is_too_short = |path: &PathBuf| Need::is_too_short(&path.to_string_lossy());
            ensure!(
                need.is_none() || !self.findings.paths.iter().all(is_too_short),
                "{TOO_SHORT}. Name no suite, or give your own findings"
            );
            self.findings.into_selection(choices.seed, choices.prompting.limit)?
        };
        let precedents =
            self.learned.map(|path| precedents_for(&mut findings, &path)).transpose()?;
        let request = BenchRequest {
            work: ModelOnFindings { model: choices.into_spec(&mut defaults)?, findings },
            shape,
            precedents,
            terms: Terms { time_s: self.time, p95_s: self.p95 },
            tier: self.machine.tier,
            prices: self.machine.prices.into(),
        };
        Ok(Resolved { request, need, out, force, sealing, output })
    }
}

pub fn execute(arguments: Arguments, given: &Given, seal: &Seal) -> Result<Outcome> {
    let Resolved { request, need, out, force, sealing, output } = arguments.resolve(given)?;
    sealing.check(seal)?;
    let kind = Kind("result of `bench`", |path| Benchmark::read(path).is_ok());
    let out = out.map(|out| force.claim(&out, kind, [])).transpose()?;
    let (benchmark, remainder) = bench::run(&request, seal)?;
    // The figures are printed even if they cannot be saved.
    let saved = out.map_or(Ok(()), |out| out.write_json(&benchmark));
    let need = match remainder {
        Some(remainder) => need.map(|need| need.of_remainder(remainder.percent)),
        None => need,
    };
    let need = need.and_then(|need| need.sizing_for(&benchmark));
    let report = Report { benchmark, need };
    output.print_behind(remainder, &report, || report.to_text())?;
    saved?;
    Ok(Outcome::success_if(report.benchmark.measured.failed == 0))
}
