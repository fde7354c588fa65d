//! `sweep --dry-run`. It derives and writes nothing.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::state::State;
use crate::{
    cli::{Outcome, output::Output},
    engine::Kind,
    model::{Places, Quantization, Source, Weights},
    record::ModelSummary,
    render::{Page, row},
    run::{
        Request,
        fitting::{Fitter, Fitting, Machine},
        sweep::Sweep,
    },
    text::{bytes, counted},
};

/// Of a record with a reason.
const ANSWER_BYTES: u64 = 900;

#[derive(Default, Serialize)]
struct Forecast {
    job: String,
    out: String,
    tasks: usize,
    tasks_missing: usize,
    /// On the device. For weights that are yet to be derived, or an audit, it is the weights alone.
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

    fn fit(&mut self, request: &Request, file: &Path) -> Result<Fitting> {
        let key = format!("{} {:?}", request.hardware.device, request.hardware.memory);
        if !self.machines.contains_key(&key) {
            self.machines.insert(key.clone(), Machine::chosen(&request.hardware)?);
        }
        Ok(self.fitter.count(request, file)?.fit(request, &self.machines[&key]))
    }
}

impl Forecast {
    fn weigh(&mut self, state: &State, known: &mut Known) -> Result<()> {
        let (request, spec) = (&state.request, state.request.model()?);
        let places = Places::of(spec)?;
        let wanted = spec.quantization_or_default().unwrap_or(Quantization::F16.name);
        let ready = match &spec.source {
            Source::Gguf(path) if spec.quantization.is_none() => Some(path.clone()),
            _ => places.gguf(wanted).map(|found| found.path).filter(|_| spec.imatrix.is_none()),
        };
        match ready {
            Some(file)
                if request.findings().is_ok() && request.hardware.engine == Kind::LlamaCpp =>
            {
                let fitting = known.fit(request, &file)?;
                (self.memory_bytes, self.fits) = (Some(fitting.total_bytes), Some(fitting.fits));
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

pub fn print(sweep: &Sweep, states: &[State], output: Output) -> Result<Outcome> {
    let (mut forecasts, mut models) = (Vec::new(), BTreeSet::new());
    let mut known = Known::default();
    for state in states {
        // Each shard has a copy of the suite, and the merged run has the answers again.
        let (suites, copies) =
            if state.tasks.len() > 1 { (state.tasks.len() as u64 + 1, 2) } else { (1, 1) };
        let run_bytes = state.suite.as_ref().map(|suite| {
            suites * suite.bytes
                + copies
                    * suite.findings as u64
                    * u64::from(state.request.settings.repeats)
                    * ANSWER_BYTES
        });
        let mut forecast = Forecast {
            job: state.job.name.clone(),
            out: state.job.out.clone(),
            tasks: state.tasks.len(),
            tasks_missing: state.missing().len(),
            run_bytes,
            ..Forecast::default()
        };
        let stale = state.is_stale.then(|| {
            "its folder holds a run of other findings or code, weights, prompt, template or engine".to_owned()
        });
        forecast.problem =
            forecast.weigh(state, &mut known).err().map(|error| format!("{error:#}")).or(stale);
        // Only the first job of a model derives its file.
        if !models.insert(state.request.model.as_ref().map(|model| model.full_name())) {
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
