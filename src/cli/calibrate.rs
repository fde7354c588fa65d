//! `calibrate`: makes a policy from a labelled run, or says why it makes none.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{
    Outcome,
    destination::{Force, Kind},
    flags::{
        criteria::{Risk, percent, threshold},
        table::Given,
        values::up_to,
    },
    inputs::distinct,
    output::Output,
    run::answerer_of,
};
use crate::{
    job::answer_twins,
    machine::{Seal, files},
    model::catalog,
    policy::{
        Calibrated, Draft, Limits, NeverClose, Policy, Renewal, Replayed, Scope, twins::TwinAnswers,
    },
    precedent::ReplayedPeriod,
    record::{Manifest, StoredRun},
    report::calibration::{Candidates, Making, Refusal},
    score::Promise,
};

#[derive(clap::Args)]
#[command(mut_arg("max_miss", |flag| flag.help_heading("A certificate")))]
#[command(mut_arg("confidence", |flag| flag.help_heading("A certificate")))]
pub struct Arguments {
    /// A labelled run. Of several on the same findings, the one that closes the most is chosen
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Also close what has no precedent. This takes a certificate
    #[arg(long, help_heading = "A certificate")]
    close_unfamiliar: bool,
    #[command(flatten)]
    risk: Risk,
    /// How many models, prompts and settings you have tried on these findings [default: the runs given]
    #[arg(long, value_name = "N", value_parser = up_to(1_000_000), help_heading = "A certificate")]
    candidates: Option<usize>,
    #[command(flatten, next_help_heading = "Limits")]
    limits: LimitFlags,
    /// Close only what also has this P(FP) or more
    #[arg(long, value_name = "P", value_parser = threshold, conflicts_with_all = ["Risk", "candidates"])]
    threshold: Option<f64>,
    /// Make the policy although its replay closed up to so many threats
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        hide_default_value = true,
        conflicts_with = "close_unfamiliar"
    )]
    accept_misses: usize,
    /// Save the policy, for `run --policy`. One that it replaces keeps its limits
    #[arg(long, value_name = "FILE", help_heading = None)]
    out: Option<PathBuf>,
    #[command(flatten, next_help_heading = None)]
    force: Force,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct LimitFlags {
    /// The share of what the policy would close that goes to review, so that labels can check it [default: 5]
    #[arg(long, value_name = "PERCENT", value_parser = |text: &str| percent(text, 0.0))]
    check_share: Option<f64>,
    /// A precedent lapses, and the policy expires, so many days after its newest label [default: 90]
    #[arg(long, value_name = "DAYS", value_parser = clap::value_parser!(u16).range(1..=3650))]
    expires_in: Option<u16>,
    /// Keep these open: rule=NAME, host=NAME (* is any text), level=LEVEL and above, or pattern=ID. May be repeated
    #[arg(long, value_name = "WHAT=NAME", value_parser = NeverClose::parse)]
    never_close: Vec<NeverClose>,
    /// A run of which it would close more than this goes to review
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    max_close: Option<f64>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a number from 0 to 100")
}

pub fn execute(arguments: Arguments, given: &Given, seal: &Seal) -> Result<Outcome> {
    let kind = Kind("policy", |path| Policy::read(path).is_ok());
    let out = arguments.out.as_deref();
    let file = out.map(|out| arguments.force.claim(out, kind, [])).transpose()?;
    let runs = StoredRun::read_all(&distinct(&arguments.runs)?)?;
    let drafts = arguments.drafts(&runs)?;
    let asks_for_a_bound =
        ["max-miss", "confidence", "candidates"].iter().any(|flag| given.has(flag));
    let making = if arguments.close_unfamiliar {
        arguments.certify(drafts, Scope::Unfamiliar, seal)?
    } else if asks_for_a_bound {
        arguments.certify(drafts, Scope::Familiar, seal)?
    } else {
        arguments.replay(drafts)?
    };
    arguments.output.show(&making)?;

    let policy = if making.refusal.is_none() { making.policy.as_ref() } else { None };
    match (policy, out.zip(file)) {
        (Some(policy), Some((out, file))) => {
            if making.renewal.is_some() {
                let previous = out.with_added_extension("previous");
                files::replace(&previous, |copy| io::copy(&mut File::open(out)?, copy).map(drop))?;
                eprintln!("To go back, copy {} over {}", previous.display(), out.display());
            }
            file.write_json(policy)?;
            eprintln!(
                "The policy is in {0}; use it with `airgauge run FINDINGS --policy {0}`",
                out.display()
            );
        }
        (Some(_), None) => eprintln!("--out FILE saves the policy"),
        (None, Some((out, _))) => eprintln!("{} was not written", out.display()),
        (None, None) => {}
    }
    Ok(Outcome::success_if(policy.is_some()))
}

