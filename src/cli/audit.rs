//! The flags of the audit track, which several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::work::up_to;
use crate::{
    analysis::{
        audit::{AuditSet, AuditSummary},
        audit_baseline::Baseline,
        audit_series::AuditSeries,
    },
    import::{ProjectSelection, read_reference, read_scans},
    project::{self, Choice, Reference, Target, Targets, flaw_type, read_audits},
    read::Input,
    record::{
        AuditSettings, Layout, Mode, Prices, Settings, StoredRun, Strategy, Task, TaskSettings,
        audit::AuditRun,
    },
    run::{Request, Subject},
    score::audit,
    task::Prompt,
};

/// What audits are scored against.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Audits")]
pub struct Truth {
    /// The known flaws: a list as JSON Lines or CSV, a findings.json of VulnBench, or SARIF
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,
    /// A SAST tool's SARIF, to score beside the model and together with it; give it once for each file
    #[arg(long, value_name = "FILE")]
    sast: Vec<PathBuf>,
    /// The type of a scanner's rules whose names contain RULE, where they give no CWE
    #[arg(long, value_name = "RULE=TYPE,...", value_delimiter = ',', value_parser = rule_type)]
    rule_type: Vec<(String, &'static str)>,
}

fn rule_type(text: &str) -> Result<(String, &'static str), String> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(rule, kind)| Some((rule.trim().to_owned(), flaw_type::named(kind)?)));
    parsed.ok_or_else(|| {
        format!(
            "write it as RULE=TYPE, with one of {}",
            Vec::from_iter(flaw_type::names()).join(", ")
        )
    })
}

#[derive(clap::Args)]
#[command(next_help_heading = "Audits")]
pub struct Auditing {
    /// Audit the code in each folder given [default for audit-starter and VulnBench: pack]
    #[arg(long, value_enum)]
    strategy: Option<Strategy>,
    /// Audit only what changed since the branch left this one, such as origin/main
    #[arg(long, value_name = "BASE")]
    diff: Option<String>,
    /// Audit only the files that match, such as 'src/**' or '*.py'; give it once for each glob
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Leave out the files that match, such as tests; give it once for each glob
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Take only these of the suite's projects
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    project: Vec<String>,
    /// Give the model the results of --sast, to confirm and add to
    #[arg(long, requires = "sast")]
    show_sast: bool,
    /// The most answers in an agent's conversation [default: 20]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(2..=1000))]
    max_turns: Option<usize>,
    /// The most tokens in one answer [default: 1536]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 20))]
    max_answer_tokens: Option<usize>,
    #[command(flatten)]
    truth: Truth,
}

impl Auditing {
    pub fn is_meant(&self, paths: &[PathBuf]) -> bool {
        self.strategy.is_some()
            || self.diff.is_some()
            || self.include.len() + self.exclude.len() > 0
            || self.truth.is_given()
            || paths.iter().any(|path| project::is_suite(path))
    }

    /// Makes the request an audit's, if one is meant. `out` is kept from the model.
    pub fn apply_to(self, mut request: Request, out: Option<&Path>) -> Result<Request> {
        let Self { max_turns, max_answer_tokens, .. } = self;
        let suite = request.findings()?;
        if !self.is_meant(&suite.paths) {
            ensure!(
                self.project.is_empty() && max_turns.or(max_answer_tokens).is_none(),
                "--project, --max-turns and --max-answer-tokens are for audits; see --strategy"
            );
            return Ok(request);
        }
        ensure!(
            request
                .settings
                .triage()
                .is_some_and(|triage| triage.mode == Mode::Full && triage.layout == Layout::Json)
                && !request.truncate
                && request.policy.is_none()
                && request.learned.is_none()
                && request.after.is_none()
                && request.settings.class_words.is_none()
                && suite.is_plain(),
            "an audit takes no --mode verdict, --layout, --class-words, --truncate, --learned, --after or --policy, and none of the flags that read, choose or label findings"
        );
        let paths = suite.paths.clone();
        let defaults = &mut request.defaults;
        let strategy = defaults.choose("strategy", self.strategy, Strategy::Pack)?;
        ensure!(
            strategy == Strategy::Agent || max_turns.is_none(),
            "--max-turns is for --strategy agent"
        );
        ensure!(
            strategy == Strategy::Pack || self.diff.is_none(),
            "--diff shows the model the changed functions, so it takes no --strategy agent"
        );
        let bundled = if self.diff.is_some() { Prompt::CHANGE } else { Prompt::name_for(strategy) };
        let Truth { reference, sast, rule_type: rule_types } = self.truth;
        let choice = ProjectSelection {
            paths,
            only: self.project,
            limit: request.settings.limit,
            reference,
            sast,
            rule_types,
            choice: Choice {
                include: self.include,
                exclude: self.exclude,
                diff: self.diff,
                hidden: Vec::from_iter(out.map(Path::to_owned)),
                stands_alone: false,
            },
        };
        if defaults.chosen.remove("prompt").is_some() {
            let name = defaults.choose("audit_prompt", None, bundled.to_owned())?;
            ensure!(
                request.prompt.name == Prompt::TRIAGE,
                "an audit takes no --site-facts; put them in its --prompt"
            );
            request.prompt = Prompt::named(&name)?;
        }
        // One size for all models, so that they are shown parts alike and a large context costs no memory.
        let (context, max_turns) = match strategy {
            Strategy::Pack => (8192, 1),
            Strategy::Agent => (32768, defaults.choose("max_turns", max_turns, 20)?),
        };
        let context = defaults.choose("context", request.context, context)?;
        let audit = AuditSettings { strategy, context, max_turns, shows_sast: self.show_sast };
        let settings = Settings {
            task: TaskSettings::Audit { audit },
            max_answer_tokens: defaults.choose("max_answer_tokens", max_answer_tokens, 1536)?,
            ..request.settings
        };
        Ok(Request { subject: Subject::Projects(Box::new(choice.open()?)), settings, ..request })
    }
}

impl Truth {
    pub fn is_given(&self) -> bool {
        self.files().next().is_some()
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.reference.iter().chain(&self.sast)
    }

