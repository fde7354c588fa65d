//! `models fit`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::{
    output::Output,
    work::{Asking, Running, up_to},
};
use crate::{
    analysis::Need,
    engine::{
        Device, KernelChoice, Kind,
        fit::{
            Footprint,
            work::{Answers, Arithmetic, Estimate, LlamaBench, Rates, Work},
        },
    },
    import::Selection,
    model::{Places, Quantization, Source, Spec, Store, catalog, elsewhere, gguf},
    record::{Defaults, SuiteShape, cost::positive},
    render::{Page, row},
    report::benchmark::TOO_SHORT,
    run::{
        Request,
        fitting::{Count, Fitter, Fitting, Machine},
        locate,
    },
    text::{binary_bytes, counted, figure, figure_if_any},
};

/// About what the models that were run here write, with the default limit on a reason.
const ANSWER_TOKENS: usize = 40;

#[derive(clap::Args)]
#[command(mut_args = |flag| flag.requires(clap::builder::Resettable::Reset))]
#[command(mut_arg("memory", |flag| flag.help("Suppose a GPU of this size, such as 24GB, or with --device cpu such a machine")))]
pub struct Arguments {
    /// As `run --model` takes them; a GGUF file may end after its header [default: all known]
    models: Vec<String>,
    /// The same, as a flag
    #[arg(long)]
    model: Vec<String>,
    /// Your findings, of which the longest sizes the cache
    #[arg(long)]
    suite: Option<PathBuf>,
    /// Instead, the lengths of short, typical or long real alerts, or those that `prompts --shape` wrote down [default: typical]
    #[arg(long, value_name = "NAME|FILE", conflicts_with = "suite")]
    shape: Option<PathBuf>,
    /// Give the rates that keep up with so many findings, such as 20000/day
    #[arg(long, value_name = "N/TIME", help_heading = "Estimates")]
    need: Option<Need>,
    /// Estimate another machine's findings in an hour, from its `llama-bench -o json` of this model
    #[arg(long, value_name = "FILE", help_heading = "Estimates")]
    llama_bench: Option<PathBuf>,
    /// The same from a review's tokens a second for pp512
    #[arg(long, value_name = "RATE", value_parser = positive, conflicts_with = "llama_bench", help_heading = "Estimates")]
    prefill: Option<f64>,
    /// And from its tokens a second for tg128
    #[arg(long, value_name = "RATE", value_parser = positive, conflicts_with = "llama_bench", help_heading = "Estimates")]
    decode: Option<f64>,
    /// The tokens in an answer with its thought, as `bench` gives them [default: 40, and all of --thinking]
    #[arg(long, value_name = "N", value_parser = up_to(1 << 20), help_heading = "Estimates")]
    answer_tokens: Option<usize>,
    #[command(flatten)]
    asking: Asking,
    #[command(flatten)]
    running: Running,
}

#[derive(Serialize)]
struct Row {
    model: String,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Serialize)]
#[serde(tag = "basis", rename_all = "snake_case")]
enum Answer {
    Header(Planned),
    /// The model is not on this machine.
    Catalog(Planned),
    Unreadable {
        error: String,
    },
}

#[derive(Serialize)]
struct Planned {
    #[serde(flatten)]
    fitting: Fitting,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_gb: Option<u32>,
    work: Work,
    needed_rates: Option<Rates>,
    estimate: Option<Estimate>,
}

struct Planner {
    request: Request,
    machine: Machine,
    fitter: Fitter,
    /// With none, the request's findings are counted.
    shape: Option<SuiteShape>,
    need: Option<Need>,
    bench: Option<LlamaBench>,
    typed: Option<Rates>,
    answer_tokens: Option<usize>,
}

impl Planner {
    fn of_file(&mut self, path: &Path) -> Result<Answer> {
        let count = match self.shape.clone() {
            Some(shape) => {
                let header = gguf::Header::read_alone(path)?;
                let context = header
                    .text("general.architecture")
                    .and_then(|name| header.number(&format!("{name}.context_length")));
                Count::of_shape(
                    &self.request,
                    Footprint::read(path)?,
                    context.map(|tokens| tokens as usize),
                    shape,
                )
            }
            None => self.fitter.count(&self.request, path)?.clone(),
        };
        self.plan(&count).map(Answer::Header)
    }

    fn of_entry(&mut self, entry: &catalog::Entry, quantization: &str) -> Result<Answer> {
        let shape =
            self.shape.clone().map_or_else(|| self.fitter.guessed_shape(&self.request), Ok)?;
        let dimensions = entry.dimensions();
        let footprint =
            Footprint::of_header(&dimensions.header(Quantization::derivable(quantization)?))?;
        let planned =
            self.plan(&Count::of_shape(&self.request, footprint, Some(dimensions.context), shape))?;
        Ok(Answer::Catalog(Planned { memory_gb: Some(entry.memory_gb), ..planned }))
    }