impl Arguments {
    fn drafts<'a>(&self, runs: &'a [StoredRun]) -> Result<Vec<Draft<'a>>> {
        let flags = &self.limits;
        let never_close =
            flags.never_close.iter().cloned().fold(NeverClose::default(), NeverClose::and);
        let given = Limits {
            never_close,
            max_close: flags.max_close,
            check_percent: flags.check_share,
            days: flags.expires_in,
        };
        let mut limits = given.clone();
        for (path, earlier) in renewed(self.out.as_deref(), runs)? {
            eprintln!("The limits of the policy in {} are kept", path.display());
            limits = limits.keeping(&earlier);
        }
        let mut drafts = Vec::new();
        for run in runs {
            let path = run.path.display();
            ensure!(
                run.asked_digests() == runs[0].asked_digests(),
                "{path} has other findings or labels than {}",
                runs[0].path.display()
            );
            let replayed = Replayed::of(run, limits.days())?;
            given.never_close.ensure_matched(run, &replayed.precedents)?;
            drafts.push(Draft::new(replayed, limits.clone())?);
        }
        Ok(drafts)
    }

    /// Replays each draft policy and chooses the draft that closed the fewest threats. A tie goes
    /// to the draft that closed the most findings.
    fn replay(&self, drafts: Vec<Draft>) -> Result<Making> {
        let mut all = Vec::new();
        for mut draft in drafts {
            let run = draft.replayed.run;
            ensure!(
                self.threshold.is_none() || run.has_probabilities(),
                "{} has no class probabilities, so it takes no --threshold",
                run.path.display()
            );
            draft.policy.threshold = self.threshold;
            all.push(self.making(draft, None)?);
        }
        let harm_and_gain = |making: &Making| {
            let ReplayedPeriod { threats_closed, closed, .. } =
                making.policy.as_ref()?.replay.as_ref()?.total();
            Some((threats_closed.len(), std::cmp::Reverse(closed)))
        };
        Ok(all.into_iter().min_by_key(harm_and_gain).expect("a run is given"))
    }

    fn certify(&self, mut drafts: Vec<Draft>, scope: Scope, seal: &Seal) -> Result<Making> {
        let candidates = self.candidates.unwrap_or(drafts.len());
        ensure!(
            candidates >= drafts.len(),
            "--candidates is {candidates}, and {} runs are given",
            drafts.len()
        );
        let mut all = Vec::new();
        for draft in &drafts {
            let calibrated = calibrate(draft, self.risk.among(candidates), scope, seal);
            all.push(calibrated.with_context(|| {
                format!("cannot calibrate {}", draft.replayed.run.path.display())
            })?);
        }
        if let Some(threshold) = self.threshold {
            for calibrated in &mut all {
                calibrated.fix_threshold(threshold);
            }
        }
        let candidates = Candidates::among(all);
        let best = drafts.iter().position(|draft| {
            draft.replayed.run.path.display().to_string() == candidates.best.path
        });
        let mut draft = drafts.swap_remove(best.expect("the best is one of the runs"));
        if candidates.best.calibration.certified.is_none() {
            return Ok(Making::refused(&draft, candidates));
        }
        draft.certify(&candidates.best, scope);
        self.making(draft, Some(candidates))
    }

    fn making(&self, draft: Draft, candidates: Option<Candidates>) -> Result<Making> {
        let run = draft.replayed.run;
        let could_be_certified = draft.policy.closing_patterns() == 0
            && !draft.policy.closes_unfamiliar
            && !is_smoke_test(&run.manifest)
            && Calibrated::of(
                &draft.replayed,
                Promise::default(),
                Scope::Unfamiliar,
                &TwinAnswers::default(),
            )
            .is_ok_and(|calibrated| calibrated.calibration.certified.is_some());
        let replaced = self.out.as_deref().and_then(|out| Policy::read(out).ok());
        if let Some(replaced) = &replaced {
            draft.policy.ensure_may_replace(replaced)?;
        }
        let renewal =
            replaced.map(|replaced| Renewal::of(&replaced, &draft.policy, &draft.replayed));
        let policy =
            draft.finish().with_context(|| format!("cannot calibrate {}", run.path.display()))?;
        let missed = policy.replay.as_ref().map_or(0, |replay| replay.total().threats_closed.len());
        let refusal = if policy.closes_unfamiliar {
            None
        } else if policy.closing_patterns() == 0 {
            Some(Refusal::NoPattern)
        } else if missed > self.accept_misses {
            Some(Refusal::ThreatsClosed)
        } else {
            None
        };
        let mut making = Making::new(run, policy, candidates, refusal);
        making.could_be_certified = could_be_certified;
        making.renewal = renewal;
        Ok(making)
    }
}

/// The policies that the new one follows: that in its file, or else those that its runs were made under.
fn renewed(out: Option<&Path>, runs: &[StoredRun]) -> Result<Vec<(PathBuf, Policy)>> {
    if let Some(out) = out
        && let Ok(policy) = Policy::read(out)
    {
        return Ok(vec![(out.to_owned(), policy)]);
    }
    let mut earlier = Vec::new();
    for run in runs {
        earlier.extend(Policy::in_run(&run.path)?.map(|policy| (run.path.clone(), policy)));
    }
    Ok(earlier)
}

fn calibrate(draft: &Draft, promise: Promise, scope: Scope, seal: &Seal) -> Result<Calibrated> {
    let manifest = &draft.replayed.run.manifest;
    let plain = || Calibrated::of(&draft.replayed, promise, scope, &TwinAnswers::default());
    if scope == Scope::Familiar {
        return plain();
    }
    ensure!(
        !is_smoke_test(manifest),
        "its model is a smoke test, too small to close what has no precedent"
    );
    let plain = plain()?;
    if plain.calibration.certified.is_none() || !manifest.identity.can_be_asked_again() {
        return Ok(plain);
    }
    let twins =
        answerer_of(&draft.policy).and_then(|answerer| answer_twins(draft, &answerer, seal));
    let twins =
        twins.context("its answerer must also answer injected and padded twins of the threats")?;
    Calibrated::of(&draft.replayed, promise, scope, &twins)
}

/// Whether a smoke-test model would be what closes. A head has its model's name within its own, and so has a
/// cascade. Where only a cascade's second stage runs a model, the first may still close.
fn is_smoke_test(manifest: &Manifest) -> bool {
    let closer = manifest.identity.first_stage().unwrap_or(&manifest.identity);
    let is_named =
        |entry: &catalog::Entry| entry.smoke_test && manifest.model.name().contains(&entry.name);
    closer.local().is_some()
        && (manifest.model.is_smoke_test() || catalog::entries().iter().any(is_named))
}
