use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Outcome,
    audit::{Auditing, Truth},
    output::Output,
    work::Work,
};
use crate::{
    analysis::Summary,
    machine::Seal,
    policy::Policy,
    record::{Answerer, Defaults, Learned, Prices, Shard, Status, StoredRun, Task, Unsure},
    run::{After, Done, Job, Request, Subject},
    score::Options,
};

const DEFAULT_COLD_REPEATS: u32 = 3;

#[derive(clap::Args)]
#[command(mut_arg("model", |model| model.required(false).required_unless_present_any(["policy", "learned"])))]
pub struct Arguments {
    /// The run directory. The same command resumes an unfinished run there [default: runs/DATE]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Make each repeat a pass of its own, to measure the noise of rerunning and batching [default: --repeats, or 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=1000))]
    cold_repeats: Option<Option<u32>>,
    /// Close, review or escalate each finding by a policy of `airgauge calibrate`, in DIR/decisions.jsonl. It brings its model, settings and way of reading
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Answer with what `airgauge learn` left in this folder, instead of asking a model
    #[arg(long, value_name = "DIR", conflicts_with_all = ["after", "shard", "cold_repeats"])]
    learned: Option<PathBuf>,
    /// Keep the answers of this run of the same findings, and ask the model only where it is unsure
    #[arg(long, value_name = "RUN", conflicts_with = "cold_repeats")]
    after: Option<PathBuf>,
    /// That is where its P(FP) lies between these, such as 0.1,0.9, or it never saw the rule
    #[arg(long, value_name = "LOW,HIGH", requires = "after")]
    unsure: Option<Unsure>,
    /// Skip what earlier runs with this file decided, and finish what a killed one had read
    #[arg(long, value_name = "FILE", conflicts_with = "shard")]
    seen: Option<PathBuf>,
    /// Also write each record as it came, with its decision added, to DIR/annotated.jsonl
    #[arg(long, requires = "policy")]
    annotate: bool,
    /// Go on although the model's first answers all fall outside the three classes
    #[arg(long)]
    keep_going: bool,
    /// Answer only the I-th of N shares of the findings, for `airgauge merge`
    #[arg(long, value_name = "I/N", conflicts_with = "policy")]
    shard: Option<Shard>,
    #[command(flatten)]
    sealing: Sealing,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    auditing: Auditing,
}

#[derive(clap::Args)]
pub struct Sealing {
    /// Refuse to run where the network cannot be sealed [default on Linux]
    #[arg(long)]
    require_seal: bool,
    /// Run although the network cannot be sealed. The run says so [default on other systems]
    #[arg(long, conflicts_with = "require_seal")]
    allow_unsealed: bool,
}

impl Sealing {
    pub fn check(&self, seal: &Seal) -> Result<()> {
        let is_required = self.require_seal || (cfg!(target_os = "linux") && !self.allow_unsealed);
        ensure!(
            seal.sealed || !is_required,
            "the network cannot be sealed: {}. To run without the seal, give --allow-unsealed",
            seal.detail
        );
        Ok(())
    }
}

impl Arguments {
    pub fn into_request(self) -> Result<Request> {
        let policy = self.policy.as_deref().map(Policy::read).transpose()?;
        let defaults =
            self.out.as_deref().map(Defaults::in_folder).transpose()?.unwrap_or_default();
        let pinned = policy.as_ref().and_then(|policy| policy.inputs.as_ref()?.learned.clone());
        let request = match (self.learned.or(pinned), &policy) {
            (Some(path), policy) => {
                let has_others = self.after.is_some() || self.cold_repeats.is_some();
                ensure!(
                    !has_others,
                    "the policy is for what was learned, and takes no --after or --cold-repeats"
                );
                self.work.into_request_for(Learned::read(&path)?, policy.as_ref(), defaults)?
            }
            (None, Some(policy)) => self.work.into_request_under(policy, defaults)?,
            (None, None) => self.work.into_request(defaults)?,
        };
        let calibrated = policy.as_ref().and_then(|policy| match policy.identity.answerer {
            Answerer::Cascade { unsure, .. } => Some(unsure),
            _ => None,
        });
        ensure!(
            calibrated.is_none() || self.after.is_some(),
            "the policy is for a cascade; run its first stage on these findings, and give that run to --after"
        );
        let unsure =
            self.unsure.or(calibrated).context("--after needs --unsure LOW,HIGH, such as 0.1,0.9");
        let after = self.after.map(|run| unsure.map(|unsure| After { run, unsure })).transpose()?;
        let mut request =
            Request { policy, after, shard: self.shard, keeps_going: self.keep_going, ..request };
        if let Some(passes) = self.cold_repeats {
            let repeats = Some(request.settings.repeats).filter(|repeats| *repeats > 1);
            ensure!(
                passes.zip(repeats).is_none_or(|(passes, repeats)| passes == repeats),
                "--cold-repeats and --repeats give different numbers; give one"
            );
            request.settings.repeats = request.defaults.choose(
                "cold_repeats",
                passes.or(repeats),
                DEFAULT_COLD_REPEATS,
            )?;
            request.settings.cold_repeats = true;
        }
        self.auditing.apply_to(request, self.out.as_deref())
    }
}

pub fn execute(arguments: Arguments, seal: &Seal) -> Result<Outcome> {
    arguments.sealing.check(seal)?;
    let (out, seen, annotates, output) =
        (arguments.out.clone(), arguments.seen.clone(), arguments.annotate, arguments.output);
    let request = &arguments.into_request()?;
    let done =
        Job { request, out: out.as_deref(), seen: seen.as_deref(), annotates, seal }.carry_out()?;
    if let Some(shard) = request.shard {
        let status = done.run.manifest.status;
        let text = || {
            format!(
                "The shard {shard} is {}. `airgauge merge` joins the shards and scores them.\n",
                if status == Status::Complete { "complete" } else { "INCOMPLETE" }
            )
        };
        return output
            .print(&json!({"shard": shard, "status": status}), text)
            .map(|()| Outcome::success_if(status == Status::Complete));
    }
    match request.subject {
        Subject::Projects(_) => print_scores(done.run, request.prices, output),
        Subject::Findings(_) => {
            let Done { run, applied, earlier_are_sound } = done;
            let summary = Summary::of_run(&run, Options::default(), request.prices)?;
            let out = out.is_none().then(|| run.path.display().to_string());
            let summary = Summary { policy: applied, out, ..summary };
            output
                .show(&summary)
                .map(|()| Outcome::success_if(summary.is_success() && earlier_are_sound))
        }
    }
}

pub fn print_scores(run: StoredRun, prices: Prices, output: Output) -> Result<Outcome> {
    match run.manifest.task() {
        Task::Triage => {
            let summary = Summary::of_run(&run, Options::default(), prices)?;
            output.show(&summary).map(|()| Outcome::success_if(summary.complete))
        }
        Task::Audit => super::score::print_audits(
            &Truth::default().summarise(vec![(run, prices)], None, 0)?[0],
            output,
        ),
    }
}