    /// What the machine would compute with, and whether estimates were checked on such a machine.
    /// Where it is not known that our kernels would run, the estimate is for llama.cpp's slower ones.
    fn arithmetic(&self) -> (Arithmetic, bool) {
        let bench = self.bench.as_ref();
        if self.machine.device != "cpu" {
            (Arithmetic::Gpu, false)
        } else if self.request.hardware.kernels == KernelChoice::LlamaCpp {
            (Arithmetic::LlamaCppKernels, bench.is_some_and(LlamaBench::is_of_x86_processor))
        } else if bench.is_some_and(LlamaBench::is_of_processor_with_own_kernels) {
            (Arithmetic::OwnKernels, true)
        } else {
            (Arithmetic::LlamaCppKernels, false)
        }
    }

    fn plan(&self, count: &Count) -> Result<Planned> {
        let (settings, fitting) = (&self.request.settings, count.fit(&self.request, &self.machine));
        let usual =
            usize::from(settings.decodes()) * ANSWER_TOKENS + settings.thinking.unwrap_or(0);
        let (arithmetic, is_measured_kind) = self.arithmetic();
        let answers = Answers {
            tokens: self.answer_tokens.filter(|_| settings.decodes()).unwrap_or(usual),
            repeats: settings.repeats,
            at_once: fitting.parallel,
            are_copied: settings.temperature == 0.0,
            arithmetic,
        };
        let work = Work::new(&count.footprint, &count.shape, &answers);
        let rates = self
            .bench
            .as_ref()
            .map(|bench| bench.rates(&count.footprint))
            .transpose()?
            .or(self.typed);
        Ok(Planned {
            needed_rates: self.need.as_ref().map(|need| work.rates_for(need.per_hour())),
            estimate: rates.map(|rates| work.estimate(rates, is_measured_kind)).transpose()?,
            memory_gb: None,
            fitting,
            work,
        })
    }
}

pub fn execute(arguments: Arguments, output: Output) -> Result<()> {
    let Arguments { suite, need, answer_tokens, prefill, decode, .. } = arguments;
    let named = arguments.models.iter().chain(&arguments.model).map(|name| Spec::parse(name));
    let named: Vec<_> = named.collect::<Result<_>>()?;
    let any_model = Spec::parse(&catalog::entries()[0].name)?;
    let selection = Selection::of(suite.as_deref().unwrap_or("starter".as_ref()));
    let request = arguments.asking.into_request(selection, Some(any_model), Defaults::default())?;
    let mut request = arguments.running.apply_to(request)?;
    ensure!(
        request.hardware.engine == Kind::LlamaCpp,
        "`models fit` plans for llama-cpp only; Candle takes 4 bytes for each parameter"
    );
    let bench = arguments.llama_bench.as_deref().map(LlamaBench::read).transpose()?;
    ensure!(decode.is_none() || prefill.is_some(), "--decode needs --prefill");
    let estimates = bench.is_some() || prefill.is_some();
    ensure!(!estimates || named.len() == 1, "rates are those of one model; name it");
    let is_too_short =
        suite.as_ref().is_some_and(|suite| Need::is_too_short(&suite.to_string_lossy()));
    ensure!(need.is_none() || !is_too_short, "{TOO_SHORT}. Give no --suite, or your own findings");
    let has_gpu =
        bench.as_ref().map_or(request.hardware.device != Device::Cpu, LlamaBench::has_gpu);
    if estimates && !has_gpu {
        request.hardware.device = Device::Cpu;
    }
    ensure!(
        !(estimates && has_gpu) || request.hardware.memory.is_some(),
        "give that GPU's --memory, which decides how many answers it writes at once; or give --device cpu"
    );
    let shape = suite
        .is_none()
        .then(|| {
            SuiteShape::read(arguments.shape.as_deref().unwrap_or(SuiteShape::DEFAULT.as_ref()))
        })
        .transpose()?;
    let title = shape
        .as_ref()
        .map_or_else(|| suite.unwrap_or_default().display().to_string(), SuiteShape::title);
    let (machine, typed) =
        (Machine::chosen(&request.hardware)?, prefill.map(|prefill| Rates { prefill, decode }));
    let mut planner = Planner {
        request,
        machine,
        fitter: Fitter::default(),
        shape,
        need,
        bench,
        typed,
        answer_tokens,
    };
    if planner.shape.is_none() {
        planner.fitter.spool(&planner.request)?;
    }

    let mut rows = Vec::new();
    for spec in &named {
        let wanted = spec.quantization_or_default().unwrap_or_default();
        let answer = match spec.source {
            Source::Hub { entry: Some(entry), .. } if !Places::of(spec)?.can_give(wanted) => {
                planner.of_entry(entry, wanted)?
            }
            _ => planner.of_file(&locate(spec, Kind::LlamaCpp)?.path)?,
        };
        rows.push(Row { model: spec.full_name(), answer });
    }
    if named.is_empty() {
        for (model, path) in files_here()? {
            let answer = planner
                .of_file(&path)
                .unwrap_or_else(|error| Answer::Unreadable { error: format!("{error:#}") });
            rows.push(Row { model, answer });
        }
        for entry in catalog::entries() {
            if Places::of(&Spec::parse(&entry.full_name())?)?.gguf(&entry.quantization).is_none() {
                rows.push(Row {
                    model: entry.full_name(),
                    answer: planner.of_entry(entry, &entry.quantization)?,
                });
            }
        }
    }
    output.print(&json!({"machine": planner.machine, "suite": title, "models": rows}), || {
        to_text(&planner, &title, &rows)
    })
}

