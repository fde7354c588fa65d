//! `models fit`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::{
    output::Output,
    work::{Asking, Running},
};
use crate::{
    engine::Kind,
    import::Selection,
    model::{Places, Source, Spec, Store, catalog, elsewhere, gguf},
    record::Defaults,
    render::{Page, row},
    run::fitting::{Fitter, Fitting, Machine},
    text::{binary_bytes, clipped, counted},
};

#[derive(clap::Args)]
#[command(mut_args = |flag| flag.requires(clap::builder::Resettable::Reset))]
#[command(mut_arg("memory", |flag| flag.help("Suppose a GPU of this size, such as 24GB, or with --device cpu such a machine")))]
pub struct Arguments {
    /// As `run --model` takes them; a GGUF file may end after its header [default: all known]
    models: Vec<String>,
    /// The same, as a flag
    #[arg(long)]
    model: Vec<String>,
    /// The findings, of which the longest sizes the cache
    #[arg(long, default_value = "starter")]
    suite: PathBuf,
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
    Header(Fitting),
    /// The model is not on this machine.
    Catalog {
        fits: Option<bool>,
        memory_gb: u32,
    },
    Unreadable {
        error: String,
    },
}

pub fn execute(arguments: Arguments, output: Output) -> Result<()> {
    let named = arguments.models.iter().chain(&arguments.model).map(|name| Spec::parse(name));
    let named: Vec<_> = named.collect::<Result<_>>()?;
    let any_model = Spec::parse(&catalog::entries()[0].name)?;
    let request = arguments.asking.into_request(
        Selection::of(&arguments.suite),
        Some(any_model),
        Defaults::default(),
    )?;
    let request = arguments.running.apply_to(request)?;
    ensure!(
        request.hardware.engine == Kind::LlamaCpp,
        "`models fit` plans for llama-cpp only; Candle takes 4 bytes for each parameter"
    );
    let machine = Machine::chosen(&request.hardware)?;
    let mut fitter = Fitter::default();
    fitter.spool(&request)?;

    let mut rows = Vec::new();
    for spec in &named {
        let answer = match absent_entry(spec)? {
            Some(entry) => by_catalog(entry, &machine),
            None => Answer::Header(fitter.fit_model(&request, &machine, spec)?),
        };
        rows.push(Row { model: spec.full_name(), answer });
    }
    if named.is_empty() {
        for (model, path) in files_here()? {
            let answer = fitter.fit_file(&request, &machine, &path).map_or_else(
                |error| Answer::Unreadable { error: format!("{error:#}") },
                Answer::Header,
            );
            rows.push(Row { model, answer });
        }
        for entry in catalog::entries() {
            if Places::of(&Spec::parse(&entry.full_name())?)?.gguf(&entry.quantization).is_none() {
                rows.push(Row { model: entry.full_name(), answer: by_catalog(entry, &machine) });
            }
        }
    }
    let suite = arguments.suite.to_string_lossy();
    output.print(&json!({"machine": machine, "suite": suite, "models": rows}), || {
        to_text(&machine, &suite, &rows)
    })
}

fn absent_entry(spec: &Spec) -> Result<Option<&'static catalog::Entry>> {
    let Source::Hub { entry: Some(entry), .. } = spec.source else { return Ok(None) };
    let places = Places::of(spec)?;
    let is_absent = places.gguf(&entry.quantization).or_else(|| places.unquantized()).is_none();
    Ok((is_absent && entry.full_name() == spec.full_name()).then_some(entry))
}

fn by_catalog(entry: &catalog::Entry, machine: &Machine) -> Answer {
    Answer::Catalog {
        fits: machine.total_bytes.map(|memory| entry.fits(memory)),
        memory_gb: entry.memory_gb,
    }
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

fn to_text(machine: &Machine, suite: &str, rows: &[Row]) -> String {
    let size =
        |bytes: Option<u64>| bytes.map_or_else(|| "an unknown amount".to_owned(), binary_bytes);
    let place = match (machine.supposed, machine.device.as_str()) {
        (true, "cpu") => "a machine with no GPU".to_owned(),
        (true, _) => "a GPU".to_owned(),
        (false, device) => format!("this machine's {device}"),
    };
    let mut page = Page::default();
    page.paragraph(&format!(
        "On {place}, with {} free of {}, for the findings of {suite}",
        size(machine.free_bytes),
        size(machine.total_bytes)
    ));
    let mut table =
        vec![row!["model", "fits", "weights", "cache", "in all", "tokens", "at once", "at most"]];
    let mut notes = Vec::new();
    let yes_or_no = |fits| if fits { "yes" } else { "no" };
    for Row { model, answer } in rows {
        let name = clipped(model, 32);
        table.push(match answer {
            Answer::Header(fit) => {
                notes.extend((!fit.fits_with.is_empty()).then(|| format!("{model} fits with {}.", fit.fits_with.join(" or "))));
                notes.extend((fit.refused > 0).then(|| format!("{model} would refuse {}, which the cache is not sized for; see `airgauge prompts`.", counted(fit.refused, "finding"))));
                let [weights, cache, all] = [fit.need.weights_bytes, fit.need.cache_bytes, fit.total_bytes].map(binary_bytes);
                row![name, yes_or_no(fit.fits), weights, cache, all, fit.context, fit.parallel, fit.most_parallel.unwrap_or(0)]
            }
            Answer::Catalog { fits, memory_gb } => row![name, fits.map_or("?", yes_or_no), "", "", format!("*{memory_gb} GiB")],
            Answer::Unreadable { error } => {
                notes.push(format!("{model}: {error}"));
                row![name, "?"]
            }
        });
    }
    page.table("<<>>>>>>", &table);
    page.paragraph("Tokens: the longest prompt with its answer. At once: the --parallel that a run would take, which the sizes are for. At most: the --parallel that fits.");
    if rows.iter().any(|row| matches!(row.answer, Answer::Catalog { .. })) {
        page.paragraph("* The catalog's smallest card or machine, for a file that is not here.");
    }
    notes.iter().for_each(|note| page.paragraph(note));
    page.into_text()
}
