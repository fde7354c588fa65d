//! The `calibrate` command, which makes a policy for closing findings from labelled runs.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{
    Outcome,
    destination::{Force, Kind},
    flags::{
        criteria::{Risk, percent, threshold},
        values::up_to,
    },
    inputs::distinct,
    output::Output,
};
use crate::{
    policy::{Calibrated, NeverClose, Policy, PolicyLimits, Why},
    record::StoredRun,
    render::Page,
    report::calibration::Candidates,
    text::counted,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A labelled run. Of several on the same findings, the one that closes the most is chosen
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    risk: Risk,
    /// How many models, prompts and settings you have tried on these findings [default: the runs given]
    #[arg(long, value_name = "N", value_parser = up_to(1_000_000))]
    candidates: Option<usize>,
    /// Fix the policy at this P(FP), with no promise. It is refused if it closes a known threat
    #[arg(long, value_name = "P", value_parser = threshold, conflicts_with_all = ["Risk", "candidates"])]
    threshold: Option<f64>,
    /// The share of what the policy would close that goes to review, so that labels can check it
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0, value_parser = |text: &str| percent(text, 0.0))]
    check_share: f64,
    /// After so many days the policy closes nothing
    #[arg(long, value_name = "DAYS", default_value_t = 90, value_parser = clap::value_parser!(u16).range(1..=3650))]
    expires_in: u16,
    /// Keep these open whatever the model says: rule=NAME, host=NAME (* is any text), or level=LEVEL and above. May be repeated
    #[arg(long, value_name = "WHAT=NAME", value_parser = NeverClose::parse)]
    never_close: Vec<NeverClose>,
    /// A run of which it would close more than this goes to review [default: a margin above what it closes here]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    max_close: Option<f64>,
    /// Save the policy, for `run --policy`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    output: Output,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a number from 0 to 100")
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let Arguments {
        runs,
        risk,
        candidates,
        threshold,
        out,
        output,
        check_share,
        expires_in,
        force,
        never_close,
        max_close,
    } = arguments;
    let never_close = never_close.into_iter().fold(NeverClose::default(), NeverClose::and);
    let policy_limits =
        PolicyLimits { check_percent: check_share, days: expires_in, never_close, max_close };
    let kind = Kind("policy", |path| Policy::read(path).is_ok());
    let file = out.as_ref().map(|out| force.claim(out, kind, [])).transpose()?;
    let runs = StoredRun::read_all(&distinct(&runs)?)?;
    let policy = match threshold {
        Some(threshold) => fix(&runs, threshold, policy_limits, output)?,
        None => certify(&runs, risk, candidates.unwrap_or(runs.len()), policy_limits, output)?,
    };
    if let Some(policy) = &policy {
        eprintln!("{}", policy.limits_in_words().join(" "));
    }
    match (&policy, out.zip(file)) {
        (Some(policy), Some((out, file))) => {
            file.write_json(policy)?;
            eprintln!(
                "The policy is in {0}; use it with `airgauge run --policy {0}`",
                out.display()
            );
        }
        (Some(_), None) => eprintln!("--out FILE saves the policy"),
        (None, Some((out, _))) => eprintln!("{} was not written", out.display()),
        (None, None) => {}
    }
    Ok(Outcome::success_if(policy.is_some()))
}

/// Makes a policy at the user's threshold, or returns `None` if that policy would be void.
fn fix(
    runs: &[StoredRun],
    threshold: f64,
    policy_limits: PolicyLimits,
    output: Output,
) -> Result<Option<Policy>> {
    let [run] = runs else { bail!("--threshold takes one run") };
    ensure!(run.has_probabilities(), "{} has no class probabilities", run.path.display());
    let policy = Policy::fixed(run, threshold, policy_limits)?;
    let mut applied = policy.apply(run)?;
    let mut page = Page::default();
    if let Some(count) = applied.causes.get(&Why::Labelled) {
        let cause = format!(
            "At {threshold}, it would close {} labelled TP or Inc. Take a higher threshold, or leave \
             --threshold out to have one certified",
            counted(*count, "finding")
        );
        page.paragraph(&format!("No policy is made. {cause}."));
        applied.void = Some(cause);
    } else {
        applied.write(&mut page);
    }
    output.print(&applied, || page.into_text())?;
    Ok(applied.void.is_none().then_some(policy))
}

/// Makes a policy from the best of the runs, or returns `None` if no threshold is certified.
fn certify(
    runs: &[StoredRun],
    risk: Risk,
    candidates: usize,
    policy_limits: PolicyLimits,
    output: Output,
) -> Result<Option<Policy>> {
    ensure!(
        candidates >= runs.len(),
        "--candidates is {candidates}, and {} runs are given",
        runs.len()
    );
    let calibrate = |run: &StoredRun| {
        let path = run.path.display();
        ensure!(
            run.asked_digests() == runs[0].asked_digests(),
            "{path} has other findings or labels than {}",
            runs[0].path.display()
        );
        Calibrated::of(run, risk.among(candidates))
            .with_context(|| format!("cannot calibrate {path}"))
    };
    let choice = Candidates::among(runs.iter().map(calibrate).collect::<Result<_>>()?);
    output.print(&choice, || choice.to_text())?;
    let best = runs.iter().find(|run| run.path.display().to_string() == choice.best.path);
    match best {
        Some(run) => Policy::certified(run, &choice.best.calibration, policy_limits),
        None => Ok(None),
    }
}