fn files_here() -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for repo in Store::from_environment()?.readable_repositories()? {
        for name in repo.manifest.files.keys().filter(|name| name.ends_with(".gguf")) {
            let path = repo.folder.join(name);
            let name = match name.strip_prefix("derived-") {
                Some(kind) => format!("{}:{}", repo.name(), kind.trim_end_matches(".gguf")),
                None => name.clone(),
            };
            files.extend((path.exists() && gguf::shards(&path)[0] == path).then_some((name, path)));
        }
    }
    let name = |found: &elsewhere::Listed| {
        if found.model.starts_with(elsewhere::OLLAMA_PREFIX) {
            found.model.clone()
        } else {
            found.file.clone()
        }
    };
    files.extend(elsewhere::list().into_iter().map(|found| (name(&found), found.path)));
    Ok(files)
}

fn to_text(Planner { machine, need, shape, .. }: &Planner, suite: &str, rows: &[Row]) -> String {
    let size =
        |bytes: Option<u64>| bytes.map_or_else(|| "an unknown amount".to_owned(), binary_bytes);
    let place = match (machine.supposed, machine.device.as_str()) {
        (true, "cpu") => "a machine with no GPU".to_owned(),
        (true, _) => "a GPU".to_owned(),
        (false, device) => format!("this machine's {device}"),
    };
    let mut page = Page::default();
    page.paragraph(&format!(
        "On {place}, with {} free of {}, for {suite}",
        size(machine.free_bytes),
        size(machine.total_bytes)
    ));
    let mut table =
        vec![row!["model", "fits", "weights", "cache", "in all", "tokens", "at once", "at most"]];
    let (mut rates, mut notes) =
        (vec![row!["model", "prefill (pp512)", "decode (tg128)"]], Vec::new());
    for Row { model, answer } in rows {
        let (name, Planned { fitting: fit, needed_rates, estimate, .. }) = match answer {
            Answer::Header(planned) => (model.clone(), planned),
            Answer::Catalog(planned) => (format!("{model} *"), planned),
            Answer::Unreadable { error } => {
                notes.push(format!("{model}: {error}"));
                table.push(row![model, "?"]);
                continue;
            }
        };
        notes.extend(
            (!fit.fits_with.is_empty())
                .then(|| format!("{model} fits with {}.", fit.fits_with.join(" or "))),
        );
        notes.extend((fit.refused > 0).then(|| format!("{model} would refuse {}, which the cache is not sized for; see `airgauge prompts`.", counted(fit.refused, "finding"))));
        notes.extend(estimate.map(|estimate| estimated(model, estimate, need.as_ref())));
        rates.extend(
            needed_rates.map(|own| row![name, figure(own.prefill), figure_if_any(own.decode)]),
        );
        let [weights, cache, all] =
            [fit.need.weights_bytes, fit.need.cache_bytes, fit.total_bytes].map(binary_bytes);
        table.push(row![
            name,
            if fit.fits { "yes" } else { "no" },
            weights,
            cache,
            all,
            fit.context,
            fit.parallel,
            fit.most_parallel.unwrap_or(0)
        ]);
    }
    page.table("<<>>>>>>", &table);
    page.paragraph("Tokens: the longest prompt with its answer. At once: the --parallel that a run would take, which the sizes are for. At most: the --parallel that fits.");
    if rows.iter().any(|row| matches!(row.answer, Answer::Catalog(_))) {
        let tokens = if shape.is_none() {
            " Its tokenizer is not here, so tokens are guessed from the findings' bytes."
        } else {
            ""
        };
        page.paragraph(&format!(
            "* From the catalog's shape, since that file is not here.{tokens}"
        ));
    }
    if let Some(need) = need {
        page.caption(&format!(
            "ESTIMATED tokens a second that keep up with {}, as llama-bench and reviews give them",
            need.text()
        ));
        page.table("<>", &rates);
        page.paragraph("Where there are two, each gets half of the time, so more of one makes up for less of the other.");
    }
    notes.iter().for_each(|note| page.paragraph(note));
    page.into_text()
}

fn estimated(
    model: &str,
    Estimate { findings_per_hour, low, high }: Estimate,
    need: Option<&Need>,
) -> String {
    let range = low.zip(high).map_or_else(
        || "The error of that is unknown, since estimates were checked only against llama-bench on an x86-64 processor without AMX.".to_owned(),
        |(low, high)| format!("By the errors that were measured on such a processor, expect {} to {}.", figure(low), figure(high)),
    );
    let machines = need.map(|need| {
        let machines = (need.per_hour() / low.unwrap_or(findings_per_hour)).ceil() as usize;
        format!(
            " Plan on {} for {}, and measure before you buy.",
            counted(machines, "such machine"),
            need.text()
        )
    });
    format!(
        "ESTIMATE, and no measurement: that machine would clear about {} findings an hour with {model}. {range}{}",
        figure(findings_per_hour),
        machines.unwrap_or_default()
    )
}
