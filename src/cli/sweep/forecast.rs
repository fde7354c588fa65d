//! `sweep --dry-run`. It derives and writes nothing.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::state::{State, Subject};
use crate::{
    answer::ModelOptions,
    cli::{Outcome, output::Output},
    import::Selection,
    model::{Places, Quantization, Source, Weights},
    record::ModelSummary,
    render::{Page, row},
    sweep::Sweep,
    text::{bytes, counted},
    trial::fitting::{Fitter, Fitting, Machine},
};

/// A record with a reason takes about so many bytes.
const ANSWER_BYTES: u64 = 900;

#[derive(Default, Serialize)]
struct Forecast {
    job: String,
    out: String,
    tasks: usize,
    tasks_missing: usize,
    /// The memory on the device. For weights that are yet to be derived, or an audit, it is the weights alone.
    memory_bytes: Option<u64>,
    fits: Option<bool>,
    run_bytes: Option<u64>,
    derived_bytes: u64,
    problem: Option<String>,
}

/// What many jobs have in common.
#[derive(Default)]
struct Known {
    fitter: Fitter,
    machines: HashMap<String, Machine>,
    summaries: HashMap<PathBuf, ModelSummary>,
}

impl Known {
    fn summary(&mut self, path: PathBuf) -> Result<&ModelSummary> {
        if !self.summaries.contains_key(&path) {
            self.summaries.insert(path.clone(), Weights::unverified(&path)?.summary);
        }
        Ok(&self.summaries[&path])
    }

    fn fit(
        &mut self,
        findings: &Selection,
        options: &ModelOptions,
        file: &Path,
    ) -> Result<Fitting> {
        let key = format!("{} {:?}", options.hardware.device, options.hardware.memory);
        if !self.machines.contains_key(&key) {
            self.machines.insert(key.clone(), Machine::here(&options.hardware)?);
        }
        Ok(self.fitter.count(findings, options, file)?.fit(options, &self.machines[&key]))
    }
}

impl Forecast {
    fn of(state: &State, known: &mut Known) -> Self {
        let mut forecast = Self {
            job: state.job.name.clone(),
            out: state.job.out.clone(),
            tasks: state.tasks.len(),
            tasks_missing: state.missing().len(),
            run_bytes: run_bytes(state),
            ..Self::default()
        };
        if let Err(error) = forecast.weigh(state, known) {
            forecast.problem = Some(format!("{error:#}"));
        } else if state.is_stale {
            let problem = "its folder holds a run of other findings or code, weights, prompt, template or engine";
            forecast.problem = Some(problem.to_owned());
        }
        forecast
    }

    fn weigh(&mut self, state: &State, known: &mut Known) -> Result<()> {
        let spec = &state.model.weights;
        let options = &state.model.options;
        let places = Places::of(spec)?;
        let wanted = spec.wanted_quantization();
        let ready = match &spec.source {
            Source::Gguf(path) if spec.quantization.is_none() => Some(path.clone()),
            _ if spec.imatrix.is_some() => None,
            _ => places.gguf(wanted).map(|found| found.path),
        };
        match ready {
            Some(file)
                if let Subject::Findings { selection, .. } = &state.subject
                    && options.hardware.engine.abilities().is_planned =>
            {
                let fitting = known.fit(selection, options, &file)?;
                self.memory_bytes = Some(fitting.total_bytes);
                self.fits = Some(fitting.fits);
            }
            Some(file) => self.memory_bytes = Some(known.summary(file)?.file_bytes),
            None => {
                let source = places.unquantized().with_context(|| {
                    format!(
                        "it is not in the store; run `airgauge models pull {}`",
                        spec.full_name()
                    )
                })?;
                let quantization = Quantization::derivable(wanted)?;
                ensure!(
                    spec.imatrix.is_some() || !quantization.needs_matrix(),
                    "{wanted} needs --imatrix"
                );
                let parameters = known.summary(source.path)?.parameters as f64;
                self.derived_bytes = (parameters * quantization.nominal_bits() / 8.0) as u64;
                self.memory_bytes = Some(self.derived_bytes);
            }
        }
        Ok(())
    }
}

/// The disk that a job's runs take. An audit's is not known.
fn run_bytes(state: &State) -> Option<u64> {
    let suite = state.suite()?;
    let answers = suite.findings as u64 * u64::from(state.model.options.settings.repeats);
    let whole_run = suite.bytes + answers * ANSWER_BYTES;
    let shards = state.tasks.len() as u64;
    if shards == 1 {
        return Some(whole_run);
    }
    // Each shard has a copy of the suite, and the merged run has the answers again.
    Some(shards * suite.bytes + answers * ANSWER_BYTES + whole_run)
}

pub fn print(sweep: &Sweep, states: &[State], output: Output) -> Result<Outcome> {
    let mut forecasts = Vec::new();
    let mut models = BTreeSet::new();
    let mut known = Known::default();
    for state in states {
        let mut forecast = Forecast::of(state, &mut known);
        // Only the first job of a model derives its file.
        if !models.insert(state.model.weights.full_name()) {
            forecast.derived_bytes = 0;
        }
        forecasts.push(forecast);
    }
    let weights: u64 = forecasts.iter().map(|each| each.derived_bytes).sum();
    let runs: u64 = forecasts
        .iter()
        .filter(|each| each.tasks_missing > 0)
        .filter_map(|each| each.run_bytes)
        .sum();

    let mut rows = vec![row!["Job", "To run", "Memory", "Fits here", "Disk"]];
    rows.extend(forecasts.iter().map(|each| {
        let memory = each.memory_bytes.map_or("-".to_owned(), |count| {
            format!("{}{}", if each.fits.is_none() { "over " } else { "" }, bytes(count))
        });
        let fits = each.fits.map_or("?", |fits| if fits { "yes" } else { "NO" });
        row![
            each.job,
            format!("{} of {}", each.tasks_missing, each.tasks),
            memory,
            fits,
            bytes(each.run_bytes.unwrap_or(0) + each.derived_bytes)
        ]
    }));
    let problems: Vec<_> = forecasts
        .iter()
        .filter_map(|each| Some(format!("{}: {}", each.job, each.problem.as_ref()?)))
        .collect();
    let mut page = Page::default();
    page.paragraph(&format!(
        "{} need about {} in {}, and {} in the store for weights that are yet to be derived.",
        counted(forecasts.len(), "job"),
        bytes(runs),
        sweep.out,
        bytes(weights)
    ));
    page.table("<>", &rows);
    page.list("These would fail", &problems);
    output
        .print(&json!({"jobs": forecasts, "run_bytes": runs, "derived_bytes": weights}), || {
            page.into_text()
        })?;
    Ok(Outcome::success_if(problems.is_empty()))
}
