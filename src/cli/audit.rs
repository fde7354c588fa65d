//! The flags of the audit track, which several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::work::up_to;
use crate::{
    analysis::{
        audit::{AuditSet, AuditSummary},
        audit_series::AuditSeries,
    },
    import::{ProjectSelection, read_reference, read_scan},
    project::{self, Target, Targets, flaw_type, read_audits},
    record::{
        AuditSettings, Layout, Mode, Prices, Settings, StoredRun, Strategy, TaskSettings,
        audit::AuditRun,
    },
    run::{Request, Subject},
    task::Prompt,
};

/// What audits are scored against.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Audits")]
pub struct Truth {
    /// The known flaws: a list as JSON Lines or CSV, a findings.json of VulnBench, or SARIF
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,
    /// A SAST tool's SARIF, to score beside the model and together with it
    #[arg(long, value_name = "FILE")]
    sast: Option<PathBuf>,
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
        let Truth { reference, sast, rule_type: rule_types } = self.truth;
        let choice = ProjectSelection {
            paths,
            only: self.project,
            limit: request.settings.limit,
            reference,
            sast,
            rule_types,
            hidden: Vec::from_iter(out.map(Path::to_owned)),
        };
        if defaults.chosen.remove("prompt").is_some() {
            let name =
                defaults.choose("audit_prompt", None, Prompt::name_for(strategy).to_owned())?;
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
        seed: u64,
    ) -> Result<Vec<AuditSummary>> {
        let open = |(stored, prices)| {
            let mut run = AuditRun::new(stored)?;
            let targets = self.targets(if self.is_given() { run.targets()? } else { Vec::new() });
            if let Some(file) = &self.reference {
                let reference = read_reference(file, &targets)?.narrowed_to(&run.facts.projects);
                run.facts.reference =
                    Some(reference.map_err(|cause| anyhow!("{}: {cause}", file.display()))?);
            }
            if let Some(file) = &self.sast {
                run.facts.sast = Some(read_scan(file, &targets)?);
            }
            Ok((run, prices))
        };
        let sets = AuditSet::of_runs(runs.into_iter().map(open).collect::<Result<_>>()?)?;
        Ok(sets.into_iter().map(|set| AuditSummary::new(set, seed)).collect())
    }

    /// Of audits that were made elsewhere.
    pub fn summarise_file(&self, reports: &Path, seed: u64) -> Result<AuditSummary> {
        let configs = read_audits(reports)?;
        let mut tasks: Vec<String> =
            configs.iter().flat_map(|(_, audits)| audits).map(|audit| audit.task.clone()).collect();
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
        tasks.extend(reference.iter().flat_map(|reference| reference.tasks.clone()));
        let targets = targets(&mut tasks);
        let scan = self.sast.as_ref().map(|file| read_scan(file, &targets)).transpose()?;
        let models =
            configs.into_iter().map(|(name, audits)| AuditSeries::of_audits(name, audits, &tasks));
        let set = AuditSet {
            suite: reports.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            all_series: scan
                .iter()
                .map(|scan| AuditSeries::of_scan(scan, &tasks))
                .chain(models)
                .collect(),
            input_notes: scan.map(|scan| scan.notes).unwrap_or_default(),
            reference,
            ..AuditSet::default()
        };
        Ok(AuditSummary::new(set, seed))
    }
}