    fn targets(&self, projects: Vec<Target>) -> Targets {
        Targets { projects, rule_types: self.rule_type.clone() }
    }

    /// One for each set of code and reference. What the flags name replaces a run's own, and is not saved.
    pub fn summarise(
        &self,
        runs: Vec<(StoredRun, Prices)>,
        baseline: Option<&Path>,
        seed: u64,
    ) -> Result<Vec<AuditSummary>> {
        let baseline = baseline.map(open_baseline).transpose()?;
        let open = |(stored, prices)| {
            let mut run = AuditRun::new(stored)?;
            let targets = self.targets(run.targets());
            let reference = self.reference.as_ref().map(|file| {
                let reference = read_reference(file, &targets)?.narrowed_to(&run.facts.projects);
                reference.map_err(|cause| anyhow!("{}: {cause}", file.display()))
            });
            run.score_against(reference.transpose()?, read_scans(&self.sast, &targets)?);
            if let Some(baseline) = &baseline {
                ensure!(
                    baseline.shares_a_project_with(&run),
                    "the baseline has none of the projects of {}",
                    run.stored.path.display()
                );
                run.judgements.extend(baseline.judgements_for(&run));
            }
            Ok((run, prices))
        };
        let sets = AuditSet::of_runs(runs.into_iter().map(open).collect::<Result<_>>()?)?;
        Ok(sets.into_iter().map(|set| AuditSummary::new(set, baseline.as_ref(), seed)).collect())
    }

    /// Of audits that were made elsewhere, or of a tool's SARIF.
    pub fn summarise_file(&self, reports: &Path, seed: u64) -> Result<AuditSummary> {
        let is_scan = Reference::is_scan(&Input::open(reports)?)?;
        let configs = if is_scan { Vec::new() } else { read_audits(reports)? };
        let named = configs.iter().flat_map(|(_, audits)| audits).map(|audit| audit.task.clone());
        let mut tasks = Vec::from_iter(named.chain(is_scan.then(|| "project".to_owned())));
        let targets = |tasks: &mut Vec<String>| {
            tasks.sort();
            tasks.dedup();
            self.targets(
                tasks.iter().map(|name| Target { name: name.clone(), files: None }).collect(),
            )
        };
        let reference = self
            .reference
            .as_ref()
            .map(|file| read_reference(file, &targets(&mut tasks)))
            .transpose()?;
        if let Some(reference) = &reference {
            tasks.retain(|_| !is_scan);
            tasks.extend(reference.tasks.clone());
        }
        let files = Vec::from_iter(
            is_scan.then(|| reports.to_owned()).into_iter().chain(self.sast.clone()),
        );
        let scans = read_scans(&files, &targets(&mut tasks))?;
        let models =
            configs.into_iter().map(|(name, audits)| AuditSeries::of_audits(name, audits, &tasks));
        let mut all_series =
            Vec::from_iter(AuditSeries::of_scans(&scans, &tasks).into_iter().chain(models));
        if let Some(reference) = &reference {
            all_series.iter_mut().for_each(|series| audit::locate(&mut series.audits, reference));
        }
        let set = AuditSet {
            suite: reports.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            input_notes: scans.into_iter().flat_map(|scan| scan.notes).collect(),
            all_series,
            reference,
            ..AuditSet::default()
        };
        Ok(AuditSummary::new(set, None, seed))
    }
}

fn open_baseline(folder: &Path) -> Result<Baseline> {
    let stored = StoredRun::read(folder)?;
    ensure!(stored.manifest.task() == Task::Audit, "the baseline {} is no audit", folder.display());
    Ok(Baseline::new(AuditRun::new(stored)?))
}
