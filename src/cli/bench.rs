use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{
    Outcome,
    destination::{Force, Kind},
    output::Output,
    run::Sealing,
    work::Work,
};
use crate::{
    analysis::Need,
    machine::Seal,
    record::{Defaults, SuiteShape, benchmark::Benchmark, cost::positive},
    report::benchmark::{Report, TOO_SHORT},
    run::{Terms, bench},
};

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
    #[arg(long, value_name = "NAME|FILE", conflicts_with_all = ["paths", "limit", "truncate", "draw", "labels"])]
    shape: Option<PathBuf>,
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
    work: Work,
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

pub fn execute(arguments: Arguments, seal: &Seal) -> Result<Outcome> {
    let Arguments { time, p95, need, shape, out, sealing, output, mut work, force } = arguments;
    sealing.check(seal)?;
    let paths = &mut work.findings.paths;
    ensure!(
        need.is_none()
            || paths.is_empty()
            || !paths.iter().all(|path| Need::is_too_short(&path.to_string_lossy())),
        "{TOO_SHORT}. Name no suite, or give your own findings"
    );
    let shape = shape.or(paths.is_empty().then(|| SuiteShape::DEFAULT.into()));
    // A shape's prompts are cut from this text.
    paths.extend(shape.is_some().then(|| "starter".into()));
    let shape = shape.as_deref().map(SuiteShape::read).transpose()?;
    let kind = Kind("result of `bench`", |path| Benchmark::read(path).is_ok());
    let out = out.map(|out| force.claim(&out, kind, [])).transpose()?;
    let benchmark = bench::run(
        &work.into_request(Defaults::default())?,
        Terms { time_s: time, p95_s: p95 },
        shape.as_ref(),
        seal,
    )?;
    let saved = out.map(|out| out.write_json(&benchmark));
    let need = need.and_then(|need| need.sizing_for(&benchmark));
    let report = Report { benchmark, need };
    output.print(&report, || report.to_text())?;
    saved.transpose()?;
    Ok(Outcome::success_if(report.benchmark.measured.failed == 0))
}
